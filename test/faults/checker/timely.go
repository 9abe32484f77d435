package checker

import (
	"slices"
	"time"
)

// The times that are promised.
const (
	slack        = 10 * time.Second
	faultShows   = 15 * time.Second
	silenceShows = 60 * time.Second
)

// checkTight compares each gap with the outage of the episode in which it ended.
func (t *trial) checkTight() {
	for _, g := range t.Gaps {
		i := len(t.Episodes) - 1
		switch {
		case g.End.IsZero() && t.Episodes[i].Stuck != "":
			continue // checkPrompt objects
		case g.End.IsZero():
			t.object(i, Tight, "a gap (%s) from %s was never closed", g.Reason, t.at(g.Start))
			continue
		case g.End.Before(t.Episodes[0].Start):
			continue // the installation's
		}
		i = t.episodeAt(t.runsUntil(g))
		outage, forgets := t.outage(i, g.Node)
		if outage.Start.IsZero() {
			t.object(i, Tight, "a gap (%s: %s) from %s has no fault", g.Reason, g.Message, t.during(g.Span))
			continue
		}
		early, late := outage.Start.Sub(g.Start), g.End.Sub(outage.End)
		if forgets {
			early = 0
		}
		o := &t.outcomes[i]
		o.Early, o.Late = max(o.Early, early), max(o.Late, late)
		if early > slack || late > slack {
			t.object(i, Tight, "a gap (%s) from %s exceeds the outage from %s", g.Reason, t.during(g.Span), t.during(outage))
		}
	}
}

// runsUntil returns the end of a gap, or that of the one which takes over from it with another reason. Both
// are dated back to the last proof, so the first can be over before the episode that caused it has begun.
func (t *trial) runsUntil(g Gap) time.Time {
	for _, next := range t.Gaps {
		if next.Node == g.Node && next.Subject == g.Subject && next.Start.Sub(g.End).Abs() < time.Millisecond && next.End.After(g.End) {
			return t.runsUntil(next)
		}
	}
	return g.End
}

// outage runs from an episode's first fault on a node until all are healed and no more operations
// are lost. It is zero if no fault reached the node.
func (t *trial) outage(episode int, node string) (outage Span, forgets bool) {
	for _, f := range t.Episodes[episode].Faults {
		if f.Node == "" || node == "" || f.Node == node {
			outage, forgets = outage.hull(f.Span), forgets || f.Forgets
		}
	}
	for _, op := range t.lost[episode] {
		if !outage.Start.IsZero() && (node == "" || t.Nodes[op.Subject] == node) && op.End.After(outage.End) {
			outage.End = op.End
		}
	}
	return outage, forgets
}

// checkPrompt times how long the status stayed green, with no gap to show, after each loss.
func (t *trial) checkPrompt() {
	for i, e := range t.Episodes {
		if e.Stuck != "" {
			t.object(i, Prompt, "coverage did not come back: %s", e.Stuck)
		}
		limit := faultShows
		if slices.ContainsFunc(e.Faults, func(f Fault) bool { return f.Silent }) {
			limit = silenceShows
		}
		await := func(what string, since time.Time) {
			took := e.End.Sub(since)
			if j := slices.IndexFunc(t.Samples, func(s Sample) bool {
				return !s.At.Before(since) && (!s.Covered || !s.Admitted.Before(since))
			}); j >= 0 {
				took = t.Samples[j].At.Sub(since)
			}
			if t.outcomes[i].Shown = max(t.outcomes[i].Shown, took); took > limit {
				t.object(i, Prompt, "the status showed nothing for %s after %s", took.Round(100*time.Millisecond), what)
			}
		}
		for _, op := range t.lost[i] {
			await("the loss of "+t.describe(op), op.Start)
		}
		for _, f := range e.Faults {
			if f.Shows && f.End.Sub(f.Start) > limit {
				await(f.Kind+" at "+t.at(f.Start), f.Start)
			}
		}
	}
}
