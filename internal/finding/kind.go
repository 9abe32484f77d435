package finding

import (
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy"
	"github.com/sightline-runtime/sightline/telemetry"
)

// Kinds returns the findings that a policy gives while it is covered.
func Kinds(p policy.Policy) (kinds []telemetry.FindingKind) {
	for _, behavior := range p.Behaviors() {
		action := WouldDeny
		if behavior == coverage.DNS {
			action = Reported
		} else if p.Enforces() {
			action = Denied
		}
		kinds = append(kinds, telemetry.FindingKind{Policy: p.Name, Behavior: behavior, Action: string(action)})
	}
	return kinds
}

// Counted returns a function that counts a violation in the metrics, and then delivers it.
func Counted(metrics *telemetry.Provider, deliver func(Violation) bool) func(Violation) bool {
	return func(v Violation) bool {
		for _, verdict := range v.Verdicts {
			metrics.Found(telemetry.FindingKind{Policy: verdict.Policy, Behavior: v.Behavior, Action: string(verdict.Action)}, v.Count)
		}
		return deliver(v)
	}
}
