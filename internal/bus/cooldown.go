package bus

import (
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
)

// maxCooling is the most findings that cool down at once. The repeats of others are summed like a policy's.
const maxCooling = 4096

// cooling holds the findings of rules that have a cooldown, from each record until the next may follow.
type cooling map[coolingKey]*cooldown

// coolingKey is a finding. Unlike a repeat, it may be another program's.
type coolingKey struct {
	subject, rule, target string
	generation            int64
	behavior              coverage.Behavior
}

type cooldown struct {
	length time.Duration
	ends   time.Time
	// sum is of the repeats since the last record, or nil.
	sum *draft
}

// cool reports whether it has taken care of a verdict.
func (b *Bus) cool(v finding.Violation, verdict finding.Verdict) bool {
	if verdict.Detection == nil || verdict.Detection.Cooldown <= 0 || b.draining {
		return false
	}
	key := coolingKey{v.Subject, verdict.Policy, v.Target, verdict.Generation, v.Behavior}
	switch c, length := b.cooling[key], verdict.Detection.Cooldown; {
	case c == nil && len(b.cooling) >= maxCooling:
		return false
	case c == nil:
		b.emit(b.draft(v, verdict))
		b.cooling[key] = &cooldown{length: length, ends: time.Now().Add(length)}
	case c.sum == nil:
		c.sum = b.draft(v, verdict)
	default:
		c.sum.add(v)
	}
	return true
}

// collect takes the sums that are due, or all, earliest first. Each starts another cooldown.
func (c cooling) collect(all bool) (sums []*draft) {
	now := time.Now()
	for key, one := range c {
		switch {
		case !all && now.Before(one.ends):
		case one.sum == nil:
			delete(c, key)
		default:
			sums, one.sum, one.ends = append(sums, one.sum), nil, now.Add(one.length)
		}
	}
	slices.SortFunc(sums, earlier)
	return sums
}
