package baseline

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

const maxGaps = 50

// Missed returns a window of learning, with what the gaps of a subject say may be missing from it. The
// end is zero while learning goes on.
func Missed(node string, gaps []coverage.Gap, start, end time.Time) v1alpha1.Learned {
	learned := v1alpha1.Learned{Start: metav1.NewTime(start.UTC().Truncate(time.Second))}
	if !end.IsZero() {
		learned.End = new(metav1.NewTime(end.UTC().Truncate(time.Second)))
	}
	for _, g := range gaps {
		behavior := g.Key.Behavior
		if g.Key.Kind == coverage.Enforcement || behavior != "" && !slices.Contains(Behaviors(), behavior) ||
			!g.End.IsZero() && g.End.Before(start) || !end.IsZero() && g.Start.After(end) {
			continue
		}
		if g.Cause.Reason == coverage.KernelUnsupported && behavior != "" {
			learned.NotLearned = append(learned.NotLearned, behavior)
			// Without these two, little would be left to call Full.
			if behavior != coverage.Open && behavior != coverage.Exec {
				continue
			}
		}
		gap := v1alpha1.BaselineGap{Reason: g.Cause.Reason, Message: strings.ToValidUTF8(g.Cause.Message, "?"), Node: node, Start: micro(g.Start)}
		if behavior != "" {
			gap.Behaviors = []coverage.Behavior{behavior}
		}
		if until := cmp.Or(g.End, end); !until.IsZero() {
			gap.End = new(micro(until))
		}
		learned.Gaps = append(learned.Gaps, gap)
	}
	learned.NotLearned, learned.Gaps = sorted(learned.NotLearned), joinGaps(learned.Gaps)
	return learned
}

func micro(t time.Time) metav1.MicroTime {
	return metav1.NewMicroTime(t.UTC().Truncate(time.Microsecond))
}

func sorted[T cmp.Ordered](values []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

// Merge returns all that some parts have learned and missed, whatever their order. It covers whatever
// one of them covers, unless it says that a bound was reached.
func Merge(parts ...v1alpha1.Learned) (merged v1alpha1.Learned) {
	s := newSet()
	for _, part := range parts {
		if !part.Start.IsZero() && (merged.Start.IsZero() || part.Start.Before(&merged.Start)) {
			merged.Start = part.Start
		}
		if part.Until != nil && (merged.Until == nil || part.Until.Before(merged.Until)) {
			merged.Until = part.Until.DeepCopy()
		}
		if part.End != nil && (merged.End == nil || merged.End.Before(part.End)) {
			merged.End = part.End.DeepCopy()
		}
		merged.StartupSeen = merged.StartupSeen || part.StartupSeen
		merged.NotLearned = append(merged.NotLearned, part.NotLearned...)
		merged.Gaps = append(merged.Gaps, part.Gaps...)
		s.add(part.Content)
	}
	s.settle(nil)
	merged.NotLearned, merged.Gaps, merged.Content = sorted(merged.NotLearned), joinGaps(merged.Gaps), s.content()
	return merged
}

// joinGaps makes one of the gaps that have the same start, node and reason, as those of several
// behaviors do, and those that were read both before and after they closed.
func joinGaps(gaps []v1alpha1.BaselineGap) (joined []v1alpha1.BaselineGap) {
	compare := func(a, b v1alpha1.BaselineGap) int {
		return cmp.Or(a.Start.Compare(b.Start.Time), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Reason, b.Reason))
	}
	slices.SortFunc(gaps, compare)
	for _, gap := range gaps {
		if len(joined) == 0 || compare(joined[len(joined)-1], gap) != 0 {
			joined = append(joined, gap)
		}
		last := &joined[len(joined)-1]
		last.Message = max(last.Message, gap.Message)
		if len(last.Behaviors) == 0 || len(gap.Behaviors) == 0 {
			last.Behaviors = nil
		} else {
			last.Behaviors = sorted(slices.Concat(last.Behaviors, gap.Behaviors))
		}
		if gap.End != nil && (last.End == nil || last.End.Before(gap.End)) {
			last.End = gap.End
		}
	}
	return joined[:min(len(joined), maxGaps)]
}
