//go:build apiserver

package uplink

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
	"github.com/sightline-runtime/sightline/internal/workload"
)

const manifest = `
{apiVersion: v1, kind: Node, metadata: {name: here, labels: {zone: a}}}
---
{apiVersion: v1, kind: Node, metadata: {name: there}}
---
{apiVersion: sightline.dev/v1alpha1, kind: DetectionRule, metadata: {name: shadow}, spec: {event: open, targets: [/etc/shadow]}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: default}}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: vm}, handler: kata}
---
{apiVersion: sightline.dev/v1alpha1, kind: RuntimePolicy, metadata: {name: all}, spec: {}}
---
{apiVersion: v1, kind: Pod, metadata: {name: mine, namespace: default}, spec: {nodeName: here, runtimeClassName: vm, containers: [{name: app, image: x}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: other, namespace: default}, spec: {nodeName: there, containers: [{name: app, image: x}]}}
`

// node stands where the tracker does. Its rounds finish while it is not frozen.
type node struct {
	changed chan struct{}

	mu       sync.Mutex
	snapshot workload.Snapshot
	frozen   bool
	read     func() workload.Cluster
	changes  int
	recorded []coverage.Gap
}

func (n *node) with(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *node) ClusterChanged(read func() workload.Cluster) {
	n.with(func() { n.read, n.changes = read, n.changes+1 })
}
func (n *node) APILost(time.Time, error)     { n.with(func() { n.read = nil }) }
func (n *node) Recorded(gaps []coverage.Gap) { n.with(func() { n.recorded = gaps }) }
func (n *node) Changed() <-chan struct{}     { return n.changed }

func (n *node) Snapshot() *workload.Snapshot {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.frozen {
		n.snapshot.Progress = time.Now()
	}
	return new(n.snapshot)
}

type rig struct {
	*testing.T
	*Uplink
	*node
	server *apiserver.Server
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// await also keeps the node's passes coming.
func (r *rig) await(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("timed out waiting for %s", what)
		}
		select {
		case r.changed <- struct{}{}:
		default:
		}
	}
}

func (r *rig) cluster() (read func() workload.Cluster) {
	r.with(func() { read = r.read })
	return read
}

// lease and report return the zero value for one that is missing.
func (r *rig) lease() (lease coordinationv1.Lease) {
	_ = r.leases.Get().Namespace("default").Resource(leases).Name("here").Do(r.Context()).Into(&lease)
	return lease
}

func (r *rig) report() (report v1alpha1.NodeCoverage) {
	_ = r.reports.Get().Resource(reports).Name("here").Do(r.Context()).Into(&report)
	return report
}

func (r *rig) renewal() {
	r.Helper()
	before := r.lease().Spec.RenewTime
	r.await("a renewal", func() bool { return !r.lease().Spec.RenewTime.Equal(before) })
}

// checkSpecsAreFollowed leaves the policy "all" as it found it, but for its UID.
func (r *rig) checkSpecsAreFollowed() {
	sees := func(mode v1alpha1.Mode, generation int64) func() bool {
		return func() bool {
			policies := r.cluster()().Policies
			return len(policies) == 1 && policies[0].Generation == generation && (policies[0].Spec.Mode == v1alpha1.ModeEnforce) == (mode == v1alpha1.ModeEnforce)
		}
	}
	r.must(r.specs.Patch(types.MergePatchType).Resource("runtimepolicies").Name("all").
		Body([]byte(`{"spec":{"mode":"enforce","podSelector":{}}}`)).Do(r.Context()).Error())
	r.await("the edit", sees(v1alpha1.ModeEnforce, 2))
	r.must(r.specs.Delete().Resource("runtimepolicies").Name("all").Do(r.Context()).Error())
	r.await("the deletion", func() bool { return len(r.cluster()().Policies) == 0 })
	r.must(r.specs.Post().Resource("runtimepolicies").Body(&v1alpha1.RuntimePolicy{ObjectMeta: metav1.ObjectMeta{Name: "all"}}).Do(r.Context()).Error())
	r.await("the new policy", sees(v1alpha1.ModeMonitor, 1))
}

