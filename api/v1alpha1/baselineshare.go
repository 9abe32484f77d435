package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// BaselineShare is one node's contribution to a Baseline. Only that node's
// agent writes it. The controller merges the shares, and deletes them once the
// Baseline is Completed.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:selectablefield:JSONPath=`.spec.node`
// +kubebuilder:selectablefield:JSONPath=`.spec.baseline`
// +kubebuilder:printcolumn:name="Baseline",type=string,JSONPath=`.spec.baseline`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.spec.node`
// +kubebuilder:printcolumn:name="Final",type=boolean,JSONPath=`.status.final`
// +kubebuilder:printcolumn:name="Idle",type=boolean,JSONPath=`.status.idle`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type BaselineShare struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty,omitzero"`

	// Spec says who contributes to what.
	Spec BaselineShareSpec `json:"spec"`
	// Status is the contribution.
	Status BaselineShareStatus `json:"status"`
}

// BaselineShareList is a list of [BaselineShare] objects.
//
// +kubebuilder:object:root=true
type BaselineShareList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty,omitzero"`

	Items []BaselineShare `json:"items"`
}

// BaselineShareSpec ties a share to its node and its Baseline.
type BaselineShareSpec struct {
	// Node is the one whose agent writes the share.
	Node string `json:"node"`
	// Baseline is the name of the Baseline, which follows from Subject.
	Baseline string `json:"baseline"`
	// BaselineUID is that of the Baseline, once the agent has seen it. The
	// share of one that was deleted is not merged into the next.
	BaselineUID types.UID `json:"baselineUID,omitempty"`
	// Subject is what the Baseline is of.
	Subject BaselineSubject `json:"subject"`
}

// BaselineShareStatus is what one node has learned.
type BaselineShareStatus struct {
	// Final is set once the node has stopped learning, and the share holds all
	// that it saw.
	Final bool `json:"final,omitempty"`
	// Idle is set while no instance of the subject runs on the node, and the
	// share holds all that the earlier ones did.
	Idle bool `json:"idle,omitempty"`

	Learned `json:",inline"`
}
