// Package controller is the only writer of status, of the history of gaps and of baselines. Every replica
// watches the cluster, so that one which takes over already knows whose Lease is being renewed.
package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/history"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/merger"
	"github.com/sightline-runtime/sightline/telemetry"
)

const (
	// requestTimeout bounds every request but a watch.
	requestTimeout = 15 * time.Second
	// exitTimeout is how long an orderly exit may take before it is given up.
	exitTimeout = 4 * time.Second
	// stuckAfter is how long a leader may spend in one pass before it fails its liveness probe.
	stuckAfter = 5 * time.Minute
	maxBackoff = 8 * time.Second
)

// Options configure a [Controller].
type Options struct {
	Config *rest.Config
	// Namespace holds Sightline's pods and Leases, and the agents' DaemonSet.
	Namespace, DaemonSet string
	history.Limits
	Baselines merger.Limits
	// Identity names this replica in Leases.
	Identity string
	Version  string
	Logger   *slog.Logger
	// Now is the clock that silence is judged on.
	Now func() time.Time
}

// Controller is one replica.
type Controller struct {
	Options
	client client.Client
	// candidate is unique to the process, which so takes its lead back without waiting for it to expire.
	candidate string
	synced    atomic.Bool
	// progress is when the last pass ended. It is nil unless this replica leads.
	progress  atomic.Pointer[time.Time]
	telemetry *telemetry.Provider
	// judged is what the metrics say of the cluster. It too is nil unless this replica leads.
	judged atomic.Pointer[telemetry.Cluster]
	// projection is the leader's to use.
	projection projection
}

// New makes no request, so it works while the API server is away.
func New(ctx context.Context, options Options) (_ *Controller, err error) {
	c := &Controller{Options: options, candidate: options.Identity + "_" + rand.String(8)}
	c.Config = rest.CopyConfig(c.Config)
	if err := c.startTelemetry(ctx); err != nil {
		return nil, err
	}
	if c.client, err = NewClient(c.Config); err != nil {
		return nil, errors.Join(err, c.telemetry.Shutdown(ctx))
	}
	return c, nil
}

// NewClient returns a client for the kinds that the controller uses. It has no cache, and a deadline
// for each request.
func NewClient(config *rest.Config) (client.Client, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, coordinationv1.AddToScheme, v1alpha1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, fmt.Errorf("register kinds: %w", err)
	}
	direct, err := client.New(timed(config), client.Options{Scheme: scheme, Mapper: mapper()})
	if err != nil {
		return nil, fmt.Errorf("make client: %w", err)
	}
	return direct, nil
}

// timed leaves the pacing of requests to the API server: each client here makes one at a time.
func timed(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Timeout, config.QPS = requestTimeout, -1
	return config
}

// mapper knows its kinds without discovery, which would need the API server at start.
func mapper() meta.RESTMapper {
	m := meta.NewDefaultRESTMapper(nil)
	for _, kind := range []string{
		v1alpha1.RuntimePolicyKind, v1alpha1.DetectionRuleKind, v1alpha1.BaselineKind, "BaselineShare",
		"NodeCoverage", "CoverageGap", "ClusterCoverage", "NamespaceCoverage", v1alpha1.ImageSBOMKind,
	} {
		m.Add(v1alpha1.GroupVersion().WithKind(kind), meta.RESTScopeRoot)
	}
	m.Add(corev1.SchemeGroupVersion.WithKind("Node"), meta.RESTScopeRoot)
	m.Add(corev1.SchemeGroupVersion.WithKind("Namespace"), meta.RESTScopeRoot)
	m.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
	m.Add(corev1.SchemeGroupVersion.WithKind("Event"), meta.RESTScopeNamespace)
	m.Add(appsv1.SchemeGroupVersion.WithKind("DaemonSet"), meta.RESTScopeNamespace)
	m.Add(coordinationv1.SchemeGroupVersion.WithKind("Lease"), meta.RESTScopeNamespace)
	return m
}

// Run watches, and judges whenever it leads, until the context ends. When it loses the lead, as it
// does if the API server is away, it starts afresh: exiting would add the kubelet's backoff to the gap.
func (c *Controller) Run(ctx context.Context) {
	for backoff := time.Second; c.awaitServer(ctx); backoff = min(2*backoff, maxBackoff) {
		began, ended := time.Now(), make(chan error, 1)
		go func() { ended <- c.term(ctx) }()
		select {
		case err := <-ended:
			if time.Since(began) > maxBackoff {
				backoff = time.Second
			}
			if ctx.Err() == nil {
				c.Logger.Error("starting afresh", "error", err, "after", backoff)
				instant.Sleep(ctx, backoff)
			}
		case <-ctx.Done():
			select {
			case <-ended:
			case <-time.After(exitTimeout):
				c.Logger.Warn("leaving without an answer from the API server; the lead passes on when its Lease expires")
			}
		}
	}
}

