//go:build kernel && cluster && soak

package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/lab/cluster"
	"github.com/sightline-runtime/sightline/test/faults/checker"
	"github.com/sightline-runtime/sightline/test/faults/schedule"
	"github.com/sightline-runtime/sightline/test/faults/witness"
)

const (
	clusterName = "sightline-faults"
	home        = "sightline-system"
	actorImage  = "localhost/actor:1"
	receiving   = cluster.Gateway + ":8080"
	patience    = 8 * time.Minute
)

// The controller stays on the first node, and the faults of a node strike the second.
const values = `
controller: {nodeSelector: {kubernetes.io/hostname: node1}}
findings: {sinks: [{type: http, name: ` + checker.Receiver + `, url: "http://` + receiving + `/findings"}]}
telemetry: {otlp: {endpoint: "http://` + receiving + `"}}
`

// The workloads are static pods, which keep their names whatever becomes of the Node or the API server.
const workload = `
apiVersion: v1
kind: Pod
metadata: {name: %s, namespace: default, labels: {role: workload}}
spec:
  containers:
  - {name: app, image: ` + actorImage + `, command: [actor, work, %s, enforce], volumeMounts: [{name: faults, mountPath: ` + witness.Folder + `}]}
  volumes: [{name: faults, hostPath: {path: ` + witness.Folder + `, type: DirectoryOrCreate}}]
`

// site is the lab's cluster, with the chart and the workloads.
type site struct {
	*cluster.Cluster
	api, web *http.Client
	plugin   string
	receiver *witness.Receiver
	subjects []schedule.Target
	read     map[string]int // how much of each subject's record has been collected
}

// TestSoakCluster plays in real time, so the times that it judges hold only on an otherwise idle machine.
func TestSoakCluster(t *testing.T) {
	s := &site{receiver: witness.NewReceiver(), read: map[string]int{}, subjects: []schedule.Target{
		{Node: "node1", Subject: "far-node1"}, {Node: "node2", Subject: "left-node2"}, {Node: "node2", Subject: "right-node2"},
	}}
	plan := chosen(t, schedule.Options{Seed: uint64(rand.Uint32()), Drawn: len(s.kinds())})
	s.start(t)
	plan.Kinds, plan.Targets = s.kinds(), s.subjects[1:]
	episodes, err := schedule.Plan(plan)
	must(t, err)

	h := &checker.History{Place: "cluster", Seed: plan.Seed, Nodes: map[string]string{}}
	for _, subject := range s.subjects {
		h.Nodes[subject.Subject] = subject.Node
	}
	log := json.NewEncoder(keep(t, "cluster.log"))
	player := &schedule.Player{Rig: s, Interval: 2 * time.Second, Patience: patience, Record: func(part *checker.History) error {
		h.Began = part.Began
		h.Append(part)
		return log.Encode(part)
	}}
	if err := player.Play(inTime(t), episodes); err != nil {
		t.Error(err) // the episodes before it can still be judged
	}
	tabulate(t, "cluster", judge(t, h))
	for _, node := range s.Nodes {
		must(t, node.KernelTrouble())
	}
}

func (s *site) start(t *testing.T) {
	ctx, actor := t.Context(), filepath.Join(build(t, "./actor"), "actor")
	charts, chartErr := filepath.Glob(moduleRoot + "/dist/sightline-[0-9]*.tgz")
	product, productErr := os.ReadFile(moduleRoot + "/dist/sightline.tar")
	if err := errors.Join(chartErr, productErr); err != nil || len(charts) != 1 {
		t.Fatalf("dist must hold the image and one chart, as after `make clean soak`: %v, %q", err, charts)
	}
	image, imageErr := cluster.BusyboxImage(ctx, actorImage, map[string]string{"/bin/actor": actor})
	program, programErr := os.ReadFile(actor)
	var err error
	s.plugin, err = filepath.Abs(moduleRoot + "/bin/kubectl-sightline")
	must(t, errors.Join(err, imageErr, programErr))

	s.Cluster, err = cluster.Up(ctx, cluster.Options{Name: clusterName})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Down(context.WithoutCancel(ctx), clusterName)) })
	s.api, err = rest.HTTPClientFor(s.Config)
	must(t, err)
	s.web = &http.Client{Timeout: time.Minute, Transport: &http.Transport{DialContext: s.Dial, DisableKeepAlives: true}}
	listener, err := s.Listen(receiving)
	must(t, err)
	server := &http.Server{Handler: s.receiver, ReadHeaderTimeout: patience}
	t.Cleanup(func() { server.Close() })
	go func() { _ = server.Serve(listener) }() // if it fails, findings go missing

	must(t, errors.Join(s.LoadImage(ctx, product), s.LoadImage(ctx, image)))
	for _, node := range s.Nodes {
		_, err := node.Run(ctx, bytes.NewReader(program), "cat >/bin/actor; chmod +x /bin/actor")
		must(t, err)
	}
	timeout := "--timeout=" + patience.String()
	must(t, s.run(ctx, values, "helm", "install", "sightline", charts[0], "--namespace", home, "--create-namespace", "--wait", timeout, "--values=-"))
	must(t, s.Apply(ctx, []byte(witness.Policies("{matchLabels: {role: workload}}", "enforce"))))
	must(t, s.run(ctx, "", "kubectl", "wait", "runtimepolicies", "--all", "--for=condition=Ready", timeout))
	for _, subject := range s.subjects {
		manifest := fmt.Sprintf(workload, strings.TrimSuffix(subject.Subject, "-"+subject.Node), subject.Subject)
		_, err := s.node(subject).Run(ctx, strings.NewReader(manifest), "cat >/etc/manifest; mv /etc/manifest /etc/kubernetes/manifests/"+subject.Subject+".yaml")
		must(t, err)
	}
	for _, subject := range s.subjects {
		_, err := s.shell(ctx, subject, "until [ -s "+path.Join(witness.Folder, subject.Subject, witness.Record)+" ]; do sleep 1; done")
		must(t, err)
	}
}

