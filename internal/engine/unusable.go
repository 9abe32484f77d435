package engine

import (
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy"
)

// NoteUnusable keeps a gap open for as long as a policy is in force only in part. Where a policy has
// no status to say so, that is all that keeps its subject from reading as covered.
func NoteUnusable(ledger *coverage.Ledger, subject string, set policy.Set) {
	causes := map[coverage.Key]coverage.Cause{}
	for _, p := range set {
		for _, key := range Keys(subject, policy.Set{p}) {
			problem, lacks := p.Lacks[key.Behavior]
			if !lacks && len(p.Unusable) > 0 {
				problem, lacks = p.Unusable[0], true
			}
			if lacks {
				causes[key] = coverage.Cause{Reason: coverage.RuleError, Message: "policy " + p.Name + ": " + problem.Error()}
			}
		}
	}
	for _, key := range Keys(subject, set) {
		if cause, ok := causes[key]; ok {
			ledger.Raise(key, cause, time.Time{})
		} else {
			ledger.Resolve(key, coverage.RuleError)
		}
	}
}
