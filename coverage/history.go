package coverage

import (
	"slices"
	"time"
)

// maxClosed is the most closed gaps that a history keeps apart.
const maxClosed = 64

// history holds gaps of one key, in bounded space. Time that it has once held, it holds until the
// subject's start discards it.
type history struct {
	open   []openGap
	closed []Gap // as coalesce leaves them
	// changed is set by raise and add, for [Ledger.Revision] to clear.
	changed bool
}

// openGap is identified by its origin and reason, so that each of two sources that fail alike has
// to recover before the key does.
type openGap struct {
	Gap
	origin *source // nil for a gap of the key alone
}

// raise opens g, or renews the message of the same open gap and moves its start back if g's is earlier.
func (h *history) raise(origin *source, g Gap) {
	if i := h.index(origin, g.Cause.Reason); i >= 0 {
		g.Start = earliest(g.Start, h.open[i].Start)
		h.open[i].Gap, h.changed = g, h.changed || h.open[i].Gap != g
		return
	}
	h.open, h.changed = append(h.open, openGap{Gap: g, origin: origin}), true
}

func (h *history) index(origin *source, r Reason) int {
	return slices.IndexFunc(h.open, func(g openGap) bool { return g.origin == origin && g.Cause.Reason == r })
}

// resolve closes the key's own open gap of reason r.
func (h *history) resolve(r Reason, at time.Time) {
	h.closeIf(at, func(g openGap) bool { return g.origin == nil && g.Cause.Reason == r })
}

func (h *history) closeAll(at time.Time) {
	h.closeIf(at, func(openGap) bool { return true })
}

func (h *history) closeIf(at time.Time, ended func(openGap) bool) {
	open := h.open[:0]
	for _, g := range h.open {
		if ended(g) {
			g.End = latest(g.Start, at)
			h.add(g.Gap)
		} else {
			open = append(open, g)
		}
	}
	h.open = open
}

// add keeps a closed gap. Beyond the cap it joins the two gaps of one reason that lie closest, which
// gives up the least covered time.
func (h *history) add(g Gap) {
	h.closed, h.changed = coalesce(append(h.closed, g)), true
	if len(h.closed) <= maxClosed {
		return
	}
	best, shortest := 0, time.Duration(0)
	for i := 1; i < len(h.closed); i++ {
		before, after := h.closed[i-1], h.closed[i]
		between := after.Start.Sub(before.End)
		if before.Cause.Reason == after.Cause.Reason && (best == 0 || between < shortest) {
			best, shortest = i, between
		}
	}
	if best > 0 {
		h.closed[best-1] = h.closed[best-1].join(h.closed[best])
		h.closed = slices.Delete(h.closed, best, best+1)
	}
}

// discardBefore forgets all time before t.
func (h *history) discardBefore(t time.Time) {
	h.closed = slices.DeleteFunc(h.closed, func(g Gap) bool { return !g.End.After(t) })
	for i := range h.closed {
		h.closed[i].Start = latest(h.closed[i].Start, t)
	}
	for i := range h.open {
		h.open[i].Start = latest(h.open[i].Start, t)
	}
}

func (h *history) appendTo(gaps []Gap) []Gap {
	gaps = append(gaps, h.closed...)
	for _, g := range h.open {
		gaps = append(gaps, g.Gap)
	}
	return gaps
}
