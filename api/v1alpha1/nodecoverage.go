package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/coverage"
)

// NodeCoverage is what one node's agent last reported. It has the name of its
// node, and is written only when something changes. It holds only while the
// agent's Lease is fresh, which `kubectl sightline status` checks. Under host
// monitoring it has the label sightline.dev/host-generation.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ncov,categories=sightline
// +kubebuilder:printcolumn:name="Reported",type=string,JSONPath=`.status.state`,description="The state at the last change. A dead agent cannot lower it."
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name="Pods",type=string,JSONPath=`.status.podSummary`
// +kubebuilder:printcolumn:name="Backend",type=string,JSONPath=`.status.sources[?(@.name=="openexec-observe")].backend`
// +kubebuilder:printcolumn:name="Discovery",type=string,JSONPath=`.status.discovery`
// +kubebuilder:printcolumn:name="Changed",type=date,JSONPath=`.status.changed`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.agent.version`,priority=1
// +kubebuilder:printcolumn:name="Kernel",type=string,JSONPath=`.status.agent.kernel`,priority=1
type NodeCoverage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty,omitzero"`

	// Status is the agent's report.
	Status NodeReport `json:"status"`
}

// NodeCoverageList is a list of [NodeCoverage] objects.
//
// +kubebuilder:object:root=true
type NodeCoverageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty,omitzero"`

	Items []NodeCoverage `json:"items"`
}

// NodeReport is an agent's ledger at one revision.
type NodeReport struct {
	// Agent is the process that wrote the report.
	Agent AgentInfo `json:"agent"`
	// Revision counts the changes to the report within one run of the agent.
	Revision int64 `json:"revision"`
	// Changed is when this revision was made, on the node's clock.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$`
	Changed metav1.Time `json:"changed"`
	// State is the worst state of the node's sources and open gaps.
	State coverage.State `json:"state"`
	// Reason is the reason behind State, unless that is Covered.
	Reason coverage.Reason `json:"reason,omitempty"`
	// PodSummary gives the covered pods and the selected ones, as in "11/12".
	PodSummary string `json:"podSummary"`
	// Discovery is how the agent learns of new containers.
	Discovery Discovery `json:"discovery"`
	// Warnings tell of troubles that cost no coverage yet, such as links that
	// cannot be pinned.
	Warnings []string `json:"warnings,omitempty"`
	// Sources holds the state of every source.
	Sources []SourceReport `json:"sources,omitempty"`
	// Policies holds every policy that the agent has applied to its pods.
	Policies []PolicyReport `json:"policies,omitempty"`
	// Rules holds every DetectionRule that the agent has applied, of either scope.
	Rules []PolicyReport `json:"rules,omitempty"`
	// Host is absent while host monitoring is off.
	Host *HostReport `json:"host,omitempty"`
	// Facts is absent while the sensor for host facts is off.
	Facts *HostFacts `json:"facts,omitempty"`
	// Pods holds every pod on the node that a policy or a rule selects.
	Pods []PodReport `json:"pods,omitempty"`
	// Gaps holds every open gap, and the closed ones that the controller has
	// not yet recorded.
	Gaps []GapReport `json:"gaps,omitempty"`
}

// AgentInfo identifies one run of an agent.
type AgentInfo struct {
	// Run is different each time that an agent starts.
	Run string `json:"run"`
	// Started is when it started, on the node's clock.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$`
	Started metav1.Time `json:"started"`
	// Version is the agent's.
	Version string `json:"version"`
	// Kernel is the node's kernel release.
	Kernel string `json:"kernel"`
}

// Discovery is a way to learn of containers.
type Discovery string

const (
	// DiscoveryNRI arms a container before its first instruction.
	DiscoveryNRI Discovery = "NRI"
	// DiscoveryPodWatch arms it afterwards, with an AttachedLate gap.
	DiscoveryPodWatch Discovery = "PodWatch"
)

// SourceReport is the state of one source on one node.
type SourceReport struct {
	// Name is the source's.
	Name coverage.Source `json:"name"`
	// State is Covered while the source's canary comes back.
	State coverage.State `json:"state"`
	// Backend is how the source hooks the kernel. It is set while Covered.
	Backend string `json:"backend,omitempty"`
	// Reason says why the source is not Covered.
	Reason coverage.Reason `json:"reason,omitempty"`
	// Message is the underlying error.
	Message string `json:"message,omitempty"`
	// Since is when the source was last known to work, unless it is Covered.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$`
	Since *metav1.Time `json:"since,omitempty"`
}

