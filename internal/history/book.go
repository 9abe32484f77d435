// Package history keeps the record of gaps, and of when there was anything to cover. A [Book] holds
// it in memory and does no I/O, and a [Store] keeps the book in the API server.
//
// The same report may be given any number of times, also to a book that was read back after a
// restart, and changes the record once.
package history

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge"
)

// maxPieces bounds the memory, and the room in etcd, that all gaps take together: about 30 MiB and 15 MiB.
const maxPieces = 120_000

// Limits say how much history is kept. A gap that is open is never dropped.
type Limits struct {
	// Retention is how long a gap is kept after it ends.
	Retention time.Duration
	// MaxGaps is the most CoverageGap objects.
	MaxGaps int
}

// Book is the history of one cluster. It is not safe for concurrent use.
type Book struct {
	limits Limits
	// opened is when this book began to watch, and unwatched when the last one stopped.
	opened, unwatched instant

	cluster      v1alpha1.ClusterCoverage
	clusterDirty bool

	incidents map[string]*incident
	periods   map[period][]*incident
	pieces    int
	// discarded holds the objects that are yet to be deleted.
	discarded map[string]bool

	// nodes has the whole cluster under "".
	nodes map[string]*page
	// waiting holds the pages that have a sighting with a deadline.
	waiting    map[string]*page
	namespaces map[string]*namespace

	meter meter
	// settled is when the seconds were last counted.
	settled instant
	// news has an entry for each node where the controller's own pieces have changed, with those that have closed.
	news map[string][]*piece
}

// page is what the book has on one node.
type page struct {
	name string
	open []*piece
	// closed is by start.
	closed map[instant][]*piece
	// selected holds the namespaces that have a selected, running pod on the node.
	selected  map[string]instant
	sightings map[containerKey]*sighting
}

func newBook(limits Limits, cluster v1alpha1.ClusterCoverage, unwatched, now time.Time) *Book {
	return &Book{
		limits: limits, opened: at(now), unwatched: at(unwatched), cluster: cluster, clusterDirty: true,
		incidents: map[string]*incident{}, periods: map[period][]*incident{}, discarded: map[string]bool{},
		nodes: map[string]*page{}, waiting: map[string]*page{}, namespaces: map[string]*namespace{}, news: map[string][]*piece{},
		meter: meter{
			// The last controller left its final minute uncounted.
			counted: min(max(at(unwatched).add(-Lag), from(&cluster.Status.HistoryStart)), at(now)),
			nodes:   map[string]*exposures{}, spaces: map[string]*counts{},
		},
	}
}

func (b *Book) page(node string) *page {
	p := b.nodes[node]
	if p == nil {
		p = &page{name: node, closed: map[instant][]*piece{}}
		b.nodes[node] = p
	}
	return p
}

func (b *Book) release(p *page) {
	if len(p.open) == 0 && len(p.closed) == 0 && len(p.selected) == 0 && len(p.sightings) == 0 {
		delete(b.nodes, p.name)
	}
}

// Record brings a node's history up to date with a verdict and the report in it.
func (b *Book) Record(v *judge.NodeVerdict, now time.Time) {
	p := b.page(v.Name)
	b.recordReport(p, v.Report, at(now))
	if !v.Undecided {
		b.recordDoubts(p, v, at(now))
	}
	b.recordSightings(p, v, at(now))
	b.recordSelection(p, v.Pods)
	b.recordExposures(v, at(now))
	b.release(p)
}

// Retire closes the gaps of every node that no longer exists.
func (b *Book) Retire(exists func(node string) bool, now time.Time) {
	for name := range b.meter.nodes {
		if !exists(name) {
			b.recordExposures(&judge.NodeVerdict{Name: name}, at(now))
		}
	}
	for name, p := range b.nodes {
		if live := len(p.open) > 0 || len(p.selected) > 0 || len(p.sightings) > 0; live && name != "" && !exists(name) {
			b.Record(&judge.NodeVerdict{Name: name}, now)
		}
	}
}

// RecordDowntime notes that no controller judged the cluster between two times.
func (b *Book) RecordDowntime(start, end time.Time, message string) {
	b.addClosed(&piece{
		subject: subject{witness: v1alpha1.WitnessController, reason: coverage.ControllerDown, anyPod: true},
		message: message, start: at(start), end: max(at(start), at(end)),
	})
}

// Settle ends a pass, once every node has been recorded, and drops what is past the limits.
func (b *Book) Settle(now time.Time) {
	for _, p := range b.waiting {
		b.expireSightings(p, at(now))
		b.release(p)
	}
	if at(now) >= b.settled.add(countEvery) {
		b.count(at(now))
		b.settled = at(now)
	}
	horizon := at(now.Add(-b.limits.Retention))
	b.settleNamespaces(horizon, at(now))

	var closed []*incident
	for _, in := range b.incidents {
		switch end := in.end(); {
		case len(in.pieces) == 0:
			b.discard(in)
		case end != never && end < horizon:
			b.drop(in, at(now))
		case end != never && b.full():
			closed = append(closed, in)
		}
	}
	slices.SortFunc(closed, func(x, y *incident) int {
		return cmp.Or(cmp.Compare(x.end(), y.end()), cmp.Compare(x.meta.Name, y.meta.Name))
	})
	for _, in := range b.shedSensors(closed, at(now)) {
		if b.full() {
			b.drop(in, at(now))
		}
	}
}

func (b *Book) full() bool { return len(b.incidents) > b.limits.MaxGaps || b.pieces > maxPieces }

// Deleted takes note that someone deleted a CoverageGap. One that is open will be written again,
// and any other is history that was dropped.
func (b *Book) Deleted(object *metav1.ObjectMeta, now time.Time) {
	switch in := b.incidents[object.Name]; {
	case in == nil || in.meta.UID != object.UID:
	case in.end() == never:
		in.meta = metav1.ObjectMeta{Name: object.Name}
		in.touch()
	default:
		b.drop(in, at(now))
	}
}

// drop forgets a closed incident, and says so.
func (b *Book) drop(in *incident, now instant) {
	before := &b.cluster.Status.DroppedBefore
	if in.ofSensors() {
		before = &b.cluster.Status.SensorsDroppedBefore
	}
	if end := min(in.end(), now); end > from(*before) {
		*before, b.clusterDirty = end.pointer(), true
	}
	for _, p := range in.pieces {
		page := b.page(p.node)
		page.forget(p)
		b.release(page)
	}
	b.pieces -= len(in.pieces)
	b.discard(in)
}

func (b *Book) droppedBefore() instant { return from(b.cluster.Status.DroppedBefore) }

func (b *Book) historyStart() instant { return from(&b.cluster.Status.HistoryStart) }

func (b *Book) discard(in *incident) {
	delete(b.incidents, in.meta.Name)
	key := periodOf(in.reason, in.anchor)
	if b.periods[key] = without(b.periods[key], in); len(b.periods[key]) == 0 {
		delete(b.periods, key)
	}
	b.discarded[in.meta.Name] = true
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
