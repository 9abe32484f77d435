package run

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/bus"
	"github.com/sightline-runtime/sightline/internal/sandbox"
	"github.com/sightline-runtime/sightline/internal/serve"
	"github.com/sightline-runtime/sightline/internal/sink"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/telemetry"
)

const (
	gapInterval = time.Second
	// flushTimeout is the most that a receiver which does not answer can delay the exit.
	flushTimeout = 3 * time.Second
)

// instruments is a run's telemetry.
type instruments struct {
	*telemetry.Provider
	ledger *coverage.Ledger
	host   string
	// box is nil until the engine exists.
	box atomic.Pointer[sandbox.Sandbox]
	// bus is nil unless there are sinks.
	bus atomic.Pointer[bus.Bus]
}

// startTelemetry returns, besides, the function that sends what is left. A receiver's trouble is
// printed, and changes no exit status.
func (r run) startTelemetry(ctx context.Context) (_ *instruments, flush func(), _ error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, nil, fmt.Errorf("set up telemetry: %w", err)
	}
	in := &instruments{ledger: r.ledger, host: host}
	in.Provider, err = telemetry.New(ctx, telemetry.Options{
		Component: telemetry.Run, Version: r.Version, Scrape: r.MetricsAddr != "", Ledger: r.ledger, Node: host,
		Exceptions: r.screen.Hits,
		Sinks:      func() []telemetry.Sink { return sink.Metrics(in.bus.Load()) },
		Maps: func() []telemetry.Map {
			if box := in.box.Load(); box != nil {
				return box.Engine.Fill()
			}
			return nil
		},
	})
	if err != nil {
		return nil, nil, err
	}
	unusable := in.Trouble()
	if unusable != nil {
		r.say("warning: telemetry cannot be sent: %s", text.Safe(unusable.Error()))
	}
	return in, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := in.Shutdown(ctx); err != nil && (unusable == nil || err.Error() != unusable.Error()) {
			r.say("warning: some telemetry was not sent: %s", text.Safe(err.Error()))
		}
	}, nil
}

// serveMetrics serves /metrics, if there is an address for it, until stop is called.
func (r run) serveMetrics(ctx context.Context) (stop func() error, err error) {
	if r.MetricsAddr == "" {
		return func() error { return nil }, nil
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", r.telemetry.Handler())
	server, err := serve.Start(ctx, r.MetricsAddr, mux)
	if err != nil {
		return nil, fmt.Errorf("serve metrics: %w", err)
	}
	r.say("metrics at http://%s/metrics", server.String())

	return func() error {
		if err := server.Stop(); err != nil {
			return fmt.Errorf("serve metrics: %w", err)
		}
		return nil
	}, nil
}

// followGaps passes on the gaps while the command runs. Those from before it started are no failure,
// and the ledger discards them.
func (in *instruments) followGaps(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	if in.Tracing() {
		following.Go(func() {
			for {
				select {
				case <-time.After(gapInterval):
					in.passGaps()
				case <-ctx.Done():
					return
				}
			}
		})
	}
	return func() {
		cancel()
		following.Wait()
	}
}

// passGaps gives each gap as the report has it.
func (in *instruments) passGaps() {
	read := time.Now()
	growing := map[coverage.Gap]bool{} // a loss of events may go on until the next audit
	for _, status := range in.ledger.Status() {
		for _, g := range status.Open {
			growing[g] = !status.Stopped
		}
	}
	var gaps []telemetry.Gap
	for _, g := range in.ledger.Gaps() {
		gap := telemetry.Gap{Cause: g.Cause, Start: g.Start, End: g.End, Workloads: []telemetry.Workload{{Container: g.Key.Subject}}}
		if growing[g] {
			gap.End = time.Time{}
		}
		if g.Key.Kind == coverage.Enforcement {
			gap.Unenforced = []coverage.Behavior{g.Key.Behavior}
		} else {
			gap.Unobserved = []coverage.Behavior{g.Key.Behavior}
		}
		gaps = append(gaps, gap)
	}
	in.Gaps(in.host, read, gaps)
}
