package judge

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/text"
)

const (
	maxUnhealthyNodes = 20
	maxUnhealthyPods  = 5
	maxWarnings       = 5
	// maxStatus is the size in JSON of a status, besides the selectors that it repeats from the spec.
	maxStatus  = 15 << 10
	maxMessage = 640
)

// Fleet is every node's verdict.
type Fleet struct {
	// Nodes is sorted by name, and holds verdicts made with the policies of the scope that is asked.
	Nodes []*NodeVerdict
	// Desired is how many nodes Kubernetes says that the DaemonSet should run on. No fewer are expected.
	Desired int32
}

// survey adds up the shares of one policy.
type survey struct {
	policy *Policy
	nodes  v1alpha1.NodeCounts
	// reached counts the expected nodes, those too that a rule on hosts does not select.
	reached int32
	pods    [standings]int32
	// These hold the worst of their kind, and how many nodes have one as bad.
	blanket, source, unobserved, unenforced, discovery, unusable finding
	unhealthyNodes, unhealthyPods                                []blame
	warnings                                                     []string
}

type finding struct {
	blame
	nodes int
}

func (f *finding) add(b blame) {
	if b.Cause == nil {
		return
	}
	if b.Definite() && !f.Definite() {
		f.nodes = 0
	}
	if b.rank() > f.rank() {
		f.blame = b
	}
	if b.Definite() == f.Definite() {
		f.nodes++
	}
}

// Status returns what the scope's policy with an index deserves. A condition whose status is the
// same in before keeps its time.
func (s *Scope) Status(policy int, fleet Fleet, before []metav1.Condition, now time.Time) v1alpha1.RuntimePolicyStatus {
	v := &survey{policy: s.policies[policy]}
	for _, warning := range v.policy.warnings {
		v.warn(warning.Error())
	}
	for _, node := range fleet.Nodes {
		v.add(node, policy)
		// Kubernetes does not count again when a node is deleted, but only when its pod is, if ever.
		fleet.Desired -= node.orphans
	}
	switch unseen := fleet.Desired - v.reached; {
	case s.daemonSet == nil:
		v.blanket.add(blame{Cause: infer(coverage.AgentMissing, time.Time{}, "there is no DaemonSet of agents in namespace %s", s.home)})
	case unseen > 0:
		v.blanket.add(blame{Cause: infer(coverage.AgentMissing, time.Time{},
			"DaemonSet %s wants %d pods, but only %d nodes are known to fit it", s.daemonSet.Name, fleet.Desired, v.reached)})
		v.nodes.Expected += unseen
		v.nodes.Unknown += unseen
	case v.reached == 0:
		v.blanket.add(blame{Cause: infer(coverage.AgentMissing, time.Time{}, "DaemonSet %s reaches no node", s.daemonSet.Name)})
	}

	conditions := stamp(v.conditions(), v.policy.Generation, before, now)
	status := v.render(conditions, maxMessage)
	for limit := maxMessage / 2; limit > 0 && encodedSize(&status) > maxStatus; limit /= 2 {
		status = v.render(conditions, limit)
	}
	status.InForce = v.policy.InForce
	return status
}

func (v *survey) add(node *NodeVerdict, policy int) {
	s := &node.shares[policy]
	if node.Expected {
		v.reached++
	}
	if s.apart {
		return
	}
	for standing, count := range s.pods {
		v.pods[standing] += count
	}
	if !node.Expected && len(s.unhealthy) == 0 && !v.policy.hosts {
		return
	}
	trouble := node.trouble(policy)
	switch {
	case !node.Expected:
		v.nodes.Unreached++
	case trouble.Definite():
		v.nodes.Failing++
	case trouble.Cause != nil:
		v.nodes.Unknown++
	default:
		v.nodes.Healthy++
	}
	v.nodes.Expected = v.nodes.Healthy + v.nodes.Failing + v.nodes.Unknown
	for _, warning := range s.warnings {
		v.warn(text.Safe(warning))
	}
	v.unusable.add(blame{Cause: s.unusable, node: node.Name})
	if trouble.Cause == nil {
		return
	}
	v.blanket.add(blame{Cause: s.blanket, node: node.Name})
	v.source.add(blame{Cause: s.source, node: node.Name})
	if !v.policy.hosts {
		v.discovery.add(blame{Cause: node.discovery, node: node.Name})
	}
	v.unobserved.add(s.unobserved)
	v.unenforced.add(s.unenforced)
	v.unhealthyNodes = keepWorst(v.unhealthyNodes, trouble, maxUnhealthyNodes)
	for _, pod := range s.unhealthy {
		v.unhealthyPods = keepWorst(v.unhealthyPods, pod, maxUnhealthyPods)
	}
}

