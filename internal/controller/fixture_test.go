//go:build apiserver

package controller_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/controller"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/history"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
	"github.com/sightline-runtime/sightline/internal/merger"
	"github.com/sightline-runtime/sightline/internal/serve"
)

const (
	home    = judgetest.Home
	account = "sightline-controller"
	// patience is for a loaded machine. What must be prompt has its own bound.
	patience = 20 * time.Second
)

// server is shared, so the tests run one at a time and each leaves it empty.
var server *apiserver.Server

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	if err := withServer(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// withServer gives the controller the chart's permissions, and no more.
func withServer(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "controller")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	ctx := context.Background()
	if server, err = apiserver.Start(ctx, apiserver.Options{Dir: dir}); err != nil {
		return err
	}
	defer server.Close()
	if err := server.InstallCRDs(ctx, "../../charts/sightline/crd-manifests"); err != nil {
		return err
	}
	access, err := server.Command(ctx, "helm", "template", "sightline", "../../charts/sightline", "--namespace", home,
		"--show-only", "templates/controller-rbac.yaml", "--show-only", "templates/uninstall-rbac.yaml").Output()
	if err != nil {
		return fmt.Errorf("render the chart: %w", err)
	}
	var manifest []byte
	for _, namespace := range []string{home, "shop"} {
		manifest = fmt.Appendf(manifest, "---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n", namespace)
		manifest = fmt.Appendf(manifest, "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: %s}}\n", namespace)
	}
	if err := server.Apply(ctx, append(manifest, access...)); err != nil {
		return err
	}
	m.Run()
	return nil
}

// cluster plays the kubelets and the agents. Its clock, which the controller shares, can be moved on.
type cluster struct {
	t *testing.T
	client.Client
	limits    history.Limits
	daemonSet *appsv1.DaemonSet
	ahead     atomic.Int64
	reports   map[string]*v1alpha1.NodeCoverage
	// metrics has the address of each replica.
	metrics map[string]string
}

// newCluster has a running agent and a pod with the app "web" on each node. Nothing is reported yet.
func newCluster(t *testing.T, nodes ...string) *cluster {
	admin, err := controller.NewClient(server.Config)
	if err != nil {
		t.Fatal(err)
	}
	c := &cluster{t: t, Client: admin, limits: history.Limits{Retention: 720 * time.Hour, MaxGaps: 100}, reports: map[string]*v1alpha1.NodeCoverage{}, metrics: map[string]string{}}
	t.Cleanup(c.empty)
	c.daemonSet = judgetest.DaemonSet(c.now())
	c.create(c.daemonSet)
	for _, node := range nodes {
		c.create(judgetest.Node(node, c.now()))
		c.run(judgetest.Agent(c.daemonSet, node, c.now()))
		c.run(judgetest.Pod("shop", "web-"+node, "web", node, c.now()))
	}
	return c
}

func (c *cluster) empty() {
	for _, kind := range []client.Object{
		&corev1.Pod{}, &corev1.Event{}, &appsv1.DaemonSet{}, &coordinationv1.Lease{}, &corev1.Node{}, &v1alpha1.RuntimePolicy{},
		&v1alpha1.NodeCoverage{}, &v1alpha1.CoverageGap{}, &v1alpha1.NamespaceCoverage{}, &v1alpha1.ClusterCoverage{},
		&v1alpha1.DetectionRule{}, &v1alpha1.Baseline{}, &v1alpha1.BaselineShare{}, &v1alpha1.ImageSBOM{},
	} {
		for _, namespace := range []string{home, "shop", "default"} {
			c.must(c.DeleteAllOf(context.Background(), kind, client.InNamespace(namespace), client.GracePeriodSeconds(0)))
		}
	}
}

func (c *cluster) now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// advance moves the clock on in steps, with a pass after each: one long step is a frozen controller.
func (c *cluster) advance(d time.Duration, renewing ...string) {
	c.t.Helper()
	for ; d > 0; d -= 15 * time.Second {
		c.ahead.Add(int64(min(d, 15*time.Second)))
		c.renew(renewing...)
		time.Sleep(500 * time.Millisecond)
	}
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) create(object client.Object) {
	c.t.Helper()
	object.SetUID("")
	c.must(c.Create(c.t.Context(), object))
}

func (c *cluster) remove(object client.Object, namespace, name string) {
	c.t.Helper()
	object.SetNamespace(namespace)
	object.SetName(name)
	c.must(c.Delete(c.t.Context(), object, client.GracePeriodSeconds(0)))
}

