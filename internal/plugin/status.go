package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/apiread"
	"github.com/sightline-runtime/sightline/internal/judge"
)

// Status is the answer to `status`.
type Status struct {
	Header
	Namespace  string     `json:"namespace,omitempty"`
	Controller Controller `json:"controller"`
	Counts     struct {
		Nodes v1alpha1.NodeCounts `json:"nodes"`
		Pods  v1alpha1.PodCounts  `json:"pods"`
	} `json:"counts"`
	// In these the worst come first.
	Policies []Policy `json:"policies"`
	Rules    []Policy `json:"rules,omitempty"`
	// Sensors has those that are on, once for each scope.
	Sensors []Policy `json:"sensors,omitempty"`
	// Hosts holds those that a rule or a sensor selects.
	Hosts         []Host `json:"hosts,omitempty"`
	Nodes         []Node `json:"nodes"`
	UncoveredPods []Pod  `json:"uncoveredPods"`
}

// Policy has the Ready condition that a policy, a rule or a sensor deserves now, whatever its stored status says.
type Policy struct {
	Name string `json:"name"`
	// Mode is a policy's, and Scope a rule's or a sensor's.
	Mode     v1alpha1.Mode          `json:"mode,omitempty"`
	Scope    v1alpha1.RuleScope     `json:"scope,omitempty"`
	Ready    metav1.ConditionStatus `json:"ready"`
	Reason   string                 `json:"reason"`
	Message  string                 `json:"message"`
	Nodes    v1alpha1.NodeCounts    `json:"nodes"`
	Pods     v1alpha1.PodCounts     `json:"pods"`
	Warnings []string               `json:"warnings,omitempty"`

	noun string
}

// Node is one that should have an agent, or that holds a selected pod. The fields that follow Pods
// are from its last report, fresh or not.
type Node struct {
	Name     string `json:"name"`
	Expected bool   `json:"expected"`
	Cause
	Pods      v1alpha1.PodCounts `json:"pods"`
	Backend   string             `json:"backend,omitempty"`
	Discovery v1alpha1.Discovery `json:"discovery,omitempty"`
	Version   string             `json:"version,omitempty"`
	Kernel    string             `json:"kernel,omitempty"`
	Warnings  []string           `json:"warnings,omitempty"`
}

// Host is what runs on a node outside its pods, and the worst of its troubles.
type Host struct {
	Node string `json:"node"`
	Cause
	Generation string `json:"generation,omitempty"`
	Baseline   string `json:"baseline,omitempty"`
}

func hostOf(node *judge.NodeVerdict) Host {
	host := node.Host
	if host == nil || len(host.Observed) == 0 {
		return Host{Node: node.Name, Cause: Cause{State: notSelected}}
	}
	return Host{node.Name, causeOf(host.Cause, State(coverage.Covered)), host.Generation, host.Baseline}
}

// Pod is a selected pod and the worst of its troubles.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node,omitempty"`
	Cause
}

// Status tells how things stand.
func (p Plugin) Status(ctx context.Context) (Verdict, error) {
	s, err := p.status(ctx, func(i apiread.Installation) *apiread.Inventory {
		return p.Client.Inventory(i, apiread.Scope{Namespace: p.Namespace})
	})
	if err != nil {
		return CouldNotTell, err
	}
	return p.write(s)
}

func (p Plugin) status(ctx context.Context, inventory func(apiread.Installation) *apiread.Inventory) (*Status, error) {
	installation, err := p.Client.Installation(ctx)
	if err != nil {
		return nil, err
	}
	s := &Status{
		Namespace: p.Namespace, Controller: controllerOf(installation, p.Client.Now()),
		Policies: []Policy{}, Nodes: []Node{}, UncoveredPods: []Pod{},
	}
	snapshot, err := inventory(installation).Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	if p.Namespace != "" {
		if !slices.ContainsFunc(snapshot.Namespaces, func(n corev1.Namespace) bool { return n.Name == p.Namespace }) {
			return nil, fmt.Errorf("there is no namespace %s", p.Namespace)
		}
		narrow(&snapshot, p.Namespace)
	}
	verdict := judge.Cluster(snapshot)
	for _, policy := range verdict.Policies {
		if policy.Rule {
			s.Rules = append(s.Rules, policyOf(policy))
		} else {
			s.Policies = append(s.Policies, policyOf(policy))
		}
	}
	for _, sensor := range verdict.Sensors {
		s.Sensors = append(s.Sensors, policyOf(sensor))
	}
	for _, node := range verdict.Nodes {
		s.addNode(node)
	}
	s.addPods(verdict.Unscheduled)
	s.finish()
	s.Header = s.conclude(snapshot)
	return s, nil
}

