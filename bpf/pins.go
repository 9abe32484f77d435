package bpf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

const (
	// layout names the form of a set: its pins' names and its maps' entries. Every layout must keep
	// cgroups/<id> for each subject and maps/subjects keyed by that id, which is all that it takes
	// to replace a set.
	layout = "v4"
	// maxEarlierSets keeps a process that dies again and again from using up a hook's 38 places.
	maxEarlierSets = maxSets - 1
	maxSets        = uint32(len(cExchange{}.Marks.Passed))
)

// Pins keeps enforcement in place when the process ends. Each process pins a set of its own, as
// <root>/<layout>/<number>, and takes subjects over from earlier sets one by one.
//
// Only one process may use a root at a time. Pins is not safe for concurrent use.
type Pins struct {
	root    string
	own     set
	opened  time.Duration // since the boot
	earlier []*earlierSet // oldest first
	settled map[uint64]settled
}

// set is the folder of one process's pins.
type set string

func (s set) maps() string  { return filepath.Join(string(s), "maps") }
func (s set) links() string { return filepath.Join(string(s), "links") }
func (s set) cgroup(id uint64) string {
	return filepath.Join(string(s), "cgroups", strconv.FormatUint(id, 10))
}

func (s set) layout() string { return filepath.Base(filepath.Dir(string(s))) }

func (s set) readable() bool { return s.layout() == layout || s.layout() == "v3" }

func (s set) checkLayout() error {
	found, _ := strconv.Atoi(s.layout()[1:])
	if own, _ := strconv.Atoi(layout[1:]); found > own {
		return fmt.Errorf("a later release made %s, and this one reads layouts up to %s: it stays in force until it is replaced, but is not read", s, layout)
	}
	return nil
}

// remove takes another layout's folder away with its last set.
func (s set) remove() error {
	err := os.RemoveAll(string(s))
	if s.layout() != layout {
		_ = unix.Rmdir(filepath.Dir(string(s))) // it fails while there are others
	}
	return err
}

// number is 0 for a folder that is not a set.
func (s set) number() uint64 {
	number, _ := strconv.ParseUint(filepath.Base(string(s)), 10, 64)
	return number
}

func findSets(root string) ([]set, error) {
	folders, err := fs.Glob(os.DirFS(root), "v[0-9]*/[0-9]*")
	var sets []set
	for _, folder := range folders {
		if s := set(filepath.Join(root, folder)); s.number() != 0 {
			sets = append(sets, s)
		}
	}
	slices.SortFunc(sets, func(a, b set) int { return cmp.Compare(a.number(), b.number()) })
	return sets, err
}

// OpenPins finds the sets in a folder of a BPF file system, and removes those that have no subject.
// The result is usable even with an error, which also tells of a set in a later layout.
func OpenPins(root string) (*Pins, error) {
	sets, err := findSets(root)
	errs, number := []error{err}, uint64(0)
	p := &Pins{root: root, opened: uptime(), settled: map[uint64]settled{}}
	for _, s := range sets {
		number = s.number()
		earlier, err := readSet(s)
		switch {
		case err != nil:
			errs = append(errs, err)
		case len(earlier.cgroups) == 0:
			errs = append(errs, s.remove())
		default:
			p.earlier, errs = append(p.earlier, earlier), append(errs, s.checkLayout())
		}
	}
	// The oldest was the last to be complete, and the newest have the newest rules.
	for len(p.earlier) > int(maxEarlierSets) {
		errs = append(errs, p.earlier[1].remove())
		p.earlier = slices.Delete(p.earlier, 1, 2)
	}
	p.own = set(filepath.Join(root, layout, strconv.FormatUint(number+1, 10)))
	return p, errors.Join(errs...)
}

// place returns where this set's programs keep their marks on a flow, apart from those of the sets before it.
func (p *Pins) place() uint32 {
	if p == nil {
		return 0
	}
	return uint32(p.own.number()) % maxSets
}

