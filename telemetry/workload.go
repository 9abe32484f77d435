package telemetry

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/sightline-runtime/sightline/coverage"
)

const (
	// maxGapSeries is the most gap series that name a workload.
	maxGapSeries = 1000
	attachDelay  = "sightline.attach.delay"
)

// Workload is how a subject is named in labels. With its later fields empty it stands for a whole
// pod or namespace, and with all of them empty for something of the node's own.
type Workload struct {
	Namespace, Pod, Container string
}

func (w Workload) valid() Workload {
	return Workload{Namespace: validLabel(w.Namespace), Pod: validLabel(w.Pod), Container: validLabel(w.Container)}
}

func workloadMetrics() []instrument {
	behavior := label("behavior", "The behavior that is not covered.")
	return []instrument{{Metric: Metric{
		Name: "sightline.attach.failures", Prometheus: "sightline_attach_failures_total",
		Type: Counter, Unit: "{failure}", Labels: []Label{behavior, reasonLabel()},
		Help: "Times that a workload's links or rules could not be put in place.",
	}, points: attachFailures, exemplar: func(e *exemplars, labels []string) trace.SpanContext {
		return e.find(failure{behavior: coverage.Behavior(labels[0]), reason: coverage.Reason(labels[1])})
	}}, {Metric: Metric{
		Name: attachDelay, Prometheus: "sightline_attach_delay_seconds",
		Type: Histogram, Unit: "s", From: []Component{Agent},
		Help: "Time from a container's start, or from its selection if that is later, until it was covered. It is 0 if it was armed before it ran.",
	}, buckets: []float64{0, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300}}, {Metric: Metric{
		Name: "sightline.workloads", Prometheus: "sightline_workloads",
		Type: Gauge, Unit: "{workload}", Labels: []Label{label("state", "`Covered`, `Degraded`, `Blind` or `Unknown`.")},
		Help: "Selected containers, by the worst state of their behaviors.",
	}, points: workloadStates}, {Metric: Metric{
		Name: "sightline.gaps.open", Prometheus: "sightline_gaps_open",
		Type: Gauge, Unit: "{gap}", Labels: []Label{reasonLabel()},
		Help: "Open gaps, one for each workload and behavior. Every reason has a series at all times, so that 0 replaces what a collector remembers.",
	}, points: gapsOpen}, {Metric: Metric{
		Name: "sightline.workload.gap", Prometheus: "sightline_workload_gap",
		Type: Gauge, Unit: "{workload}", Labels: []Label{
			label(namespaceKey, "The namespace of the watched pod; empty outside Kubernetes."),
			label(podKey, "The watched pod; empty outside Kubernetes."),
			label(containerKey, "The watched container; the subject's name outside Kubernetes."),
			behavior, reasonLabel(),
		},
		Help: "Workloads in a coverage gap. A series exists only during its gap; those beyond 1,000 are summed under the workload _overflow.",
	}, points: workloadGaps}}
}

func attachFailures(snap *snapshot, emit emit) {
	var usual []coverage.AttachFailure
	behaviors := []coverage.Behavior{
		coverage.Open, coverage.Exec, coverage.Network, coverage.Protocol, coverage.DNS,
		coverage.Syscall, coverage.Capability, coverage.Ingress, coverage.Link, coverage.Baseline, coverage.Rule,
	}
	for _, b := range coverage.Sensors() {
		if b != coverage.Facts && slices.ContainsFunc(snap.sensors, func(s SensorWork) bool { return s.Source == b.Source() }) {
			behaviors = append(behaviors, b)
		}
	}
	for _, b := range behaviors {
		usual = append(usual,
			coverage.AttachFailure{Behavior: b, Reason: coverage.AttachFailed},
			coverage.AttachFailure{Behavior: b, Reason: coverage.CapacityExceeded})
	}
	for f, n := range withZeros(snap.attachFailures, usual) {
		emit(float64(n), string(f.Behavior), string(f.Reason))
	}
}