// PolicyReport says which generation of a policy, or of a DetectionRule, the
// rest of a report reflects.
type PolicyReport struct {
	// Name is the policy's.
	Name string `json:"name"`
	// UID tells the policy from an earlier one of the same name.
	UID types.UID `json:"uid"`
	// Generation is the newest that the agent has seen.
	Generation int64 `json:"generation"`
	// InForce is the generation whose rules apply: an older one if the newest
	// does not compile, and 0 if the agent has seen none that does.
	InForce int64 `json:"inForce,omitempty"`
	// Warnings tell of values that cover less than they seem to in some
	// container on this node. There are at most 5. A failure of the
	// monitorFilter is among them.
	Warnings []string `json:"warnings,omitempty"`
	// Unusable tells of fetched lists and Services that are missing, out of
	// date or partly invalid on this node. There are at most 5. For a
	// DetectionRule it holds the first failure of an evaluation.
	Unusable []string `json:"unusable,omitempty"`
	// Exceptions holds those that have had hits. It is up to a minute old.
	Exceptions []ExceptionReport `json:"exceptions,omitempty"`
}

// ExceptionReport counts the use of an exception on one node.
type ExceptionReport struct {
	// Name is the exception's.
	Name string `json:"name"`
	// Hits counts the operations that it has excused since the agent started.
	Hits int64 `json:"hits"`
}

// HostReport is the coverage of the node itself: all that runs outside pods.
// What is expected of it and is not in Observed is not Covered, and a gap says why.
type HostReport struct {
	// Generation identifies the host. It is empty until it is known, which is
	// an IdentityPending gap.
	Generation string `json:"generation,omitempty"`
	// Rules names the DetectionRules that select the host.
	Rules []string `json:"rules,omitempty"`
	// Observed holds the behaviors whose observation is Covered.
	Observed []coverage.Behavior `json:"observed,omitempty"`
	// Baseline names the host's, whether it is being learned or is in use.
	Baseline string `json:"baseline,omitempty"`
}

// PodReport is the coverage of one selected pod.
type PodReport struct {
	// Namespace is the pod's.
	Namespace string `json:"namespace"`
	// Name is the pod's.
	Name string `json:"name"`
	// UID is the pod's. For a static pod it is that of the mirror pod, once
	// there is one.
	UID types.UID `json:"uid"`
	// Policies names the policies that select the pod.
	Policies []string `json:"policies,omitempty"`
	// Rules names the DetectionRules that select it.
	Rules []string `json:"rules,omitempty"`
	// Gone is set for a pod that was deleted or deselected. It stays for at
	// least a minute, so that a short life is accounted for too.
	Gone bool `json:"gone,omitempty"`
	// Containers holds the latest instance of each container that has
	// started, whether it is an init, sidecar, ordinary or ephemeral one.
	Containers []ContainerReport `json:"containers,omitempty"`
}

// ContainerReport is the coverage of one instance of a container. What is
// expected of it and is in neither list is not Covered, and a gap says why.
type ContainerReport struct {
	// Name is the container's, in the pod's spec.
	Name string `json:"name"`
	// ID is the first 12 characters of the runtime's id.
	ID string `json:"id"`
	// Ended is when it exited. Only its gaps remain.
	Ended *metav1.Time `json:"ended,omitempty"`
	// Observed holds the behaviors whose observation is Covered.
	Observed []coverage.Behavior `json:"observed,omitempty"`
	// Enforced holds the behaviors whose enforcement is Covered.
	Enforced []coverage.Behavior `json:"enforced,omitempty"`
	// Baseline names its own, whether that is being learned or is in use. It
	// is empty if no rule needs one, and until the image's digest is known.
	Baseline string `json:"baseline,omitempty"`
}

// GapReport is one interval and cause, shared by some containers on a node.
type GapReport struct {
	// Reason is from the reason catalogue.
	Reason coverage.Reason `json:"reason"`
	// Message is the underlying error.
	Message string `json:"message,omitempty"`
	// Start is on the node's clock.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$`
	Start metav1.MicroTime `json:"start"`
	// End is absent while the gap is open.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$`
	End *metav1.MicroTime `json:"end,omitempty"`
	// Unobserved holds the behaviors that may have gone unreported.
	Unobserved []coverage.Behavior `json:"unobserved,omitempty"`
	// Unenforced holds the behaviors that may have gone unrefused.
	Unenforced []coverage.Behavior `json:"unenforced,omitempty"`
	// Host is set for a gap of the host as a subject. It lists behaviors and no
	// containers, and concerns no pod and no policy.
	Host bool `json:"host,omitempty"`
	// Containers holds those that had the gap. If there are none and Host is
	// not set, the gap is the node's own, as DiscoveryLost is, and lists no
	// behaviors: any container that started or was selected in that time may
	// have been missed.
	Containers []ContainerRef `json:"containers,omitempty"`
}

// ContainerRef names a container. Where too many were folded into one gap, Pod
// and Container are empty, and it stands for every one in the namespace.
type ContainerRef struct {
	// Namespace is the pod's.
	Namespace string `json:"namespace"`
	// Pod is the pod's name.
	Pod string `json:"pod,omitempty"`
	// Container is the container's name. It is empty for all of the pod's.
	Container string `json:"container,omitempty"`
}
