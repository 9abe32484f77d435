package judge

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/detect"
	"github.com/sightline-runtime/sightline/internal/selection"
	"github.com/sightline-runtime/sightline/policy"
)

// Policy is what one generation of a RuntimePolicy or a DetectionRule, or a sensor, expects to be covered.
type Policy struct {
	// Rule is set for a DetectionRule, and Sensor for a sensor. Either may have the name of a RuntimePolicy.
	Rule, Sensor bool
	Name         string
	UID          types.UID
	Generation   int64
	Created      time.Time
	// Invalid is why this generation does not compile.
	Invalid error
	// InForce is this generation or, if it is invalid, the last good one. It is nil if there is none.
	InForce *v1alpha1.Expectation

	mode               v1alpha1.Mode
	unusable, warnings []policy.FieldError
	// external is set if it may have values that only the nodes can vouch for.
	external bool
	// selector is nil if it does not parse.
	selector *selection.RuleSelector
	hosts    bool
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
		InForce: object.Status.InForce,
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
	p.expect(&v1alpha1.Expectation{Mode: spec.Mode, PodSelector: spec.PodSelector, NamespaceSelector: spec.NamespaceSelector})
	return p
}

// NewRule compiles a detection rule. The last good generation comes from its status.
func NewRule(object *v1alpha1.DetectionRule) *Policy {
	p := &Policy{
		Rule: true, Name: object.Name, UID: object.UID, Generation: object.Generation, Created: object.CreationTimestamp.Time,
		InForce: object.Status.InForce,
	}
	spec := &object.Spec
	written := &v1alpha1.Expectation{
		Generation: object.Generation, Mode: v1alpha1.ModeMonitor, PodSelector: spec.PodSelector, NamespaceSelector: spec.NamespaceSelector,
		Host: spec.Scope == v1alpha1.ScopeHost, NodeSelector: spec.NodeSelector,
	}
	compiled, err := detect.Compile(object)
	if p.Invalid = err; err == nil {
		written.Behaviors, written.Names = compiled.Behaviors(), compiled.UsesNames()
		p.InForce, p.warnings = written, compiled.Warnings[:min(len(compiled.Warnings), maxWarnings)]
	}
	p.expect(written)
	return p
}

// expect works out what the generation in force needs. If there is none, the subjects are still
// those of the spec as it is written.
func (p *Policy) expect(written *v1alpha1.Expectation) {
	e := cmp.Or(p.InForce, written)
	p.mode, p.hosts = e.Mode, e.Host
	for _, behavior := range e.Behaviors {
		p.needs = append(p.needs, need{behavior, coverage.Observation})
		if p.enforces() {
			p.needs = append(p.needs, need{behavior, coverage.Enforcement})
		}
	}
	spec := &v1alpha1.DetectionRuleSpec{PodSelector: e.PodSelector, NamespaceSelector: e.NamespaceSelector, NodeSelector: e.NodeSelector}
	// A selector that does not parse is among the problems in Invalid.
	if selector, err := selection.OfRule(spec); err == nil {
		p.selector = &selector
	}
}

// Noun is "policy", "rule" or "sensor".
func (p *Policy) Noun() string {
	switch {
	case p.Rule:
		return "rule"
	case p.Sensor:
		return "sensor"
	}
	return "policy"
}

// Compare puts policies before rules, and each in order of name.
func (p *Policy) Compare(other *Policy) int {
	return cmp.Or(cmp.Compare(p.Noun(), other.Noun()), cmp.Compare(p.Name, other.Name))
}

// OnHosts reports whether the subjects are hosts, and not containers.
func (p *Policy) OnHosts() bool { return p.hosts }

func (p *Policy) enforces() bool { return p.mode == v1alpha1.ModeEnforce }

func (p *Policy) matches(pod, namespace labels.Set) bool {
	return !p.hosts && p.selector != nil && p.selector.Matches(pod, namespace)
}

func (p *Policy) matchesHost(node labels.Set) bool {
	return p.hosts && p.selector != nil && p.selector.MatchesNode(node)
}

// entry returns what a report, which may be nil, says of this generation.
func (p *Policy) entry(report *v1alpha1.NodeReport) *v1alpha1.PolicyReport {
	if report == nil {
		return nil
	}
	entries := report.Policies
	if p.Rule {
		entries = report.Rules
	}
	for i := range entries {
		if entry := &entries[i]; entry.UID == p.UID && entry.Name == p.Name && entry.Generation == p.Generation {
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
