package feed

import (
	"math/rand/v2"
	"time"
)

const (
	minInterval   = time.Second
	maxBackoff    = 5 * time.Minute
	maxRetryAfter = time.Hour
)

// schedule says how long a node waits before each fetch.
type schedule struct {
	// interval is 0 for a policy that is fetched once.
	interval, spread time.Duration

	backoff time.Duration
	// phased is set once the node has a moment of its own in the interval.
	phased bool
}

func upTo(limit time.Duration) time.Duration { return rand.N(max(limit, 0) + 1) }

func (s *schedule) first() time.Duration { return upTo(s.spread) }

func (s *schedule) floor() time.Duration { return max(s.spread, minInterval) }

func (s *schedule) period() time.Duration { return max(s.interval, s.floor()) }

// missed reports whether a list of some age should have been refreshed by now.
func (s *schedule) missed(age time.Duration) bool {
	return s.interval > 0 && age-roundTimeout > s.period()
}

func (s *schedule) next(failed bool, retryAfter time.Duration) (wait time.Duration, again bool) {
	switch {
	case failed:
		limit := maxBackoff
		if s.interval > 0 {
			limit = min(limit, s.period())
		}
		s.backoff, s.phased = min(max(2*s.backoff, s.floor()), limit), false
		// Nodes that are all told to come back at one time must not.
		return max(s.backoff/2, s.floor(), min(retryAfter, maxRetryAfter)) + upTo(max(s.backoff/2, s.spread)), true
	case s.interval == 0:
		return 0, false
	case s.phased:
		return s.period(), true
	}
	s.backoff, s.phased = 0, true
	return s.floor() + upTo(s.period()-s.floor()), true
}
