package telemetry

import (
	"context"
	"time"

	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	// The SDK's defaults, a minute and 30 s, would delay every alert and hide a stalled receiver.
	defaultInterval = 15 * time.Second
	defaultTimeout  = 10 * time.Second
	defaultQueue    = 2048
)

// addOutlet returns nil unless the signal has an exporter. One that could not be made still gets an
// outlet, to say so.
func (p *Provider) addOutlet(s signal, on bool, err error, capacity int, timeoutVariable string) *outlet {
	if !on && err == nil {
		return nil
	}
	o := newOutlet(s, capacity, milliseconds(timeoutVariable, defaultTimeout), err)
	if p.outlets = append(p.outlets, o); err != nil {
		return nil
	}
	return o
}

func (p *Provider) pushMetrics(ctx context.Context) sdkmetric.Reader {
	exporter, err := newMetricExporter(ctx)
	o := p.addOutlet(metricSignal(), exporter != nil, err, defaultQueue, "OTEL_METRIC_EXPORT_TIMEOUT")
	if o == nil {
		return nil
	}
	return sdkmetric.NewPeriodicReader(metricOutlet{exporter, o}, sdkmetric.WithInterval(milliseconds("OTEL_METRIC_EXPORT_INTERVAL", defaultInterval)))
}

type metricOutlet struct {
	sdkmetric.Exporter
	*outlet
}

// Export gives a collection one try, since the next has all that it had. The SDK cancels the context
// when it stops, and then collects once more.
func (m metricOutlet) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	m.admit(true)
	m.settle(1, m.try(func(bounded context.Context) error {
		bounded, cancel := context.WithCancel(bounded)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		return m.Exporter.Export(bounded, metrics)
	}), time.Time{})
	return nil
}

func (p *Provider) pushSpans(ctx context.Context) *sdktrace.TracerProvider {
	exporter, err := newSpanExporter(ctx)
	capacity := number("OTEL_BSP_MAX_QUEUE_SIZE", defaultQueue)
	o := p.addOutlet(spanSignal(), exporter != nil, err, capacity, "OTEL_BSP_EXPORT_TIMEOUT")
	if o == nil {
		return nil
	}
	batcher := sdktrace.NewBatchSpanProcessor(spanOutlet{exporter, o}, sdktrace.WithMaxQueueSize(capacity))
	spans := sdktrace.NewTracerProvider(sdktrace.WithResource(p.resource), sdktrace.WithIDGenerator(ids{}), sdktrace.WithSpanProcessor(spanGate{batcher, o}))
	p.stops = append(p.stops, spans.Shutdown)
	return spans
}

type spanGate struct {
	sdktrace.SpanProcessor
	*outlet
}

func (g spanGate) OnEnd(span sdktrace.ReadOnlySpan) {
	if span.SpanContext().IsSampled() && g.admit(span.Name() == spanGap) {
		g.SpanProcessor.OnEnd(span)
	}
}

type spanOutlet struct {
	sdktrace.SpanExporter
	*outlet
}

func (s spanOutlet) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	s.deliver(len(spans), func(ctx context.Context) error { return s.SpanExporter.ExportSpans(ctx, spans) })
	return nil
}

func (p *Provider) pushLogs(ctx context.Context) *sdklog.LoggerProvider {
	exporter, err := NewLogExporter(ctx)
	capacity := number("OTEL_BLRP_MAX_QUEUE_SIZE", defaultQueue)
	o := p.addOutlet(logSignal(), exporter != nil, err, capacity, "OTEL_BLRP_EXPORT_TIMEOUT")
	if o == nil {
		return nil
	}
	batcher := sdklog.NewBatchProcessor(logOutlet{exporter, o}, sdklog.WithMaxQueueSize(capacity))
	logs := sdklog.NewLoggerProvider(sdklog.WithResource(p.resource), sdklog.WithProcessor(logGate{batcher, o}))
	p.stops = append(p.stops, logs.Shutdown)
	return logs
}

type logGate struct {
	sdklog.Processor
	*outlet
}

func (g logGate) OnEmit(ctx context.Context, record *sdklog.Record) error {
	if name := record.EventName(); !g.admit(name == eventGapOpened || name == eventGapClosed) {
		return nil
	}
	return g.Processor.OnEmit(ctx, record)
}

type logOutlet struct {
	sdklog.Exporter
	*outlet
}

func (l logOutlet) Export(_ context.Context, records []sdklog.Record) error {
	l.deliver(len(records), func(ctx context.Context) error { return l.Exporter.Export(ctx, records) })
	return nil
}
