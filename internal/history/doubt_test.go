package history

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge"
)

func TestAHostHasGapsOfItsOwn(t *testing.T) {
	open := []coverage.Behavior{coverage.Open}
	silence, off := &judge.Cause{Reason: coverage.AgentDown, Since: second(30)}, &judge.Cause{Reason: coverage.HostUnwatched}
	b := emptyBook()
	for i, verdict := range []*judge.NodeVerdict{
		{Report: &v1alpha1.NodeReport{Gaps: []v1alpha1.GapReport{{
			Reason: coverage.EventsDropped, Start: metav1.NewMicroTime(second(1)), End: new(metav1.NewMicroTime(second(2))), Unobserved: open, Host: true,
		}}}},
		{Doubts: []judge.Doubt{{Cause: off, Start: second(10), Host: true, Unobserved: open}}},
		{Silence: silence, Doubts: []judge.Doubt{{Cause: silence, Start: second(30)}, {Cause: silence, Start: second(30), Host: true, Unobserved: open}}},
		{},
	} {
		verdict.Name = "a"
		b = b.restarted(second(15 + 10*i))
		b.Record(verdict, second(15+10*i))
	}
	if got, want := b.String(), "AgentDown 30-45 [] [] []; AgentDown 30-45 [] [open] []; EventsDropped 1-2 [] [open] []; HostUnwatched 10-35 [] [open] []"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	objects, _ := b.stored()
	for _, object := range objects {
		for _, i := range object.Status.Intervals {
			if i.Host != (len(i.Unobserved) > 0) || i.Concerns("shop") || object.Status.Summary.Pods != "the host" {
				t.Errorf("%+v is of %q", i, object.Status.Summary.Pods)
			}
		}
	}
}

func TestSilence(t *testing.T) {
	open, web := []coverage.Behavior{coverage.Open}, v1alpha1.ContainerRef{Namespace: "shop", Pod: "web"}
	silent := func(reason coverage.Reason, armed bool) *judge.NodeVerdict {
		cause := &judge.Cause{Reason: reason, Since: second(10)}
		return &judge.NodeVerdict{Silence: cause, Doubts: []judge.Doubt{{Cause: cause, Start: second(10), Subject: web, Unobserved: open, Unenforced: open, Armed: armed}}}
	}
	backAt := func(start, end int, unenforced ...coverage.Behavior) *judge.NodeVerdict {
		return &judge.NodeVerdict{Report: &v1alpha1.NodeReport{Gaps: []v1alpha1.GapReport{{
			Reason: coverage.AgentDown, Start: metav1.NewMicroTime(second(start)), End: new(metav1.NewMicroTime(second(end))),
			Unobserved: open, Unenforced: unenforced, Containers: []v1alpha1.ContainerRef{web},
		}}}}
	}
	back := func(start int, unenforced ...coverage.Behavior) *judge.NodeVerdict {
		return backAt(start, 34, unenforced...)
	}
	down, missing := silent(coverage.AgentDown, true), silent(coverage.AgentMissing, true)
	// The verdicts are 10 s apart, from second 15, and each is a new controller's: an upgrade replaces that too.
	for name, tc := range map[string]struct {
		verdicts []*judge.NodeVerdict
		want     string
	}{
		"an upgrade is one gap, of observation alone": {
			[]*judge.NodeVerdict{missing, down, back(12)}, "AgentDown 10-35 [web] [open] []; AgentDown 12-34 [web] [open] []",
		},
		"unless the pins were lost": {
			[]*judge.NodeVerdict{down, down, back(12, coverage.Open)}, "AgentDown 10-35 [web] [open] [open]; AgentDown 12-34 [web] [open] [open]",
		},
		"or the policy changed meanwhile": {
			[]*judge.NodeVerdict{silent(coverage.AgentDown, false), down, back(12)}, "AgentDown 10-35 [web] [open] [open]; AgentDown 12-34 [web] [open] []",
		},
		"or the agent accounts for only the end of it": {
			[]*judge.NodeVerdict{down, down, back(30)}, "AgentDown 10-35 [web] [open] [open]; AgentDown 30-34 [web] [open] []",
		},
		"or for none":                    {[]*judge.NodeVerdict{down, {}}, "AgentDown 10-25 [web] [open] [open]"},
		"staleness is folded":            {[]*judge.NodeVerdict{missing, silent(coverage.ReportStale, true)}, "AgentMissing 10- [web] [open] [open]"},
		"an undecided node ends nothing": {[]*judge.NodeVerdict{down, {Undecided: true}}, "AgentDown 10- [web] [open] [open]"},
		"pins that held count for every reason of one silence": {
			[]*judge.NodeVerdict{missing, missing, missing, down, backAt(12, 54)},
			"AgentDown 12-54 [web] [open] []; AgentDown 45-55 [web] [open] []; AgentMissing 10-45 [web] [open] []",
		},
		"a later reason leaves no seam": {
			[]*judge.NodeVerdict{down, down, down, missing, missing}, "AgentDown 10-45 [web] [open] [open]; AgentMissing 45- [web] [open] [open]",
		},
	} {
		b := emptyBook()
		for i, verdict := range tc.verdicts {
			verdict.Name = "a"
			b.Record(verdict, second(15+10*i))
			b.Settle(second(15 + 10*i))
			b = b.restarted(second(15 + 10*i))
		}
		if got := b.String(); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tc.want)
		}
	}
}

