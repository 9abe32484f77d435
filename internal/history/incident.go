package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

const (
	// window is how far apart the starts of an incident's first piece and any other may be.
	window = 10 * time.Minute
	// piecesPerIncident makes an object of about 100 KiB, and at the very worst one that is still under etcd's 1.5 MiB.
	piecesPerIncident = 1000
)

// incident is one CoverageGap.
type incident struct {
	// meta has no resource version until the object is stored.
	meta   metav1.ObjectMeta
	reason coverage.Reason
	anchor instant
	pieces []*piece
	dirty  bool
	// last caches the result of end, if dated.
	last  instant
	dated bool
}

// period indexes incidents by when they began.
type period struct {
	reason coverage.Reason
	number int64
}

func periodOf(reason coverage.Reason, anchor instant) period {
	return period{reason, int64(anchor) / window.Microseconds()}
}

func (in *incident) touch() { in.dirty, in.dated = true, false }

// end returns when the last piece closed, or never.
func (in *incident) end() instant {
	if !in.dated {
		in.last, in.dated = never, true
		for _, pc := range in.pieces {
			if pc.end == never {
				in.last = never
				break
			}
			in.last = max(in.last, pc.end)
		}
	}
	return in.last
}

func (b *Book) incidentFor(pc *piece) *incident {
	for _, anchor := range []instant{pc.start.add(-window), pc.start, pc.start.add(window)} {
		for _, in := range b.periods[periodOf(pc.reason, anchor)] {
			if len(in.pieces) < piecesPerIncident && pc.start >= in.anchor.add(-window) && pc.start <= in.anchor.add(window) {
				return in
			}
		}
	}
	// Names sort by time, so that kubectl lists incidents in order.
	base := pc.start.time().Format("20060102-150405-") + strings.ToLower(string(pc.reason))
	name := base
	for n := 2; b.incidents[name] != nil; n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	delete(b.discarded, name)
	return b.open(metav1.ObjectMeta{Name: name}, pc.reason, pc.start)
}

func (b *Book) open(meta metav1.ObjectMeta, reason coverage.Reason, anchor instant) *incident {
	in := &incident{meta: meta, reason: reason, anchor: anchor}
	key := periodOf(reason, anchor)
	b.incidents[meta.Name], b.periods[key] = in, append(b.periods[key], in)
	return in
}

// readGap takes in a stored object.
func (b *Book) readGap(object *v1alpha1.CoverageGap) {
	record := &object.Status
	in := b.open(slim(object.ObjectMeta), record.Reason, from(&record.Start))
	for _, interval := range record.Intervals {
		whole := piece{
			subject: subject{node: interval.Node, witness: interval.Witness, reason: record.Reason, anyPod: interval.AnyPod, host: interval.Host},
			loss:    newLoss(interval.Unobserved, interval.Unenforced),
			message: interval.Message, start: from(&interval.Start), end: from(interval.End), armed: interval.Armed, in: in,
		}
		for _, pc := range split(whole, interval.Containers) {
			in.pieces = append(in.pieces, pc)
			b.page(pc.node).index(pc)
		}
	}
	b.pieces += len(in.pieces)
}

// slim drops what is large, and what the API server fills in again.
func slim(meta metav1.ObjectMeta) metav1.ObjectMeta {
	meta.ManagedFields = nil
	return meta
}

// compareIntervals is 0 for pieces that differ only in their container.
func compareIntervals(a, b *piece) int {
	return cmp.Or(
		cmp.Compare(a.start, b.start), cmp.Compare(a.node, b.node), cmp.Compare(a.end, b.end), cmp.Compare(a.witness, b.witness),
		slices.Compare(a.unobserved, b.unobserved), slices.Compare(a.unenforced, b.unenforced), cmp.Compare(a.message, b.message),
		compareFlags(a.ref.Namespace == "", b.ref.Namespace == ""), compareFlags(a.host, b.host), compareFlags(a.armed, b.armed),
	)
}

