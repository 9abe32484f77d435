package history

import (
	"slices"

	"github.com/sightline-runtime/sightline/coverage"
)

// ofSensors reports whether the piece cost sensors their coverage, and no policy or rule.
func (pc *piece) ofSensors() bool {
	return !pc.anyPod && len(pc.unenforced) == 0 && len(pc.unobserved) > 0 &&
		!slices.ContainsFunc(pc.unobserved, func(b coverage.Behavior) bool { return !b.Sensed() })
}

func (in *incident) ofSensors() bool {
	return !slices.ContainsFunc(in.pieces, func(pc *piece) bool { return !pc.ofSensors() })
}

// shedSensors makes room at the cost of the sensors' incidents, while those take more than half of the
// book: a file that is skipped every few minutes would otherwise push out what an attestation needs.
// It takes closed incidents, oldest first, and returns those that are left.
func (b *Book) shedSensors(closed []*incident, now instant) (left []*incident) {
	var incidents, pieces int
	for _, in := range closed {
		if in.ofSensors() {
			incidents, pieces = incidents+1, pieces+len(in.pieces)
		}
	}
	for _, in := range closed {
		if b.full() && (2*incidents > b.limits.MaxGaps || 2*pieces > maxPieces) && in.ofSensors() {
			incidents, pieces = incidents-1, pieces-len(in.pieces)
			b.drop(in, now)
		} else {
			left = append(left, in)
		}
	}
	return left
}
