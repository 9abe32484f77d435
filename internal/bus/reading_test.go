package bus

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
)

// flows publishes some of a subject, which all differ.
func (b *bench) flows(subject string, count int) {
	for range count {
		b.serial++
		v := violation(string(coverage.NetworkFlows), fmt.Sprint("192.0.2.1:", b.serial))
		v.Subject, v.Behavior, v.Reading = subject, coverage.Flow, &finding.Reading{}
		b.Publish(v)
	}
}

func startSensing(sinks ...Sink) *bench {
	b := start(sinks...)
	key := coverage.Key{Subject: "a", Behavior: coverage.Flow, Kind: coverage.Observation}
	b.ledger.Expect(key)
	b.ledger.Confirm(key, time.Now())
	return b
}

func (b *bench) wantCovered(t *testing.T, open, flow bool) {
	t.Helper()
	for behavior, want := range map[coverage.Behavior]bool{coverage.Open: open, coverage.Flow: flow} {
		if got := b.ledger.State("a", behavior); (got == coverage.Covered) != want {
			t.Errorf("%s is %s", behavior, got)
		}
	}
}

func (r *receiver) count(kind finding.Kind) (n int) {
	for _, record := range r.records() {
		if record.Kind == kind {
			n++
		}
	}
	return n
}

func TestASinkCarriesAndAnswersForItsOwnKinds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pager, lake receiver
		b := startSensing(
			Sink{Name: "pager", Destination: &pager, QueueSize: 10, Kinds: []finding.Kind{finding.KindViolation}},
			Sink{Name: "lake", Destination: &lake, QueueSize: 10, Kinds: []finding.Kind{finding.KindFlow}})
		defer b.stop()
		for _, broken := range []*receiver{&lake, &pager} {
			broken.answers(failing(errDown))
			b.flows("a", 2)
			b.flood("p", "/etc", 1)
			pass(5 * time.Second)
			b.wantCovered(t, broken != &pager, broken != &lake)
			broken.answers(nil)
			pass(time.Minute)
		}
		b.wantCovered(t, true, true)
		b.wantAccount(t, 0, Account{Produced: 2, Sent: 2, Available: true})
		b.wantAccount(t, 1, Account{Produced: 4, Sent: 4, Available: true})
	})
}

func TestFlowsLeaveHalfOfTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r receiver
		b := startSensing(Sink{Name: "siem", Destination: &r, QueueSize: 100})
		defer b.stop()
		r.answers(failing(errDown))
		b.flows("a", 1000)
		b.flows("gone", 1)
		b.flood("p", "/etc", 50)
		r.answers(nil)
		pass(5 * time.Second)
		b.wantAccount(t, 0, Account{Produced: 1051, Sent: 100, Dropped: 951})
		if got := r.count(finding.KindViolation); got != 50 {
			t.Errorf("%d violations arrived", got)
		}
		b.wantCovered(t, true, false)
	})
}

func TestFlowsLeaveHalfOfTheSpool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r receiver
		sink := Sink{Name: "siem", Destination: &r, QueueSize: 100, SpoolDir: t.TempDir(), SpoolSize: 256 << 10}
		r.answers(failing(errDown))
		b := startSensing(sink)
		for range 100 {
			b.flows("a", 10)
			pass(time.Second)
		}
		b.flood("p", "/etc", 50)
		b.stop()

		r.answers(nil)
		b = start(sink)
		defer b.stop()
		pass(time.Minute)
		if violations, flows := r.count(finding.KindViolation), r.count(finding.KindFlow); violations != 50 || flows == 0 {
			t.Errorf("%d violations and %d flows outlasted the restart", violations, flows)
		}
	})
}

func TestFlowsDoNotUseUpTheRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r receiver
		b := startSensing(Sink{Name: "siem", Destination: &r, QueueSize: 1000, Limit: Limit{Findings: 100, Window: 10 * time.Second}})
		defer b.stop()
		b.flows("a", 5000)
		b.flood("p", "/etc", 40)
		b.flows("a", 5000)
		pass(15 * time.Second)
		if violations, flows := r.count(finding.KindViolation), r.count(finding.KindFlow); violations != 40 || flows != 60 {
			t.Errorf("%d violations and %d flows passed", violations, flows)
		}
	})
}
