//go:build cluster

package cluster

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	lab "github.com/sightline-runtime/sightline/internal/lab/cluster"
)

const (
	moduleRoot = "../.."
	release    = "sightline"
	home       = "sightline-system"
	probeImage = "localhost/probe:1"
	// awayLabel keeps the agent off a node.
	awayLabel = "example.com/no-agent"
	// patience bounds a wait for which no time is promised.
	patience = 4 * time.Minute
)

const baseValues = `
agent:
  maxUnavailable: 100%
  fetch:
    resources: [{resource: configmaps, namespace: default, names: [` + readable + `]}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: ` + awayLabel + `, operator: DoesNotExist}]}]
`

// site is a cluster that has the images, and the chart to install there.
type site struct {
	*lab.Cluster
	api   client.Client
	web   *http.Client
	chart string
	// build identifies the image, so that a cluster that stays up gets new pods for a new one.
	build string
	// installed holds the arguments of the release's last revision.
	installed []string
	// dumped holds the tests whose failure has been shown.
	dumped sync.Map
}

func newSite(t *testing.T) *site {
	bin, err := filepath.Abs(moduleRoot + "/bin")
	must(t, err)
	t.Setenv("PATH", bin+":"+os.Getenv("PATH")) // where kubectl finds its plugin
	charts, err := filepath.Glob(moduleRoot + "/dist/sightline-[0-9]*.tgz")
	must(t, err)
	image, err := os.ReadFile(moduleRoot + "/dist/sightline.tar")
	if err != nil || len(charts) != 1 {
		t.Fatalf("dist must hold the image and one chart, as after `make clean cluster`: %v, %q", err, charts)
	}

	s := &site{Cluster: connect(t), chart: charts[0], build: fmt.Sprintf("%x", sha256.Sum256(image))}
	log.SetLogger(klog.Background())
	scheme := runtime.NewScheme()
	must(t, errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	s.api, err = client.New(s.Config, client.Options{Scheme: scheme})
	must(t, err)
	s.web = &http.Client{Transport: &http.Transport{DialContext: s.Dial, DisableKeepAlives: true}}

	began := time.Now()
	must(t, s.LoadImage(t.Context(), image))
	s.loadProbe(t)
	t.Logf("loading the images took %s", since(began))

	t.Cleanup(func() {
		for _, node := range s.Nodes {
			if err := node.KernelTrouble(); err != nil {
				t.Error(err)
			}
		}
	})
	return s
}

func connect(t *testing.T) *lab.Cluster {
	if name := os.Getenv("SIGHTLINE_CLUSTER"); name != "" {
		c, err := lab.Open(name)
		must(t, err)
		return c
	}
	const name = "sightline-test"
	began := time.Now()
	c, err := lab.Up(t.Context(), lab.Options{Name: name})
	must(t, err)
	t.Cleanup(func() { must(t, lab.Down(context.WithoutCancel(t.Context()), name)) })
	t.Logf("starting the cluster took %s", since(began))
	return c
}

// loadProbe gives each node the probe, as an image and as a program.
func (s *site) loadProbe(t *testing.T) {
	path := filepath.Join(t.TempDir(), "probe")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./probe")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", build, err, output)
	}
	image, err := lab.BusyboxImage(t.Context(), probeImage, map[string]string{"/bin/probe": path, "/var/lib/dpkg/status": "testdata/dpkg-status"})
	must(t, err)
	must(t, s.LoadImage(t.Context(), image))
	program, err := os.ReadFile(path)
	must(t, err)
	for _, node := range s.Nodes {
		_, err := node.Run(t.Context(), bytes.NewReader(program), "cat >/bin/probe; chmod +x /bin/probe")
		must(t, err)
	}
}

// install brings the release to the packaged chart, with these further arguments for Helm.
func (s *site) install(t *testing.T, args ...string) {
	t.Helper()
	s.installChart(t, s.chart, args...)
}

