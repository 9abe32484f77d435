package cgroup

import (
	"bytes"
	"io/fs"

	"golang.org/x/sys/unix"
)

// Events is a cgroup's cgroup.events, held open so that asking often costs one syscall each time.
type Events struct{ fd int }

// OpenEvents does not keep the cgroup from being removed.
func (g Group) OpenEvents() (Events, error) {
	path := g.file("cgroup.events")
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return Events{-1}, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return Events{fd}, nil
}

// Populated reports whether the cgroup is known to be too busy to be removed. On recent kernels it stays
// so for a moment after its last process has been waited for.
func (e Events) Populated() bool {
	var text [64]byte
	n, err := unix.Pread(e.fd, text[:], 0)
	return err == nil && bytes.Contains(text[:n], []byte("populated 1"))
}

// Close must be called only once.
func (e Events) Close() { unix.Close(e.fd) }
