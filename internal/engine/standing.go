package engine

import (
	"maps"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
)

// stand expects the behaviors that have nothing in the kernel, each with its cause if it has one, and returns the
// gaps of those that are no longer expected. A new cause is raised before the old one ends.
// It leaves open the gaps that are lifted, which last until the watches are in force.
func (e *Engine) stand(s *Subject, standing map[coverage.Behavior]coverage.Cause) (withdrawn []coverage.Gap, lifted map[coverage.Key]coverage.Reason) {
	ledger, lifted := e.opts.Ledger, map[coverage.Key]coverage.Reason{}
	for behavior, cause := range standing {
		key := s.key(behavior, coverage.Observation)
		earlier, expected := s.standing[behavior]
		since := time.Now()
		if !expected {
			ledger.Expect(key, behavior.Needs(coverage.Observation)...)
			since = time.Time{}
		}
		if cause.Reason != "" && cause != earlier {
			ledger.Raise(key, cause, since)
		}
		if earlier.Reason != "" && earlier.Reason != cause.Reason {
			lifted[key] = earlier.Reason
		}
	}
	for behavior := range s.standing {
		if _, ok := standing[behavior]; !ok {
			withdrawn = append(withdrawn, ledger.Withdraw(s.key(behavior, coverage.Observation))...)
		}
	}
	s.standing = maps.Clone(standing)
	return withdrawn, lifted
}