// PinMaps pins the maps that are not pinned yet, or no longer.
func (p *Pins) PinMaps(k *Kernel) error { return pinAll(p, p.own.maps(), k.maps.Maps) }

// PinPrograms does the same for the links that [Kernel.Load] made.
func (p *Pins) PinPrograms(programs *Programs) error {
	return pinAll(p, p.own.links(), programs.links.byName)
}

// settled is a subject's folder as it was last found to be right.
type settled struct {
	inode   uint64
	changed unix.Timespec
	links   int
	subject standing
}

// settling is far more than the grain of a folder's times, within which a second change would not show.
const settling = time.Second

// PinSubject does the same for a subject's links, and brings its seal up to date. It must be called even if it has no links.
// A folder that is as it was costs one stat.
func (p *Pins) PinSubject(cgroup uint64, s *Subject, links []Links) error {
	folder, now := p.own.cgroup(cgroup), settled{subject: s.standing()}
	for _, l := range links {
		now.links += len(l.byName) // one that is replaced is unpinned first
	}
	var stat unix.Stat_t
	statErr := unix.Stat(folder, &stat)
	if now.inode, now.changed = stat.Ino, stat.Ctim; statErr == nil && p.settled[cgroup] == now {
		return nil
	}
	delete(p.settled, cgroup)
	quiet := statErr == nil && time.Since(time.Unix(stat.Ctim.Unix())).Abs() > settling

	all := map[string]link.Link{}
	for _, l := range links {
		maps.Copy(all, l.byName)
	}
	if err := pinAll(p, folder, all); err != nil {
		return err
	}
	if err := writeSeal(folder, now.subject.seal(p.opened)); err != nil {
		return err
	}
	if quiet { // what has just been mended has changed the folder again
		p.settled[cgroup] = now
	}
	return nil
}

// UnpinSubject undoes PinSubject.
func (p *Pins) UnpinSubject(cgroup uint64) error {
	delete(p.settled, cgroup)
	return os.RemoveAll(p.own.cgroup(cgroup))
}

type pinner interface {
	Pin(path string) error
	Unpin() error
}

func pinAll[T pinner](p *Pins, folder string, objects map[string]T) error {
	pinned, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		err = p.makeFolder(folder)
	}
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		if slices.ContainsFunc(pinned, func(entry fs.DirEntry) bool { return entry.Name() == name }) {
			continue
		}
		// The library remembers a pin that someone has deleted, and would do nothing.
		if err := errors.Join(objects[name].Unpin(), objects[name].Pin(filepath.Join(folder, name))); err != nil {
			return fmt.Errorf("pin %s: %w", name, err)
		}
	}
	return nil
}

func (p *Pins) makeFolder(folder string) error {
	if !isBPFFS(p.root) && !isBPFFS(filepath.Dir(p.root)) {
		return fmt.Errorf("%s is not on a BPF file system; mount one with: mount -t bpf bpf %s", p.root, filepath.Dir(p.root))
	}
	return os.MkdirAll(folder, 0o700)
}

func isBPFFS(folder string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(folder, &stat) == nil && uint32(stat.Type) == unix.BPF_FS_MAGIC
}

// RemovePins ends what any process has left pinned under root, and removes the folder if it holds
// nothing else. It empties the sets first, if it may, so that even a frozen process's descriptors
// keep nothing in force.
func RemovePins(root string) error {
	sets, err := findSets(root)
	errs := []error{err}
	for _, s := range sets {
		if earlier, err := readSet(s); err == nil {
			for cgroup := range earlier.cgroups {
				_ = earlier.disarm(cgroup) // without privileges, removing the pins has to do
			}
		}
		errs = append(errs, os.RemoveAll(string(s)))
	}
	layouts, err := fs.Glob(os.DirFS(root), "v[0-9]*")
	for _, folder := range append(layouts, ".") {
		_ = unix.Rmdir(filepath.Join(root, folder)) // it fails for one that is gone, or holds what is not ours
	}
	return errors.Join(append(errs, err)...)
}
