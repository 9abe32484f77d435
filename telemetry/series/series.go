// Package series names what is counted, for programs that must not link the exporters.
package series

import "github.com/sightline-runtime/sightline/coverage"

// FindingKind is a class of findings that is counted apart.
type FindingKind struct {
	Policy   string
	Behavior coverage.Behavior
	Action   string
}
