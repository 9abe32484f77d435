//go:build apiserver

package charts

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
)

// cluster is a real API server with no nodes, so a test plays the kubelet and the Job controller.
type cluster struct {
	*apiserver.Server
	admin *kubernetes.Clientset
}

// TestRelease takes one release through its life. Each step needs those before it.
func TestRelease(t *testing.T) {
	server := apiserver.NewWith(t, apiserver.Options{Dir: t.TempDir(), Replicated: true})
	config := *server.Config
	config.QPS = -1
	c := cluster{server, must(kubernetes.NewForConfig(&config))}
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"install", c.install},
		{"pod security", c.podSecurity},
		{"roles", c.roles},
		{"admission", c.admission},
		{"upgrade", c.upgrade},
		{"optional access", c.optionalAccess},
		{"sboms", c.sbomAccess},
		{"uninstall", func(t *testing.T) { c.uninstall(t, true) }},
		{"reinstall", c.reinstall},
		{"failed uninstall", func(t *testing.T) { c.uninstall(t, false) }},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

// try splits a command line at its spaces, and runs it in the release's namespace.
func (c cluster) try(t *testing.T, line string, more ...string) (string, error) {
	words := append(strings.Fields(line), more...)
	return output(c.Command(t.Context(), words[0], append(words[1:], "--namespace="+home)...))
}

// run is try for a command that must succeed.
func (c cluster) run(t *testing.T, line string, more ...string) string {
	t.Helper()
	printed, err := c.try(t, line, more...)
	if err != nil {
		t.Fatal(err)
	}
	return printed
}

func eventually(t *testing.T, attempt func() error) {
	t.Helper()
	var last error
	if wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		last = attempt()
		return last == nil, nil
	}) != nil {
		t.Fatal(last)
	}
}

// podOf returns the pod that a workload's controller would make.
func podOf(workload object, name, node string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: workload.Spec.Template.ObjectMeta, Spec: workload.Spec.Template.Spec}
	pod.Name, pod.Namespace, pod.Spec.NodeName = name, home, node
	return pod
}

func dryRun() metav1.CreateOptions { return metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}} }
