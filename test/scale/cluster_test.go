//go:build apiserver || soak

// Package scale runs the real controller against a real API server and a fleet of simulated agents.
// docs/scale.md has the method and the figures.
package scale

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/controller"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
	"github.com/sightline-runtime/sightline/internal/lab/daemon"
)

const (
	chart             = "../../charts/sightline"
	home              = judgetest.Home
	controllerAccount = "sightline-controller"

	podsPerNode      = 30
	containersPerPod = 2
	policies         = 50
	// broadPolicies select every pod, and each of the rest selects one app.
	broadPolicies = 5

	// patience allows for a loaded machine, and for the alerts' own delays.
	patience = 8 * time.Minute
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	m.Run()
}

// cluster is a control plane with Sightline installed. It has no kubelets: pods stay as they are written.
type cluster struct {
	*testing.T
	nodes  int
	dir    string
	server *apiserver.Server
	admin  client.Client
	// template is the pod that all others are copies of.
	template  *corev1.Pod
	agentPods []*corev1.Pod
	fleet     fleet

	controller     daemon.Daemon
	controllerArgs []string
	controllerEnv  []string
	metrics        string

	// watched has the policies, and largestStatus is the most bytes that any version of one has had.
	watched       cache.Cache
	largestStatus atomic.Int64
}

func newCluster(t *testing.T, nodes int) *cluster {
	c := &cluster{T: t, nodes: nodes, dir: t.TempDir()}
	var err error
	c.server, err = apiserver.Start(t.Context(), apiserver.Options{Dir: c.dir})
	c.must(err)
	t.Cleanup(func() { c.must(c.server.Close()) })
	c.must(c.server.InstallCRDs(t.Context(), chart+"/crd-manifests"))
	c.admin, err = controller.NewClient(c.server.Config)
	c.must(err)

	c.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: home}})
	c.must(c.server.Apply(t.Context(), c.render("--show-only=templates/controller-rbac.yaml",
		"--show-only=templates/agent-rbac.yaml", "--show-only=templates/agent-admission.yaml", "--show-only=templates/agent-flow.yaml")))
	c.populate()
	c.watchPolicies()
	c.installController()
	return c
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// await polls less often in a larger cluster, where each look costs more.
func (c *cluster) await(what string, check func() error) {
	c.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			c.Fatalf("timed out waiting for %s: %v\nThe controller's log:\n%s", what, err, c.controller.Tail(20))
		}
		time.Sleep(200*time.Millisecond + time.Duration(c.nodes)*time.Millisecond)
	}
}

func (c *cluster) render(args ...string) []byte {
	cmd := c.server.Command(c.Context(), "helm", append([]string{"template", "sightline", chart, "--namespace=" + home}, args...)...)
	cmd.Stderr = c.Output()
	manifest, err := cmd.Output()
	c.must(err)
	return manifest
}

func (c *cluster) create(object client.Object) {
	c.Helper()
	object.SetUID("")
	c.must(c.admin.Create(c.Context(), object))
}

// runPod creates a pod with its status.
func (c *cluster) runPod(pod *corev1.Pod) {
	status := pod.Status.DeepCopy()
	c.create(pod)
	pod.Status = *status
	c.must(c.admin.Status().Update(c.Context(), pod))
}

func (c *cluster) freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.must(err)
	defer listener.Close()
	return listener.Addr().String()
}

func (c *cluster) namespaces() int { return max(c.nodes/10, 1) }

func nodeName(n int) string { return fmt.Sprintf("node-%04d.eu-west-1.compute.internal", n) }

func policyName(i int) string { return fmt.Sprintf("policy-%02d", i) }

func (c *cluster) populate() {
	source, err := os.ReadFile("testdata/pod.yaml")
	c.must(err)
	c.must(yaml.UnmarshalStrict(source, &c.template))
	c.runPod(c.template)
	c.must(c.admin.Delete(c.Context(), c.template.DeepCopy()))

	now := time.Now()
	set := judgetest.DaemonSet(now)
	c.create(set)
	for i := range c.namespaces() {
		c.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("team-", i)}})
	}
	for n := range c.nodes {
		c.create(judgetest.Node(nodeName(n), now))
		agent := judgetest.Agent(set, nodeName(n), now)
		agent.UID, agent.Spec.ServiceAccountName = uuid.NewUUID(), judgetest.Agents
		c.agentPods = append(c.agentPods, agent)
		pods := []*corev1.Pod{agent}
		for slot := range podsPerNode {
			pods = append(pods, c.pod(n, slot, 0, now))
		}
		c.must(c.server.RestorePods(c.Context(), pods))
	}
	for i := range policies {
		selector := "{}"
		if i >= broadPolicies {
			selector = fmt.Sprintf("{matchLabels: {app: app-%d}}", i)
		}
		c.create(judgetest.Policy(policyName(i), `{mode: enforce, podSelector: `+selector+`, behaviors: [
   {open: {deny: {values: [/etc/shadow, /root/.ssh/**, "**/.env"]}}},
   {exec: {deny: {values: ["*"]}, allow: {values: [/app/server, /usr/bin/proxy]}}},
   {network: {deny: {values: ["*"]}, allow: {values: [192.0.2.0/24, "198.51.100.7:5432"]}}}]}`, now))
	}
}