func TestDowntimeThatWasNotConfirmedGrows(t *testing.T) {
	b := emptyBook()
	b.RecordDowntime(second(10), second(20), "")
	b = b.restarted(second(30))
	b.RecordDowntime(second(10), second(30), "")
	if got := b.String(); got != "ControllerDown 10-30 [] [] []" {
		t.Error(got)
	}
}

func TestSpansHoldExactlyWhatWasIncluded(t *testing.T) {
	const last = 40
	rapid.Check(t, func(t *rapid.T) {
		var n namespace
		var want, got [last]bool
		for range rapid.IntRange(1, 8).Draw(t, "spans") {
			start := rapid.IntRange(1, last-2).Draw(t, "start")
			end := min(start+rapid.IntRange(1, 12).Draw(t, "length"), last)
			n.include(instant(start), instant(end%last))
			for s := start; s < end; s++ {
				want[s] = true
			}
		}
		for i, span := range n.spans {
			if i > 0 && (n.spans[i-1].end == never || n.spans[i-1].end >= span.start) {
				t.Fatalf("not in order and apart: %v", n.spans)
			}
			for s := span.start; s < last && (span.end == never || s < span.end); s++ {
				got[s] = true
			}
		}
		if got != want {
			t.Fatalf("%v do not hold %v", n.spans, want)
		}
	})
}

func TestANamespaceKeepsItsLatestSpans(t *testing.T) {
	b := emptyBook()
	pass := func(now int, nodes map[string]bool) {
		for node, selected := range nodes {
			verdict := &judge.NodeVerdict{Name: node}
			if selected {
				verdict.Pods = []*judge.PodVerdict{{Pod: &judge.Pod{Namespace: "shop", Started: second(now - 1)}, Observed: []coverage.Behavior{coverage.Open}}}
			}
			b.Record(verdict, second(now))
		}
		b.Settle(second(now))
	}
	for i := range maxSpans + 1 {
		pass(10*i+2, map[string]bool{"a": true})
		pass(10*i+4, map[string]bool{"a": false, "b": true})
		pass(10*i+6, map[string]bool{"b": false})
	}
	record := b.namespaces["shop"].object().Status
	got := fmt.Sprint(len(record.Intervals), " ", seconds(record.DroppedBefore), " ", seconds(&record.Intervals[0].Start), "-", seconds(record.Intervals[0].End))
	if got != "1000 6 11-16" || b.cluster.Status.DroppedBefore != nil {
		t.Errorf("got %s, and the cluster has dropped %v", got, b.cluster.Status.DroppedBefore)
	}
}
