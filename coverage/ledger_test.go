package coverage_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sightline-runtime/sightline/coverage"
)

const (
	covered  = coverage.Covered
	degraded = coverage.Degraded
	blind    = coverage.Blind
	unknown  = coverage.Unknown
)

func TestKeyNeedsBothAProofAndAnAudit(t *testing.T) {
	f := expecting(t)
	f.want(observed, unknown, unknown)
	f.Confirm(observed, second(0))
	f.want(observed, unknown, unknown)
	f.Prove(src, "lsm", second(0))
	f.want(observed, covered, covered)
	f.want(enforced, unknown, unknown)
}

func TestHealthyRunHasNoGap(t *testing.T) {
	f := expecting(t)
	f.at(1).fail(coverage.CanaryMissed) // the first backend does not work, and the second does
	f.round(2)
	f.at(3).Start(subject, second(3))
	for s := 5; s <= 100; s += 5 {
		f.round(s)
	}
	f.want(observed, covered, covered)
	f.Stop(subject, second(99))
	f.at(500).want(observed, unknown, covered)
}

func TestStartWithoutEvidenceIsLate(t *testing.T) {
	f := expecting(t)
	f.at(1).Start(subject, second(-5))
	f.want(observed, blind, blind, "AttachedLate -5..")
	f.at(2).Prove(src, "lsm", second(2))
	f.at(30).Confirm(observed, second(30)) // by now the proof is stale
	f.round(31)
	f.want(observed, covered, blind, "AttachedLate -5..31")
}

func TestStartDatedBeforeTheEvidenceIsLate(t *testing.T) {
	f := expecting(t)
	f.round(4)
	f.at(6).Start(subject, second(1))
	f.want(observed, covered, blind, "AttachedLate 1..4")
}

func TestStartClipsACauseAndFoldsLatenessUnderIt(t *testing.T) {
	f := expecting(t)
	f.fail(coverage.PermissionDenied)
	f.at(3).Start(subject, second(3))
	f.want(enforced, blind, blind, "PermissionDenied 3..")
	f.at(8).Prove(src, "lsm", second(8))
	f.round(9)
	f.want(enforced, covered, blind, "PermissionDenied 3..8", "AttachedLate 8..9")
}

func TestKeyOfARunningSubjectBeginsWhenExpected(t *testing.T) {
	f := running(t)
	exec := coverage.Key{Subject: subject, Behavior: coverage.Exec, Kind: coverage.Observation}
	f.at(7).Expect(exec, src)
	f.at(8).Confirm(exec, second(8))
	f.want(exec, covered, blind, "AttachedLate 7..8")
}

func TestExpectReplacesNeeds(t *testing.T) {
	f := running(t)
	f.at(1).Fail(coverage.ExecTrace, coverage.PhaseInit, cause(coverage.InitFailed))
	f.at(2).Expect(observed, src, coverage.ExecTrace)
	f.at(4).Expect(observed, src)
	f.want(observed, covered, blind, "InitFailed 2..4")
}

func TestFreezeIsRecordedThoughNobodyLooked(t *testing.T) {
	f := running(t)
	f.round(5)
	f.round(60)
	f.want(observed, covered, unknown, "ReportStale 5..60")
}

func TestFreezeUntilTheEndIsRecorded(t *testing.T) {
	f := running(t)
	f.at(60).Stop(subject, second(10))
	f.want(observed, unknown, unknown, "ReportStale 0..10")
}

func TestFreezeAfterTheEndIsNoGap(t *testing.T) {
	f := running(t)
	f.round(11)
	f.at(60).Stop(subject, second(10))
	f.want(observed, unknown, covered)
}

func TestFreshnessIsAnOption(t *testing.T) {
	now := second(0)
	l := coverage.New(coverage.Options{Now: func() time.Time { return now }, Freshness: time.Second})
	l.Prove(src, "lsm", now)
	for _, want := range []coverage.State{covered, unknown} {
		now = now.Add(time.Second)
		if got := l.Sources()[0].State; got != want {
			t.Errorf("at %v the source is %s, want %s", now, got, want)
		}
	}
}

