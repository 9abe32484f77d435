//go:build kernel

package tracker

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/canary"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/container"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/helper"
	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/lab/shelf"
	"github.com/sightline-runtime/sightline/internal/learning"
	"github.com/sightline-runtime/sightline/internal/screen"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/workload"
	"github.com/sightline-runtime/sightline/policy"
)

// These tests run the real engine on bare cgroups of their own, and play the API server and the
// runtime. Rules are for the network, which every kernel here can enforce. No packet is sent.

func TestMain(m *testing.M) {
	helper.Serve(helper.Canary, canary.Main)
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// node outlives its agents.
type node struct {
	t           *testing.T
	root        cgroup.Group
	pins, state string
	pinWarning  string // what the next agent should say of its pins

	pods     map[string]workload.Pod
	policies map[string]*v1alpha1.RuntimePolicy
	rules    map[string]*v1alpha1.DetectionRule
	labels   labels.Set // of the Node
	shelf    *shelf.Shelf
	period   time.Duration // of learning
	host     func() engine.SubjectOptions
	sensors  func() []sensor.Sensor
	volatile func() time.Time
	shells   map[string]*shell // the collector would close their input

	*Tracker
	ledger *coverage.Ledger
	stop   func()

	mu         sync.Mutex
	violations []finding.Violation
}

func newNode(t *testing.T) *node {
	t.Helper()
	own, err := cgroup.Own()
	must(t, err)
	n := &node{
		t: t, root: own.Child(fmt.Sprint("sightline-test-", os.Getpid())), state: t.TempDir(),
		pods: map[string]workload.Pod{}, policies: map[string]*v1alpha1.RuntimePolicy{}, shells: map[string]*shell{},
		rules: map[string]*v1alpha1.DetectionRule{}, shelf: shelf.New(), period: time.Hour, sensors: func() []sensor.Sensor { return nil },
	}
	must(t, n.root.Create())
	t.Cleanup(func() { must(t, n.root.Remove(context.WithoutCancel(t.Context()))) })

	// The pins are on a mount that is attached nowhere, and go with it.
	config, err := unix.Fsopen("bpf", unix.FSOPEN_CLOEXEC)
	must(t, err)
	defer unix.Close(config)
	must(t, unix.FsconfigCreate(config))
	mount, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { unix.Close(mount) })
	n.pins = fmt.Sprintf("/proc/self/fd/%d/sightline", mount)
	return n
}

// startAgent returns once the agent has resumed. It has not heard from the API server.
func (n *node) startAgent() {
	t := n.t
	t.Helper()
	stored, err := journal.Open(t.Context(), n.state)
	must(t, err)
	pins, err := bpf.OpenPins(n.pins)
	if (err == nil) != (n.pinWarning == "") || err != nil && !strings.Contains(err.Error(), n.pinWarning) {
		t.Fatalf("the pins give the error %v, want %q", err, n.pinWarning)
	}
	n.ledger = coverage.New(coverage.Options{})
	sensors := sensor.NewSet(n.ledger, n.sensors())
	e := engine.New(engine.Options{
		Ledger: n.ledger, Pins: pins, Deliver: new(screen.Screen).Before(n.deliver, func(subject string) *policy.Pod { return n.Pod(subject) }),
		CanaryCgroup: func() (cgroup.Group, error) { return n.root.Child("canary"), nil }, Sensors: sensors.Sources(), Volatile: n.volatile,
	})
	log := slog.New(slog.DiscardHandler)
	school := learning.Open(learning.Options{Dir: filepath.Join(n.state, "baselines"), Node: "here", Period: n.period, HostPeriod: n.period, Log: log})
	teach := func(ctx context.Context) error {
		school.Run(ctx, n.shelf)
		return nil
	}
	n.Tracker = New(Options{
		Ledger: n.ledger, Engine: e, Journal: stored, Pins: pins, Cgroups: container.Hierarchy(n.root),
		Home: "sightline", Sandboxes: []string{"kata"}, Log: log, School: school, Host: n.host, Sensors: sensors,
	})

	var stops []func()
	for _, run := range []func(context.Context) error{n.Run, e.Run, stored.Run, teach} {
		ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
		ended := make(chan error)
		go func() { ended <- run(ctx) }()
		stops = append(stops, func() {
			cancel()
			must(t, <-ended)
		})
	}
	n.stop = sync.OnceFunc(func() {
		defer stored.Close()
		for _, stop := range stops {
			stop()
		}
	})
	t.Cleanup(n.stop)
	<-n.Resumed()
	n.RuntimeConnected(nil)
}

func (n *node) deliver(v finding.Violation) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.violations = append(n.violations[max(0, len(n.violations)-100):], v)
	return true
}

// sync tells the agent what the cluster holds, and waits until it has acted on that.
func (n *node) sync() *v1alpha1.NodeReport {
	n.t.Helper()
	cluster := workload.Cluster{Namespace: func(string) (labels.Set, bool) { return labels.Set{"team": "a"}, true }}
	for _, p := range n.pods {
		cluster.Pods = append(cluster.Pods, p)
	}
	for _, rp := range n.policies {
		cluster.Policies = append(cluster.Policies, rp)
	}
	cluster.Rules, cluster.Node = slices.Collect(maps.Values(n.rules)), workload.Node{UID: "here", Labels: n.labels}
	var before *workload.Snapshot
	read := make(chan struct{})
	n.ClusterChanged(func() workload.Cluster {
		before = n.Snapshot()
		close(read)
		return cluster
	})
	<-read
	for n.Snapshot() == before {
		<-n.Changed()
	}
	return &n.Snapshot().Report
}

