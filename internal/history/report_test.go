package history

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge"
)

// atom is the least that can have a gap.
type atom struct {
	reason   coverage.Reason
	pod      string
	behavior coverage.Behavior
	kind     coverage.Kind
}

type truth struct {
	atom
	// end is -1 while it is open.
	start, end int
	// hidden is set once the agent reports it no more.
	hidden bool
}

// agent reports a true history the way that a real one does: regrouped each time, repeated, and sometimes forgotten.
type agent struct {
	book *Book
	now  int
	gaps []*truth
}

func (a *agent) openGaps() []*truth {
	return slices.DeleteFunc(slices.Clone(a.gaps), func(g *truth) bool { return g.end >= 0 })
}

func (a *agent) open(t *rapid.T) {
	reason := rapid.SampledFrom([]coverage.Reason{coverage.AttachFailed, coverage.CanaryMissed}).Draw(t, "reason")
	for _, pod := range rapid.SliceOfN(rapid.SampledFrom([]string{"x", "y"}), 1, 2).Draw(t, "pods") {
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 3), 1, 4).Draw(t, "losses") {
			next := atom{reason, pod, []coverage.Behavior{coverage.Open, coverage.Exec}[n%2], []coverage.Kind{coverage.Observation, coverage.Enforcement}[n/2]}
			if !slices.ContainsFunc(a.openGaps(), func(g *truth) bool { return g.atom == next }) {
				a.gaps = append(a.gaps, &truth{atom: next, start: a.now, end: -1})
			}
		}
	}
}

// some changes a few of the open gaps.
func (a *agent) some(change func(*truth)) func(*rapid.T) {
	return func(t *rapid.T) {
		for _, g := range a.openGaps() {
			if rapid.Bool().Draw(t, "this one") {
				change(g)
			}
		}
	}
}

func (a *agent) report(t *rapid.T) *v1alpha1.NodeReport {
	report := &v1alpha1.NodeReport{Changed: metav1.NewTime(second(a.now)).Rfc3339Copy()}
	grouped := rapid.Bool().Draw(t, "grouped")
	for _, g := range a.gaps {
		if g.hidden {
			continue
		}
		next := v1alpha1.GapReport{Reason: g.reason, Start: metav1.NewMicroTime(second(g.start)), Containers: []v1alpha1.ContainerRef{{Namespace: "shop", Pod: g.pod}}}
		if g.end >= 0 {
			next.End = new(metav1.NewMicroTime(second(g.end)))
		}
		i := slices.IndexFunc(report.Gaps, func(r v1alpha1.GapReport) bool {
			return grouped && r.Reason == next.Reason && r.Start.Equal(&next.Start) && r.End.Equal(next.End) && r.Containers[0] == next.Containers[0]
		})
		if i < 0 {
			i, report.Gaps = len(report.Gaps), append(report.Gaps, next)
		}
		if r := &report.Gaps[i]; g.kind == coverage.Observation {
			r.Unobserved = append(r.Unobserved, g.behavior)
		} else {
			r.Unenforced = append(r.Unenforced, g.behavior)
		}
	}
	return report
}

// check requires the record to hold exactly the seconds that had a gap.
func (a *agent) check(t *rapid.T) {
	verdict := &judge.NodeVerdict{Name: "a", Report: a.report(t)}
	a.book.Record(verdict, second(a.now))
	a.book.Settle(second(a.now))
	objects, _ := a.book.stored()
	if rapid.Bool().Draw(t, "restart") {
		a.book = a.book.restarted(second(a.now))
	}
	a.book.Record(verdict, second(a.now))
	if _, written := a.book.stored(); written {
		t.Fatalf("the same report changed the record to %v", a.book)
	}

	type moment struct {
		atom
		second int
	}
	want, got := map[moment]bool{}, map[moment]bool{}
	for _, g := range a.gaps {
		for s := g.start; s <= a.now && (g.end < 0 || s < g.end); s++ {
			want[moment{g.atom, s}] = true
		}
	}
	for _, object := range objects {
		for _, i := range object.Status.Intervals {
			for s := int(i.Start.Sub(second(0)).Seconds()); s <= a.now && (i.End == nil || second(s).Before(i.End.Time)); s++ {
				for _, c := range i.Containers {
					for kind, behaviors := range map[coverage.Kind][]coverage.Behavior{coverage.Observation: i.Unobserved, coverage.Enforcement: i.Unenforced} {
						for _, behavior := range behaviors {
							got[moment{atom{object.Status.Reason, c.Pod, behavior, kind}, s}] = true
						}
					}
				}
			}
		}
	}
	if !maps.Equal(got, want) {
		truths, _ := json.Marshal(verdict.Report.Gaps)
		t.Fatalf("at %d the record has %d moments, and not %d: %v\nreport: %s", a.now, len(got), len(want), a.book, truths)
	}
	a.now += 2
}

