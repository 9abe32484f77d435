package telemetry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/sightline-runtime/sightline/coverage"
)

const scope = "github.com/sightline-runtime/sightline/telemetry"

// Options configures a Provider. Its functions are called during a collection, which they hold up.
type Options struct {
	Component Component
	// Version is that of the program.
	Version string
	// Scrape makes [Provider.Handler] serve the metrics. OTLP is set up by the OTEL_* variables.
	Scrape bool
	Sinks  func() []Sink

	// Ledger is what an agent's or a run's metrics describe, and Node is where that is.
	Ledger *coverage.Ledger
	Node   string
	// Workload names a subject in labels, possibly one that has just been forgotten. By default the
	// subject is the container.
	Workload   func(subject string) Workload
	Maps       func() []Map
	Exceptions func() []ExceptionHits
	Sensors    func() []SensorWork

	// Cluster is what a controller's metrics describe. It is zero unless the controller leads.
	Cluster func() Cluster
}

// Provider exports the telemetry of one process, and uses no global registry or provider. It is safe
// for concurrent use, and no method that records waits for a receiver. A nil Provider records nothing.
type Provider struct {
	opts     Options
	resource *resource.Resource
	handler  http.Handler
	outlets  []*outlet
	stops    []func(context.Context) error

	// Each is nil if nothing receives it.
	meter  *meter
	tracer *tracer
	logs   *sdklog.LoggerProvider

	findings  tally
	writes    writes
	exemplars exemplars
}

// New makes no request. A mistake in the OTEL_* variables is no error, since it must not cost
// coverage: the signal is then a sink that is not available, and [Provider.Trouble] says why.
func New(ctx context.Context, opts Options) (*Provider, error) {
	switch opts.Component {
	case Controller:
	case Agent, Run:
		if opts.Ledger == nil {
			return nil, errors.New("set up telemetry: no ledger")
		}
	default:
		return nil, fmt.Errorf("set up telemetry: unknown component %q", opts.Component)
	}
	if opts.Workload == nil {
		opts.Workload = func(subject string) Workload { return Workload{Container: subject} }
	}
	p := &Provider{
		opts: opts, resource: newResource(ctx, opts), handler: http.NotFoundHandler(),
		findings:  tally{counts: map[FindingKind]uint64{}},
		writes:    writes{counts: map[string]outcomes{}},
		exemplars: exemplars{spans: map[failure]trace.SpanContext{}},
	}
	ctx = context.WithoutCancel(ctx)
	p.logs = p.pushLogs(ctx)
	p.tracer = newTracer(p, p.pushSpans(ctx))
	if err := p.startMetrics(ctx); err != nil {
		return nil, errors.Join(err, p.Shutdown(ctx))
	}
	return p, nil
}

// newResource lets the environment override all but the instance's id: one that is set for a whole
// DaemonSet would make its agents overwrite each other's series.
func newResource(ctx context.Context, opts Options) *resource.Resource {
	own := texts(
		string(semconv.ServiceNameKey), "sightline-"+string(opts.Component), string(semconv.ServiceVersionKey), opts.Version,
		string(semconv.K8SPodNameKey), os.Getenv("POD_NAME"), string(semconv.K8SNamespaceNameKey), os.Getenv("POD_NAMESPACE"),
		string(semconv.HostNameKey), opts.Node,
	)
	if opts.Component == Agent {
		own = append(own, texts(nodeKey, opts.Node)...)
	}
	// The only error is for a malformed OTEL_RESOURCE_ATTRIBUTES, which the SDK prints, and the rest is kept.
	made, _ := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(own...), resource.WithFromEnv(),
		resource.WithAttributes(semconv.ServiceInstanceID(uuid.NewString())))
	return made
}

func (p *Provider) startMetrics(ctx context.Context) error {
	var readers []sdkmetric.Option
	if p.opts.Scrape {
		registry := prometheus.NewRegistry()
		exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
		if err != nil {
			return fmt.Errorf("create Prometheus exporter: %w", err)
		}
		readers = append(readers, sdkmetric.WithReader(exporter))
		// OpenMetrics has exemplars. A compressor would take a megabyte, many times what a scrape does.
		p.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: true, DisableCompression: true})
	}
	if reader := p.pushMetrics(ctx); reader != nil {
		readers = append(readers, sdkmetric.WithReader(reader))
	}
	if readers == nil {
		return nil
	}
	// Beyond its limit, 2,000 by default, the SDK strips every label. Each label set here has a cap of its own instead.
	meters := sdkmetric.NewMeterProvider(append(readers, sdkmetric.WithResource(p.resource), sdkmetric.WithCardinalityLimit(0))...)
	p.stops = append(p.stops, meters.Shutdown)
	var err error
	p.meter, err = newMeter(meters.Meter(scope), p)
	return err
}

// Handler serves a Prometheus scrape, whatever the request's path.
func (p *Provider) Handler() http.Handler { return p.handler }

// Resource describes the process.
func (p *Provider) Resource() *resource.Resource { return p.resource }

// Trouble returns why telemetry is not reaching its receiver, or nil. Of several signals that fail, it gives the first.
func (p *Provider) Trouble() error {
	if p == nil {
		return nil
	}
	for _, o := range p.outlets {
		if err := o.trouble(); err != nil {
			return fmt.Errorf("%s: %w", o.signal.noun, err)
		}
	}
	return nil
}

// Shutdown sends what is left, for as long as the context allows, and returns why some of it was not
// sent. Scrapes are empty afterwards.
func (p *Provider) Shutdown(ctx context.Context) error {
	if p == nil {
		return nil
	}
	p.tracer.close()
	for _, o := range p.outlets {
		o.wrapUp()
	}
	abandon := func() {
		for _, o := range p.outlets {
			o.abandon()
		}
	}
	defer abandon()
	defer context.AfterFunc(ctx, abandon)()

	// Once the outlets have given up nothing waits, so the SDK need not be cut short.
	errs := make([]error, len(p.stops))
	var stopping sync.WaitGroup
	for i, stop := range p.stops {
		stopping.Go(func() { errs[i] = stop(context.WithoutCancel(ctx)) })
	}
	stopping.Wait()
	return errors.Join(errors.Join(errs...), p.Trouble())
}
