//go:build apiserver

package main

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

func (w *world) unpack(path string) map[string]string {
	file, err := os.Open(path)
	w.must(err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	w.must(err)
	files := map[string]string{}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		w.must(err)
		content, err := io.ReadAll(archive)
		w.must(err)
		files[strings.TrimPrefix(header.Name, "sightline-bundle/")] = string(content)
	}
}

func TestBundleHoldsNoSecret(t *testing.T) {
	const (
		secret      = "hunter2"
		annotations = `annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2, note: hunter2}`
		ours        = `namespace: ` + home + `, labels: {app.kubernetes.io/name: sightline, app.kubernetes.io/component: controller}, ` + annotations
		podSpec     = `{containers: [{name: controller, image: i, command: [sh, -c, hunter2], args: [--log-level=debug, --key=hunter2, --key, hunter2],
			env: [{name: HTTPS_PROXY, value: hunter2}], livenessProbe: {httpGet: {port: 1, httpHeaders: [{name: a, value: hunter2}]}}}],
			initContainers: [{name: added, image: i, args: [hunter2]}, {name: clamd, image: i}], volumes: [{name: v, csi: {driver: d, volumeAttributes: {a: hunter2}}}]}`
		template = `{selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}, ` + annotations + `}, spec: ` + podSpec + `}}`
	)
	w := newWorld(t)
	w.patch(w.payments(), `{metadata: {`+annotations+`}}`)
	w.policy("feed", `variables: [{name: key, expression: "'hunter2'"}], behaviors: [{network: {deny: {expression: "http.get('https://feed.example/' + variables.key).body"}}}]`)
	report := w.agent("node1")
	report.Status.Policies[1].Unusable = []string{"http.get: feed.example: connection refused"}
	w.must(admin.Update(w.Context(), report))
	w.agent("node2")
	const learned = `start: "2020-01-02T00:00:00Z", startupSeen: true, content: {execs: [{path: /bin/mysql, args: [[mysql, hunter2]]}]}`
	w.create(&v1alpha1.Baseline{}, `{metadata: {name: db}, spec: {kind: Container}, status: {format: 1, phase: Learning, completeness: Full, entries: 1, `+learned+`}}`)
	w.create(&v1alpha1.BaselineShare{}, `{metadata: {name: db.node1}, spec: {node: node1, baseline: db, subject: {kind: Container}}, status: {`+learned+`}}`)
	w.patch(report, `{metadata: {`+annotations+`}, status: {warnings: ["dial https://user:hunter2@proxy.example/a?b=c&d=hunter2: refused"]}}`)
	w.patch(&corev1.Node{ObjectMeta: named("", "node1")}, `{metadata: {`+annotations+`}}`)
	w.create(&corev1.Secret{}, `{metadata: {name: s, `+ours+`}, stringData: {a: hunter2}}`)
	w.create(&corev1.Pod{}, `{metadata: {name: app, namespace: shop}, spec: `+podSpec+`}`)
	w.create(&appsv1.Deployment{}, `{metadata: {name: sightline-controller, `+ours+`}, spec: `+template+`}`)
	w.create(&appsv1.DaemonSet{}, `{metadata: {name: sightline-cleanup, `+ours+`}, spec: `+template+`}`)
	controller := &corev1.Pod{}
	w.create(controller, `{metadata: {name: sightline-controller-1, `+ours+`}, spec: `+podSpec+`}`)
	w.setStatus(controller, `{containerStatuses: [{name: controller, restartCount: 1, lastState: {terminated: {exitCode: 137, reason: OOMKilled, message: hunter2}}}]}`)
	for name, message := range map[string]string{"sightline-agent-gone": "evicted", "neighbour": secret} {
		w.create(&corev1.Event{}, `{metadata: {name: %[1]s, namespace: %[2]s}, involvedObject: {name: %[1]s, namespace: %[2]s}, message: %[3]s}`, name, home, message)
	}
	// There is no kubelet to serve logs.
	w.proxy(func(rw http.ResponseWriter, r *http.Request, next *httputil.ReverseProxy) {
		if !strings.HasSuffix(r.URL.Path, "/log") || strings.Contains(r.URL.Path, "node2") {
			next.ServeHTTP(rw, r)
			return
		}
		fmt.Fprintf(rw, "time=1 level=INFO msg=started\n%s\n", `{"policy":"payments","process":{"args":["mysql","-phunter2"]}}`)
	})

	path := filepath.Join(t.TempDir(), "support.tar.gz")
	w.expect(1, "bundle "+path, "wrote "+path, "MISSING", "logs/sightline-agent-node2.log")
	files := w.unpack(path)
	want := map[string]string{
		"manifest.json": `"what": "logs/sightline-agent-node2.log"`, "status.txt": "UnusableTargets", "status.json": `"verdict": "Gap"`,
		"clustercoverages.json": "historyStart", "runtimepolicies.json": "/etc/shadow", "nodecoverages.json": "https://proxy.example",
		"detectionrules.json": "[]", "baselines.json": "Learning", "baselineshares.json": "db.node1",
		"namespacecoverages.json": "[]", "coveragegaps.json": "[]", "nodes.json": "node2", "pods.json": "OOMKilled",
		"daemonsets.json": "HTTPS_PROXY", "deployments.json": "--log-level=debug", "leases.json": "run/1", "events.json": "evicted",
		"logs/sightline-agent-node1.log": "msg=started", "logs/sightline-controller-1.log": "# 1 findings", "logs/sightline-controller-1.previous.log": "msg=started",
		"logs/sightline-controller-1.clamd.log": "msg=started",
	}
	if diff := cmp.Diff(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(files))); diff != "" {
		t.Errorf("files (-want +got):\n%s", diff)
	}
	for name, content := range files {
		if strings.Contains(content, secret) || !strings.Contains(content, want[name]) || strings.HasSuffix(name, ".json") && !json.Valid([]byte(content)) {
			t.Errorf("%s has the secret, lacks %q or is broken:\n%s", name, want[name], content)
		}
	}
	w.expect(2, "bundle "+path, "file exists")

	// It is needed most where the controller has never come up.
	w.delete(&v1alpha1.ClusterCoverage{ObjectMeta: named("", "cluster")})
	w.expect(2, "bundle "+path+"2", "has never run", "wrote ")
	if files := w.unpack(path + "2"); !strings.Contains(files["logs/sightline-controller-1.log"], "msg=started") {
		t.Errorf("files: %v", slices.Sorted(maps.Keys(files)))
	}
}

