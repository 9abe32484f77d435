package bpf

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cilium/ebpf"
)

// A seal is a few empty folders beside a subject's links, whose names tell the next process what the
// links cannot: what the rules were, and since when they have been whole. Unlike a journal it needs no
// disk. Its times are in nanoseconds since the boot, which no pin outlasts.
const (
	sealPrefix = "seal-"
	sealRules  = sealPrefix + "rules-%d-%x" // a stream, and the digest of its table
	sealOpened = sealPrefix + "opened-%d"   // when the set's process began
	sealBroken = sealPrefix + "broken-%d"   // when the subject's enforcement was last mended
)

// Broken notes, for the next seal, that the subject's rules have not been in force until now.
func (s *Subject) Broken() {
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	s.broken = uptime()
}

// standing is what a seal says of its subject.
type standing struct {
	broken time.Duration
	rules  [StreamProtocol + 1]digest
}

func (s *Subject) standing() (now standing) {
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	now.broken = s.broken
	for stream, t := range s.tables[:len(now.rules)] {
		if t != nil {
			now.rules[stream] = t.digest
		}
	}
	return now
}

func (s standing) seal(opened time.Duration) seal {
	names := seal{fmt.Sprintf(sealOpened, opened), fmt.Sprintf(sealBroken, s.broken)}
	for stream, sum := range s.rules {
		names = append(names, fmt.Sprintf(sealRules, stream, sum))
	}
	return names
}

func writeSeal(folder string, wanted seal) error {
	present, err := readSeal(folder)
	errs := []error{err}
	// What is stale goes first, so that a crash leaves a seal that shows too little.
	for _, name := range present {
		if !slices.Contains(wanted, name) {
			errs = append(errs, os.Remove(filepath.Join(folder, name)))
		}
	}
	for _, name := range wanted {
		if !slices.Contains(present, name) {
			errs = append(errs, os.Mkdir(filepath.Join(folder, name), 0o700))
		}
	}
	return errors.Join(errs...)
}

type seal []string

func readSeal(folder string) (names seal, _ error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), sealPrefix) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// before reports whether the seal has one of its times, and that is before a moment.
func (s seal) before(format string, moment time.Time) bool {
	return slices.ContainsFunc(s, func(name string) bool {
		var at time.Duration
		_, err := fmt.Sscanf(name, format, &at)
		return err == nil && uptime()-at >= time.Since(moment)
	})
}

// unchanged reports whether a table of an earlier set is the one that was sealed.
func (s seal) unchanged(in *earlierSet, stream Stream, id uint32) bool {
	if in.digests == nil {
		in.digests = in.readDigests()
	}
	sum, ok := in.digests[id]
	return ok && slices.Contains(s, fmt.Sprintf(sealRules, stream, sum))
}

// readDigests returns those of the tables that the set's maps hold now, by id. It gives none unless
// it can read all the maps.
func (s set) readDigests() map[uint32]digest {
	tables := map[uint32]*table{}
	of := func(id uint32) *table {
		if tables[id] == nil {
			tables[id] = newTable(Table[Path]{})
		}
		return tables[id]
	}
	digests := map[uint32]digest{}
	if errors.Join(
		eachPinned(s, "path_rules", func(key cPathKey, rule cRule) {
			t := of(key.Table)
			key.Table = 0
			t.paths[key] = rule
		}),
		eachPinned(s, "address_rules", func(key cAddressKey, rule cRule) {
			t := of(key.Table)
			key.Table = 0
			t.addresses[key] = rule
		}),
		eachPinned(s, "name_rules", func(key cNameKey, id uint64) {
			t := of(uint32(key.Table))
			key.Table = 0
			t.names[key] = id
		}),
		eachShelf(s, "tables", func(first uint32, shelf *ebpf.Map) error {
			return each(shelf, func(index uint32, header cTable) {
				if header.Generation != 0 {
					header.Generation = 0 // it is drawn after the digest
					of(first + index).header = header
				}
			})
		}),
	) != nil {
		return digests
	}
	for id, t := range tables {
		digests[id] = t.sum()
	}
	digests[0] = digest{} // that of no table
	return digests
}

func eachPinned[K, V comparable](s set, name string, visit func(K, V)) error {
	m, err := s.openMap(name)
	if err != nil {
		return err
	}
	defer m.Close()
	return each(m, visit)
}
