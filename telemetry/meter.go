package telemetry

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/sightline-runtime/sightline/coverage"
)

// snapshot is the process as one collection sees it. Each part is read once, so that the counters
// of a scrape balance as they do where they are kept.
type snapshot struct {
	taken          time.Time
	version        string
	process        *procfs.ProcStat
	writes         map[string]outcomes
	sinks          []Sink
	cluster        Cluster
	sources        []coverage.SourceStatus
	statuses       []coverage.Status
	gaps           []coverage.Gap
	attachFailures map[coverage.AttachFailure]uint64
	workload       func(subject string) Workload
	maps           []Map
	findings       map[FindingKind]uint64
	exceptions     []ExceptionHits
	sensors        []SensorWork
}

func (p *Provider) snapshot() *snapshot {
	o := &p.opts
	snap := &snapshot{
		taken: time.Now(), version: o.Version, process: readProcess(), writes: p.writes.read(), findings: p.findings.read(),
		workload: o.Workload, sinks: ask(o.Sinks), cluster: ask(o.Cluster), maps: ask(o.Maps), exceptions: ask(o.Exceptions),
		sensors: ask(o.Sensors),
	}
	for _, outlet := range p.outlets {
		snap.sinks = append(slices.Clip(snap.sinks), outlet.account())
	}
	if o.Ledger != nil {
		snap.sources, snap.statuses, snap.attachFailures = o.Ledger.Sources(), o.Ledger.Status(), o.Ledger.AttachFailures()
		snap.gaps = openGaps(snap.statuses)
	}
	return snap
}

func ask[T any](read func() T) (answer T) {
	if read != nil {
		answer = read()
	}
	return answer
}

// meter holds the instruments of one component. It is nil if nothing reads them.
type meter struct {
	provider   *Provider
	own        []attribute.KeyValue
	histograms map[string]histogram

	// mu keeps two readers from both passing on the same increase.
	mu         sync.Mutex
	collectors []func(context.Context, *snapshot, metric.Observer)
}

type histogram struct {
	instrument
	metric.Float64Histogram
}

// newMeter creates the component's instruments, and one callback that computes them all.
func newMeter(from metric.Meter, p *Provider) (*meter, error) {
	m := &meter{provider: p, own: texts(componentKey, string(p.opts.Component), nodeKey, p.opts.Node), histograms: map[string]histogram{}}
	var observables []metric.Observable
	for _, in := range catalogue() {
		if !slices.Contains(in.From, p.opts.Component) {
			continue
		}
		var observable metric.Observable
		var err error
		switch {
		case in.Type == Histogram:
			err = m.addHistogram(from, in)
		case in.exemplar != nil:
			err = m.addFailures(from, in)
		case in.Unit == "s":
			observable, err = m.addSeconds(from, in)
		default:
			observable, err = m.addWhole(from, in)
		}
		if err != nil {
			return nil, fmt.Errorf("create instrument %s: %w", in.Name, err)
		}
		if observable != nil {
			observables = append(observables, observable)
		}
	}
	if _, err := from.RegisterCallback(m.collect, observables...); err != nil {
		return nil, fmt.Errorf("register metrics callback: %w", err)
	}
	return m, nil
}

func (m *meter) collect(ctx context.Context, observer metric.Observer) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	snap := m.provider.snapshot()
	for _, collect := range m.collectors {
		collect(ctx, snap, observer)
	}
	return nil
}

func (m *meter) addSeconds(from metric.Meter, in instrument) (observable metric.Float64Observable, err error) {
	unit, help := metric.WithUnit(in.Unit), metric.WithDescription(in.Help)
	if in.Type == Counter {
		observable, err = from.Float64ObservableCounter(in.Name, unit, help)
	} else {
		observable, err = from.Float64ObservableGauge(in.Name, unit, help)
	}
	m.collectors = append(m.collectors, func(_ context.Context, snap *snapshot, observer metric.Observer) {
		in.points(snap, func(value float64, labels ...string) {
			observer.ObserveFloat64(observable, value, metric.WithAttributeSet(m.attributes(in, labels)))
		})
	})
	return observable, err
}

