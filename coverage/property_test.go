package coverage_test

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/sightline-runtime/sightline/coverage"
)

// TestMain fixes rapid's defaults. On the command line, -rapid.seed=0 asks for a random seed.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"rapid.seed": "1", "rapid.checks": "400", "rapid.steps": "60", "rapid.nofailfile": "true",
	} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m)
}

// world feeds the same inputs to the model, to a ledger that is read after each, and to a ledger
// that is read only at the end.
type world struct {
	// These are of the last check.
	revision uint64
	statuses []coverage.Status
	gaps     []coverage.Gap

	model              *model
	watched, unwatched *coverage.Ledger
}

func TestLedgerKeepsItsPromiseForAnyInputs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{model: newModel(twoSources())}
		opts := coverage.Options{Now: func() time.Time { return second(w.model.clock) }}
		w.watched, w.unwatched = coverage.New(opts), coverage.New(opts)
		t.Repeat(map[string]func(*rapid.T){
			"":        w.check,
			"advance": w.advance, "wait": w.advance, "round": w.round, "prove": w.prove, "fail": w.fail,
			"expect": w.expect, "start": w.start, "confirm": w.confirm, "raise": w.raise,
			"record": w.record, "rarely": w.rarely, "mend": w.mend,
		})
		if diff := cmp.Diff(w.watched.Gaps(), w.unwatched.Gaps()); diff != "" {
			t.Fatalf("reading the ledger changed its gaps (-watched +unwatched):\n%s", diff)
		}
		if diff := cmp.Diff(w.watched.Status(), w.unwatched.Status()); diff != "" {
			t.Fatalf("reading the ledger changed its status (-watched +unwatched):\n%s", diff)
		}
	})
}

func twoSources() []coverage.Source {
	return []coverage.Source{coverage.OpenExecObserve, coverage.ExecTrace}
}

func someKeys() []coverage.Key {
	return []coverage.Key{
		{Subject: "a", Behavior: coverage.Exec, Kind: coverage.Observation},
		{Subject: "a", Behavior: coverage.Exec, Kind: coverage.Enforcement},
		{Subject: "b", Behavior: coverage.Open, Kind: coverage.Observation},
	}
}

func someReasons() []coverage.Reason {
	return []coverage.Reason{
		coverage.ReaderFailed, coverage.CanaryMissed, coverage.DependencyUnavailable,
		coverage.EventsDropped, coverage.AgentDown, coverage.AttachedLate,
	}
}

func pick[T coverage.Key | coverage.Source | coverage.Reason | int](t *rapid.T, label string, from []T) T {
	return rapid.SampledFrom(from).Draw(t, label)
}

// when is mostly the present, but also the past and the future.
func (w *world) when(t *rapid.T) int {
	return w.model.clock + pick(t, "offset", []int{0, 0, 0, -1, -3, -15, -16, -30, 1, 20})
}

func (w *world) both(input func(*coverage.Ledger)) {
	input(w.watched)
	input(w.unwatched)
}

func (w *world) advance(t *rapid.T) {
	w.model.advance(pick(t, "seconds", []int{1, 1, 2, 5, 5, 15, 16, 40}))
}

// round is what a healthy engine does, without which few keys would ever be Covered.
func (w *world) round(*rapid.T) {
	at := w.model.clock
	for _, s := range twoSources() {
		w.model.prove(s, at)
		w.both(func(l *coverage.Ledger) { l.Prove(s, "lsm", second(at)) })
	}
	for _, k := range someKeys() {
		w.model.confirm(k, at)
		w.both(func(l *coverage.Ledger) { l.Confirm(k, second(at)) })
	}
}

func (w *world) prove(t *rapid.T) {
	s, at := pick(t, "source", twoSources()), w.when(t)
	w.model.prove(s, at)
	w.both(func(l *coverage.Ledger) { l.Prove(s, "lsm", second(at)) })
}

func (w *world) fail(t *rapid.T) {
	s, r := pick(t, "source", twoSources()), pick(t, "reason", someReasons())
	w.model.fail(s, r)
	w.both(func(l *coverage.Ledger) { l.Fail(s, coverage.PhaseRead, cause(r)) })
}

func (w *world) expect(t *rapid.T) {
	k, needs := pick(t, "key", someKeys()), rapid.SliceOfN(rapid.SampledFrom(twoSources()), 0, 3).Draw(t, "needs")
	w.model.expect(k, needs)
	w.both(func(l *coverage.Ledger) { l.Expect(k, needs...) })
}

func (w *world) start(t *rapid.T) {
	subject, at := pick(t, "key", someKeys()).Subject, w.when(t)
	w.model.start(subject, at)
	w.both(func(l *coverage.Ledger) { l.Start(subject, second(at)) })
}

func (w *world) confirm(t *rapid.T) {
	k, at := pick(t, "key", someKeys()), w.when(t)
	w.model.confirm(k, at)
	w.both(func(l *coverage.Ledger) { l.Confirm(k, second(at)) })
}

func (w *world) raise(t *rapid.T) {
	k, r := pick(t, "key", someKeys()), pick(t, "reason", someReasons())
	since, dated := never, time.Time{}
	if rapid.Bool().Draw(t, "dated") {
		since = w.when(t)
		dated = second(since)
	}
	w.model.raise(k, r, since)
	w.both(func(l *coverage.Ledger) { l.Raise(k, cause(r), dated) })
}

// mend resolves all but one reason on every key.
func (w *world) mend(t *rapid.T) {
	spared := pick(t, "spared", someReasons())
	for _, k := range someKeys() {
		for _, r := range someReasons() {
			if r != spared {
				w.model.resolve(k, r)
				w.both(func(l *coverage.Ledger) { l.Resolve(k, r) })
			}
		}
	}
}

