package judge_test

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
)

// TestMain fixes rapid's defaults. On the command line, -rapid.seed=0 asks for a random seed.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func second(n int) time.Time { return time.Unix(1_800_000_000+int64(n), 0) }

// world is a cluster at second 1000, in which all began at second 0.
type world struct {
	judge.Snapshot
	pods []corev1.Pod
}

// newWorld has a policy for each spec, and on each node an agent and the pod shop/web-NODE, all healthy.
func newWorld(nodes []string, specs ...string) *world {
	w := &world{Snapshot: judge.Snapshot{Now: second(1000), Home: judgetest.Home, DaemonSet: judgetest.DaemonSet(second(0))}}
	for i, spec := range specs {
		w.Policies = append(w.Policies, *judgetest.Policy(string(rune('p'+i)), spec, second(0)))
	}
	for _, node := range nodes {
		w.Nodes = append(w.Nodes, *judgetest.Node(node, second(0)))
		w.pods = append(w.pods, *judgetest.Pod("shop", "web-"+node, "web", node, second(0)), *judgetest.Agent(w.DaemonSet, node, second(0)))
	}
	w.report()
	return w
}

// report has every agent tell the truth.
func (w *world) report() {
	w.Reports, w.Leases = nil, nil
	for _, node := range w.Nodes {
		report := judgetest.Report(node.Name, w.Policies, w.pods, w.Now)
		if len(w.Rules) > 0 {
			judgetest.Detect(report, w.Rules, w.pods)
		}
		report.Status.Agent.Started = metav1.NewTime(second(0))
		w.Reports, w.Leases = append(w.Reports, *report), append(w.Leases, *judgetest.Lease(report, w.Now))
	}
}

func (w *world) judge() *judge.Verdict {
	w.Pods = nil
	for i := range w.pods {
		w.Pods = append(w.Pods, judge.NewPod(&w.pods[i]))
	}
	return judge.Cluster(w.Snapshot)
}

// follow judges the first node, as one who watches it does.
func (w *world) follow(previous *judge.NodeVerdict) (*judge.NodeVerdict, v1alpha1.RuntimePolicyStatus) {
	var policies []*judge.Policy
	for _, p := range w.judge().Policies {
		policies = append(policies, p.Policy)
	}
	scope := judge.NewScope(w.Home, w.DaemonSet, policies, nil)
	v := scope.Node(judge.Evidence{Node: &w.Nodes[0], Pods: w.Pods, Report: &w.Reports[0].Status, Lease: judge.ReadLease(&w.Leases[0])}, previous, w.Now)
	return v, scope.Status(0, judge.Fleet{Nodes: []*judge.NodeVerdict{v}}, nil, w.Now)
}

func (w *world) first() *v1alpha1.NodeReport { return &w.Reports[0].Status }

// troubles gives the counts, and each condition that is not as it is when all is well.
func troubles(status v1alpha1.RuntimePolicyStatus) string {
	words := []string{status.Nodes.Summary, status.Pods.Summary}
	for _, c := range status.Conditions {
		well := metav1.ConditionTrue
		if c.Type == v1alpha1.ConditionStalled {
			well = metav1.ConditionFalse
		}
		if c.Status != well {
			short := strings.TrimSuffix(strings.TrimPrefix(c.Type, "Event"), "Available")
			words = append(words, short+"="+string(c.Status[0])+":"+strings.Replace(c.Reason, "Unavailable", "", 1))
		}
	}
	return strings.Join(words, " ")
}

func silent(reason coverage.Reason) string {
	var words []string
	for _, name := range []string{"Ready", "Applied", "Sources", "Enforcement", "Observation"} {
		words = append(words, name+"=U:"+string(reason))
	}
	return strings.Join(words, " ")
}

func gap(reason coverage.Reason, behavior coverage.Behavior, kinds ...coverage.Kind) v1alpha1.GapReport {
	g := v1alpha1.GapReport{Reason: reason, Message: "why", Start: metav1.NewMicroTime(second(900))}
	if slices.Contains(kinds, coverage.Observation) {
		g.Unobserved = []coverage.Behavior{behavior}
	}
	if slices.Contains(kinds, coverage.Enforcement) {
		g.Unenforced = []coverage.Behavior{behavior}
	}
	return g
}

func down(source coverage.Source, reason coverage.Reason) v1alpha1.SourceReport {
	return v1alpha1.SourceReport{Name: source, State: reason.State(), Reason: reason, Message: "why"}
}

func terminated(status corev1.ContainerStatus, finished time.Time) corev1.ContainerStatus {
	status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		StartedAt: status.State.Running.StartedAt, FinishedAt: metav1.NewTime(finished), ContainerID: status.ContainerID,
	}}
	return status
}