// narrow keeps the policies, rules, sensors and nodes that concern a namespace's pods, so that a fault elsewhere is not its own.
func narrow(snapshot *judge.Snapshot, namespace string) {
	nodes, policies := map[string]bool{}, map[types.UID]bool{}
	verdict := judge.Cluster(*snapshot)
	for _, node := range append(verdict.Nodes, verdict.Unscheduled) {
		for _, pod := range node.Pods {
			if pod.Namespace != namespace || pod.Standing == judge.Finished {
				continue
			}
			nodes[node.Name] = true
			for _, policy := range pod.Policies {
				policies[policy.UID] = true
			}
		}
	}
	snapshot.Policies = slices.DeleteFunc(snapshot.Policies, func(p v1alpha1.RuntimePolicy) bool { return !policies[p.UID] })
	snapshot.Rules = slices.DeleteFunc(snapshot.Rules, func(r v1alpha1.DetectionRule) bool { return !policies[r.UID] })
	snapshot.Nodes = slices.DeleteFunc(snapshot.Nodes, func(n corev1.Node) bool { return !nodes[n.Name] })
	if snapshot.DaemonSet != nil {
		snapshot.DaemonSet.Status.DesiredNumberScheduled = 0
		sensors := map[string]string{}
		if annotations := snapshot.DaemonSet.Spec.Template.Annotations; len(nodes) > 0 {
			sensors[judge.ContainerSensorsKey] = annotations[judge.ContainerSensorsKey]
		}
		snapshot.DaemonSet.Spec.Template.Annotations = sensors
	}
}

func policyOf(v judge.PolicyVerdict) Policy {
	ready := meta.FindStatusCondition(v.Status.Conditions, v1alpha1.ConditionReady)
	p := Policy{
		Name: v.Name, Ready: ready.Status, Reason: ready.Reason, Message: ready.Message,
		Nodes: v.Status.Nodes, Pods: v.Status.Pods, Warnings: v.Status.Warnings, noun: v.Noun(),
	}
	switch {
	case v.OnHosts():
		p.Scope = v1alpha1.ScopeHost
	case v.Rule || v.Sensor:
		p.Scope = v1alpha1.ScopeContainer
	case v.InForce != nil:
		p.Mode = v.InForce.Mode
	}
	return p
}

func (s *Status) addNode(v *judge.NodeVerdict) {
	n := Node{Name: v.Name, Expected: v.Expected, Cause: causeOf(v.Cause, healthy), Pods: s.addPods(v)}
	host := hostOf(v)
	if host.State != notSelected {
		s.Hosts = append(s.Hosts, host)
	}
	switch counts := &s.Counts.Nodes; {
	case !v.Expected && n.Pods.Failing+n.Pods.Unknown == 0 && host.State == notSelected:
		return
	case !v.Expected:
		counts.Unreached++
	case v.Cause.Definite():
		counts.Failing++
	case v.Cause != nil:
		counts.Unknown++
	default:
		counts.Healthy++
	}
	if report := v.Report; report != nil {
		n.Discovery, n.Version, n.Kernel, n.Warnings = report.Discovery, report.Agent.Version, report.Agent.Kernel, slices.Clone(report.Warnings)
		for _, source := range report.Sources {
			if source.Name == coverage.OpenExecObserve {
				n.Backend = source.Backend
			}
			if source.State != coverage.Covered && v.Cause == nil {
				n.Warnings = append(n.Warnings, fmt.Sprintf("source %s, which no policy here needs, is %s: %s: %s", source.Name, source.State, source.Reason, source.Message))
			}
		}
	}
	s.Nodes = append(s.Nodes, n)
}

// addPods returns the node's own counts.
func (s *Status) addPods(node *judge.NodeVerdict) (counts v1alpha1.PodCounts) {
	for _, pod := range node.Pods {
		if s.Namespace != "" && pod.Namespace != s.Namespace || stateOf(pod) == notSelected {
			continue
		}
		tally(&counts, pod.Standing)
		tally(&s.Counts.Pods, pod.Standing)
		if pod.Cause != nil {
			s.UncoveredPods = append(s.UncoveredPods, Pod{pod.Namespace, pod.Name, node.Name, causeOf(pod.Cause, "")})
		}
	}
	summarize(&counts)
	return counts
}

// stateOf does not call a pod covered if its policies ask nothing.
func stateOf(pod *judge.PodVerdict) State {
	switch {
	case pod == nil:
		return notSelected
	case pod.Cause != nil:
		return State(pod.Cause.State)
	case len(pod.Observed) == 0 && pod.Standing != judge.Excluded:
		return notSelected
	}
	return State(pod.Standing.String())
}

