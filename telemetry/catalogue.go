// Package telemetry projects a coverage ledger, and the controller's judgement, as OpenTelemetry
// metrics, spans and logs. Prometheus can scrape the metrics while all three are pushed over OTLP.
package telemetry

import (
	"slices"
	"strings"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
)

// SeriesBudget is the most series that one agent exports, whatever happens on its node.
const SeriesBudget = 3000

// Component is a kind of process that exports telemetry.
type Component string

// The components.
const (
	Agent      Component = "agent"
	Controller Component = "controller"
	Run        Component = "run"
)

// Type is the type of a metric, as Prometheus names it.
type Type string

// The metric types. Prometheus sees a histogram as the series _bucket, _sum and _count.
const (
	Gauge     Type = "gauge"
	Counter   Type = "counter"
	Histogram Type = "histogram"
)

// Metric describes one family of series.
type Metric struct {
	Name       string // of the OpenTelemetry instrument
	Prometheus string // in a scrape
	Type       Type
	Unit       string
	Help       string
	Labels     []Label
	From       []Component
	// Exemplars is set if a sample can point to the span of a failure.
	Exemplars bool
}

// Label describes an attribute of a data point or a span.
type Label struct {
	Name      string // in a scrape
	Attribute string // in OpenTelemetry
	Help      string
}

// Metrics returns the catalogue: every metric that a Provider exports.
func Metrics() []Metric {
	var metrics []Metric
	for _, in := range catalogue() {
		metrics = append(metrics, in.Metric)
	}
	return metrics
}

// instrument is a metric and the way to compute it.
type instrument struct {
	Metric
	// points is nil for a histogram, which is recorded as things happen.
	points  func(*snapshot, emit)
	buckets []float64
	// exemplar finds the span that explains a counter's latest increase.
	exemplar func(e *exemplars, labels []string) trace.SpanContext
	// additive makes a gauge an up-down counter in OpenTelemetry.
	additive bool
	// own counts the first labels, whose values are the process's and are not given to emit.
	own int
}

// emit reports a data point. The label values are in the catalogue's order, after the process's own.
type emit func(value float64, labels ...string)

// catalogue declares each metric once. Units other than seconds and bytes are annotations, which add
// no suffix to a Prometheus name; a gauge of unit 1 would gain _ratio.
func catalogue() []instrument {
	return slices.Concat(
		from([]Component{Agent, Run}, []Label{nodeLabel()}, slices.Concat(sourceMetrics(), workloadMetrics(), findingMetrics(), sensorMetrics())),
		from([]Component{Controller}, nil, slices.Concat(clusterMetrics(), detectionMetrics())),
		from([]Component{Agent, Controller, Run}, []Label{
			label(componentKey, "`agent`, `controller` or `run`."),
			label(nodeKey, "The node or host of the process; absent from the controller's."),
		}, slices.Concat(processMetrics(), sinkMetrics())),
	)
}

// from completes declarations with what they share.
func from(components []Component, own []Label, instruments []instrument) []instrument {
	for i := range instruments {
		in := &instruments[i]
		in.Labels, in.own, in.Exemplars = slices.Concat(own, in.Labels), len(own), in.exemplar != nil
		if in.From == nil {
			in.From = components
		}
	}
	return instruments
}

// The attributes that metrics and spans share. Those of the watched pod are not the semantic
// conventions' k8s.pod.name and so on, which a collector or a scrape fills in with the agent's own.
const (
	nodeKey      = string(semconv.K8SNodeNameKey)
	componentKey = "sightline.component"
	namespaceKey = "workload.namespace"
	podKey       = "workload.pod"
	containerKey = "workload.container"
)

func label(attribute, help string) Label {
	return Label{Name: strings.ReplaceAll(attribute, ".", "_"), Attribute: attribute, Help: help}
}

func nodeLabel() Label { return label(nodeKey, "The node or, outside Kubernetes, the host's name.") }

func reasonLabel() Label { return label("reason", "An entry of the reason catalogue.") }

// validLabel makes s UTF-8, without which Prometheus's client would drop the series and OTLP the whole request.
func validLabel(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// overflow stands for the label values beyond a cap. No Kubernetes name begins with an underscore.
const overflow = "_overflow"

// withZeros gives counts an entry for each usual key. Prometheus sees no increase in a counter
// whose first sample is already 1.
func withZeros[K comparable](counts map[K]uint64, usual []K) map[K]uint64 {
	for _, k := range usual {
		counts[k] += 0
	}
	return counts
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
