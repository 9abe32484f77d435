package coverage_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sightline-runtime/sightline/coverage"
)

func TestFailureStartsAtTheLastProofAndHidesStaleness(t *testing.T) {
	f := running(t)
	f.round(5)
	f.at(40).want(observed, unknown, unknown, "ReportStale 5..")
	f.fail(coverage.CanaryMissed)
	f.want(observed, blind, blind, "CanaryMissed 5..")
	f.round(50)
	f.want(enforced, covered, blind, "CanaryMissed 5..50")
}

func TestCanaryOlderThanTheFailureDoesNotEndIt(t *testing.T) {
	f := running(t)
	f.at(6).fail(coverage.ReaderFailed)
	f.at(7).Prove(src, "lsm", second(5))
	f.want(observed, blind, blind, "ReaderFailed 0..")
}

func TestFailureThatChangesReasonLeavesNoHole(t *testing.T) {
	f := running(t)
	f.at(3).fail(coverage.ReaderFailed)
	f.at(4).fail(coverage.InitFailed)
	f.at(5).fail(coverage.InitFailed)
	f.want(observed, blind, blind, "ReaderFailed 0..4", "InitFailed 4..")
	f.want(enforced, blind, blind, "InitFailed 0..")
}

func TestEnforcementOutlivesTheReaderUntilItGoesStale(t *testing.T) {
	f := running(t)
	f.at(3).fail(coverage.ReaderFailed)
	f.at(15).want(enforced, covered, covered)
	f.at(16).want(enforced, unknown, unknown, "ReportStale 0..")
	f.want(observed, blind, blind, "ReaderFailed 0..")
}

func TestReaderFailureDoesNotVouchForEnforcement(t *testing.T) {
	f := running(t)
	f.at(3).fail(coverage.CanaryMissed)
	f.at(4).fail(coverage.ReaderFailed)
	f.want(enforced, blind, blind, "CanaryMissed 0..")
}

func TestKeyWaitsForBothOfItsSources(t *testing.T) {
	for reason, want := range map[coverage.Reason][]string{
		coverage.InitFailed:            {"InitFailed 0..7"},
		coverage.DependencyUnavailable: {"InitFailed 0..5", "DependencyUnavailable 5..7"},
	} {
		t.Run(string(reason), func(t *testing.T) {
			f := running(t)
			f.Prove(coverage.ExecTrace, "tracepoint", second(0))
			f.Expect(observed, src, coverage.ExecTrace)
			f.at(2).fail(coverage.InitFailed)
			f.Fail(coverage.ExecTrace, coverage.PhaseInit, cause(reason))
			f.round(5)
			f.at(7).Prove(coverage.ExecTrace, "tracepoint", second(7))
			f.want(observed, covered, blind, want...)
		})
	}
}

func TestSourcesReportStateAndCounters(t *testing.T) {
	f := expecting(t)
	f.Register("quiet")
	f.Prove(coverage.EgressObserve, "cgroup", second(0))
	f.at(20).Fail(coverage.ExecTrace, coverage.PhaseInit, cause(coverage.InitFailed))
	f.fail(coverage.ReaderFailed)
	f.Retry(src)
	f.round(21)
	f.Prove(src, "fmod-ret", second(20)) // out of order
	f.Register(src)
	for range 2 {
		f.Count(src, coverage.Events{Observed: 5, Delivered: 3, Dropped: map[coverage.DropReason]uint64{coverage.RingFull: 2}})
	}
	for _, s := range f.Sources() { // the caller owns what it is given
		clear(s.Failures)
		clear(s.Events.Dropped)
	}

	want := []coverage.SourceStatus{{
		Source: coverage.EgressObserve, State: unknown, Backend: "cgroup", LastProof: second(0),
		Cause: coverage.Cause{Reason: coverage.ReportStale, Message: "no canary of egress-observe for more than 15s"},
	}, {
		Source: coverage.ExecTrace, State: blind, Cause: cause(coverage.InitFailed),
		Failures: map[coverage.Failure]uint64{{Phase: coverage.PhaseInit, Reason: coverage.InitFailed}: 1},
	}, {
		Source: src, State: covered, Backend: "lsm", LastProof: second(21), Retries: 1,
		Failures: map[coverage.Failure]uint64{{Phase: coverage.PhaseRead, Reason: coverage.ReaderFailed}: 1},
		Events:   coverage.Events{Observed: 10, Delivered: 6, Dropped: map[coverage.DropReason]uint64{coverage.RingFull: 4}},
	}, {
		Source: "quiet", State: unknown,
	}}
	if diff := cmp.Diff(want, f.Sources(), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("sources (-want +got):\n%s", diff)
	}
}

func TestUnregisteredSourceVouchesForNothing(t *testing.T) {
	f := running(t)
	f.Count(src, coverage.Events{Observed: 3})
	f.at(2).Unregister(src)
	f.want(observed, blind, blind, "AttachedLate 0..")
	if sources := f.Sources(); len(sources) != 0 {
		t.Errorf("it is still listed: %+v", sources)
	}
	f.Register(src)
	if s := f.Sources()[0]; s.State != unknown || s.Events.Observed != 3 {
		t.Errorf("got %+v, want it Unknown and with its counters", s)
	}
}
