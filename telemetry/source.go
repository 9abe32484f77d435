package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/sightline-runtime/sightline/coverage"
)

const canaryDuration = "sightline.canary.duration"

// Map is how full a kernel map is.
type Map struct {
	Name              string
	Entries, Capacity uint64
}

func sourceMetrics() []instrument {
	var (
		source     = label("source", "The source of events.")
		phase      = label("phase", "`init` before the source was ready, `read` after.")
		dropReason = label("reason", "Where the events were lost: `RingFull`, `Undecodable`, `FindingsFull` or `Unaccounted`.")
		kernelMap  = label("map", "A BPF map whose being full costs coverage.")
	)
	return []instrument{{Metric: Metric{
		Name: "sightline.source.available", Prometheus: "sightline_source_available",
		Type: Gauge, Unit: "{source}", Labels: []Label{source},
		Help: "1 while the source has a fresh canary and no failure, 0 otherwise.",
	}, points: perSource(func(s coverage.SourceStatus) float64 { return truth(s.State == coverage.Covered) })}, {Metric: Metric{
		Name: "sightline.source.failures", Prometheus: "sightline_source_failures_total",
		Type: Counter, Unit: "{failure}", Labels: []Label{source, phase, reasonLabel()},
		Help: "Times that the source failed to start or stopped working.",
	}, points: sourceFailures, exemplar: func(e *exemplars, labels []string) trace.SpanContext {
		return e.find(failure{source: coverage.Source(labels[0]), phase: coverage.Phase(labels[1]), reason: coverage.Reason(labels[2])})
	}}, {Metric: Metric{
		Name: "sightline.source.retries", Prometheus: "sightline_source_retries_total",
		Type: Counter, Unit: "{retry}", Labels: []Label{source},
		Help: "Attempts to bring the source back after a failure.",
	}, points: perSource(func(s coverage.SourceStatus) float64 { return float64(s.Retries) })}, {Metric: Metric{
		Name: canaryDuration, Prometheus: "sightline_canary_duration_seconds",
		Type: Histogram, Unit: "s", Labels: []Label{source},
		Help: "Time that a good canary took to come back through the hook, the ring and the decoder.",
	}, buckets: []float64{0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 8}}, {Metric: Metric{
		Name: "sightline.events.observed", Prometheus: "sightline_events_observed_total",
		Type: Counter, Unit: "{event}", Labels: []Label{source},
		Help: "Operations that matched a rule, as counted in the kernel.",
	}, points: perSource(func(s coverage.SourceStatus) float64 { return float64(s.Events.Observed) })}, {Metric: Metric{
		Name: "sightline.events.delivered", Prometheus: "sightline_events_delivered_total",
		Type: Counter, Unit: "{event}", Labels: []Label{source},
		Help: "Observed operations that were delivered with their details.",
	}, points: perSource(func(s coverage.SourceStatus) float64 { return float64(s.Events.Delivered) })}, {Metric: Metric{
		Name: "sightline.events.dropped", Prometheus: "sightline_events_dropped_total",
		Type: Counter, Unit: "{event}", Labels: []Label{source, dropReason},
		Help: "Observed operations whose details were lost.",
	}, points: eventsDropped, exemplar: func(e *exemplars, labels []string) trace.SpanContext {
		return e.find(failure{source: coverage.Source(labels[0]), reason: coverage.EventsDropped})
	}}, {Metric: Metric{
		Name: "sightline.packets.malformed", Prometheus: "sightline_packets_malformed_total",
		Type: Counter, Unit: "{packet}", Labels: []Label{source},
		Help: "Packets of a watched workload that begin as DNS or TLS, and are not.",
	}, points: perSource(func(s coverage.SourceStatus) float64 { return float64(s.Events.Malformed) })}, {Metric: Metric{
		Name: "sightline.map.entries", Prometheus: "sightline_map_entries",
		Type: Gauge, Unit: "{entry}", Labels: []Label{kernelMap},
		Help: "Entries in the map at the last audit.",
	}, points: perMap(func(m Map) uint64 { return m.Entries })}, {Metric: Metric{
		Name: "sightline.map.capacity", Prometheus: "sightline_map_capacity",
		Type: Gauge, Unit: "{entry}", Labels: []Label{kernelMap},
		Help: "The most entries that the map can hold.",
	}, points: perMap(func(m Map) uint64 { return m.Capacity })}}
}

func perSource(value func(coverage.SourceStatus) float64) func(*snapshot, emit) {
	return func(snap *snapshot, emit emit) {
		for _, s := range snap.sources {
			emit(value(s), string(s.Source))
		}
	}
}

func perMap(value func(Map) uint64) func(*snapshot, emit) {
	return func(snap *snapshot, emit emit) {
		for _, m := range snap.maps {
			emit(float64(value(m)), m.Name)
		}
	}
}

func sourceFailures(snap *snapshot, emit emit) {
	usual := []coverage.Failure{
		{Phase: coverage.PhaseInit, Reason: coverage.KernelUnsupported},
		{Phase: coverage.PhaseInit, Reason: coverage.PermissionDenied},
		{Phase: coverage.PhaseInit, Reason: coverage.InitFailed},
		{Phase: coverage.PhaseInit, Reason: coverage.DependencyUnavailable},
		{Phase: coverage.PhaseInit, Reason: coverage.ReaderFailed},
		{Phase: coverage.PhaseInit, Reason: coverage.CanaryMissed},
		{Phase: coverage.PhaseRead, Reason: coverage.DependencyUnavailable},
		{Phase: coverage.PhaseRead, Reason: coverage.ReaderFailed},
		{Phase: coverage.PhaseRead, Reason: coverage.CanaryMissed},
	}
	for _, s := range snap.sources {
		usual := usual
		if s.Source == coverage.ImageScan || s.Source == coverage.MalwareScan {
			usual = append(usual,
				coverage.Failure{Phase: coverage.PhaseInit, Reason: coverage.ScannerUnavailable},
				coverage.Failure{Phase: coverage.PhaseRead, Reason: coverage.ScannerUnavailable})
		}
		for f, n := range withZeros(s.Failures, usual) {
			emit(float64(n), string(s.Source), string(f.Phase), string(f.Reason))
		}
	}
}

func eventsDropped(snap *snapshot, emit emit) {
	usual := []coverage.DropReason{coverage.RingFull, coverage.Undecodable, coverage.FindingsFull, coverage.Unaccounted}
	for _, s := range snap.sources {
		for reason, n := range withZeros(s.Events.Dropped, usual) {
			emit(float64(n), string(s.Source), string(reason))
		}
	}
}

// Attempted records a supervisor's attempt. A good canary of a source that was up makes no span.
func (p *Provider) Attempted(a coverage.Attempt) {
	if p == nil {
		return
	}
	failed := a.Cause.Reason != ""
	if !failed {
		p.meter.record(context.Background(), canaryDuration, a.Canary.Seconds(), string(a.Source))
	}
	name, source := spanSourceCheck, a.Source
	switch {
	case !p.Tracing():
		return
	case a.Retry:
		name = spanSourceRetry
	case a.Phase == coverage.PhaseInit:
		name = spanSourceLoad
	case !failed:
		return
	}
	span := p.tracer.operate(operation{
		name: name, began: a.Began, ended: a.Ended, cause: a.Cause,
		attributes: texts(sourceKey, string(a.Source), phaseKey, string(a.Phase), backendKey, a.Backend),
		concerns:   func(g *followed) bool { return g.needs(source) },
	})
	if failed {
		p.exemplars.note(failure{source: a.Source, phase: a.Phase, reason: a.Cause.Reason}, span)
	}
}
