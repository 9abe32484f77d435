package instant

import (
	"testing"
	"time"
)

// The clock is really stepped in test/faults.
func TestSetBackIsNeverUnderstated(t *testing.T) {
	for _, tc := range []struct{ advanced, want time.Duration }{
		{time.Minute, 0},
		{time.Minute - time.Millisecond, 0},
		{time.Hour, 0},
		{time.Minute - 950*time.Millisecond, 2 * time.Second},
		{time.Minute - time.Hour - time.Microsecond, time.Hour + time.Second},
		{time.Minute - time.Hour + time.Microsecond, time.Hour + time.Second},
	} {
		if got := SetBack(time.Minute, tc.advanced); got != tc.want {
			t.Errorf("a clock that advanced by %s in a minute was set back by %s, want %s", tc.advanced, got, tc.want)
		}
	}
}

func TestPastKeepsWhatIsNotInTheFuture(t *testing.T) {
	now := time.Now()
	earlier := now.Round(0).Add(-time.Hour)
	if !Past(earlier, now).Equal(earlier) || !Past(earlier.Add(2*time.Hour), now).Equal(now) || !Past(time.Time{}, now).IsZero() {
		t.Error("a stored time was changed, or one in the future was not")
	}
	if got := Redate(Past(earlier, now), time.Time{}); !got.Equal(earlier) {
		t.Errorf("with no step, %s is redated to %s", earlier, got)
	}
}
