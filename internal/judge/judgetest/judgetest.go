// Package judgetest builds the objects of a healthy cluster, for tests to break. An API server
// accepts them, and they are complete without one.
package judgetest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/detect"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/selection"
	"github.com/sightline-runtime/sightline/policy"
)

// The installation.
const (
	Home   = "sightline-system"
	Agents = "sightline-agent"
)

// Specs that select the pods of [Pod] with the app "web".
const (
	Monitor = "{podSelector: {matchLabels: {app: web}}, behaviors: [{open: {deny: {values: [/etc/shadow]}}}]}"
	Enforce = "{mode: enforce, podSelector: {matchLabels: {app: web}}, behaviors: [{open: {deny: {values: [/etc/shadow]}}}]}"
)

// Specs of rules that need a baseline: one for those pods, and one for every host.
const (
	PodRule  = "{podSelector: {matchLabels: {app: web}}, event: open, targets: [/etc/shadow], baseline: Required}"
	HostRule = "{scope: Host, event: open, targets: [/etc/shadow], baseline: Required}"
)

func meta(namespace, name string, created time.Time) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: types.UID("uid-" + namespace + "-" + name),
		Generation: 1, CreationTimestamp: metav1.NewTime(created),
	}
}

// AgentLabels returns the labels of an agent's pod and Lease.
func AgentLabels() map[string]string {
	return map[string]string{heartbeat.NameLabel: heartbeat.Name, heartbeat.ComponentLabel: heartbeat.AgentComponent}
}

func podSpec(node string) corev1.PodSpec {
	return corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "example:1"}}}
}

// DaemonSet returns the agents', which reaches the nodes of [Node] whatever their taints.
func DaemonSet(created time.Time) *appsv1.DaemonSet {
	spec := podSpec("")
	spec.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
	spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return &appsv1.DaemonSet{ObjectMeta: meta(Home, Agents, created), Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: AgentLabels()},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: AgentLabels()}, Spec: spec},
	}}
}

// Node returns a Linux node.
func Node(name string, created time.Time) *corev1.Node {
	node := &corev1.Node{ObjectMeta: meta("", name, created)}
	node.Labels = map[string]string{corev1.LabelOSStable: "linux"}
	return node
}

// Pod returns a pod with the label app, whose one container runs.
func Pod(namespace, name, app, node string, started time.Time) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: meta(namespace, name, started), Spec: podSpec(node)}
	pod.Labels = map[string]string{"app": app}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{Running(name, "main", started)}}
	return pod
}

// Running returns the status of an instance, which has an id of its own for each time.
func Running(pod, container string, started time.Time) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name: container, ContainerID: fmt.Sprintf("containerd://%x", sha256.Sum256(fmt.Append(nil, pod, container, started.UnixNano()))),
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(started)}},
	}
}

// Agent returns the running pod of a DaemonSet on a node.
func Agent(set *appsv1.DaemonSet, node string, started time.Time) *corev1.Pod {
	pod := Pod(set.Namespace, set.Name+"-"+node, "", node, started)
	pod.Labels = AgentLabels()
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	return pod
}

// Policy returns a policy whose spec is given in YAML. It panics if that does not parse.
func Policy(name, spec string, created time.Time) *v1alpha1.RuntimePolicy {
	object := &v1alpha1.RuntimePolicy{ObjectMeta: meta("", name, created)}
	if err := yaml.UnmarshalStrict([]byte(spec), &object.Spec); err != nil {
		panic(err)
	}
	return object
}

// Rule is like [Policy].
func Rule(name, spec string, created time.Time) *v1alpha1.DetectionRule {
	object := &v1alpha1.DetectionRule{ObjectMeta: meta("", name, created)}
	object.UID += "-rule"
	if err := yaml.UnmarshalStrict([]byte(spec), &object.Spec); err != nil {
		panic(err)
	}
	return object
}

// Report returns what an agent with no trouble says of the pods on its node. Namespaces have no labels.
func Report(node string, policies []v1alpha1.RuntimePolicy, pods []corev1.Pod, now time.Time) *v1alpha1.NodeCoverage {
	report := v1alpha1.NodeReport{
		Agent: v1alpha1.AgentInfo{Run: "run", Started: metav1.NewTime(now)}, Revision: 1, Changed: metav1.NewTime(now),
		State: coverage.Covered, Discovery: v1alpha1.DiscoveryNRI,
	}
	for _, source := range []coverage.Source{coverage.OpenExecObserve, coverage.ExecTrace, coverage.EgressObserve, coverage.DNSQuery} {
		report.Sources = append(report.Sources, v1alpha1.SourceReport{Name: source, State: coverage.Covered})
	}
	for i := range policies {
		object := &policies[i]
		entry := v1alpha1.PolicyReport{Name: object.Name, UID: object.UID, Generation: object.Generation}
		if compiled, err := policy.Compile(object); err == nil {
			entry.InForce = object.Generation
			selector, _ := selection.New(&object.Spec) // it has just compiled
			for j := range pods {
				if pod := &pods[j]; pod.Spec.NodeName == node && selector.Matches(pod.Labels, nil) && !selection.Excluded(Home, pod.Namespace, pod.Labels) {
					entry := cover(&report, pod, compiled.Behaviors(), compiled.Enforces())
					entry.Policies = append(entry.Policies, compiled.Name)
				}
			}
		}
		report.Policies = append(report.Policies, entry)
	}
	return &v1alpha1.NodeCoverage{ObjectMeta: metav1.ObjectMeta{Name: node}, Status: report}
}