// pod returns the one in a slot of a node, after that many replacements.
func (c *cluster) pod(node, slot, replacements int, started time.Time) *corev1.Pod {
	number := node*podsPerNode + slot
	app := fmt.Sprint("app-", broadPolicies+number%(policies-broadPolicies))
	pod := c.template.DeepCopy()
	pod.Namespace, pod.Name = fmt.Sprint("team-", number%c.namespaces()), fmt.Sprintf("%s-5d78c9869d-%d%05d", app, replacements, number)
	pod.UID, pod.ResourceVersion, pod.Labels["app"], pod.Spec.NodeName = uuid.NewUUID(), "", app, nodeName(node)
	pod.Status.StartTime = new(metav1.NewTime(started))
	for i := range pod.Status.ContainerStatuses {
		status := &pod.Status.ContainerStatuses[i]
		running := judgetest.Running(pod.Name, status.Name, started)
		status.ContainerID, status.State = running.ContainerID, running.State
	}
	return pod
}

func (c *cluster) watchPolicies() {
	var err error
	c.watched, err = cache.New(c.server.Config, cache.Options{Scheme: c.admin.Scheme(), Mapper: c.admin.RESTMapper()})
	c.must(err)
	informer, err := c.watched.GetInformer(c.Context(), &v1alpha1.RuntimePolicy{})
	c.must(err)
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(_, object any) {
		if policy, ok := object.(*v1alpha1.RuntimePolicy); ok {
			status, _ := json.Marshal(policy.Status) // it has just been decoded
			c.largestStatus.Store(max(c.largestStatus.Load(), int64(len(status))))
		}
	}})
	c.must(err)
	c.background(func(ctx context.Context) {
		if err := c.watched.Start(ctx); err != nil {
			c.Error(err)
		}
	})
	c.watched.WaitForCacheSync(c.Context())
}

// background runs until the test ends.
func (c *cluster) background(run func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { run(c.Context()) })
	c.Cleanup(running.Wait)
}

// installController builds the program, and takes its flags, environment and account from the chart.
func (c *cluster) installController() {
	program, kubeconfig := filepath.Join(c.dir, "sightline-controller"), filepath.Join(c.dir, "controller.conf")
	build := exec.CommandContext(c.Context(), "go", "build", "-trimpath", "-ldflags=-s -w", "-o", program, "../../cmd/sightline-controller")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), c.Output()
	c.must(build.Run())
	config, err := c.server.AsServiceAccount(c.Context(), home, controllerAccount)
	c.must(err)
	c.must(apiserver.WriteKubeconfig(kubeconfig, config))

	var deployment appsv1.Deployment
	c.must(yaml.Unmarshal(c.render("--show-only=templates/controller.yaml"), &deployment))
	container := deployment.Spec.Template.Spec.Containers[0]
	for _, variable := range container.Env {
		if variable.Value != "" {
			c.controllerEnv = append(c.controllerEnv, variable.Name+"="+variable.Value)
		}
	}
	c.controller = daemon.Daemon{Dir: c.dir, Name: "controller"}
	c.controllerArgs = slices.Concat([]string{program}, container.Args,
		[]string{"--kubeconfig=" + kubeconfig, "--namespace=" + home, "--health-addr=", "--pprof-addr=127.0.0.1:0"})
	c.Cleanup(func() { c.must(c.controller.Stop()) })
}

func (c *cluster) startController() {
	if c.metrics == "" {
		c.metrics = c.freeAddress()
	}
	c.must(c.controller.Start(slices.Concat([]string{"env", "-i"}, c.controllerEnv, c.controllerArgs, []string{"--metrics-addr=" + c.metrics})...))
}

// awaitPolicies waits until the status of each is of its generation, and passes a check.
func (c *cluster) awaitPolicies(what string, holds func(*v1alpha1.RuntimePolicy) bool) {
	c.Helper()
	c.await("every policy to be "+what, func() error {
		var list v1alpha1.RuntimePolicyList
		c.must(c.watched.List(c.Context(), &list))
		var selected int32
		for _, p := range list.Items {
			if p.Status.ObservedGeneration != p.Generation || !holds(&p) {
				return fmt.Errorf("%s has nodes %+v and pods %+v", p.Name, p.Status.Nodes, p.Status.Pods)
			}
			selected += p.Status.Pods.Selected
		}
		return cmp.Or(expect("policies", len(list.Items), policies), expect("selected pods", int(selected), (broadPolicies+1)*c.nodes*podsPerNode))
	})
}

func expect(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%d %s, want %d", got, what, want)
	}
	return nil
}
