//go:build kernel

package imagescan

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/internal/lab"
	images "github.com/sightline-runtime/sightline/internal/lab/image"
	"github.com/sightline-runtime/sightline/internal/oci"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/syft"
)

// unpack does what a runtime's snapshotter does.
func unpack(t *testing.T, dir string, files images.Files) {
	for name, content := range files {
		file := filepath.Join(dir, name)
		images.Must(t, os.MkdirAll(filepath.Dir(file), 0o755))
		hidden, whiteout := strings.CutPrefix(filepath.Base(name), ".wh.")
		switch target, link := strings.CutPrefix(content, "-> "); {
		case hidden == ".wh..opq":
			images.Must(t, unix.Setxattr(filepath.Dir(file), "trusted.overlay.opaque", []byte("y"), 0))
		case whiteout:
			images.Must(t, unix.Mknod(filepath.Join(filepath.Dir(file), hidden), unix.S_IFCHR, 0))
		case link:
			images.Must(t, os.Symlink(target, file))
		default:
			images.Must(t, os.WriteFile(file, []byte(content), 0o600))
		}
	}
}

func TestDiscardedLayersAreReadFromBelowTheContainer(t *testing.T) {
	program, err := lab.Tool("syft")
	images.Must(t, err)
	built := images.New(t, images.Layers()...)
	manifest, digest := images.Manifest(t, built)
	content := string(images.Layout(t, map[string]v1.Image{"app": built}))
	images.Must(t, os.Remove(filepath.Join(content, oci.Digest(manifest.Layers[1].Digest.String()).Path())))

	// The thread stays locked, so it ends with the test, and its mounts with it.
	dir, scratch := t.TempDir(), t.TempDir()
	runtime.LockOSThread()
	images.Must(t, unix.Unshare(unix.CLONE_NEWNS))
	images.Must(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	images.Must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
	t.Cleanup(func() { images.Must(t, unix.Unmount(dir, unix.MNT_DETACH)) })

	snapshots := dir + "/run time" + snapshotPlugin + "overlayfs/snapshots"
	for n, files := range images.Layers() {
		unpack(t, fmt.Sprint(snapshots, "/", n, "/fs"), files)
	}
	images.Must(t, errors.Join(os.Link(snapshots+"/0/fs/usr/bin/idle", snapshots+"/0/fs/usr/bin/lazy"), unix.Mkfifo(snapshots+"/0/fs/pipe", 0o600)))
	for name, n := range map[string]string{"rootfs": "/8", "volume": "/9"} {
		images.Must(t, errors.Join(os.MkdirAll(snapshots+n+"/fs", 0o755), os.Mkdir(snapshots+n+"/work", 0o755), os.Mkdir(dir+"/"+name, 0o755)))
		options := fmt.Sprintf("lowerdir=%[1]s/2/fs:%[1]s/1/fs:%[1]s/0/fs,upperdir=%[1]s%[2]s/fs,workdir=%[1]s%[2]s/work", snapshots, n)
		images.Must(t, unix.Mount("overlay", dir+"/"+name, "overlay", 0, options))
	}
	// What the container does to its own files is no part of the image.
	unpack(t, dir+"/rootfs", images.Files{"app/node_modules/added/package.json": `{"name": "added", "version": "1.0.0"}`})
	images.Must(t, os.Remove(dir+"/rootfs/var/lib/dpkg/status"))

	locate := func(root string) (source, error) {
		s := unattached(t, Options{Host: fmt.Sprint("/proc/self/task/", unix.Gettid()), ContentStore: "/no/store"})
		s.Cover(sensor.Subject{Name: "c", Digest: digest, Root: rootfs.Root(root)})
		return s.locate(s.images[digest])
	}
	for _, wantLayers := range []int{0, len(manifest.Layers)} { // as under CRI-O, and then under containerd
		from, err := locate(dir + "/rootfs")
		images.Must(t, err)
		from.request.MaxSize = 1 << 20
		document, summary, err := syft.Scanner{Program: program, Scratch: scratch}.Scan(t.Context(), from.request, from.layers)
		images.Must(t, err)
		var names []string
		for _, p := range document.Packages {
			names = append(names, p.Name)
		}
		if !slices.Equal(names, images.Packages()) || len(summary.Layers) != wantLayers {
			t.Errorf("got the packages %q, and the layers %v", names, summary.Layers)
		}
		if wantLayers == 0 {
			images.Must(t, os.Symlink(content, dir+"/run time/"+contentPlugin))
		}
	}
	for _, root := range []string{dir + "/volume", dir} {
		if _, err := locate(root); err == nil || !strings.Contains(err.Error(), "not an overlay mount of the runtime's") {
			t.Errorf("%s as a root gave %v", root, err)
		}
	}
}