func (v *survey) warn(warning string) {
	if len(v.warnings) < maxWarnings && !slices.Contains(v.warnings, warning) {
		v.warnings = append(v.warnings, warning)
	}
}

// keepWorst adds to a list that is sorted by rank, after its equals, and keeps it within limit.
func keepWorst(list []blame, b blame, limit int) []blame {
	i := len(list)
	for i > 0 && list[i-1].rank() < b.rank() {
		i--
	}
	if i >= limit {
		return list
	}
	return slices.Insert(list[:min(len(list), limit-1)], i, b)
}

func (v *survey) render(conditions []metav1.Condition, limit int) v1alpha1.RuntimePolicyStatus {
	status := v1alpha1.RuntimePolicyStatus{
		ObservedGeneration: v.policy.Generation, Conditions: slices.Clone(conditions), Nodes: v.nodes,
		Pods: v1alpha1.PodCounts{
			Selected: v.selected(), Covered: v.pods[Covered], Failing: v.pods[Failing], Unknown: v.pods[Unknown],
			Pending: v.pods[Pending], Finished: v.pods[Finished], Excluded: v.pods[Excluded],
		},
	}
	status.Nodes.Summary = fmt.Sprintf("%d/%d", v.nodes.Healthy, v.nodes.Expected)
	if status.Pods.Summary = "-"; !v.policy.hosts {
		status.Pods.Summary = fmt.Sprintf("%d/%d", status.Pods.Covered, status.Pods.Selected)
	}
	for i := range status.Conditions {
		status.Conditions[i].Message = Cut(status.Conditions[i].Message, limit)
	}
	for _, b := range v.unhealthyNodes {
		message := b.Message
		if b.pod != nil {
			message = "pod " + b.podName() + ": " + message
		}
		status.UnhealthyNodes = append(status.UnhealthyNodes, b.entry(b.node, Cut(message, limit)))
	}
	for _, b := range v.unhealthyPods {
		status.UnhealthyPods = append(status.UnhealthyPods, b.entry(b.podName(), Cut(b.Message, limit)))
	}
	for _, warning := range v.warnings {
		status.Warnings = append(status.Warnings, Cut(warning, limit))
	}
	return status
}

func (v *survey) selected() int32 {
	return v.pods[Covered] + v.pods[Failing] + v.pods[Unknown] + v.pods[Pending]
}

func (b blame) podName() string { return b.pod.Namespace + "/" + b.pod.Name }

func (b blame) entry(name, message string) v1alpha1.Unhealthy {
	entry := v1alpha1.Unhealthy{Name: name, State: b.State, Reason: b.Reason, Message: message}
	if !b.Since.IsZero() {
		entry.Since = new(metav1.NewTime(b.Since).Rfc3339Copy())
	}
	return entry
}

func encodedSize(status *v1alpha1.RuntimePolicyStatus) int {
	encoded, _ := json.Marshal(status) // it holds nothing that can fail to encode
	return len(encoded)
}

// Unjudged returns the status of a policy or a rule that nothing watches over any more, for the given cause.
func Unjudged(generation int64, stored *v1alpha1.RuntimePolicyStatus, reason coverage.Reason, message string, now time.Time) v1alpha1.RuntimePolicyStatus {
	var conditions []metav1.Condition
	for _, kind := range []string{
		v1alpha1.ConditionReady, v1alpha1.ConditionApplied, v1alpha1.ConditionEventSourcesAvailable, v1alpha1.ConditionEnforcementAvailable,
		v1alpha1.ConditionObservationAvailable, v1alpha1.ConditionPodsMatched, v1alpha1.ConditionTargetsValid, v1alpha1.ConditionStalled,
	} {
		conditions = append(conditions, metav1.Condition{Type: kind, Status: metav1.ConditionUnknown, Reason: string(reason), Message: message})
	}
	return v1alpha1.RuntimePolicyStatus{
		ObservedGeneration: generation,
		Conditions:         stamp(conditions, generation, stored.Conditions, now),
		InForce:            stored.InForce,
	}
}
