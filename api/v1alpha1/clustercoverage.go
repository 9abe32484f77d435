package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterCoverageName is the name of the only [ClusterCoverage].
const ClusterCoverageName = "cluster"

// ClusterCoverage says where Sightline is installed and how far back its
// history goes. There is one, named "cluster". Only the controller writes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ccov,categories=sightline
// +kubebuilder:validation:XValidation:rule=`self.metadata.name == 'cluster'`,message=`there is one ClusterCoverage, and its name is "cluster"`
// +kubebuilder:printcolumn:name="Installed-In",type=string,JSONPath=`.status.namespace`
// +kubebuilder:printcolumn:name="DaemonSet",type=string,JSONPath=`.status.daemonSet`
// +kubebuilder:printcolumn:name="History",type=date,JSONPath=`.status.historyStart`
// +kubebuilder:printcolumn:name="Dropped-Before",type=date,JSONPath=`.status.droppedBefore`
// +kubebuilder:printcolumn:name="Retention",type=string,JSONPath=`.status.retention`
// +kubebuilder:printcolumn:name="Uninstalled",type=date,JSONPath=`.status.uninstalled`,priority=1
type ClusterCoverage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty,omitzero"`

	// Status is the record.
	Status ClusterRecord `json:"status"`
}

// ClusterCoverageList is a list of [ClusterCoverage] objects.
//
// +kubebuilder:object:root=true
type ClusterCoverageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty,omitzero"`

	Items []ClusterCoverage `json:"items"`
}

// ClusterRecord describes an installation and the bounds of its history.
type ClusterRecord struct {
	// Namespace holds Sightline's pods and Leases. A Lease elsewhere vouches for nothing.
	Namespace string `json:"namespace"`
	// DaemonSet is the name of the agents' DaemonSet in that namespace.
	DaemonSet string `json:"daemonSet"`
	// HistoryStart is when a controller first ran. Nothing is known of the time before.
	HistoryStart metav1.MicroTime `json:"historyStart"`
	// DroppedBefore is set once a gap has been deleted, by retention, the cap or
	// hand. The time before it may have had gaps that are no longer on record.
	DroppedBefore *metav1.MicroTime `json:"droppedBefore,omitempty"`
	// SensorsDroppedBefore is set in its place when the gap cost only sensors
	// their coverage.
	SensorsDroppedBefore *metav1.MicroTime `json:"sensorsDroppedBefore,omitempty"`
	// Retention is how long a gap is kept after it ends.
	Retention metav1.Duration `json:"retention"`
	// KnownUp is a time at which a controller was running. If its Lease is
	// lost, the next controller dates its downtime from here.
	KnownUp metav1.MicroTime `json:"knownUp"`
	// Uninstalled is when Sightline was removed. The next installation clears it.
	Uninstalled *metav1.Time `json:"uninstalled,omitempty"`
}

// NamespaceCoverage says when there was anything to cover in the namespace
// whose name it has. It outlives that namespace. Only the controller writes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=nscov,categories=sightline
// +kubebuilder:printcolumn:name="Selected",type=boolean,JSONPath=`.status.selected`,description="Whether a policy selects a running pod. It does not say that the pod is covered."
// +kubebuilder:printcolumn:name="First",type=date,JSONPath=`.status.intervals[0].start`
// +kubebuilder:printcolumn:name="Latest",type=date,JSONPath=`.status.intervals[-1:].start`
// +kubebuilder:printcolumn:name="Dropped-Before",type=date,JSONPath=`.status.droppedBefore`
type NamespaceCoverage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty,omitzero"`

	// Status is the record.
	Status NamespaceRecord `json:"status"`
}

// NamespaceCoverageList is a list of [NamespaceCoverage] objects.
//
// +kubebuilder:object:root=true
type NamespaceCoverageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty,omitzero"`

	Items []NamespaceCoverage `json:"items"`
}

// NamespaceRecord holds the times at which a policy with rules selected a
// running pod of one namespace.
type NamespaceRecord struct {
	// Selected is set while the last interval is open.
	Selected bool `json:"selected"`
	// Intervals are in order and do not overlap.
	// +kubebuilder:validation:MaxItems=1000
	Intervals []Interval `json:"intervals,omitempty"`
	// DroppedBefore is set once an interval has been dropped. Whether anything
	// was selected before it is no longer known.
	DroppedBefore *metav1.MicroTime `json:"droppedBefore,omitempty"`
}

// Interval is a stretch of time on the controller's clock.
type Interval struct {
	// Start is when it began.
	Start metav1.MicroTime `json:"start"`
	// End is absent while it lasts.
	End *metav1.MicroTime `json:"end,omitempty"`
}
