package judge

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/selection"
	"github.com/sightline-runtime/sightline/policy"
)

// Policy is one generation of a RuntimePolicy, without its rules.
type Policy struct {
	Name       string
	UID        types.UID
	Generation int64
	Created    time.Time
	// Invalid is why this generation does not compile.
	Invalid error
	// InForce is this generation or, if it is invalid, the last good one. It is nil if there is none.
	InForce *v1alpha1.Expectation

	mode               v1alpha1.Mode
	unusable, warnings []policy.FieldError
	// external is set if it may have values that only the nodes can vouch for.
	external bool
	// selector is nil if it does not parse.
	selector *selection.Selector
	needs    []need
}

// need is one thing that a policy expects for each container.
type need struct {
	behavior coverage.Behavior
	kind     coverage.Kind
}

// NewPolicy compiles a policy, which can take seconds. The last good generation comes from its status.
func NewPolicy(object *v1alpha1.RuntimePolicy) *Policy {
	p := &Policy{
		Name: object.Name, UID: object.UID, Generation: object.Generation, Created: object.CreationTimestamp.Time,
		InForce: object.Status.InForce, mode: object.Spec.Mode,
	}
	spec := &object.Spec
	compiled, err := policy.Compile(object)
	if p.Invalid = err; err == nil {
		p.unusable, p.warnings = compiled.Unusable, compiled.Warnings[:min(len(compiled.Warnings), maxWarnings)]
		p.InForce = &v1alpha1.Expectation{
			Generation: object.Generation, Mode: compiled.Mode, Behaviors: compiled.Behaviors(),
			PodSelector: spec.PodSelector, NamespaceSelector: spec.NamespaceSelector,
			Names: slices.Contains(compiled.Needs(coverage.Network, coverage.Observation), coverage.DNSQuery),
		}
		p.external = compiled.Fetches || slices.ContainsFunc(slices.Concat(compiled.Network.Deny, compiled.Network.Allow),
			func(value policy.Network) bool { return strings.Contains(value.Domain.Name, ".svc.") })
	}
	if p.InForce != nil {
		p.mode = p.InForce.Mode
		spec = &v1alpha1.RuntimePolicySpec{PodSelector: p.InForce.PodSelector, NamespaceSelector: p.InForce.NamespaceSelector}
		for _, behavior := range p.InForce.Behaviors {
			p.needs = append(p.needs, need{behavior, coverage.Observation})
			if p.enforces() {
				p.needs = append(p.needs, need{behavior, coverage.Enforcement})
			}
		}
	}
	// A selector that does not parse is among the problems in Invalid.
	if selector, err := selection.New(spec); err == nil {
		p.selector = &selector
	}
	return p
}

func (p *Policy) enforces() bool { return p.mode == v1alpha1.ModeEnforce }

func (p *Policy) matches(pod, namespace labels.Set) bool {
	return p.selector != nil && p.selector.Matches(pod, namespace)
}

// entry returns what a report, which may be nil, says of this generation.
func (p *Policy) entry(report *v1alpha1.NodeReport) *v1alpha1.PolicyReport {
	if report == nil {
		return nil
	}
	for i := range report.Policies {
		if entry := &report.Policies[i]; entry.UID == p.UID && entry.Name == p.Name && entry.Generation == p.Generation {
			return entry
		}
	}
	return nil
}

// appliedBy reports whether the rules in force on a node are those that should be.
func (p *Policy) appliedBy(report *v1alpha1.NodeReport) bool {
	entry := p.entry(report)
	return entry != nil && p.InForce != nil && entry.InForce == p.InForce.Generation
}
