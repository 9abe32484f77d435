package bus

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sightline-runtime/sightline/internal/finding"
)

// TestMain makes rapid repeatable. On the command line, -rapid.seed=0 asks for a random seed.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// The books balance at every step, and over all runs they agree with what was published and what
// the receiver has.
func TestAccountsBalance(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			to := &receiver{}
			sink := Sink{Destination: to, QueueSize: rapid.IntRange(1, 40).Draw(t, "queue"), Linger: 200 * time.Millisecond}
			if rapid.Bool().Draw(t, "limited") {
				sink.Limit = Limit{rapid.IntRange(1, 30).Draw(t, "limit"), 3 * time.Second}
			}
			if rapid.Bool().Draw(t, "spooled") {
				dir, err := os.MkdirTemp(parent, "") //nolint:usetesting // rapid has no TempDir
				if err != nil {
					t.Fatal(err)
				}
				sink.SpoolDir, sink.SpoolSize = dir, rapid.Int64Range(1, 8).Draw(t, "blocks")<<12
			}

			b := start(sink)
			defer func() { b.stop() }()
			var published uint64
			var total Account
			restart := func() {
				b.stop()
				b.balance(t)
				ended, serial := b.Accounts()[0], b.serial
				total.Produced += ended.Produced - ended.Queued
				total.Sent, total.Suppressed = total.Sent+ended.Sent, total.Suppressed+ended.Suppressed
				total.Dropped += ended.Dropped

				b = start(sink)
				if b.serial = serial; b.Accounts()[0].Produced != ended.Queued {
					t.Fatalf("one run left %+v, and the next found %+v", ended, b.Accounts()[0])
				}
			}
			answers := []func(context.Context, []*finding.Record) error{nil, failing(errDown), stalling, refusing("/x/3"), failing(ThrottledError{errDown, time.Minute})}
			for range rapid.IntRange(1, 15).Draw(t, "steps") {
				switch rapid.IntRange(0, 5).Draw(t, "step") {
				case 0, 1, 2:
					count := rapid.IntRange(1, 50).Draw(t, "count")
					b.flood(rapid.SampledFrom([]string{"p", "q"}).Draw(t, "policy"), "/x", count)
					published += uint64(count)
				case 3:
					to.answers(answers[rapid.IntRange(0, len(answers)-1).Draw(t, "answer")])
				default:
					restart()
				}
				b.balance(t)
				pass(time.Duration(rapid.IntRange(0, 5000).Draw(t, "milliseconds")) * time.Millisecond)
				b.balance(t)
			}
			to.answers(nil)
			pass(2 * time.Minute)
			if a := b.Accounts()[0]; a.Queued > 0 {
				t.Fatalf("a healthy receiver is owed %+v", a)
			}
			restart()

			checkTotals(t, total, published, to.records())
		})
	})
}

func checkTotals(t *rapid.T, total Account, published uint64, arrived []finding.Record) {
	ids := map[string]bool{}
	var notices, noticed uint64
	for _, r := range arrived {
		if ids[r.ID] = true; r.Kind == finding.KindSuppression {
			notices, noticed = notices+1, noticed+r.Count
		}
	}
	if uint64(len(ids)) != total.Sent || total.Produced < published+notices || noticed > total.Suppressed {
		t.Fatalf("%d were published and %d arrived, with %d notices of %d; the books say %+v", published, len(ids), notices, noticed, total)
	}
	// A notice is produced too, and may be dropped.
	if (total.Dropped == 0 || total.Suppressed == 0) && (total.Produced != published+notices || noticed != total.Suppressed) {
		t.Fatalf("%d were published, with %d notices of %d; the books say %+v", published, notices, noticed, total)
	}
}
