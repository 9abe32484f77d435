package agent

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v7"
	corev1 "k8s.io/api/core/v1"

	"github.com/sightline-runtime/sightline/internal/apiread"
	"github.com/sightline-runtime/sightline/internal/bus"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/sink"
)

// drainTimeout is how long a stopping agent goes on delivering. The next one sends what is spooled.
const drainTimeout = time.Second

// SpoolDir is where sinks keep what they have yet to deliver.
func (f Folders) SpoolDir() string { return filepath.Join(f.State, "spool") }

func (a *agent) assembleBus(ctx context.Context) error {
	config := a.Sinks
	config.SpoolDir = cmp.Or(config.SpoolDir, a.SpoolDir())
	sinks, err := config.Build(ctx, sink.Setting{
		Stdout: a.Stdout, Version: a.Version, Resource: a.telemetry.Resource(), API: a.Config, Namespace: a.Home,
	})
	if err != nil {
		return err
	}
	a.bus = bus.New(bus.Options{
		Sinks: sinks, Ledger: a.ledger, Drain: drainTimeout, Changed: LogSinks(a.Log),
		Workload: func(subject string) finding.Workload { return a.tracker.Workload(subject) },
		// A pod's own host name says nothing of the machine.
		Origin: func() finding.Origin {
			uid := *cmp.Or(a.clusterUID.Load(), new(""))
			return finding.Origin{Cluster: cmp.Or(config.Cluster, uid), ClusterUID: uid, Node: a.Node, Hostname: a.Node}
		},
	})
	return nil
}

// LogSinks returns a function for [bus.Options.Changed].
func LogSinks(log *slog.Logger) func(string, error) {
	return func(name string, err error) {
		if err != nil {
			log.Warn("a sink is failing", "sink", name, "error", err)
		} else {
			log.Info("a sink has recovered", "sink", name)
		}
	}
}

// publish never refuses: what a sink has no room for is in that sink's account.
func (a *agent) publish(v finding.Violation) bool {
	a.bus.Publish(v)
	return true
}

func (a *agent) deliverFindings(ctx context.Context) {
	a.bus.Run(ctx)
	if held := a.gate.Held(); held > 0 {
		a.Log.Warn("stopping with findings of the host that waited for its generation, and lie in its IdentityPending gap", "operations", held)
	}
	if cause, _ := a.bus.Shortfall(); cause.Message != "" {
		a.Log.Warn("stopping with findings that were not delivered", "detail", cause.Message)
	}
}

// nameCluster finds the UID of kube-system, which lasts as long as the cluster does.
// Whatever keeps that from being read is already a gap, since the namespaces are watched too.
func (a *agent) nameCluster(ctx context.Context) {
	pauses := backoff.NewExponentialBackOff()
	for a.clusterUID.Load() == nil {
		client, err := apiread.New(a.Config)
		if err == nil {
			query := apiread.Query{APIVersion: "v1", Resource: "namespaces", Fields: "metadata.name=kube-system"}
			_, err = apiread.Each(ctx, client, query, func(namespace *corev1.Namespace) bool {
				a.clusterUID.CompareAndSwap(nil, new(string(namespace.UID)))
				return false
			})
		}
		if err != nil {
			a.Log.Debug("the cluster's UID is not known yet", "error", err)
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return
		}
	}
}
