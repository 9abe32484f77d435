package backlog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/workload"
)

const (
	// slack is how far apart the starts, and the ends, of gaps may be that are reported as one.
	slack = 250 * time.Millisecond
	// Stretch is how much earlier than its own a gap's start can be in a report: it is joined twice.
	Stretch = 2 * slack
	// maxClosed is the most closed gaps in one report. The rest follow once those are recorded.
	maxClosed = 600
	// messageBudget is the most bytes of messages in one report, which must fit in an object.
	messageBudget = 256 << 10
)

// group is gaps that differ only in behavior, kind or container.
type group struct {
	cause                  coverage.Cause
	start, end             time.Time
	unobserved, unenforced []coverage.Behavior
	host                   bool
	containers             []v1alpha1.ContainerRef
}

// Report returns pending gaps as a report has them, and the closed ones that it has room for.
func Report(pending []coverage.Gap) (reports []v1alpha1.GapReport, closed []coverage.Gap) {
	var groups []group
	for _, g := range pending {
		if !g.End.IsZero() {
			if len(closed) == maxClosed {
				continue
			}
			closed = append(closed, g)
		}
		groups = append(groups, newGroup(g))
	}
	groups = join(groups, func(g group) string { return fmt.Sprint(g.host, g.containers) })
	groups = join(groups, func(g group) string { return fmt.Sprint(g.host, g.unobserved, g.unenforced) })

	slices.SortStableFunc(groups, func(a, b group) int { return a.start.Compare(b.start) })
	for _, g := range groups {
		// Times are rounded outwards, to what the API server keeps.
		report := v1alpha1.GapReport{
			Reason: g.cause.Reason, Message: clip(g.cause.Message, messageBudget/len(groups)),
			Start:      metav1.NewMicroTime(g.start.Truncate(time.Microsecond)),
			Unobserved: g.unobserved, Unenforced: g.unenforced, Host: g.host, Containers: g.containers,
		}
		if !g.end.IsZero() {
			report.End = new(metav1.NewMicroTime(g.end.Add(time.Microsecond - 1).Truncate(time.Microsecond)))
		}
		reports = append(reports, report)
	}
	return reports, closed
}

// clip keeps the end of a message, which has the kernel's verdict.
func clip(message string, size int) string {
	if len(message) > size {
		message = "…" + message[len(message)-size:]
	}
	return strings.ToValidUTF8(message, "\uFFFD")
}

func newGroup(gap coverage.Gap) group {
	g := group{cause: gap.Cause, start: instant.Redate(gap.Start, gap.End), end: gap.End.Round(0), host: gap.Key.Subject == workload.Host}
	if subject := workload.ParseSubject(gap.Key.Subject); subject.Namespace != "" {
		g.containers = []v1alpha1.ContainerRef{{Namespace: subject.Namespace, Pod: subject.Pod, Container: subject.Container}}
	} else if !g.host {
		return g
	}
	if gap.Key.Kind == coverage.Enforcement {
		g.unenforced = []coverage.Behavior{gap.Key.Behavior}
	} else {
		g.unobserved = []coverage.Behavior{gap.Key.Behavior}
	}
	return g
}

// join makes one group of those that have the same cause, nearly the same times, and whatever else
// shared gives.
func join(groups []group, shared func(group) string) (joined []group) {
	type kind struct {
		cause  coverage.Cause
		open   bool
		shared string
	}
	type member struct {
		index int
		end   time.Time // that of its first gap
	}
	slices.SortStableFunc(groups, func(a, b group) int { return a.start.Compare(b.start) })
	recent := map[kind][]member{}
	for _, g := range groups {
		k := kind{g.cause, g.end.IsZero(), shared(g)}
		near := slices.DeleteFunc(recent[k], func(m member) bool { return g.start.Sub(joined[m.index].start) > slack })
		if i := slices.IndexFunc(near, func(m member) bool { return m.end.Sub(g.end).Abs() <= slack }); i >= 0 {
			joined[near[i].index].absorb(g)
		} else {
			near, joined = append(near, member{len(joined), g.end}), append(joined, g)
		}
		recent[k] = near
	}
	for i := range joined {
		joined[i].tidy()
	}
	return joined
}

func (g *group) absorb(other group) {
	g.start, g.end = hull(g.start, g.end, coverage.Gap{Start: other.start, End: other.end})
	g.unobserved, g.unenforced = append(g.unobserved, other.unobserved...), append(g.unenforced, other.unenforced...)
	g.containers = append(g.containers, other.containers...)
}

func (g *group) tidy() {
	slices.Sort(g.unobserved)
	slices.Sort(g.unenforced)
	slices.SortFunc(g.containers, func(a, b v1alpha1.ContainerRef) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Container, b.Container))
	})
	g.unobserved, g.unenforced, g.containers = slices.Compact(g.unobserved), slices.Compact(g.unenforced), slices.Compact(g.containers)
}

// hull returns the shortest interval that holds one from start to end, and g.
func hull(start, end time.Time, g coverage.Gap) (time.Time, time.Time) {
	if g.Start.Before(start) {
		start = g.Start
	}
	if g.End.After(end) {
		end = g.End
	}
	return start, end
}
