package integrity

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// tree reads files below the host's root. Whoever can write there can swap any name for a link, a
// FIFO or a device at any moment, so no link is followed, and only what is known to be a regular file
// or a folder is ever opened for reading.
type tree struct {
	root int
	// fileSystems is by device, and lasts for one pass.
	fileSystems map[uint64]*fileSystem
}

type fileSystem struct {
	unix.Statfs_t
	// unmarked is why its changes are not announced. It counts once tried is set.
	tried    bool
	unmarked error
}

// pseudo reports whether its files are the kernel's interfaces, which a read can block on or use up.
func (f *fileSystem) pseudo() bool {
	switch uint32(f.Type) {
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC, unix.DEBUGFS_MAGIC,
		unix.TRACEFS_MAGIC, unix.SECURITYFS_MAGIC, unix.SELINUX_MAGIC, unix.BPF_FS_MAGIC, unix.DEVPTS_SUPER_MAGIC,
		unix.NSFS_MAGIC, unix.AUTOFS_SUPER_MAGIC, unix.BINFMTFS_MAGIC, unix.PSTOREFS_MAGIC:
		return true
	}
	return false
}

// remote reports whether its files can change without this kernel's knowing.
func (f *fileSystem) remote() bool {
	switch uint32(f.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.V9FS_MAGIC,
		unix.FUSE_SUPER_MAGIC, unix.AFS_FS_MAGIC, unix.OCFS2_SUPER_MAGIC:
		return true
	}
	return false
}

// node is a file that is held, but is not open for reading.
type node struct {
	fd int
	*entry
	on *fileSystem
	// handle is empty if the file system gives none.
	handle handle
	linked bool
}

func openTree(root string) (*tree, error) {
	fd, err := unix.Open(root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open the host's root %s: %w", root, err)
	}
	return &tree{fd, map[uint64]*fileSystem{}}, nil
}

func (t *tree) close() { unix.Close(t.root) }
func (n *node) close() { unix.Close(n.fd) }

// isAbsent includes a path that leads through a link, which is not the path of what it ends at.
func isAbsent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func (t *tree) find(file string) (_ *node, err error) {
	fd, err := unix.Openat2(t.root, "."+file, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			unix.Close(fd)
		}
	}()
	var stat unix.Statx_t
	if err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat); err != nil {
		return nil, err
	}
	device := unix.Mkdev(stat.Dev_major, stat.Dev_minor)
	n := &node{fd: fd, on: t.fileSystems[device]}
	if n.on == nil {
		n.on = &fileSystem{}
		if err := unix.Fstatfs(fd, &n.on.Statfs_t); err != nil {
			return nil, err
		}
		t.fileSystems[device] = n.on
	}
	n.handle, _ = handleOf(fd, n.on.Fsid) // such a file system cannot be marked either, which is reported
	n.entry = newEntry(&stat, n.handle)
	n.linked = stat.Nlink > 1 && !n.isFolder()
	return n, nil
}

// open does not wait for another's lease, and leaves the time of access alone where it may.
func (n *node) open() (*os.File, error) {
	const flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC
	fd, err := unix.Open(linkTo(n.fd), flags|unix.O_NOATIME, 0)
	if errors.Is(err, unix.EPERM) {
		fd, err = unix.Open(linkTo(n.fd), flags, 0)
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "its content"), nil
}

// names gives at most limit of those in a folder, and reports whether that is all.
func (n *node) names(limit int) (names []string, all bool, _ error) {
	folder, err := n.open()
	if err != nil {
		return nil, false, err
	}
	defer folder.Close()
	if names, err = folder.Readdirnames(limit + 1); errors.Is(err, io.EOF) {
		err = nil
	}
	return names[:min(len(names), limit)], len(names) <= limit, err
}

// hash sets the sum, of as many bytes as the file had when it was found. It calls step between reads.
func (n *node) hash(ctx context.Context, buffer []byte, step func()) error {
	n.Unsettled = true
	sum := sha256.New()
	if n.format() == unix.S_IFLNK {
		size, err := unix.Readlinkat(n.fd, "", buffer)
		if err != nil {
			return err
		}
		sum.Write(buffer[:size])
	} else {
		file, err := n.open()
		if err != nil {
			return err
		}
		defer file.Close()
		for content := io.LimitReader(file, int64(n.Size)); !errors.Is(err, io.EOF); step() {
			if err != nil || ctx.Err() != nil {
				return errors.Join(err, ctx.Err())
			}
			var size int
			size, err = content.Read(buffer)
			sum.Write(buffer[:size])
		}
	}
	n.Sum = hex.EncodeToString(sum.Sum(nil))
	return nil
}

// settledAt reports whether any write after a time must show in the entry's own times.
func (e *entry) settledAt(t time.Time) bool { return t.Sub(time.Unix(0, e.Changed)) > coarsest }
