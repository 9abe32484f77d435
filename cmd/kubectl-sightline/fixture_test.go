//go:build apiserver

package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
)

const (
	home  = "sightline-system"
	chart = "../../charts/sightline"
	// hostile is in the messages of the fixtures. No output may hold its control characters or its markup.
	hostile = "open \x1b[2J\u202e<script>x</script>\n: denied"
)

var (
	update = flag.Bool("update", false, "rewrite the golden files")
	server *apiserver.Server
	admin  client.Client
)

func TestMain(m *testing.M) {
	status, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

func runTests(m *testing.M) (status int, err error) {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "plugin")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if server, err = apiserver.Start(ctx, apiserver.Options{Dir: dir}); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	if err := errors.Join(server.InstallCRDs(ctx, chart+"/crd-manifests"), v1alpha1.AddToScheme(scheme.Scheme)); err != nil {
		return 0, err
	}
	if admin, err = client.New(server.Config, client.Options{}); err != nil {
		return 0, err
	}
	for _, name := range []string{home, "shop", "blog"} {
		if err := admin.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); err != nil {
			return 0, err
		}
	}
	return m.Run(), nil
}

// world plays the parts of the kubelets, the agents and the controller. Its objects go with the test.
type world struct {
	*testing.T
	kubeconfig string
	daemonSet  *appsv1.DaemonSet
	policies   []*v1alpha1.RuntimePolicy
}

// newWorld has Sightline installed since 2020, and its controller alive. It has no nodes.
func newWorld(t *testing.T) *world {
	w := &world{T: t, kubeconfig: server.Kubeconfig, daemonSet: &appsv1.DaemonSet{}}
	w.create(&v1alpha1.ClusterCoverage{}, `{metadata: {name: cluster}, status: {namespace: %s, daemonSet: sightline-agent, retention: 720h,
		historyStart: "2020-01-02T00:00:00.000000Z", knownUp: "2020-01-02T00:00:00.000000Z"}}`, home)
	w.create(w.daemonSet, `{metadata: {name: sightline-agent, namespace: %s, labels: {app.kubernetes.io/name: sightline}},
		spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: agent, image: i}]}}}}`, home)
	w.lease(home, heartbeat.Controller)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) create(into client.Object, format string, args ...any) {
	w.Helper()
	w.must(yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), into))
	w.must(admin.Create(w.Context(), into))
	w.Cleanup(func() { w.delete(into) })
}

func (w *world) delete(object client.Object) {
	w.must(client.IgnoreNotFound(admin.Delete(context.Background(), object, client.GracePeriodSeconds(0))))
}

func (w *world) patch(object client.Object, patch string) {
	w.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(patch))
	w.must(err)
	w.must(admin.Patch(w.Context(), object, client.RawPatch(types.MergePatchType, encoded)))
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// lease is renewed just now, by a holder whose clock is years behind.
func (w *world) lease(namespace, name string) {
	w.create(&coordinationv1.Lease{}, `{metadata: {name: %s, namespace: %s, labels: {app.kubernetes.io/name: sightline}, annotations: {%s: run/1}},
		spec: {renewTime: "2020-01-02T00:00:00.000000Z"}}`, name, namespace, heartbeat.RevisionKey)
}

// silence moves the last renewal of a Lease back, while its holder's clock says that it was just now.
func (w *world) silence(name string, since time.Time) {
	lease := &coordinationv1.Lease{ObjectMeta: named(home, name)}
	w.patch(lease, fmt.Sprintf(`{spec: {renewTime: %q}}`, time.Now().UTC().Format(metav1.RFC3339Micro)))
	for i := range lease.ManagedFields {
		// The API server ignores a change to the times alone.
		lease.ManagedFields[i].Manager += "-earlier"
		lease.ManagedFields[i].Time = &metav1.Time{Time: since}
	}
	w.must(admin.Update(w.Context(), lease))
}

func (w *world) policy(name, spec string) *v1alpha1.RuntimePolicy {
	policy := &v1alpha1.RuntimePolicy{}
	w.create(policy, `{metadata: {name: %s}, spec: {%s}}`, name, spec)
	w.policies = append(w.policies, policy)
	return policy
}

