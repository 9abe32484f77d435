package bus

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/screen"
)

func spooled(to *receiver, dir string) Sink {
	return Sink{Name: "siem", Destination: to, QueueSize: 1000, Linger: 200 * time.Millisecond, SpoolDir: dir, SpoolSize: 1 << 20}
}

func TestRepeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &receiver{}
		b := start(Sink{Destination: to, QueueSize: 10})
		defer b.stop()
		began := time.Now().UTC()
		b.Publish(violation("p", "/bin/python", "python", "a.py", "--token=x"))
		pass(0)
		if len(to.records()) != 1 {
			t.Fatal("the first operation was not sent at once")
		}
		for range 10_000 {
			time.Sleep(50 * time.Microsecond)
			b.Publish(violation("p", "/bin/python", "python", "a.py", "--token=x"))
		}
		b.Publish(violation("p", "/bin/python", "python", "-m", "b"))
		pass(5 * time.Second)

		got := to.records()
		if len(got) != 3 || got[1].Process.Args[1] != "-m" {
			t.Fatalf("got %+v, want the first, the other command line and the repeats", got)
		}
		last := began.Add(500 * time.Millisecond)
		want := finding.Record{
			ID: got[2].ID, Fingerprint: got[0].Fingerprint, Kind: finding.KindViolation, Policy: "p", Generation: 3,
			Behavior: coverage.Open, Target: "/bin/python", Action: finding.Denied, Coverage: coverage.Covered,
			Count: 10_000, First: began.Add(50 * time.Microsecond), Last: last, Time: last,
			Origin: finding.Origin{Cluster: "prod", Node: "n1", Hostname: "n1"}, Workload: finding.Workload{Namespace: "shop", Pod: "a"},
			Process: finding.Actor{PID: 7, Comm: "cat", Path: "/bin/cat", Args: []string{"python", "a.py", "--token=REDACTED"}, Parents: []finding.Ancestor{}},
		}
		if diff := cmp.Diff(want, got[2]); diff != "" || got[0].ID >= got[1].ID || got[1].ID >= got[2].ID {
			t.Errorf("ids %s, %s and %s; the repeats:\n%s", got[0].ID, got[1].ID, got[2].ID, diff)
		}
	})
}

func TestStalledSinkDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Like a write to a full pipe, this ignores its context.
		unblock := make(chan struct{})
		defer close(unblock)
		stuck, good := &receiver{answer: func(context.Context, []*finding.Record) error { <-unblock; return nil }}, &receiver{}
		b := start(Sink{Name: "stuck", Destination: stuck, QueueSize: 10}, Sink{Name: "good", Destination: good, QueueSize: 100})
		b.flood("p", "/x", 25)
		pass(0)
		b.wantAccount(t, 0, Account{Produced: 25, Dropped: 15, Queued: 10, Available: true})
		b.wantAccount(t, 1, Account{Produced: 25, Sent: 25, Available: true})
		if a, other := b.ledger.State("a", coverage.Open), b.ledger.State("b", coverage.Open); a != coverage.Degraded || other != coverage.Covered {
			t.Errorf("the subject that lost findings is %s, and the other %s", a, other)
		}

		pass(stallAfter)
		b.wantAccount(t, 0, Account{Produced: 25, Dropped: 15, Queued: 10})
		b.stop()
		b.wantAccount(t, 0, Account{Produced: 25, Dropped: 25})
		if cause, _ := b.Shortfall(); cause.Message != "sink stuck: 25 dropped: "+errStalled.Error() {
			t.Errorf("shortfall: %s", cause.Message)
		}
	})
}

func TestOverflowOfASubjectThatIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(Sink{Destination: &receiver{}, QueueSize: 10, Limit: Limit{100, time.Minute}})
		defer b.stop()
		for range 100 {
			b.flood("p", "/x", 1)
			pass(0)
		}
		b.ledger.Forget("a")
		pass(time.Minute + tick)
		b.wantAccount(t, 0, Account{Produced: 100, Sent: 60, Dropped: 40})
		if state := b.ledger.State("b", coverage.Open); state != coverage.Degraded {
			t.Errorf("the node's other subject is %s, so the loss shows nowhere", state)
		}
	})
}

func TestOutageIsOneGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &receiver{answer: failing(errDown)}
		b := start(Sink{Name: "siem", Destination: to, QueueSize: 10})
		defer b.stop()
		b.flood("p", "/x", 1)
		pass(time.Second / 10)
		to.answers(nil)
		pass(time.Minute)
		if gaps := b.ledger.Gaps(); len(gaps) > 0 || len(to.records()) != 1 {
			t.Fatalf("a failure that a retry mended left %v", gaps)
		}

		began := time.Now()
		to.answers(failing(errDown))
		b.flood("p", "/x", 2)
		pass(10 * time.Second)
		b.cover("late")
		pass(10 * time.Minute)
		b.wantAccount(t, 0, Account{Produced: 3, Sent: 1, Queued: 2})
		if n := len(to.attempts); n < 40 || n > 130 {
			t.Errorf("%d attempts in ten minutes", n)
		}
		to.answers(nil)
		pass(2 * maxSendBackoff)

		b.wantAccount(t, 0, Account{Produced: 3, Sent: 3, Available: true})
		gaps := b.ledger.Gaps()
		want := coverage.Cause{Reason: coverage.ExportFailing, Message: "sink siem: connection refused"}
		if len(gaps) != 3 || !gaps[0].Start.Equal(began) || slices.ContainsFunc(gaps, func(g coverage.Gap) bool { return g.Cause != want || g.End.IsZero() }) {
			t.Errorf("gaps %v, want a closed one from %v for each subject", gaps, began)
		}
	})
}

func TestRetryAfter(t *testing.T) {
	for asked, want := range map[time.Duration]time.Duration{90 * time.Second: 90 * time.Second, 1000 * time.Hour: maxThrottle} {
		synctest.Test(t, func(t *testing.T) {
			to := &receiver{answer: failing(ThrottledError{Err: errDown, After: asked})}
			b := start(Sink{Destination: to, QueueSize: 10})
			defer b.stop()
			b.flood("p", "/x", 1)
			pass(time.Second)
			to.answers(nil)
			b.flood("p", "/x", 1)
			pass(time.Hour)
			if len(to.attempts) != 2 || to.attempts[1].Sub(to.attempts[0]) != want {
				t.Errorf("asked to wait %v, it tried at %v", asked, to.attempts)
			}
		})
	}
}

func TestRefusedRecordIsFoundAndDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Every other request fails, so the search for the record must not start over each time.
		var calls int
		to := &receiver{answer: func(ctx context.Context, records []*finding.Record) error {
			err := refusing("/bad")(ctx, records)
			if err == nil {
				if calls++; calls%2 == 0 {
					return errDown
				}
			}
			return err
		}}
		b := start(spooled(to, t.TempDir()))
		defer b.stop()
		b.flood("p", "/x", 20)
		b.Publish(violation("p", "/bad"))
		b.flood("p", "/x", 20)
		pass(45 * time.Second)
		b.wantAccount(t, 0, Account{Produced: 41, Sent: 40, Dropped: 1})
		if len(to.records()) != 40 || b.ledger.State("b", coverage.Open) != coverage.Degraded {
			t.Errorf("%d records arrived, with the gaps %v", len(to.records()), b.ledger.Gaps())
		}
		pass(faultMemory + tick)
		b.wantAccount(t, 0, Account{Produced: 41, Sent: 40, Dropped: 1, Available: true})
	})
}

func TestOutageAcrossRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &receiver{answer: failing(errDown)}
		sink := spooled(to, t.TempDir())
		b := start(sink)
		for range 30 {
			b.flood("p", "/x", 200)
			pass(time.Second)
		}
		b.stop()
		before := b.Accounts()[0]
		if before.Produced != 6000 || before.Queued < 1000 || before.Dropped < 1000 || before.Queued+before.Dropped != 6000 {
			t.Fatalf("after overflowing the spool: %+v", before)
		}

		b = start(sink)
		defer b.stop()
		pass(30 * time.Second)
		b.wantAccount(t, 0, Account{Produced: before.Queued, Queued: before.Queued})
		to.answers(nil)
		pass(2 * maxSendBackoff)
		b.wantAccount(t, 0, Account{Produced: before.Queued, Sent: before.Queued, Available: true})
		got := to.records()
		if uint64(len(got)) != before.Queued || !slices.IsSortedFunc(got, func(a, b finding.Record) int { return strings.Compare(a.ID, b.ID) }) {
			t.Errorf("%d of %d arrived, or not in order", len(got), before.Queued)
		}
	})
}

func TestBrokenSpoolStillDelivers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		obstacle := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(obstacle, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		b := start(spooled(&receiver{}, obstacle+"/siem"))
		defer b.stop()
		b.flood("p", "/x", 3)
		pass(3 * time.Second)
		b.wantAccount(t, 0, Account{Produced: 3, Sent: 3})
		if gaps := b.ledger.Gaps(); len(gaps) != 2 || !strings.Contains(gaps[0].Cause.Message, "not a directory") {
			t.Errorf("gaps: %v", gaps)
		}
		if err := os.Remove(obstacle); err != nil {
			t.Fatal(err)
		}
		pass(3 * time.Second)
		b.wantAccount(t, 0, Account{Produced: 3, Sent: 3, Available: true})
	})
}

// The sample was left by an earlier release, and must never be changed.
func TestSpoolVersion1(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to, dir := &receiver{}, t.TempDir()
		if err := os.CopyFS(dir, os.DirFS("testdata/spool-v1")); err != nil {
			t.Fatal(err)
		}
		b := start(spooled(to, dir))
		b.stop()
		b.wantAccount(t, 0, Account{Produced: 3, Sent: 3, Available: true})

		var want []string
		for _, name := range []string{"0000000000000009-2.v1", "000000000000000a-1.v1"} {
			content, err := os.ReadFile("testdata/spool-v1/" + name)
			if err != nil {
				t.Fatal(err)
			}
			for line := range strings.Lines(string(content)) {
				want = append(want, strings.TrimSpace(line[9:]))
			}
		}
		var got []string
		for _, r := range to.records() {
			got = append(got, string(r.JSON()))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestDamagedSpoolIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS("testdata/spool-v1")); err != nil {
			t.Fatal(err)
		}
		if err := os.Truncate(dir+"/0000000000000009-2.v1", 50); err != nil {
			t.Fatal(err)
		}
		b := start(spooled(&receiver{}, dir))
		defer b.stop()
		pass(tick)
		b.wantAccount(t, 0, Account{Produced: 3, Sent: 1, Dropped: 2})
	})
}

// Most repeats stay in the kernel. These are the ones that do not, as of an exec or beyond a subject's budget.
func TestARepeatAllocatesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(Sink{Destination: &receiver{}, QueueSize: 10})
		defer b.stop()
		deliver := new(screen.Screen).Before(func(v finding.Violation) bool {
			b.Publish(v)
			return true
		}, nil)
		v := violation("p", "/bin/python", "python", "a.py")
		deliver(v)
		deliver(v)
		pass(0)
		if n := testing.AllocsPerRun(100, func() { deliver(v) }); n != 0 {
			t.Errorf("a repeat makes %v allocations", n)
		}
	})
}

func BenchmarkPublish(b *testing.B) {
	for name, limit := range map[string]Limit{"plain": {}, "limited": {1000, time.Hour}} {
		b.Run(name, func(b *testing.B) {
			bench := start(Sink{Destination: &receiver{answer: stalling}, QueueSize: 1000, Limit: limit})
			defer bench.stop()
			for b.Loop() {
				bench.flood("p", "/var/lib/app", 1)
			}
		})
	}
}
