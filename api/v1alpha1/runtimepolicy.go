package v1alpha1

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RuntimePolicy says what the workloads it selects may open, execute and
// reach. It is cluster-scoped.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rpol,categories=sightline
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Nodes",type=string,JSONPath=`.status.nodes.summary`,description="Healthy nodes, of those expected."
// +kubebuilder:printcolumn:name="Pods",type=string,JSONPath=`.status.pods.summary`,description="Covered pods, of those selected."
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type RuntimePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty,omitzero"`

	// Spec holds the rules and says where they apply.
	// +optional
	// +kubebuilder:default={mode:"monitor"}
	Spec RuntimePolicySpec `json:"spec"`
	// Status is the controller's judgement. It is Unknown until there is one.
	// +optional
	// +kubebuilder:default={conditions:{{type:"Ready",status:"Unknown",reason:"NotJudged",message:"No controller has seen this policy yet.",lastTransitionTime:"1970-01-01T00:00:00Z"}}}
	Status RuntimePolicyStatus `json:"status,omitzero"`
}

// RuntimePolicyList is a list of [RuntimePolicy] objects.
//
// +kubebuilder:object:root=true
type RuntimePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty,omitzero"`

	Items []RuntimePolicy `json:"items"`
}

// Mode says what happens to an operation that violates a policy.
type Mode string

const (
	// ModeMonitor reports the operation and lets it proceed.
	ModeMonitor Mode = "monitor"
	// ModeEnforce reports the operation and refuses it with EPERM.
	ModeEnforce Mode = "enforce"
)

// RuntimePolicySpec holds a policy's rules and says where they apply. An empty
// spec is valid and has no effect.
//
// +kubebuilder:validation:XValidation:rule=`self.mode != 'enforce' || has(self.podSelector) || has(self.namespaceSelector)`,fieldPath=`.podSelector`,reason=FieldValueRequired,message=`an enforce policy needs podSelector or namespaceSelector; write "podSelector: {}" to select every pod`
// +kubebuilder:validation:XValidation:rule=`self.mode != 'enforce' || !has(self.monitorFilter)`,fieldPath=`.monitorFilter`,reason=FieldValueForbidden,message=`an enforce policy reports every refusal; remove monitorFilter`
// +kubebuilder:validation:XValidation:rule=`self.mode != 'enforce' || !has(self.behaviors) || !self.behaviors.exists(b, has(b.dns))`,fieldPath=`.behaviors`,reason=FieldValueForbidden,message=`dns only monitors, so an enforce policy cannot have it; use network to refuse a destination`
type RuntimePolicySpec struct {
	// Mode is monitor (the default) or enforce.
	// +kubebuilder:default=monitor
	// +kubebuilder:validation:XValidation:rule=`self in ['', 'monitor', 'enforce']`,message=`is not a mode; write "monitor" or "enforce", in lower case`
	Mode Mode `json:"mode,omitempty"`
	// PodSelector selects pods by their labels. If absent, it selects all. An
	// enforce policy must set it or NamespaceSelector; {} counts.
	// +kubebuilder:validation:XValidation:rule=`!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator in ['In', 'NotIn', 'Exists', 'DoesNotExist'])`,fieldPath=`.matchExpressions`,message=`has something that is not an operator; write In, NotIn, Exists or DoesNotExist`
	// +kubebuilder:validation:XValidation:rule=`!has(self.matchExpressions) || self.matchExpressions.all(e, !(e.operator in ['In', 'NotIn']) || has(e.values) && size(e.values) > 0)`,fieldPath=`.matchExpressions`,message=`values must be specified when operator is In or NotIn`
	// +kubebuilder:validation:XValidation:rule=`!has(self.matchExpressions) || self.matchExpressions.all(e, !(e.operator in ['Exists', 'DoesNotExist']) || !has(e.values) || size(e.values) == 0)`,fieldPath=`.matchExpressions`,message=`values may not be specified when operator is Exists or DoesNotExist`
	PodSelector *metav1.LabelSelector `json:"podSelector,omitempty"`
	// NamespaceSelector selects pods by the labels of their namespace, and is
	// ANDed with PodSelector. If absent, it selects all.
	// +kubebuilder:validation:XValidation:rule=`!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator in ['In', 'NotIn', 'Exists', 'DoesNotExist'])`,fieldPath=`.matchExpressions`,message=`has something that is not an operator; write In, NotIn, Exists or DoesNotExist`
	// +kubebuilder:validation:XValidation:rule=`!has(self.matchExpressions) || self.matchExpressions.all(e, !(e.operator in ['In', 'NotIn']) || has(e.values) && size(e.values) > 0)`,fieldPath=`.matchExpressions`,message=`values must be specified when operator is In or NotIn`
	// +kubebuilder:validation:XValidation:rule=`!has(self.matchExpressions) || self.matchExpressions.all(e, !(e.operator in ['Exists', 'DoesNotExist']) || !has(e.values) || size(e.values) == 0)`,fieldPath=`.matchExpressions`,message=`values may not be specified when operator is Exists or DoesNotExist`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// EvaluationInterval is how often the expressions that fetch are evaluated
	// again. Without it, or at 0, each agent evaluates them once.
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) == duration(self)`,message=`must be a duration such as "30s" or "5m"`
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:Type=string
	EvaluationInterval *metav1.Duration `json:"evaluationInterval,omitempty"`
	// Variables are evaluated in order. Later expressions read each one as
	// variables.<name>.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:XValidation:rule=`self.name.matches('^[A-Za-z_][A-Za-z0-9_]{0,62}$')`,fieldPath=`.name`,message=`is not a name; write up to 63 letters, digits and "_", and no digit first`
	Variables []NamedExpression `json:"variables,omitempty"`
	// Behaviors holds at most 64 entries. Entries of one kind are merged.
	// +kubebuilder:validation:MaxItems=64
	Behaviors []Behavior `json:"behaviors,omitempty"`
	// MonitorFilter narrows the findings of a monitor policy. An enforce
	// policy cannot have one.
	MonitorFilter *MonitorFilter `json:"monitorFilter,omitempty"`
	// Exceptions excuse some of the selected pods from part of the rules, for a time.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Exceptions []Exception `json:"exceptions,omitempty"`
}

// Exception lets through, and keeps out of findings, what the policy would
// refuse or report. It has no effect on other policies.
type Exception struct {
	// Name identifies the exception in metrics and messages.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// PodSelector chooses among the policy's pods. If absent, it chooses all.
	PodSelector *metav1.LabelSelector `json:"podSelector,omitempty"`
	// NamespaceSelector chooses among their namespaces, and is ANDed with PodSelector.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// Behavior is the kind of operation that is excused.
	// +kubebuilder:validation:Enum=open;exec;network;protocol;dns
	Behavior string `json:"behavior"`
	// Values are the targets that are excused, in the syntax of the behavior.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=20000
	Values []string `json:"values"`
	// Reason says why, for whoever comes across the exception.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Reason string `json:"reason"`
	// Expires is when the exception lapses, by each node's clock, such as
	// "2030-01-31T18:00:00Z".
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)$`
	Expires string `json:"expires"`
}

