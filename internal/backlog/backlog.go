// Package backlog holds a node's closed gaps until the controller has recorded them, and puts gaps
// in the form that a report has.
package backlog

import (
	"maps"
	"slices"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/workload"
)

// capacity is the most gaps that are kept apart.
const capacity = 4096

// Backlog is not safe for concurrent use. The zero value is empty.
type Backlog struct {
	past     []coverage.Gap    // those that the ledger does not have, oldest first
	recorded map[identity]bool // those that it has, and the controller too
}

type identity struct {
	key        coverage.Key
	reason     coverage.Reason
	start, end int64
}

func identify(g coverage.Gap) identity {
	return identity{g.Key, g.Cause.Reason, g.Start.UnixNano(), g.End.UnixNano()}
}

// Add takes closed gaps that the ledger has forgotten, or never had. Beyond its capacity it joins
// old ones, first by namespace and then for the whole node: it may overstate a gap, but loses none.
func (b *Backlog) Add(gaps ...coverage.Gap) {
	b.past = b.appendUnrecorded(b.past, gaps)
	for _, widen := range []func(coverage.Key) coverage.Key{toNamespace, toNode} {
		if len(b.past) > capacity {
			old := len(b.past) - capacity/2
			b.past = append(fold(b.past[:old], widen), b.past[old:]...)
		}
	}
}

func (b *Backlog) appendUnrecorded(to, gaps []coverage.Gap) []coverage.Gap {
	for _, g := range gaps {
		if !b.recorded[identify(g)] {
			to = append(to, g)
		}
	}
	return to
}

func toNamespace(k coverage.Key) coverage.Key {
	if k.Subject == workload.Host {
		return k
	}
	k.Subject = workload.Subject{Namespace: workload.ParseSubject(k.Subject).Namespace}.String()
	return k
}

func toNode(k coverage.Key) coverage.Key {
	if k.Subject == workload.Host {
		return k
	}
	return coverage.Key{Subject: workload.Subject{}.String()}
}

func fold(gaps []coverage.Gap, widen func(coverage.Key) coverage.Key) (folded []coverage.Gap) {
	index := map[identity]int{}
	for _, g := range gaps {
		g.Key = widen(g.Key)
		id := identity{key: g.Key, reason: g.Cause.Reason}
		if i, ok := index[id]; ok {
			folded[i].Start, folded[i].End = hull(folded[i].Start, folded[i].End, g)
		} else {
			index[id], folded = len(folded), append(folded, g)
		}
	}
	return folded
}

// Pending returns all that the controller has yet to record, given all of the ledger's gaps.
func (b *Backlog) Pending(ledger []coverage.Gap) []coverage.Gap {
	pending := b.appendUnrecorded(slices.Clone(b.past), ledger)
	if found := len(b.past) + len(ledger) - len(pending); found != len(b.recorded) {
		live := map[identity]bool{}
		for _, g := range ledger {
			live[identify(g)] = true
		}
		maps.DeleteFunc(b.recorded, func(id identity, _ bool) bool { return !live[id] })
	}
	return pending
}

// Recorded lets go of closed gaps that Pending returned. One that has grown since stays pending.
func (b *Backlog) Recorded(gaps []coverage.Gap) {
	if b.recorded == nil {
		b.recorded = map[identity]bool{}
	}
	for _, g := range gaps {
		b.recorded[identify(g)] = true
	}
	b.past = b.appendUnrecorded(nil, b.past)
}