func (c *cluster) patch(object client.Object, namespace, name, patch string) {
	c.t.Helper()
	object.SetNamespace(namespace)
	object.SetName(name)
	c.must(c.Patch(c.t.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// run creates a pod with its status.
func (c *cluster) run(pod *corev1.Pod) {
	c.t.Helper()
	status := *pod.Status.DeepCopy()
	c.create(pod)
	pod.Status = status
	c.must(c.Status().Update(c.t.Context(), pod))
}

func (c *cluster) apply(name, spec string) {
	c.t.Helper()
	c.create(judgetest.Policy(name, spec, c.now()))
}

// report writes a node's true report, changed by edit if that is given, and then its Lease.
func (c *cluster) report(node string, edit func(*v1alpha1.NodeReport)) {
	c.t.Helper()
	var policies v1alpha1.RuntimePolicyList
	var pods corev1.PodList
	c.must(c.List(c.t.Context(), &policies))
	c.must(c.List(c.t.Context(), &pods))
	report, last := judgetest.Report(node, policies.Items, pods.Items, c.now()), c.reports[node]
	var rules v1alpha1.DetectionRuleList
	if c.must(c.List(c.t.Context(), &rules)); len(rules.Items) > 0 {
		judgetest.Detect(report, rules.Items, pods.Items)
	}
	if last != nil {
		report.ResourceVersion, report.Status.Revision = last.ResourceVersion, last.Status.Revision+1
	}
	if edit != nil {
		edit(&report.Status)
	}
	if c.reports[node] = report; last == nil {
		c.create(report)
	} else {
		c.must(c.Update(c.t.Context(), report))
	}
	c.renew(node)
}

func (c *cluster) renew(nodes ...string) {
	c.t.Helper()
	for _, node := range nodes {
		c.putLease(judgetest.Lease(c.reports[node], c.now()))
	}
}

func (c *cluster) putLease(lease *coordinationv1.Lease) {
	c.t.Helper()
	patch, err := json.Marshal(lease)
	c.must(err)
	if err = c.Patch(c.t.Context(), lease, client.RawPatch(types.MergePatchType, patch)); apierrors.IsNotFound(err) {
		err = c.Create(c.t.Context(), lease)
	}
	c.must(err)
}

func (c *cluster) lease(name string) *coordinationv1.Lease {
	var lease coordinationv1.Lease
	c.must(client.IgnoreNotFound(c.Get(c.t.Context(), client.ObjectKey{Namespace: home, Name: name}, &lease)))
	return &lease
}

func (c *cluster) as(account string) *rest.Config {
	config, err := server.AsServiceAccount(c.t.Context(), home, account)
	c.must(err)
	return config
}

// standBy starts a replica, and returns once it has listed the cluster.
func (c *cluster) standBy(identity string) (stop func()) {
	c.t.Helper()
	replica, err := controller.New(c.t.Context(), controller.Options{
		Config: c.as(account), Namespace: home, DaemonSet: judgetest.Agents, Limits: c.limits, Identity: identity, Now: c.now,
		Baselines: merger.Limits{Retention: 720 * time.Hour, Max: 100},
		Logger:    slog.New(slog.NewTextHandler(c.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	c.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.must(err)
	c.must(listener.Close())
	c.metrics[identity] = listener.Addr().String()
	running.Go(func() {
		if err := replica.Serve(ctx, serve.Addresses{Metrics: listener.Addr().String()}); err != nil {
			c.t.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	c.t.Cleanup(stop)
	c.eventually("<nil>", func() string { return fmt.Sprint(replica.Ready()) })
	return stop
}

// start returns once a replica leads, and has written its heartbeat.
func (c *cluster) start(identity string) {
	c.t.Helper()
	c.standBy(identity)
	c.awaitLeader(identity)
}

func (c *cluster) awaitLeader(identity string) {
	c.t.Helper()
	c.eventually(identity, func() string {
		if holder := c.lease(heartbeat.Controller).Spec.HolderIdentity; holder != nil {
			return *holder
		}
		return "nobody"
	})
}

func (c *cluster) eventually(want string, observe func() string) {
	c.t.Helper()
	deadline := time.Now().Add(patience)
	for got := observe(); got != want; got = observe() {
		if time.Now().After(deadline) {
			c.t.Fatalf("got  %s\nwant %s\n%s", got, want, c.kubectl("get", "sightline", "-o", "yaml"))
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (c *cluster) kubectl(args ...string) string {
	out, _ := server.Command(c.t.Context(), "kubectl", args...).CombinedOutput() // the output tells of any failure
	return string(out)
}

func (c *cluster) policy(name string) *v1alpha1.RuntimePolicy {
	var object v1alpha1.RuntimePolicy
	c.must(c.Get(c.t.Context(), client.ObjectKey{Name: name}, &object))
	return &object
}

// await waits for a policy's row, as "READY NODES PODS REASON" and then each unhealthy node.
func (c *cluster) await(name, want string) {
	c.t.Helper()
	c.eventually(want, func() string { return row(c.policy(name)) })
}

func (c *cluster) awaitRule(name, want string) {
	c.t.Helper()
	c.eventually(want, func() string {
		var object v1alpha1.DetectionRule
		c.must(c.Get(c.t.Context(), client.ObjectKey{Name: name}, &object))
		return statusRow(object.Generation, &object.Status)
	})
}

func row(object *v1alpha1.RuntimePolicy) string { return statusRow(object.Generation, &object.Status) }

func statusRow(generation int64, status *v1alpha1.RuntimePolicyStatus) string {
	if status.ObservedGeneration != generation {
		return "not judged"
	}
	ready := status.Conditions[0]
	words := []string{string(ready.Status), status.Nodes.Summary, status.Pods.Summary, ready.Reason}
	for _, node := range status.UnhealthyNodes {
		words = append(words, node.Name+"="+string(node.Reason))
	}
	return strings.Join(words, " ")
}

func (c *cluster) gaps() []v1alpha1.CoverageGap {
	var list v1alpha1.CoverageGapList
	c.must(c.List(c.t.Context(), &list))
	return list.Items
}

func (c *cluster) intervals(reason coverage.Reason) (intervals []v1alpha1.GapInterval) {
	for _, gap := range c.gaps() {
		if gap.Status.Reason == reason {
			intervals = append(intervals, gap.Status.Intervals...)
		}
	}
	return intervals
}

// awaitGaps waits for the whole history, as "REASON PODS LOST open|closed" for each object.
func (c *cluster) awaitGaps(want ...string) {
	c.t.Helper()
	c.eventually(strings.Join(want, "; "), func() string {
		var rows []string
		for _, gap := range c.gaps() {
			s, state := gap.Status, "closed"
			if s.Open {
				state = "open"
			}
			rows = append(rows, strings.Join([]string{string(s.Reason), s.Summary.Pods, s.Summary.Lost, state}, " "))
		}
		slices.Sort(rows)
		return strings.Join(rows, "; ")
	})
}

func (c *cluster) record() v1alpha1.ClusterRecord {
	var object v1alpha1.ClusterCoverage
	c.must(c.Get(c.t.Context(), client.ObjectKey{Name: v1alpha1.ClusterCoverageName}, &object))
	return object.Status
}

// writes returns what the controller has written since a time, besides renewals of its own two Leases.
func (c *cluster) writes(since time.Time) (writes []string) {
	all, err := server.Writes(since)
	c.must(err)
	for _, w := range all {
		if strings.HasSuffix(w.User.Name, ":"+account) && w.Object.Name != heartbeat.Controller && w.Object.Name != heartbeat.Election {
			writes = append(writes, w.Verb+" "+w.Object.Resource+"/"+w.Object.Name)
		}
	}
	return writes
}

// healthy returns a cluster in which an enforcing policy "p" is Ready, with no gap on record.
func healthy(t *testing.T, nodes ...string) (c *cluster, stop func()) {
	c = newCluster(t, nodes...)
	c.apply("p", judgetest.Enforce)
	for _, node := range nodes {
		c.report(node, nil)
	}
	stop = c.standBy("first")
	c.renew(nodes...)
	c.await("p", fmt.Sprintf("True %d/%[1]d %[1]d/%[1]d Enforcing", len(nodes)))
	c.awaitLeader("first")
	return c, stop
}

func attachFailure(start time.Time) func(*v1alpha1.NodeReport) {
	return func(report *v1alpha1.NodeReport) {
		open := []coverage.Behavior{coverage.Open}
		judgetest.Fail(report, v1alpha1.GapReport{
			Reason: coverage.AttachFailed, Message: "attach: argument list too long", Start: metav1.NewMicroTime(start), Unobserved: open, Unenforced: open,
		})
	}
}