func (n *node) await(what string, holds func(*v1alpha1.NodeReport) bool) *v1alpha1.NodeReport {
	n.t.Helper()
	for timeout := time.After(30 * time.Second); ; {
		if s := n.Snapshot(); s != nil && holds(&s.Report) {
			return &s.Report
		}
		select {
		case <-n.Changed():
		case <-timeout:
			n.t.Fatalf("no report shows %s; the last is %+v", what, n.Snapshot().Report)
		}
	}
}

// deny adds or changes a policy for the pods that are labelled selected.
func (n *node) deny(name string, destinations ...string) {
	n.apply(name, v1alpha1.ModeEnforce, v1alpha1.Behavior{Network: &v1alpha1.Rules{Deny: &v1alpha1.Rule{Values: destinations}}})
}

func (n *node) apply(name string, mode v1alpha1.Mode, behaviors ...v1alpha1.Behavior) {
	meta := metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now()}
	if old := n.policies[name]; old != nil {
		meta = old.ObjectMeta
	}
	meta.Generation++
	n.policies[name] = &v1alpha1.RuntimePolicy{ObjectMeta: meta, Spec: v1alpha1.RuntimePolicySpec{
		Mode: mode, PodSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"selected": "true"}}, Behaviors: behaviors,
	}}
}

// shell is the one container of a pod.
type shell struct {
	*node
	pod   workload.Pod
	group cgroup.Group
	cmd   *exec.Cmd
	in    io.WriteCloser
	out   *bufio.Reader
}

// launch starts a container, of which the agent is told nothing yet.
func (n *node) launch(name string, selected bool) *shell {
	t := n.t
	t.Helper()
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	s := &shell{node: n, group: n.root.Child(id), cmd: exec.Command("bash", "--norc"), pod: workload.Pod{
		UID: types.UID(name), APIUID: types.UID(name), Namespace: "default", Name: name, Labels: labels.Set{"selected": fmt.Sprint(selected)},
		Created: time.Now(), Names: []string{"app"}, Containers: []workload.Container{{ID: id, Name: "app", Started: time.Now(), CgroupsPath: "/" + id}},
	}}
	n.pods[name], n.shells[name] = s.pod, s
	s.enter(s.cmd, syscall.CLONE_NEWNS, func() {
		var err error
		s.in, err = s.cmd.StdinPipe()
		must(t, err)
		out, err := s.cmd.StdoutPipe()
		must(t, err)
		s.out = bufio.NewReader(out)
		must(t, s.cmd.Start())
	})
	return s
}

// enter has start put a command in the container's cgroup.
func (s *shell) enter(cmd *exec.Cmd, namespaces uintptr, start func()) {
	s.t.Helper()
	must(s.t, s.group.Create())
	folder, err := os.Open(string(s.group))
	must(s.t, err)
	defer folder.Close()
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(folder.Fd()), Cloneflags: namespaces}
	start()
}

// do returns the first line that a command prints.
func (s *shell) do(command string) string {
	s.t.Helper()
	_, err := fmt.Fprintf(s.in, "{ %s; } 2>&1 && echo done\n", command)
	must(s.t, err)
	line, err := s.out.ReadString('\n')
	must(s.t, err)
	return line
}

func (s *shell) refused(port int) bool {
	s.t.Helper()
	answer := s.do(fmt.Sprintf("{ true >/dev/udp/127.0.0.1/%d; } 2>&- && echo -n 'reached ' || echo -n 'refused '", port))
	return strings.HasPrefix(answer, "refused")
}

func (s *shell) wantRefused(ports ...int) {
	s.t.Helper()
	for port := 1; port <= 3; port++ {
		if got, want := s.refused(port), slices.Contains(ports, port); got != want {
			s.t.Errorf("%s: port %d refused = %t, want %t", s.pod.Name, port, got, want)
		}
	}
}

// exit ends the container, and has the pod's status say so.
func (s *shell) exit() {
	s.t.Helper()
	s.in.Close()
	must(s.t, s.cmd.Wait())
	must(s.t, s.group.Remove(s.t.Context()))
	s.pod.Containers = slices.Clone(s.pod.Containers)
	s.pod.Containers[0].Ended = time.Now()
	s.pods[s.pod.Name] = s.pod
	delete(s.shells, s.pod.Name)
}

// gapsOf returns a pod's gaps of one reason, or with no name the node's own.
func gapsOf(report *v1alpha1.NodeReport, name string, reason coverage.Reason) []v1alpha1.GapReport {
	return slices.DeleteFunc(slices.Clone(report.Gaps), func(g v1alpha1.GapReport) bool {
		has := slices.ContainsFunc(g.Containers, func(c v1alpha1.ContainerRef) bool { return c.Pod == name })
		return g.Reason != reason || !has && (name != "" || len(g.Containers) > 0)
	})
}

// record plays the controller.
func (n *node) record() {
	n.t.Helper()
	for n.sync(); len(n.Snapshot().Closed) > 0; n.sync() {
		n.Recorded(n.Snapshot().Closed)
	}
}
