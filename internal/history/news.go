package history

import (
	"slices"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/backlog"
	"github.com/sightline-runtime/sightline/internal/workload"
	"github.com/sightline-runtime/sightline/telemetry"
)

// noteNews is called for a piece that is added, changed or removed. Agents tell of their own.
func (b *Book) noteNews(pc *piece, added bool) {
	if pc.witness != v1alpha1.WitnessController {
		return
	}
	closed := b.news[pc.node]
	if added && pc.end != never {
		closed = append(closed, pc)
	}
	b.news[pc.node] = closed
}

// News returns the gaps that the controller witnessed, for each node where they have changed since
// the last call: all that are open, and those that have closed. They are grouped as in a CoverageGap.
func (b *Book) News() map[string][]telemetry.Gap {
	news := map[string][]telemetry.Gap{}
	for node, pieces := range b.news {
		if p := b.nodes[node]; p != nil {
			pieces = append(pieces, slices.DeleteFunc(slices.Clone(p.open), func(pc *piece) bool { return pc.witness != v1alpha1.WitnessController })...)
		}
		slices.SortFunc(pieces, comparePieces)
		var gaps []telemetry.Gap
		for i, pc := range pieces {
			if i == 0 || compareIntervals(pieces[i-1], pc) != 0 || pieces[i-1].reason != pc.reason {
				gaps = append(gaps, telemetry.Gap{
					Cause: coverage.Cause{Reason: pc.reason, Message: pc.message}, Start: pc.start.time().Time,
					Unobserved: pc.unobserved, Unenforced: pc.unenforced,
				})
			}
			gap := &gaps[len(gaps)-1]
			if pc.end != never {
				gap.End = pc.end.time().Time
			}
			if pc.host {
				gap.Workloads = append(gap.Workloads, backlog.Workload(workload.Host))
			}
			if pc.ref.Namespace != "" {
				gap.Workloads = append(gap.Workloads, telemetry.Workload(pc.ref))
			}
		}
		news[node] = gaps
	}
	clear(b.news)
	return news
}
