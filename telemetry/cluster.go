package telemetry

import (
	"time"

	"github.com/sightline-runtime/sightline/coverage"
)

// Cluster is what the leading controller has judged.
type Cluster struct {
	// LastPass is when its last pass without a failure began.
	LastPass  time.Time
	Nodes     []Node
	Policies  []Policy
	Rules     []Rule
	Baselines []Baseline
	Seconds   []Seconds
}

// Node is the judgement of a node.
type Node struct {
	Name     string
	Expected bool
	// LastReport is zero if there has been none.
	LastReport time.Time
	State      coverage.State
	// Silence is why its agent is not heard, if it is not.
	Silence coverage.Reason
}

// Policy is the status of a RuntimePolicy.
type Policy struct {
	Name string
	// Ready is the status of that condition: True, False or Unknown.
	Ready             string
	Selected, Covered int
}

// Seconds adds up the time for which a behavior of a namespace's pods was to be covered, and was.
type Seconds struct {
	Namespace         string
	Behavior          coverage.Behavior
	Expected, Covered time.Duration
}

func clusterMetrics() []instrument {
	var (
		node    = label(nodeKey, "The node that is judged.")
		policy  = label("policy", "The RuntimePolicy.")
		seconds = []Label{
			label(namespaceKey, "The namespace of the pods; `_overflow` for those beyond 2,000, and `_host` for what sensors cover of hosts."), label("behavior", "The behavior."),
		}
	)
	return []instrument{{Metric: Metric{
		Name: "sightline.controller.last_pass.timestamp", Prometheus: "sightline_controller_last_pass_timestamp_seconds", Type: Gauge, Unit: "s",
		Help: "When the leader's last pass without a failure began, in Unix time.",
	}, points: func(snap *snapshot, emit emit) {
		if !snap.cluster.LastPass.IsZero() {
			emit(unix(snap.cluster.LastPass))
		}
	}}, {Metric: Metric{
		Name: "sightline.node.expected", Prometheus: "sightline_node_expected", Type: Gauge, Unit: "{node}", Labels: []Label{node},
		Help: "1 if the DaemonSet should run on the node, or a selected pod does. It is 0 for ten minutes after the node is deleted.",
	}, points: perNode(func(n Node) float64 { return truth(n.Expected) })}, {Metric: Metric{
		Name: "sightline.node.last_report.timestamp", Prometheus: "sightline_node_last_report_timestamp_seconds", Type: Gauge, Unit: "s", Labels: []Label{node},
		Help: "When the node's Lease last vouched for its report, in Unix time on the controller's clock. It is absent until the node has reported.",
	}, points: lastReports}, {Metric: Metric{
		Name: "sightline.node.state", Prometheus: "sightline_node_state", Type: Gauge, Unit: "{state}", Labels: []Label{node},
		Help: "The node's worst state: 0 Unknown, 1 Blind, 2 Degraded, 3 Covered.",
	}, points: perNode(stateNumber)}, {Metric: Metric{
		Name: "sightline.node.silent", Prometheus: "sightline_node_silent", Type: Gauge, Unit: "{node}",
		Labels: []Label{node, label("reason", "`AgentMissing`, `AgentDown` or `ReportStale`.")},
		Help:   "1 while an expected node's agent is not heard for this reason, 0 otherwise.",
	}, points: silences}, {Metric: Metric{
		Name: "sightline.policy.ready", Prometheus: "sightline_policy_ready", Type: Gauge, Unit: "{policy}", Labels: []Label{policy},
		Help: "The policy's Ready condition: 1 True, 0 False, -1 Unknown.",
	}, points: func(snap *snapshot, emit emit) {
		for _, p := range snap.cluster.Policies {
			emit(truth(p.Ready == "True")-truth(p.Ready != "True" && p.Ready != "False"), p.Name)
		}
	}}, {Metric: Metric{
		Name: "sightline.policy.pods", Prometheus: "sightline_policy_pods", Type: Gauge, Unit: "{pod}",
		Labels: []Label{policy, label("state", "`selected` for those that run, `covered` for those of them that are.")},
		Help:   "The policy's pods.",
	}, points: func(snap *snapshot, emit emit) {
		for _, p := range snap.cluster.Policies {
			emit(float64(p.Selected), p.Name, "selected")
			emit(float64(p.Covered), p.Name, "covered")
		}
	}}, {Metric: Metric{
		Name: "sightline.coverage.expected", Prometheus: "sightline_coverage_expected_seconds_total", Type: Counter, Unit: "s", Labels: seconds,
		Help: "Pod-seconds that should have been covered, from the controller's inventory. It runs 60 s behind the clock.",
	}, points: perSeconds(func(s Seconds) time.Duration { return s.Expected })}, {Metric: Metric{
		Name: "sightline.coverage.covered", Prometheus: "sightline_coverage_covered_seconds_total", Type: Counter, Unit: "s", Labels: seconds,
		Help: "Those of the expected pod-seconds that lie in no gap. It advances together with them.",
	}, points: perSeconds(func(s Seconds) time.Duration { return s.Covered })}}
}

func perNode(value func(Node) float64) func(*snapshot, emit) {
	return func(snap *snapshot, emit emit) {
		for _, n := range snap.cluster.Nodes {
			emit(value(n), n.Name)
		}
	}
}

func stateNumber(n Node) float64 {
	switch n.State {
	case coverage.Covered:
		return 3
	case coverage.Degraded:
		return 2
	case coverage.Blind:
		return 1
	default:
		return 0
	}
}

func lastReports(snap *snapshot, emit emit) {
	for _, n := range snap.cluster.Nodes {
		if !n.LastReport.IsZero() {
			emit(unix(n.LastReport), n.Name)
		}
	}
}

func silences(snap *snapshot, emit emit) {
	for _, n := range snap.cluster.Nodes {
		for _, reason := range []coverage.Reason{coverage.AgentMissing, coverage.AgentDown, coverage.ReportStale} {
			emit(truth(n.Expected && n.Silence == reason), n.Name, string(reason))
		}
	}
}

func perSeconds(value func(Seconds) time.Duration) func(*snapshot, emit) {
	return func(snap *snapshot, emit emit) {
		for _, s := range snap.cluster.Seconds {
			emit(value(s).Seconds(), s.Namespace, string(s.Behavior))
		}
	}
}
