package integrity

import (
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/internal/instant"
)

// operations is a set of the things that a process can do to a file.
type operations uint8

const (
	create operations = 1 << iota
	write
	attributes
	rename
	remove
	// closing is the end of an open for writing, which is all that the kernel tells of writes through a mapping.
	closing

	structural = create | rename | remove
)

func (o operations) names() (names []string) {
	for bit, name := range []string{"create", "write", "attributes", "rename", "remove"} {
		if o&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// maxParts is how many processes a burst names: its first and its latest.
const maxParts = 8

// part is what one process did.
type part struct {
	*actor
	did operations
}

// burst is what has happened at one path since it was last looked at.
type burst struct {
	did operations
	// parts are in the order of their last operations, but for closing.
	parts       []part
	first, last time.Time
	// from is where the file at the path was renamed from, if that is watched.
	from string
	// moved is set if the file went on to another watched path, and took its history along.
	moved bool
}

func (b *burst) note(p part, first, last time.Time) {
	b.did, b.first, b.last = b.did|p.did, instant.First(b.first, first), instant.Latest(b.last, last)
	i := slices.IndexFunc(b.parts, func(other part) bool { return other.same(p.actor) })
	switch {
	case p.did == closing && (i >= 0 || len(b.parts) == maxParts):
		return
	case i >= 0:
		p = part{b.parts[i].actor, p.did | b.parts[i].did}
		b.parts = slices.Delete(b.parts, i, i+1)
	case len(b.parts) == maxParts:
		b.parts = slices.Delete(b.parts, 1, 2)
	}
	b.parts = append(b.parts, p)
}

// join returns the sum of bursts, given in their order. It is nil if they all are.
func join(bursts ...*burst) (sum *burst) {
	for _, b := range bursts {
		if b == nil {
			continue
		}
		if sum == nil {
			sum = &burst{}
		}
		for _, p := range b.parts {
			sum.note(p, b.first, b.last)
		}
		if sum.did |= b.did; b.from != "" {
			sum.from = b.from
		}
		sum.moved = b.moved || sum.moved && b.did&create == 0
	}
	return sum
}

// blame returns the latest process to have done one of the first set of operations that any did,
// or else the latest of all.
func (b *burst) blame(preferred ...operations) *actor {
	for _, wanted := range preferred {
		for _, p := range slices.Backward(b.parts) {
			if p.did&wanted != 0 {
				return p.actor
			}
		}
	}
	return b.parts[len(b.parts)-1].actor
}

// without returns the burst less one process's part, or nil if that was all.
func (b *burst) without(pid uint32) *burst {
	rest := *b
	if rest.parts = slices.DeleteFunc(slices.Clone(b.parts), func(p part) bool { return p.PID == pid }); len(rest.parts) == 0 {
		return nil
	}
	return &rest
}
