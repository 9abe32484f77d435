package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/coverage"
)

// The types of a policy's conditions.
const (
	// ConditionReady sums up the others, for kubectl wait, Flux and Argo CD.
	ConditionReady = "Ready"
	// ConditionApplied says that the policy does what its mode promises.
	ConditionApplied = "Applied"
	// ConditionEventSourcesAvailable says that the sources that it depends on work on every node.
	ConditionEventSourcesAvailable = "EventSourcesAvailable"
	// ConditionEnforcementAvailable says that violations are refused in every selected container.
	ConditionEnforcementAvailable = "EnforcementAvailable"
	// ConditionObservationAvailable says that violations are reported from every selected container.
	ConditionObservationAvailable = "ObservationAvailable"
	// ConditionPodsMatched says that the selectors match a pod or, for a rule on hosts, a node.
	ConditionPodsMatched = "PodsMatched"
	// ConditionTargetsValid says that every value can be used.
	ConditionTargetsValid = "TargetsValid"
	// ConditionStalled is True for a spec that cannot work until it is edited.
	ConditionStalled = "Stalled"
)

// The reasons of a policy's conditions, besides those of [coverage.Reasons].
const (
	ReasonEnforcing              = "Enforcing"
	ReasonMonitoring             = "Monitoring"
	ReasonAvailable              = "Available"
	ReasonNotRequired            = "NotRequired"
	ReasonMatched                = "Matched"
	ReasonValid                  = "Valid"
	ReasonCompiled               = "Compiled"
	ReasonNotJudged              = "NotJudged"
	ReasonCompileFailed          = "CompileFailed"
	ReasonEnforcementUnavailable = "EnforcementUnavailable"
	ReasonObservationUnavailable = "ObservationUnavailable"
	ReasonNoMatchingPods         = "NoMatchingPods"
	ReasonNoMatchingNodes        = "NoMatchingNodes"
	ReasonOnlyExcludedPods       = "OnlyExcludedPods"
	ReasonUnusableTargets        = "UnusableTargets"
)

// RuntimePolicyStatus is the controller's judgement of a policy or of a
// detection rule. Its size does not depend on the cluster's.
type RuntimePolicyStatus struct {
	// ObservedGeneration is the generation of the spec that the status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions holds at most one condition of each type.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Nodes counts the nodes that should have an agent. For a rule on hosts,
	// it counts those of them that the rule selects.
	// +optional
	Nodes NodeCounts `json:"nodes,omitzero"`
	// Pods counts the pods that the policy selects.
	// +optional
	Pods PodCounts `json:"pods,omitzero"`
	// UnhealthyNodes holds the first 20 nodes that are not healthy: the failing
	// ones before the silent ones, and then by name.
	// +kubebuilder:validation:MaxItems=20
	UnhealthyNodes []Unhealthy `json:"unhealthyNodes,omitempty"`
	// UnhealthyPods holds the first 5 such pods, in the same order.
	// +kubebuilder:validation:MaxItems=5
	UnhealthyPods []Unhealthy `json:"unhealthyPods,omitempty"`
	// Warnings tell of values that work, but may cover less than they seem to.
	// +kubebuilder:validation:MaxItems=5
	Warnings []string `json:"warnings,omitempty"`
	// InForce describes the last generation that compiled, which is what the
	// counts are about. It is absent if none has.
	InForce *Expectation `json:"inForce,omitempty"`
}

// NodeCounts divides the expected nodes by what they do for one policy.
type NodeCounts struct {
	// Summary gives the healthy nodes and the expected ones, as in "498/500".
	Summary string `json:"summary"`
	// Expected is the number of nodes that the agents' DaemonSet should run on.
	Expected int32 `json:"expected"`
	// Healthy nodes have a fresh report of this generation, with no fault.
	Healthy int32 `json:"healthy"`
	// Failing nodes report a fault.
	Failing int32 `json:"failing,omitempty"`
	// Unknown nodes have given no fresh evidence.
	Unknown int32 `json:"unknown,omitempty"`
	// Unreached nodes are not expected, but hold a selected pod that is not covered.
	Unreached int32 `json:"unreached,omitempty"`
}

// PodCounts divides the pods that a policy selects.
type PodCounts struct {
	// Summary gives the covered pods and the selected ones, as in "11/12".
	Summary string `json:"summary"`
	// Selected is the sum of covered, failing, unknown and pending.
	Selected int32 `json:"selected"`
	// Covered pods have every running container covered.
	Covered int32 `json:"covered"`
	// Failing pods have a container that is Blind or Degraded.
	Failing int32 `json:"failing,omitempty"`
	// Unknown pods have a container for which there is no fresh evidence.
	Unknown int32 `json:"unknown,omitempty"`
	// Pending pods have no running container, or one that started a moment ago.
	Pending int32 `json:"pending,omitempty"`
	// Finished pods match, but have succeeded or failed.
	Finished int32 `json:"finished,omitempty"`
	// Excluded pods match, but are Sightline's own, to which no policy applies.
	Excluded int32 `json:"excluded,omitempty"`
}

// Unhealthy is a node or a pod that is not Covered.
type Unhealthy struct {
	// Name is the node's, or namespace/name for a pod.
	Name string `json:"name"`
	// State is Blind, Degraded or Unknown.
	State coverage.State `json:"state"`
	// Reason is from the reason catalogue.
	Reason coverage.Reason `json:"reason"`
	// Message is the underlying error. A long one is cut.
	Message string `json:"message,omitempty"`
	// Since is when it was last known to be covered.
	Since *metav1.Time `json:"since,omitempty"`
}

// Expectation is what one generation of a policy needs to be covered.
type Expectation struct {
	// Generation is the policy's.
	Generation int64 `json:"generation"`
	// Mode is that generation's.
	Mode Mode `json:"mode"`
	// Behaviors holds those that have rules.
	Behaviors []coverage.Behavior `json:"behaviors,omitempty"`
	// Names is set if the network rules have a domain or a Service, or an
	// expression that may yield one.
	Names bool `json:"names,omitempty"`
	// PodSelector is that generation's.
	PodSelector *metav1.LabelSelector `json:"podSelector,omitempty"`
	// NamespaceSelector is that generation's.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// Host is set for a detection rule whose subjects are hosts.
	Host bool `json:"host,omitempty"`
	// NodeSelector is that generation's.
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
}