func (w *world) payments() *v1alpha1.RuntimePolicy {
	return w.policy("payments", `mode: enforce, podSelector: {matchLabels: {app: pay}},
		behaviors: [{open: {deny: {values: [/etc/shadow]}}}, {network: {deny: {values: [192.0.2.0/24]}}}]`)
}

// pod has a finished init container and a running one, unless it has no node.
func (w *world) pod(namespace, name, node, app string) *corev1.Pod {
	pod := &corev1.Pod{}
	w.create(pod, `{metadata: {name: %s, namespace: %s, labels: {app: %s}},
		spec: {nodeName: %q, initContainers: [{name: setup, image: i}], containers: [{name: main, image: i}]}}`, name, namespace, app, node)
	if node != "" {
		w.setStatus(pod, `{phase: Running,
			initContainerStatuses: [{name: setup, containerID: "containerd://111111111111",
				state: {terminated: {exitCode: 0, startedAt: "2020-01-03T00:00:00Z", finishedAt: "2020-01-03T00:00:01Z"}}}],
			containerStatuses: [{name: main, containerID: "containerd://222222222222", state: {running: {startedAt: "2020-01-03T00:00:02Z"}}}]}`)
	}
	return pod
}

func (w *world) setStatus(pod *corev1.Pod, status string) {
	w.Helper()
	w.must(yaml.UnmarshalStrict([]byte(status), &pod.Status))
	w.must(admin.Status().Update(w.Context(), pod))
}

func (w *world) node(name string) { w.create(&corev1.Node{}, `{metadata: {name: %s}}`, name) }

// agent makes a node whose agent has applied the policies so far, and covers the pods for payments.
func (w *world) agent(node string, pods ...*corev1.Pod) *v1alpha1.NodeCoverage {
	w.node(node)
	pod := &corev1.Pod{}
	w.create(pod, `{metadata: {name: sightline-agent-%[1]s, namespace: %[2]s, labels: {app.kubernetes.io/name: sightline, app.kubernetes.io/component: agent, app: pay},
		ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: sightline-agent, uid: %[3]s, controller: true}]},
		spec: {nodeName: %[1]s, containers: [{name: agent, image: i}]}}`, node, home, w.daemonSet.UID)
	w.setStatus(pod, `{phase: Running, containerStatuses: [{name: agent, state: {running: {startedAt: "2020-01-02T00:00:00Z"}}}]}`)
	w.lease(home, node)

	report := &v1alpha1.NodeCoverage{}
	for _, p := range w.policies {
		report.Status.Policies = append(report.Status.Policies, v1alpha1.PolicyReport{Name: p.Name, UID: p.UID, Generation: p.Generation, InForce: p.Generation})
	}
	both := []coverage.Behavior{coverage.Network, coverage.Open}
	for _, p := range pods {
		report.Status.Pods = append(report.Status.Pods, v1alpha1.PodReport{
			Namespace: p.Namespace, Name: p.Name, UID: p.UID, Policies: []string{"payments"},
			Containers: []v1alpha1.ContainerReport{{Name: "main", ID: "222222222222", Observed: both, Enforced: both}},
		})
	}
	w.create(report, `{metadata: {name: %s}, status: {agent: {run: run, started: "2020-01-02T00:00:00Z", version: 1.2.3, kernel: 6.1.0},
		revision: 1, changed: "2020-01-03T00:00:02Z", state: Covered, podSummary: "", discovery: NRI, sources: [
			{name: openexec-observe, state: Covered, backend: lsm}, {name: egress-observe, state: Covered, backend: cgroup},
			{name: dnsquery, state: Covered, backend: cgroup}]}}`, node)
	return report
}

// fail takes the enforcement of network rules from the first pod of a report.
func (w *world) fail(report *v1alpha1.NodeCoverage) {
	pod := report.Status.Pods[0]
	pod.Containers[0].Enforced = []coverage.Behavior{coverage.Open}
	report.Status.Gaps = []v1alpha1.GapReport{{
		Reason: coverage.AttachFailed, Message: hostile, Start: metav1.NewMicroTime(time.Now().Add(-time.Hour)),
		Unenforced: []coverage.Behavior{coverage.Network}, Containers: []v1alpha1.ContainerRef{{Namespace: pod.Namespace, Pod: pod.Name, Container: "main"}},
	}}
	w.must(admin.Update(w.Context(), report))
}

