package attest

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
)

// Lag is how far the history runs behind the controller's heartbeat. An agent's silence is noticed
// only once its Lease is stale, and the gap is then dated back.
const Lag = heartbeat.StaleAfter + 2*heartbeat.Interval

// History is what the controller has recorded.
type History struct {
	Cluster    v1alpha1.ClusterRecord
	Namespaces []v1alpha1.NamespaceCoverage
	Gaps       []v1alpha1.CoverageGap
	// Heartbeat is when the controller last vouched for the rest, which was read after it.
	Heartbeat time.Time
}

// Entry is one interval of a gap.
type Entry struct {
	// Record is the name of the CoverageGap that holds it.
	Record  string          `json:"record"`
	Reason  coverage.Reason `json:"reason"`
	State   coverage.State  `json:"state"`
	Message string          `json:"message,omitempty"`
	Node    string          `json:"node,omitempty"`
	Start   time.Time       `json:"start"`
	// End is zero while the gap is open.
	End        time.Time               `json:"end,omitzero"`
	Unobserved []coverage.Behavior     `json:"unobserved,omitempty"`
	Unenforced []coverage.Behavior     `json:"unenforced,omitempty"`
	Containers []v1alpha1.ContainerRef `json:"containers,omitempty"`
	AnyPod     bool                    `json:"anyPod,omitempty"`
	Host       bool                    `json:"host,omitempty"`
}

// Span returns the time that the gap takes. A gap of one instant still takes some, so that the share
// of a period that holds it is not whole.
func (e Entry) Span(now time.Time) Interval {
	span := Interval{e.Start, cmp.Or(e.End, now)}
	if span.Length() == 0 {
		span.End = span.Start.Add(time.Microsecond)
	}
	return span
}

// Entries returns the gaps that a namespace had at or after a time, oldest first, without the
// containers of other namespaces. The namespace "" stands for the cluster, its nodes included.
func (h History) Entries(namespace string, since time.Time) []Entry {
	entries := []Entry{}
	for _, gap := range h.Gaps {
		for _, i := range gap.Status.Intervals {
			if namespace != "" && !i.Concerns(namespace) || i.End != nil && i.End.Time.Before(since) {
				continue
			}
			entries = append(entries, Entry{
				Record: gap.Name, Reason: gap.Status.Reason, State: gap.Status.Reason.State(), Message: i.Message, Node: i.Node,
				Start: i.Start.UTC(), End: timeOr(i.End, time.Time{}), Unobserved: i.Unobserved, Unenforced: i.Unenforced, AnyPod: i.AnyPod, Host: i.Host,
				Containers: slices.DeleteFunc(slices.Clone(i.Containers), func(c v1alpha1.ContainerRef) bool {
					return namespace != "" && c.Namespace != namespace
				}),
			})
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int {
		return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Reason, b.Reason))
	})
	return entries
}

func timeOr(t *metav1.MicroTime, fallback time.Time) time.Time {
	if t == nil {
		return fallback
	}
	return t.UTC()
}

// Evidence returns what is known of a namespace, or of all of them for "", but for its gaps.
func (h History) Evidence(namespace string, now time.Time) Evidence {
	e := Evidence{
		Installed:     h.Cluster.HistoryStart.UTC(),
		DroppedBefore: timeOr(h.Cluster.DroppedBefore, time.Time{}),
		Confirmed:     h.Heartbeat.Add(-Lag).UTC(),
	}
	for _, record := range h.Namespaces {
		if namespace != "" && record.Name != namespace {
			continue
		}
		if dropped := timeOr(record.Status.DroppedBefore, time.Time{}); dropped.After(e.DroppedBefore) {
			e.DroppedBefore = dropped
		}
		for _, i := range record.Status.Intervals {
			e.Selected = append(e.Selected, Interval{i.Start.UTC(), timeOr(i.End, now)})
		}
	}
	return e
}

// SensorsDroppedBefore is where the record is whole from for sensors, if that is later than for all.
func (h History) SensorsDroppedBefore() time.Time {
	return timeOr(h.Cluster.SensorsDroppedBefore, time.Time{})
}

// Report accounts for one period.
type Report struct {
	// Namespace is empty for the whole cluster.
	Namespace string   `json:"namespace,omitempty"`
	Period    Interval `json:"period"`
	// Covered is the share of the whole period that is known to have had no gap.
	Covered Share `json:"coveredPercent"`
	// Totals has every class.
	Totals   []Total   `json:"totals"`
	Timeline []Segment `json:"timeline"`
	Gaps     []Entry   `json:"gaps"`
	// WithoutBaseline holds the gaps in which nothing but a baseline was lacking. They are in no share.
	WithoutBaseline []Entry `json:"withoutBaseline,omitempty"`
	// OfSensors holds those that cost only sensors their coverage, and are in no share either.
	OfSensors []Entry `json:"ofSensors,omitempty"`
}

// Total is the time of one class.
type Total struct {
	Class   Class         `json:"class"`
	Length  time.Duration `json:"-"`
	Seconds float64       `json:"seconds"`
	Share   Share         `json:"percent"`
}

// Report accounts for a period that ends no later than now.
func (h History) Report(namespace string, period Interval, now time.Time) Report {
	r := Report{Namespace: namespace, Period: period}
	r.Gaps = []Entry{}
	for _, e := range h.Entries(namespace, period.Start) {
		// A node's clock may be ahead, so a period that ends now takes in all that is on record.
		later := period.End.Before(now) && !e.Start.Before(period.End)
		ruled := slices.DeleteFunc(slices.Clone(e.Unobserved), coverage.Behavior.Sensed)
		switch {
		case later || !e.Span(now).End.After(period.Start):
		case len(e.Unenforced) == 0 && len(ruled) == 0 && len(e.Unobserved) > 0 && !e.AnyPod:
			r.OfSensors = append(r.OfSensors, e)
		case !e.AnyPod && len(e.Containers) == 0:
		case len(e.Unenforced) == 0 && slices.Equal(ruled, []coverage.Behavior{coverage.Baseline}):
			r.WithoutBaseline = append(r.WithoutBaseline, e)
		default:
			r.Gaps = append(r.Gaps, e)
		}
	}
	evidence := h.Evidence(namespace, now)
	for _, gap := range r.Gaps {
		evidence.Gaps = append(evidence.Gaps, gap.Span(now))
	}
	r.Timeline = evidence.Timeline(period)

	lengths := map[Class]time.Duration{}
	for _, segment := range r.Timeline {
		lengths[segment.Class] += segment.Length()
	}
	for _, class := range Classes() {
		r.Totals = append(r.Totals, Total{class, lengths[class], lengths[class].Seconds(), shareOf(lengths[class], period.Length())})
	}
	r.Covered = shareOf(lengths[Covered], period.Length())
	return r
}

// Time returns how much of the period is of a class.
func (r Report) Time(class Class) time.Duration {
	return r.Totals[slices.Index(Classes(), class)].Length
}
