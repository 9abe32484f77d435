package oci

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const (
	// maxJSON is the most bytes of a manifest or a configuration. Registries have the same bound.
	maxJSON = 4 << 20
	// maxFiles is the most that are looked at in an archive or a content store.
	maxFiles = 100_000
)

// Store holds blobs by digest.
type Store struct {
	// open returns a file of the layout, and its size.
	open func(name string) (io.ReadCloser, int64, error)
}

// Folder is the store of a layout folder, or containerd's content store, which has the same shape.
func Folder(dir string) Store {
	return Store{func(name string) (io.ReadCloser, int64, error) {
		// Without O_NONBLOCK a named pipe would hang the open.
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return nil, 0, err
		}
		info, err := file.Stat()
		if err == nil && !info.Mode().IsRegular() {
			err = fmt.Errorf("%s is not a regular file", name)
		}
		if err != nil {
			file.Close()
			return nil, 0, err
		}
		return file, info.Size(), nil
	}}
}

// missingError is an [fs.ErrNotExist] that names a blob and not a path.
type missingError Digest

func (d missingError) Error() string { return "blob " + string(d) + " is missing" }
func (missingError) Unwrap() error   { return fs.ErrNotExist }

func (s Store) blob(digest Digest) (io.ReadCloser, int64, error) {
	if err := digest.Check(); err != nil {
		return nil, 0, err
	}
	content, size, err := s.open(digest.Path())
	if errors.Is(err, fs.ErrNotExist) {
		err = missingError(digest)
	}
	return content, size, err
}

// Open returns a blob that has the size which its descriptor gives. The caller checks its digest.
func (s Store) Open(d Descriptor) (io.ReadCloser, error) {
	content, size, err := s.blob(d.Digest)
	if err == nil && size != d.Size {
		content.Close()
		return nil, fmt.Errorf("blob %s has %d bytes, and its manifest says %d", d.Digest, size, d.Size)
	}
	return content, err
}

// Holds fails unless every layer of an image is there. A runtime may discard them once they are unpacked.
func (s Store) Holds(image *Image) error {
	for i, layer := range image.Layers {
		content, err := s.Open(layer)
		if err != nil {
			return fmt.Errorf("layer %d: %w", i, err)
		}
		content.Close()
	}
	return nil
}

func load[T Manifest | Config](s Store, digest Digest) (*T, error) {
	content, size, err := s.blob(digest)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return decode[T]("blob "+string(digest), digest.Verify(content), size)
}

func decode[T Manifest | Config](what string, content io.Reader, size int64) (*T, error) {
	if size > maxJSON {
		return nil, fmt.Errorf("%s has %d bytes, too many for a manifest or a configuration", what, size)
	}
	into := new(T)
	data, err := io.ReadAll(io.LimitReader(content, maxJSON+1))
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", what, err)
	}
	return into, nil
}

// FindImage returns an image in containerd's content store. The digest is as a pod's status gives it:
// that of an index or a manifest or, if the image came from no registry, of its configuration.
func FindImage(dir string, digest Digest, platform Platform) (*Image, error) {
	s := Folder(dir)
	top, err := load[Manifest](s, digest)
	if err != nil {
		return nil, err
	}
	if top.SchemaVersion == 0 {
		return s.configuredBy(dir, digest)
	}
	return s.choose([]Descriptor{{Digest: digest}}, Choice{Prefer: platform})
}

// configuredBy searches the small blobs for a manifest. Several may share a configuration, if their
// layers are compressed in different ways: one whose layers are there is best.
func (s Store) configuredBy(dir string, config Digest) (found *Image, _ error) {
	const maxManifest = 128 << 10
	folder, err := os.Open(filepath.Join(dir, "blobs", "sha256"))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	entries, err := folder.ReadDir(maxFiles)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || info.Size() > maxManifest {
			continue
		}
		digest := Digest("sha256:" + entry.Name())
		manifest, err := load[Manifest](s, digest)
		if err != nil || manifest.Config.Digest != config {
			continue
		}
		if image, err := s.image(digest, manifest); err == nil {
			if found = image; s.Holds(image) == nil {
				break
			}
		}
	}
	if found == nil {
		return nil, fmt.Errorf("no manifest has the configuration %s: %w", config, fs.ErrNotExist)
	}
	return found, nil
}
