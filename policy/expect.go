package policy

import (
	"slices"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

// Behaviors returns those that the policy needs to be covered.
func (p Policy) Behaviors() []coverage.Behavior {
	var behaviors []coverage.Behavior
	if p.Open.Active() {
		behaviors = append(behaviors, coverage.Open)
	}
	if p.Exec.Active() {
		behaviors = append(behaviors, coverage.Exec)
	}
	if p.Network.Active() {
		behaviors = append(behaviors, coverage.Network)
	}
	if p.Protocol.Active() {
		behaviors = append(behaviors, coverage.Protocol)
	}
	if p.DNS.Active() {
		behaviors = append(behaviors, coverage.DNS)
	}
	return behaviors
}

// Needs returns the sources that it takes to observe, or to enforce, one of the policy's behaviors.
func (p Policy) Needs(behavior coverage.Behavior, kind coverage.Kind) []coverage.Source {
	if behavior == coverage.Network && p.usesDomains() {
		return append(behavior.Needs(kind), coverage.DNSQuery)
	}
	return behavior.Needs(kind)
}

// usesDomains is true of network rules that have a domain, an expression that may yield one, or a
// filter that reads one.
func (p Policy) usesDomains() bool {
	return p.Network.Computed || p.Filter.ReadsDomain() || slices.ContainsFunc(p.Network.Deny, Network.IsDomain) ||
		slices.ContainsFunc(p.Network.Allow, Network.IsDomain) || slices.ContainsFunc(p.Network.Excepted(), Network.IsDomain)
}

// Enforces reports whether violations of the policy are to be refused.
func (p Policy) Enforces() bool { return p.Mode == v1alpha1.ModeEnforce }
