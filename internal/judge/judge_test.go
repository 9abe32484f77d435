package judge_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
)

const (
	observation = coverage.Observation
	enforcement = coverage.Enforcement
)

func TestConditions(t *testing.T) {
	const bothLost = "Ready=F:Enforcement Applied=F:Enforcement Enforcement=F:Enforcement Observation=F:Observation"
	fail := func(g v1alpha1.GapReport) func(*world) { return func(w *world) { judgetest.Fail(w.first(), g) } }
	unstarted := func(w *world) { w.pods[0].Status = corev1.PodStatus{Phase: corev1.PodPending} }
	ownRole := func(w *world, add func(*corev1.Pod, corev1.ContainerStatus)) {
		add(&w.pods[0], judgetest.Running("web-a", "extra", second(0)))
	}
	for name, tc := range map[string]struct {
		monitor bool
		edit    func(*world)
		want    string
	}{
		"healthy":               {edit: func(*world) {}, want: "2/2 2/2"},
		"a pod fails":           {edit: fail(gap(coverage.AttachFailed, coverage.Open, observation, enforcement)), want: "1/2 1/2 " + bothLost},
		"another behavior does": {edit: fail(gap(coverage.AttachFailed, coverage.Exec, observation, enforcement)), want: "2/2 2/2"},
		"a monitor needs no enforcement": {
			monitor: true, edit: fail(gap(coverage.KernelUnsupported, coverage.Open, enforcement)), want: "2/2 2/2",
		},
		"events are dropped": {
			edit: fail(gap(coverage.EventsDropped, coverage.Open, observation)), want: "1/2 1/2 Ready=F:Observation Observation=F:Observation",
		},
		"an enforcing policy loses its reader": {
			edit: func(w *world) { w.first().Sources[0] = down(coverage.OpenExecObserve, coverage.ReaderFailed) },
			want: "1/2 1/2 Ready=F:ReaderFailed Sources=F:ReaderFailed Observation=F:Observation",
		},
		"a monitor loses its source where it has no pod": {monitor: true, edit: func(w *world) {
			w.pods[0].Labels = nil
			w.first().Sources[0] = down(coverage.OpenExecObserve, coverage.PermissionDenied)
		}, want: "1/2 1/1 Ready=F:PermissionDenied Applied=F:PermissionDenied Sources=F:PermissionDenied"},
		"an unrelated source is down": {edit: func(w *world) { w.first().Sources[2] = down(coverage.EgressObserve, coverage.InitFailed) }, want: "2/2 2/2"},
		"False outranks Unknown": {edit: func(w *world) {
			w.Leases = w.Leases[1:]
			judgetest.Fail(&w.Reports[1].Status, gap(coverage.AttachFailed, coverage.Open, observation, enforcement))
		}, want: "0/2 0/2 Ready=F:Enforcement Applied=F:Enforcement Sources=U:ReportStale Enforcement=F:Enforcement Observation=F:Observation"},
		"a failure in a stale report is only silence": {edit: func(w *world) {
			judgetest.Fail(w.first(), gap(coverage.AttachFailed, coverage.Open, enforcement))
			w.Leases[0].Spec.RenewTime.Time = second(960)
		}, want: "1/2 1/2 " + silent(coverage.ReportStale)},
		"a closed gap is history": {edit: func(w *world) {
			g := gap(coverage.AttachedLate, coverage.Open, observation)
			g.End, g.Containers = &g.Start, []v1alpha1.ContainerRef{{Namespace: "shop"}}
			w.first().Gaps = append(w.first().Gaps, g)
		}, want: "2/2 2/2"},
		"a folded gap explains what is not listed": {edit: func(w *world) {
			judgetest.Fail(w.first(), gap(coverage.CapacityExceeded, coverage.Open, observation, enforcement))
			w.first().Gaps[0].Containers = []v1alpha1.ContainerRef{{Namespace: "shop"}}
		}, want: "1/2 1/2 " + bothLost},
		"discovery is lost": {
			edit: func(w *world) { w.first().Gaps = append(w.first().Gaps, gap(coverage.DiscoveryLost, "")) }, want: "1/2 2/2 Ready=F:DiscoveryLost",
		},
		"not started": {edit: func(w *world) { unstarted(w); w.report() }, want: "2/2 1/2"},
		"unscheduled": {edit: func(w *world) { unstarted(w); w.pods[0].Spec.NodeName = ""; w.report() }, want: "2/2 1/2"},
		"finished":    {edit: func(w *world) { w.pods[0].Status.Phase = corev1.PodSucceeded }, want: "2/2 1/1"},
		"sandboxed, and not started": {edit: func(w *world) {
			judgetest.Fail(w.first(), gap(coverage.SandboxedRuntime, coverage.Open, observation, enforcement))
			w.first().Pods[0].Containers = nil
			unstarted(w)
		}, want: "1/2 1/2 " + bothLost},
		"only just started": {edit: func(w *world) {
			w.pods[0].Status.ContainerStatuses[0] = judgetest.Running("web-a", "main", second(996))
		}, want: "2/2 1/2"},
		"restarted, and not listed": {edit: func(w *world) {
			w.pods[0].Status.ContainerStatuses[0] = judgetest.Running("web-a", "main", second(995))
		}, want: "1/2 1/2 " + strings.Replace(silent(coverage.ReportStale), " Sources=U:ReportStale", "", 1)},
		"an ephemeral container is not listed": {edit: func(w *world) {
			ownRole(w, func(pod *corev1.Pod, status corev1.ContainerStatus) {
				pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: status.Name}}}
				pod.Status.EphemeralContainerStatuses = []corev1.ContainerStatus{status}
			})
		}, want: "1/2 1/2 " + strings.Replace(silent(coverage.ReportStale), " Sources=U:ReportStale", "", 1)},
		"an init container is over": {edit: func(w *world) {
			ownRole(w, func(pod *corev1.Pod, status corev1.ContainerStatus) {
				pod.Spec.InitContainers = []corev1.Container{{Name: status.Name}}
				pod.Status.InitContainerStatuses = []corev1.ContainerStatus{terminated(status, second(1))}
			})
		}, want: "2/2 2/2"},
		"the agent has stopped": {
			edit: func(w *world) { w.Leases[0].Annotations[heartbeat.StoppedKey] = "run" }, want: "1/2 1/2 " + silent(coverage.AgentDown),
		},
		"the agent has crashed": {edit: func(w *world) {
			w.pods[1].Status.ContainerStatuses[0] = terminated(w.pods[1].Status.ContainerStatuses[0], second(1000))
		}, want: "1/2 1/2 " + silent(coverage.AgentDown)},
		"the Lease is that of the agent before": {edit: func(w *world) {
			w.Leases[0].Spec.RenewTime.Time, w.pods[1].Status.ContainerStatuses[0] = second(990), judgetest.Running("agent", "main", second(995))
		}, want: "1/2 1/2 " + silent(coverage.AgentDown)},
		"the agent is in another namespace": {
			edit: func(w *world) { w.pods[1].Namespace = "lookalike" }, want: "1/2 1/2 " + silent(coverage.AgentMissing),
		},
		"a pending pod is out of reach": {
			edit: func(w *world) { unstarted(w); w.Nodes[0].Labels = nil }, want: "1/1 1/2 " + silent(coverage.AgentMissing),
		},
		"Kubernetes wants more": {
			edit: func(w *world) { w.DaemonSet.Status.DesiredNumberScheduled = 3 }, want: "2/3 2/2 " + silent(coverage.AgentMissing),
		},
		"Kubernetes still counts a deleted node": {
			edit: func(w *world) { w.DaemonSet.Status.DesiredNumberScheduled, w.Nodes = 2, w.Nodes[:1] }, want: "1/1 1/2",
		},
		"no node":  {edit: func(w *world) { w.Nodes = nil }, want: "0/0 0/2 " + silent(coverage.AgentMissing)},
		"no match": {edit: func(w *world) { w.pods[0].Labels, w.pods[2].Labels = nil, nil }, want: "2/2 0/0 Applied=F:NoMatchingPods PodsMatched=F:NoMatchingPods"},
		"our own pods": {edit: func(w *world) {
			w.Policies[0].Spec.PodSelector.MatchLabels = judgetest.AgentLabels()
		}, want: "2/2 0/0 Applied=F:OnlyExcludedPods PodsMatched=F:OnlyExcludedPods"},
		"it never compiled": {edit: func(w *world) {
			w.Policies[0].Spec.Behaviors[0].Open.Deny.Values[0] = "relative"
			w.report()
		}, want: "0/2 0/2 Ready=F:CompileFailed Applied=F:CompileFailed Sources=U:RuleError Enforcement=F:Enforcement Observation=F:Observation " +
			"TargetsValid=F:CompileFailed Stalled=T:CompileFailed"},
		"a new node lacks the last good generation": {edit: func(w *world) {
			w.Policies[0].Status = w.judge().Policies[0].Status
			w.Policies[0].Generation, w.Policies[0].Spec.Behaviors[0].Open.Deny.Values[0] = 2, "relative"
			w.first().Policies[0].Generation = 2
			w.Reports[1] = *judgetest.Report("b", w.Policies, w.pods, w.Now)
		}, want: "1/2 1/2 Ready=F:CompileFailed Applied=F:CompileFailed Sources=U:RuleError Enforcement=F:Enforcement Observation=F:Observation " +
			"TargetsValid=F:CompileFailed Stalled=T:CompileFailed"},
	} {
		spec := judgetest.Enforce
		if tc.monitor {
			spec = judgetest.Monitor
		}
		w := newWorld([]string{"a", "b"}, spec)
		tc.edit(w)
		if got := troubles(w.judge().Policies[0].Status); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tc.want)
		}
	}
}

