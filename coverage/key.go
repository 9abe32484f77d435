package coverage

import "cmp"

// Behavior is a class of operations that a policy can name.
type Behavior string

// The behaviors.
const (
	Open     Behavior = "open"
	Exec     Behavior = "exec"
	Network  Behavior = "network"
	Protocol Behavior = "protocol"
	DNS      Behavior = "dns"
)

// Kind separates reporting operations from refusing them, since either can fail alone.
type Kind string

// The kinds.
const (
	Observation Kind = "observation"
	Enforcement Kind = "enforcement"
)

// Key names one expectation: that a behavior of a subject is observed, or enforced.
type Key struct {
	Subject  string
	Behavior Behavior
	Kind     Kind
}

func (k Key) compare(other Key) int {
	return cmp.Or(
		cmp.Compare(k.Subject, other.Subject),
		cmp.Compare(k.Behavior, other.Behavior),
		cmp.Compare(k.Kind, other.Kind),
	)
}

// Source returns the source that judges the behavior.
func (b Behavior) Source() Source {
	switch b {
	case Network, Protocol:
		return EgressObserve
	case DNS:
		return DNSQuery
	default:
		return OpenExecObserve
	}
}

// Needs returns the sources that it takes to observe, or to enforce, the behavior.
func (b Behavior) Needs(kind Kind) []Source {
	if b == Exec && kind == Observation {
		return []Source{OpenExecObserve, ExecTrace}
	}
	return []Source{b.Source()}
}
