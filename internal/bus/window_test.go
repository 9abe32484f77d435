package bus

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/sightline-runtime/sightline/internal/finding"
)

func TestRareFindingArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &receiver{}
		b := start(Sink{Destination: to, QueueSize: 100, Limit: Limit{20, time.Minute}})
		defer b.stop()
		b.flood("noisy", "/tmp/cache", 5000)
		b.Publish(violation("quiet", "/etc/shadow"))
		b.Publish(violation("noisy", "/tmp/key"))
		b.flood("noisy", "/tmp/cache", 5000)
		pass(time.Second)
		if !to.has("/etc/shadow") {
			t.Error("another policy's finding has to wait")
		}
		b.wantAccount(t, 0, Account{Produced: 10_002, Sent: 11, Suppressed: 9982, Queued: 9, Available: true})

		pass(5 * time.Minute)
		if !to.has("/tmp/key") {
			t.Error("the finding of another value in the noisy policy was suppressed")
		}
		b.wantAccount(t, 0, Account{Produced: 10_003, Sent: 21, Suppressed: 9982, Available: true})
		notice := to.records()[20]
		if notice.Kind != finding.KindSuppression || notice.Count != 9982 || notice.Hostname != "n1" ||
			notice.Message != "the limit of 20 findings in 1m0s suppressed 9982 of noisy (open)" {
			t.Errorf("the notice is %+v", notice)
		}

		b.flood("noisy", "/tmp/cache", 20)
		b.stop()
		b.wantAccount(t, 0, Account{Produced: 10_023, Sent: 41, Suppressed: 9982, Available: true})
	})
}

// Whatever the order, a window passes exactly its allowance, and no rule that loses a finding has had
// less than an equal share of the half that is shared.
func TestWindowIsFair(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &window{Limit: Limit{Findings: rapid.IntRange(1, 60).Draw(t, "limit")}}
		offered, passed, total := map[string]int{}, map[string]int{}, 0
		for range rapid.IntRange(1, 12).Draw(t, "bursts") {
			policy := fmt.Sprint(rapid.IntRange(0, 5).Draw(t, "policy"))
			for range rapid.IntRange(1, 80).Draw(t, "length") {
				offered[policy]++
				total++
				if pass, _ := w.admit(&draft{record: finding.Record{Policy: policy, Target: fmt.Sprint("/x/", total%7)}}); pass {
					passed[policy]++
				}
			}
		}
		for _, d := range w.release() {
			passed[d.record.Policy]++
		}
		sum := 0
		for policy, n := range offered {
			if sum += passed[policy]; passed[policy] < min(n, w.Findings/2/len(offered)) {
				t.Errorf("of %v, %v passed", offered, passed)
			}
		}
		if sum != min(total, w.Findings) || int(w.suppressed) != total-sum || w.all.used != sum {
			t.Errorf("of %d, %d passed and %d were suppressed; the shares hold %d", total, sum, w.suppressed, w.all.used)
		}
	})
}
