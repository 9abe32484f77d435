package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/coverage"
)

// CoverageGap is the record of one incident: the intervals without coverage
// that had one reason and began at about the same time. Only the controller
// writes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=cgap,categories=sightline
// +kubebuilder:selectablefield:JSONPath=`.status.reason`
// +kubebuilder:selectablefield:JSONPath=`.status.open`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Nodes",type=string,JSONPath=`.status.summary.nodes`
// +kubebuilder:printcolumn:name="Pods",type=string,JSONPath=`.status.summary.pods`
// +kubebuilder:printcolumn:name="Lost",type=string,JSONPath=`.status.summary.lost`
// +kubebuilder:printcolumn:name="Started",type=date,JSONPath=`.status.start`
// +kubebuilder:printcolumn:name="Duration",type=string,JSONPath=`.status.summary.duration`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.intervals[0].message`,priority=1
type CoverageGap struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty,omitzero"`

	// Status is the record.
	Status GapRecord `json:"status"`
}

// CoverageGapList is a list of [CoverageGap] objects.
//
// +kubebuilder:object:root=true
type CoverageGapList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty,omitzero"`

	Items []CoverageGap `json:"items"`
}

// GapRecord holds the intervals of one incident. The rest is derived from them.
type GapRecord struct {
	// Reason is from the reason catalogue.
	Reason coverage.Reason `json:"reason"`
	// State is the reason's.
	State coverage.State `json:"state"`
	// Open is set while any interval is.
	Open bool `json:"open"`
	// Start is that of the first interval.
	Start metav1.MicroTime `json:"start"`
	// End is that of the last interval. It is absent while any is open.
	End *metav1.MicroTime `json:"end,omitempty"`
	// Summary is for people to read.
	Summary GapSummary `json:"summary"`
	// Intervals says exactly what was not covered, and when, in order of start.
	Intervals []GapInterval `json:"intervals"`
}

// GapSummary describes an incident in a few words.
type GapSummary struct {
	// Nodes names the node, or counts them.
	Nodes string `json:"nodes"`
	// Pods names the pod, or counts them, and says if hosts had the gap.
	Pods string `json:"pods"`
	// Lost is observation, enforcement, both or, if no pod is named, certainty.
	Lost string `json:"lost"`
	// Duration is the time that lies in any interval, or "open".
	Duration string `json:"duration"`
}

// GapInterval is one interval and cause, shared by some containers on a node.
type GapInterval struct {
	// Node is absent for a gap of the whole cluster, as ControllerDown is.
	Node string `json:"node,omitempty"`
	// Witness is Agent or Controller. Start and End are on its clock.
	Witness Witness `json:"witness"`
	// Message is the underlying error.
	Message string `json:"message,omitempty"`
	// Start is when coverage was last known to hold.
	Start metav1.MicroTime `json:"start"`
	// End is absent while the interval is open.
	End *metav1.MicroTime `json:"end,omitempty"`
	// Unobserved holds the behaviors that may have gone unreported.
	Unobserved []coverage.Behavior `json:"unobserved,omitempty"`
	// Unenforced holds the behaviors that may have gone unrefused.
	Unenforced []coverage.Behavior `json:"unenforced,omitempty"`
	// Containers holds those that had the gap. With none, and without AnyPod
	// or Host, the interval is the node's own, and its pods are in other intervals.
	Containers []ContainerRef `json:"containers,omitempty"`
	// Host is set if the node's host had the gap: what runs outside its pods.
	Host bool `json:"host,omitempty"`
	// AnyPod is set if nobody can say who had the gap: it may have been any
	// behavior of any pod on the node or, with no node, in the cluster.
	AnyPod bool `json:"anyPod,omitempty"`
	// Armed is set during an agent's silence if its last report had the pods'
	// current rules in force. Should it come back with its pins intact, the
	// interval closes without Unenforced.
	Armed bool `json:"armed,omitempty"`
}

// Concerns reports whether a pod of the namespace had the gap, or may have had it.
func (i *GapInterval) Concerns(namespace string) bool {
	return i.AnyPod || slices.ContainsFunc(i.Containers, func(c ContainerRef) bool { return c.Namespace == namespace })
}

// Witness is who found a gap.
type Witness string

const (
	// WitnessAgent is the agent of the node that had the gap.
	WitnessAgent Witness = "Agent"
	// WitnessController is the controller, which finds what no agent reports.
	WitnessController Witness = "Controller"
)