func TestUplink(t *testing.T) {
	r := &rig{T: t, server: apiserver.New(t), node: &node{changed: make(chan struct{}, 1)}}
	r.must(r.server.InstallCRDs(t.Context(), "../../charts/sightline/crd-manifests"))
	r.must(r.server.Apply(t.Context(), []byte(manifest)))
	closed := v1alpha1.GapReport{Reason: coverage.AgentDown, Start: metav1.NowMicro(), End: new(metav1.NowMicro())}
	r.snapshot = workload.Snapshot{
		Complete: true, Closed: []coverage.Gap{{Cause: coverage.Cause{Reason: coverage.AgentDown}}},
		Report: v1alpha1.NodeReport{State: coverage.Covered, Discovery: v1alpha1.DiscoveryNRI, Gaps: []v1alpha1.GapReport{closed}},
	}
	var err error
	r.Uplink, err = New(Options{
		Config: r.server.Config, Name: "here", Home: "default", Node: r.node, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Agent: v1alpha1.AgentInfo{Run: "run", Started: metav1.Now()},
	})
	r.must(err)
	r.checkWatchOfOneBaseline()
	r.checkShareIsReplacedWhole()
	r.checkLabelFollowsTheGeneration()
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Uplink.Run(ctx) })
	defer running.Wait()
	defer stop()

	r.await("the first lists and writes", func() bool { return r.cluster() != nil && r.lease().Name != "" })
	cluster := r.cluster()()
	if _, ok := cluster.Namespace("default"); !ok || len(cluster.Policies) != 1 || len(cluster.Pods) != 1 || cluster.Pods[0].Runtime != "vm (kata)" {
		t.Errorf("cluster = %+v", cluster)
	}
	if len(cluster.Rules) != 1 || cluster.Node.UID == "" || cluster.Node.Labels["zone"] != "a" {
		t.Errorf("rules = %+v, node = %+v", cluster.Rules, cluster.Node)
	}
	if report := r.report(); report.Status.Revision != 1 || report.OwnerReferences[0].Name != "here" || r.lease().Annotations[heartbeat.RevisionKey] != "run/1" {
		t.Errorf("report = %+v\nlease = %+v", report, r.lease())
	}

	r.checkSpecsAreFollowed()

	// The controller records the gap and writes statuses, as the kubelet does. None calls for a write or wakes the node.
	_, err = r.patchLease(ctx, map[string]*string{heartbeat.RecordedKey: new("run/1")}, coordinationv1.LeaseSpec{})
	r.must(err)
	r.with(func() { r.snapshot.Report.Gaps, r.changes = nil, 0 })
	for resource, name := range map[string]string{"runtimepolicies": "all", "detectionrules": "shadow"} {
		r.must(r.reports.Patch(types.MergePatchType).Resource(resource).Name(name).SubResource("status").
			Body([]byte(`{"status":{"observedGeneration":1}}`)).Do(ctx).Error())
	}
	r.must(r.core.Patch(types.MergePatchType).Resource("nodes").Name("here").SubResource("status").
		Body([]byte(`{"status":{"nodeInfo":{"bootID":"other"}}}`)).Do(ctx).Error())
	r.renewal()
	r.await("the gap to be let go", func() (ok bool) {
		r.with(func() { ok = len(r.recorded) == 1 })
		return ok
	})
	if r.with(func() { r.frozen = r.changes == 0 }); !r.frozen || r.report().Status.Revision != 1 {
		t.Fatalf("at rest the node was woken %d times, and the report is at revision %d", r.changes, r.report().Status.Revision)
	}

	// A report that is refused leaves the Lease ahead of it.
	r.with(func() { r.frozen, r.snapshot.Report.Warnings = false, []string{strings.Repeat("x", 4<<20)} })
	r.renewal()
	if revision := heartbeat.ParseRevision(r.lease().Annotations[heartbeat.RevisionKey]); revision.Number <= r.report().Status.Revision {
		t.Errorf("the Lease vouches for revision %d, which lacks a change", revision.Number)
	}
	if behind, err := time.ParseDuration(r.lease().Annotations[heartbeat.BehindKey]); behind < heartbeat.Interval/2 {
		t.Errorf("the Lease says that the report has been behind for %v: %v", behind, err)
	}
	r.must(r.reports.Delete().Resource(reports).Name("here").Do(ctx).Error())
	r.with(func() { r.snapshot.Report.Warnings = []string{"short"} })
	r.await("the report to be made again", func() bool { return slices.Contains(r.report().Status.Warnings, "short") })

	r.must(r.server.Stop())
	r.await("the loss to be noticed", func() bool { return r.cluster() == nil })
	r.must(r.server.Restart(ctx))
	r.await("new lists", func() bool { return r.cluster() != nil })

	// Without rounds, the one renewal that the last round is good for is the last.
	r.with(func() { r.frozen, r.snapshot.Progress = true, time.Now() })
	r.renewal()
	last := r.lease().Spec.RenewTime
	r.await("a renewal to be overdue", func() bool { return time.Since(last.Time) > heartbeat.Interval+2*time.Second })
	stop()
	running.Wait()
	if lease := r.lease(); !lease.Spec.RenewTime.Equal(last) || lease.Annotations[heartbeat.StoppedKey] != "run" || lease.Annotations[heartbeat.BehindKey] != "" {
		t.Errorf("after %v with no round, and a stop, the Lease is %+v", last, lease)
	}
	if report := r.report().Status; report.State != coverage.Unknown || report.Reason != coverage.AgentDown {
		t.Errorf("after the stop, the report says %s, %s", report.State, report.Reason)
	}
}