// Expiry parses Expires. A space may stand for the T, as in the times that YAML libraries write.
func (e *Exception) Expiry() (time.Time, error) {
	return time.Parse(time.RFC3339, strings.Replace(e.Expires, " ", "T", 1))
}

// Behavior holds the rules for one kind of operation. Exactly one field is set.
//
// +kubebuilder:validation:XValidation:rule=`has(self.open) || has(self.exec) || has(self.network) || has(self.protocol) || has(self.dns)`,message=`needs exactly one of open, exec, network, protocol or dns; an empty one is written "open: {}"`
// +kubebuilder:validation:XValidation:rule=`[has(self.open), has(self.exec), has(self.network), has(self.protocol), has(self.dns)].filter(set, set).size() <= 1`,message=`has several kinds, but an entry takes exactly one kind; give each its own entry`
type Behavior struct {
	// Open judges the files that a workload opens, by path.
	Open *Rules `json:"open,omitempty"`
	// Exec judges the programs that a workload executes, by path.
	Exec *Rules `json:"exec,omitempty"`
	// Network judges the flows that a workload starts, by destination.
	Network *Rules `json:"network,omitempty"`
	// Protocol judges the flows that a workload starts, by their first data.
	Protocol *Rules `json:"protocol,omitempty"`
	// DNS reports the names that a workload asks for. It only monitors, and
	// its allow list is the expected set: any other name is reported.
	DNS *Rules `json:"dns,omitempty"`
}

// Rules pairs what a behavior denies with what it allows.
type Rules struct {
	// Deny always wins. The value "*" denies whatever Allow does not name.
	Deny *Rule `json:"deny,omitempty"`
	// Allow names the exceptions to a "*" in Deny.
	Allow *Rule `json:"allow,omitempty"`
}

// Rule names targets, literally or through an expression.
type Rule struct {
	// Values are literal targets, in the syntax of the behavior.
	// +kubebuilder:validation:MaxItems=20000
	Values []string `json:"values,omitempty"`
	// Expression is CEL that yields more values, as a list(string).
	// +kubebuilder:validation:MaxLength=65536
	Expression string `json:"expression,omitempty"`
}

// NamedExpression is a CEL expression with a name.
type NamedExpression struct {
	// Name identifies the expression in messages and, for a variable, in later expressions.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// Expression is the CEL.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=65536
	Expression string `json:"expression"`
}

// MonitorFilter decides which findings of a monitor policy are reported.
type MonitorFilter struct {
	// Expressions holds 1 to 64 conditions on the event, which are ANDed. If
	// one fails to evaluate, the finding is reported.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Expressions []NamedExpression `json:"expressions"`
}
