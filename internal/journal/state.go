package journal

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/workload"
	"github.com/sightline-runtime/sightline/policy"
)

// State is the journal's format. A later version must read every field of this one.
type State struct {
	// Version and Alive are set as it is stored.
	Version int       `json:"version"`
	Alive   time.Time `json:"alive"`
	// Boot is the kernel's boot id. Cgroup ids mean nothing under another.
	Boot string `json:"boot"`
	// OutOfTouch, if set, is since when changes in the cluster may have been missed.
	OutOfTouch time.Time `json:"outOfTouch,omitzero"`
	Policies   []Policy  `json:"policies,omitempty"`
	Rules      []Rule    `json:"rules,omitempty"`
	// NodeLabels is nil until the Node is known.
	NodeLabels labels.Set `json:"nodeLabels,omitempty"`
	// Host is set if the host was monitored.
	Host bool  `json:"host,omitempty"`
	Pods []Pod `json:"pods,omitempty"`
	// Sensors holds those that were on.
	Sensors map[coverage.Behavior]Sensor `json:"sensors,omitempty"`
	// Standalone is set by an agent with no cluster, which has no Policies or Pods.
	Standalone *Standalone `json:"standalone,omitempty"`
	// Gaps holds those that the controller has not recorded.
	Gaps []Gap `json:"gaps,omitempty"`
}

// Policy is the last generation of a policy that compiled, if any did.
type Policy struct {
	Name    string    `json:"name"`
	UID     types.UID `json:"uid"`
	Created time.Time `json:"created"`
	// Generation is the newest seen, and InForce is that of Spec.
	Generation int64                       `json:"generation"`
	InForce    int64                       `json:"inForce,omitempty"`
	Spec       *v1alpha1.RuntimePolicySpec `json:"spec,omitempty"`
	// Inputs holds the last good lists, and the addresses of Services.
	Inputs policy.Inputs `json:"inputs,omitzero"`
}

// Rule is the last generation of a DetectionRule that compiled, if any did.
type Rule struct {
	Name    string    `json:"name"`
	UID     types.UID `json:"uid"`
	Created time.Time `json:"created"`
	// Generation is the newest seen, and InForce is that of Spec.
	Generation int64                       `json:"generation"`
	InForce    int64                       `json:"inForce,omitempty"`
	Spec       *v1alpha1.DetectionRuleSpec `json:"spec,omitempty"`
}

// Sensor is an opt-in sensor.
type Sensor struct {
	// Since is when it was switched on.
	Since time.Time `json:"since"`
	// Behind, if set, is the time of the oldest thing that it had yet to report.
	Behind time.Time `json:"behind,omitzero"`
}

// Pod is a pod on the node, selected or not.
type Pod struct {
	UID       types.UID  `json:"uid"`
	APIUID    types.UID  `json:"apiUID,omitempty"`
	Namespace string     `json:"namespace"`
	Name      string     `json:"name"`
	Created   time.Time  `json:"created"`
	Labels    labels.Set `json:"labels,omitempty"`
	workload.Details
	// NamespaceLabels is nil until the namespace is known.
	NamespaceLabels labels.Set `json:"namespaceLabels,omitempty"`
	// Sandbox is its runtime, if that has a kernel of its own.
	Sandbox string   `json:"sandbox,omitempty"`
	Names   []string `json:"names,omitempty"`
	Over    bool     `json:"over,omitempty"`
	// Listed is set while the API server has the pod.
	Listed     bool        `json:"listed,omitempty"`
	Containers []Container `json:"containers,omitempty"`
}

// Container is an instance of a container.
type Container struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	workload.Image
	// Judged is set once the time since it started is accounted for.
	Judged bool   `json:"judged,omitempty"`
	Cgroup uint64 `json:"cgroup,omitempty"`
	// Enforced holds the behaviors whose enforcement was Covered.
	Enforced []coverage.Behavior `json:"enforced,omitempty"`
	// Escaped is set once a process has left its cgroup.
	Escaped bool `json:"escaped,omitempty"`
}

// Gap is a [coverage.Gap].
type Gap struct {
	Subject  string            `json:"subject"`
	Behavior coverage.Behavior `json:"behavior,omitempty"`
	Kind     coverage.Kind     `json:"kind,omitempty"`
	Reason   coverage.Reason   `json:"reason"`
	Message  string            `json:"message,omitempty"`
	Start    time.Time         `json:"start"`
	End      time.Time         `json:"end,omitzero"`
}

// NewGap converts a ledger's gap.
func NewGap(g coverage.Gap) Gap {
	return Gap{g.Key.Subject, g.Key.Behavior, g.Key.Kind, g.Cause.Reason, g.Cause.Message, instant.Redate(g.Start, g.End), g.End}
}

// Gap undoes NewGap.
func (g Gap) Gap() coverage.Gap {
	return coverage.Gap{
		Key:   coverage.Key{Subject: g.Subject, Behavior: g.Behavior, Kind: g.Kind},
		Cause: coverage.Cause{Reason: g.Reason, Message: g.Message}, Start: g.Start, End: g.End,
	}
}

// DownCause is that of the gap between two runs, in observation or in enforcement.
func DownCause(rebooted, enforcing bool) coverage.Cause {
	cause := coverage.Cause{Reason: coverage.AgentDown, Message: "the agent was not running"}
	switch {
	case rebooted:
		cause.Message += ", and the node was restarted"
	case enforcing:
		cause.Message += ", and its pinned rules cannot be shown to have held"
	}
	return cause
}

// LostCause is that of the gap which stands in for all that a journal held, given the error of [Journal.Load].
func LostCause(err error) coverage.Cause {
	return coverage.Cause{Reason: coverage.AgentDown, Message: "nothing is known of this time, since " + err.Error()}
}
