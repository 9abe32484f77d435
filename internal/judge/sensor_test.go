package judge_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
)

// sensing has the policy p, and on each node also the pod blog/db-NODE, which only sensors cover.
func sensing(nodes ...string) *world {
	w := newWorld(nodes, judgetest.Monitor)
	for _, node := range nodes {
		w.pods = append(w.pods, *judgetest.Pod("blog", "db-"+node, "db", node, second(0)))
	}
	w.turnOn()
	w.sense()
	return w
}

func (w *world) turnOn() {
	w.DaemonSet.Spec.Template.Annotations = map[string]string{judge.ContainerSensorsKey: "malware, flow,unheard-of", judge.HostSensorsKey: "integrity"}
}

// sense has every agent tell the truth, and run the sensors.
func (w *world) sense() {
	w.report()
	for i := range w.Reports {
		judgetest.Sense(&w.Reports[i].Status, w.Reports[i].Name, w.pods, []coverage.Behavior{coverage.Flow, coverage.Malware}, []coverage.Behavior{coverage.Integrity})
	}
}

func TestSensors(t *testing.T) {
	source := func(w *world, name coverage.Source) *v1alpha1.SourceReport {
		return &w.first().Sources[slices.IndexFunc(w.first().Sources, func(s v1alpha1.SourceReport) bool { return s.Name == name })]
	}
	for name, tc := range map[string]struct {
		edit func(*world)
		want string
	}{
		"healthy": {func(*world) {}, ""},
		"a sensor's gap is not the policy's": {
			func(w *world) { judgetest.Fail(w.first(), gap(coverage.ScanSkipped, coverage.Malware, observation)) },
			"sensor malware 1/2 3/4 F:ObservationUnavailable",
		},
		"nor is its source's": {
			func(w *world) {
				*source(w, coverage.MalwareScan) = down(coverage.MalwareScan, coverage.ScannerUnavailable)
			},
			"sensor malware 1/2 2/4 F:ObservationUnavailable",
		},
		"a policy's gap is no sensor's": {
			func(w *world) { judgetest.Fail(w.first(), gap(coverage.EventsDropped, coverage.Open, observation)) },
			"policy p 1/2 1/2 F:ObservationUnavailable",
		},
		"a folder is missing": {
			func(w *world) {
				judgetest.FailHost(w.first(), gap(coverage.FolderMissing, coverage.Integrity, observation))
			},
			"sensor integrity 1/2 - F:ObservationUnavailable",
		},
		"a pod is not listed": {
			func(w *world) { w.first().Pods = w.first().Pods[:1] }, "sensor flow 1/2 3/4 U:ReportStale; sensor malware 1/2 3/4 U:ReportStale",
		},
		"the agents are older than the template": {
			(*world).report, "sensor integrity 0/2 - U:ReportStale; sensor flow 0/2 0/4 U:ReportStale; sensor malware 0/2 0/4 U:ReportStale",
		},
		"silence": {
			func(w *world) { w.Leases = w.Leases[1:] },
			"policy p 1/2 1/2 U:ReportStale; sensor integrity 1/2 - U:ReportStale; sensor flow 1/2 2/4 U:ReportStale; sensor malware 1/2 2/4 U:ReportStale",
		},
		"nothing is expected beyond the DaemonSet's reach": {func(w *world) {
			w.Nodes, w.pods = append(w.Nodes, *judgetest.Node("c", second(0))), append(w.pods, *judgetest.Pod("blog", "db-c", "db", "c", second(0)))
			w.Nodes[2].Labels = nil
		}, ""},
	} {
		w := sensing("a", "b")
		tc.edit(w)
		v := w.judge()
		if got := unready(&judge.Verdict{Policies: slices.Concat(v.Policies, v.Sensors)}); got != tc.want || len(v.Sensors) != 3 {
			t.Errorf("%s, with %d sensors:\ngot  %s\nwant %s", name, len(v.Sensors), got, tc.want)
		}
	}
}

func doubtsOf(v *judge.NodeVerdict) string {
	var rows []string
	for _, d := range v.Doubts {
		who := d.Subject.Pod
		if d.Host {
			who = "host"
		}
		rows = append(rows, strings.TrimSpace(fmt.Sprint(who, " ", d.Start.Sub(second(0)).Seconds(), " ", d.Unobserved)))
	}
	return strings.Join(rows, "; ")
}

func TestADeadAgentIsAGapOfWhatOnlySensorsCover(t *testing.T) {
	w := sensing("a")
	w.Policies = nil
	w.Now = second(1041)
	if got, want := doubtsOf(w.judge().Nodes[0]), "host 1000 [integrity]; 1000 []; db-a 1000 [flow malware]; web-a 1000 [flow malware]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestASensorIsExpectedFromWhenItIsTurnedOn(t *testing.T) {
	w := newWorld([]string{"a"}, judgetest.Monitor)
	verdict, _ := w.follow(nil)
	w.turnOn()
	for _, step := range []struct {
		at   int
		want string
	}{{1001, ""}, {1007, "host 1001 [integrity]; web-a 1001 [flow malware]"}} {
		w.Now = second(step.at)
		var status v1alpha1.RuntimePolicyStatus
		if verdict, status = w.follow(verdict); doubtsOf(verdict) != step.want || troubles(status) != "1/1 1/1" {
			t.Errorf("at %d: doubts %q, want %q; the policy has %s", step.at, doubtsOf(verdict), step.want, troubles(status))
		}
	}
}

func TestAPolicySelectsAPodThatHasASensorsGap(t *testing.T) {
	w := sensing("a")
	w.first().Pods = slices.Concat(w.first().Pods[1:], w.first().Pods[:1])
	judgetest.Fail(w.first(), gap(coverage.ScanSkipped, coverage.Malware, observation))
	verdict, _ := w.follow(nil)
	if pod := verdict.Pods[0]; pod.Name != "db-a" || pod.Ruled() {
		t.Fatalf("pod %s is under a policy: %t", pod.Name, pod.Ruled())
	}
	w.Now, w.pods[2].Labels["app"] = second(1001), "web"
	verdict, status := w.follow(verdict)
	if pod := verdict.Pods[0]; !pod.Ruled() || !pod.RuledSince.Equal(w.Now) || !pod.Selected.Equal(second(0)) {
		t.Errorf("selected at %v, and under a policy (%t) from %v", pod.Selected, pod.Ruled(), pod.RuledSince)
	}
	if got := troubles(status); got != "1/1 1/2" {
		t.Errorf("within the grace, the policy has %s", got)
	}
}
