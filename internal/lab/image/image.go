// Package image makes small container images for the tests of SBOMs, with another project's OCI code.
package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"
)

// Files holds the content of a layer by path. Content that begins with "-> " makes a symbolic link.
type Files map[string]string

// Layers are those of an image with the packages [Packages]. They differ in size, /bin is a link to
// /usr/bin, and the last removes the npm packages gone and hidden, each in its own way.
func Layers() []Files {
	deb := func(name, version string) string {
		return "Package: " + name + "\nStatus: install ok installed\nArchitecture: all\nVersion: " + version + "\n\n"
	}
	npm := func(name string) string { return `{"name": "` + name + `", "version": "1.3.0"}` }
	return []Files{{
		"bin":                             "-> usr/bin",
		"etc/os-release":                  "ID=debian\nVERSION_ID=13\nPRETTY_NAME=\"Debian 13\"\n",
		"usr/bin/hello":                   "hello",
		"usr/bin/idle":                    strings.Repeat("idle", 5000),
		"var/lib/dpkg/status":             deb("hello", "2.10") + deb("idle", "0.1"),
		"var/lib/dpkg/info/hello.list":    "/bin/hello\n",
		"var/lib/dpkg/info/idle.list":     "/usr/bin/idle\n",
		"var/lib/dpkg/info/hello.md5sums": "5d41402abc4b2a76b9719d911017c592  bin/hello\n",
		"var/lib/dpkg/info/idle.md5sums":  "00000000000000000000000000000000  usr/bin/idle\n",
	}, {
		"app/node_modules/left-pad/package.json": npm("left-pad"),
		"app/node_modules/gone/package.json":     npm("gone"),
		"old/node_modules/hidden/package.json":   npm("hidden"),
	}, {
		"app/node_modules/.wh.gone": "",
		"old/.wh..wh..opq":          "",
	}}
}

// Packages are those of [Layers], sorted.
func Packages() []string { return []string{"hello", "idle", "left-pad"} }

// Must ends a test at an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Tar returns the files as a plain tar archive.
func (f Files) Tar(tb testing.TB) []byte {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if target, link := strings.CutPrefix(f[name], "-> "); link {
			Must(tb, out.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}))
			continue
		}
		Must(tb, out.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(f[name]))}))
		_, err := io.WriteString(out, f[name])
		Must(tb, err)
	}
	Must(tb, out.Close())
	return archive.Bytes()
}

// Gzip compresses some bytes.
func Gzip(tb testing.TB, content []byte) []byte {
	var packed bytes.Buffer
	out := gzip.NewWriter(&packed)
	_, err := out.Write(content)
	Must(tb, errors.Join(err, out.Close()))
	return packed.Bytes()
}

// New returns an image for this machine. Its layers are compressed with gzip and zstd in turn.
func New(tb testing.TB, layers ...Files) v1.Image { return For(tb, runtime.GOARCH, layers...) }

// For is New for any architecture.
func For(tb testing.TB, architecture string, layers ...Files) v1.Image {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"}})
	Must(tb, err)
	for i, files := range layers {
		blob, kind := Gzip(tb, files.Tar(tb)), types.OCILayer
		if i%2 == 1 {
			encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
			Must(tb, err)
			blob, kind = encoder.EncodeAll(files.Tar(tb), nil), types.OCILayerZStd
		}
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(blob)), nil }, tarball.WithMediaType(kind))
		Must(tb, err)
		image, err = mutate.AppendLayers(image, layer)
		Must(tb, err)
	}
	return image
}

// Manifest returns an image's, and its digest.
func Manifest(tb testing.TB, image v1.Image) (*v1.Manifest, string) {
	manifest, err := image.Manifest()
	Must(tb, err)
	digest, err := image.Digest()
	Must(tb, err)
	return manifest, digest.String()
}

// Layout returns a new layout folder that has images by name. It will do for a content store.
func Layout(tb testing.TB, images map[string]v1.Image) layout.Path {
	dir, err := layout.Write(tb.TempDir(), empty.Index)
	Must(tb, err)
	for _, name := range slices.Sorted(maps.Keys(images)) {
		Must(tb, dir.AppendImage(images[name], layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": name})))
	}
	return dir
}

// Archive returns a layout as a tar archive.
func Archive(tb testing.TB, dir layout.Path) []byte {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	Must(tb, errors.Join(out.AddFS(os.DirFS(string(dir))), out.Close()))
	return archive.Bytes()
}
