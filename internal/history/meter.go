package history

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/telemetry"
)

const (
	// Lag is how far the seconds are counted behind the clock. A gap is dated back to the last good
	// evidence, and silence takes 40 s to become one: by then every gap is in the book.
	Lag = time.Minute
	// countEvery spaces out the counting, which visits every selected pod.
	countEvery = 2 * time.Second
	// countsKept is how long a namespace's counts outlast its last selected pod.
	countsKept         = 10 * time.Minute
	maxCountedSpaces   = 2000
	overflowNamespaces = "_overflow"
	// hosts stands for a namespace, and for a pod's UID, in what sensors cover of a host.
	hosts = "_host"
)

// meter adds up the time that was to be covered, from the inventory, and the part of it that lies in no gap.
type meter struct {
	// counted is how far that has been done.
	counted instant
	nodes   map[string]*exposures
	spaces  map[string]*counts
}

// exposures are those of one node.
type exposures struct {
	// latest has an entry for each pod that has run, for as long as it is selected.
	latest    map[types.UID]*exposure
	uncounted []*exposure
}

// exposure is a time in which a pod ran, and some behaviors of it were to be covered.
type exposure struct {
	span
	namespace, pod string
	behaviors      []coverage.Behavior
}

type counts struct {
	expected, covered map[coverage.Behavior]instant
	used              instant
}

func (b *Book) recordExposures(v *judge.NodeVerdict, now instant) {
	node := cmp.Or(b.meter.nodes[v.Name], &exposures{})
	next := map[types.UID]*exposure{}
	for _, pod := range v.Pods {
		if len(pod.Observed) == 0 {
			continue
		}
		e := node.latest[pod.UID]
		begin := func(s span) {
			e = &exposure{s, pod.Namespace, pod.Name, pod.Observed}
			node.uncounted = append(node.uncounted, e)
		}
		switch {
		case e == nil && pod.Active():
			begin(span{min(max(at(pod.Started), at(pod.Selected)), now), never})
		case e == nil:
			ran, ok := b.ranUnseen(pod, now)
			if !ok {
				continue
			}
			begin(ran)
		case !pod.Active():
			e.end = cmp.Or(e.end, now)
		case e.end != never || !slices.Equal(e.behaviors, pod.Observed):
			e.end = cmp.Or(e.end, now)
			begin(span{now, never})
		}
		next[pod.UID] = e
	}
	if e := node.exposeHost(v.Host, now); e != nil {
		next[hosts] = e
	}
	for uid, e := range node.latest {
		if next[uid] != e {
			e.end = cmp.Or(e.end, now)
		}
	}
	node.latest, b.meter.nodes[v.Name] = next, node
}

// exposeHost returns the host's exposure to sensors, or nil if it has none.
func (node *exposures) exposeHost(host *judge.HostVerdict, now instant) *exposure {
	if host == nil {
		return nil
	}
	sensed := slices.DeleteFunc(slices.Clone(host.Observed), func(b coverage.Behavior) bool { return !b.Sensed() })
	before, start := node.latest[hosts], now
	switch {
	case len(sensed) == 0:
		return nil
	case before != nil && slices.Equal(before.behaviors, sensed):
		return before
	case node.latest == nil:
		start = min(at(host.Selected), now)
	}
	e := &exposure{span{start, never}, hosts, "", sensed}
	node.uncounted = append(node.uncounted, e)
	return e
}

// ranUnseen returns when a pod ran that had ended by the time it was first judged.
func (b *Book) ranUnseen(pod *judge.PodVerdict, now instant) (ran span, ok bool) {
	ran.start = now
	for _, c := range pod.Containers {
		if b.witnessed(pod, c.Container) {
			ran, ok = span{min(ran.start, max(at(c.Earliest), at(pod.Selected))), max(ran.end, min(at(c.Finished).add(time.Second), now))}, true
		}
	}
	return ran, ok
}

