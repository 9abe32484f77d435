package history

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge"
)

func runningPod(name string, started int, behaviors ...coverage.Behavior) *judge.PodVerdict {
	return &judge.PodVerdict{
		Pod: &judge.Pod{Namespace: "shop", Name: name, UID: types.UID(name), Phase: corev1.PodRunning, Started: second(started)}, Observed: behaviors,
	}
}

// counted gives each series as "BEHAVIOR COVERED/EXPECTED".
func (b *Book) counted() string {
	var lines []string
	for _, s := range b.Seconds() {
		lines = append(lines, fmt.Sprintf("%s %v/%v", s.Behavior, s.Covered.Seconds(), s.Expected.Seconds()))
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

func TestSecondsRunAMinuteBehind(t *testing.T) {
	b, pod := emptyBook(), runningPod("web", -100, coverage.Open)
	cause := &judge.Cause{Reason: coverage.ReportStale, Since: second(30)}
	silent := &judge.NodeVerdict{Name: "a", Pods: []*judge.PodVerdict{pod}, Silence: cause, Doubts: []judge.Doubt{{
		Cause: cause, Start: second(30), Subject: v1alpha1.ContainerRef{Namespace: "shop", Pod: "web"}, Unobserved: pod.Observed,
	}}}
	for _, step := range []struct {
		at      int
		verdict *judge.NodeVerdict
		want    string
	}{
		{0, &judge.NodeVerdict{Name: "a", Pods: []*judge.PodVerdict{pod}}, "open 0/0"},
		{65, nil, "open 5/5"},
		{70, silent, "open 10/10"},
		{100, nil, "open 30/40"}, // the dead agent's pod stays in the denominator
		{110, &judge.NodeVerdict{Name: "a"}, "open 30/50"},
		{200, nil, "open 30/110"},
		{900, nil, ""},
	} {
		if step.verdict != nil {
			b.Record(step.verdict, second(step.at))
		}
		if b.Settle(second(step.at)); b.counted() != step.want {
			t.Errorf("at %d: %q, want %q", step.at, b.counted(), step.want)
		}
	}
	if len(b.meter.nodes) > 0 {
		t.Errorf("the meter still holds %v", b.meter.nodes)
	}
}

func TestTimeWithNoControllerStaysInTheDenominator(t *testing.T) {
	first := emptyBook()
	b := newBook(first.limits, first.cluster, second(100), second(130))
	b.RecordDowntime(second(100), second(130), "no controller was running")
	b.Record(&judge.NodeVerdict{Name: "a", Pods: []*judge.PodVerdict{runningPod("web", 0, coverage.Open)}}, second(130))
	if b.Settle(second(185)); b.counted() != "open 0/0" {
		t.Errorf("at first: %q", b.counted())
	}
	if b.Settle(second(200)); b.counted() != "open 70/100" { // from second 40, where the first had got to
		t.Errorf("then: %q", b.counted())
	}
}

func TestPodThatEndedUnseenIsCountedOnce(t *testing.T) {
	b, pod := emptyBook(), runningPod("job", 10, coverage.Exec)
	pod.Phase = corev1.PodSucceeded
	pod.Containers = []judge.ContainerVerdict{{Container: &judge.Container{Name: "app", Earliest: second(10), Finished: second(12)}}}
	for now := 20; now <= 100; now += 20 {
		b.Record(&judge.NodeVerdict{Name: "a", Pods: []*judge.PodVerdict{pod}}, second(now))
		b.Settle(second(now))
	}
	if got := b.counted(); got != "exec 0/3" { // no report listed it
		t.Errorf("got %q", got)
	}
}

func TestDeletedNodeLeavesTheDenominator(t *testing.T) {
	b := emptyBook()
	b.Record(&judge.NodeVerdict{Name: "a", Pods: []*judge.PodVerdict{runningPod("web", 0, coverage.Open)}}, second(0))
	b.Retire(func(string) bool { return false }, second(10))
	if b.Settle(second(100)); b.counted() != "open 10/10" {
		t.Errorf("got %q", b.counted())
	}
}

// The meter, counting in windows of any length, agrees with looking at every second.
func TestSecondsAgreeWithEverySecond(t *testing.T) {
	const length = 100
	behaviors := []coverage.Behavior{coverage.Exec, coverage.Open}
	rapid.Check(t, func(t *rapid.T) {
		pods := []*judge.PodVerdict{runningPod("a", 0, behaviors...), runningPod("b", rapid.IntRange(0, 20).Draw(t, "start"), coverage.Open)}
		gaps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) v1alpha1.GapReport {
			start := rapid.IntRange(0, length).Draw(t, "start")
			g := v1alpha1.GapReport{Reason: coverage.AttachFailed, Start: metav1.NewMicroTime(second(start))}
			if end := rapid.IntRange(start, length+10).Draw(t, "end"); end <= length {
				g.End = new(metav1.NewMicroTime(second(end)))
			}
			if pod := rapid.SampledFrom([]string{"node", "", "a", "b", "other"}).Draw(t, "pod"); pod != "node" {
				g.Containers = []v1alpha1.ContainerRef{{Namespace: "shop", Pod: pod}}
				*rapid.SampledFrom([]*[]coverage.Behavior{&g.Unobserved, &g.Unenforced}).Draw(t, "kind") = []coverage.Behavior{rapid.SampledFrom(behaviors).Draw(t, "behavior")}
			}
			return g
		}), 0, 6).Draw(t, "gaps")

		b := emptyBook()
		b.Record(&judge.NodeVerdict{Name: "n", Pods: pods, Report: &v1alpha1.NodeReport{Gaps: gaps}}, second(20))
		for now := 20; now < length+58; now += rapid.IntRange(1, 40).Draw(t, "step") {
			b.Settle(second(now))
		}
		b.Settle(second(length).Add(Lag))

		var want []string
		for _, behavior := range behaviors {
			var expected, covered int
			for s := range length {
				for _, pod := range pods {
					if slices.Contains(pod.Observed, behavior) && !second(s).Before(pod.Started) {
						if expected++; !slices.ContainsFunc(gaps, func(g v1alpha1.GapReport) bool { return holds(g, pod.Name, behavior, second(s)) }) {
							covered++
						}
					}
				}
			}
			want = append(want, fmt.Sprintf("%s %d/%d", behavior, covered, expected))
		}
		if got := b.counted(); got != strings.Join(want, "; ") {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func holds(g v1alpha1.GapReport, pod string, behavior coverage.Behavior, at time.Time) bool {
	return !at.Before(g.Start.Time) && (g.End == nil || at.Before(g.End.Time)) && (g.Containers == nil ||
		(g.Containers[0].Pod == pod || g.Containers[0].Pod == "") && slices.Contains(slices.Concat(g.Unobserved, g.Unenforced), behavior))
}

func TestNewsHasTheControllersOwnGapsOnce(t *testing.T) {
	b, cause := emptyBook(), &judge.Cause{Reason: coverage.ReportStale, Since: second(10)}
	silent := &judge.NodeVerdict{Name: "a", Silence: cause}
	for _, pod := range []string{"web", "db"} {
		silent.Doubts = append(silent.Doubts, judge.Doubt{
			Cause: cause, Start: second(10), Subject: v1alpha1.ContainerRef{Namespace: "shop", Pod: pod}, Unobserved: []coverage.Behavior{coverage.Open},
		})
	}
	back := &judge.NodeVerdict{Name: "a", Report: &v1alpha1.NodeReport{Gaps: []v1alpha1.GapReport{{Reason: coverage.AgentDown, Start: metav1.NewMicroTime(second(12))}}}}
	for i, step := range []struct {
		verdict *judge.NodeVerdict
		want    string
	}{{silent, "ReportStale 10s- 2"}, {silent, ""}, {back, "ReportStale 10s-52s 2"}, {back, ""}} {
		b.Record(step.verdict, second(50+i))
		var news []string
		for _, g := range b.News()["a"] {
			end := ""
			if !g.End.IsZero() {
				end = g.End.Sub(second(0)).String()
			}
			news = append(news, fmt.Sprintf("%s %v-%s %d", g.Cause.Reason, g.Start.Sub(second(0)), end, len(g.Workloads)))
		}
		if got := strings.Join(news, "; "); got != step.want {
			t.Errorf("step %d: %q, want %q", i, got, step.want)
		}
	}
}