func (s *site) node(target schedule.Target) cluster.Node {
	return s.Nodes[slices.IndexFunc(s.Nodes, func(node cluster.Node) bool { return node.Name == target.Node })]
}

func (s *site) shell(ctx context.Context, target schedule.Target, script string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return s.node(target).Run(ctx, nil, script)
}

func (s *site) act(ctx context.Context, target schedule.Target, args ...string) (string, error) {
	return s.shell(ctx, target, "actor "+strings.Join(args, " "))
}

// run runs a program beside the API server.
func (s *site) run(ctx context.Context, input, program string, args ...string) error {
	cmd := s.Command(ctx, program, args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", filepath.Base(program), args[0], err, output)
	}
	return nil
}

func list[Item any](ctx context.Context, s *site, resource string) ([]Item, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	body, err := witness.Get(ctx, s.api, s.Config.Host+resource)
	if err != nil {
		return nil, err
	}
	var found struct{ Items []Item }
	err = json.Unmarshal([]byte(body), &found)
	return found.Items, err
}

// Status asks the plugin, and reads the history.
func (s *site) Status(ctx context.Context) (gaps []checker.Gap, _ error) {
	trouble := s.run(ctx, "", s.plugin, "status", "--request-timeout=5s")
	incidents, err := list[struct {
		Status struct {
			Reason    string
			Intervals []witness.Gap
		}
	}](ctx, s, "/apis/sightline.dev/v1alpha1/coveragegaps")
	for _, incident := range incidents {
		for _, interval := range incident.Status.Intervals {
			interval.Reason = incident.Status.Reason
			gaps = append(gaps, interval.Split()...)
		}
	}
	return gaps, errors.Join(trouble, err)
}

func (s *site) Pause(ctx context.Context, paused bool) error {
	if !paused {
		// A node's clock is set in whole seconds, and would date its next operations before their episode.
		instant.Sleep(ctx, 1500*time.Millisecond)
	}
	for _, subject := range s.subjects {
		if err := schedule.Actor(s.act).Pause(paused)(ctx, subject); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) Accounts(ctx context.Context) (accounts []checker.Account, _ error) {
	agents, err := list[struct {
		Spec   struct{ NodeName string }
		Status struct {
			PodIP             string
			ContainerStatuses []struct{ ContainerID string }
		}
	}](ctx, s, "/api/v1/namespaces/"+home+"/pods?labelSelector=app.kubernetes.io/component=agent")
	if err != nil {
		return nil, err
	}
	for _, agent := range agents {
		if agent.Status.PodIP == "" {
			return nil, fmt.Errorf("the agent of %s has no address", agent.Spec.NodeName)
		}
		account, err := s.receiver.Account(ctx, s.web, agent.Spec.NodeName, net.JoinHostPort(agent.Status.PodIP, "9464"))
		if err != nil {
			return nil, err
		}
		account.Run = fmt.Sprint(agent.Status.ContainerStatuses)
		accounts = append(accounts, account)
	}
	return accounts, nil
}

func (s *site) Collect(ctx context.Context) (all []checker.Operation, _ []checker.Finding, _ error) {
	for _, subject := range s.subjects {
		name := subject.Subject
		record, err := s.shell(ctx, subject, fmt.Sprintf("tail -c +%d %s", s.read[name]+1, path.Join(witness.Folder, name, witness.Record)))
		if err != nil {
			return nil, nil, err
		}
		operations, err := witness.Operations(record)
		if err != nil {
			return nil, nil, err
		}
		all, s.read[name] = append(all, operations...), s.read[name]+len(record)
	}
	return all, s.receiver.Take(), nil
}