func TestAGraceNeverTurnsAPolicyGreen(t *testing.T) {
	w := newWorld([]string{"a"}, judgetest.Enforce)
	var verdict *judge.NodeVerdict
	step := func(after time.Duration, ready metav1.ConditionStatus, doubts int, what string) {
		t.Helper()
		w.Now = w.Now.Add(after)
		w.Leases[0].Spec.RenewTime.Time = w.Now
		var status v1alpha1.RuntimePolicyStatus
		if verdict, status = w.follow(verdict); status.Conditions[0].Status != ready || len(verdict.Doubts) != doubts {
			t.Fatalf("%s: %s, with doubts %+v", what, troubles(status), verdict.Doubts)
		}
	}
	step(0, metav1.ConditionTrue, 0, "healthy")

	w.Leases[0].Annotations[heartbeat.RevisionKey] = "run/2"
	step(time.Second, metav1.ConditionTrue, 0, "the Lease is ahead")
	w.first().Revision, w.Leases[0].Annotations[heartbeat.RevisionKey] = 2, "run/3"
	step(time.Second, metav1.ConditionTrue, 0, "both move on")
	w.Leases[0].Annotations[heartbeat.RevisionKey] = "run/4"
	step(time.Second, metav1.ConditionTrue, 0, "only the Lease does")
	if verdict.Due(w.Now) || !verdict.Due(w.Now.Add(time.Second)) {
		t.Error("the verdict is not due when the moment ends")
	}
	step(time.Second, metav1.ConditionUnknown, 2, "for more than a moment")
	if !verdict.Silence.Since.Equal(second(1000)) {
		t.Errorf("silent since %v, and not since the last good renewal", verdict.Silence.Since)
	}

	w.report()
	w.first().Pods = nil
	step(time.Second, metav1.ConditionUnknown, 0, "heard again, without the pod")
	step(judge.Grace, metav1.ConditionUnknown, 1, "and for long enough to be a gap")
	w.report()
	step(time.Second, metav1.ConditionTrue, 0, "mended")

	w.Policies[0].Generation++
	step(time.Second, metav1.ConditionUnknown, 0, "edited")
	step(judge.Grace, metav1.ConditionUnknown, 1, "and the agent does not follow")
	w.report()
	step(time.Second, metav1.ConditionTrue, 0, "it does")

	w.Policies[0].Generation++
	w.report()
	w.first().Pods = nil
	step(time.Second, metav1.ConditionUnknown, 0, "the report that first has a generation lacks its pod")
	w.report()
	step(time.Second, metav1.ConditionTrue, 0, "mended")

	w.first().Pods[0].Containers[0].Ended = new(metav1.NewTime(w.Now))
	step(time.Second, metav1.ConditionTrue, 0, "the agent sees an exit before the kubelet")
	step(20*time.Second, metav1.ConditionTrue, 0, "which is slow")
	step(20*time.Second, metav1.ConditionUnknown, 1, "or the agent is wrong")
}

