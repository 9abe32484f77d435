// Package checker judges the record of a run under faults against Sightline's promise. It imports
// only the standard library, so it cannot share a mistake with the ledger.
package checker

import (
	"slices"
	"time"
)

// Step is how far a fault sets a clock, either way. A run lasts less than half of it, so a time
// tells by itself whether it was read from a stepped clock.
const Step = 12 * time.Hour

// AnySubject is the subject of a gap that may have been anyone's.
const AnySubject = "*"

// History is all that was recorded in one run.
type History struct {
	// Place names the machines and the backend.
	Place string    `json:"place"`
	Seed  uint64    `json:"seed"`
	Began time.Time `json:"began"`
	// Nodes gives the node of each subject.
	Nodes      map[string]string `json:"nodes"`
	Episodes   []Episode         `json:"episodes"`
	Operations []Operation       `json:"operations"`
	Findings   []Finding         `json:"findings"`
	// Gaps holds those that were on record at the end of any episode.
	Gaps     []Gap     `json:"gaps"`
	Samples  []Sample  `json:"samples"`
	Accounts []Account `json:"accounts"`
}

// Span is a closed interval.
type Span struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// Episode runs from a calm, through its faults, to the next calm.
type Episode struct {
	Span
	Faults []Fault `json:"faults,omitempty"`
	// Stuck says what was wrong when the wait for the next calm was given up.
	Stuck string `json:"stuck,omitempty"`
}

// Fault lasts from before it was injected until it had been healed.
type Fault struct {
	Span
	Kind string `json:"kind"`
	// Node is empty for a fault of the whole cluster. Subject is set if the fault touches no other.
	Node    string `json:"node,omitempty"`
	Subject string `json:"subject,omitempty"`
	Traits
}

// Traits say what a kind of fault entitles the product to, and obliges it to.
type Traits struct {
	// Silent is set if the fault keeps the agent, or the controller, from reporting.
	Silent bool `json:"silent,omitempty"`
	// Shows is set if the status must show the fault even if no operation is lost.
	Shows bool `json:"shows,omitempty"`
	// Forgets is set if the fault destroys the record of earlier times, which are then in doubt too.
	Forgets bool `json:"forgets,omitempty"`
}

// Operation is one, or a burst of them, as the workload saw it. Each violates a policy.
type Operation struct {
	Span
	Key
	Count int `json:"count"`
	// Forbidden is set if the policy enforces, and Allowed counts those that succeeded.
	Forbidden bool `json:"forbidden,omitempty"`
	Allowed   int  `json:"allowed,omitempty"`
}

// Key is what an operation and its finding have in common.
type Key struct {
	Subject  string `json:"subject"`
	Behavior string `json:"behavior"`
	Target   string `json:"target"`
}

// Finding is a record that reached the receiver.
type Finding struct {
	Key
	Count int `json:"count"`
}

// Gap is one that the product has admitted. Its End is zero while it is open.
type Gap struct {
	Span
	Node string `json:"node,omitempty"`
	// Subject is empty for a gap that is a node's own, which excuses no operation.
	Subject    string   `json:"subject,omitempty"`
	Reason     string   `json:"reason"`
	Message    string   `json:"message,omitempty"`
	Unobserved []string `json:"unobserved,omitempty"`
	Unenforced []string `json:"unenforced,omitempty"`
}

// Sample is one reading of the status.
type Sample struct {
	At      time.Time `json:"at"`
	Covered bool      `json:"covered,omitempty"`
	// Admitted is the end of the latest closed gap on record.
	Admitted time.Time `json:"admitted,omitzero"`
}

// Account is an agent's metrics and the receiver's totals, read while the workload stood still.
type Account struct {
	At   time.Time `json:"at"`
	Node string    `json:"node"`
	// Run is different each time that the agent starts.
	Run     string            `json:"run"`
	Sources map[string]Events `json:"sources"`
	Sinks   map[string]Sink   `json:"sinks"`
	// Records counts those of the node that the receiver has had, and Counted their operations.
	Records int `json:"records"`
	Counted int `json:"counted"`
}

// Events are the counters of one source.
type Events struct {
	Observed  int `json:"observed"`
	Delivered int `json:"delivered"`
	Dropped   int `json:"dropped"`
}

// Sink holds the counters of one sink.
type Sink struct {
	Produced   int `json:"produced"`
	Sent       int `json:"sent"`
	Suppressed int `json:"suppressed"`
	Dropped    int `json:"dropped"`
	Queued     int `json:"queued"`
}

// Append adds what was recorded later in the same run.
func (h *History) Append(later *History) {
	h.Episodes, h.Gaps = append(h.Episodes, later.Episodes...), append(h.Gaps, later.Gaps...)
	h.Operations, h.Findings = append(h.Operations, later.Operations...), append(h.Findings, later.Findings...)
	h.Samples, h.Accounts = append(h.Samples, later.Samples...), append(h.Accounts, later.Accounts...)
}

// Unstep returns what a clock that nobody had set would have read.
func (h *History) Unstep(t time.Time) time.Time {
	switch since := t.Round(0).Sub(h.Began); {
	case t.IsZero():
		return t
	case since > Step/2:
		return t.Add(-Step)
	case since < -Step/2:
		return t.Add(Step)
	}
	return t
}

// unstepped returns a copy with every time on one clock.
func (h *History) unstepped() *History {
	u := *h
	unstep := func(s *Span) { s.Start, s.End = h.Unstep(s.Start), h.Unstep(s.End) }
	u.Operations = edited(h.Operations, func(op *Operation) { unstep(&op.Span) })
	u.Gaps = edited(h.Gaps, func(g *Gap) { unstep(&g.Span) })
	u.Samples = edited(h.Samples, func(s *Sample) { s.At, s.Admitted = h.Unstep(s.At), h.Unstep(s.Admitted) })
	u.Accounts = edited(h.Accounts, func(a *Account) { a.At = h.Unstep(a.At) })
	u.Episodes = edited(h.Episodes, func(e *Episode) {
		unstep(&e.Span)
		e.Faults = edited(e.Faults, func(f *Fault) { unstep(&f.Span) })
	})
	return &u
}

func edited[T any](list []T, edit func(*T)) []T {
	list = slices.Clone(list)
	for i := range list {
		edit(&list[i])
	}
	return list
}

// overlaps takes a zero End for one that has not come.
func (s Span) overlaps(other Span) bool {
	return (s.End.IsZero() || !s.End.Before(other.Start)) && (other.End.IsZero() || !other.End.Before(s.Start))
}

// hull takes a zero s for an empty one.
func (s Span) hull(other Span) Span {
	if s.Start.IsZero() || other.Start.Before(s.Start) {
		s.Start = other.Start
	}
	if other.End.After(s.End) {
		s.End = other.End
	}
	return s
}
