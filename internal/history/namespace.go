package history

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/judge"
)

const (
	// maxSpans is the most intervals of one namespace, as its CRD says.
	maxSpans = 1000
	// maxIdleNamespaces is the most records of namespaces in which nothing is selected now.
	maxIdleNamespaces = 5000
)

// namespace is one NamespaceCoverage.
type namespace struct {
	meta metav1.ObjectMeta
	// spans are in order and apart. Only the last can be open.
	spans         []span
	droppedBefore instant
	dirty         bool
	// nodes counts those with a selected, running pod, and since is the earliest of these to appear in this pass.
	nodes int
	since instant
}

type span struct{ start, end instant }

func (b *Book) namespace(name string) *namespace {
	n := b.namespaces[name]
	if n == nil {
		n = &namespace{meta: metav1.ObjectMeta{Name: name}}
		b.namespaces[name] = n
	}
	return n
}

func (b *Book) readNamespace(object *v1alpha1.NamespaceCoverage) {
	n := b.namespace(object.Name)
	n.meta, n.droppedBefore = slim(object.ObjectMeta), from(object.Status.DroppedBefore)
	for _, interval := range object.Status.Intervals {
		n.spans = append(n.spans, span{from(&interval.Start), from(interval.End)})
	}
}

func (n *namespace) object() *v1alpha1.NamespaceCoverage {
	record := v1alpha1.NamespaceRecord{Selected: n.selected(), DroppedBefore: n.droppedBefore.pointer()}
	for _, s := range n.spans {
		record.Intervals = append(record.Intervals, v1alpha1.Interval{Start: s.start.time(), End: s.end.pointer()})
	}
	return &v1alpha1.NamespaceCoverage{ObjectMeta: *n.meta.DeepCopy(), Status: record}
}

func (n *namespace) selected() bool { return len(n.spans) > 0 && n.spans[len(n.spans)-1].end == never }

// include adds a span, which may be open, and merges those that it touches.
func (n *namespace) include(start, end instant) {
	first := len(n.spans)
	for first > 0 && (n.spans[first-1].end == never || n.spans[first-1].end >= start) {
		first--
	}
	merged, last := span{start, end}, first
	for ; last < len(n.spans) && (merged.end == never || n.spans[last].start <= merged.end); last++ {
		s := n.spans[last]
		merged.start = min(merged.start, s.start)
		if s.end == never || merged.end != never && s.end > merged.end {
			merged.end = s.end
		}
	}
	if last != first+1 || n.spans[first] != merged {
		n.spans, n.dirty = slices.Replace(n.spans, first, last, merged), true
	}
}

// recordSelection leaves out the sensors, which select every pod: a namespace with no policy must not be attested as covered.
func (b *Book) recordSelection(p *page, pods []*judge.PodVerdict) {
	selected := map[string]instant{}
	for _, pod := range pods {
		if !pod.Ruled() || !pod.Active() {
			continue
		}
		since := max(at(pod.Started), at(pod.RuledSince))
		if known, ok := selected[pod.Namespace]; !ok || since < known {
			selected[pod.Namespace] = since
		}
	}
	for name := range p.selected {
		b.namespace(name).nodes--
	}
	for name, since := range selected {
		n := b.namespace(name)
		if n.nodes++; n.since == never || since < n.since {
			n.since = since
		}
	}
	p.selected = selected
}

// settleNamespaces opens and closes spans only now, so that a pod which moves between nodes in one pass leaves no seam.
func (b *Book) settleNamespaces(horizon, now instant) {
	var idle []*namespace
	for _, n := range b.namespaces {
		switch {
		case n.nodes > 0 && !n.selected():
			n.include(min(max(n.since, b.unwatched, b.historyStart()), now), never)
		case n.nodes == 0 && n.selected():
			last := &n.spans[len(n.spans)-1]
			last.end, n.dirty = max(now, last.start), true
		}
		n.since = never
		for len(n.spans) > maxSpans || len(n.spans) > 0 && n.spans[0].end != never && n.spans[0].end < horizon {
			n.droppedBefore, n.spans, n.dirty = n.spans[0].end, n.spans[1:], true
		}
		if len(n.spans) > 0 && !n.selected() {
			idle = append(idle, n)
		}
	}
	if excess := len(idle) - maxIdleNamespaces; excess > 0 {
		end := func(n *namespace) instant { return n.spans[len(n.spans)-1].end }
		slices.SortFunc(idle, func(x, y *namespace) int { return int(end(x) - end(y)) })
		for _, n := range idle[:excess] {
			n.droppedBefore, n.spans, n.dirty = end(n), nil, true
		}
	}
	// A record with no span is deleted, and can then no longer say what it dropped.
	for _, n := range b.namespaces {
		if len(n.spans) == 0 {
			n.dirty = true
			if n.droppedBefore > b.droppedBefore() {
				b.cluster.Status.DroppedBefore, b.clusterDirty = n.droppedBefore.pointer(), true
			}
		}
	}
}
