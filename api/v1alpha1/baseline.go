package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/coverage"
)

const (
	// BaselineKind is the kind of a [Baseline].
	BaselineKind = "Baseline"
	// BaselineFormat is the version of what a [Baseline] holds, and of the way that it is matched.
	BaselineFormat = 1

	// HostGenerationLabel is on the Baseline and the NodeCoverage of a host.
	HostGenerationLabel = Group + "/host-generation"
	// NamespaceLabel is on the Baseline of a container, and holds its namespace.
	NamespaceLabel = Group + "/namespace"
)

// Baseline is what one container of a workload, one host or one command was
// seen to do. In a cluster only the controller writes it, and never again once
// it is Completed. Delete it to have it learned again.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=sightline
// +kubebuilder:selectablefield:JSONPath=`.status.phase`
// +kubebuilder:selectablefield:JSONPath=`.spec.imageDigest`
// +kubebuilder:printcolumn:name="Subject",type=string,JSONPath=`.spec.kind`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Completeness",type=string,JSONPath=`.status.completeness`
// +kubebuilder:printcolumn:name="Entries",type=integer,JSONPath=`.status.entries`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.spec.image`,priority=1
// +kubebuilder:printcolumn:name="Checksum",type=string,JSONPath=`.status.checksum`,priority=1
type Baseline struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty,omitzero"`

	// Spec says whose baseline it is.
	Spec BaselineSubject `json:"spec"`
	// Status is what was learned, and how well.
	Status BaselineStatus `json:"status"`
}

// BaselineList is a list of [Baseline] objects.
//
// +kubebuilder:object:root=true
type BaselineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty,omitzero"`

	Items []Baseline `json:"items"`
}

// SubjectKind is what a baseline can be of.
type SubjectKind string

// The kinds of subject.
const (
	SubjectContainer SubjectKind = "Container"
	SubjectHost      SubjectKind = "Host"
	SubjectCommand   SubjectKind = "Command"
)

// BaselineSubject identifies what a baseline is of.
type BaselineSubject struct {
	// Kind is Container, Host or Command.
	// +kubebuilder:validation:Enum=Container;Host;Command
	Kind SubjectKind `json:"kind"`
	// Namespace is the container's.
	Namespace string `json:"namespace,omitempty"`
	// OwnerKind is that of the pod's controller, or Pod if it has none.
	OwnerKind string `json:"ownerKind,omitempty"`
	// OwnerName is that owner's name.
	OwnerName string `json:"ownerName,omitempty"`
	// Container is the container's name, in the pod's spec.
	Container string `json:"container,omitempty"`
	// ImageDigest is that of the container's image.
	ImageDigest string `json:"imageDigest,omitempty"`
	// Image is the image as a pod named it. It is no part of the identity.
	Image string `json:"image,omitempty"`
	// HostGeneration identifies a host.
	HostGeneration string `json:"hostGeneration,omitempty"`
	// Node is the host's name. It is no part of the identity.
	Node string `json:"node,omitempty"`
	// Command is what `sightline learn` ran, without its secrets.
	Command []string `json:"command,omitempty"`
}

// BaselinePhase says whether a baseline can still change.
type BaselinePhase string

// The phases.
const (
	PhaseLearning  BaselinePhase = "Learning"
	PhaseCompleted BaselinePhase = "Completed"
)

// Completeness says whether anything may have been missed during learning.
type Completeness string

// The degrees of completeness.
const (
	Full    Completeness = "Full"
	Partial Completeness = "Partial"
)

// BaselineStatus is what was learned, with what follows from it.
type BaselineStatus struct {
	// Format is the version of the content, which is 1.
	Format int32 `json:"format"`
	// Phase is Learning, then Completed.
	// +kubebuilder:validation:Enum=Learning;Completed
	Phase BaselinePhase `json:"phase"`
	// Completeness is Full if there was no gap and no bound was reached, and
	// otherwise Partial.
	// +kubebuilder:validation:Enum=Full;Partial
	Completeness Completeness `json:"completeness"`
	// Entries counts those of the content.
	Entries int32 `json:"entries"`
	// Checksum is the SHA-256 of the content.
	Checksum string `json:"checksum,omitempty"`

	Learned `json:",inline"`
}