func (s *site) installChart(t *testing.T, chart string, args ...string) {
	t.Helper()
	wanted := append([]string{chart}, args...)
	if slices.Equal(s.installed, wanted) {
		return
	}
	s.installed = nil
	began := time.Now()
	s.succeed(t, baseValues, "helm", slices.Concat([]string{
		"upgrade", "--install", "--namespace", home, "--create-namespace", "--wait", "--timeout", patience.String(),
		"--reset-values", "--values", "-",
		"--set-string", "agent.podAnnotations.build=" + s.build + ",controller.podAnnotations.build=" + s.build, release,
	}, wanted)...)
	s.kubectl(t, "rollout", "status", "--namespace", home, "daemonset/sightline-agent")
	s.installed = wanted
	t.Logf("helm upgrade --install %s took %s", strings.Join(args, " "), since(began))
}

// command runs a program beside the API server, and returns its standard output and error.
func (s *site) command(t *testing.T, input, program string, args ...string) (output string, status int) {
	t.Helper()
	ctx, cancel := lasting(t, patience+time.Minute)
	defer cancel()
	cmd := s.Command(ctx, program, args...)
	cmd.Stdin, cmd.WaitDelay = strings.NewReader(input), time.Second
	combined, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatalf("%s: %v", cmd, err)
	}
	return string(combined), cmd.ProcessState.ExitCode()
}

func (s *site) succeed(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	output, status := s.command(t, input, program, args...)
	if status != 0 {
		t.Fatalf("%s %s: exit status %d\n%s", program, strings.Join(args, " "), status, output)
	}
	return output
}

func (s *site) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return s.succeed(t, "", "kubectl", args...)
}

// awaitKubectl repeats a command until it has the exit status, and prints each of the texts.
func (s *site) awaitKubectl(t *testing.T, command string, status int, texts ...string) {
	t.Helper()
	await(t, time.Minute, "kubectl "+command, func() error {
		output, got := s.command(t, "", "kubectl", strings.Fields(command)...)
		if got != status {
			return fmt.Errorf("exit status %d, want %d:\n%s", got, status, output)
		}
		return holds(output, texts...)
	})
}

func (s *site) shell(t *testing.T, node lab.Node, script string) string {
	t.Helper()
	ctx, cancel := lasting(t, patience)
	defer cancel()
	output, err := node.Run(ctx, nil, script)
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return strings.TrimSpace(output)
}

// watch shows the state of the cluster if the test fails. It may be called again, to show it before
// something more is cleaned up.
func (s *site) watch(t *testing.T) {
	t.Cleanup(func() {
		if _, shown := s.dumped.LoadOrStore(t, true); t.Failed() && !shown {
			s.dump(t)
		}
	})
}

// dump prints the end of each listing, and leaves out the findings. It does not log, or it would push
// the failure out of the messages that are repeated at the end of the run.
func (s *site) dump(t *testing.T) {
	for _, command := range []string{
		"get pods --all-namespaces --output wide",
		"get runtimepolicies,detectionrules,baselines,baselineshares,imagesboms,nodecoverages,coveragegaps --output wide",
		"sightline status",
		"events --all-namespaces --types Warning",
		"logs --namespace " + home + " --selector app.kubernetes.io/component=agent --all-containers --prefix --tail -1",
		"logs --namespace " + home + " --selector app.kubernetes.io/component=controller --tail 20",
	} {
		output, _ := s.command(t, "", "kubectl", append(strings.Fields(command), "--request-timeout=20s")...)
		lines := slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool { return strings.Contains(line, `"action":`) })
		fmt.Fprintf(t.Output(), "$ kubectl %s\n%s\n", command, strings.Join(lines[max(0, len(lines)-80):], "\n"))
	}
	ctx, cancel := lasting(t, time.Minute)
	defer cancel()
	for _, node := range s.Nodes {
		output, err := node.Run(ctx, nil, "uptime; tail -n 8 /var/log/kubelet.log /var/log/containerd.log | cut -c 1-300")
		fmt.Fprintf(t.Output(), "%s:\n%s\n", node.Name, cmp.Or(output, fmt.Sprint(err)))
	}
}
