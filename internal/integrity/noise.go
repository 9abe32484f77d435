package integrity

import (
	"encoding/binary"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// noisy is in how many reads between two checks a file must be written to, and maxNoisy bounds those that are followed.
	noisy    = 20
	maxNoisy = 1024
	// An evictable mark keeps no inode in memory, and takes Linux 5.19.
	muting = unix.FAN_MARK_IGNORED_MASK | unix.FAN_MARK_IGNORED_SURV_MODIFY | unix.FAN_MARK_EVICTABLE
)

// noise is the writes to files that only share a file system with the folders. Each costs its writer
// an event, so the busiest files are muted. That is only a saving: no failure here costs coverage.
type noise struct {
	mu     sync.Mutex
	writes map[handle]int

	// These are the worker's. doors has a folder on each marked file system, by its id.
	muted map[handle]bool
	doors map[handle]string
}

func newNoise() *noise {
	return &noise{writes: map[handle]int{}, muted: map[handle]bool{}, doors: map[handle]string{}}
}

func (n *noise) hear(file handle) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if file != "" && (n.writes[file] > 0 || len(n.writes) < maxNoisy) {
		n.writes[file]++
	}
}

func (n *noise) take() (writes map[handle]int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	writes, n.writes = n.writes, map[handle]int{}
	return writes
}

// muteNoise is for the worker, which alone can know that no walk is about to watch one of the files.
func (g *group) muteNoise(t *tree) {
	if len(g.noise.muted) >= maxNoisy && g.unmute() != nil {
		return
	}
	for file, writes := range g.noise.take() {
		door, marked := g.noise.doors[file[:fsidSize]]
		if marked && writes >= noisy && g.places.path(place{file, "."}) == "" && g.mute(t, door, file) == nil {
			g.noise.muted[file] = true
		}
	}
}

func (g *group) mute(t *tree, door string, file handle) error {
	n, err := t.find(door)
	if err != nil {
		return err
	}
	defer n.close()
	if !n.isFolder() || n.handle == "" || n.handle[:fsidSize] != file[:fsidSize] {
		return unix.ESTALE
	}
	folder, err := n.open()
	if err != nil {
		return err
	}
	defer folder.Close()
	kind := int32(binary.NativeEndian.Uint32([]byte(file[handleHead-4 : handleHead])))
	target, err := unix.OpenByHandleAt(int(folder.Fd()), unix.NewFileHandle(kind, []byte(file[handleHead:])), unix.O_PATH|unix.O_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	return g.change(unix.FAN_MARK_ADD|muting, unix.FAN_MODIFY, linkTo(target))
}

// unmute takes all such marks off, and leaves those on file systems. It is for when a muted file has
// come into the folders, and for making room.
func (g *group) unmute() error {
	err := g.change(unix.FAN_MARK_FLUSH, 0, "")
	if err == nil {
		clear(g.noise.muted)
	}
	return err
}
