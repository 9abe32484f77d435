package agent

import (
	"context"
	"log/slog"
	"time"

	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/internal/backlog"
	"github.com/sightline-runtime/sightline/internal/sink"
	"github.com/sightline-runtime/sightline/telemetry"
)

// flushTimeout is the most that a receiver which does not answer can delay the exit.
const flushTimeout = 2 * time.Second

// startTelemetry comes before the parts that it describes, which it does not ask until they are assembled.
func (a *agent) startTelemetry(ctx context.Context) (err error) {
	a.telemetry, err = telemetry.New(ctx, telemetry.Options{
		Component: telemetry.Agent, Version: a.Version, Scrape: a.Addresses.Metrics != "", Ledger: a.ledger, Node: a.Node,
		Exceptions: a.screen.Hits,
		Workload:   backlog.Workload,
		Sinks: func() []telemetry.Sink {
			if !a.assembled.Load() {
				return nil
			}
			return sink.Metrics(a.bus)
		},
		Sensors: func() []telemetry.SensorWork {
			if !a.assembled.Load() {
				return nil
			}
			return a.sensors.Work()
		},
		Maps: func() []telemetry.Map {
			if !a.assembled.Load() {
				return nil
			}
			return a.engine.Fill()
		},
	})
	if err != nil {
		return err
	}
	a.Log, a.Config = a.telemetry.Logger(a.Log), rest.CopyConfig(a.Config)
	a.Config.Wrap(a.telemetry.CountWrites)
	if err := a.telemetry.Trouble(); err != nil {
		a.Log.Error("telemetry cannot be sent", "error", err)
	}
	return nil
}

func (a *agent) reported(began time.Time, err error) {
	a.telemetry.Reported("NodeCoverage/"+a.Node, began, err)
}

// FlushTelemetry sends what is left, even if the context has ended.
func FlushTelemetry(ctx context.Context, provider *telemetry.Provider, log *slog.Logger) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	if err := provider.Shutdown(ctx); err != nil {
		log.Warn("the last telemetry was not sent", "error", err)
	}
}
