// Command driver plays episodes of faults against a standalone agent, in one of the lab's guests.
// Among the agent's log it prints a line of JSON for each episode, with its part of the history.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/test/faults/checker"
	"github.com/sightline-runtime/sightline/test/faults/schedule"
	"github.com/sightline-runtime/sightline/test/faults/witness"
)

const (
	node      = "guest"
	state     = "/var/lib/sightline"
	policies  = "/etc/sightline/policies"
	sinks     = "/etc/sightline/sinks.yaml"
	receiving = "127.0.0.1:8080"
	metrics   = "127.0.0.1:9464"
	patience  = 2 * time.Minute
)

func main() {
	plan := schedule.Options{Targets: []schedule.Target{{Node: node, Subject: witness.Host}}}
	backend := flag.String("backend", "", "the one for opens and execs")
	flag.Uint64Var(&plan.Seed, "seed", 0, "of the schedule")
	flag.StringVar(&plan.Script, "script", "", "the episodes that come first")
	flag.IntVar(&plan.Drawn, "drawn", 0, "how many more to draw")
	flag.Parse()
	if err := run(context.Background(), plan, *backend); err != nil {
		fmt.Fprintln(os.Stderr, "driver:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, plan schedule.Options, backend string) error {
	// The actor refuses to run outside a guest, and so keeps the rest from doing so.
	if _, err := act(ctx, schedule.Target{}, "thaw", witness.Host, "0"); err != nil {
		return err
	}
	files := "enforce"
	if backend == "tracepoint" {
		files = "monitor"
	}
	if err := prepare(files); err != nil {
		return err
	}
	r := &rig{receiver: witness.NewReceiver(), agent: &agent{backend: backend}}
	listener, err := net.Listen("tcp4", receiving)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: r.receiver, ReadHeaderTimeout: patience}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // if it fails, findings go missing

	plan.Kinds = r.kinds()
	episodes, err := schedule.Plan(plan)
	if err != nil {
		return err
	}
	if err := r.agent.start(); err != nil {
		return err
	}
	if err := awaitBaseline(ctx); err != nil {
		return err
	}
	workload := exec.CommandContext(ctx, "actor", "work", witness.Host, files)
	workload.Stderr = os.Stderr
	if err := workload.Start(); err != nil {
		return err
	}

	player := &schedule.Player{Rig: r, Interval: time.Second, Patience: patience, Record: func(part *checker.History) error {
		part.Nodes = map[string]string{witness.Host: node}
		return json.NewEncoder(os.Stdout).Encode(part)
	}}
	return player.Play(ctx, episodes)
}

// prepare does what installing Sightline and systemd would.
func prepare(files string) error {
	write := func(path, content string) error { return os.WriteFile(path, []byte(content), 0o644) }
	return errors.Join(
		os.MkdirAll(state, 0o700), unix.Mount("tmpfs", state, "tmpfs", 0, "size=16m"),
		unix.Mount("bpf", "/sys/fs/bpf", "bpf", 0, ""),
		write("/sys/fs/cgroup/cgroup.subtree_control", "+cpu +memory"), os.Mkdir(agentCgroup, 0o755),
		write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n"),
		os.MkdirAll(policies, 0o755), write(policies+"/faults.yaml", witness.Policies("{}", files)),
		write(sinks, fmt.Sprintf("sinks: [{type: http, name: %s, url: 'http://%s/findings'}]\n", checker.Receiver, receiving)),
	)
}

func act(ctx context.Context, _ schedule.Target, args ...string) (string, error) {
	output, err := exec.CommandContext(ctx, "actor", args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", args[0], err, output)
	}
	return string(output), nil
}
