package bpf

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
)

// shelves is an array that takes memory only as it fills: an array of maps, to which one is added when
// an entry first needs it. The programs find an entry with two inlined lookups.
type shelves[V comparable] struct {
	// what names the entries, in errors.
	what  string
	outer *ebpf.Map
	spec  *ebpf.MapSpec // of a shelf
	added []shelf
}

type shelf struct {
	*ebpf.Map
	id ebpf.MapID
}

// plainShelves takes the types out of a spec, and returns that of its shelves. Loading them for each would cost
// memory, and Linux 6.1 takes no shelf without types where the spec had them.
func plainShelves(outer *ebpf.MapSpec) *ebpf.MapSpec {
	shelf := outer.InnerMap
	shelf.Name, shelf.Key, shelf.Value = outer.Name, nil, nil
	return shelf
}

func (s *shelves[V]) capacity() uint32 { return s.outer.MaxEntries() * s.spec.MaxEntries }

func (s *shelves[V]) put(index uint32, value V) error {
	if index >= s.capacity() {
		return fmt.Errorf("%w for more than %d %s", ErrFull, s.capacity(), s.what)
	}
	for int(index/s.spec.MaxEntries) >= len(s.added) {
		if err := s.grow(); err != nil {
			return fmt.Errorf("make room for more %s: %w", s.what, err)
		}
	}
	return put(s.added[index/s.spec.MaxEntries].Map, index%s.spec.MaxEntries, value, s.what)
}

func (s *shelves[V]) grow() error {
	next, err := ebpf.NewMap(s.spec)
	if err != nil {
		return err
	}
	var id ebpf.MapID
	place := uint32(len(s.added))
	if err = s.outer.Put(place, next); err == nil {
		err = s.outer.Lookup(place, &id)
	}
	if err != nil {
		next.Close()
		return err
	}
	s.added = append(s.added, shelf{next, id})
	return nil
}

// get reads an entry that has been put.
func (s *shelves[V]) get(index uint32, value *V) error {
	return s.added[index/s.spec.MaxEntries].Lookup(new(index%s.spec.MaxEntries), value)
}

func (s *shelves[V]) holds(index uint32, want V) bool {
	var got V
	return s.get(index, &got) == nil && got == want
}

// readAll returns every entry by its index, with one syscall for each shelf. It reuses a buffer.
func (s *shelves[V]) readAll(buffer []V) ([]V, error) {
	size := int(s.spec.MaxEntries)
	if len(buffer) != size*len(s.added) {
		buffer = make([]V, size*len(s.added))
	}
	keys := make([]uint32, size)
	for i, shelf := range s.added {
		n, err := shelf.BatchLookup(new(ebpf.MapBatchCursor), keys, buffer[i*size:][:size], nil)
		if n != size {
			return buffer, fmt.Errorf("read the counters of %s: got %d of %d: %w", s.what, n, size, err)
		}
	}
	return buffer, nil
}

// audit puts back the shelves that the programs no longer see, and returns what was wrong.
func (s *shelves[V]) audit() (damage error) {
	for i, shelf := range s.added {
		if !holds(s.outer, uint32(i), shelf.id) {
			damage = errors.Join(fmt.Errorf("a map of %s was removed or replaced", s.what), s.outer.Put(uint32(i), shelf.Map))
		}
	}
	return damage
}

func (s *shelves[V]) close() {
	for _, shelf := range s.added {
		shelf.Close()
	}
}

// eachShelf visits those of an earlier set, with the index of their first entry. Layout v3 has one plain array.
func eachShelf(s set, name string, visit func(first uint32, shelf *ebpf.Map) error) error {
	outer, err := s.openMap(name)
	if err != nil {
		return err
	}
	defer outer.Close()
	if outer.Type() == ebpf.Array {
		return visit(0, outer)
	}
	for place := range outer.MaxEntries() {
		var shelf *ebpf.Map
		if err := outer.Lookup(place, &shelf); errors.Is(err, ebpf.ErrKeyNotExist) {
			break
		} else if err != nil {
			return err
		}
		if err := errors.Join(visit(place*shelf.MaxEntries(), shelf), shelf.Close()); err != nil {
			return err
		}
	}
	return nil
}

func lookUpShelved[V comparable](s set, name string, index uint32, value *V) (found bool) {
	err := eachShelf(s, name, func(first uint32, shelf *ebpf.Map) error {
		if index < first || index-first >= shelf.MaxEntries() {
			return nil
		}
		found = true
		return shelf.Lookup(index-first, value)
	})
	return found && err == nil
}
