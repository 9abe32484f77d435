package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/bench/internal/scene"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
	"github.com/sightline-runtime/sightline/internal/lab/daemon"
)

const (
	nodeName    = "node"
	agentUser   = "system:serviceaccount:" + judgetest.Home + ":" + judgetest.Agents
	metricsAddr = "127.0.0.1:9464"
	pprofAddr   = "127.0.0.1:6060"
	patience    = 5 * time.Minute
)

const accounts = `
{apiVersion: v1, kind: Namespace, metadata: {name: ` + judgetest.Home + `}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: ` + judgetest.Agents + `, namespace: ` + judgetest.Home + `}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: agents}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: User, name: "` + agentUser + `"}]
`

// node is a control plane, an agent and its pods.
type node struct {
	options
	size
	peers string

	dir    string
	root   cgroup.Group
	server *apiserver.Server
	api    *kubernetes.Clientset
	agent  daemon.Daemon
	pods   []*pod
	// made counts the pods that there have been.
	made int
	// undo is run backwards.
	undo []func() error
}

func (n *node) stop() error {
	var errs []error
	for _, undo := range slices.Backward(n.undo) {
		errs = append(errs, undo())
	}
	return errors.Join(errs...)
}

// start returns when every pod is covered, has its baseline and is under load.
func (n *node) start(ctx context.Context) (err error) {
	if n.dir, err = os.MkdirTemp("", "sightline-node"); err != nil {
		return err
	}
	n.undo = append(n.undo, func() error { return os.RemoveAll(n.dir) })
	own, err := cgroup.Own()
	if err != nil {
		return err
	}
	n.root = own.Child(fmt.Sprint("sightline-bench-", os.Getpid()))
	if err := n.root.Create(); err != nil {
		return err
	}
	n.undo = append(n.undo, func() error { return n.root.Remove(context.WithoutCancel(ctx)) })

	for _, step := range []func(context.Context) error{n.startControlPlane, n.startAgent, n.startPods} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) startControlPlane(ctx context.Context) (err error) {
	if n.server, err = apiserver.Start(ctx, apiserver.Options{Dir: n.dir}); err != nil {
		return err
	}
	n.undo = append(n.undo, n.server.Close)
	config := *n.server.Config
	config.QPS = -1
	if n.api, err = kubernetes.NewForConfig(&config); err != nil {
		return err
	}
	rules, err := os.ReadFile(n.chart + "/rules/container.yaml")
	if err := errors.Join(err, n.server.InstallCRDs(ctx, n.chart+"/crd-manifests")); err != nil {
		return err
	}
	// The agent cannot refuse files on every kernel, and a monitor policy costs it the same.
	selecting := strings.ReplaceAll(string(rules), "\nspec:\n", "\nspec:\n  podSelector: {}\n")
	if err := n.server.Apply(ctx, []byte(accounts+scene.Policies(n.policies, "monitor", true)+"---\n"+selecting)); err != nil {
		return err
	}
	now := time.Now()
	_, nodeErr := n.api.CoreV1().Nodes().Create(ctx, judgetest.Node(nodeName, now), metav1.CreateOptions{})
	set, err := n.api.AppsV1().DaemonSets(judgetest.Home).Create(ctx, judgetest.DaemonSet(now), metav1.CreateOptions{})
	if err := errors.Join(nodeErr, err); err != nil {
		return err
	}
	controller := daemon.Daemon{Dir: n.dir, Name: "controller"}
	n.undo = append(n.undo, controller.Stop)
	return errors.Join(n.register(ctx, judgetest.Agent(set, nodeName, now)), controller.Start(filepath.Join(n.bin, "sightline-controller"),
		"--kubeconfig="+n.server.Kubeconfig, "--namespace="+judgetest.Home, "--agent-daemonset="+set.Name, "--health-addr=", "--metrics-addr="))
}

// register stores a pod with its status, as the kubelet would.
func (n *node) register(ctx context.Context, pod *corev1.Pod) error {
	pods := n.api.CoreV1().Pods(pod.Namespace)
	stored, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	stored.Status.Phase, stored.Status.ContainerStatuses = pod.Status.Phase, pod.Status.ContainerStatuses
	_, err = pods.UpdateStatus(ctx, stored, metav1.UpdateOptions{})
	return err
}

func (n *node) agentCgroup() cgroup.Group { return n.root.Child("agent") }

func (n *node) startAgent(ctx context.Context) error {
	kubeconfig, pins := filepath.Join(n.dir, "agent.conf"), filepath.Join(n.dir, "bpf")
	config, err := n.server.AsServiceAccount(ctx, judgetest.Home, judgetest.Agents)
	if err != nil {
		return err
	}
	if err := errors.Join(apiserver.WriteKubeconfig(kubeconfig, config), n.agentCgroup().Create(), os.Mkdir(pins, 0o700), unix.Mount("bpf", pins, "bpf", 0, "")); err != nil {
		return err
	}
	n.agent = daemon.Daemon{Dir: n.dir, Name: "agent"}
	n.undo = append(n.undo, func() error { return unix.Unmount(pins, unix.MNT_DETACH) }, n.agent.Stop)
	return n.agent.Start("sh", "-ec", `echo $$ >"$0/cgroup.procs"; exec "$@" >findings`, string(n.agentCgroup()),
		"env", "-i", "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+n.peers, filepath.Join(n.bin, "sightline"), "agent",
		"--node="+nodeName, "--namespace="+judgetest.Home, "--kubeconfig="+kubeconfig, "--nri-socket=", "--cgroup-root="+string(n.root),
		"--pin-dir="+pins+"/sightline", "--state-dir="+n.dir+"/state", "--learning-period=20s",
		"--health-addr=", "--metrics-addr="+metricsAddr, "--pprof-addr="+pprofAddr)
}

func (n *node) awaitCoverage(ctx context.Context) error {
	for deadline := time.Now().Add(patience); ; {
		err := n.checkCoverage(ctx, time.Now())
		if err == nil || time.Now().After(deadline) || !n.agent.Running() || !instant.Sleep(ctx, time.Second) {
			return err
		}
	}
}

// checkCoverage fails unless every pod is covered, and the report has no gap that ended after a time.
func (n *node) checkCoverage(ctx context.Context, since time.Time) error {
	body, err := n.api.RESTClient().Get().AbsPath("/apis", v1alpha1.GroupVersion().String(), "nodecoverages", nodeName).DoRaw(ctx)
	if err != nil {
		return err
	}
	var report v1alpha1.NodeCoverage
	if err := json.Unmarshal(body, &report); err != nil {
		return err
	}
	s := report.Status
	s.Gaps = slices.DeleteFunc(s.Gaps, func(g v1alpha1.GapReport) bool { return g.End != nil && g.End.Time.Before(since) })
	if s.State != coverage.Covered || s.PodSummary != fmt.Sprintf("%d/%[1]d", len(n.pods)) || len(s.Gaps) > 0 {
		return fmt.Errorf("the node is %s (%s), with %s pods covered and the gaps %.1000s", s.State, s.Reason, s.PodSummary, fmt.Sprint(s.Gaps))
	}
	return nil
}
