package coverage

import (
	"maps"
	"slices"
	"time"
)

// Status is the coverage of one expectation.
type Status struct {
	Key Key
	// State is the state now. It is Unknown once the subject has stopped.
	State State
	// Worst is the worst state in the key's history. It is Covered only if the key had evidence
	// and has no gap.
	Worst State
	// Open holds the gaps behind State, sorted by start: those that are open, and those given to
	// Record that no audit has followed yet, which have an End.
	Open []Gap
	// Stopped is set once the subject has ended.
	Stopped bool
}

type subject struct {
	expectations []*expectation // a few, sorted: one for each behavior and kind
	started      time.Time      // zero until it runs
	stopped      bool
}

type expectation struct {
	key     Key
	subject *subject
	needs   []need

	expected, confirmed time.Time
	hadEvidence         bool

	faults history // gaps with a cause that the ledger was told
	// lapses are the gaps that the ledger infers from missing or stale evidence. They count only if
	// the subject starts, but are kept before then because a start can be dated back.
	lapses    history
	unaudited map[Reason]time.Time // the end of each recorded gap that no audit has followed
}

type need struct {
	source *source
	since  time.Time
}

func (e *expectation) needIndex(src *source) int {
	return slices.IndexFunc(e.needs, func(n need) bool { return n.source == src })
}

// gap returns an open gap that starts no earlier than the subject.
func (e *expectation) gap(c Cause, since time.Time) Gap {
	return Gap{Key: e.key, Cause: c, Start: latest(since, e.subject.started)}
}

// lastAudit returns the last time at which nothing was known to be wrong with the key itself.
func (e *expectation) lastAudit() time.Time { return latest(e.confirmed, e.expected) }

// replaceNeeds makes sources the only ones that the key depends on.
func (e *expectation) replaceNeeds(sources []*source, now time.Time) {
	e.needs = slices.DeleteFunc(e.needs, func(n need) bool { return !slices.Contains(sources, n.source) })
	for _, src := range sources {
		if e.needIndex(src) < 0 {
			e.needs = append(e.needs, need{source: src, since: now})
		}
	}
	e.faults.closeIf(now, func(g openGap) bool { return g.origin != nil && e.needIndex(g.origin) < 0 })
}

// settle brings the open gaps into line with the sources and the evidence. It runs before evidence
// is replaced as well as after, so that a lapse is recorded whether or not anyone saw it.
func (e *expectation) settle(c *clock) {
	if e.subject.stopped {
		return
	}
	e.settleOutages(c.now)
	e.settleEvidence(c)
}

func (e *expectation) settleOutages(now time.Time) {
	for _, n := range e.needs {
		o := n.source.outage(e.key.Kind)
		e.faults.closeIf(now, func(g openGap) bool {
			return g.origin == n.source && (o == nil || o.cause.Reason != g.Cause.Reason)
		})
		if o != nil {
			e.faults.raise(n.source, e.gap(o.cause, latest(o.since, n.since)))
		}
	}
}

func (e *expectation) settleEvidence(c *clock) {
	var missing, stale bool
	lapse := func(evidence string, at, neededSince time.Time) {
		if at.IsZero() {
			missing = true
			e.lapses.raise(nil, e.gap(late(), neededSince))
			return
		}
		stale = true
		e.lapses.raise(nil, e.gap(c.staleness(evidence, at), latest(at, neededSince)))
	}
	if !c.fresh(e.confirmed) {
		lapse("audit", e.confirmed, e.expected)
	}
	for _, n := range e.needs {
		if !c.fresh(n.source.proved) {
			lapse(n.source.canary(), n.source.proved, n.since)
		}
	}
	if !missing && !stale {
		e.hadEvidence = true
		e.lapses.closeAll(c.now)
	}
}

func late() Cause {
	return Cause{Reason: AttachedLate, Message: "the subject was running before a canary and an audit confirmed its coverage"}
}

func (e *expectation) start(at time.Time) {
	if at.Before(e.expected) {
		e.lapses.add(Gap{Key: e.key, Cause: late(), Start: at, End: e.expected})
	}
	e.faults.discardBefore(at)
	e.lapses.discardBefore(at)
	maps.DeleteFunc(e.unaudited, func(_ Reason, end time.Time) bool { return !end.After(at) })
}

func (e *expectation) stop(at time.Time) {
	// Evidence that lasted beyond the subject's end has not lapsed for it.
	e.lapses.open = slices.DeleteFunc(e.lapses.open, func(g openGap) bool { return g.Start.After(at) })
	e.lapses.closeAll(at)
	e.faults.closeAll(at)
	e.unaudited = nil
}

// appendGaps appends the key's gaps as they are reported: coalesced and folded.
func (e *expectation) appendGaps(gaps []Gap) []Gap {
	before := len(gaps)
	gaps = e.appendFolded(gaps)
	for i := before; i < len(gaps); i++ {
		gaps[i] = gaps[i].printable()
	}
	return gaps
}

func (e *expectation) appendFolded(gaps []Gap) []Gap {
	before := len(gaps)
	if gaps = e.faults.appendTo(gaps); !e.subject.started.IsZero() {
		gaps = e.lapses.appendTo(gaps)
	}
	return append(gaps[:before], fold(coalesce(gaps[before:]))...)
}

// status describes a key that is settled.
func (e *expectation) status() Status {
	s := Status{Key: e.key, State: Covered, Worst: Covered}
	if len(e.lapses.open) > 0 {
		s.State = Unknown
	}
	if !e.hadEvidence {
		s.Worst = Unknown
	}
	for reason := range e.unaudited {
		s.State = Worst(s.State, reason.State())
	}
	var few [2]Gap // most keys have no more, and then nothing is allocated
	for _, g := range e.appendFolded(few[:0]) {
		state := g.Cause.Reason.State()
		s.Worst = Worst(s.Worst, state)
		end, unaudited := e.unaudited[g.Cause.Reason]
		if g.open() || unaudited && g.reaches(end) {
			s.State = Worst(s.State, state)
			s.Open = append(s.Open, g.printable())
		}
	}
	slices.SortFunc(s.Open, Gap.compare)
	s.Worst = Worst(s.Worst, s.State)
	if e.subject.stopped {
		s.State, s.Stopped = Unknown, true
	}
	return s
}