// awaitServer reports whether the API server answered before the context ended. Watches that began while it
// was away would back off for up to a minute, and the gap would outlast the outage by that.
func (c *Controller) awaitServer(ctx context.Context) bool {
	const interval = 2 * time.Second
	for ; ctx.Err() == nil; instant.Sleep(ctx, interval) {
		if _, err := readBeat(ctx, c.client, c.Namespace); err == nil {
			return true
		} else if ctx.Err() == nil {
			c.Logger.Error("waiting for the API server", "error", err)
		}
	}
	return false
}

// term runs one manager. It returns only once its leader has stopped writing.
func (c *Controller) term(ctx context.Context) error {
	defer c.synced.Store(false)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	mgr, err := c.newManager(ctx.Done())
	if err != nil {
		return err
	}
	inventory, synced := newInventory(c.Now), make(chan struct{})
	inventory.telemetry = c.telemetry
	var leading sync.Mutex
	err = errors.Join(
		// The watches begin after the manager: one that is stopped while it waits for its cache spins for ever.
		mgr.Add(everyReplica(func(ctx context.Context) error {
			if err := watch(ctx, mgr.GetCache(), inventory); err != nil {
				return err
			}
			c.synced.Store(true)
			close(synced)
			return nil
		})),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			leading.Lock()
			defer leading.Unlock()
			select {
			case <-synced:
				c.lead(ctx, inventory)
			case <-ctx.Done():
			}
			return nil
		})),
	)
	if err != nil {
		return fmt.Errorf("set up manager: %w", err)
	}
	err = mgr.Start(ctx)
	// A manager that has lost the lead does not wait for what it runs.
	cancel()
	leading.Lock()
	defer leading.Unlock()
	return err
}

// everyReplica runs whether or not it leads.
type everyReplica func(context.Context) error

func (r everyReplica) Start(ctx context.Context) error { return r(ctx) }
func (everyReplica) NeedLeaderElection() bool          { return false }

func (c *Controller) newManager(stopping <-chan struct{}) (manager.Manager, error) {
	election := timed(c.Config)
	election.Timeout = 5 * time.Second // half the time that a leader has to renew, so that it can try twice
	leases, err := coordinationclient.NewForConfig(election)
	if err != nil {
		return nil, fmt.Errorf("make client: %w", err)
	}
	mgr, err := manager.New(c.Config, manager.Options{
		Scheme:         c.client.Scheme(),
		MapperProvider: staticMapper,
		Logger:         logr.FromSlogHandler(quietAfter{c.Logger.Handler(), stopping}),
		Cache:          cacheOptions(c.Namespace, c.DaemonSet),
		Metrics:        metrics.Options{BindAddress: "0"},

		LeaderElection:                true,
		LeaderElectionID:              heartbeat.Election,
		LeaderElectionReleaseOnCancel: true,
		LeaderElectionResourceLockInterface: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: c.Namespace, Name: heartbeat.Election},
			Client:     leases,
			LockConfig: resourcelock.ResourceLockConfig{Identity: c.candidate},
			Labels:     ownLabels(controllerComponent),
		},
		GracefulShutdownTimeout: new(exitTimeout),
	})
	if err != nil {
		return nil, fmt.Errorf("set up manager: %w", err)
	}
	return mgr, nil
}

// quietAfter drops what a manager logs once it is told to stop: it calls giving up the lead an error.
type quietAfter struct {
	slog.Handler
	stopping <-chan struct{}
}

func (h quietAfter) Handle(ctx context.Context, record slog.Record) error {
	select {
	case <-h.stopping:
		return nil
	default:
		return h.Handler.Handle(ctx, record)
	}
}

const controllerComponent = "controller"

func ownLabels(component string) map[string]string {
	return map[string]string{heartbeat.NameLabel: heartbeat.Name, heartbeat.ComponentLabel: component}
}

// Live fails only if a pass is stuck. A restart would not cure an API server that is away.
func (c *Controller) Live() error {
	if last := c.progress.Load(); last != nil && time.Since(*last) > stuckAfter {
		return fmt.Errorf("no pass has ended for %v", time.Since(*last).Round(time.Second))
	}
	return nil
}

// Ready succeeds once the replica knows the cluster, and so could lead.
func (c *Controller) Ready() error {
	if !c.synced.Load() {
		return errors.New("the cluster has not been listed yet")
	}
	return nil
}