// Learned is what was seen in a window of time, and what may have been missed.
type Learned struct {
	// Start is when learning began.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$`
	Start metav1.Time `json:"start"`
	// Until is when learning is due to end. A Completed baseline has none.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$`
	Until *metav1.Time `json:"until,omitempty"`
	// End is absent until learning has ended.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$`
	End *metav1.Time `json:"end,omitempty"`
	// StartupSeen is set if the subject was watched from its first instruction
	// at least once. If not, what it does only when it starts is missing.
	StartupSeen bool `json:"startupSeen"`
	// NotLearned holds the behaviors that a kernel could not give at all.
	NotLearned []coverage.Behavior `json:"notLearned,omitempty"`
	// Gaps holds the first 50 gaps in the window.
	Gaps []BaselineGap `json:"gaps,omitempty"`
	// Content is what was seen.
	Content BaselineContent `json:"content"`
}

// BaselineGap is an interval of a learning window in which something may have
// been missed.
type BaselineGap struct {
	// Reason is from the reason catalogue.
	Reason coverage.Reason `json:"reason"`
	// Message is the underlying error.
	Message string `json:"message,omitempty"`
	// Node is the one that had the gap.
	Node string `json:"node,omitempty"`
	// Behaviors holds those that were not observed. With none, it may be any.
	Behaviors []coverage.Behavior `json:"behaviors,omitempty"`
	// Start is when coverage was last known to hold.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$`
	Start metav1.MicroTime `json:"start"`
	// End is absent while the gap is open.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$`
	End *metav1.MicroTime `json:"end,omitempty"`
}

// BaselineContent holds sorted lists. Text that is not UTF-8 is given as a
// quoted Go string.
type BaselineContent struct {
	// Overflowed holds the behaviors that reached their bound, and so lack
	// some of what was seen.
	Overflowed []coverage.Behavior `json:"overflowed,omitempty"`
	// Execs holds the programs that were run.
	Execs []BaselineExec `json:"execs,omitempty"`
	// Opens holds the files that were opened.
	Opens []BaselineOpen `json:"opens,omitempty"`
	// Syscalls holds names such as "openat".
	Syscalls []string `json:"syscalls,omitempty"`
	// Capabilities holds those that were used, such as "NET_RAW".
	Capabilities []string `json:"capabilities,omitempty"`
	// Egress holds the destinations of the flows that the subject started.
	Egress []BaselinePeer `json:"egress,omitempty"`
	// Ingress holds the ports on which peers started flows, such as "tcp/8080".
	Ingress []string `json:"ingress,omitempty"`
	// Names holds those that were asked of DNS.
	Names []string `json:"names,omitempty"`
}

// BaselinePath has one of its fields set.
type BaselinePath struct {
	// Path is one resolved path, whatever characters it holds.
	Path string `json:"path,omitempty"`
	// Pattern stands for paths that vary: "<n>" is a number, "?" is a letter,
	// digit or underscore, and a last "/**" is a folder with all below it.
	Pattern string `json:"pattern,omitempty"`
}

// BaselineExec is a program, and the ways in which it was run.
type BaselineExec struct {
	BaselinePath `json:",inline"`

	// As is the name that a multi-call binary, such as busybox, was run by.
	As string `json:"as,omitempty"`
	// MoreArgs is set if there were more command lines than Args has room for.
	MoreArgs bool `json:"moreArgs,omitempty"`
	// Args holds command lines, without their secrets and temporary names.
	Args [][]string `json:"args,omitempty"`
}

// BaselineOpen is a file, and the ways in which it was opened.
type BaselineOpen struct {
	BaselinePath `json:",inline"`

	// Flags holds some of read, write, create, truncate and append.
	Flags []string `json:"flags,omitempty"`
}

// BaselinePeer is a destination.
type BaselinePeer struct {
	// Name is the one that the subject had asked for, if it had.
	Name string `json:"name,omitempty"`
	// Address is an IPv4 or IPv6 address.
	Address string `json:"address"`
	// Port is absent for a protocol that has none, such as ICMP.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
}
