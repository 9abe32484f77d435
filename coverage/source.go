package coverage

import (
	"maps"
	"slices"
	"time"
)

// Source is a producer of events with one lifecycle.
type Source string

// The sources.
const (
	OpenExecObserve Source = "openexec-observe" // serves open and exec
	ExecTrace       Source = "exec-trace"       // adds arguments to exec
	EgressObserve   Source = "egress-observe"   // serves network and protocol
	DNSQuery        Source = "dnsquery"         // serves dns, and the names in network rules
)

// The sources that run only while a detection rule or a learner needs them. Each serves one behavior.
const (
	SyscallTrace    Source = "syscall-trace"
	CapabilityTrace Source = "capability-trace"
	IngressObserve  Source = "ingress-observe"
	LinkTrace       Source = "link-trace"
)

// The sources of the opt-in sensors. Each serves one behavior.
const (
	FileIntegrity Source = "file-integrity"
	NetworkFlows  Source = "network-flows"
	ImageScan     Source = "image-scan"
	MalwareScan   Source = "malware-scan"
	HostFacts     Source = "host-facts"
)

// Phase is the part of a source's lifecycle in which it failed.
type Phase string

// The phases.
const (
	PhaseInit Phase = "init" // before it was ready
	PhaseRead Phase = "read" // after
)

// Failure is a class of source failures that is counted apart.
type Failure struct {
	Phase  Phase
	Reason Reason
}

// Attempt is one try at bringing a source up, or at proving that it still works.
type Attempt struct {
	Source Source
	Phase  Phase
	// Retry is set if the source was failing before.
	Retry        bool
	Began, Ended time.Time
	// Backend and Canary, the time that the canary took to come back, are set if it succeeded. Cause is set if not.
	Backend string
	Canary  time.Duration
	Cause   Cause
}

// DropReason says where an event was lost.
type DropReason string

// The drop reasons.
const (
	RingFull     DropReason = "RingFull"     // the kernel had no room to pass it on
	Undecodable  DropReason = "Undecodable"  // its record could not be decoded
	FindingsFull DropReason = "FindingsFull" // the table of findings had no room for it
	Unaccounted  DropReason = "Unaccounted"  // the kernel counted it, and no later stage did
)

// Events counts operations that matched a rule. Once a source is drained, Observed equals Delivered
// plus all of Dropped.
type Events struct {
	Observed, Delivered uint64
	Dropped             map[DropReason]uint64
	// Malformed counts packets that begin as DNS or TLS and are not. They are no operations, and cost no coverage.
	Malformed uint64
}

// SourceStatus is a source's state and its counters since the ledger was made.
type SourceStatus struct {
	Source    Source
	State     State
	Backend   string    // that of the last proof
	Cause     Cause     // zero while Covered, and before the first proof or failure
	LastProof time.Time // when the last good canary began; zero if there was none
	Failures  map[Failure]uint64
	Retries   uint64
	Events    Events
}

type source struct {
	name    Source
	backend string
	proved  time.Time
	resting bool // nothing needs it
	// Each is nil unless a failure keeps the source from doing that part of its work.
	observing, enforcing *outage

	failures map[Failure]uint64
	retries  uint64
	events   Events
}

// outage is a run of failures with one reason.
type outage struct {
	cause       Cause
	since, last time.Time
}

// Register makes a source known: Unknown, with its counters at zero. So does every other method that
// names a source for the first time.
func (l *Ledger) Register(s Source) {
	l.lock()
	defer l.mu.Unlock()
	l.source(s).resting = false
}

// Unregister records that a source has been taken down because nothing needs it. Its evidence and
// its failure are void. Until it is registered again it is not listed, though it keeps its counters.
func (l *Ledger) Unregister(s Source) {
	l.lock()
	defer l.mu.Unlock()
	src := l.source(s)
	l.settleDependents(src)
	src.resting, src.proved, src.backend, src.observing, src.enforcing = true, time.Time{}, "", nil, nil
	l.settleDependents(src)
}

