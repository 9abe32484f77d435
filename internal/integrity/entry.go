package integrity

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"time"

	"golang.org/x/sys/unix"
)

// coarsest is the widest step of any file system's clock.
const coarsest = 2 * time.Second

// entry is a file as it was last seen. Its JSON is stored.
type entry struct {
	// ID stays with a file through renames and restarts, and is not handed on with its inode's number.
	ID   uint64 `json:"id"`
	Mode uint16 `json:"mode"`
	UID  uint32 `json:"uid,omitempty"`
	GID  uint32 `json:"gid,omitempty"`
	// Size is a device's number. Only files and links have the times and the sum.
	Size     uint64 `json:"size,omitempty"`
	Modified int64  `json:"mtime,omitempty"`
	Changed  int64  `json:"ctime,omitempty"`
	Sum      string `json:"sha256,omitempty"`
	// Unsettled is set if the content may have changed without the times, or could not be read.
	Unsettled bool `json:"unsettled,omitempty"`
}

func nanoseconds(t unix.StatxTimestamp) int64 { return t.Sec*int64(time.Second) + int64(t.Nsec) }

func newEntry(stat *unix.Statx_t, file handle) *entry {
	e := &entry{Mode: stat.Mode, UID: stat.Uid, GID: stat.Gid}
	switch {
	case e.hasContent():
		e.Size, e.Modified, e.Changed = stat.Size, nanoseconds(stat.Mtime), nanoseconds(stat.Ctime)
	case e.kind() == "device":
		e.Size = unix.Mkdev(stat.Rdev_major, stat.Rdev_minor)
	}

	id := binary.LittleEndian.AppendUint64(nil, stat.Ino)
	switch {
	case file != "":
		id = append(id, file[fsidSize:]...) // that of a file system can change with its device's number
	case stat.Mask&unix.STATX_BTIME != 0:
		id = binary.LittleEndian.AppendUint64(id, uint64(nanoseconds(stat.Btime)))
	default:
		id = binary.LittleEndian.AppendUint64(id, uint64(e.Modified))
	}
	hash := fnv.New64a()
	hash.Write(binary.LittleEndian.AppendUint16(id, e.format()))
	e.ID = hash.Sum64()
	return e
}

func (e *entry) format() uint16   { return e.Mode & unix.S_IFMT }
func (e *entry) isFolder() bool   { return e != nil && e.format() == unix.S_IFDIR }
func (e *entry) hasContent() bool { return e.format() == unix.S_IFREG || e.format() == unix.S_IFLNK }

func (e *entry) kind() string {
	switch e.format() {
	case unix.S_IFREG:
		return "file"
	case unix.S_IFDIR:
		return "folder"
	case unix.S_IFLNK:
		return "symlink"
	case unix.S_IFIFO:
		return "fifo"
	case unix.S_IFSOCK:
		return "socket"
	default:
		return "device"
	}
}

// shown gives what a record says of an entry, which may be nil.
func (e *entry) shown() (sum, mode, owner string) {
	if e == nil {
		return "", "", ""
	}
	return e.Sum, fmt.Sprintf("%04o", e.Mode&^unix.S_IFMT), fmt.Sprintf("%d:%d", e.UID, e.GID)
}

// vouchesFor reports whether a file that has not been read is as it was.
func (e *entry) vouchesFor(now *entry) bool {
	if e == nil || e.Unsettled {
		return false
	}
	was := *e
	was.Sum = ""
	return was == *now
}

// sameContent goes by the sums if there are two.
func (e *entry) sameContent(other *entry) bool {
	switch {
	case e.Sum != "" && other.Sum != "":
		return e.Sum == other.Sum
	case e.hasContent() && e.ID != other.ID:
		return false
	default:
		return e.Size == other.Size && e.Modified == other.Modified
	}
}

// privileges returns the bits that have a program run as its owner or its group.
func (e *entry) privileges() uint16 {
	if e == nil || e.format() != unix.S_IFREG {
		return 0
	}
	return e.Mode & (unix.S_ISUID | unix.S_ISGID)
}
