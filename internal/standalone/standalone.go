// Package standalone is `sightline agent --standalone`: the engine on a machine with no Kubernetes,
// with the policies and rules of a folder.
package standalone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/agent"
	"github.com/sightline-runtime/sightline/internal/backlog"
	"github.com/sightline-runtime/sightline/internal/bus"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/container"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/internal/identity"
	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/screen"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/serve"
	"github.com/sightline-runtime/sightline/internal/sink"
	"github.com/sightline-runtime/sightline/policy"
	"github.com/sightline-runtime/sightline/telemetry"
)

const (
	passInterval = time.Second
	// stepTimeout bounds each step of the shutdown that waits for the kernel or for a receiver.
	stepTimeout = 2 * time.Second
)

// Options are the command line's. Of an agent's, those for a cluster do not apply, and Node may be empty.
type Options struct {
	agent.Options
	// Folder holds the policies and rules.
	Folder string
}

// machine does its work in the goroutine of run. Others read only what is atomic.
type machine struct {
	Options
	ledger    *coverage.Ledger
	journal   *journal.Journal
	telemetry *telemetry.Provider
	screen    screen.Screen
	gate      identity.Gate
	bus       *bus.Bus
	engine    *engine.Engine
	sensors   *sensor.Set

	folder   folder
	learning *learning // nil until the generation is known
	cover    cover
	past     past
	warnings []string
	written  *Status // what the status file holds

	// Until generation is set, pending says why not.
	generation atomic.Pointer[string]
	pending    atomic.Pointer[coverage.Cause]
	// assembled is set once telemetry may ask the engine and the bus, and ready after the first round.
	assembled, ready atomic.Bool
	// progress is a time after which a round and a pass were finished.
	progress atomic.Pointer[time.Time]
}

// Run works until the context ends, and leaves what it enforces in force. It fails only for what
// keeps it from reporting at all: all else is a gap.
func Run(ctx context.Context, opts Options) error {
	hostname, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("read the host's name: %w", err)
	}
	opts.Node, opts.Feeds.UserAgent, opts.Host = cmp.Or(opts.Node, hostname), "sightline-agent/"+opts.Version, true
	locked, err := opts.Lock(ctx)
	if err != nil {
		return err
	}
	defer locked.Close()

	m := &machine{Options: opts, ledger: coverage.New(coverage.Options{}), journal: locked}
	m.progress.Store(new(time.Now()))
	if err := m.startTelemetry(ctx); err != nil {
		return err
	}
	defer agent.FlushTelemetry(ctx, m.telemetry, m.Log)
	if err := m.assemble(ctx, hostname); err != nil {
		return err
	}
	daemon := serve.Daemon{Live: m.live, Ready: m.isReady, Metrics: m.telemetry.Handler(), Log: m.Log}
	stopServers, err := daemon.Start(ctx, m.Addresses)
	if err != nil {
		return err
	}
	m.Log.Info("starting", "version", opts.Version, "host", opts.Node, "kernel", host.Release(), "policies", opts.Folder)
	return errors.Join(m.run(ctx), stopServers())
}

func (m *machine) startTelemetry(ctx context.Context) (err error) {
	m.telemetry, err = telemetry.New(ctx, telemetry.Options{
		Component: telemetry.Agent, Version: m.Version, Scrape: m.Addresses.Metrics != "", Ledger: m.ledger, Node: m.Node,
		Exceptions: m.screen.Hits,
		Workload:   backlog.Workload,
		Sinks: func() []telemetry.Sink {
			if !m.assembled.Load() {
				return nil
			}
			return sink.Metrics(m.bus)
		},
		Sensors: func() []telemetry.SensorWork {
			if !m.assembled.Load() {
				return nil
			}
			return m.sensors.Work()
		},
		Maps: func() []telemetry.Map {
			if !m.assembled.Load() {
				return nil
			}
			return m.engine.Fill()
		},
	})
	if err != nil {
		return err
	}
	m.Log = m.telemetry.Logger(m.Log)
	if err := m.telemetry.Trouble(); err != nil {
		m.Log.Error("telemetry cannot be sent", "error", err)
	}
	return nil
}