func comparePieces(a, b *piece) int {
	if order := compareIntervals(a, b); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.ref.Namespace, b.ref.Namespace), cmp.Compare(a.ref.Pod, b.ref.Pod), cmp.Compare(a.ref.Container, b.ref.Container))
}

// compareFlags puts what is set first.
func compareFlags(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

// object renders an incident that has pieces.
func (in *incident) object() *v1alpha1.CoverageGap {
	slices.SortFunc(in.pieces, comparePieces)
	record := v1alpha1.GapRecord{
		Reason: in.reason, State: in.reason.State(), Open: in.end() == never,
		Start: in.pieces[0].start.time(), End: in.end().pointer(), Summary: in.summary(),
	}
	for i, pc := range in.pieces {
		if i == 0 || compareIntervals(in.pieces[i-1], pc) != 0 {
			record.Intervals = append(record.Intervals, v1alpha1.GapInterval{
				Node: pc.node, Witness: pc.witness, Message: pc.message, Start: pc.start.time(), End: pc.end.pointer(),
				Unobserved: slices.Clone(pc.unobserved), Unenforced: slices.Clone(pc.unenforced), AnyPod: pc.anyPod, Host: pc.host, Armed: pc.armed,
			})
		}
		if interval := &record.Intervals[len(record.Intervals)-1]; pc.ref.Namespace != "" {
			interval.Containers = append(interval.Containers, pc.ref)
		}
	}
	return &v1alpha1.CoverageGap{ObjectMeta: *in.meta.DeepCopy(), Status: record}
}

// summary needs the pieces sorted by start.
func (in *incident) summary() v1alpha1.GapSummary {
	nodes, pods, hosts := map[string]bool{}, map[string]bool{}, map[string]bool{}
	var anyPod, folded, unobserved, unenforced bool
	var total, reached instant
	for _, pc := range in.pieces {
		nodes[cmp.Or(pc.node, "all")] = true
		if pc.host {
			hosts[pc.node] = true
		}
		if pc.ref.Namespace != "" {
			pods[pc.ref.Namespace+"/"+cmp.Or(pc.ref.Pod, "*")] = true
			folded = folded || pc.ref.Pod == ""
		}
		anyPod, unobserved, unenforced = anyPod || pc.anyPod, unobserved || len(pc.unobserved) > 0, unenforced || len(pc.unenforced) > 0
		if pc.end > reached {
			total, reached = total+pc.end-max(pc.start, reached), pc.end
		}
	}
	summary := v1alpha1.GapSummary{Nodes: name(nodes, "nodes"), Pods: name(pods, "pods"), Lost: "certainty", Duration: "open"}
	if anyPod && len(pods) == 0 {
		summary.Pods = "any"
	} else if anyPod || folded && len(pods) > 1 {
		summary.Pods = "at least " + summary.Pods
	}
	if len(hosts) > 0 {
		some := "the host"
		if len(hosts) > 1 {
			some = name(hosts, "hosts")
		}
		summary.Pods = strings.TrimPrefix(summary.Pods+" and "+some, "none and ")
	}
	switch {
	case unobserved && unenforced:
		summary.Lost = "both"
	case unobserved:
		summary.Lost = string(coverage.Observation)
	case unenforced:
		summary.Lost = string(coverage.Enforcement)
	}
	if length := time.Duration(total) * time.Microsecond; in.end() != never && length < time.Second {
		summary.Duration = length.Round(time.Millisecond).String()
	} else if in.end() != never {
		summary.Duration = duration.HumanDuration(length)
	}
	return summary
}

func name(set map[string]bool, plural string) string {
	switch len(set) {
	case 0:
		return "none"
	case 1:
		return slices.Collect(maps.Keys(set))[0]
	default:
		return fmt.Sprintf("%d %s", len(set), plural)
	}
}