func TestTheRecordIsExactlyWhatWasReported(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := &agent{book: emptyBook(), now: 100}
		t.Repeat(map[string]func(*rapid.T){
			"":          a.check,
			"open":      a.open,
			"close":     a.some(func(g *truth) { g.end = a.now - 1 }),
			"vanish":    a.some(func(g *truth) { g.end, g.hidden = a.now, true }),
			"move back": a.some(func(g *truth) { g.start-- }),
			"forget": func(*rapid.T) {
				for _, g := range a.gaps {
					g.hidden = g.end >= 0
				}
			},
		})
	})
}

func TestAFleetWideFailureIsAFewObjectsThatNameEveryPod(t *testing.T) {
	const nodes, podsEach = 1000, 30
	b := emptyBook()
	for node := range nodes {
		gap := v1alpha1.GapReport{
			Reason: coverage.CanaryMissed, Message: strings.Repeat("<", 5000), Start: metav1.NewMicroTime(second(node % 300)), Unobserved: []coverage.Behavior{coverage.Open},
		}
		for pod := range podsEach {
			gap.Containers = append(gap.Containers, v1alpha1.ContainerRef{Namespace: "shop", Pod: fmt.Sprint(node, "-", pod), Container: "main"})
		}
		b.Record(&judge.NodeVerdict{Name: fmt.Sprint(node), Report: &v1alpha1.NodeReport{Gaps: []v1alpha1.GapReport{gap}}}, second(300))
	}
	b.Retire(func(string) bool { return false }, second(400))
	b.Settle(second(400))
	objects, _ := b.stored()
	pods := map[string]bool{}
	for _, object := range objects {
		if encoded, _ := json.Marshal(object); len(encoded) > 128<<10 || object.Status.Open {
			t.Errorf("%s has %d bytes, and is open: %v", object.Name, len(encoded), object.Status.Open)
		}
		for _, interval := range object.Status.Intervals {
			for _, c := range interval.Containers {
				pods[c.Pod] = true
			}
		}
	}
	if len(objects) != nodes*podsEach/piecesPerIncident || len(pods) != nodes*podsEach {
		t.Errorf("%d objects name %d pods", len(objects), len(pods))
	}

	b.Settle(second(401).Add(b.limits.Retention))
	if left := len(b.incidents) + len(b.periods) + len(b.nodes) + b.pieces; left != 0 || b.droppedBefore() != at(second(400)) {
		t.Errorf("%d things outlive the retention, and the record begins at %v", left, b.cluster.Status.DroppedBefore)
	}
}

func TestNoReportMakesAnObjectTooLargeToStore(t *testing.T) {
	huge := strings.Repeat("x", 1000)
	behaviors := slices.Repeat([]coverage.Behavior{coverage.Behavior(huge)}, 12)
	var report v1alpha1.NodeReport
	for i := range piecesPerIncident {
		start := metav1.NewMicroTime(second(0).Add(time.Duration(i) * time.Millisecond))
		report.Gaps = append(report.Gaps, v1alpha1.GapReport{
			Reason: "Not a name", Message: huge, Start: start, End: &start, Unobserved: behaviors, Unenforced: behaviors,
			Containers: []v1alpha1.ContainerRef{{Namespace: huge, Pod: strings.Repeat("<", 250), Container: huge}},
		})
	}
	b := emptyBook()
	b.Record(&judge.NodeVerdict{Name: huge[:253], Report: &report}, second(1))
	objects, _ := b.stored()
	if encoded, _ := json.Marshal(objects); len(objects) != 1 || len(encoded) > 1500<<10 || validation.IsDNS1123Subdomain(objects[0].Name) != nil {
		t.Errorf("%d objects of %d bytes, the first named %q", len(objects), len(encoded), objects[0].Name)
	}
}

func TestGapThatWasJoinedWhileOpenIsRecordedOnce(t *testing.T) {
	gap := func(start time.Time, end int, behaviors ...coverage.Behavior) v1alpha1.GapReport {
		g := v1alpha1.GapReport{
			Reason: coverage.SwitchedOff, Start: metav1.NewMicroTime(start), Unobserved: behaviors, Containers: []v1alpha1.ContainerRef{{Namespace: "shop", Pod: "web"}},
		}
		if end > 0 {
			g.End = new(metav1.NewMicroTime(second(end)))
		}
		return g
	}
	early, late := second(10), second(10).Add(200*time.Millisecond)
	for want, apart := range map[string][]v1alpha1.GapReport{
		"SwitchedOff 10- [web] [open] []; SwitchedOff 10.2-20 [web] [network] []": {gap(early, 0, coverage.Open), gap(late, 20, coverage.Network)},
		"SwitchedOff 10-20 [web] [open] []; SwitchedOff 10.2- [web] [network] []": {gap(early, 20, coverage.Open), gap(late, 0, coverage.Network)},
	} {
		b := emptyBook()
		for _, gaps := range [][]v1alpha1.GapReport{{gap(early, 0, coverage.Network, coverage.Open)}, apart} {
			b.Record(&judge.NodeVerdict{Name: "a", Report: &v1alpha1.NodeReport{Changed: metav1.NewTime(second(21)), Gaps: gaps}}, second(21))
		}
		if got := b.String(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
