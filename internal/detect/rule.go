// Package detect applies detection rules to subjects: it says what the kernel is to show of each,
// and turns what is shown into findings, or into a gap if a rule cannot judge it.
package detect

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/abi"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
	"github.com/sightline-runtime/sightline/telemetry/series"
)

// Rule is one generation of a rule, which any number of subjects share. It is safe for concurrent use.
type Rule struct {
	*policy.Rule
	only watch.Targets // which all subjects share
	// unjudged and unsaid are the first failures of the condition and of the message.
	unjudged, unsaid atomic.Pointer[error]
}

// Compile validates a rule. Its error is a [policy.FieldErrors] with every problem found.
func Compile(object *v1alpha1.DetectionRule) (*Rule, error) {
	compiled, err := policy.CompileRule(object, policy.Vocabulary{Syscalls: abi.Syscalls(), Capabilities: abi.Capabilities()})
	if err != nil {
		return nil, err
	}
	targets := compiled.Targets
	r := &Rule{Rule: compiled, only: watch.Targets{Peers: targets.Peers, Names: targets.Names, Words: targets.Words}}
	for _, path := range targets.Paths {
		r.only.Paths = append(r.only.Paths, watch.Path{Path: path})
	}
	return r, nil
}

// Failure returns the first error of the condition, or else of the message, or nil. It is a
// [policy.FieldError], and safe to print.
func (r *Rule) Failure() error {
	if first := cmp.Or(r.unjudged.Load(), r.unsaid.Load()); first != nil {
		return *first
	}
	return nil
}

// Kind returns that of the rule's findings.
func (r *Rule) Kind() series.FindingKind {
	return series.FindingKind{Policy: r.Name, Behavior: r.Event, Action: string(finding.Reported)}
}

// InScope returns the rules that have a scope.
func InScope(rules []*Rule, scope v1alpha1.RuleScope) []*Rule {
	return slices.DeleteFunc(slices.Clone(rules), func(r *Rule) bool { return r.Scope != scope })
}
