package apiread

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/judge"
)

// Scope narrows an [Inventory]. The zero value is the whole cluster.
type Scope struct {
	// Namespace and Pod choose pods.
	Namespace, Pod string
	// Node chooses one node, with its report and its agent.
	Node string
}

// Inventory reads all that the judge needs. It is not safe for concurrent use.
type Inventory struct {
	client *Client
	home   string
	scope  Scope
	// watches is nil unless the inventory follows the cluster.
	watches *watches

	daemonSets mirror[appsv1.DaemonSet, *appsv1.DaemonSet, appsv1.DaemonSet]
	policies   mirror[v1alpha1.RuntimePolicy, *v1alpha1.RuntimePolicy, v1alpha1.RuntimePolicy]
	rules      mirror[v1alpha1.DetectionRule, *v1alpha1.DetectionRule, v1alpha1.DetectionRule]
	namespaces mirror[corev1.Namespace, *corev1.Namespace, corev1.Namespace]
	nodes      mirror[corev1.Node, *corev1.Node, corev1.Node]
	pods       mirror[corev1.Pod, *corev1.Pod, *judge.Pod]
	leases     mirror[coordinationv1.Lease, *coordinationv1.Lease, coordinationv1.Lease]
	reports    mirror[v1alpha1.NodeCoverage, *v1alpha1.NodeCoverage, v1alpha1.NodeCoverage]
	// own and unplaced hold the agents that pods may lack: those on the nodes in scope, and those on none.
	own, unplaced mirror[corev1.Pod, *corev1.Pod, *judge.Pod]
}

// OwnPods is the query for Sightline's pods.
func OwnPods(home string) Query {
	return Query{APIVersion: "v1", Resource: "pods", Namespace: home, Labels: heartbeat.NameLabel + "=" + heartbeat.Name}
}

// named selects by name, or selects all for "".
func named(name string) string { return where("metadata.name", name) }

func where(field, value string) string {
	if value == "" {
		return ""
	}
	return fields.OneTermEqualSelector(field, value).String()
}

// Inventory makes no request.
func (c *Client) Inventory(of Installation, scope Scope) *Inventory {
	i := &Inventory{client: c, home: of.Namespace, scope: scope}
	i.daemonSets.query = Query{APIVersion: "apps/v1", Resource: "daemonsets", Namespace: of.Namespace, Fields: named(of.DaemonSet)}
	i.policies.query, i.rules.query = Own("runtimepolicies"), Own("detectionrules")
	i.namespaces.query = Query{APIVersion: "v1", Resource: "namespaces"}
	i.nodes.query = Query{APIVersion: "v1", Resource: "nodes", Fields: named(scope.Node)}
	i.pods.query = Query{APIVersion: "v1", Resource: "pods", Namespace: scope.Namespace, Fields: named(scope.Pod)}
	i.leases.query, i.reports.query = Leases(of.Namespace), Own("nodecoverages")
	i.leases.query.Fields, i.reports.query.Fields = named(scope.Node), named(scope.Node)
	i.own.query, i.unplaced.query = OwnPods(of.Namespace), OwnPods(of.Namespace)
	i.own.query.Fields, i.unplaced.query.Fields = where("spec.nodeName", scope.Node), "spec.nodeName="

	i.daemonSets.keep, i.policies.keep, i.rules.keep, i.namespaces.keep, i.reports.keep = whole, whole, whole, whole, slim
	i.pods.keep, i.own.keep, i.unplaced.keep, i.leases.keep = judge.NewPod, judge.NewPod, judge.NewPod, onServerClock
	i.nodes.keep = func(node *corev1.Node) corev1.Node {
		node.Status.Images = nil
		return slim(node)
	}
	return i
}

// Follow keeps what is read from now on current through watches, until Close.
func (i *Inventory) Follow() { i.watches = &watches{stop: make(chan struct{})} }

// Close ends what Follow began.
func (i *Inventory) Close() {
	close(i.watches.stop)
	i.watches.running.Wait()
}

// Snapshot reads what is expected before the evidence for it, and a Lease before the report that it
// vouches for, so that what changes meanwhile does not look like a fault.
func (i *Inventory) Snapshot(ctx context.Context) (judge.Snapshot, error) {
	s := judge.Snapshot{Home: i.home}
	var daemonSets []appsv1.DaemonSet
	var own, unplaced []*judge.Pod
	var err error
	readInto(ctx, i, &i.daemonSets, &daemonSets, &err)
	readInto(ctx, i, &i.policies, &s.Policies, &err)
	readInto(ctx, i, &i.rules, &s.Rules, &err)
	readInto(ctx, i, &i.pods, &s.Pods, &err)
	if i.scope.Namespace != "" {
		readInto(ctx, i, &i.own, &own, &err)
	}
	if i.scope.Node != "" {
		readInto(ctx, i, &i.unplaced, &unplaced, &err)
	}
	readInto(ctx, i, &i.namespaces, &s.Namespaces, &err)
	readInto(ctx, i, &i.nodes, &s.Nodes, &err)
	readInto(ctx, i, &i.leases, &s.Leases, &err)
	s.Now = i.client.Now()
	readInto(ctx, i, &i.reports, &s.Reports, &err)

	if len(daemonSets) > 0 {
		s.DaemonSet = &daemonSets[0]
	}
	s.Pods = append(s.Pods, slices.DeleteFunc(append(own, unplaced...), func(p *judge.Pod) bool {
		return p.Namespace == i.scope.Namespace && (i.scope.Pod == "" || i.scope.Pod == p.Name)
	})...)
	return s, err
}

// readInto does nothing once *err is set.
func readInto[T any, P object[T], V any](ctx context.Context, i *Inventory, m *mirror[T, P, V], into *[]V, err *error) {
	if *err == nil {
		*into, *err = m.read(ctx, i.client, i.watches)
	}
}
