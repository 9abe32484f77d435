package coverage

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const defaultFreshness = 15 * time.Second

// Options configures a Ledger. The zero value is usable.
type Options struct {
	// Now is the clock; the default is time.Now. It must not call the ledger. If it steps back,
	// all evidence is stale until it has passed its latest reading again.
	Now func() time.Time
	// Freshness is how long a proof or an audit counts as evidence; the default is 15 s.
	Freshness time.Duration
}

// AttachFailure is a class of failures to program a subject that is counted apart.
type AttachFailure struct {
	Behavior Behavior
	Reason   Reason
}

// Ledger records expectations, evidence and gaps. It is safe for concurrent use, and what its
// methods return is the caller's own.
//
// A key is Covered only while every source that it needs has a fresh proof and no failure, it has
// a fresh audit, and nothing is raised on it. Input about a key that is not expected, or whose
// subject has stopped, is ignored. The cost of input about a key or a subject does not depend on
// how many others there are.
type Ledger struct {
	mu             sync.Mutex
	clock          clock
	sources        map[Source]*source
	subjects       map[string]*subject
	attachFailures map[AttachFailure]uint64
	revision       uint64
}

// New returns an empty ledger.
func New(opts Options) *Ledger {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.Freshness <= 0 {
		opts.Freshness = defaultFreshness
	}
	return &Ledger{
		clock:          clock{read: opts.Now, freshness: opts.Freshness},
		sources:        map[Source]*source{},
		subjects:       map[string]*subject{},
		attachFailures: map[AttachFailure]uint64{},
	}
}

// Expect declares that k should be covered and which sources that takes. Call it before anything
// is attached. Calling it again replaces the sources and keeps the history.
//
// If Start was called first, as when a new policy selects a running subject, the key's history
// begins now, with an AttachedLate gap until there is evidence.
func (l *Ledger) Expect(k Key, needs ...Source) {
	l.lock()
	defer l.mu.Unlock()
	sub := l.subject(k.Subject)
	if sub.stopped {
		return
	}
	e := l.live(k)
	if e == nil {
		e = &expectation{key: k, subject: sub, expected: l.clock.now, unaudited: map[Reason]time.Time{}}
		at, _ := slices.BinarySearchFunc(sub.expectations, k, func(e *expectation, k Key) int { return e.key.compare(k) })
		sub.expectations = slices.Insert(sub.expectations, at, e)
	}
	sources := make([]*source, len(needs))
	for i, name := range needs {
		sources[i] = l.source(name)
	}
	l.revision++
	e.replaceNeeds(sources, l.clock.now)
	e.settle(&l.clock)
}

// Start records that the subject began to run at the given time, which may be in the past.
// Not running is no failure, so gaps that had closed by then are discarded and the rest are clipped
// to it. A key with neither evidence nor a cause has an AttachedLate gap from then until its
// evidence is complete. Only the first call counts.
func (l *Ledger) Start(subject string, at time.Time) {
	l.lock()
	defer l.mu.Unlock()
	sub := l.subject(subject)
	if sub.stopped || !sub.started.IsZero() {
		return
	}
	l.revision++
	sub.started = l.clock.past(at)
	for _, e := range sub.expectations {
		e.start(sub.started)
	}
}

// Confirm records that an audit which began at the given time found the key's links and map entries
// right. An audit that is dated in the future or before the last one is ignored.
func (l *Ledger) Confirm(k Key, at time.Time) {
	l.lock()
	defer l.mu.Unlock()
	e := l.live(k)
	if e == nil || !l.clock.advances(e.confirmed, at) {
		return
	}
	e.confirmed = at
	if len(e.unaudited) > 0 {
		l.revision++
		maps.DeleteFunc(e.unaudited, func(_ Reason, end time.Time) bool { return at.After(end) })
	}
	e.settle(&l.clock)
}

