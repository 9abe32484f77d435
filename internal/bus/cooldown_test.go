package bus

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/finding"
)

func detection(target string, cooldown time.Duration, args ...string) finding.Violation {
	v := violation("r", target, args...)
	v.Verdicts[0].Action = finding.Reported
	v.Verdicts[0].Detection = &finding.Detection{Severity: v1alpha1.SeverityHigh, MITRE: []string{"T1005"}, Message: "of \xff" + target, Cooldown: cooldown}
	return v
}

func TestCooldown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &receiver{}
		b := start(Sink{Destination: to, QueueSize: 100})
		var want []string
		expect := func(when string, more ...string) {
			t.Helper()
			pass(0)
			var got []string
			for _, r := range to.records() {
				got = append(got, fmt.Sprint(r.Pod, r.Target, " ", r.Count))
			}
			if want = append(want, more...); !cmp.Equal(got, want) {
				t.Fatalf("%s: got %q, want %q", when, got, want)
			}
		}

		for i := range 50 {
			b.Publish(detection("/noisy", time.Minute, fmt.Sprint("program", i)))
			pass(time.Second)
		}
		other := detection("/noisy", time.Minute)
		other.Subject = "b"
		b.Publish(other)
		b.Publish(detection("/rare", time.Minute))
		expect("within the cooldown", "a/noisy 1", "b/noisy 1", "a/rare 1")
		pass(11 * time.Second)
		b.Publish(detection("/noisy", time.Minute))
		expect("after it", "a/noisy 49")
		pass(3 * time.Minute)
		expect("after a second one", "a/noisy 1")
		for range 3 {
			b.Publish(detection("/noisy", time.Minute))
		}
		expect("after a quiet one", "a/noisy 1")
		b.stop()
		expect("at the end", "a/noisy 2")

		if r := to.records()[3]; r.Kind != finding.KindDetection || r.Severity != v1alpha1.SeverityHigh || r.MITRE[0] != "T1005" ||
			r.Message != `"of \xff/noisy"` || r.Last.Sub(r.First) != 48*time.Second || r.Fingerprint != to.records()[0].Fingerprint {
			t.Errorf("the sum is %+v", r)
		}
	})
}

func TestCooldownBeyondItsBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const targets = maxCooling + 10
		to := &receiver{}
		b := start(Sink{Destination: to, QueueSize: 3 * targets})
		for i := range 3 * targets {
			b.Publish(detection(fmt.Sprint("/", i%targets), time.Hour))
		}
		pass(2 * time.Second)
		if got := len(to.records()); got != targets+10 {
			t.Errorf("got %d records, want each first one, and the sums of those that found no room", got)
		}
		b.stop()
		var total uint64
		for _, r := range to.records() {
			total += r.Count
		}
		if total != 3*targets {
			t.Errorf("the counts add up to %d of %d", total, 3*targets)
		}
	})
}

func TestARuleIsNoRepeatOfAPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &receiver{}
		b := start(Sink{Destination: to, QueueSize: 10})
		defer b.stop()
		namesake := violation("r", "/a")
		namesake.Verdicts[0].Action = finding.Reported
		b.Publish(namesake)
		b.Publish(detection("/a", 0))
		pass(0)
		if got := to.records(); len(got) != 2 || got[0].Fingerprint == got[1].Fingerprint {
			t.Errorf("got %+v", got)
		}
	})
}
