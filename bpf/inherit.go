package bpf

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
)

// earlierSet is what a process that has ended left in force.
type earlierSet struct {
	set
	cgroups map[uint64]bool
	digests map[uint32]digest // of its tables, once they have been read
}

func readSet(s set) (*earlierSet, error) {
	entries, err := os.ReadDir(filepath.Dir(s.cgroup(0)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	earlier := &earlierSet{set: s, cgroups: map[uint64]bool{}}
	for _, entry := range entries {
		if id, err := strconv.ParseUint(entry.Name(), 10, 64); err == nil {
			earlier.cgroups[id] = true
		}
	}
	return earlier, nil
}

func (s set) openMap(name string) (*ebpf.Map, error) {
	return ebpf.LoadPinnedMap(filepath.Join(s.maps(), name), nil)
}

func adoptedMaps() []string {
	return []string{"flows", "members", "runtimes", "lessons", "questions", "tcp_origins", "udp_origins", "openings", "exchanges"}
}

// adopt opens the maps of the newest set that say what its programs have seen. Without one, a flow
// that a peer started, a name, or a process that leaves its cgroup is known only from its next sighting.
func (p *Pins) adopt(spec *ebpf.CollectionSpec) map[string]*ebpf.Map {
	adopted := map[string]*ebpf.Map{}
	if p == nil || len(p.earlier) == 0 || !p.earlier[len(p.earlier)-1].readable() {
		return adopted
	}
	for _, name := range adoptedMaps() {
		m, err := p.earlier[len(p.earlier)-1].openMap(name)
		if err == nil && spec.Maps[name].Compatible(m) == nil {
			adopted[name] = m
		} else {
			m.Close()
		}
	}
	return adopted
}

// Inherited returns the cgroups that earlier sets still judge.
func (p *Pins) Inherited() []uint64 {
	cgroups := map[uint64]bool{}
	for _, s := range p.earlier {
		maps.Copy(cgroups, s.cgroups)
	}
	return slices.Sorted(maps.Keys(cgroups))
}

// Release takes a cgroup out of every earlier set, and removes each set with its last cgroup.
func (p *Pins) Release(cgroup uint64) error {
	var errs []error
	p.earlier = slices.DeleteFunc(p.earlier, func(s *earlierSet) bool {
		if !s.cgroups[cgroup] {
			return false
		}
		var err error
		if len(s.cgroups) == 1 {
			_ = s.disarm(cgroup) // this only makes it prompt: the kernel detaches unpinned links a little later
			err = s.remove()
		} else if err = s.disarm(cgroup); err == nil {
			err = os.RemoveAll(s.cgroup(cgroup))
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("release cgroup %d from %s: %w", cgroup, s.set, err))
			return false
		}
		delete(s.cgroups, cgroup)
		return len(s.cgroups) == 0
	})
	return errors.Join(errs...)
}

// ReleaseAll removes every earlier set. Unlike Release, it needs no BPF privileges.
func (p *Pins) ReleaseAll() error {
	for len(p.earlier) > 0 {
		for cgroup := range p.earlier[0].cgroups {
			_ = p.earlier[0].disarm(cgroup) // as in Release
		}
		if err := p.earlier[0].remove(); err != nil {
			return err
		}
		p.earlier = p.earlier[1:]
	}
	return nil
}

func (s set) disarm(cgroup uint64) error {
	subjects, err := s.openMap("subjects")
	if err != nil {
		return err
	}
	defer subjects.Close()
	return remove(subjects, cgroup)
}

// Legacy is what an earlier set can be shown to have done for a subject, up to now.
type Legacy struct {
	// Refused is set for each stream whose hooks, entry and rules are in place and have skipped nothing.
	Refused [Streams]bool
	// Escaped is set if a process has left the cgroup.
	Escaped bool
}

// Legacy examines the newest set that has the cgroup and was there at the given time, from which on
// nothing else accounts for the subject. What cannot be read is not shown.
func (p *Pins) Legacy(cgroup uint64, since time.Time) (legacy Legacy) {
	for _, s := range slices.Backward(p.earlier) {
		if !s.cgroups[cgroup] {
			continue
		}
		var entry cSubject
		var tally cTally
		read := s.readable() && lookUp(s.set, "subjects", cgroup, &entry) && lookUpShelved(s.set, "tallies", entry.Slot, &tally)
		legacy.Escaped = legacy.Escaped || tally.Escapes > 0
		sealed, _ := readSeal(s.cgroup(cgroup))
		if !sealed.before(sealOpened, since) {
			continue
		}
		if !read || !sealed.before(sealBroken, since) {
			return legacy
		}
		files := intact(s.links(), LSM) || intact(s.links(), FmodRet)
		var network cTable
		named := lookUpShelved(s.set, "tables", entry.Table[StreamNetwork], &network) && (network.Learns == 0 ||
			intact(s.cgroup(cgroup), DNS) && tally.Unlearned+tally.Unjudged[StreamDNS]+tally.Unresolved[StreamDNS] == 0)
		for stream, hooked := range [...]bool{
			StreamOpen: files, StreamExec: files,
			StreamNetwork:  named && intact(s.cgroup(cgroup), Cgroup),
			StreamProtocol: tally.Older == 0 && intact(s.cgroup(cgroup), Protocols),
		} {
			legacy.Refused[stream] = hooked && tally.Unjudged[stream] == 0 && tally.Unresolved[stream] == 0 &&
				sealed.unchanged(s, Stream(stream), entry.Table[stream])
		}
		return legacy
	}
	return legacy
}

func lookUp[K, V comparable](s set, name string, key K, value *V) bool {
	m, err := s.openMap(name)
	if err != nil {
		return false
	}
	defer m.Close()
	return m.Lookup(&key, value) == nil
}

// intact reports whether a folder has every link of some hooks, attached and never skipped.
func intact(folder string, hooks Hooks) bool {
	return !slices.ContainsFunc(hooks.programs(), func(name string) bool {
		pinned, err := link.LoadPinnedLink(filepath.Join(folder, name), nil)
		if err != nil {
			return true
		}
		defer pinned.Close()
		info, err := pinned.Info()
		if err != nil || hooks.PerCgroup() {
			return err != nil || isDetached(info)
		}
		program, err := ebpf.NewProgramFromID(info.Program)
		if err != nil {
			return true
		}
		defer program.Close()
		stats, err := program.Stats()
		return err != nil || stats.RecursionMisses > 0
	})
}
