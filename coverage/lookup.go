package coverage

// State returns the worst state, now, of what is expected of one behavior of a subject. It is
// Unknown if nothing is.
func (l *Ledger) State(subject string, behavior Behavior) State {
	l.lock()
	defer l.mu.Unlock()
	var states []State
	for _, kind := range []Kind{Observation, Enforcement} {
		if e := l.live(Key{subject, behavior, kind}); e != nil {
			states = append(states, e.status().State)
		}
	}
	return Worst(states...)
}
