package judge_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
)

// detecting has a policy and a rule that are both named p, a rule q that needs no baseline, and a rule r on hosts.
func detecting(nodes ...string) *world {
	w := newWorld(nodes, judgetest.Monitor)
	for name, spec := range map[string]string{
		"p": judgetest.PodRule, "q": strings.Replace(judgetest.PodRule, "Required", "None", 1), "r": judgetest.HostRule,
	} {
		w.Rules = append(w.Rules, *judgetest.Rule(name, spec, second(0)))
	}
	w.report()
	return w
}

func (w *world) rule(name string) *v1alpha1.DetectionRule {
	for i := range w.Rules {
		if w.Rules[i].Name == name {
			return &w.Rules[i]
		}
	}
	return nil
}

func (w *world) failEvaluation(rule string) {
	for i := range w.first().Rules {
		if entry := &w.first().Rules[i]; entry.Name == rule {
			entry.Unusable = []string{"no such key"}
		}
	}
}

// unready gives the counts and the Ready condition of all that is not wholly well.
func unready(v *judge.Verdict) string {
	var rows []string
	for _, p := range v.Policies {
		if ready := p.Status.Conditions[0]; ready.Reason != v1alpha1.ReasonMonitoring || p.Status.Nodes.Summary != "2/2" {
			rows = append(rows, fmt.Sprintf("%s %s %s %s %c:%s", p.Noun(), p.Name, p.Status.Nodes.Summary, p.Status.Pods.Summary, ready.Status[0], ready.Reason))
		}
	}
	return strings.Join(rows, "; ")
}

func TestRules(t *testing.T) {
	learning, dropped := gap(coverage.BaselineLearning, coverage.Baseline, observation), gap(coverage.EventsDropped, coverage.Open, observation)
	selectNodes := func(w *world, pool string) {
		w.Nodes[1].Labels["pool"] = "b"
		w.rule("r").Spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"pool": pool}}
	}
	for name, tc := range map[string]struct {
		edit func(*world)
		want string
	}{
		"healthy": {func(*world) {}, ""},
		"learning concerns only the rule that needs a baseline": {
			func(w *world) { judgetest.Fail(w.first(), learning) }, "rule p 1/2 1/2 F:BaselineLearning",
		},
		"as a partial baseline does": {
			func(w *world) {
				judgetest.Fail(w.first(), gap(coverage.BaselinePartial, coverage.Baseline, observation))
			}, "rule p 1/2 1/2 F:BaselinePartial",
		},
		"learning hides no loss elsewhere": {func(w *world) {
			judgetest.Fail(w.first(), learning)
			judgetest.Fail(&w.Reports[1].Status, dropped)
		}, "policy p 1/2 1/2 F:ObservationUnavailable; rule p 0/2 0/2 F:ObservationUnavailable; rule q 1/2 1/2 F:ObservationUnavailable"},
		"nor an error": {func(w *world) {
			judgetest.Fail(w.first(), learning)
			w.failEvaluation("p")
		}, "rule p 1/2 1/2 F:RuleError"},
		"an error concerns only the rule that has it": {func(w *world) {
			judgetest.Fail(w.first(), gap(coverage.RuleError, coverage.Rule, observation))
			w.failEvaluation("q")
		}, "rule q 1/2 1/2 F:ObservationUnavailable"},
		"a policy does not vouch for the rule of its name": {
			func(w *world) { w.first().Pods[0].Rules = []string{"q"} }, "rule p 1/2 1/2 U:ReportStale",
		},
		"an agent that knows no rules": {
			func(w *world) { w.first().Rules = nil }, "rule p 1/2 1/2 U:ReportStale; rule q 1/2 1/2 U:ReportStale; rule r 1/2 - U:ReportStale",
		},
		"a rule does not compile": {func(w *world) {
			w.rule("q").Spec.Condition = "event.nothing"
			w.report()
		}, "rule q 0/2 0/2 F:CompileFailed"},
		"a host learns": {func(w *world) { judgetest.FailHost(w.first(), learning) }, "rule r 1/2 - F:BaselineLearning"},
		"a host has no identity": {
			func(w *world) {
				judgetest.FailHost(w.first(), gap(coverage.IdentityPending, coverage.Baseline, observation))
			}, "rule r 1/2 - F:IdentityPending",
		},
		"a host's loss is not its pods'": {func(w *world) { judgetest.FailHost(w.first(), dropped) }, "rule r 1/2 - F:ObservationUnavailable"},
		"a host is not monitored":        {func(w *world) { w.first().Host = nil }, "rule r 1/2 - F:HostUnwatched"},
		"a host does not have the rule":  {func(w *world) { w.first().Host.Rules = nil }, "rule r 1/2 - U:ReportStale"},
		"a host lacks a behavior":        {func(w *world) { w.first().Host.Observed = nil }, "rule r 1/2 - U:ReportStale"},
		"a host that is not selected does not count": {func(w *world) {
			selectNodes(w, "b")
			w.first().Host, w.DaemonSet.Status.DesiredNumberScheduled = nil, 2
		}, "rule r 1/1 - T:Monitoring"},
		"no host is selected": {func(w *world) { selectNodes(w, "c") }, "rule r 0/0 - T:NoMatchingNodes"},
		"a host is beyond the DaemonSet's reach": {
			func(w *world) { w.Nodes = append(w.Nodes, *judgetest.Node("c", second(0))); w.Nodes[2].Labels = nil }, "rule r 2/2 - U:AgentMissing",
		},
		"discovery is of containers": {
			func(w *world) { w.first().Gaps = []v1alpha1.GapReport{gap(coverage.DiscoveryLost, "")} },
			"policy p 1/2 2/2 F:DiscoveryLost; rule p 1/2 2/2 F:DiscoveryLost; rule q 1/2 2/2 F:DiscoveryLost",
		},
		"silence": {
			func(w *world) { w.Leases = w.Leases[1:] },
			"policy p 1/2 1/2 U:ReportStale; rule p 1/2 1/2 U:ReportStale; rule q 1/2 1/2 U:ReportStale; rule r 1/2 - U:ReportStale",
		},
	} {
		w := detecting("a", "b")
		tc.edit(w)
		if got := unready(w.judge()); got != tc.want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, got, tc.want)
		}
	}
}

