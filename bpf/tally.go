package bpf

import (
	"errors"
	"fmt"
)

// Tally is what the kernel has counted for a subject since it was armed. The arrays are by [Stream].
type Tally struct {
	// Observed counts violations. Each is an event, a repeat or one of Dropped.
	Observed, Dropped [Streams]uint64
	// Unresolved counts operations whose path could not be built, connections whose ALPN was out of
	// reach, and DNS packets that could not be followed: answers under StreamNetwork.
	Unresolved [Streams]uint64
	// Unjudged counts operations that were let through for want of working memory.
	Unjudged [Streams]uint64
	// Malformed counts messages that begin as DNS or as TLS, and are not.
	Malformed [Streams]uint64
	// Older counts segments of connections whose first data was never seen, so that their protocol is unknown.
	Older uint64
	// Unlearned counts the names of rules that there was no room to keep for an address.
	Unlearned uint64
	// RingOpens counts opens through io_uring, which the tracepoint backend cannot see.
	RingOpens uint64
	// Escapes counts processes that left the cgroup.
	Escapes uint64
	// Syscalls and Capabilities hold those used, for as long as their tables have been Noted.
	Syscalls, Capabilities Notes
	// OverBudget is set once new operations no longer get their repeats counted in the kernel.
	// A new binding has a new budget.
	OverBudget bool
}

// Tally reads the subject's counters.
func (s *Subject) Tally() (Tally, error) {
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	return s.tally()
}

func (s *Subject) tally() (Tally, error) {
	var counters cTally
	if err := s.kernel.tallies.get(s.entry.Slot, &counters); err != nil {
		return Tally{}, fmt.Errorf("read tally: %w", err)
	}
	return s.tallyOf(&counters)
}

func (s *Subject) tallyOf(t *cTally) (Tally, error) {
	syscalls, syscallsErr := s.notes(StreamSyscall)
	capabilities, capabilitiesErr := s.notes(StreamCapability)
	return Tally{
		Syscalls: syscalls, Capabilities: capabilities,
		Observed: t.Observed, Dropped: t.Dropped, Unresolved: t.Unresolved, Unjudged: t.Unjudged,
		Malformed: t.Malformed, Older: t.Older, Unlearned: t.Unlearned, RingOpens: t.Rings, Escapes: t.Escapes,
		OverBudget: t.RepeatsBinding == s.entry.Binding && t.RepeatsUsed >= uint32(cLimitREPEAT_BUDGET),
	}, errors.Join(syscallsErr, capabilitiesErr)
}

// Tallies holds the counters of all subjects, which it reads with a few syscalls. The zero value is ready for Read.
type Tallies struct {
	counters []cTally
	err      error
}

// Read replaces what t holds. If that fails, so does Of.
func (t *Tallies) Read(k *Kernel) {
	k.mu.Lock()
	defer k.mu.Unlock()
	t.counters, t.err = k.tallies.readAll(t.counters)
}

// Of returns the tally of a subject that was armed before the last Read.
func (t *Tallies) Of(s *Subject) (Tally, error) {
	if t.err != nil {
		return Tally{}, t.err
	}
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	return s.tallyOf(&t.counters[s.entry.Slot])
}