// count brings the seconds up to [Lag] before now. It catches up on the time before the book was opened
// only once that has passed, by when the counts have been seen at zero and so show as an increase.
func (b *Book) count(now instant) {
	s := &b.meter
	window := span{s.counted, s.counted}
	if until := now.add(-Lag); until >= b.opened {
		window.end = max(until, s.counted)
	}
	s.counted = window.end
	everywhere := b.piecesIn("", window)
	for name, node := range s.nodes {
		pieces := append(b.piecesIn(name, window), everywhere...)
		for _, e := range node.uncounted {
			c, part := s.space(e.namespace, now), e.within(window)
			for _, behavior := range e.behaviors {
				c.expected[behavior] += part.end - part.start
				c.covered[behavior] += part.end - part.start - e.lost(behavior, part, pieces)
			}
		}
		node.uncounted = slices.DeleteFunc(node.uncounted, func(e *exposure) bool { return e.end != never && e.end <= window.end })
		if len(node.uncounted)+len(node.latest) == 0 {
			delete(s.nodes, name)
		}
	}
	for name, c := range s.spaces {
		if now > c.used.add(countsKept) {
			delete(s.spaces, name)
		}
	}
}

// space makes a namespace's counts as soon as it has a selected pod, so that they are first seen at zero.
func (s *meter) space(name string, now instant) *counts {
	if s.spaces[name] == nil && len(s.spaces) >= maxCountedSpaces {
		name = overflowNamespaces
	}
	if s.spaces[name] == nil {
		s.spaces[name] = &counts{expected: map[coverage.Behavior]instant{}, covered: map[coverage.Behavior]instant{}}
	}
	s.spaces[name].used = now
	return s.spaces[name]
}

// within returns the part of a span, which may be open, that lies in a window. It may have no length.
func (s span) within(window span) span {
	start := min(max(s.start, window.start), window.end)
	return span{start, max(start, min(cmp.Or(s.end, window.end), window.end))}
}

func (b *Book) piecesIn(node string, window span) (pieces []*piece) {
	p := b.nodes[node]
	if p == nil {
		return nil
	}
	add := func(candidates []*piece) {
		for _, pc := range candidates {
			if pc.start < window.end && (pc.end == never || pc.end > window.start) {
				pieces = append(pieces, pc)
			}
		}
	}
	add(p.open)
	for _, closed := range p.closed {
		add(closed)
	}
	return pieces
}

// lost returns how much of a time lies in any gap of the subject's behavior, of either kind.
func (e *exposure) lost(behavior coverage.Behavior, during span, pieces []*piece) (total instant) {
	var gaps []span
	for _, pc := range pieces {
		named, all := pc.ref.Namespace == e.namespace && (pc.ref.Pod == e.pod || pc.ref.Pod == ""), pc.anyPod
		if e.namespace == hosts { // a node's own gap is of containers, but the controller's is of all
			named, all = pc.host, pc.anyPod && pc.node == ""
		}
		if all || named && (slices.Contains(pc.unobserved, behavior) || slices.Contains(pc.unenforced, behavior)) {
			gaps = append(gaps, span{pc.start, pc.end}.within(during))
		}
	}
	slices.SortFunc(gaps, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	reached := during.start
	for _, g := range gaps {
		if g.end > reached {
			total, reached = total+g.end-max(g.start, reached), g.end
		}
	}
	return total
}

// Seconds returns the pod-seconds since the last controller stopped counting, up to [Lag] before the last pass.
func (b *Book) Seconds() (all []telemetry.Seconds) {
	for name, c := range b.meter.spaces {
		for behavior, expected := range c.expected {
			all = append(all, telemetry.Seconds{
				Namespace: name, Behavior: behavior,
				Expected: time.Duration(expected) * time.Microsecond, Covered: time.Duration(c.covered[behavior]) * time.Microsecond,
			})
		}
	}
	return all
}
