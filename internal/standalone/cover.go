package standalone

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/container"
	"github.com/sightline-runtime/sightline/internal/detect"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/workload"
	"github.com/sightline-runtime/sightline/policy"
)

const (
	baselineFile = "host.yaml"
	// resolveInterval is how often the paths in rules are resolved again. Unlike a container's, a
	// host's links change under it, as when a package is upgraded.
	resolveInterval = 30 * time.Second
)

// cover is what the engine has been told of the host.
type cover struct {
	subject  *engine.Subject
	opts     engine.SubjectOptions
	plan     plan
	resolved time.Time
}

// plan is all that the host's rules and watches are made from.
type plan struct {
	policies []*policy.Policy
	rules    []*detect.Rule
	learner  *baseline.Learner
	index    *baseline.Index
	cause    coverage.Cause
}

func (p plan) equal(other plan) bool {
	return slices.Equal(p.policies, other.policies) && slices.Equal(p.rules, other.rules) &&
		p.learner == other.learner && p.index == other.index && p.cause == other.cause
}

// folderKey is the expectation that what the folder holds is what is in force.
func folderKey() coverage.Key {
	return coverage.Key{Subject: workload.Host, Behavior: "folder", Kind: coverage.Observation}
}

func (m *machine) plan() (p plan) {
	if generation := m.generation.Load(); generation != nil && m.learning == nil {
		m.learning = &learning{
			path: filepath.Join(m.BaselineDir(), baselineFile), period: m.LearningPeriod,
			subject: v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectHost, HostGeneration: *generation, Node: m.Node},
		}
		m.learning.load()
	}
	p.policies, p.rules = m.folder.inForce()
	if l := m.learning; l != nil {
		p.learner, p.index, p.cause = l.learner, l.index, l.cause()
	} else {
		p.cause = *cmp.Or(m.pending.Load(), &coverage.Cause{Reason: coverage.IdentityPending, Message: m.MachineID + " has not been read yet"})
	}
	return p
}

// program gives the engine what has changed.
func (m *machine) program(ctx context.Context) {
	m.folder.follow(ctx)
	m.noteFolder()
	c, next := &m.cover, m.plan()
	changed := c.subject == nil || !next.equal(c.plan)
	if c.subject != nil && c.opts.CgroupErr != nil {
		if found := engine.HostOptions(container.Hierarchy(m.CgroupRoot)); found.CgroupErr == nil {
			c.opts, changed = found, true
		}
	}
	if !changed && time.Since(c.resolved) < resolveInterval {
		return
	}

	began := time.Now()
	var set policy.Set
	for _, p := range next.policies {
		set = append(set, *p)
	}
	rules := c.opts.Root.Arm(set)
	if c.resolved = began; !changed && reflect.DeepEqual(rules, c.opts.Rules) { //nolint:govet // only a filter can hold errors, and it is the same pointer
		return
	}
	c.plan, c.opts.Rules = next, rules
	m.sensors.Cover(sensor.Subject{Name: workload.Host, Root: c.opts.Root})
	c.opts.Watches = m.sensors.Extend(workload.Host, detect.Watches(detect.Subject{
		Name: workload.Host, Pod: m.pod, Rules: next.rules, Learner: next.learner, Index: next.index, Cause: next.cause, Ledger: m.ledger,
	}))
	m.expectFindings()
	if c.subject == nil {
		c.subject = m.engine.Add(c.opts)
	} else {
		m.past.add(m.engine.Update(ctx, c.subject, c.opts)...)
		m.telemetry.Attached(workload.Host, began)
	}
	engine.NoteUnusable(m.ledger, workload.Host, rules.Policies)
	m.notePending()
}

// notePending keeps a gap on all that is observed for as long as findings are held back.
func (m *machine) notePending() {
	c := &m.cover
	for _, key := range slices.Concat(engine.Keys(workload.Host, c.opts.Rules.Policies), c.opts.Watches.Keys(workload.Host)) {
		switch {
		case key.Kind == coverage.Enforcement || key.Behavior == coverage.Baseline: // the engine sees to the last
		case c.plan.cause.Reason == coverage.IdentityPending:
			m.ledger.Raise(key, c.plan.cause, time.Time{})
		default:
			m.ledger.Resolve(key, coverage.IdentityPending)
		}
	}
}

func (m *machine) expectFindings() {
	kinds := m.sensors.Kinds()
	for _, p := range m.cover.plan.policies {
		kinds = append(kinds, finding.Kinds(*p)...)
	}
	for _, r := range m.cover.plan.rules {
		kinds = append(kinds, r.Kind())
	}
	m.screen.Expect(m.folder.exceptions())
	m.telemetry.Policies(func(name string) bool {
		return m.folder.policies[name] != nil || m.folder.rules[name] != nil || m.sensors.Has(coverage.Source(name))
	}, kinds)
}

// noteFolder keeps a gap open for as long as some file is not in force as it is written.
func (m *machine) noteFolder() {
	key, problems := folderKey(), m.folder.problems
	m.ledger.Expect(key)
	if len(problems) == 0 {
		m.ledger.Resolve(key, coverage.RuleError)
	} else {
		cause := coverage.Cause{Reason: coverage.RuleError, Message: problems[0]}
		if len(problems) > 1 {
			cause.Message += fmt.Sprintf(" (and %d more)", len(problems)-1)
		}
		m.ledger.Raise(key, cause, time.Time{})
	}
	m.ledger.Confirm(key, time.Now())
}

func (m *machine) logFolder() {
	m.Log.Info("the folder is read", "policies", len(m.folder.policies), "rules", len(m.folder.rules))
	for _, problem := range m.folder.problems {
		m.Log.Warn("a file is not in force as it is written", "error", problem)
	}
}

// learn opens and closes the learning window, each time with a round: only a canary that comes after
// a moment shows that there was no gap at that moment.
func (m *machine) learn(ctx context.Context) {
	switch l, now := m.learning, time.Now(); {
	case l == nil:
	case l.waiting():
		if m.engine.Round(ctx) == nil {
			l.begin(time.Now(), m.past.paused())
			m.Log.Info("learning the host", "until", l.until.Round(time.Second))
			m.keep(time.Time{})
		}
	case l.due(now):
		// If either fails it is tried again, and the window is that much longer.
		if m.engine.Round(ctx) == nil && m.engine.Flush(ctx, m.cover.subject) == nil {
			m.keep(now)
			m.program(ctx)
		}
	case now.Sub(l.tried) >= saveInterval || l.spoiled(m.ledger.Gaps()):
		m.keep(time.Time{})
	}
}

// keep stores the baseline as it is now. With an end, that is Completed.
func (m *machine) keep(end time.Time) {
	l := m.learning
	l.note(m.ledger.Gaps(), end)
	l.save()
	if !end.IsZero() && l.index != nil {
		m.Log.Info("the baseline is completed", "completeness", l.current.Status.Completeness, "entries", l.current.Status.Entries)
	}
}
