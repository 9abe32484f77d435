package sink

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sightline-runtime/sightline/internal/finding"
)

func validateKinds(kinds []finding.Kind) error {
	if kinds != nil && len(kinds) == 0 {
		return errors.New("it is empty; for the default, leave it out")
	}
	for _, kind := range kinds {
		if !slices.Contains(notable(), kind) && kind != finding.KindFlow && kind != finding.KindSBOM {
			return fmt.Errorf("%q is not one of violation, detection, integrity, flow, sbom and malware", kind)
		}
	}
	return nil
}

// notable returns the kinds that tell of something wrong, and not of how things are.
func notable() []finding.Kind {
	return []finding.Kind{finding.KindViolation, finding.KindDetection, finding.KindIntegrity, finding.KindMalware}
}

// stateful reports whether the receiver keeps something for each finding, and shows it to a person.
func (s Spec) stateful() bool { return s.Type == Alertmanager || s.Type == Reports }

// kinds returns nil for all.
func (s Spec) kinds() []finding.Kind {
	if s.Kinds == nil && s.stateful() {
		return notable()
	}
	return s.Kinds
}

// Carries reports whether any sink takes the findings of a kind.
func (c Config) Carries(kind finding.Kind) bool {
	return slices.ContainsFunc(c.Sinks, func(s Spec) bool { return s.kinds() == nil || slices.Contains(s.kinds(), kind) })
}
