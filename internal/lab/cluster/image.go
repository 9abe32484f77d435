package cluster

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/sightline-runtime/sightline/internal/lab"
)

// Busybox is an image that every node has. Its command sleeps for ever.
const Busybox = "localhost/busybox:1"

// LoadImage imports an OCI or docker-save archive on every node.
func (c *Cluster) LoadImage(ctx context.Context, archive []byte) error {
	return c.eachNode(func(node Node) error { return node.LoadImage(ctx, archive) })
}

// LoadImage imports an archive on this node.
func (n Node) LoadImage(ctx context.Context, archive []byte) error {
	// The importer may stop reading early, which would reset the connection.
	if _, err := n.Run(ctx, bytes.NewReader(archive), "ctr --namespace k8s.io images import -; cat >/dev/null"); err != nil {
		return fmt.Errorf("load image: %w", err)
	}
	return nil
}

// BusyboxImage returns the archive of an image like [Busybox], with more files:
// the keys are paths in the image, and the values are host files.
func BusyboxImage(ctx context.Context, reference string, files map[string]string) ([]byte, error) {
	return buildImage(ctx, reference, files, v1.Config{Cmd: []string{"sleep", "inf"}})
}

// ProgramImage returns the archive of an image whose entry point is a static
// program of the host's, and whose user is not root.
func ProgramImage(ctx context.Context, reference, program string) ([]byte, error) {
	path := "/bin/" + filepath.Base(program)
	return buildImage(ctx, reference, map[string]string{path: program}, v1.Config{Entrypoint: []string{path}, User: "10001"})
}

func buildImage(ctx context.Context, reference string, files map[string]string, config v1.Config) ([]byte, error) {
	tag, err := name.NewTag(reference)
	if err != nil {
		return nil, err
	}
	layer, err := busyboxLayer(ctx, files)
	if err != nil {
		return nil, fmt.Errorf("build %s: %w", reference, err)
	}
	config.Env = []string{"PATH=/bin"}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: "amd64", RootFS: v1.RootFS{Type: "layers"},
		Config: config,
	})
	if err == nil {
		image, err = mutate.AppendLayers(image, static.NewLayer(layer, types.DockerUncompressedLayer))
	}
	var archive bytes.Buffer
	if err == nil {
		err = tarball.Write(tag, image, &archive)
	}
	if err != nil {
		return nil, fmt.Errorf("build %s: %w", reference, err)
	}
	return archive.Bytes(), nil
}

func busyboxLayer(ctx context.Context, files map[string]string) ([]byte, error) {
	busybox, err := lab.Cached("busybox")
	if err != nil {
		return nil, err
	}
	applets, err := exec.CommandContext(ctx, busybox, "--list").Output()
	if err != nil {
		return nil, fmt.Errorf("list busybox applets: %w", err)
	}
	programs := map[string]string{"/bin/busybox": busybox}
	maps.Copy(programs, files)

	var layer bytes.Buffer
	var errs []error
	out := tar.NewWriter(&layer)
	add := func(header tar.Header, content string) {
		header.Size = int64(len(content))
		errs = append(errs, out.WriteHeader(&header))
		_, err := io.WriteString(out, content)
		errs = append(errs, err)
	}
	add(tar.Header{Name: "bin/", Mode: 0o755}, "")
	add(tar.Header{Name: "etc/", Mode: 0o755}, "")
	add(tar.Header{Name: "tmp/", Mode: 0o1777}, "")
	add(tar.Header{Name: "etc/passwd", Mode: 0o644}, "root:x:0:0::/:/bin/sh\n")
	add(tar.Header{Name: "etc/shadow", Mode: 0o600}, "root:*:::::::\n")
	for _, path := range slices.Sorted(maps.Keys(programs)) {
		content, err := os.ReadFile(programs[path])
		errs = append(errs, err)
		add(tar.Header{Name: strings.TrimPrefix(path, "/"), Mode: 0o755}, string(content))
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if programs["/bin/"+applet] == "" {
			add(tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox", Mode: 0o777}, "")
		}
	}
	err = errors.Join(append(errs, out.Close())...)
	return layer.Bytes(), err
}
