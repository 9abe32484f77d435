package telemetry

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploggrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// signal is one of the three, as the OTEL_* variables and as people name it.
type signal struct{ variable, noun string }

func metricSignal() signal { return signal{"METRICS", "metrics"} }
func spanSignal() signal   { return signal{"TRACES", "spans"} }
func logSignal() signal    { return signal{"LOGS", "logs"} }

type protocol string

const (
	off      protocol = ""
	overHTTP protocol = "http/protobuf"
	overGRPC protocol = "grpc"
)

// setting returns the signal's own OTLP variable if that is set, and else the common one.
func (s signal) setting(suffix string) (name, value string) {
	for _, name = range []string{"OTEL_EXPORTER_OTLP_" + s.variable + "_" + suffix, "OTEL_EXPORTER_OTLP_" + suffix} {
		if value = strings.TrimSpace(os.Getenv(name)); value != "" {
			break
		}
	}
	return name, value
}

// protocol says how the signal is sent. Unlike the SDK's default, it is off until something asks for it.
// The exporters read the other variables themselves, but go on without any that they cannot use: to
// the default endpoint, or without the certificate. So those are checked here.
func (s signal) protocol() (protocol, error) {
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return off, nil
	}
	name, endpoint := s.setting("ENDPOINT")
	wanted := endpoint != ""
	if exporters := os.Getenv("OTEL_" + s.variable + "_EXPORTER"); exporters != "" {
		wanted = false
		for exporter := range strings.SplitSeq(exporters, ",") {
			wanted = wanted || strings.EqualFold(strings.TrimSpace(exporter), "otlp")
		}
	}
	if !wanted {
		return off, nil
	}
	if parsed, err := url.Parse(endpoint); endpoint != "" && (err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https") {
		return off, fmt.Errorf("%s is not a URL that begins with http:// or https://", name)
	}
	if err := s.checkCertificates(); err != nil {
		return off, err
	}
	name, value := s.setting("PROTOCOL")
	chosen := cmp.Or(protocol(strings.ToLower(value)), overHTTP)
	if chosen != overHTTP && chosen != overGRPC {
		return off, fmt.Errorf("%s is %q; write %s or %s", name, value, overHTTP, overGRPC)
	}
	return chosen, nil
}

func (s signal) checkCertificates() error {
	if name, file := s.setting("CERTIFICATE"); file != "" {
		content, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if !x509.NewCertPool().AppendCertsFromPEM(content) {
			return fmt.Errorf("%s: %s holds no PEM certificate", name, file)
		}
	}
	certificateName, certificate := s.setting("CLIENT_CERTIFICATE")
	keyName, key := s.setting("CLIENT_KEY")
	if certificate == "" && key == "" {
		return nil
	}
	if _, err := tls.LoadX509KeyPair(certificate, key); err != nil {
		return fmt.Errorf("%s and %s: %w", certificateName, keyName, err)
	}
	return nil
}

// reconnect keeps gRPC from waiting up to two minutes after a long outage.
func reconnect() grpc.DialOption {
	config := backoff.DefaultConfig
	config.MaxDelay = maxBackoff
	return grpc.WithConnectParams(grpc.ConnectParams{Backoff: config, MinConnectTimeout: maxBackoff})
}

func newMetricExporter(ctx context.Context) (sdkmetric.Exporter, error) {
	switch chosen, err := metricSignal().protocol(); chosen {
	case overGRPC:
		return otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithDialOption(reconnect()))
	case overHTTP:
		return otlpmetrichttp.New(ctx)
	default:
		return nil, err
	}
}

func newSpanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	switch chosen, err := spanSignal().protocol(); chosen {
	case overGRPC:
		return otlptracegrpc.New(ctx, otlptracegrpc.WithDialOption(reconnect()))
	case overHTTP:
		return otlptracehttp.New(ctx)
	default:
		return nil, err
	}
}

// NewLogExporter returns the exporter that the OTEL_* variables ask for, or nil if they ask for none.
func NewLogExporter(ctx context.Context) (sdklog.Exporter, error) {
	switch chosen, err := logSignal().protocol(); chosen {
	case overGRPC:
		return otlploggrpc.New(ctx, otlploggrpc.WithDialOption(reconnect()))
	case overHTTP:
		return otlploghttp.New(ctx)
	default:
		return nil, err
	}
}

// number reads a variable whose default here differs from the SDK's, or that is needed outside it.
func number(name string, otherwise int) int {
	if n, err := strconv.Atoi(os.Getenv(name)); err == nil && n > 0 {
		return n
	}
	return otherwise
}

func milliseconds(name string, otherwise time.Duration) time.Duration {
	return time.Duration(number(name, int(otherwise.Milliseconds()))) * time.Millisecond
}