// Raise opens a gap on k alone, which lasts until Resolve. A zero since means from the last audit,
// or from when the key was expected if that is later. Raising a reason again renews the message.
// Every call with AttachFailed or CapacityExceeded counts as an attach failure.
func (l *Ledger) Raise(k Key, c Cause, since time.Time) {
	l.lock()
	defer l.mu.Unlock()
	e := l.live(k)
	if e == nil {
		return
	}
	if since.IsZero() {
		since = e.lastAudit()
	}
	e.faults.raise(nil, e.gap(c.bounded(), l.clock.past(since)))
	if c.Reason == AttachFailed || c.Reason == CapacityExceeded {
		l.attachFailures[AttachFailure{Behavior: k.Behavior, Reason: c.Reason}]++
	}
}

// Resolve closes the gap that Raise opened on k for reason r, if there is one.
func (l *Ledger) Resolve(k Key, r Reason) {
	l.lock()
	defer l.mu.Unlock()
	if e := l.live(k); e != nil {
		e.faults.resolve(r, l.clock.now)
	}
}

// Record adds a gap that is already over, such as a loss of events. A zero start means what it does
// for Raise, and a zero end means now. So that a reader who polls can see it, the key stays in the
// reason's state until the next Confirm of an audit that began after end.
func (l *Ledger) Record(k Key, c Cause, start, end time.Time) {
	l.lock()
	defer l.mu.Unlock()
	e := l.live(k)
	if e == nil {
		return
	}
	if start.IsZero() {
		start = earliest(e.lastAudit(), l.clock.past(end))
	}
	start, end = l.clock.past(start), l.clock.past(end)
	g := e.gap(c.bounded(), earliest(start, end))
	g.End = latest(start, end)
	if g.End.Before(g.Start) {
		return // over before the subject started
	}
	e.faults.add(g)
	e.unaudited[c.Reason] = latest(g.End, e.unaudited[c.Reason])
}

// Stop records that the subject ended, or will never start, and closes its open gaps at the given
// time. Its history stays until Forget, and nothing changes it any more.
func (l *Ledger) Stop(subject string, at time.Time) {
	l.lock()
	defer l.mu.Unlock()
	sub := l.subjects[subject]
	if sub == nil || sub.stopped {
		return
	}
	at = latest(l.clock.past(at), sub.started, l.clock.rewound)
	for _, e := range sub.expectations {
		e.settle(&l.clock)
		e.stop(at)
	}
	l.revision++
	sub.stopped = true
}

// Withdraw records that k is no longer expected, and returns its gaps, all closed by now. If it is
// expected again, it has a new history.
func (l *Ledger) Withdraw(k Key) []Gap {
	l.lock()
	defer l.mu.Unlock()
	e := l.live(k)
	if e == nil {
		return nil
	}
	l.revision++
	e.stop(l.clock.now)
	e.subject.expectations = slices.DeleteFunc(e.subject.expectations, func(other *expectation) bool { return other == e })
	return e.appendGaps(nil)
}

// Forget removes the subject with its keys, and returns its gaps as Gaps would have. Counters keep
// what it added to them.
func (l *Ledger) Forget(subject string) []Gap {
	l.lock()
	defer l.mu.Unlock()
	var gaps []Gap
	if sub := l.subjects[subject]; sub != nil {
		gaps = l.appendGaps(nil, sub)
	}
	l.revision++
	delete(l.subjects, subject)
	slices.SortFunc(gaps, Gap.compare)
	return gaps
}

// AttachFailures returns how often Raise was told that a subject could not be programmed.
func (l *Ledger) AttachFailures() map[AttachFailure]uint64 {
	l.lock()
	defer l.mu.Unlock()
	return maps.Clone(l.attachFailures)
}

// lock takes the mutex and only then reads the clock, so that callers who race cannot make it seem
// to step back.
func (l *Ledger) lock() {
	l.mu.Lock()
	l.clock.tick()
}

func (l *Ledger) subject(name string) *subject {
	sub := l.subjects[name]
	if sub == nil {
		sub = &subject{}
		l.subjects[name] = sub
	}
	return sub
}

// live returns k's expectation, settled, or nil if input about k is to be ignored.
func (l *Ledger) live(k Key) *expectation {
	sub := l.subjects[k.Subject]
	if sub == nil || sub.stopped {
		return nil
	}
	for _, e := range sub.expectations {
		if e.key == k {
			e.settle(&l.clock)
			return e
		}
	}
	return nil
}
