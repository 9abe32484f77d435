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

// Sleep waits, but not beyond the context's end. It returns false if that has come.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
