package standalone

import (
	"cmp"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/workload"
)

// maxClosedGaps is how many are kept, each of one behavior. There is no controller to take them.
const maxClosedGaps = 500

// past is what the ledger does not have: earlier runs, and keys that are no longer expected.
type past struct {
	gaps []coverage.Gap // all closed

	// alive is when the last run was last known to work, and zero if there was none.
	alive    time.Time
	rebooted bool
	last     journal.Standalone
	lost     error // why its journal could not be read
	legacy   bpf.Legacy
	// inheriting is set while an earlier run's pins may be left, and failure says why they are.
	inheriting bool
	failure    error
}

func (p *past) add(gaps ...coverage.Gap) { p.gaps = newest(append(p.gaps, gaps...)) }

// paused returns since when no earlier run has been learning the host.
func (p *past) paused() time.Time { return cmp.Or(p.last.Paused, p.alive) }

// newest drops the closed gaps that there is no room for, and sorts the rest by start.
func newest(gaps []coverage.Gap) []coverage.Gap {
	slices.SortStableFunc(gaps, func(a, b coverage.Gap) int { return a.Start.Compare(b.Start) })
	excess := len(gaps) - maxClosedGaps
	return slices.DeleteFunc(gaps, func(g coverage.Gap) bool {
		if g.End.IsZero() {
			return false
		}
		excess--
		return excess >= 0
	})
}

// restore reads the journal and the folder, and finds out what the last run's pins have done since.
func (m *machine) restore(pins *bpf.Pins) {
	state, reach, err := m.journal.Load()
	if err != nil {
		m.warnings = append(m.warnings, err.Error())
	}
	m.sensors.Resume(state.Sensors)
	p, reach := &m.past, reach.Past(time.Now())
	p.alive, p.rebooted, p.inheriting = reach.Alive, state.Boot != "" && state.Boot != host.BootID(), true
	p.last, p.lost = *cmp.Or(state.Standalone, &journal.Standalone{}), err
	if !p.rebooted {
		p.legacy = pins.Legacy(p.last.Cgroup, reach.Taken)
	}
	// What was open then is AgentDown from there on.
	for _, stored := range state.Gaps {
		stored.End = cmp.Or(stored.End, instant.Latest(p.alive, stored.Start))
		p.add(stored.Gap())
	}
	m.folder.open(p.last.Files)
	m.logFolder()
}

// resume comes after the first round, and accounts for the time since the last run. Enforcement has
// no gap if it was Covered when that ended, and the pins are shown to have held since.
func (m *machine) resume() {
	m.noteFolder() // the round may have outlasted its evidence
	p, now := &m.past, time.Now()
	m.ledger.Start(workload.Host, now)
	if p.alive.IsZero() {
		return
	}
	down := func(behavior coverage.Behavior, kind coverage.Kind) {
		key, cause := coverage.Key{Subject: workload.Host, Behavior: behavior, Kind: kind}, journal.DownCause(p.rebooted, kind == coverage.Enforcement)
		if p.lost != nil {
			cause = journal.LostCause(p.lost)
		}
		p.add(coverage.Gap{Key: key, Cause: cause, Start: m.sensors.DownSince(behavior, p.alive), End: now})
	}
	expected := p.last.Expected
	if len(expected) == 0 { // the journal is lost, and the time is not
		expected, p.last.Enforcing = m.behaviors(coverage.Observation, ""), m.behaviors(coverage.Enforcement, "")
	}
	for _, behavior := range expected {
		down(behavior, coverage.Observation)
	}
	for _, behavior := range p.last.Enforcing {
		if !slices.Contains(p.last.Enforced, behavior) || !p.legacy.Refused[engine.StreamOf(behavior)] {
			down(behavior, coverage.Enforcement)
		}
	}
}

// behaviors returns those of the host's keys of a kind, or only those in a state.
func (m *machine) behaviors(kind coverage.Kind, state coverage.State) (behaviors []coverage.Behavior) {
	for _, s := range m.ledger.StatusOf(workload.Host) {
		if s.Key.Kind == kind && (state == "" || s.State == state) {
			behaviors = append(behaviors, s.Key.Behavior)
		}
	}
	slices.Sort(behaviors)
	return behaviors
}

// takeOver removes an earlier run's pins once they are replaced.
func (m *machine) takeOver() {
	if p := &m.past; p.inheriting {
		p.inheriting, p.failure = m.engine.TakeOver(func(uint64) bool { return m.cover.opts.CgroupErr != nil })
	}
}

// state returns what the next run needs.
func (m *machine) state(gaps []coverage.Gap) *journal.State {
	cgroup, _ := m.cover.opts.Cgroup.ID() // without one, nothing is Enforced
	state := &journal.State{Boot: host.BootID(), Sensors: m.sensors.State(), Standalone: &journal.Standalone{
		Files: m.folder.stored(), Cgroup: cgroup, Expected: m.behaviors(coverage.Observation, ""),
		Enforcing: m.behaviors(coverage.Enforcement, ""), Enforced: m.behaviors(coverage.Enforcement, coverage.Covered),
	}}
	if m.learning == nil || m.learning.waiting() {
		state.Standalone.Paused = m.past.paused()
	}
	for _, g := range gaps {
		state.Gaps = append(state.Gaps, journal.NewGap(g))
	}
	return state
}
