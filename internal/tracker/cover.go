package tracker

import (
	"context"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/workload"
	"github.com/sightline-runtime/sightline/policy"
)

// cover brings one container in line with its pod's plan. It is held if its runtime is waiting
// for that before it runs the entry point.
func (t *Tracker) cover(ctx context.Context, p *pod, c *instance, held bool) {
	if ctx.Err() != nil {
		return
	}
	if c.found == nil && c.subject == nil && c.Ended.IsZero() {
		c.Ended = t.endOf(p, c)
	}
	switch {
	case p.Sandbox != "":
	case !c.Ended.IsZero():
		if (!c.Judged || c.missed) && t.canJudge(p) {
			t.recordMissed(p, c)
		}
		t.enrol(p, c)
	case !p.asks():
	case c.subject == nil:
		t.arm(ctx, p, c, held)
	default:
		t.rearm(ctx, p, c)
	}
	c.Judged = c.Judged || t.canJudge(p)
}

// canJudge is false until the API server, or the journal, has told of the policies and of the pod's namespace.
func (t *Tracker) canJudge(p *pod) bool { return p.NamespaceLabels != nil }

// options returns how the engine is to cover a container.
func (t *Tracker) options(p *pod, c *instance, held bool) (opts engine.SubjectOptions, resolved bool) {
	opts = engine.SubjectOptions{Name: p.subject(c)}
	opts.Finished = func() { t.opts.Sensors.Release(opts.Name) }
	opts.Watches = t.watches(opts.Name, &c.covering, p.plan, c.member.Standing())
	found := c.found
	if found == nil {
		opts.CgroupErr, opts.Rules = c.unfound(), rootfs.Armed{Policies: setOf(p.chosen)}
		return opts, true
	}
	opts.Cgroup, opts.Root, opts.Mounts = found.Cgroup, found.Root(), found.Mounts
	opts.Mark = func(s *bpf.Subject) error { return found.Mark(s, held) }
	opts.Rules, resolved = t.resolve(c, p.chosen)
	return opts, resolved
}

// sense tells the sensors what is known of a container.
func (t *Tracker) sense(p *pod, c *instance) {
	if len(p.sensors) == 0 {
		return
	}
	t.findDigest(c)
	subject := sensor.Subject{Name: p.subject(c), Image: p.Images[c.Name], Digest: c.Digest}
	if c.found != nil {
		subject.Root = c.found.Root()
	}
	t.opts.Sensors.Cover(subject)
}

// arm covers a container that the engine does not have.
func (t *Tracker) arm(ctx context.Context, p *pod, c *instance, held bool) {
	began := time.Now()
	t.locate(c)
	t.enrol(p, c)
	t.sense(p, c)
	opts, resolved := t.options(p, c, held)
	c.subject = t.opts.Engine.Add(opts)
	t.opts.Engine.Program(ctx, c.subject)

	if c.since = time.Now(); !held || c.found == nil || !c.found.Waiting() {
		if c.since = began; c.found != nil {
			c.Started = instant.Earliest(c.Started, c.found.Started) // a runtime dates the start afterwards
		}
		for _, d := range p.demands(opts.Name) {
			c.since = instant.Earliest(c.since, t.dueSince(d, c.Started, c.Judged))
		}
	} else if c.member != nil {
		c.member.Begin(c.since, true)
	}
	t.opts.Ledger.Start(opts.Name, c.since)
	t.noteResolution(opts, resolved)
	t.opts.Telemetry.Attached(opts.Name, began)
	if !t.timeCoverage(opts.Name, c.since) {
		t.uncovered[opts.Name] = c.since
	}
	t.opts.Log.Debug("container armed", "subject", opts.Name, "held", held, "error", opts.CgroupErr)
}

// rearm gives the engine what has changed for a container that it has.
func (t *Tracker) rearm(ctx context.Context, p *pod, c *instance) {
	began, tried := time.Now(), t.locate(c)
	t.enrol(p, c)
	t.sense(p, c)
	if r := c.resolution; !tried && c.has(p.plan, c.member.Standing()) && (r == nil || !r.awaited || !r.finished()) {
		return
	}
	before := c.covering
	opts, resolved := t.options(p, c, false)
	t.retire(t.opts.Engine.Update(ctx, c.subject, opts)...)
	t.noteResolution(opts, resolved)
	t.recordOverdue(ctx, opts.Name, before, p.plan, c.Started, c.Judged)
	t.opts.Telemetry.Attached(opts.Name, began)
}

// recordOverdue gives a running subject a gap for each part of its plan that it has had to wait for.
func (t *Tracker) recordOverdue(ctx context.Context, name string, before covering, now plan, started time.Time, judged bool) {
	overdue, cause := false, late("a policy or a rule came to select it, or changed, while it ran")
	if name == workload.Host {
		cause.Message = "a rule came to select the host, or changed, before the agent had heard of it"
	}
	had := before.applied.demands(name)
	for _, d := range now.demands(name) {
		since := t.dueSince(d, started, judged)
		if slices.ContainsFunc(had, d.same) || time.Since(since) < minPassInterval {
			continue
		}
		for _, key := range d.keys {
			if before.standing.Learner != nil && key.Kind == coverage.Observation {
				// Its learner has missed nothing, and goes by the ledger.
				t.backlog.Add(coverage.Gap{Key: key, Cause: cause, Start: since, End: time.Now()})
				continue
			}
			if overdue = true; since.Before(before.since) {
				t.backlog.Add(coverage.Gap{Key: key, Cause: cause, Start: since, End: before.since})
			}
			t.opts.Ledger.Record(key, cause, since, time.Time{})
		}
	}
	if overdue {
		t.opts.Engine.Program(ctx, before.subject) // that gap is over, which only a later audit shows
	}
}

// dueSince returns since when something that lacks a demand should have had it. It is judged if it
// has been through the policies and rules before.
func (t *Tracker) dueSince(d demand, started time.Time, judged bool) time.Time {
	since := instant.Latest(started, d.created)
	if judged && !d.first {
		since = instant.Latest(since, t.contact.inTouchUntil())
	}
	return instant.Earliest(since, time.Now())
}

// noteResolution keeps a gap open for as long as a behavior's rules are not all that they should be.
func (t *Tracker) noteResolution(opts engine.SubjectOptions, resolved bool) {
	messages := map[coverage.Key]string{}
	for _, p := range opts.Rules.Policies {
		for _, key := range engine.Keys(opts.Name, policy.Set{p}) {
			if problem, lacks := p.Lacks[key.Behavior]; lacks {
				messages[key] = "policy " + p.Name + ": " + problem.Error()
			}
		}
	}
	for _, key := range engine.Keys(opts.Name, opts.Rules.Policies) {
		if !resolved && (key.Behavior == coverage.Open || key.Behavior == coverage.Exec) {
			messages[key] = "the container's file system has not answered, so paths are matched as written and their links are not followed"
		}
		if message, ok := messages[key]; ok {
			t.opts.Ledger.Raise(key, coverage.Cause{Reason: coverage.RuleError, Message: message}, time.Time{})
		} else {
			t.opts.Ledger.Resolve(key, coverage.RuleError)
		}
	}
}
