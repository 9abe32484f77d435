// Package agent is `sightline agent`: the engine on a Kubernetes node.
package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/bus"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/container"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/feed"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/internal/identity"
	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/learning"
	"github.com/sightline-runtime/sightline/internal/nri"
	"github.com/sightline-runtime/sightline/internal/screen"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/serve"
	"github.com/sightline-runtime/sightline/internal/sink"
	"github.com/sightline-runtime/sightline/internal/tracker"
	"github.com/sightline-runtime/sightline/internal/uplink"
	"github.com/sightline-runtime/sightline/policy"
	"github.com/sightline-runtime/sightline/telemetry"
)

const (
	// stopTimeout bounds the shutdown. What is left undone then is no worse than a crash.
	stopTimeout = 4 * time.Second
	// lockTimeout allows for the agent before this one to be given its grace period.
	lockTimeout = time.Minute
)

// Folders are where an agent leaves things on its node.
type Folders struct{ Pins, State string }

// Options are the command line's.
type Options struct {
	Folders
	Config *rest.Config
	// Node is this node's name, and Home is the namespace that Sightline is installed in.
	Node, Home string
	CgroupRoot string
	// NRISocket, like each address, is empty to do without.
	NRISocket         string
	Addresses         serve.Addresses
	FileBackends      []string
	SandboxedRuntimes []string
	Feeds             feed.Options
	ClusterDomain     string
	// Host has the host monitored too. MachineID is the file that holds its machine-id.
	Host      bool
	MachineID string
	// LearningPeriod is how long a container's baseline is learned, and HostLearningPeriod the host's.
	LearningPeriod, HostLearningPeriod time.Duration
	Version                            string
	Sinks                              sink.Config
	Sensors                            []sensor.Maker
	Stdout                             io.Writer
	Log                                *slog.Logger
}

type agent struct {
	Options
	ledger  *coverage.Ledger
	journal *journal.Journal
	bus     *bus.Bus
	screen  screen.Screen
	engine  *engine.Engine
	tracker *tracker.Tracker
	uplink  *uplink.Uplink
	school  *learning.School
	sensors *sensor.Set
	gate    identity.Gate

	// clusterUID is nil until it is known.
	clusterUID atomic.Pointer[string]
	telemetry  *telemetry.Provider
	// assembled is set once telemetry may ask the parts above.
	assembled atomic.Bool
}

// Run works until the context ends, and leaves what it enforces in force. It fails only for what
// keeps it from reporting at all: all else is a gap.
func Run(ctx context.Context, opts Options) error {
	locked, err := opts.Lock(ctx)
	if err != nil {
		return err
	}
	defer locked.Close()

	a := &agent{Options: opts, ledger: coverage.New(coverage.Options{}), journal: locked}
	if err := a.startTelemetry(ctx); err != nil {
		return err
	}
	defer FlushTelemetry(ctx, a.telemetry, a.Log)
	if err := a.assembleBus(ctx); err != nil {
		return err
	}
	if err := a.assemble(); err != nil {
		return err
	}
	a.assembled.Store(true)
	stopServers, err := a.serve(ctx)
	if err != nil {
		return err
	}
	a.Log.Info("starting", "version", opts.Version, "node", opts.Node, "kernel", host.Release())

	ended := make(chan error, 1)
	go func() { ended <- errors.Join(a.run(ctx), stopServers()) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(stopTimeout):
		a.Log.Warn("stopping without waiting any longer")
		return nil
	}
}

