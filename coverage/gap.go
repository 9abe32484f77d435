package coverage

import (
	"cmp"
	"slices"
	"time"
)

// Gap is an interval in which an expectation was not Covered. End is zero while it is open, and
// never before Start otherwise.
type Gap struct {
	Key        Key
	Cause      Cause
	Start, End time.Time
}

func (g Gap) open() bool { return g.End.IsZero() }

// reaches reports whether g lasts at least until t.
func (g Gap) reaches(t time.Time) bool { return g.open() || !g.End.Before(t) }

// outlasts reports whether g goes on after other has ended.
func (g Gap) outlasts(other Gap) bool {
	return !other.open() && (g.open() || g.End.After(other.End))
}

// join widens g over a gap that starts no earlier. The message of the one that ends last stays.
func (g Gap) join(next Gap) Gap {
	if g.outlasts(next) {
		return g
	}
	next.Start = g.Start
	return next
}

// printable keeps g from running backwards once it is serialised. Times are compared on the
// monotonic clock but printed from the wall clock, which may have been set back in between.
func (g Gap) printable() Gap {
	if !g.open() && g.End.Round(0).Before(g.Start.Round(0)) {
		g.End = g.Start.Add(g.End.Sub(g.Start))
	}
	return g
}

func (g Gap) compare(other Gap) int {
	return cmp.Or(
		g.Start.Compare(other.Start),
		g.Key.compare(other.Key),
		cmp.Compare(g.Cause.Reason, other.Cause.Reason),
	)
}

// coalesce joins, in place, the gaps of one key that share a reason and overlap or touch.
// The result is sorted by reason, then start.
func coalesce(gaps []Gap) []Gap {
	slices.SortStableFunc(gaps, func(a, b Gap) int {
		return cmp.Or(cmp.Compare(a.Cause.Reason, b.Cause.Reason), a.Start.Compare(b.Start))
	})
	joined := gaps[:0]
	for _, g := range gaps {
		last := len(joined) - 1
		if last >= 0 && joined[last].Cause.Reason == g.Cause.Reason && joined[last].reaches(g.Start) {
			joined[last] = joined[last].join(g)
		} else {
			joined = append(joined, g)
		}
	}
	return joined
}

// fold cuts from each symptom among one key's gaps the time for which its cause is reported.
// Causes are often dated back, so this is done when gaps are read, not when they are written.
func fold(gaps []Gap) []Gap {
	if len(gaps) < 2 {
		return gaps
	}
	var folded []Gap
	for _, g := range gaps {
		parts := []Gap{g}
		for _, cause := range gaps {
			if cause.Cause.Reason.explains(g.Cause.Reason) {
				parts = subtract(parts, cause)
			}
		}
		folded = append(folded, parts...)
	}
	return coalesce(folded)
}

// explains reports whether symptom says nothing new about a time when r holds.
func (r Reason) explains(symptom Reason) bool {
	return r.vagueness() < symptom.vagueness() && r.State() == Blind
}

// vagueness is zero for a real cause, and higher for a symptom the less it says.
func (r Reason) vagueness() int {
	switch r {
	case DependencyUnavailable:
		return 1
	case AttachedLate:
		return 2
	case ReportStale:
		return 3
	default:
		return 0
	}
}

// subtract returns what is left of gaps outside hole.
func subtract(gaps []Gap, hole Gap) []Gap {
	var left []Gap
	for _, g := range gaps {
		if !g.reaches(hole.Start) || !hole.reaches(g.Start) {
			left = append(left, g)
			continue
		}
		if g.Start.Before(hole.Start) {
			left = append(left, Gap{Key: g.Key, Cause: g.Cause, Start: g.Start, End: hole.Start})
		}
		if g.outlasts(hole) {
			left = append(left, Gap{Key: g.Key, Cause: g.Cause, Start: hole.End, End: g.End})
		}
	}
	return left
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }
