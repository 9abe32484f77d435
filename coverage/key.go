package coverage

import (
	"cmp"
	"slices"
)

// Behavior is a class of operations that a policy or a detection rule can name.
type Behavior string

// The behaviors.
const (
	Open     Behavior = "open"
	Exec     Behavior = "exec"
	Network  Behavior = "network"
	Protocol Behavior = "protocol"
	DNS      Behavior = "dns"

	Syscall    Behavior = "syscall"
	Capability Behavior = "capability"
	Ingress    Behavior = "ingress"
	Link       Behavior = "link"
)

// The behaviors of the opt-in sensors. No policy or rule names them.
const (
	Integrity Behavior = "integrity"
	Flow      Behavior = "flow"
	SBOM      Behavior = "sbom"
	Malware   Behavior = "malware"
	// Facts has no subject: only its source has a state.
	Facts Behavior = "facts"
)

// The behaviors that have no operations and no source of their own.
const (
	// Baseline is covered while the subject has a complete baseline.
	Baseline Behavior = "baseline"
	// Rule is covered while each of the subject's detection rules can be evaluated.
	Rule Behavior = "rule"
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

// Source returns the source that judges the behavior, or "" if it has none.
func (b Behavior) Source() Source {
	switch b {
	case Network, Protocol:
		return EgressObserve
	case DNS:
		return DNSQuery
	case Syscall:
		return SyscallTrace
	case Capability:
		return CapabilityTrace
	case Ingress:
		return IngressObserve
	case Link:
		return LinkTrace
	case Integrity:
		return FileIntegrity
	case Flow:
		return NetworkFlows
	case SBOM:
		return ImageScan
	case Malware:
		return MalwareScan
	case Facts:
		return HostFacts
	case Baseline, Rule:
		return ""
	default:
		return OpenExecObserve
	}
}

// Sensed reports whether the behavior is a sensor's.
func (b Behavior) Sensed() bool { return slices.Contains(Sensors(), b) }

// Sensors returns the behaviors of the opt-in sensors.
func Sensors() []Behavior { return []Behavior{Integrity, Flow, SBOM, Malware, Facts} }

// Needs returns the sources that it takes to observe, or to enforce, the behavior.
func (b Behavior) Needs(kind Kind) []Source {
	switch source := b.Source(); {
	case source == "":
		return nil
	case b == Exec && kind == Observation:
		return []Source{source, ExecTrace}
	default:
		return []Source{source}
	}
}