func TestAFirstVerdictDoubtsAnExitThatTheKubeletNeverSaw(t *testing.T) {
	for ended, want := range map[int]judge.Standing{990: judge.Pending, 960: judge.Unknown, 5000: judge.Unknown} {
		w := newWorld([]string{"a"}, judgetest.Enforce)
		w.first().Pods[0].Containers[0].Ended = new(metav1.NewTime(second(ended)))
		if got := w.judge().Nodes[0].Pods[0].Standing; got != want {
			t.Errorf("at second 1000, a pod whose container ended at %d is %v, want %v", ended, got, want)
		}
	}
}

func TestAFirstVerdictDatesAReportThatIsBehindByItsLease(t *testing.T) {
	for _, tc := range []struct {
		revision, behind string
		since            int
	}{{"run/2", "", 1000}, {"run/2", "1m0s", 940}, {"another/1", "1s", 100}} {
		w := newWorld([]string{"a"}, judgetest.Enforce)
		w.first().Changed = metav1.NewTime(second(100))
		w.Leases[0].Annotations = map[string]string{heartbeat.RevisionKey: tc.revision, heartbeat.BehindKey: tc.behind}
		if silence := w.judge().Nodes[0].Silence; silence == nil || !silence.Since.Equal(second(tc.since)) {
			t.Errorf("%+v: the silence is %+v", tc, silence)
		}
	}
}

