package bus

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyWhatIsInMemoryIsVolatile(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		to := &receiver{}
		to.answers(stalling)
		b := start(spooled(to, dir))
		defer b.stop()
		want := func(when string, oldest time.Time) {
			t.Helper()
			if got := b.Volatile(); !got.Equal(oldest) {
				t.Errorf("%s, the oldest is of %v, want %v", when, got, oldest)
			}
		}

		first := violation("p", "/etc/shadow")
		b.Publish(first)
		want("before it is spooled", first.Time)
		pass(500 * time.Millisecond)
		want("once it is", time.Time{})

		repeat := violation("p", "/etc/shadow")
		repeat.Since = first.Time
		b.Publish(repeat)
		want("while repeats are summed", repeat.Since)
		pass(2 * time.Second)
		want("in the end", time.Time{})
	})
}
