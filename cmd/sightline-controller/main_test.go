package main

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/internal/controller"
)

func execute(ctx context.Context, args ...string) error {
	cmd := newCommand()
	cmd.SetArgs(args)
	return cmd.ExecuteContext(ctx)
}

func TestMistakesInFlagsAreNamed(t *testing.T) {
	t.Setenv("POD_NAMESPACE", "")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	const valid = "--namespace n --agent-daemonset d "
	for args, want := range map[string]string{
		"--namespace n":                  "--agent-daemonset is missing",
		"--agent-daemonset d":            "--namespace is missing",
		"uninstall --namespace n":        "--cleanup-daemonset is missing",
		valid:                            "give --kubeconfig",
		valid + "--gap-retention 0s":     "--gap-retention must be positive",
		valid + "--max-gaps 0":           "--max-gaps must be positive",
		valid + "--log-level loud":       "write debug, info, warn or error",
		valid + "--kubeconfig /nowhere/": "load the cluster's configuration",
	} {
		if err := execute(t.Context(), strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", args, err, want)
		}
	}
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func statusOf(url string) int {
	response, err := http.Get(url) //nolint:gosec // the test's own server
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestItStaysUpAndStopsPromptlyWhileTheAPIServerHangs(t *testing.T) {
	asked := make(chan struct{}, 1)
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case asked <- struct{}{}:
		default:
		}
		<-r.Context().Done()
	}))
	defer hanging.Close()
	defer hanging.CloseClientConnections()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	content := "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '" + hanging.URL + "'}}]}"
	if err := os.WriteFile(kubeconfig, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	health, metrics, pprof, ended := freeAddress(t), freeAddress(t), freeAddress(t), make(chan error, 1)
	go func() {
		ended <- execute(ctx, "--namespace=n", "--agent-daemonset=d", "--log-level=error", "--kubeconfig", kubeconfig,
			"--health-addr", health, "--metrics-addr", metrics, "--pprof-addr", pprof)
	}()
	select {
	case <-asked:
	case err := <-ended:
		t.Fatal(err)
	}
	for url, want := range map[string]int{
		health + "/healthz": http.StatusOK, health + "/readyz": http.StatusServiceUnavailable,
		health + "/debug/pprof/": http.StatusNotFound, pprof + "/debug/pprof/": http.StatusOK, metrics + "/metrics": http.StatusOK,
	} {
		if got := statusOf("http://" + url); got != want {
			t.Errorf("%s: %d, want %d", url, got, want)
		}
	}
	began := time.Now()
	stop()
	if err := <-ended; err != nil || time.Since(began) > 3*time.Second {
		t.Errorf("it ended with %v after %v", err, time.Since(began))
	}
}

func TestOnlyAReadyNodeFailsAnUninstall(t *testing.T) {
	for _, ready := range []bool{false, true} {
		var out strings.Builder
		if err := describe(&out, []controller.Uncleaned{{Node: "a", Ready: ready}}); (err != nil) != ready || !strings.Contains(out.String(), "node a was not cleaned") {
			t.Errorf("ready %v: %v, and %q", ready, err, &out)
		}
	}
}
