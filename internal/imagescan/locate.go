package imagescan

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/internal/oci"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/syft"
)

// DefaultContentStore is containerd's, unless it has been given another root.
const DefaultContentStore = "/var/lib/containerd/" + contentPlugin

const contentPlugin, snapshotPlugin = "io.containerd.content.v1.content", "/io.containerd.snapshotter.v1."

// source is where a node has an image.
type source struct {
	request syft.Request
	layers  syft.Layers
}

// locate prefers the content store, whose blobs can be checked against their digests. Where the runtime
// has discarded those, or has no such store, it takes the layers below a container's writable one.
func (s *Sensor) locate(i *image) (source, error) {
	host := rootfs.Root(s.opts.Host + "/root")
	mount, mountErr := s.mountOf(i)
	stores := []string{s.opts.ContentStore}
	if mountErr == nil {
		if root, _, found := strings.Cut(mount.lower[0], snapshotPlugin); found {
			stores = append(stores, path.Join(root, contentPlugin))
		}
	}

	var (
		manifest *oci.Image
		storeErr error
	)
	for _, store := range stores {
		var image *oci.Image
		dir, err := host.Resolve(store)
		if err == nil {
			image, err = oci.FindImage(host.Host(dir), i.digest, oci.Platform{OS: "linux", Architecture: runtime.GOARCH})
		}
		if err == nil {
			blobs := oci.Folder(host.Host(dir))
			if manifest, err = image, blobs.Holds(image); err == nil {
				return source{syft.Request{Image: image}, syft.Stored(blobs, image)}, nil
			}
		}
		storeErr = cmp.Or(storeErr, err)
	}

	if mountErr == nil {
		mountErr = mount.reach(host)
	}
	if mountErr != nil {
		return source{}, fmt.Errorf("find the image's layers: in the content store, %w; below the container, %w", storeErr, mountErr)
	}
	if manifest != nil && len(manifest.Layers) != len(mount.lower) {
		manifest = nil
	}
	return source{syft.Request{Image: manifest, Repacked: true}, mount.layers}, nil
}

// mountOf finds the root of some container that runs an image. It goes by the host's table of mounts,
// in which a container can change nothing.
func (s *Sensor) mountOf(i *image) (overlay, error) {
	devices := s.devicesOf(i)
	if len(devices) == 0 {
		return overlay{}, errors.New("its root has not been found")
	}
	table, err := os.Open(s.opts.Host + "/mountinfo")
	if err != nil {
		return overlay{}, err
	}
	defer table.Close()
	mounts, err := mountinfo.GetMountsFromReader(table, func(m *mountinfo.Info) (skip, stop bool) {
		// The names are containerd's, and CRI-O's and Docker's. A volume that was made the root has neither.
		name := path.Base(m.Mountpoint)
		found := m.FSType == "overlay" && devices[unix.Mkdev(uint32(m.Major), uint32(m.Minor))] && (name == "rootfs" || name == "merged")
		return !found, found
	})
	if err != nil {
		return overlay{}, fmt.Errorf("read the host's mounts: %w", err)
	}
	if len(mounts) == 0 {
		return overlay{}, errors.New("its root is not an overlay mount of the runtime's")
	}
	return parseOverlay(mounts[0].VFSOptions)
}

// devicesOf keeps only the answers for containers that are still covered afterwards, since the name of
// a root may by then mean another's.
func (s *Sensor) devicesOf(i *image) map[uint64]bool {
	roots := map[string]rootfs.Root{}
	s.mu.Lock()
	for subject, c := range s.containers {
		if c.image == i && c.root != "" {
			roots[subject] = c.root
		}
	}
	s.mu.Unlock()

	devices := map[uint64]bool{}
	for subject, root := range roots {
		var stat unix.Statx_t
		if unix.Statx(unix.AT_FDCWD, string(root), unix.AT_STATX_DONT_SYNC, 0, &stat) != nil {
			continue
		}
		s.mu.Lock()
		if c := s.containers[subject]; c != nil && c.root == root {
			devices[unix.Mkdev(stat.Dev_major, stat.Dev_minor)] = true
		}
		s.mu.Unlock()
	}
	return devices
}
