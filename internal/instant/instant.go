// Package instant compares the times that bound gaps, and waits for time to pass.
package instant

import (
	"context"
	"slices"
	"time"
)

// StartLag is how long after a container's first instruction a busy runtime may date its start.
const StartLag = 5 * time.Second

// Earliest needs at least one time, and takes a zero one for the distant past.
func Earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }

// Latest needs at least one time.
func Latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// First returns the earlier of two times, where a zero one stands for never.
func First(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Redate returns the start of an interval as the clock would have read it, had it been set back before
// then and not since. So a gap is never shorter than it was, or ends before it starts. A zero end is now.
func Redate(start, end time.Time) time.Time {
	if end.IsZero() {
		end = time.Now()
	}
	return start.Round(0).Add(-SetBack(end.Sub(start), end.Round(0).Sub(start.Round(0))))
}

// Past returns a stored time, but no later than now. Unless it is zero it gets now's monotonic reading,
// by which [Redate] can tell a later step of the clock.
func Past(stored, now time.Time) time.Time {
	if stored.IsZero() {
		return stored
	}
	return now.Add(min(stored.Sub(now), 0))
}

// SetBack returns how far a clock was set back, given how much time has passed and by how much the clock
// has advanced. It rounds up, so that two readings of one step agree.
func SetBack(passed, advanced time.Duration) time.Duration {
	const noise = 100 * time.Millisecond // two clocks cannot be read at the same instant
	if passed-advanced < noise {
		return 0
	}
	return (passed - advanced + time.Second + noise).Truncate(time.Second)
}

// Sleep waits, but not beyond the context's end. It returns false if that has come.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
