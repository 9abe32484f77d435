package syft

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sightline-runtime/sightline/internal/oci"
	"github.com/sightline-runtime/sightline/internal/sbom"
)

// maxEntries is the most files of an image. Syft holds an index of them in memory.
const maxEntries = 2_000_000

// layout is an OCI layout that is being written for Syft. Its layers are plain tar files, so what
// Syft reads has been measured, and no path in an image ever names a file on this machine.
type layout struct {
	Request
	dir    string
	layers []oci.Descriptor
	// size counts the bytes of the tar files, and claimed those that their entries say they have.
	// The second is greater for sparse files.
	size, claimed, entries int64
}

// stage returns the size of the layers, unpacked.
func stage(ctx context.Context, dir string, request Request, layers Layers) (int64, error) {
	if request.Image != nil {
		if err := request.Image.Check(); err != nil {
			return 0, err
		}
	}
	if err := os.MkdirAll(filepath.Join(dir, "blobs", "sha256"), 0o700); err != nil {
		return 0, err
	}
	l := &layout{Request: request, dir: dir}
	err := layers(func(layer io.Reader) error {
		err := l.add(ctx, layer)
		if err != nil && !errors.Is(err, sbom.ErrTooLarge) {
			return fmt.Errorf("layer %d: %w", len(l.layers), err)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return l.size, l.finish()
}

func (l *layout) add(ctx context.Context, blob io.Reader) error {
	n, verify := len(l.layers), l.Image != nil && !l.Repacked
	if n == oci.MaxLayers || l.Image != nil && n == len(l.Image.Layers) {
		return errors.New("there are too many layers")
	}
	if verify {
		blob = l.Image.Layers[n].Digest.Verify(blob)
	}
	unpacked, err := oci.Unpack(blob)
	if err != nil {
		return err
	}
	defer unpacked.Close()
	content := io.Reader(unpacked)
	if verify {
		content = l.Image.Config.RootFS.DiffIDs[n].Verify(content)
	}

	file, err := os.Create(filepath.Join(l.dir, "layer"))
	if err != nil {
		return err
	}
	defer file.Close()
	sum, before := sha256.New(), l.size
	out := bufio.NewWriterSize(io.MultiWriter(file, sum), 256<<10)
	if err := l.count(io.TeeReader(&meter{ctx, content, l}, out)); err != nil {
		return err
	}
	if err := errors.Join(out.Flush(), file.Close()); err != nil {
		return err
	}
	digest := oci.Digest(fmt.Sprintf("sha256:%x", sum.Sum(nil)))
	l.layers = append(l.layers, oci.Descriptor{MediaType: "application/vnd.oci.image.layer.v1.tar", Digest: digest, Size: l.size - before})
	return os.Rename(file.Name(), filepath.Join(l.dir, digest.Path()))
}

// count reads a layer to its very end, where its digests are checked.
func (l *layout) count(layer io.Reader) error {
	for entries := tar.NewReader(layer); ; {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			_, err = io.Copy(io.Discard, layer)
			return err
		case errors.Is(err, tar.ErrHeader):
			return errors.New("it is damaged, or is not a tar archive with gzip, zstd or no compression")
		case err != nil:
			return err
		case header.Size > l.MaxSize-l.claimed:
			return l.tooLarge()
		case l.entries == maxEntries:
			return fmt.Errorf("%w: it has more than %d files", sbom.ErrTooLarge, maxEntries)
		}
		l.claimed += max(header.Size, 0)
		l.entries++
	}
}

func (l *layout) tooLarge() error {
	return fmt.Errorf("%w: its layers unpack to more than the limit of %s", sbom.ErrTooLarge, resource.NewQuantity(l.MaxSize, resource.BinarySI))
}

// meter ends a stream at the size limit, or when a context does.
type meter struct {
	ctx    context.Context
	from   io.Reader
	layout *layout
}

func (m *meter) Read(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.from.Read(p)
	if m.layout.size += int64(n); m.layout.size > m.layout.MaxSize {
		return 0, m.layout.tooLarge()
	}
	return n, err
}

// finish keeps the image's own diff IDs where it has them, since Syft gives those as the places of packages.
func (l *layout) finish() error {
	var config oci.Config
	if l.Image != nil {
		if config = l.Image.Config; len(l.layers) != len(l.Image.Layers) {
			return fmt.Errorf("there are %d layers, and the manifest has %d", len(l.layers), len(l.Image.Layers))
		}
	} else {
		for _, layer := range l.layers {
			config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.Digest)
		}
	}
	const manifestType = "application/vnd.oci.image.manifest.v1+json"
	stored, err := writeBlob(l.dir, oci.ConfigType, config)
	if err != nil {
		return err
	}
	if stored, err = writeBlob(l.dir, manifestType, oci.Manifest{SchemaVersion: 2, MediaType: manifestType, Config: stored, Layers: l.layers}); err != nil {
		return err
	}
	index, err := json.Marshal(oci.Manifest{SchemaVersion: 2, Manifests: []oci.Descriptor{stored}})
	return errors.Join(err,
		os.WriteFile(filepath.Join(l.dir, "index.json"), index, 0o600),
		os.WriteFile(filepath.Join(l.dir, "oci-layout"), []byte(`{"imageLayoutVersion":"1.0.0"}`), 0o600))
}

func writeBlob[T oci.Config | oci.Manifest](dir, mediaType string, value T) (oci.Descriptor, error) {
	content, err := json.Marshal(value)
	if err != nil {
		return oci.Descriptor{}, err
	}
	d := oci.Descriptor{MediaType: mediaType, Digest: oci.DigestOf(content), Size: int64(len(content))}
	return d, os.WriteFile(filepath.Join(dir, d.Digest.Path()), content, 0o600)
}