func TestStatusStaysSmallWhenEverythingFails(t *testing.T) {
	var nodes []string
	for i := range 100 {
		nodes = append(nodes, fmt.Sprintf("%0253d", i))
	}
	w := newWorld(nodes, judgetest.Enforce)
	for i := range w.Reports {
		g := gap(coverage.AttachFailed, coverage.Open, observation, enforcement)
		g.Message = strings.Repeat("<\x1b\n", 1000)
		w.Reports[i].Status.Policies[0].Warnings = []string{g.Message + nodes[i]}
		judgetest.Fail(&w.Reports[i].Status, g)
	}
	w.Leases = w.Leases[10:]
	status := w.judge().Policies[0].Status
	if encoded, _ := json.Marshal(status); len(encoded) > 16<<10 || strings.Contains(string(encoded), `\u001b`) {
		t.Errorf("%d bytes: %.2000s", len(encoded), encoded)
	}
	var names []string
	for _, node := range status.UnhealthyNodes {
		names = append(names, node.Name)
	}
	if want := (v1alpha1.NodeCounts{Summary: "0/100", Expected: 100, Failing: 90, Unknown: 10}); status.Nodes != want || !slices.Equal(names, nodes[10:30]) {
		t.Errorf("counted %+v, and listed %d nodes that are not the first 20 to fail", status.Nodes, len(names))
	}
}

func TestAContainerMayHaveRunBeforeItsRecordedStart(t *testing.T) {
	for name, tc := range map[string]struct{ admitted, started, finished, want int }{
		"but not long before":     {0, 100, 200, 95},
		"nor before its pod":      {98, 100, 200, 98},
		"stamped after its exit":  {0, 100, 92, 87},
		"the pod's time is later": {150, 100, 200, 100},
	} {
		pod := judgetest.Pod("shop", "web", "web", "a", second(tc.started))
		pod.Status.StartTime = new(metav1.NewTime(second(tc.admitted)))
		pod.Status.ContainerStatuses[0] = terminated(pod.Status.ContainerStatuses[0], second(tc.finished))
		if got := judge.NewPod(pod); !got.Containers[0].Earliest.Equal(second(tc.want)) || !got.Started.Equal(second(tc.want)) {
			t.Errorf("%s: %+v, want %v", name, got, second(tc.want))
		}
	}
}
