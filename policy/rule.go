package policy

import (
	"slices"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy/internal/expr"
)

// Rule is a valid DetectionRule, with its defaults filled in. It is safe for concurrent use.
type Rule struct {
	Name string
	// Generation is 0 for a file that gives none.
	Generation int64
	Scope      v1alpha1.RuleScope
	Event      coverage.Behavior
	// Targets is empty if the rule sees every operation.
	Targets  Targets
	Severity v1alpha1.Severity
	MITRE    []string
	Cooldown time.Duration
	Baseline v1alpha1.BaselineUse
	// Warnings lists what is valid, but may not mean what it seems to.
	Warnings []FieldError

	mu          sync.Mutex
	expressions *expr.Rule
}

// Targets holds the values of a rule's targets, in the one field that its event has.
type Targets struct {
	Paths []Path
	Peers []Network
	Names []Domain
	// Words are syscalls, capabilities, or ports such as "tcp/8080".
	Words []string
}

// Baseline answers a rule's questions about what its subject is known to do.
type Baseline = expr.Baseline

// Behaviors returns those that the rule needs to be covered.
func (r *Rule) Behaviors() []coverage.Behavior {
	if r.Baseline == v1alpha1.BaselineRequired {
		return []coverage.Behavior{r.Event, coverage.Baseline}
	}
	return []coverage.Behavior{r.Event}
}

// Learns reports whether a baseline is to be learned for the rule's subjects.
func (r *Rule) Learns() bool { return r.Baseline != v1alpha1.BaselineNone }

// UsesNames reports whether a network rule rests on the names that its subject has resolved.
func (r *Rule) UsesNames() bool {
	return r.Event == coverage.Network && (r.expressions.Reads("net.domain") || slices.ContainsFunc(r.Targets.Peers, Network.IsDomain))
}

// ReadsProcess reports whether the rule may tell equal operations of two processes apart.
func (r *Rule) ReadsProcess() bool {
	return slices.ContainsFunc([]string{"pid", "comm", "uid", "program", "parents"}, r.expressions.Reads)
}

// ReadsTime reports whether it may tell any two operations apart.
func (r *Rule) ReadsTime() bool { return r.expressions.Reads("time") }

// ReadsPeer reports whether it may read who started a flow to the subject.
func (r *Rule) ReadsPeer() bool {
	return r.Event == coverage.Ingress && r.expressions.Reads("ingress.peerIP")
}

// ReadsArguments reports whether it may read those of an exec.
func (r *Rule) ReadsArguments() bool {
	return r.expressions.Reads("exec.argv") || r.expressions.Reads("exec.invoked")
}

// Consults returns the behaviors that the condition asks the baseline about.
func (r *Rule) Consults() []coverage.Behavior { return slices.Clone(r.expressions.Consults) }

// SparesKnown reports whether the condition is false of every operation whose target the baseline knows.
func (r *Rule) SparesKnown() bool { return r.expressions.Excuses }

// Holds reports whether an event is a finding. The baseline is nil unless it is Completed. If the
// condition fails, or rests on something that is not known, the printable error says why.
func (r *Rule) Holds(event Event, known Baseline) (bool, error) {
	fields := event.fields()
	r.mu.Lock()
	defer r.mu.Unlock()
	holds, err := r.expressions.Holds(fields, known)
	if err != nil {
		return false, FieldError{"spec.condition", "failed, so an operation was not judged: " + oneLine(err)}
	}
	return holds, nil
}

// Says returns the message for an event, which is empty if the rule has none.
func (r *Rule) Says(event Event, known Baseline) (string, error) {
	fields := event.fields()
	r.mu.Lock()
	defer r.mu.Unlock()
	message, err := r.expressions.Says(fields, known)
	if err != nil {
		return "", FieldError{"spec.message", "failed, so a finding has no message: " + oneLine(err)}
	}
	return message, nil
}
