package finding

import (
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy"
	"github.com/sightline-runtime/sightline/telemetry/series"
)

// Kinds returns the findings that a policy gives while it is covered.
func Kinds(p policy.Policy) (kinds []series.FindingKind) {
	for _, behavior := range p.Behaviors() {
		action := WouldDeny
		if behavior == coverage.DNS {
			action = Reported
		} else if p.Enforces() {
			action = Denied
		}
		kinds = append(kinds, series.FindingKind{Policy: p.Name, Behavior: behavior, Action: string(action)})
	}
	return kinds
}

// Counter is the part of a telemetry provider that counts findings.
type Counter interface {
	Found(kind series.FindingKind, operations uint64)
}

// Counted returns a function that counts a violation in the metrics, and then delivers it.
func Counted(metrics Counter, deliver func(Violation) bool) func(Violation) bool {
	return func(v Violation) bool {
		for _, verdict := range v.Verdicts {
			metrics.Found(series.FindingKind{Policy: verdict.Policy, Behavior: v.Behavior, Action: string(verdict.Action)}, v.Count)
		}
		return deliver(v)
	}
}