func tally(counts *v1alpha1.PodCounts, standing judge.Standing) {
	switch standing {
	case judge.Covered:
		counts.Covered++
	case judge.Failing:
		counts.Failing++
	case judge.Pending:
		counts.Pending++
	case judge.Finished:
		counts.Finished++
	case judge.Excluded:
		counts.Excluded++
	default:
		counts.Unknown++
	}
}

func summarize(c *v1alpha1.PodCounts) {
	c.Selected = c.Covered + c.Failing + c.Unknown + c.Pending
	c.Summary = fmt.Sprintf("%d/%d", c.Covered, c.Selected)
}

func (s *Status) finish() {
	summarize(&s.Counts.Pods)
	nodes := &s.Counts.Nodes
	nodes.Expected = nodes.Healthy + nodes.Failing + nodes.Unknown
	nodes.Summary = fmt.Sprintf("%d/%d", nodes.Healthy, nodes.Expected)

	for _, list := range [][]Policy{s.Policies, s.Rules, s.Sensors} {
		slices.SortStableFunc(list, func(a, b Policy) int { return a.state().compare(b.state()) })
	}
	slices.SortStableFunc(s.Hosts, func(a, b Host) int { return a.State.compare(b.State) })
	slices.SortStableFunc(s.Nodes, func(a, b Node) int { return a.State.compare(b.State) })
	slices.SortFunc(s.UncoveredPods, func(a, b Pod) int {
		return cmp.Or(a.State.compare(b.State), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

func (p Policy) state() State {
	switch p.Ready {
	case metav1.ConditionTrue:
		return healthy
	case metav1.ConditionFalse:
		return State(coverage.Blind)
	default:
		return State(coverage.Unknown)
	}
}

func countReady(policies []Policy, ready metav1.ConditionStatus) (n int) {
	for _, p := range policies {
		if p.Ready == ready {
			n++
		}
	}
	return n
}

// countSensors counts one once, whatever its scopes.
func countSensors(sensors []Policy, ready metav1.ConditionStatus) int {
	names := map[string]bool{}
	for _, s := range sensors {
		if s.Ready == ready {
			names[s.Name] = true
		}
	}
	return len(names)
}

// onlyWaits reports whether all that is known to fail is the want of a full baseline. Any other
// fault of a pod or a node is that of a policy, a rule or a sensor too.
func (s *Status) onlyWaits() bool {
	return !slices.ContainsFunc(slices.Concat(s.Policies, s.Rules, s.Sensors), func(p Policy) bool {
		return p.Ready == metav1.ConditionFalse && !judge.Waiting(coverage.Reason(p.Reason))
	})
}

// conclude puts a known fault before silence, as False outranks Unknown in a condition.
func (s *Status) conclude(snapshot judge.Snapshot) Header {
	list := func(pods, nodes int32, ready metav1.ConditionStatus) string {
		var parts []string
		for i, n := range []int{int(pods), int(nodes), countReady(s.Policies, ready), countReady(s.Rules, ready), countSensors(s.Sensors, ready)} {
			if n > 0 {
				parts = append(parts, count(n, []string{"pod", "node", "policy", "rule", "sensor"}[i]))
			}
		}
		return strings.Join(parts, ", ")
	}
	nodes, pods := s.Counts.Nodes, s.Counts.Pods
	verdict, summary := Covered, "every selected pod that runs is covered"
	switch faults, silent := list(pods.Failing, nodes.Failing, metav1.ConditionFalse), list(pods.Unknown, nodes.Unknown+nodes.Unreached, metav1.ConditionUnknown); {
	case !s.Controller.Alive:
		verdict, summary = CouldNotTell, s.Controller.silence
	case faults != "" && s.onlyWaits():
		verdict, summary = Gap, "the want of a full baseline affects "+faults
	case faults != "":
		verdict, summary = Gap, "a fault affects "+faults
	case snapshot.DaemonSet == nil:
		verdict, summary = CouldNotTell, "there is no DaemonSet of agents in namespace "+snapshot.Home
	case silent != "":
		verdict, summary = CouldNotTell, "there is no fresh evidence for "+silent
	case s.Namespace == "" && nodes.Expected == 0:
		verdict, summary = CouldNotTell, "the agents' DaemonSet reaches no node"
	case pods.Covered == 0 && len(s.Hosts) > 0:
		summary = "every selected host is covered, and no running pod is selected"
	case pods.Covered == 0:
		summary = "no policy with rules selects a running pod, so nothing is watched"
	case len(s.Policies)+len(s.Rules) == 0:
		summary = "the sensors cover every pod that runs, and no policy or rule selects one"
	case pods.Pending > 0:
		summary = "every selected pod is covered, or is still starting"
	}
	return newHeader(verdict, summary, snapshot.Now)
}
