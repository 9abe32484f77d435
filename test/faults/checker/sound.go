package checker

import (
	"cmp"
	"slices"
)

// checkSound finds the operations that were lost, and objects to each that lies in no gap.
func (t *trial) checkSound() {
	missing := map[Key]int{}
	for _, op := range t.Operations {
		missing[op.Key] += op.Count
	}
	for _, f := range t.Findings {
		missing[f.Key] -= f.Count
	}

	// A finding does not say which of several equal operations it stands for. Those in a gap are
	// taken to be the missing ones first, so an objection never rests on a guess.
	var excused, others []Operation
	for _, op := range slices.Backward(t.Operations) {
		if missing[op.Key] > 0 && t.inGap(op, unobserved) {
			excused = append(excused, op)
		} else {
			others = append(others, op)
		}
	}
	for i, op := range slices.Concat(excused, others) {
		episode := t.episodeAt(op.Start)
		unreported, letThrough := min(max(missing[op.Key], 0), op.Count), 0
		missing[op.Key] -= unreported
		if op.Forbidden {
			letThrough = op.Allowed
		}
		o := &t.outcomes[episode]
		o.Operations, o.Unreported, o.LetThrough = o.Operations+op.Count, o.Unreported+unreported, o.LetThrough+letThrough
		if unreported+letThrough > 0 {
			t.lost[episode] = append(t.lost[episode], op)
		}

		if unreported > 0 && i >= len(excused) {
			t.object(episode, Sound, "%s was not reported, and lies in no observation gap", t.describe(op))
		}
		if letThrough > 0 && !t.inGap(op, unenforced) {
			t.object(episode, Sound, "%s was let through, and lies in no enforcement gap", t.describe(op))
		}
		if !op.Forbidden && op.Allowed < op.Count {
			t.object(episode, Sound, "%s was refused by a policy that only monitors", t.describe(op))
		}
	}
}

func unobserved(g Gap) []string { return g.Unobserved }
func unenforced(g Gap) []string { return g.Unenforced }

// inGap reports whether a gap of the operation's subject and behavior holds some of its time.
func (t *trial) inGap(op Operation, behaviors func(Gap) []string) bool {
	return slices.ContainsFunc(t.Gaps, func(g Gap) bool {
		if !g.overlaps(op.Span) || !t.admittedBy(g, t.episodeAt(op.Start)) {
			return false
		}
		if node := t.Nodes[op.Subject]; g.Subject == AnySubject {
			return cmp.Or(g.Node, node) == node
		}
		return g.Subject == op.Subject && slices.Contains(behaviors(g), op.Behavior)
	})
}

// admittedBy reports whether a gap was on record when an episode was over. A later one that reaches
// back, as that for a lost journal does, would otherwise excuse all that came before it.
func (t *trial) admittedBy(g Gap, episode int) bool {
	if g.End.IsZero() {
		return episode == len(t.Episodes)-1
	}
	return t.episodeAt(g.End) <= episode
}

func (t *trial) describe(op Operation) string {
	return op.Subject + "'s " + op.Behavior + " of " + op.Target + " at " + t.at(op.Start)
}

// checkIsolated objects if a fault that touches one subject has cost another anything.
func (t *trial) checkIsolated() {
	for i, e := range t.Episodes {
		if len(e.Faults) == 0 || slices.ContainsFunc(e.Faults, func(f Fault) bool { return f.Subject == "" }) {
			continue
		}
		spared := func(subject string) bool {
			return subject != "" && !slices.ContainsFunc(e.Faults, func(f Fault) bool { return f.Subject == subject })
		}
		for _, op := range t.lost[i] {
			if spared(op.Subject) {
				t.object(i, Isolated, "%s was lost to a neighbour's fault", t.describe(op))
			}
		}
		for _, g := range t.Gaps {
			if spared(g.Subject) && g.overlaps(e.Span) && t.admittedBy(g, i) {
				t.object(i, Isolated, "%s had a gap (%s) from %s for a neighbour's fault", g.Subject, g.Reason, t.during(g.Span))
			}
		}
	}
}