func (m *machine) assemble(ctx context.Context, hostname string) error {
	config := m.Sinks
	config.SpoolDir = cmp.Or(config.SpoolDir, m.SpoolDir())
	sinks, err := config.Build(ctx, sink.Setting{Stdout: m.Stdout, Version: m.Version, Resource: m.telemetry.Resource()})
	if err != nil {
		return err
	}
	m.bus = bus.New(bus.Options{
		Sinks: sinks, Ledger: m.ledger, Drain: stepTimeout, Changed: agent.LogSinks(m.Log),
		Origin: func() finding.Origin {
			return finding.Origin{Cluster: config.Cluster, Node: m.Node, Hostname: hostname}
		},
		Workload: func(string) finding.Workload { return finding.Workload{HostGeneration: *m.generation.Load()} },
	})
	m.gate.Next = finding.Counted(m.telemetry, func(v finding.Violation) bool {
		m.bus.Publish(v)
		return true
	})

	pins, err := bpf.OpenPins(m.Pins)
	if err != nil {
		m.warnings = append(m.warnings, "an earlier agent's pins: "+err.Error())
	}
	cgroups := container.Hierarchy(m.CgroupRoot)
	if m.sensors, err = m.MakeSensors(m.ledger, m.gate.Deliver); err != nil {
		return err
	}
	m.engine = engine.New(engine.Options{
		Ledger: m.ledger, FileBackends: m.FileBackends, Pins: pins, Observer: m.telemetry.Attempted, Volatile: m.bus.Volatile, Sensors: m.sensors.Sources(),
		Deliver:      m.screen.Before(m.gate.Deliver, func(string) *policy.Pod { return m.pod() }),
		CanaryCgroup: func() (cgroup.Group, error) { return agent.CanaryCgroup(cgroups) },
	})
	m.engine.SwitchOff(m.SwitchedOff())
	m.cover.opts = engine.HostOptions(cgroups)
	m.folder = folder{path: cmp.Or(strings.TrimRight(m.Folder, "/"), "/"), feeds: m.Feeds, telemetry: m.telemetry}
	m.restore(pins)
	m.assembled.Store(true)
	return nil
}

// pod is the host as expressions see it.
func (m *machine) pod() *policy.Pod { return &policy.Pod{NodeName: m.Node} }

func (m *machine) live() error { return agent.Live(*m.progress.Load()) }

func (m *machine) isReady() error {
	if !m.ready.Load() {
		return errors.New("waiting for the first round")
	}
	return nil
}

// run stops the passes before the engine and the journal, so that the last one is of a working engine,
// and is stored. The bus stops after the engine and the sensors, so that it has the last findings.
func (m *machine) run(ctx context.Context) error {
	m.writeStatus(m.starting())
	var helping sync.WaitGroup
	tried := make(chan struct{})
	helping.Go(func() { m.identify(ctx, sync.OnceFunc(func() { close(tried) })) })
	select {
	case <-tried:
	case <-time.After(passInterval):
	}
	m.program(ctx)

	stopBus := start(ctx, func(ctx context.Context) error {
		m.bus.Run(ctx)
		return nil
	})
	stopSensors := start(ctx, func(ctx context.Context) error {
		m.sensors.Run(ctx)
		return nil
	})
	stopJournal, stopEngine := start(ctx, m.journal.Run), start(ctx, m.engine.Run)
	helping.Go(func() { m.WatchSwitch(ctx, m.engine, m.Log) })

	if m.engine.Round(ctx) == nil {
		m.resume()
		m.work(ctx)
	}
	helping.Wait()
	m.folder.following.Wait()
	err := errors.Join(stopEngine(), stopSensors(), stopJournal(), stopBus())
	if cause, _ := m.bus.Shortfall(); cause.Message != "" {
		m.Log.Warn("stopping with findings that were not delivered", "detail", cause.Message)
	}
	return err
}

// start runs something until stop is called, whether or not the context ends.
func start(ctx context.Context, run func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan error, 1)
	go func() { ended <- run(ctx) }()
	return func() error {
		cancel()
		return <-ended
	}
}

// identify finds the generation, and lets through the findings that have waited for it.
func (m *machine) identify(ctx context.Context, tried func()) {
	defer tried()
	generation, err := identity.Resolve(ctx, identity.Options{MachineID: m.MachineID, Pending: func(cause coverage.Cause) {
		if last := m.pending.Swap(&cause); last == nil || *last != cause {
			m.Log.Warn("findings wait for the host's identity", "error", cause.Message)
		}
		tried()
	}})
	if err == nil {
		m.Log.Info("the host is identified", "generation", generation.ID)
		m.generation.Store(&generation.ID)
		m.gate.Open()
	}
}

// work makes a pass each second, and a last one when the context has ended.
func (m *machine) work(ctx context.Context) {
	ticks := time.NewTicker(passInterval)
	defer ticks.Stop()
	for ctx.Err() == nil {
		m.pass(ctx)
		state := "WATCHDOG=1"
		if !m.ready.Swap(true) {
			state = "READY=1"
		}
		if m.live() == nil {
			if err := notify(state); err != nil {
				m.Log.Warn("systemd will take the agent to be stuck", "error", err)
			}
		}
		select {
		case <-ticks.C:
		case <-ctx.Done():
		}
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	// What it leaves undelivered lies in the next run's AgentDown gap.
	_ = m.engine.Flush(ctx, m.cover.subject)
	m.sensors.ReleaseAll()
	if m.learning != nil {
		m.keep(time.Time{})
	}
	m.publish()
}

func (m *machine) pass(ctx context.Context) {
	if m.folder.poll() {
		m.logFolder()
	}
	if m.learning != nil {
		m.learning.poll()
	}
	m.program(ctx)
	m.learn(ctx)
	m.takeOver()
	if ctx.Err() == nil {
		m.publish()
	}
}
