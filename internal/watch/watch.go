// Package watch declares what detection rules and learners ask to be shown of a subject.
package watch

import (
	"slices"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/policy"
)

// Watch shows its Watcher each operation of a behavior that is in Only and not in Known: the first
// at once, and its repeats as counts. What a policy refuses has not happened, and is not shown.
//
// Known spares work, and decides nothing: the Watcher may still be shown known operations if there is
// no room for them in the kernel, or if there is an Only too.
type Watch struct {
	// Watcher is nil for a behavior that is to be covered, but of which nothing is wanted yet.
	Watcher  finding.Watcher
	Behavior coverage.Behavior
	// Meter takes the place of all else in a watch on flow.
	Meter Meter
	// Serves, if set, is a sensor's behavior that rests on the watch, and so shares its gaps.
	Serves coverage.Behavior
	// Only is every operation if it is empty. Its paths are resolved in the subject's root, like a
	// policy's. Those of Known are taken as they are.
	Only, Known Targets
	// ByProcess keeps the operations of different processes from counting as repeats, and ByTime all.
	// ByPeer does that for ingress from different addresses, which has no process.
	ByProcess, ByTime, ByPeer bool
	// Domains asks for the Flow.Domain of a network operation, which takes the DNS source.
	Domains bool
	// Bitmap, for syscall and capability, costs one bit in the kernel and can lose nothing. Each target is
	// shown within a second or at the subject's end, with no process, and again under each later set
	// that has such a watch too. Only and Known do not apply.
	Bitmap bool
}

// Targets is a set of operations. Each behavior reads one field.
type Targets struct {
	// Paths is for open, exec and link. A link is matched by either of its ends, and is never Known.
	Paths []Path
	// Except, in Known, takes paths out of it again.
	Except []policy.Path
	// Peers is for network, and Names for dns.
	Peers []policy.Network
	Names []policy.Domain
	// Words is for syscall, capability and ingress, as in [finding.Violation.Target].
	Words []string
}

// Empty reports whether there is no target.
func (t Targets) Empty() bool { return len(t.Paths)+len(t.Peers)+len(t.Names)+len(t.Words) == 0 }

// Path is a target of open, exec or link.
type Path struct {
	policy.Path
	// Flags counts for opens. One is Known if each of its flags is among those of some path that
	// matches it. It is in Only if a matching path has one of its flags, or has none at all.
	Flags finding.OpenFlags
}

// Needs returns the sources that the watch rests on.
func (w Watch) Needs() []coverage.Source {
	needs := w.Behavior.Needs(coverage.Observation)
	if w.Behavior == coverage.Flow || w.Behavior == coverage.Network && (w.Domains ||
		slices.ContainsFunc(w.Only.Peers, policy.Network.IsDomain) || slices.ContainsFunc(w.Known.Peers, policy.Network.IsDomain)) {
		return append(needs, coverage.DNSQuery)
	}
	return needs
}

// Set is all that is watched of one subject.
type Set struct {
	Watches []Watch
	// Standing has the behaviors with nothing in the kernel that the engine is to expect and confirm. A cause
	// that is not zero is raised first, and stays until a later set has another.
	Standing map[coverage.Behavior]coverage.Cause
}

// Behaviors returns those that the set needs to be covered, sorted.
func (s Set) Behaviors() (behaviors []coverage.Behavior) {
	for _, w := range s.Watches {
		if behaviors = append(behaviors, w.Behavior); w.Serves != "" {
			behaviors = append(behaviors, w.Serves)
		}
	}
	for behavior := range s.Standing {
		behaviors = append(behaviors, behavior)
	}
	slices.Sort(behaviors)
	return slices.Compact(behaviors)
}

// Keys returns what the set expects of a subject.
func (s Set) Keys(subject string) (keys []coverage.Key) {
	for _, behavior := range s.Behaviors() {
		keys = append(keys, coverage.Key{Subject: subject, Behavior: behavior, Kind: coverage.Observation})
	}
	return keys
}
