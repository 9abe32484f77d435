package tracker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/instant"
)

// recordMissed gives a gap to a container that ran and ended without being found.
func (t *Tracker) recordMissed(p *pod, c *instance) {
	c.missed = false
	started := instant.Earliest(c.Started, c.Ended).Add(-instant.StartLag)
	if p.Created.Before(c.Ended) {
		started = instant.Latest(started, p.Created)
	}
	since := map[coverage.Key]time.Time{}
	cause, unlearned := late("it had ended when the agent looked for it"), c.Ended
	for _, d := range p.demands(p.subject(c)) {
		due := t.dueSince(d, started, false)
		for _, key := range d.keys {
			since[key] = instant.Earliest(cmp.Or(since[key], c.Ended), due)
		}
		if d.detector != nil && d.detector.Learns() {
			unlearned = instant.Earliest(unlearned, due)
		}
	}
	for _, key := range p.keys(p.subject(c)) {
		if since[key].Before(c.Ended) {
			t.backlog.Add(coverage.Gap{Key: key, Cause: cause, Start: since[key], End: c.Ended})
		}
	}
	if unlearned.Before(c.Ended) {
		t.recordUnlearned(p, c, cause, unlearned)
	}
}

// endOf returns when a container ended, or zero if it may be running.
func (t *Tracker) endOf(p *pod, c *instance) time.Time {
	ended := instant.Earliest(cmp.Or(c.exited, time.Now()), time.Now())
	switch {
	case c.found != nil:
		if c.found.Running() {
			return time.Time{}
		}
	case !c.exited.IsZero():
	case p.Listed && !p.Over && !p.superseded(c):
		return time.Time{}
	default:
		// Nobody will tell of its end, so its cgroup has to.
		groups, err := t.scanned()
		if group, ok := groups[c.ID]; ok && group.Running() || err != nil && time.Since(c.seen) < linger {
			return time.Time{}
		}
	}
	return ended
}

func (p *pod) superseded(c *instance) bool {
	return slices.ContainsFunc(p.containers, func(other *instance) bool { return other.Name == c.Name && other.Started.After(c.Started) })
}

// finishEnded takes from the engine the containers that have ended or lost their policies and rules.
func (t *Tracker) finishEnded(ctx context.Context) {
	var finished []*instance
	var subjects []*engine.Subject
	var pods []*pod
	for _, p := range t.pods {
		for _, c := range p.containers {
			if c.subject == nil {
				continue
			}
			if c.Ended = t.endOf(p, c); !c.Ended.IsZero() || p.Sandbox != "" || !p.asks() {
				finished, subjects, pods = append(finished, c), append(subjects, c.subject), append(pods, p)
			}
		}
	}
	if len(finished) == 0 || ctx.Err() != nil {
		return
	}
	if err := t.opts.Engine.Finish(ctx, subjects...); err != nil {
		t.troubles.note("containers could not be taken out of the kernel", err)
	}
	for i, c := range finished {
		unfound := c.found == nil && !c.Ended.IsZero()
		if unfound {
			t.recordMissed(pods[i], c)
		}
		for _, g := range t.opts.Ledger.Forget(pods[i].subject(c)) {
			// Nothing was missed between its end and the agent's noticing.
			switch {
			case c.Ended.IsZero() || g.Cause.Reason == coverage.EventsDropped:
			case g.Start.Before(c.Ended):
				g.End = instant.Earliest(g.End, c.Ended)
			case unfound:
				continue
			}
			t.retire(g)
		}
		c.release()
		c.member.End()
		c.covering, c.resolution, c.retry, c.Judged = covering{member: c.member}, nil, retry{}, true
		if c.Ended.IsZero() {
			c.leave()
		}
	}
}