func (w *world) record(t *rapid.T) {
	k, r, start, end := pick(t, "key", someKeys()), pick(t, "reason", someReasons()), w.when(t), w.when(t)
	w.model.record(k, start, end)
	w.both(func(l *coverage.Ledger) { l.Record(k, cause(r), second(start), second(end)) })
}

// rarely holds the inputs that would leave little to check if they came often.
func (w *world) rarely(t *rapid.T) {
	subject := pick(t, "key", someKeys()).Subject
	switch rapid.SampledFrom([]string{"stop", "forget", "rewind"}).Draw(t, "input") {
	case "stop":
		at := w.when(t)
		w.model.stop(subject, at)
		w.both(func(l *coverage.Ledger) { l.Stop(subject, second(at)) })
	case "forget":
		w.model.forget(subject)
		w.both(func(l *coverage.Ledger) { l.Forget(subject) })
	case "rewind":
		// A ledger can only notice a step between two of its own readings.
		w.unwatched.Retry(coverage.ExecTrace)
		w.model.rewind(pick(t, "seconds", []int{1, 10}))
		w.unwatched.Retry(coverage.ExecTrace)
	}
}

func (w *world) check(t *rapid.T) {
	revision, statuses, gaps := w.watched.Revision(), w.watched.Status(), w.watched.Gaps()
	if diff := cmp.Diff(w.statuses, statuses) + cmp.Diff(w.gaps, gaps); diff != "" && revision == w.revision {
		t.Fatalf("the revision is still %d after:\n%s", revision, diff)
	}
	w.revision, w.statuses, w.gaps = revision, statuses, gaps
	if len(statuses) != len(w.model.keys) {
		t.Fatalf("%d keys, want %d", len(statuses), len(w.model.keys))
	}
	if !slices.IsSortedFunc(gaps, func(a, b coverage.Gap) int { return a.Start.Compare(b.Start) }) {
		t.Fatalf("gaps are not sorted: %v", show(gaps))
	}
	for _, s := range statuses {
		own := slices.DeleteFunc(slices.Clone(gaps), func(g coverage.Gap) bool { return g.Key != s.Key })
		w.checkState(t, s, own)
		w.checkIntervals(t, s.Key, own)
		checkPairs(t, own)
		for _, owed := range w.model.owed(s.Key) {
			instant := second(owed).Add(time.Second / 2)
			if !slices.ContainsFunc(own, func(g coverage.Gap) bool { return g.Start.Before(instant) && end(g).After(instant) }) {
				t.Fatalf("%v was not covered in second %d, which is in none of %v", s.Key, owed, show(own))
			}
		}
	}
}

func (w *world) checkState(t *rapid.T, s coverage.Status, gaps []coverage.Gap) {
	if want := w.model.covered(s.Key); (s.State == coverage.Covered) != want {
		t.Fatalf("%v is %s, but the model says covered=%t", s.Key, s.State, want)
	}
	if s.State == coverage.Covered && len(s.Open) > 0 {
		t.Fatalf("%v is Covered during %v", s.Key, show(s.Open))
	}
	if s.Worst == coverage.Covered && (len(gaps) > 0 || w.model.keys[s.Key].confirmed == never) {
		t.Fatalf("%v was Covered throughout, without an audit or in spite of %v", s.Key, show(gaps))
	}
	for _, g := range gaps {
		if coverage.Worst(s.Worst, g.Cause.Reason.State()) != s.Worst {
			t.Fatalf("%v was at worst %s, in spite of %v", s.Key, s.Worst, show(gaps))
		}
	}
}

func (w *world) checkIntervals(t *rapid.T, k coverage.Key, gaps []coverage.Gap) {
	sub, now := w.model.subjects[k.Subject], second(w.model.now)
	for _, g := range gaps {
		switch {
		case end(g).Before(g.Start):
			t.Fatalf("a gap of %v runs backwards: %v", k, show(gaps))
		case g.Start.After(now) || g.End.After(now):
			t.Fatalf("a gap of %v is in the future: %v", k, show(gaps))
		case sub.started != never && g.Start.Before(second(sub.started)):
			t.Fatalf("a gap of %v precedes its start at %d: %v", k, sub.started, show(gaps))
		case sub.stopped != never && g.End.IsZero():
			t.Fatalf("a gap of %v outlives it: %v", k, show(gaps))
		}
	}
}

// checkPairs checks that gaps are coalesced and folded.
func checkPairs(t *rapid.T, gaps []coverage.Gap) {
	symptoms := []coverage.Reason{coverage.ReportStale, coverage.AttachedLate, coverage.DependencyUnavailable}
	for i, a := range gaps {
		for j, b := range gaps {
			ra, rb := a.Cause.Reason, b.Cause.Reason
			if i < j && ra == rb && !end(a).Before(b.Start) {
				t.Fatalf("%s gaps are not coalesced: %v", ra, show(gaps))
			}
			overlap := a.Start.Before(end(b)) && b.Start.Before(end(a)) && a.Start.Before(end(a))
			if overlap && ra.State() == coverage.Blind && !slices.Contains(symptoms, ra) && slices.Contains(symptoms, rb) {
				t.Fatalf("%s is not folded under %s: %v", rb, ra, show(gaps))
			}
		}
	}
}

// end returns when g ends, which for an open gap is later than anything in a test.
func end(g coverage.Gap) time.Time {
	if g.End.IsZero() {
		return second(1 << 30)
	}
	return g.End
}