func TestAHostIsGreenOnlyWithAllItsEvidence(t *testing.T) {
	w := newWorld([]string{"a"})
	w.Rules = append(w.Rules, *judgetest.Rule("r", judgetest.HostRule, second(0)))
	w.report()
	scope := judge.NewScope(w.Home, w.DaemonSet, []*judge.Policy{w.judge().Policies[0].Policy}, nil)
	rapid.Check(t, func(t *rapid.T) {
		report, lease := w.first().DeepCopy(), judge.ReadLease(&w.Leases[0])
		host := report.Host
		reason := rapid.SampledFrom(append(coverage.Reasons(), "", "FromTheFuture")).Draw(t, "reason")
		behavior := rapid.SampledFrom([]coverage.Behavior{coverage.Open, coverage.Baseline}).Draw(t, "behavior")
		add := func(g v1alpha1.GapReport, onHost bool) {
			g.Host = onHost
			report.Gaps = append(report.Gaps, g)
		}
		harmless := []func(){
			func() { add(gap(reason, coverage.Exec, observation), true) },
			func() { add(gap(reason, behavior, observation), false) },
			func() { report.Sources[2] = down(coverage.EgressObserve, reason) },
		}
		harmful := []func(){
			func() { add(gap(reason, behavior, observation), true) },
			func() {
				host.Observed = slices.DeleteFunc(host.Observed, func(b coverage.Behavior) bool { return b == behavior })
			},
			func() { host.Rules = []string{"other"} },
			func() { report.Host = nil },
			func() { report.Rules[0].UID = "other" },
			func() { report.Rules[0].InForce = 0 },
			func() { report.Rules[0].Unusable = []string{"no such key"} },
			func() { report.Sources[0] = down(coverage.OpenExecObserve, reason) },
			func() { lease.Renewed = second(900) },
		}
		harm := rapid.SliceOfN(rapid.SampledFrom(harmful), 0, 2).Draw(t, "harm")
		for _, edit := range append(rapid.SliceOfN(rapid.SampledFrom(harmless), 0, 2).Draw(t, "noise"), harm...) {
			edit()
		}
		node := scope.Node(judge.Evidence{Node: &w.Nodes[0], Pods: w.Pods, Report: report, Lease: lease}, nil, w.Now)
		if status := scope.Status(0, judge.Fleet{Nodes: []*judge.NodeVerdict{node}}, nil, w.Now); meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) != (len(harm) == 0) {
			t.Fatalf("after %d faults: %s", len(harm), troubles(status))
		}
	})
}

func TestAHostThatIsNotWatchedIsInDoubt(t *testing.T) {
	w := detecting("a")
	verdict, _ := w.follow(nil)
	w.first().Host = nil
	doubts := func(at int) string {
		w.Now = second(at)
		verdict, _ = w.follow(verdict)
		var rows []string
		for _, d := range verdict.Doubts {
			if d.Host {
				rows = append(rows, fmt.Sprint(d.Reason, " ", d.Start.Sub(second(0)).Seconds(), " ", d.Unobserved))
			}
		}
		return strings.Join(rows, "; ")
	}
	for _, step := range []struct {
		at   int
		want string
	}{{1001, ""}, {1007, "HostUnwatched 1001 [baseline open]"}, {1020, "HostUnwatched 1001 [baseline open]"}, {1041, "ReportStale 1000 [baseline open]"}} {
		if got := doubts(step.at); got != step.want {
			t.Errorf("at %d: got %q, want %q", step.at, got, step.want)
		}
	}
}
