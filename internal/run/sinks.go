package run

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/internal/bus"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/report"
	"github.com/sightline-runtime/sightline/internal/sink"
	"github.com/sightline-runtime/sightline/internal/text"
)

// drainTimeout is how long findings may take to arrive once the command has ended.
const drainTimeout = 5 * time.Second

// startSinks does nothing without a configuration. The function that it returns drains the bus, and
// may be called twice.
func (r run) startSinks(ctx context.Context) (drain func(), _ error) {
	if r.Sinks == "" {
		return func() {}, nil
	}
	config, err := sink.Load(r.Sinks)
	if err != nil {
		return nil, err
	}
	sinks, err := config.Build(ctx, sink.Setting{Stdout: r.Stdout, Version: r.Version, Resource: r.telemetry.Resource()})
	if err != nil {
		return nil, err
	}
	host := cmp.Or(r.telemetry.host, "localhost")
	b := bus.New(bus.Options{
		Sinks: sinks, Ledger: r.ledger, Drain: drainTimeout,
		Origin: func() finding.Origin { return finding.Origin{Cluster: config.Cluster, Node: host, Hostname: host} },
		Changed: func(name string, err error) {
			if err != nil {
				r.say("warning: sink %s", name+" is failing: "+text.Safe(err.Error()))
			} else {
				r.say("sink %s has recovered", name)
			}
		},
	})
	if err := b.Check(); err != nil {
		return nil, err
	}
	r.telemetry.bus.Store(b)

	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { b.Run(ctx) })
	return func() {
		stop()
		running.Wait()
	}, nil
}

// withSinks gives the sinks every violation, whether or not the report has room for it.
func (r run) withSinks(deliver func(finding.Violation) bool) func(finding.Violation) bool {
	b := r.telemetry.bus.Load()
	if b == nil {
		return deliver
	}
	return func(v finding.Violation) bool {
		b.Publish(v)
		return deliver(v)
	}
}

// reportUndelivered comes after the drain.
func (r run) reportUndelivered(result *report.Report) {
	if b := r.telemetry.bus.Load(); b != nil {
		if cause, since := b.Shortfall(); cause.Message != "" {
			result.Coverage.Undelivered(cause, since, time.Now())
		}
	}
}
