package tracker

import (
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/detect"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/learning"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
)

// plan is the policies, the detection rules and the sensors that select a pod, or the host.
type plan struct {
	chosen    []*rules
	detectors []*detector
	sensors   []sensor.Duty
}

func (p plan) empty() bool { return len(p.chosen)+len(p.detectors)+len(p.sensors) == 0 }

func (p plan) equal(other plan) bool {
	return slices.Equal(p.chosen, other.chosen) && slices.Equal(p.detectors, other.detectors) && slices.Equal(p.sensors, other.sensors)
}

// asks reports whether anything is to be covered.
func (p plan) asks() bool {
	return len(p.detectors)+len(p.sensors) > 0 || slices.ContainsFunc(p.chosen, func(r *rules) bool { return len(r.policy.Behaviors()) > 0 })
}

func (p plan) learns() bool {
	return slices.ContainsFunc(p.detectors, func(d *detector) bool { return d.Learns() })
}

func (p plan) ruleNames() (names []string) {
	for _, d := range p.detectors {
		names = append(names, d.Name)
	}
	return names
}

// demand is what one policy, one detection rule or one sensor expects of a subject.
type demand struct {
	rules    *rules
	detector *detector
	sensor   coverage.Behavior
	keys     []coverage.Key
	created  time.Time
	first    bool
}

func (d demand) same(other demand) bool {
	return d.rules == other.rules && d.detector == other.detector && d.sensor == other.sensor
}

func (p plan) demands(subject string) (demands []demand) {
	for _, r := range p.chosen {
		demands = append(demands, demand{rules: r, keys: engine.Keys(subject, policy.Set{r.policy}), created: r.created, first: r.of.first})
	}
	for _, d := range p.detectors {
		next := demand{detector: d, created: d.created, first: d.first}
		for _, behavior := range d.Behaviors() {
			next.keys = append(next.keys, coverage.Key{Subject: subject, Behavior: behavior, Kind: coverage.Observation})
		}
		demands = append(demands, next)
	}
	for _, duty := range p.sensors {
		demands = append(demands, demand{sensor: duty.Behavior, keys: []coverage.Key{sensor.Key(subject, duty.Behavior)}, created: duty.Since})
	}
	return demands
}

// keys returns those of all demands, once each.
func (p plan) keys(subject string) (keys []coverage.Key) {
	for _, d := range p.demands(subject) {
		for _, key := range d.keys {
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// covering is how the engine has a container, or the host.
type covering struct {
	subject *engine.Subject
	since   time.Time // when its history in the ledger begins
	// member is set while it needs a baseline, and outlasts a container's end.
	member *learning.Member
	// applied and standing are what the engine was last given.
	applied  plan
	standing learning.Standing
}

func (c *covering) has(p plan, standing learning.Standing) bool {
	return c.applied.equal(p) && c.standing == standing
}

func (c *covering) leave() {
	c.member.Leave()
	c.member = nil
}

// watches returns what a plan, a baseline and the sensors call for, and notes that the subject has that.
func (t *Tracker) watches(name string, c *covering, p plan, standing learning.Standing) watch.Set {
	c.applied, c.standing = p, standing
	subject := detect.Subject{
		Name: name, Pod: func() *policy.Pod { return t.Pod(name) }, Ledger: t.opts.Ledger,
		Learner: standing.Learner, Index: standing.Index, Cause: standing.Cause,
	}
	for _, d := range p.detectors {
		subject.Rules = append(subject.Rules, d.Rule)
	}
	return t.opts.Sensors.Extend(name, detect.Watches(subject))
}
