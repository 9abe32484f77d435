package sink

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"

	"github.com/sightline-runtime/sightline/internal/bus"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/telemetry"
)

const (
	otlpScope = "github.com/sightline-runtime/sightline/findings"
	otlpEvent = "sightline.finding"
)

// The exporters give no type to what a receiver answered.
var (
	otlpPartial  = regexp.MustCompile(`(?s)OTLP partial success: .*\((\d+) logs rejected\)`)
	otlpRejected = regexp.MustCompile(`^[^(]*: (400|413|422) |code = InvalidArgument|message .*larger than max|request body too large`)
)

// otlp calls the exporter itself, so that success means that the receiver took the batch.
type otlp struct {
	exporter sdklog.Exporter
	// logger is the only way to make records that have a resource. It leaves them in made.
	logger log.Logger
	made   gatherer
}

func newOTLP(ctx context.Context, setting Setting) (*otlp, error) {
	exporter, err := telemetry.NewLogExporter(ctx)
	if err != nil {
		return nil, err
	}
	if exporter == nil {
		return nil, errors.New("OTLP logs are off: set OTEL_EXPORTER_OTLP_ENDPOINT, and not OTEL_LOGS_EXPORTER=none")
	}
	o := &otlp{exporter: exporter}
	provider := sdklog.NewLoggerProvider(sdklog.WithResource(setting.Resource), sdklog.WithProcessor(&o.made))
	o.logger = provider.Logger(otlpScope, log.WithInstrumentationVersion(setting.Version))
	return o, nil
}

func (o *otlp) Check() error { return nil }

func (o *otlp) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = o.exporter.Shutdown(ctx) // it holds no records
}

func (o *otlp) Send(ctx context.Context, records []*finding.Record) error {
	defer func() { o.made.records = nil }()
	for _, r := range records {
		o.logger.Emit(ctx, logRecord(r))
	}
	err := o.exporter.Export(ctx, o.made.records)
	if err == nil {
		return nil
	}
	if partial := otlpPartial.FindStringSubmatch(err.Error()); partial != nil {
		if count, _ := strconv.Atoi(partial[1]); count > 0 {
			return bus.RejectedError{Err: err, Count: count}
		}
		return nil // only a warning
	}
	if otlpRejected.MatchString(err.Error()) {
		return bus.RejectedError{Err: err}
	}
	return steady(err)
}

func logRecord(r *finding.Record) (record log.Record) {
	severity := [...]log.Severity{finding.Notice: log.SeverityInfo, finding.Warning: log.SeverityWarn, finding.Critical: log.SeverityError}[r.Level()]
	record.SetEventName(otlpEvent)
	record.SetTimestamp(r.Time)
	record.SetSeverity(severity)
	record.SetSeverityText(severity.String())
	record.SetBody(attribute.StringValue(r.Summary()))

	conventional := map[string]string{
		"id": "log.record.uid", "cluster": "k8s.cluster.name", "node": "k8s.node.name", "hostname": "host.name",
		"namespace": "k8s.namespace.name", "pod": "k8s.pod.name", "podUID": "k8s.pod.uid", "container": "k8s.container.name",
		"containerID": "container.id", "image": "container.image.name", "path": "process.executable.path", "args": "process.command_line",
		"pid": "process.pid", "uid": "process.user.id", "comm": "process.title",
		"trafficAddress": "network.peer.address", "trafficTransport": "network.transport", "trafficPort": "server.port",
		"clusterUID": "k8s.cluster.uid", "hostGeneration": "sightline.host.generation",
	}
	for _, f := range fields(r) {
		if f.value == "" {
			continue
		}
		key, ok := conventional[f.name]
		if !ok {
			key = otlpEvent + "." + snakeCase(f.name)
		}
		value := attribute.String(key, f.value)
		if f.numeric {
			n, _ := strconv.ParseInt(f.value, 10, 64) // one that is too large gives the largest
			value = attribute.Int64(key, n)
		}
		record.AddAttributes(value)
	}
	return record
}

// snakeCase turns fileSHA256After into file_sha256_after.
func snakeCase(name string) string {
	var words strings.Builder
	for i, r := range name {
		if unicode.IsUpper(r) && !unicode.IsUpper(rune(name[i-1])) {
			words.WriteByte('_')
		}
		words.WriteRune(unicode.ToLower(r))
	}
	return words.String()
}

// gatherer is a processor that only keeps what it is given.
type gatherer struct{ records []sdklog.Record }

func (g *gatherer) OnEmit(_ context.Context, r *sdklog.Record) error {
	g.records = append(g.records, r.Clone())
	return nil
}

func (*gatherer) Enabled(context.Context, sdklog.EnabledParameters) bool { return true }
func (*gatherer) ForceFlush(context.Context) error                       { return nil }
func (*gatherer) Shutdown(context.Context) error                         { return nil }
