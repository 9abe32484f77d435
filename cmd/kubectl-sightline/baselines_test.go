//go:build apiserver

package main

import (
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/finding"
)

func container(name string) v1alpha1.BaselineSubject {
	return v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectContainer, Namespace: "shop", OwnerKind: "Deployment", OwnerName: "api", Container: name, ImageDigest: "sha256:1"}
}

// baseline has opened one file.
func (w *world) baseline(subject v1alpha1.BaselineSubject, phase v1alpha1.BaselinePhase, file string, gaps ...coverage.Gap) *v1alpha1.Baseline {
	learner := baseline.NewLearner(baseline.LearnerOptions{})
	learner.See(finding.Violation{Behavior: coverage.Open, Target: file, Flags: finding.Read})
	learned := baseline.Missed("node1", gaps, time.Date(2020, 1, 3, 0, 0, 0, 0, time.UTC), time.Time{})
	learned.StartupSeen, learned.Content = true, learner.Content()
	b := baseline.New(subject, phase, learned)
	w.must(admin.Create(w.Context(), b))
	w.Cleanup(func() { w.delete(b) })
	return b
}

// learning makes a node whose agent names the baselines of its host, and of both containers of some pods.
func (w *world) learning(host string, pods ...*corev1.Pod) {
	report := w.agent("node1", pods...)
	report.Status.Host = &v1alpha1.HostReport{Baseline: host}
	for i := range report.Status.Pods {
		report.Status.Pods[i].Containers = []v1alpha1.ContainerReport{
			{Name: "main", Baseline: baseline.Name(container("main"))}, {Name: "setup", Ended: new(metav1.Now()), Baseline: baseline.Name(container("setup"))},
		}
	}
	w.must(admin.Update(w.Context(), report))
}

func TestBaselinesAreListedAndCompared(t *testing.T) {
	w := newWorld(t)
	w.expect(2, "baselines", "There is no baseline in the cluster")
	main := w.baseline(container("main"), v1alpha1.PhaseCompleted, "/app/\x1b[2J\xff")
	host := w.baseline(v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectHost, HostGeneration: "abc", Node: "node1"}, v1alpha1.PhaseCompleted, "/etc/hosts",
		coverage.Gap{Cause: coverage.Cause{Reason: coverage.AgentDown, Message: hostile}, Start: time.Date(2020, 1, 4, 0, 0, 0, 0, time.UTC)})
	w.learning(host.Name)
	w.golden("baselines.txt", 1, "baselines")
	w.expect(0, "baselines -n shop -o json", "1 of 1 baselines", main.Status.Checksum)

	w.expect(1, "diff "+main.Name+" "+host.Name, `- open       "/app/\x1b[2J\xff" (read)`, "+ open       /etc/hosts (read)", "(Completed, Partial)")
	w.expect(1, "diff -o json "+main.Name+" "+host.Name, `"added": true`)
	w.expect(2, "diff absent "+host.Name, "not found")
	w.expect(1, "learn --node node1", "path: /etc/hosts", "The baseline is Partial")
	w.expect(2, "generate "+host.Name, "--allow-partial")
}

func TestLearnWaitsAndPrintsAFile(t *testing.T) {
	w := newWorld(t)
	w.learning("", w.pod("shop", "api", "node1", "pay"))
	w.pod("shop", "other", "node1", "other")
	w.expect(2, "learn shop/other", "no container of pod other is being learned")
	w.expect(2, "learn shop/api -c nope", "choose with -c", "main, setup")
	w.expect(2, "learn --node node1", "host.enabled")
	w.expect(2, "learn shop/api --timeout 1ms", "has not been made", "not Completed within")

	b := w.baseline(container("main"), v1alpha1.PhaseLearning, "/app/config")
	var reads atomic.Int32
	w.proxy(func(rw http.ResponseWriter, r *http.Request, next *httputil.ReverseProxy) {
		if strings.HasSuffix(r.URL.Path, b.Name) && reads.Add(1) == 2 {
			b.Status.Phase = v1alpha1.PhaseCompleted
			if err := admin.Update(r.Context(), b); err != nil {
				t.Error(err)
			}
		}
		next.ServeHTTP(rw, r)
	})
	progress, document, _ := strings.Cut(w.run(0, "learn -n shop api"), "\n")
	if !strings.Contains(progress, "is being learned") {
		t.Errorf("it began with %q", progress)
	}
	file := filepath.Join(t.TempDir(), "api.yaml")
	w.must(os.WriteFile(file, []byte(document), 0o644))
	w.expect(0, "diff "+file+" "+b.Name, "(Completed, Full)")
}

func TestGenerateCoversWholePodsAndNoOthers(t *testing.T) {
	w := newWorld(t)
	first, second := w.pod("shop", "api-1", "node1", "pay"), w.pod("shop", "api-2", "node1", "pay")
	w.patch(first, `{metadata: {labels: {pod-template-hash: abc, own: a}}}`)
	w.patch(second, `{metadata: {labels: {pod-template-hash: abc, own: b}}}`)
	w.learning("", first, second)
	main := w.baseline(container("main"), v1alpha1.PhaseCompleted, "/app/config")
	w.expect(2, "generate "+main.Name, "shop-api-setup", "not found")

	w.baseline(container("setup"), v1alpha1.PhaseCompleted, "/app/schema")
	w.golden("generate.yaml", 0, "generate --name api "+main.Name)
	w.create(&v1alpha1.RuntimePolicy{}, "%s", w.run(0, "generate "+main.Name))

	w.pod("shop", "lookalike", "node1", "pay")
	w.expect(2, "generate "+main.Name, "also those of pod lookalike")
	w.expect(0, "generate -l own=a "+main.Name, "own: a")
}
