package bpf

import (
	"errors"
	"fmt"
	"iter"
	"math/bits"
)

// SyscallSlots is how many syscalls are told apart. The first half are the numbers of 64-bit programs, and the
// second those of 32-bit ones. The last of each half stands for all higher numbers too.
const SyscallSlots = int(cLimitSYSCALL_SLOTS)

// Word is a syscall's slot, a capability's number, or what [Port] returns.
type Word uint32

// Port returns the word for arrivals at a local port, by an IP protocol.
func Port(protocol uint8, port uint16) Word { return Word(protocol)<<16 | Word(port) }

// Port is the inverse of the function.
func (w Word) Port() (protocol uint8, port uint16) { return uint8(w >> 16), uint16(w) }

func encodeWords(from Table[Word]) *table {
	t := newTable(from)
	for word, rule := range from.Rules {
		t.paths[cPathKey{Hash: [2]uint64{uint64(word)}, Form: uint32(Exact)}] = encodeRule(rule)
	}
	return t
}

// encodeCalls puts in the filter just those that are reported, so that all others cost no lookup.
func encodeCalls(from Table[Word]) *table {
	t := encodeWords(from)
	if from.Watches.All == (Mask{}) {
		return t
	}
	for word := range Word(SyscallSlots) {
		if from.Violated(from.Rules[word]) != (Mask{}) {
			t.admit(uint64(word))
		}
	}
	return t
}

func traitsOf(syscalls []string) (traits [SyscallSlots]uint8) {
	byName := map[string]cTrait{}
	for trait, names := range map[cTrait][]string{
		cTraitTRAIT_COMMAND: {"bpf", "prctl", "ptrace", "unshare"},
		cTraitTRAIT_MEMORY: {
			"brk", "mmap", "mmap2", "mprotect", "mremap", "pkey_mprotect", "map_shadow_stack", "mlock", "mlockall", "shmget", "shmat",
			"execve", "execveat", "fork", "vfork", "fallocate", "ftruncate", "ftruncate64", "truncate", "truncate64",
			"read", "readv", "pread64", "write", "writev", "pwrite64", "pwritev", "pwritev2", "sendfile", "sendfile64", "splice", "copy_file_range",
		},
		cTraitTRAIT_CLONE: {"clone"}, cTraitTRAIT_CLONE3: {"clone3"},
		cTraitTRAIT_LINK: {"link"}, cTraitTRAIT_LINKAT: {"linkat"},
		cTraitTRAIT_SYMLINK: {"symlink"}, cTraitTRAIT_SYMLINKAT: {"symlinkat"},
		cTraitTRAIT_RENAME: {"rename"}, cTraitTRAIT_RENAMEAT: {"renameat", "renameat2"},
	} {
		for _, name := range names {
			byName[name] = trait
		}
	}
	for slot, name := range syscalls {
		traits[slot] = uint8(byName[name])
	}
	return traits
}

// Notes is a set of syscalls or of capabilities.
type Notes [SyscallSlots / 64]uint64

// Since yields, in order, those that are not among some earlier notes.
func (n Notes) Since(earlier Notes) iter.Seq[Word] {
	return func(yield func(Word) bool) {
		for i, word := range n {
			for word &^= earlier[i]; word != 0; word &= word - 1 {
				if !yield(Word(64*i + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

func notedStreams() []Stream { return []Stream{StreamSyscall, StreamCapability} }

func (t *table) isNoted() bool { return t != nil && t.header.Noted != 0 }

func (s *Subject) notebook(stream Stream) uint32 {
	return s.entry.Slot*uint32(Streams) + uint32(stream)
}

// openNotes makes room for the notes that the next tables ask for, and those in force do not.
func (s *Subject) openNotes(next tables) error {
	for _, stream := range notedStreams() {
		if next[stream].isNoted() && !s.tables[stream].isNoted() {
			if err := put(s.kernel.maps.Maps["notebooks"], s.notebook(stream), Notes{}, "notes"); err != nil {
				return err
			}
		}
	}
	return nil
}

// closeNotes removes the notes that the tables in force do not ask for.
func (s *Subject) closeNotes() (err error) {
	for _, stream := range notedStreams() {
		if !s.tables[stream].isNoted() {
			err = errors.Join(err, remove(s.kernel.maps.Maps["notebooks"], s.notebook(stream)))
		}
	}
	return err
}

func (s *Subject) notes(stream Stream) (Notes, error) {
	if !s.tables[stream].isNoted() {
		return Notes{}, nil
	}
	var notes Notes
	if err := s.kernel.maps.Maps["notebooks"].Lookup(s.notebook(stream), &notes); err != nil {
		return Notes{}, fmt.Errorf("read notes: %w", err)
	}
	return notes, nil
}

// TakeNotes returns the notes of a stream that is Noted, and erases them. What is noted meanwhile is lost.
func (s *Subject) TakeNotes(stream Stream) (Notes, error) {
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	notes, err := s.notes(stream)
	return notes, errors.Join(err, put(s.kernel.maps.Maps["notebooks"], s.notebook(stream), Notes{}, "notes"))
}

// auditNotes puts back, empty, the notes that are missing, and returns what was wrong.
func (s *Subject) auditNotes() (damage error) {
	for _, stream := range notedStreams() {
		if _, err := s.notes(stream); err != nil {
			damage = errors.Join(errors.New("its notes of syscalls or capabilities were removed"),
				put(s.kernel.maps.Maps["notebooks"], s.notebook(stream), Notes{}, "notes"))
		}
	}
	return damage
}
