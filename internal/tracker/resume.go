package tracker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/journal"
)

// unlistedGrace is how long after its start the agent leaves an earlier run's rules on a container
// that nobody has told it of.
const unlistedGrace = 30 * time.Second

// earlierRun is what New found.
type earlierRun struct {
	alive    time.Time // zero if there was none
	rebooted bool
	host     bool // it monitored the host
	legacies map[*instance]bpf.Legacy
	lost     error // why its journal could not be read
}

func (t *Tracker) restore() {
	for _, part := range []string{apiServer, runtime} {
		t.opts.Ledger.Expect(nodeKey(part))
	}
	state, reach, err := t.opts.Journal.Load()
	if err != nil {
		t.opts.Warnings = append(t.opts.Warnings, err.Error())
	}
	reach = reach.Past(t.began)
	alive := reach.Alive
	t.earlier = earlierRun{alive, state.Boot != "" && state.Boot != t.boot, state.Host, map[*instance]bpf.Legacy{}, err}
	t.opts.Sensors.Resume(state.Sensors)
	t.contact.outOfTouch = cmp.Or(state.OutOfTouch, alive)

	for _, stored := range state.Policies {
		e := entry{Policy: stored}
		if stored.Spec != nil {
			if e.generation, err = t.compile(stored); err != nil {
				continue // it is compiled again, and reported, when the API server lists it
			}
		}
		t.policies = append(t.policies, e)
	}
	t.restoreDetections(state.Rules)
	t.nodeLabels = state.NodeLabels
	for _, stored := range state.Pods {
		p := &pod{Pod: stored}
		for _, c := range stored.Containers {
			restored := &instance{Container: c, seen: t.began}
			p.containers = append(p.containers, restored)
			if c.Ended.IsZero() && !t.earlier.rebooted {
				t.earlier.legacies[restored] = t.opts.Pins.Legacy(c.Cgroup, reach.Taken)
			}
		}
		p.Containers, t.pods[p.UID] = nil, p
	}
	// What was open then is AgentDown from there on.
	for _, stored := range state.Gaps {
		stored.End = cmp.Or(stored.End, instant.Latest(alive, stored.Start))
		t.backlog.Add(stored.Gap())
	}
}

// resume arms the containers that the journal knows, waits for the first round, and accounts for
// the time since the last run.
func (t *Tracker) resume(ctx context.Context) error {
	type running struct {
		*pod
		*instance
	}
	var expected []running
	t.want()
	for _, p := range t.sortedPods() {
		t.choose(p)
		for _, c := range p.containers {
			if !c.Ended.IsZero() || !c.Judged || p.Sandbox != "" || !p.asks() {
				continue
			}
			expected = append(expected, running{p, c})
			if t.locate(c); errors.Is(c.retry.err, errNoCgroup) && c.Cgroup != 0 {
				continue
			}
			t.enrol(p, c)
			t.sense(p, c)
			opts, resolved := t.options(p, c, false)
			c.subject = t.opts.Engine.Add(opts)
			t.noteResolution(opts, resolved)
		}
	}
	t.addHost()
	if err := t.opts.Engine.Round(ctx); err != nil {
		return err
	}
	t.takeOver()

	now := time.Now()
	for _, r := range expected {
		t.account(r.pod, r.instance, now)
	}
	t.accountHost(now)
	if !t.earlier.alive.IsZero() {
		cause := journal.DownCause(t.earlier.rebooted, false)
		if t.earlier.lost != nil {
			cause = journal.LostCause(t.earlier.lost)
		}
		t.backlog.Add(coverage.Gap{Key: nodeKey(agent), Cause: cause, Start: t.earlier.alive, End: now})
	}
	t.earlier.legacies = nil
	return nil
}

// account records the time for which a container had no agent. Its enforcement has no gap if it
// was Covered when the last run ended, and the pins are shown to have held since.
func (t *Tracker) account(p *pod, c *instance, now time.Time) {
	name, legacy, end := p.subject(c), t.earlier.legacies[c], now
	if c.subject == nil {
		if t.earlier.rebooted {
			end = now.Add(-host.Uptime())
		}
		c.Ended = end
	} else {
		c.since = now
		t.opts.Ledger.Start(name, now)
	}

	if c.Started.After(now) {
		c.Started = t.earlier.alive // the clock has been set back since
	}
	for _, key := range p.keys(name) {
		start := instant.Latest(t.opts.Sensors.DownSince(key.Behavior, t.earlier.alive), c.Started)
		enforcing := key.Kind == coverage.Enforcement
		if !enforcing || !slices.Contains(c.Enforced, key.Behavior) || !legacy.Refused[engine.StreamOf(key.Behavior)] || legacy.Escaped {
			t.backlog.Add(coverage.Gap{Key: key, Cause: journal.DownCause(t.earlier.rebooted, enforcing), Start: start, End: instant.Latest(start, end)})
		}
		if c.Escaped || legacy.Escaped {
			t.opts.Ledger.Raise(key, engine.Escape(), now)
		}
	}
}

// takeOver removes an earlier run's pins as they are replaced. Until the API server has been heard
// from, a container that they judge keeps them.
func (t *Tracker) takeOver() {
	if !t.inheriting {
		return
	}
	var spared map[uint64]bool
	var scanErr, err error
	t.inheriting, err = t.opts.Engine.TakeOver(func(cgroup uint64) bool {
		if spared == nil {
			spared, scanErr = t.spared()
		}
		return spared[cgroup] || scanErr != nil && t.view == nil
	})
	if err != nil {
		t.troubles.note("an earlier agent's rules are still in force", err)
	}
}

func (t *Tracker) spared() (map[uint64]bool, error) {
	spared := map[uint64]bool{}
	settled := map[string]bool{} // the containers that need no rules
	for _, p := range t.pods {
		for _, c := range p.containers {
			settled[c.ID] = t.view != nil && c.subject == nil
			spared[c.Cgroup] = c.subject != nil
		}
	}
	groups, err := t.scanned()
	for id, group := range groups {
		needless, known := settled[id]
		if cgroup, err := group.ID(); err == nil && !needless && (known || t.view == nil || time.Since(t.began) < unlistedGrace) {
			spared[cgroup] = true
		}
	}
	return spared, err
}

// state returns what the next run needs.
func (t *Tracker) state(pods []*pod, pending []coverage.Gap) *journal.State {
	state := &journal.State{Boot: t.boot, OutOfTouch: t.contact.outOfTouch, NodeLabels: t.nodeLabels, Host: t.host != nil, Sensors: t.opts.Sensors.State()}
	state.Policies, state.Pods = slices.Grow(state.Policies, len(t.policies)), slices.Grow(state.Pods, len(pods))
	for _, d := range t.detections {
		state.Rules = append(state.Rules, d.stored)
	}
	for _, e := range t.policies {
		state.Policies = append(state.Policies, e.Policy)
	}
	for _, p := range pods {
		stored := p.Pod
		for _, c := range p.containers {
			stored.Containers = append(stored.Containers, c.Container)
		}
		state.Pods = append(state.Pods, stored)
	}
	for _, g := range pending {
		state.Gaps = append(state.Gaps, journal.NewGap(g))
	}
	return state
}