func (w *world) gap(name string, reason coverage.Reason, intervals string) {
	w.create(&v1alpha1.CoverageGap{}, `{metadata: {name: %s}, status: {reason: %s, state: %s, open: false, start: "2020-01-02T00:00:00.000000Z",
		summary: {nodes: "", pods: "", lost: "", duration: ""}, intervals: [%s]}}`, name, reason, reason.State(), micro(intervals))
}

func (w *world) selected(namespace, intervals string) {
	w.create(&v1alpha1.NamespaceCoverage{}, `{metadata: {name: %s}, status: {selected: true, intervals: [%s]}}`, namespace, micro(intervals))
}

// micro writes out each time of the form 3T12:00, in January 2020.
func micro(s string) string {
	return regexp.MustCompile(`\b\dT\d\d:\d\d\b`).ReplaceAllString(s, `"2020-01-0$0:00.000000Z"`)
}

// connect makes later commands use a configuration.
func (w *world) connect(config *rest.Config) {
	w.kubeconfig = filepath.Join(w.TempDir(), "kubeconfig")
	w.must(apiserver.WriteKubeconfig(w.kubeconfig, config))
}

// proxy puts a handler between later commands and the API server.
func (w *world) proxy(handle func(http.ResponseWriter, *http.Request, *httputil.ReverseProxy)) *httptest.Server {
	target, err := url.Parse(server.Config.Host)
	w.must(err)
	transport, err := rest.TransportFor(server.Config)
	w.must(err)
	front := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		next := httputil.NewSingleHostReverseProxy(target)
		next.Transport = transport
		next.ErrorHandler = func(rw http.ResponseWriter, _ *http.Request, _ error) { rw.WriteHeader(http.StatusBadGateway) }
		handle(rw, r, next)
	}))
	w.Cleanup(front.Close)
	w.connect(&rest.Config{Host: front.URL})
	return front
}

// run returns both outputs together.
func (w *world) run(wantStatus int, command string) string {
	w.Helper()
	var out bytes.Buffer
	status := execute(w.Context(), append(strings.Fields(command), "--kubeconfig="+w.kubeconfig), &out, &out)
	if status != wantStatus {
		w.Errorf("%s: exit status %d, want %d:\n%s", command, status, wantStatus, &out)
	}
	if strings.ContainsAny(out.String(), "\x1b\u202e") {
		w.Errorf("%s: a control character got through:\n%q", command, &out)
	}
	return out.String()
}

func (w *world) expect(wantStatus int, command string, parts ...string) {
	w.Helper()
	out := w.run(wantStatus, command)
	for _, part := range parts {
		if !strings.Contains(out, part) {
			w.Errorf("%s: no %q in:\n%s", command, part, out)
		}
	}
}

var (
	// The fixtures' own times are all in January 2020.
	present = regexp.MustCompile(`20(2[1-9]|[3-9]\d)-\d\d-\d\dT\d\d:\d\d:\d\dZ`)
	age     = regexp.MustCompile(`(\d+[dhms])+ ago`)
	padding = regexp.MustCompile(`  +`)
)

// golden compares output with a file. An age has no fixed width, so output that has one loses its alignment.
func (w *world) golden(name string, wantStatus int, command string) {
	w.Helper()
	got := present.ReplaceAllString(w.run(wantStatus, command), "20xx-xx-xxTxx:xx:xxZ")
	if age.MatchString(got) {
		got = padding.ReplaceAllString(age.ReplaceAllString(got, "AGE"), "  ")
	}
	path := filepath.Join("testdata", name)
	if *update {
		w.must(os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	w.must(err)
	if diff := cmp.Diff(string(want), got); diff != "" {
		w.Errorf("%s (-want +got):\n%s", command, diff)
	}
}