func (a *agent) assemble() (err error) {
	if a.Feeds.Cluster, err = feed.NewCluster(a.Config, a.ClusterDomain); err != nil {
		return err
	}
	a.Feeds.UserAgent = a.Config.UserAgent

	var warnings []string
	pins, err := bpf.OpenPins(a.Pins)
	if err != nil {
		warnings = append(warnings, "an earlier agent's pins: "+err.Error())
	}
	cgroups := container.Hierarchy(a.CgroupRoot)
	a.gate.Next = finding.Counted(a.telemetry, a.publish)
	if a.sensors, err = a.MakeSensors(a.ledger, a.gate.Deliver); err != nil {
		return err
	}
	a.engine = engine.New(engine.Options{
		Ledger: a.ledger, FileBackends: a.FileBackends, Pins: pins, Observer: a.telemetry.Attempted, Sensors: a.sensors.Sources(),
		Volatile:     a.bus.Volatile,
		Deliver:      a.screen.Before(a.gate.Deliver, func(subject string) *policy.Pod { return a.tracker.Pod(subject) }),
		CanaryCgroup: func() (cgroup.Group, error) { return CanaryCgroup(cgroups) },
	})
	a.engine.SwitchOff(a.SwitchedOff())
	var hostOptions func() engine.SubjectOptions
	if a.Host {
		hostOptions = func() engine.SubjectOptions { return engine.HostOptions(cgroups) }
	}
	a.school = learning.Open(learning.Options{
		Dir: a.BaselineDir(), Node: a.Node, Period: a.LearningPeriod, HostPeriod: a.HostLearningPeriod, Log: a.Log,
	})
	a.tracker = tracker.New(tracker.Options{
		Ledger: a.ledger, Engine: a.engine, Journal: a.journal, Pins: pins, Cgroups: cgroups,
		Home: a.Home, Sandboxes: a.SandboxedRuntimes, Warnings: warnings, Log: a.Log, Node: a.Node, Telemetry: a.telemetry,
		Feeds: a.Feeds, Screen: &a.screen, School: a.school, Sensors: a.sensors, Host: hostOptions,
	})
	a.uplink, err = uplink.New(uplink.Options{
		Config: a.Config, Name: a.Node, Home: a.Home, Node: a.tracker, Log: a.Log, Reported: a.reported,
		Agent: v1alpha1.AgentInfo{Run: strings.ToLower(rand.Text()[:12]), Started: metav1.Now(), Version: a.Version, Kernel: host.Release()},
	})
	return err
}

// CanaryCgroup is below the agent's own, since a process cannot be moved out of a cgroup namespace.
// One that an earlier agent left there may be in that one's pinned rules, so it is not used again.
func CanaryCgroup(cgroups container.Hierarchy) (cgroup.Group, error) {
	own, err := cgroups.Own()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	group := own.Child("sightline-canary")
	if err := group.Remove(ctx); err != nil {
		return "", fmt.Errorf("remove an earlier canary: %w", err)
	}
	return group, nil
}

// run stops the tracker before the engine, the journal and the school, so that its last word is of a working
// engine, and is stored. The sensors stop after the engine, and the bus after them, so that it has the last findings.
func (a *agent) run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	later, stopLater := context.WithCancel(context.WithoutCancel(ctx))
	defer stopLater()
	sensing, stopSensing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSensing()
	last, stopLast := context.WithCancel(context.WithoutCancel(ctx))
	defer stopLast()

	var running sync.WaitGroup
	var engineErr, journalErr, hostErr error
	running.Go(func() {
		defer stopSensing()
		engineErr = a.engine.Run(later)
	})
	running.Go(func() {
		defer stopLast()
		a.sensors.Run(sensing)
	})
	running.Go(func() { journalErr = a.journal.Run(later) })
	running.Go(func() { a.school.Run(later, a.uplink) })
	running.Go(func() { a.deliverFindings(last) })
	running.Go(func() {
		if hostErr = a.identifyHost(ctx); hostErr != nil {
			stop()
		}
	})
	running.Go(func() { a.nameCluster(ctx) })
	running.Go(func() { a.uplink.Run(ctx) })
	running.Go(func() { a.WatchSwitch(ctx, a.engine, a.Log) })
	running.Go(func() { a.listenToRuntime(ctx) })

	err := a.tracker.Run(ctx)
	stop()
	stopLater()
	running.Wait()
	return errors.Join(err, engineErr, journalErr, hostErr)
}

// listenToRuntime waits for the sources, since a container that is held back cannot.
func (a *agent) listenToRuntime(ctx context.Context) {
	select {
	case <-a.tracker.Resumed():
	case <-ctx.Done():
		return
	}
	if a.NRISocket == "" {
		a.tracker.RuntimeLost(nil)
		return
	}
	nri.Run(ctx, nri.Options{Socket: a.NRISocket, Listener: a.tracker, Log: a.Log})
}
