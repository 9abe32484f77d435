package history

import (
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/judge"
)

// relabelWithin is how young a silence takes a new reason rather than ending. An agent that is
// replaced is down, missing and down again, which is one gap.
const relabelWithin = 30 * time.Second

// recordDoubts makes the controller's open pieces those of its verdict.
func (b *Book) recordDoubts(p *page, v *judge.NodeVerdict, now instant) {
	type who struct {
		ref  v1alpha1.ContainerRef
		host bool
	}
	old := map[who][]*piece{}
	for _, pc := range p.open {
		if pc.witness == v1alpha1.WitnessController {
			key := who{pc.ref, pc.host}
			old[key] = append(old[key], pc)
		}
	}
	for _, doubt := range v.Doubts {
		next := &piece{
			subject: subject{node: p.name, witness: v1alpha1.WitnessController, reason: doubt.Reason, ref: doubt.Subject, host: doubt.Host},
			loss:    newLoss(doubt.Unobserved, doubt.Unenforced),
			message: judge.Cut(doubt.Message, maxMessage), start: min(max(at(doubt.Start), b.historyStart()), now),
			armed: doubt.Armed && len(doubt.Unenforced) > 0,
		}
		key := who{next.ref, next.host}
		continues := func(pc *piece) bool {
			return pc.reason == next.reason || v.Silence != nil && pc.ref.Container == "" && pc.reason.State() == coverage.Unknown
		}
		if i := slices.IndexFunc(old[key], continues); i >= 0 {
			b.follow(old[key][i], next, now)
			old[key] = slices.Delete(old[key], i, i+1)
		} else {
			b.add(next, nil)
		}
	}
	for _, pieces := range old {
		for _, pc := range pieces {
			settle := func(pc *piece) loss {
				left := pc.loss
				if pc.armed && v.Silence == nil && pinsHeld(v.Report, pc) {
					left.unenforced = nil
				}
				return left
			}
			for earlier := p.armedBefore(pc); earlier != nil; earlier = p.armedBefore(earlier) {
				earlier.loss, earlier.armed = settle(earlier), false
				earlier.in.touch()
			}
			b.end(pc, settle(pc), now)
		}
	}
}

// armedBefore returns the part of the same silence that had another reason, if it still waits to hear of the pins.
func (p *page) armedBefore(pc *piece) *piece {
	for _, closed := range p.closed {
		for _, earlier := range closed {
			if earlier.armed && earlier.end == pc.start && earlier.ref == pc.ref {
				return earlier
			}
		}
	}
	return nil
}

// follow brings an open piece up to date with the doubt that it stands for.
func (b *Book) follow(old, next *piece, now instant) {
	if next.reason == coverage.ReportStale && old.reason != next.reason {
		// An agent that was missing or down, and has not reported since: the symptom is folded under its cause.
		next.reason, next.message = old.reason, old.message
	}
	next.armed = next.armed && old.armed
	switch same := old.equal(next.loss); {
	case same && next.reason == old.reason:
		if next.message != old.message || next.armed != old.armed {
			old.message, old.armed = next.message, next.armed
			old.in.touch()
			b.noteNews(old, false)
		}
	case same && now < old.start.add(relabelWithin):
		b.remove(old)
		next.start = old.start
		b.add(next, nil)
	default:
		// A container's doubt that has grown had its own grace, so the new part began before now.
		if next.ref.Container == "" || next.minus(old.loss).empty() {
			next.start = now
		}
		b.end(old, old.loss, now)
		old.armed = next.armed && same
		b.add(next, nil)
	}
}

// pinsHeld reports whether an agent that is back accounts for a silent pod's time as downtime in
// which nothing went unrefused.
func pinsHeld(report *v1alpha1.NodeReport, pc *piece) bool {
	if report == nil {
		return false
	}
	names := func(ref v1alpha1.ContainerRef) bool {
		return ref.Namespace == pc.ref.Namespace && (ref.Pod == pc.ref.Pod || ref.Pod == "")
	}
	held := false
	for _, gap := range report.Gaps {
		if gap.Reason != coverage.AgentDown || gap.End != nil && from(gap.End) < pc.start || !slices.ContainsFunc(gap.Containers, names) {
			continue
		}
		if len(gap.Unenforced) > 0 {
			return false
		}
		// The agent may have gone on for up to an interval after its last renewal.
		held = held || from(&gap.Start) <= pc.start.add(heartbeat.Interval+judge.Grace)
	}
	return held
}