// Prove records that a canary which began at the given time came back through backend. That ends
// the source's failure, unless the failure is newer than the canary. A proof that is dated in the
// future or before the last one is ignored.
func (l *Ledger) Prove(s Source, backend string, at time.Time) {
	l.lock()
	defer l.mu.Unlock()
	src := l.source(s)
	if !l.clock.advances(src.proved, at) {
		return
	}
	l.settleDependents(src)
	src.proved, src.backend = at, backend
	src.observing = src.observing.after(at)
	src.enforcing = src.enforcing.after(at)
	l.settleDependents(src)
}

// Fail counts a failure and opens a gap on every key that needs the source. The gap starts at the
// last proof, or when the key was expected or its subject started if that is later. If the source
// was failing for another reason, that gap closes as this one opens.
//
// ReaderFailed leaves Enforcement keys as they are, because the kernel refuses without a reader.
// They go stale if it lasts.
func (l *Ledger) Fail(s Source, p Phase, c Cause) {
	l.lock()
	defer l.mu.Unlock()
	src, c := l.source(s), c.bounded()
	src.failures[Failure{Phase: p, Reason: c.Reason}]++
	src.observing = src.observing.extend(c, src.proved, l.clock.now)
	if c.Reason != ReaderFailed {
		src.enforcing = src.enforcing.extend(c, src.proved, l.clock.now)
	}
	l.settleDependents(src)
}

// Retry counts an attempt to bring a failed source back.
func (l *Ledger) Retry(s Source) {
	l.lock()
	defer l.mu.Unlock()
	l.source(s).retries++
}

// Count adds delta to a source's event counters. It opens no gap, because only the caller knows
// whose events were dropped: see Record.
func (l *Ledger) Count(s Source, delta Events) {
	l.lock()
	defer l.mu.Unlock()
	events := &l.source(s).events
	events.Observed += delta.Observed
	events.Delivered += delta.Delivered
	events.Malformed += delta.Malformed
	for reason, n := range delta.Dropped {
		if n > 0 {
			events.Dropped[reason] += n
		}
	}
}

// Sources returns the status of every source, sorted by name.
func (l *Ledger) Sources() []SourceStatus {
	l.lock()
	defer l.mu.Unlock()
	statuses := make([]SourceStatus, 0, len(l.sources))
	for _, name := range slices.Sorted(maps.Keys(l.sources)) {
		if src := l.sources[name]; !src.resting {
			statuses = append(statuses, src.status(&l.clock))
		}
	}
	return statuses
}

func (l *Ledger) source(name Source) *source {
	src := l.sources[name]
	if src == nil {
		src = &source{name: name, failures: map[Failure]uint64{}, events: Events{Dropped: map[DropReason]uint64{}}}
		l.sources[name] = src
	}
	return src
}

func (l *Ledger) settleDependents(src *source) {
	for _, sub := range l.subjects {
		for _, e := range sub.expectations {
			if e.needIndex(src) >= 0 {
				e.settle(&l.clock)
			}
		}
	}
}

func (s *source) status(c *clock) SourceStatus {
	status := SourceStatus{
		Source: s.name, State: Covered, Backend: s.backend, LastProof: s.proved,
		Failures: maps.Clone(s.failures), Retries: s.retries, Events: s.events,
	}
	status.Events.Dropped = maps.Clone(s.events.Dropped)
	if !c.fresh(s.proved) {
		status.State = Unknown
		if !s.proved.IsZero() {
			status.Cause = c.staleness(s.canary(), s.proved)
		}
	}
	if s.observing != nil {
		status.Cause = s.observing.cause
		status.State = Worst(status.State, status.Cause.Reason.State())
	}
	return status
}

func (s *source) canary() string { return "canary of " + string(s.name) }

func (s *source) outage(kind Kind) *outage {
	if kind == Enforcement {
		return s.enforcing
	}
	return s.observing
}

// extend returns the outage that follows from o, which may be nil, and one more failure.
func (o *outage) extend(c Cause, proved, now time.Time) *outage {
	switch {
	case o == nil:
		return &outage{cause: c, since: proved, last: now}
	case o.cause.Reason == c.Reason:
		return &outage{cause: c, since: o.since, last: now}
	default:
		return &outage{cause: c, since: now, last: now}
	}
}

// after returns what is left of o, which may be nil, after a canary that began at the given time.
func (o *outage) after(canary time.Time) *outage {
	if o != nil && o.last.After(canary) {
		return o
	}
	return nil
}
