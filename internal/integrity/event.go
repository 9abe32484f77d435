package integrity

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"
)

// handle names a file as fanotify does: the id of its file system, and then a struct file_handle.
type handle string

const (
	fsidSize   = 8
	handleHead = fsidSize + 8
	infoHead   = 4
)

func newHandle(fsid unix.Fsid, file unix.FileHandle) handle {
	var raw []byte
	for _, word := range []int32{fsid.Val[0], fsid.Val[1], int32(file.Size()), file.Type()} {
		raw = binary.NativeEndian.AppendUint32(raw, uint32(word))
	}
	return handle(append(raw, file.Bytes()...))
}

// place is a name in a folder. With no folder, the name is a whole path.
type place struct {
	folder handle
	name   string
}

// event is one or more operations of a process on a file: the kernel merges those that wait.
type event struct {
	mask uint64
	pid  uint32
	file handle
	// at is where the file is, or was before a rename. For a folder it may be "." in the folder itself.
	at, to place
}

// parseEvents reads what one read of a group gave.
func parseEvents(raw []byte) (events []event, _ error) {
	order := binary.NativeEndian
	for len(raw) > 0 {
		if len(raw) < unix.FAN_EVENT_METADATA_LEN || raw[4] != unix.FANOTIFY_METADATA_VERSION {
			return events, fmt.Errorf("the last %d bytes are no event of version %d", len(raw), unix.FANOTIFY_METADATA_VERSION)
		}
		size, head := int(order.Uint32(raw)), int(order.Uint16(raw[6:]))
		if head < unix.FAN_EVENT_METADATA_LEN || head > size || size > len(raw) {
			return events, fmt.Errorf("an event of %d bytes, with a header of %d, is in %d bytes", size, head, len(raw))
		}
		e := event{mask: order.Uint64(raw[8:]), pid: order.Uint32(raw[20:])}
		if err := e.parseInfo(raw[head:size]); err != nil {
			return events, err
		}
		events, raw = append(events, e), raw[size:]
	}
	return events, nil
}

func (e *event) parseInfo(raw []byte) error {
	for len(raw) > 0 {
		if len(raw) < infoHead+handleHead {
			return fmt.Errorf("a record of %d bytes has no room for a handle", len(raw))
		}
		size := int(binary.NativeEndian.Uint16(raw[2:]))
		end := infoHead + handleHead + int(binary.NativeEndian.Uint32(raw[infoHead+fsidSize:]))
		if end > size || size > len(raw) {
			return fmt.Errorf("a record of %d bytes, whose handle ends at %d, is in %d bytes", size, end, len(raw))
		}
		name, _, _ := bytes.Cut(raw[end:size], []byte{0})
		found := place{handle(raw[infoHead:end]), string(name)}
		switch raw[0] {
		case unix.FAN_EVENT_INFO_TYPE_FID:
			e.file = found.folder
		case unix.FAN_EVENT_INFO_TYPE_DFID_NAME, unix.FAN_EVENT_INFO_TYPE_OLD_DFID_NAME:
			e.at = found
		case unix.FAN_EVENT_INFO_TYPE_NEW_DFID_NAME:
			e.to = found
		}
		raw = raw[size:]
	}
	return nil
}

func (e *event) operations() (all operations) {
	for _, pair := range [...]struct {
		bit uint64
		operations
	}{
		{unix.FAN_CREATE, create}, {unix.FAN_MODIFY, write}, {unix.FAN_ATTRIB, attributes},
		{unix.FAN_RENAME, rename}, {unix.FAN_DELETE, remove}, {unix.FAN_CLOSE_WRITE, closing},
	} {
		if e.mask&pair.bit != 0 {
			all |= pair.operations
		}
	}
	return all
}
