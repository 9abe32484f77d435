package coverage

import (
	"maps"
	"slices"
)

// Revision returns a number that stays the same only while what Status and Gaps return does. It allocates
// nothing, so a reader who polls can ask for it first, and keep what it has.
func (l *Ledger) Revision() uint64 {
	l.lock()
	defer l.mu.Unlock()
	for _, sub := range l.subjects {
		for _, e := range sub.expectations {
			if e.settle(&l.clock); e.faults.changed || e.lapses.changed {
				e.faults.changed, e.lapses.changed = false, false
				l.revision++
			}
		}
	}
	return l.revision
}

// Status returns the coverage of every key, sorted by subject, behavior and kind.
func (l *Ledger) Status() []Status {
	l.lock()
	defer l.mu.Unlock()
	var keys int
	for _, sub := range l.subjects {
		keys += len(sub.expectations)
	}
	statuses := slices.Grow([]Status(nil), keys)
	for _, name := range slices.Sorted(maps.Keys(l.subjects)) {
		statuses = l.appendStatus(statuses, l.subjects[name])
	}
	return statuses
}

// StatusOf returns the coverage of one subject's keys.
func (l *Ledger) StatusOf(subject string) []Status {
	l.lock()
	defer l.mu.Unlock()
	if sub := l.subjects[subject]; sub != nil {
		return l.appendStatus(nil, sub)
	}
	return nil
}

func (l *Ledger) appendStatus(statuses []Status, sub *subject) []Status {
	for _, e := range sub.expectations {
		e.settle(&l.clock)
		statuses = append(statuses, e.status())
	}
	return statuses
}

// Gaps returns every gap, open or closed, sorted by start. Gaps of one key and reason neither
// overlap nor touch, and a symptom is left out for the time that its cause is reported.
func (l *Ledger) Gaps() []Gap {
	var gaps []Gap
	l.lock()
	for _, sub := range l.subjects {
		gaps = l.appendGaps(gaps, sub)
	}
	l.mu.Unlock()
	slices.SortFunc(gaps, Gap.compare)
	return gaps
}

func (l *Ledger) appendGaps(gaps []Gap, sub *subject) []Gap {
	for _, e := range sub.expectations {
		e.settle(&l.clock)
		gaps = e.appendGaps(gaps)
	}
	return gaps
}