// Detect adds rules to the report of a node, whose agent monitors its host and has every baseline.
func Detect(report *v1alpha1.NodeCoverage, rules []v1alpha1.DetectionRule, pods []corev1.Pod) {
	status := &report.Status
	status.Host = &v1alpha1.HostReport{Generation: "generation-" + report.Name, Baseline: "host-" + report.Name}
	for i := range rules {
		object := &rules[i]
		entry := v1alpha1.PolicyReport{Name: object.Name, UID: object.UID, Generation: object.Generation}
		compiled, err := detect.Compile(object)
		if err == nil {
			entry.InForce = object.Generation
		}
		status.Rules = append(status.Rules, entry)
		switch {
		case err != nil:
		case object.Spec.Scope == v1alpha1.ScopeHost:
			status.Host.Rules, status.Host.Observed = append(status.Host.Rules, object.Name), union(status.Host.Observed, compiled.Behaviors())
		default:
			selector, _ := selection.OfRule(&object.Spec) // it has just compiled
			for j := range pods {
				if pod := &pods[j]; pod.Spec.NodeName == report.Name && selector.Matches(pod.Labels, nil) && pod.Namespace != Home {
					entry := cover(status, pod, compiled.Behaviors(), false)
					entry.Rules = append(entry.Rules, object.Name)
				}
			}
		}
	}
}

// Sense adds sensors to the report of a node: those of every container but Sightline's own, and those of its host.
func Sense(status *v1alpha1.NodeReport, node string, pods []corev1.Pod, containers, host []coverage.Behavior) {
	for _, behavior := range union(containers, host) {
		status.Sources = append(status.Sources, v1alpha1.SourceReport{Name: behavior.Source(), State: coverage.Covered})
	}
	for i := range pods {
		if pod := &pods[i]; len(containers) > 0 && pod.Spec.NodeName == node && !selection.Excluded(Home, pod.Namespace, pod.Labels) {
			cover(status, pod, containers, false)
		}
	}
	if len(host) > 0 {
		status.Host = cmp.Or(status.Host, &v1alpha1.HostReport{Generation: "generation-" + node})
		status.Host.Observed = union(status.Host.Observed, host)
	}
}

func cover(report *v1alpha1.NodeReport, pod *corev1.Pod, behaviors []coverage.Behavior, enforced bool) *v1alpha1.PodReport {
	i := slices.IndexFunc(report.Pods, func(p v1alpha1.PodReport) bool { return p.UID == pod.UID })
	if i < 0 {
		entry := v1alpha1.PodReport{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
			if status.ContainerID != "" {
				c := v1alpha1.ContainerReport{Name: status.Name, ID: selection.ShortID(status.ContainerID)}
				if status.State.Running == nil {
					c.Ended = new(pod.CreationTimestamp)
				}
				entry.Containers = append(entry.Containers, c)
			}
		}
		i, report.Pods = len(report.Pods), append(report.Pods, entry)
	}
	entry := &report.Pods[i]
	for j := range entry.Containers {
		if c := &entry.Containers[j]; c.Ended == nil {
			if c.Observed = union(c.Observed, behaviors); enforced {
				c.Enforced = union(c.Enforced, behaviors)
			}
		}
	}
	return entry
}

func union(a, b []coverage.Behavior) []coverage.Behavior {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// Fail makes a report say that every container of its first pod has lost the given behaviors.
func Fail(report *v1alpha1.NodeReport, gap v1alpha1.GapReport) {
	pod := &report.Pods[0]
	for i := range pod.Containers {
		c := &pod.Containers[i]
		c.Observed = slices.DeleteFunc(c.Observed, func(b coverage.Behavior) bool { return slices.Contains(gap.Unobserved, b) })
		c.Enforced = slices.DeleteFunc(c.Enforced, func(b coverage.Behavior) bool { return slices.Contains(gap.Unenforced, b) })
		gap.Containers = append(gap.Containers, v1alpha1.ContainerRef{Namespace: pod.Namespace, Pod: pod.Name, Container: c.Name})
	}
	report.Gaps = append(report.Gaps, gap)
}

// FailHost does the same to its host.
func FailHost(report *v1alpha1.NodeReport, gap v1alpha1.GapReport) {
	gap.Host = true
	report.Host.Observed = slices.DeleteFunc(report.Host.Observed, func(b coverage.Behavior) bool { return slices.Contains(gap.Unobserved, b) })
	report.Gaps = append(report.Gaps, gap)
}

// Lease returns one that vouches for a report.
func Lease(report *v1alpha1.NodeCoverage, renewed time.Time) *coordinationv1.Lease {
	revision := heartbeat.Revision{Run: report.Status.Agent.Run, Number: report.Status.Revision}
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: Home, Name: report.Name, Labels: AgentLabels(), Annotations: map[string]string{heartbeat.RevisionKey: revision.String()},
		},
		Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(renewed))},
	}
}