func TestTheChartsRolesSuffice(t *testing.T) {
	w := newWorld(t)
	roles, err := server.Command(t.Context(), "helm", "template", chart, "--show-only=templates/user-rbac.yaml").Output()
	w.must(err)
	w.must(server.Apply(t.Context(), roles))
	w.payments()
	w.agent("node1", w.pod("shop", "api", "node1", "pay"))
	w.selected("shop", "{start: 2T00:00}")
	for _, role := range []string{"auditor", "viewer"} {
		w.create(&rbacv1.ClusterRoleBinding{}, `{metadata: {name: %[1]s}, roleRef: {kind: ClusterRole, name: sightline-%[1]s}, subjects: [{kind: User, name: %[1]s}]}`, role)
	}
	w.create(&rbacv1.RoleBinding{}, `{metadata: {name: support, namespace: %s}, roleRef: {kind: ClusterRole, name: sightline-support}, subjects: [{kind: User, name: viewer}]}`, home)

	w.expect(2, "gaps --as nobody", "forbidden", "sightline-viewer")
	w.expect(0, "gaps --as auditor")
	w.expect(0, "attest -n shop --as auditor")
	w.expect(2, "status --as auditor", "forbidden")
	w.expect(0, "status --as viewer")
	w.expect(0, "why shop/api --as viewer")
	w.expect(1, "why --host node1 --as viewer", "is not watched")
	if out := w.run(0, "bundle --as viewer "+filepath.Join(t.TempDir(), "all")); strings.Contains(out, "forbidden") {
		t.Errorf("got:\n%s", out)
	}
	w.expect(2, "bundle --as auditor "+filepath.Join(t.TempDir(), "some"), "wrote ", "nodecoverages.json", "forbidden")
}
