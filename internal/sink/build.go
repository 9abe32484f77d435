package sink

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"
	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/internal/bus"
	"github.com/sightline-runtime/sightline/telemetry"
)

const (
	defaultQueueSize = 16384
	defaultSpoolSize = 64 << 20
	defaultWindow    = 10 * time.Second
	// statefulLimit is the default for receivers that keep something in memory for each finding.
	statefulLimit = 1000
	remoteLinger  = 200 * time.Millisecond
)

// Setting is what sinks take from the program that they are in.
type Setting struct {
	Stdout  io.Writer
	Version string
	// Resource is that of the program's telemetry.
	Resource *resource.Resource
	// API and Namespace are the agent's own, and zero outside a cluster.
	API       *rest.Config
	Namespace string
}

// Default is an agent's configuration if it is given none.
func Default() Config { return Config{Sinks: []Spec{{Type: JSON}}} }

// Build makes no request, and creates no file.
func (c Config) Build(ctx context.Context, setting Setting) ([]bus.Sink, error) {
	var sinks []bus.Sink
	for _, s := range c.Sinks {
		destination, err := s.destination(ctx, setting)
		if err != nil {
			for _, built := range sinks {
				built.Destination.Close()
			}
			return nil, fmt.Errorf("sink %s: %w", s.name(), err)
		}
		sink := bus.Sink{Name: s.name(), Destination: destination, Kinds: s.kinds(), QueueSize: *cmp.Or(s.QueueSize, new(defaultQueueSize))}
		if s.RateLimit != nil {
			sink.Limit = bus.Limit{Findings: s.RateLimit.Findings, Window: cmp.Or(s.RateLimit.Window, defaultWindow)}
		} else if s.stateful() {
			sink.Limit = bus.Limit{Findings: statefulLimit, Window: defaultWindow}
		}
		if s.remote() {
			sink.Linger = remoteLinger
		}
		if s.remote() && c.SpoolDir != "" {
			sink.SpoolDir, sink.SpoolSize = filepath.Join(c.SpoolDir, sink.Name), int64(cmp.Or(s.SpoolSize, defaultSpoolSize))
		}
		sinks = append(sinks, sink)
	}
	return sinks, nil
}

func (s Spec) destination(ctx context.Context, setting Setting) (bus.Destination, error) {
	switch s.Type {
	case JSON:
		if s.Path == "" {
			return &stream{out: setting.Stdout}, nil
		}
		return &file{path: s.Path, maxSize: int64(s.MaxSize), encode: jsonLine}, nil
	case CSV:
		return &file{path: s.Path, maxSize: int64(s.MaxSize), header: csvHeader(), encode: csvRow}, nil
	case OTLP:
		return newOTLP(ctx, setting)
	case Reports:
		return newReports(s, setting)
	default:
	}
	address, err := s.address()
	if err != nil {
		return nil, err
	}
	if s.Type == Syslog {
		return &syslog{address: address, tls: s.TLS}, nil
	}
	p := &poster{address: address, headersDir: s.HeadersDir, tls: s.TLS, agent: "sightline/" + setting.Version, encode: jsonArray}
	if s.Type == Alertmanager {
		p.address, p.encode = address.JoinPath(alertsPath), alerts
	}
	return p, nil
}

// Metrics gives the accounts of a bus, which may be nil, to telemetry.
func Metrics(b *bus.Bus) (sinks []telemetry.Sink) {
	if b != nil {
		for _, a := range b.Accounts() {
			sinks = append(sinks, telemetry.Sink(a))
		}
	}
	return sinks
}
