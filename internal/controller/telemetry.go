package controller

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/internal/serve"
	"github.com/sightline-runtime/sightline/telemetry"
)

const (
	flushTimeout = 2 * time.Second
	// projectEvery spaces out the copying of every node's verdict.
	projectEvery = time.Second
	// departedFor is how long a deleted node is exported as not expected: twice the time for which a
	// collector would otherwise go on serving it as expected, and silent.
	departedFor = 10 * time.Minute
	maxDeparted = 5000
)

// Serve runs the controller with its probes, metrics and profiles, and sends the last of its telemetry.
func (c *Controller) Serve(ctx context.Context, at serve.Addresses) (err error) {
	stop, err := serve.Daemon{Live: c.Live, Ready: c.Ready, Metrics: c.telemetry.Handler(), Log: c.Logger}.Start(ctx, at)
	if err == nil {
		c.Run(ctx)
		err = stop()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	if err := c.telemetry.Shutdown(ctx); err != nil {
		c.Logger.Warn("the last telemetry was not sent", "error", err)
	}
	return err
}

func (c *Controller) startTelemetry(ctx context.Context) (err error) {
	c.telemetry, err = telemetry.New(ctx, telemetry.Options{
		Component: telemetry.Controller, Version: c.Version, Scrape: true,
		Cluster: func() (cluster telemetry.Cluster) {
			if judged := c.judged.Load(); judged != nil {
				cluster = *judged
			}
			return cluster
		},
	})
	if err != nil {
		return err
	}
	c.projection.listed = map[string]time.Time{}
	c.Logger = c.telemetry.Logger(c.Logger)
	c.Config.Wrap(c.telemetry.CountWrites)
	if err := c.telemetry.Trouble(); err != nil {
		c.Logger.Error("telemetry cannot be sent", "error", err)
	}
	return nil
}

// projection is what a replica remembers for the sake of its metrics. It outlasts a term, as the series do.
type projection struct {
	made time.Time
	// passed is when the last pass without a failure began.
	passed time.Time
	// listed holds when each node last had a verdict.
	listed map[string]time.Time
}

// project gives telemetry what a pass has judged.
func (l *leader) project(policies []knownPolicy, now time.Time) {
	for node, gaps := range l.history.News() {
		if l.telemetry.Gaps(node, now, gaps); !slices.ContainsFunc(gaps, func(g telemetry.Gap) bool { return g.End.IsZero() }) {
			l.telemetry.Gaps(node, now, nil)
		}
	}
	p := &l.projection
	if now.Sub(p.made) < projectEvery {
		return
	}
	p.made = now

	cluster := telemetry.Cluster{LastPass: p.passed, Seconds: l.history.Seconds()}
	for _, v := range l.fleet.Nodes {
		if v.Name != "" {
			cluster.Nodes, p.listed[v.Name] = append(cluster.Nodes, projectNode(v)), now
		}
	}
	live := len(cluster.Nodes)
	maps.DeleteFunc(p.listed, func(name string, last time.Time) bool {
		if last.Equal(now) {
			return false
		}
		forgotten := now.Sub(last) > departedFor || len(cluster.Nodes)-live >= maxDeparted
		if !forgotten {
			cluster.Nodes = append(cluster.Nodes, telemetry.Node{Name: name, State: coverage.Unknown})
		}
		return forgotten
	})
	for _, known := range policies {
		if known.compiled.Rule {
			cluster.Rules = append(cluster.Rules, projectRule(known.object))
		} else {
			cluster.Policies = append(cluster.Policies, projectPolicy(known.object))
		}
	}
	cluster.Baselines = l.inventory.projectBaselines()
	l.judged.Store(&cluster)
}

func projectNode(v *judge.NodeVerdict) telemetry.Node {
	node := telemetry.Node{Name: v.Name, Expected: v.Expected || len(v.Doubts) > 0, LastReport: v.Heard(), State: coverage.Unknown}
	switch {
	case v.Undecided: // a new leader's doubt is about itself
	case v.Silence != nil:
		node.Silence = v.Silence.Reason
	case v.Cause != nil:
		node.State = coverage.Worst(v.Report.State, v.Cause.State)
	default:
		node.State = coverage.Worst(v.Report.State)
	}
	return node
}

// readiness is Unknown unless the status is of the object's generation.
func readiness(object *statusHolder) metav1.Condition {
	if ready := meta.FindStatusCondition(object.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.ObservedGeneration == object.Generation {
		return *ready
	}
	return metav1.Condition{Status: metav1.ConditionUnknown}
}

func projectPolicy(object *statusHolder) telemetry.Policy {
	pods := &object.Status.Pods
	return telemetry.Policy{Name: object.Name, Ready: string(readiness(object).Status), Selected: int(pods.Selected - pods.Pending), Covered: int(pods.Covered)}
}

func projectRule(object *statusHolder) telemetry.Rule {
	ready := readiness(object)
	rule := telemetry.Rule{Name: object.Name, Ready: string(ready.Status)}
	if reason := coverage.Reason(ready.Reason); judge.Waiting(reason) {
		rule.Waiting = reason
	}
	return rule
}

func (inv *inventory) projectBaselines() []telemetry.Baseline {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	baselines := make([]telemetry.Baseline, 0, len(inv.baselines))
	for _, b := range inv.baselines {
		baselines = append(baselines, telemetry.Baseline{
			Host: b.Spec.Kind == v1alpha1.SubjectHost, Completed: b.Status.Phase == v1alpha1.PhaseCompleted, Partial: b.Status.Completeness != v1alpha1.Full,
		})
	}
	return baselines
}