func TestRaiseStartsAtTheLastAudit(t *testing.T) {
	f := running(t)
	f.round(5)
	f.at(10).Raise(enforced, cause(coverage.AttachFailed), time.Time{})
	f.round(11)
	f.Raise(enforced, coverage.Cause{Reason: coverage.AttachFailed, Message: "newer"}, time.Time{})
	f.Raise(observed, cause(coverage.RuleError), second(8))
	f.want(enforced, blind, blind, "AttachFailed 5..")
	f.want(observed, degraded, degraded, "RuleError 8..")
	f.at(12).Resolve(enforced, coverage.AttachFailed)
	f.want(enforced, covered, blind, "AttachFailed 5..12")

	if got := f.gaps(enforced)[0].Cause.Message; got != "newer" {
		t.Errorf("message = %q, want the newer one", got)
	}
	want := map[coverage.AttachFailure]uint64{{Behavior: coverage.Open, Reason: coverage.AttachFailed}: 2}
	f.Forget(subject)
	if diff := cmp.Diff(want, f.AttachFailures()); diff != "" {
		t.Errorf("attach failures (-want +got):\n%s", diff)
	}
}

func TestRecordedGapShowsUntilALaterAudit(t *testing.T) {
	f := running(t)
	dropped := cause(coverage.EventsDropped)
	f.at(6).Record(observed, dropped, second(1), second(2))
	f.Record(observed, dropped, second(4), second(5))
	f.Record(observed, dropped, second(5), second(6))
	f.round(6)
	f.want(observed, degraded, degraded, "EventsDropped 1..2", "EventsDropped 4..6")
	if got := show(f.status(observed).Open); !slices.Equal(got, []string{"EventsDropped 4..6"}) {
		t.Errorf("open gaps = %q, want the last recorded one", got)
	}
	f.round(7)
	f.want(observed, covered, degraded, "EventsDropped 1..2", "EventsDropped 4..6")
}

func TestRecordWithZeroTimesRunsFromTheLastAuditToNow(t *testing.T) {
	f := running(t)
	f.round(5)
	f.at(7).Record(observed, cause(coverage.UnobservedRoute), time.Time{}, time.Time{})
	f.want(observed, degraded, degraded, "UnobservedRoute 5..7")
}

func TestSubjectThatNeverStartedKeepsItsCause(t *testing.T) {
	f := expecting(t)
	f.at(1).fail(coverage.KernelUnsupported)
	f.at(2).Stop(subject, second(2))
	f.want(enforced, unknown, blind, "KernelUnsupported 0..2")
}

func TestNothingChangesAStoppedSubject(t *testing.T) {
	f := running(t)
	f.at(1).Raise(observed, cause(coverage.RuleError), second(1))
	f.at(3).Stop(subject, second(2))
	statuses, gaps := f.Status(), f.Gaps()

	f.at(4).fail(coverage.CanaryMissed)
	f.Expect(coverage.Key{Subject: subject, Behavior: coverage.DNS, Kind: coverage.Observation})
	f.Start(subject, second(4))
	f.Raise(observed, cause(coverage.AttachFailed), second(0))
	f.Record(observed, cause(coverage.EventsDropped), second(0), second(1))
	f.round(90)
	f.Stop(subject, second(90))
	if diff := cmp.Diff(statuses, f.Status()) + cmp.Diff(gaps, f.Gaps()); diff != "" {
		t.Errorf("a stopped subject changed (-before +after):\n%s", diff)
	}
}

func TestLateInputDoesNotReviveAForgottenSubject(t *testing.T) {
	f := running(t)
	f.Forget(subject)
	f.round(1)
	f.Raise(observed, cause(coverage.AttachFailed), second(1))
	f.Stop(subject, second(1))
	if statuses := f.Status(); len(statuses) > 0 {
		t.Errorf("status = %v, want none", statuses)
	}
}

