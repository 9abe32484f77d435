package history

import (
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/backlog"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/internal/text"
)

// recordReport makes the agent's open pieces those of its report, which may be nil, and adds the closed ones.
func (b *Book) recordReport(p *page, report *v1alpha1.NodeReport, now instant) {
	current := piecesOf(p.name, report)
	bySubject := make(map[subject][]*piece, len(current))
	for _, pc := range current {
		bySubject[pc.subject] = append(bySubject[pc.subject], pc)
	}
	continued := map[*piece]bool{}
	for _, old := range slices.Clone(p.open) {
		if old.witness != v1alpha1.WitnessAgent {
			continue
		}
		if next := continuation(old, bySubject[old.subject], continued); next != nil {
			continued[next] = true
			if next.start != old.start || next.message != old.message {
				old.start, old.message = next.start, next.message
				old.in.touch()
			}
			continue
		}
		if left, replaced := succeed(old, bySubject[old.subject]); replaced {
			b.remove(old)
		} else {
			b.end(old, left, vanished(report, now))
		}
	}
	for _, pc := range current {
		if pc.end != never {
			b.addClosed(pc)
		} else if !continued[pc] {
			b.add(pc, pc.in)
		}
	}
}

func piecesOf(node string, report *v1alpha1.NodeReport) []*piece {
	if report == nil {
		return nil
	}
	var pieces []*piece
	for _, gap := range report.Gaps {
		whole := piece{
			subject: subject{node: node, witness: v1alpha1.WitnessAgent, reason: judge.Known(gap.Reason)},
			loss:    newLoss(bounded(gap.Unobserved, 19), bounded(gap.Unenforced, 7)),
			message: judge.Cut(text.Safe(gap.Message), maxMessage), start: from(&gap.Start),
		}
		if gap.End != nil {
			whole.end = max(from(gap.End), whole.start)
		}
		if gap.Host {
			host := whole
			host.host = true
			if pieces = append(pieces, &host); len(gap.Containers) == 0 {
				continue
			}
		}
		whole.anyPod = len(gap.Containers) == 0
		pieces = append(pieces, split(whole, gap.Containers)...)
	}
	// No true name is cut, but one broken agent cannot make an object too large to store, which would stop the whole history.
	for _, pc := range pieces {
		pc.ref = v1alpha1.ContainerRef{Namespace: judge.Cut(pc.ref.Namespace, 63), Pod: judge.Cut(pc.ref.Pod, 253), Container: judge.Cut(pc.ref.Container, 63)}
	}
	return pieces
}

// bounded leaves room for the behaviors of newer agents.
func bounded(behaviors []coverage.Behavior, most int) []coverage.Behavior {
	kept := slices.Clone(behaviors[:min(len(behaviors), most)])
	for i, behavior := range kept {
		kept[i] = coverage.Behavior(judge.Cut(string(behavior), 12))
	}
	return kept
}

// continuation returns the open piece that is old, perhaps with its start moved back.
func continuation(old *piece, candidates []*piece, taken map[*piece]bool) *piece {
	var found *piece
	for _, pc := range candidates {
		if pc.end == never && !taken[pc] && pc.equal(old.loss) && pc.start <= old.start && (found == nil || pc.start > found.start) {
			found = pc
		}
	}
	return found
}

// succeed finds the pieces that take over from an open one, and sends them to its incident. It
// returns the loss that none of them accounts for. One may start a little later: while it was open,
// it had the start of the first gap that it was joined with.
func succeed(old *piece, candidates []*piece) (left loss, replaced bool) {
	left = old.loss
	for _, pc := range candidates {
		if pc.start <= old.start.add(backlog.Stretch) && (pc.end == never || pc.end > old.start || pc.start == old.start) {
			left, replaced, pc.in = left.minus(pc.loss), true, old.in
		}
	}
	return left, replaced && left.empty()
}

// vanished returns the latest that a gap can have ended, if a report no longer has it.
func vanished(report *v1alpha1.NodeReport, now instant) instant {
	if report == nil {
		return now
	}
	changed := at(report.Changed.Time)
	if roundedUp := changed.add(time.Second); now < changed || now > roundedUp {
		return roundedUp
	}
	return now
}

// HasClosedGaps reports whether an agent waits to hear that the gaps of its report are stored.
func HasClosedGaps(report *v1alpha1.NodeReport) bool {
	return report != nil && slices.ContainsFunc(report.Gaps, func(gap v1alpha1.GapReport) bool { return gap.End != nil })
}