func workloadStates(snap *snapshot, emit emit) {
	worst := map[string]coverage.State{}
	for _, s := range snap.statuses {
		if state, seen := worst[s.Key.Subject]; seen {
			worst[s.Key.Subject] = coverage.Worst(state, s.State)
		} else if !s.Stopped && snap.workload(s.Key.Subject).Container != "" {
			worst[s.Key.Subject] = s.State
		}
	}
	counts := map[coverage.State]uint64{}
	for _, state := range worst {
		counts[state]++
	}
	for state, n := range withZeros(counts, []coverage.State{coverage.Covered, coverage.Degraded, coverage.Blind, coverage.Unknown}) {
		emit(float64(n), string(state))
	}
}

func gapsOpen(snap *snapshot, emit emit) {
	counts := map[coverage.Reason]uint64{}
	for _, g := range snap.gaps {
		counts[g.Cause.Reason]++
	}
	for reason, n := range withZeros(counts, coverage.Reasons()) {
		emit(float64(n), string(reason))
	}
}

type gapSeries struct {
	workload Workload
	behavior coverage.Behavior
	reason   coverage.Reason
}

// workloadGaps counts the subjects in a gap. The oldest gaps keep their names, so that new ones do
// not make series come and go; each new one still raises the sum for its behavior and reason.
func workloadGaps(snap *snapshot, emit emit) {
	named, summed := map[gapSeries]uint64{}, map[gapSeries]uint64{}
	for _, g := range snap.gaps {
		series := gapSeries{snap.workload(g.Key.Subject).valid(), g.Key.Behavior, g.Cause.Reason}
		if named[series] > 0 || len(named) < maxGapSeries {
			named[series]++
		} else {
			series.workload = Workload{Namespace: overflow, Pod: overflow, Container: overflow}
			summed[series]++
		}
	}
	for _, counts := range []map[gapSeries]uint64{named, summed} {
		for s, n := range counts {
			emit(float64(n), s.workload.Namespace, s.workload.Pod, s.workload.Container, string(s.behavior), string(s.reason))
		}
	}
}

// openGaps returns one gap for each subject, behavior and reason, whether it is of one kind or of
// both, oldest first.
func openGaps(statuses []coverage.Status) []coverage.Gap {
	var gaps []coverage.Gap
	for _, s := range statuses {
		gaps = append(gaps, s.Open...)
	}
	slices.SortStableFunc(gaps, func(a, b coverage.Gap) int { return a.Start.Compare(b.Start) })

	type identity struct {
		subject  string
		behavior coverage.Behavior
		reason   coverage.Reason
	}
	seen := map[identity]bool{}
	distinct := gaps[:0]
	for _, g := range gaps {
		if id := (identity{g.Key.Subject, g.Key.Behavior, g.Cause.Reason}); !seen[id] {
			seen[id] = true
			distinct = append(distinct, g)
		}
	}
	return distinct
}

// Attached records that a subject's rules were put in place, or that this was tried. The ledger says how it went.
func (p *Provider) Attached(subject string, began time.Time) {
	if !p.Tracing() {
		return
	}
	var cause coverage.Cause
	for _, g := range openGaps(p.opts.Ledger.StatusOf(subject)) {
		if g.End.IsZero() && g.Cause.Reason.State() == coverage.Blind && (cause.Reason == "" || cause.Reason == coverage.AttachedLate) {
			cause = g.Cause
		}
	}
	w := p.opts.Workload(subject)
	p.tracer.operate(operation{
		name: spanAttach, began: began, ended: time.Now(), cause: cause, attributes: w.attributes(),
		concerns: func(g *followed) bool { return slices.Contains(g.Workloads, w) },
	})
}

// Covered records how long a container ran before it was first covered.
func (p *Provider) Covered(delay time.Duration) {
	if p != nil {
		p.meter.record(context.Background(), attachDelay, max(delay, 0).Seconds())
	}
}