func TestHistoryIsCappedByWidening(t *testing.T) {
	const drops = 1000
	f := running(t)
	f.at(1).Record(observed, cause(coverage.UnobservedRoute), second(0), second(1))
	for i := 1; i <= drops; i++ {
		f.round(3*i + 1)
		f.Record(observed, cause(coverage.EventsDropped), second(3*i), second(3*i+1))
	}
	gaps := f.gaps(observed)
	if len(gaps) != 64 || show(gaps)[0] != "UnobservedRoute 0..1" {
		t.Fatalf("gaps = %q, want 64 with the rare one untouched", show(gaps))
	}
	for i := 1; i <= drops; i++ {
		holds := func(g coverage.Gap) bool { return !g.Start.After(second(3*i)) && !g.End.Before(second(3*i+1)) }
		if !slices.ContainsFunc(gaps, holds) {
			t.Fatalf("the gap at %d vanished", 3*i)
		}
	}
}

func TestConcurrentUseLosesNothing(t *testing.T) {
	const workers, rounds = 4, 50
	l := coverage.New(coverage.Options{Freshness: time.Hour})
	var group sync.WaitGroup
	for w := range workers {
		group.Go(func() {
			k := coverage.Key{Subject: fmt.Sprint(w), Behavior: coverage.Open, Kind: coverage.Observation}
			l.Expect(k, src)
			l.Start(k.Subject, time.Now())
			for range rounds {
				l.Raise(k, cause(coverage.AttachFailed), time.Time{})
				l.Prove(src, "lsm", time.Now())
				l.Confirm(k, time.Now())
				l.Count(src, coverage.Events{Observed: 1})
				l.Resolve(k, coverage.AttachFailed)
				if s := l.Status(); !slices.ContainsFunc(s, func(s coverage.Status) bool { return s.Key == k && s.State == covered }) {
					t.Errorf("%v is not Covered in %v", k, s)
				}
			}
		})
	}
	group.Wait()
	if got := l.Sources()[0].Events.Observed; got != workers*rounds {
		t.Errorf("observed = %d, want %d", got, workers*rounds)
	}
}

func BenchmarkConfirm(b *testing.B) {
	for _, keys := range []int{1, 10_000} {
		b.Run(fmt.Sprint(keys, " keys"), func(b *testing.B) {
			now := second(0)
			l := coverage.New(coverage.Options{Now: func() time.Time { return now }})
			l.Prove(src, "lsm", now)
			k := observed
			for i := range keys {
				k.Subject = fmt.Sprint(i)
				l.Expect(k, src)
			}
			for b.Loop() {
				l.Confirm(k, now)
			}
		})
	}
}

func TestWithdrawnKeyHandsBackItsGapsAndStartsAfresh(t *testing.T) {
	f := running(t)
	f.at(3).Raise(enforced, cause(coverage.AttachFailed), second(1))
	if got, want := show(f.at(4).Withdraw(enforced)), []string{"AttachFailed 1..4"}; !slices.Equal(got, want) {
		t.Errorf("withdrawn gaps = %q, want %q", got, want)
	}
	if statuses := f.Status(); len(statuses) != 1 || statuses[0].Key != observed {
		t.Errorf("status = %v, want observation alone", statuses)
	}

	f.at(6).Expect(enforced, src)
	f.round(7)
	f.want(enforced, covered, blind, "AttachedLate 6..7")
	if got, want := show(f.Forget(subject)), []string{"AttachedLate 6..7"}; !slices.Equal(got, want) {
		t.Errorf("forgotten gaps = %q, want %q", got, want)
	}
}

func TestRevisionStandsStillUntilSomethingChanges(t *testing.T) {
	f := running(t)
	healthy := f.Revision()
	for s := 5; s <= 100; s += 5 {
		if f.round(s); f.Revision() != healthy {
			t.Fatalf("a good round at second %d has changed the revision", s)
		}
	}
	if f.at(116).Revision() == healthy {
		t.Error("evidence has gone stale with no input, and the revision is the same")
	}
}
