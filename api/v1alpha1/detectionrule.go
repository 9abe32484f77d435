package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/coverage"
)

// DetectionRuleKind is the kind of a [DetectionRule].
const DetectionRuleKind = "DetectionRule"

// DetectionRule reports the operations of containers, or of hosts, that meet a
// condition. It refuses nothing. It is cluster-scoped.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=drule,categories=sightline
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Scope",type=string,JSONPath=`.spec.scope`
// +kubebuilder:printcolumn:name="Event",type=string,JSONPath=`.spec.event`
// +kubebuilder:printcolumn:name="Severity",type=string,JSONPath=`.spec.severity`
// +kubebuilder:printcolumn:name="Baseline",type=string,JSONPath=`.spec.baseline`,priority=1
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Nodes",type=string,JSONPath=`.status.nodes.summary`,description="Healthy nodes, of those expected."
// +kubebuilder:printcolumn:name="Pods",type=string,JSONPath=`.status.pods.summary`,description="Covered pods, of those selected."
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type DetectionRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty,omitzero"`

	// Spec says what is reported, and where.
	Spec DetectionRuleSpec `json:"spec"`
	// Status is the controller's judgement, as of a monitor policy. It is Unknown until there is one.
	// +optional
	// +kubebuilder:default={conditions:{{type:"Ready",status:"Unknown",reason:"NotJudged",message:"No controller has seen this rule yet.",lastTransitionTime:"1970-01-01T00:00:00Z"}}}
	Status RuntimePolicyStatus `json:"status,omitzero"`
}

// DetectionRuleList is a list of [DetectionRule] objects.
//
// +kubebuilder:object:root=true
type DetectionRuleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty,omitzero"`

	Items []DetectionRule `json:"items"`
}

// RuleScope is the kind of subject that a rule applies to.
type RuleScope string

const (
	// ScopeContainer is the containers of the selected pods, and the command under sightline run.
	ScopeContainer RuleScope = "Container"
	// ScopeHost is all that runs outside pods on the selected nodes.
	ScopeHost RuleScope = "Host"
)

// BaselineUse says how a rule depends on its subject's baseline.
type BaselineUse string

const (
	// BaselineRequired evaluates the rule only against a Completed baseline. Until then it is a gap.
	BaselineRequired BaselineUse = "Required"
	// BaselineOptional evaluates the rule from the start. Nothing is known until the baseline is Completed.
	BaselineOptional BaselineUse = "Optional"
	// BaselineNone is for a rule that does not read a baseline.
	BaselineNone BaselineUse = "None"
)

// Severity is how much a rule's findings matter.
type Severity string

// The severities, least first.
const (
	SeverityInfo     Severity = "Info"
	SeverityLow      Severity = "Low"
	SeverityMedium   Severity = "Medium"
	SeverityHigh     Severity = "High"
	SeverityCritical Severity = "Critical"
)

// DetectionRuleSpec says which operations are reported, and where.
//
// +kubebuilder:validation:XValidation:rule=`self.scope != 'Host' || !has(self.podSelector) && !has(self.namespaceSelector)`,fieldPath=`.scope`,message=`a Host rule selects no pods; use nodeSelector instead of podSelector and namespaceSelector`
// +kubebuilder:validation:XValidation:rule=`self.scope == 'Host' || !has(self.nodeSelector)`,fieldPath=`.nodeSelector`,reason=FieldValueForbidden,message=`only a Host rule selects nodes; write "scope: Host", or remove nodeSelector`
type DetectionRuleSpec struct {
	// Description says what the rule detects, for people.
	// +kubebuilder:validation:MaxLength=1024
	Description string `json:"description,omitempty"`
	// Scope is Container (the default) or Host.
	// +kubebuilder:default=Container
	// +kubebuilder:validation:Enum=Container;Host
	Scope RuleScope `json:"scope,omitempty"`
	// PodSelector selects pods by their labels. If absent, it selects all.
	PodSelector *metav1.LabelSelector `json:"podSelector,omitempty"`
	// NamespaceSelector selects pods by the labels of their namespace, and is
	// ANDed with PodSelector. If absent, it selects all.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// NodeSelector selects the nodes of a Host rule by their labels. If absent, it selects all.
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// Event is the kind of operation that the rule sees.
	// +kubebuilder:validation:Enum=open;exec;network;ingress;dns;syscall;capability;link
	Event coverage.Behavior `json:"event"`
	// Targets narrows the operations, in the kernel, to those of these paths,
	// destinations, names, syscalls, capabilities or ports. If absent, the rule sees all.
	// +kubebuilder:validation:MaxItems=20000
	Targets []string `json:"targets,omitempty"`
	// Condition is CEL that yields true for an operation to be reported. A rule
	// with Targets may leave it out, and then reports them all.
	// +kubebuilder:validation:MaxLength=65536
	Condition string `json:"condition,omitempty"`
	// Message is CEL that yields the finding's message, as a string.
	// +kubebuilder:validation:MaxLength=65536
	Message string `json:"message,omitempty"`
	// Severity is Info, Low, Medium (the default), High or Critical.
	// +kubebuilder:default=Medium
	// +kubebuilder:validation:Enum=Info;Low;Medium;High;Critical
	Severity Severity `json:"severity,omitempty"`
	// MITRE holds ids of ATT&CK tactics and techniques, such as TA0002, T1059 and T1059.004.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:Pattern=`^(TA\d{4}|T\d{4}(\.\d{3})?)$`
	MITRE []string `json:"mitre,omitempty"`
	// Cooldown is how long after a finding its repeats are held back. They are then
	// exported as one record, with their count. It is at most 24h.
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) == duration(self)`,message=`must be a duration such as "30s" or "5m"`
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:Type=string
	Cooldown *metav1.Duration `json:"cooldown,omitempty"`
	// Baseline is Required, Optional or None (the default). The first two have a
	// baseline learned for each selected container, which expressions read as baseline.
	// +kubebuilder:default=None
	// +kubebuilder:validation:Enum=Required;Optional;None
	Baseline BaselineUse `json:"baseline,omitempty"`
}