func (m *meter) addWhole(from metric.Meter, in instrument) (observable metric.Int64Observable, err error) {
	unit, help := metric.WithUnit(in.Unit), metric.WithDescription(in.Help)
	switch {
	case in.Type == Counter:
		observable, err = from.Int64ObservableCounter(in.Name, unit, help)
	case in.additive:
		observable, err = from.Int64ObservableUpDownCounter(in.Name, unit, help)
	default:
		observable, err = from.Int64ObservableGauge(in.Name, unit, help)
	}
	m.collectors = append(m.collectors, func(_ context.Context, snap *snapshot, observer metric.Observer) {
		in.points(snap, func(value float64, labels ...string) {
			observer.ObserveInt64(observable, int64(value), metric.WithAttributeSet(m.attributes(in, labels)))
		})
	})
	return observable, err
}

// addFailures makes a synchronous counter, since only those carry exemplars. It is still the ledger
// that counts: each collection adds what that has gained.
func (m *meter) addFailures(from metric.Meter, in instrument) error {
	counter, err := from.Int64Counter(in.Name, metric.WithUnit(in.Unit), metric.WithDescription(in.Help))
	type passed struct {
		count int64
		span  trace.SpanID
	}
	series := map[attribute.Distinct]passed{}
	m.collectors = append(m.collectors, func(ctx context.Context, snap *snapshot, _ metric.Observer) {
		in.points(snap, func(value float64, labels ...string) {
			set := m.attributes(in, labels)
			last, now, about := series[set.Equivalent()], passed{count: int64(value)}, trace.SpanContext{}
			// The span may become known only after the increase.
			if span := in.exemplar(&m.provider.exemplars, labels); now.count > 0 {
				if now.span = span.SpanID(); now != last {
					about = span
				}
			}
			counter.Add(trace.ContextWithSpanContext(ctx, about), now.count-last.count, metric.WithAttributeSet(set))
			series[set.Equivalent()] = now
		})
	})
	return err
}

func (m *meter) addHistogram(from metric.Meter, in instrument) error {
	created, err := from.Float64Histogram(in.Name,
		metric.WithUnit(in.Unit), metric.WithDescription(in.Help), metric.WithExplicitBucketBoundaries(in.buckets...))
	m.histograms[in.Name] = histogram{in, created}
	return err
}

func (m *meter) record(ctx context.Context, name string, value float64, labels ...string) {
	if m == nil {
		return
	}
	if h, ok := m.histograms[name]; ok {
		h.Record(ctx, value, metric.WithAttributeSet(m.attributes(h.instrument, labels)))
	}
}

func (m *meter) attributes(in instrument, values []string) attribute.Set {
	attributes := make([]attribute.KeyValue, 0, len(in.Labels))
	for _, own := range m.own {
		if slices.ContainsFunc(in.Labels[:in.own], func(l Label) bool { return l.Attribute == string(own.Key) }) {
			attributes = append(attributes, own)
		}
	}
	for i, value := range values {
		attributes = append(attributes, attribute.String(in.Labels[in.own+i].Attribute, validLabel(value)))
	}
	return attribute.NewSet(attributes...)
}

// failure is a class of failures that a counter has a series for.
type failure struct {
	source   coverage.Source
	phase    coverage.Phase
	behavior coverage.Behavior
	reason   coverage.Reason
}

// exemplars holds the latest span of each class. The catalogues of sources, behaviors and reasons bound it.
type exemplars struct {
	mu    sync.Mutex
	spans map[failure]trace.SpanContext
}

func (e *exemplars) note(f failure, span trace.SpanContext) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.spans[f] = span
}

func (e *exemplars) find(f failure) trace.SpanContext {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.spans[f]
}
