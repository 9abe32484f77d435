package backlog

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/workload"
)

func randomGap(random *rand.Rand, namespaces int, spread time.Duration) coverage.Gap {
	subject := workload.Subject{Namespace: fmt.Sprint("n", random.IntN(namespaces)), Pod: fmt.Sprint("p", random.IntN(5)), Container: "c"}
	start := time.Unix(1e9, random.Int64N(int64(spread)))
	return coverage.Gap{
		Key: coverage.Key{
			Subject:  subject.String(),
			Behavior: []coverage.Behavior{coverage.Open, coverage.Exec}[random.IntN(2)],
			Kind:     []coverage.Kind{coverage.Observation, coverage.Enforcement}[random.IntN(2)],
		},
		Cause: coverage.Cause{Reason: []coverage.Reason{coverage.AttachedLate, coverage.AgentDown}[random.IntN(2)], Message: "why"},
		Start: start, End: start.Add(time.Duration(random.Int64N(int64(spread)))),
	}
}

// holds reports whether a reported gap has all of g, and is wider by no more than excess.
func holds(r v1alpha1.GapReport, g coverage.Gap, excess time.Duration) bool {
	subject, behaviors := workload.ParseSubject(g.Key.Subject), r.Unobserved
	if g.Key.Kind == coverage.Enforcement {
		behaviors = r.Unenforced
	}
	before, after := g.Start.Sub(r.Start.Time), r.End.Sub(g.End)
	return r.Reason == g.Cause.Reason && before >= 0 && after >= 0 && before <= excess && after <= excess &&
		(len(r.Containers) == 0 || slices.Contains(behaviors, g.Key.Behavior) && slices.ContainsFunc(r.Containers, func(c v1alpha1.ContainerRef) bool {
			return c.Namespace == subject.Namespace && (c.Pod == "" || c.Pod == subject.Pod)
		}))
}

func TestReportHasEveryGapTightlyAndNoOther(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var gaps []coverage.Gap
		for range 60 {
			gaps = append(gaps, randomGap(random, 2, time.Duration(1+seed%5)*time.Second))
		}
		reports, closed := Report(gaps)
		if len(closed) != len(gaps) {
			t.Fatalf("seed %d: %d of %d gaps are given as reported", seed, len(closed), len(gaps))
		}
		for _, g := range gaps {
			if !slices.ContainsFunc(reports, func(r v1alpha1.GapReport) bool { return holds(r, g, 4*slack+time.Microsecond) }) {
				t.Fatalf("seed %d: %+v is not in the report", seed, g)
			}
		}
		for _, r := range reports {
			for _, c := range r.Containers {
				for _, behavior := range r.Unenforced {
					key := coverage.Key{Subject: workload.Subject{Namespace: c.Namespace, Pod: c.Pod, Container: "c"}.String(), Behavior: behavior, Kind: coverage.Enforcement}
					if !slices.ContainsFunc(gaps, func(g coverage.Gap) bool { return g.Key == key && holds(r, g, time.Hour) }) {
						t.Fatalf("seed %d: %v is given a gap that it did not have", seed, key)
					}
				}
			}
		}
	}
}

func TestNoGapIsLostHoweverLongTheControllerIsAway(t *testing.T) {
	for _, namespaces := range []int{3, 100_000} {
		random := rand.New(rand.NewPCG(1, 0))
		var b Backlog
		var gaps []coverage.Gap
		for range 3 * capacity {
			gaps = append(gaps, randomGap(random, namespaces, time.Hour))
			if b.Add(gaps[len(gaps)-1]); len(b.past) > capacity {
				t.Fatalf("the backlog holds %d gaps", len(b.past))
			}
		}

		var recorded []v1alpha1.GapReport
		for pending := b.Pending(nil); len(pending) > 0; pending = b.Pending(nil) {
			reports, closed := Report(pending)
			recorded = append(recorded, reports...)
			b.Recorded(closed)
		}
		for i := 0; i < len(gaps); i += 7 {
			if !slices.ContainsFunc(recorded, func(r v1alpha1.GapReport) bool { return holds(r, gaps[i], 3*time.Hour) }) {
				t.Fatalf("%+v was never reported", gaps[i])
			}
		}
	}
}

func TestRecordedGapIsPendingAgainOnlyIfItGrows(t *testing.T) {
	g := randomGap(rand.New(rand.NewPCG(1, 0)), 1, time.Second)
	var b Backlog
	b.Recorded(b.Pending([]coverage.Gap{g}))
	if pending := b.Pending([]coverage.Gap{g}); len(pending) > 0 {
		t.Errorf("pending = %v", pending)
	}
	if b.Add(g); len(b.Pending(nil)) > 0 || len(b.recorded) > 0 {
		t.Errorf("once the ledger has forgotten it, the backlog is %+v", b)
	}
	b.Recorded([]coverage.Gap{g})
	g.End = g.End.Add(time.Second)
	if pending := b.Pending([]coverage.Gap{g}); len(pending) != 1 {
		t.Errorf("pending = %v", pending)
	}
}

func TestReportOfAFailingNodeFitsInAnObject(t *testing.T) {
	var gaps []coverage.Gap
	for i := range 250 * 3 {
		subject := workload.Subject{Namespace: strings.Repeat("n", 63), Pod: fmt.Sprint(strings.Repeat("p", 250), i), Container: strings.Repeat("c", 63)}
		gaps = append(gaps, coverage.Gap{
			Key:   coverage.Key{Subject: subject.String(), Behavior: coverage.Open},
			Cause: coverage.Cause{Reason: coverage.AttachFailed, Message: fmt.Sprint(i, strings.Repeat("é", 500), "\xff: the verdict")},
			Start: time.Unix(1e9, 0),
		})
	}
	reports, _ := Report(gaps)
	encoded, err := json.Marshal(reports)
	if err != nil || len(encoded) > 768<<10 || len(reports) != len(gaps) || !strings.HasSuffix(reports[0].Message, "the verdict") {
		t.Errorf("%d gaps take %d bytes, %v; the first says %q", len(reports), len(encoded), err, reports[0].Message)
	}
}

func TestGapsOfTheHostAreNeverTheNodesOwn(t *testing.T) {
	var b Backlog
	now := time.Now()
	b.Add(coverage.Gap{Key: coverage.Key{Subject: workload.Host, Behavior: coverage.Open}, Start: now, End: now})
	for i := range 2 * capacity {
		b.Add(coverage.Gap{Key: coverage.Key{Subject: workload.Subject{Namespace: fmt.Sprint(i)}.String(), Behavior: coverage.Open}, Start: now, End: now})
	}
	reports, _ := Report(b.Pending(nil))
	hosts := slices.DeleteFunc(slices.Clone(reports), func(g v1alpha1.GapReport) bool { return !g.Host })
	if len(reports) != 3 || len(hosts) != 1 || len(hosts[0].Containers) > 0 || !slices.Equal(hosts[0].Unobserved, []coverage.Behavior{coverage.Open}) {
		t.Errorf("of %d gaps, the host's are %+v", len(reports), hosts)
	}
}
