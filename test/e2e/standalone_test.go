//go:build kernel

package e2e

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/standalone"
)

const (
	hostMachineID = "0123456789abcdef0123456789abcdef"
	hostRule      = `apiVersion: sightline.dev/v1alpha1
kind: DetectionRule
metadata: {name: unseen}
spec: {scope: Host, event: syscall, baseline: Required, severity: Low, condition: "!baseline.usedSyscall(event.syscall.name)"}
`
)

// lone is a machine with a standalone agent, which it outlives.
type lone struct {
	t *testing.T
	machine
	folder
	agent *invocation
}

func (h *lone) command(args ...string) *invocation {
	return h.sightline(h.t, slices.Concat([]string{"agent"}, args, []string{"--state-dir", h.path("state"), "--pin-dir", h.path("bpf/sightline")})...)
}

func (h *lone) start() {
	h.agent = h.command("--standalone", "--policy-dir", h.path("policies"), "--machine-id", h.path("machine-id"), "--learning-period=3s")
	began := time.Now()
	h.agent.start(h.flags...)
	h.await("the first round", func(s *standalone.Status) bool { return s.Proved.After(began) })
}

// await reads what `agent status` does, which is much slower to start. It allows for loading every
// source in an emulator that is short of CPU.
func (h *lone) await(what string, holds func(*standalone.Status) bool) *standalone.Status {
	h.t.Helper()
	for deadline := time.Now().Add(3 * patience); ; time.Sleep(200 * time.Millisecond) {
		status, err := standalone.ReadStatus(h.t.Context(), h.path("state"))
		if err == nil && holds(status) {
			return status
		}
		if time.Now().After(deadline) {
			must(h.t, err)
			status.WriteText(h.t.Output())
			h.t.Fatalf("waited in vain for %s", what)
		}
	}
}

// found waits for findings, and returns the counts of all so far by policy and target.
func (h *lone) found(generation, awaited string) (counts map[string]uint64) {
	h.t.Helper()
	await(h.t, "the finding "+awaited, func() bool {
		counts = map[string]uint64{}
		for line := range strings.Lines(h.agent.stdout()) {
			var r struct {
				HostGeneration, Pod, Policy, Target string
				Count                               uint64
			}
			if !strings.HasSuffix(line, "\n") {
				break
			}
			if must(h.t, json.Unmarshal([]byte(line), &r)); r.HostGeneration != generation || r.Pod != "" {
				h.t.Fatalf("a finding is not of generation %s: %s", generation, line)
			}
			counts[r.Policy+" "+r.Target] += r.Count
		}
		return counts[awaited] > 0
	})
	return counts
}

// judges makes a syscall that the baseline has, and then one that it does not.
func (h *lone) judges(generation string) {
	h.t.Helper()
	_, known := unix.Getsid(0)
	_, unseen := unix.Getpriority(unix.PRIO_PROCESS, 0)
	must(h.t, errors.Join(known, unseen))
	equal(h.t, "findings of a known syscall", h.found(generation, "unseen getpriority")["unseen getsid"], 0)
}

func refuses(path string) bool {
	_, err := os.ReadFile(path)
	return errors.Is(err, syscall.EPERM)
}

func stateOf(s *standalone.Status, behavior coverage.Behavior) (state coverage.State) {
	if i := slices.IndexFunc(s.Behaviors, func(b standalone.Behavior) bool { return b.Behavior == behavior }); i >= 0 {
		state = s.Behaviors[i].State
	}
	return state
}

// testStandalone covers the whole machine, so it is for guests alone.
func testStandalone(t *testing.T, m machine) {
	h := &lone{t: t, machine: m, folder: newFolder(t)}
	mount(t, "bpf", h.mkdir("bpf"), "bpf", 0, "")
	secret, later := h.file("secret"), h.file("later")
	h.write("policies/secret.yaml", enforce.policy("secret", opens.deny(secret), network.deny("127.0.0.2")).encode(t))
	h.write("policies/rule.yaml", hostRule)
	h.start()

	status := h.await("enforcement", func(s *standalone.Status) bool {
		return stateOf(s, coverage.Open) == coverage.Blind && s.Reason == coverage.IdentityPending && refuses(secret)
	})
	contains(t, "the cause", status.Message, h.path("machine-id"))
	checkOutsideHost(t, m, secret)
	equal(t, "findings without a generation", h.agent.stdout(), "")

	h.write("machine-id", hostMachineID+"\n")
	phases := map[v1alpha1.BaselinePhase]bool{}
	status = h.await("the baseline", func(s *standalone.Status) bool {
		if _, err := unix.Getsid(0); err != nil || s.Baseline == nil {
			return false
		}
		phases[s.Baseline.Phase] = true
		return s.Baseline.Phase == v1alpha1.PhaseCompleted && stateOf(s, coverage.Baseline) != coverage.Blind
	})
	generation, learned := status.Generation, readFile(t, status.Baseline.File)
	equal(t, "phases", phases, map[v1alpha1.BaselinePhase]bool{v1alpha1.PhaseLearning: true, v1alpha1.PhaseCompleted: true})
	contains(t, "the baseline", learned, v1alpha1.HostGenerationLabel, generation, "getsid", "status.json")
	if strings.Contains(learned, "baseline-") || strings.Contains(learned, "status.json.new") || strings.Contains(learned, "reason: AttachedLate") {
		t.Errorf("the baseline has what the agent did, or began too early:\n%s", learned)
	}
	h.judges(generation)
	equal(t, "findings of the kernel's own packets", h.found(generation, "secret "+secret)["secret 127.0.0.2:"+port], 0)

	h.write("policies/secret.yaml", "spec: [")
	h.write("policies/later.yaml", enforce.policy("later", opens.deny(later)).encode(t))
	status = h.await("the reload", func(s *standalone.Status) bool {
		return stateOf(s, "folder") == coverage.Degraded && len(s.Policies) == 2 && refuses(later) && stateOf(s, coverage.Open) == coverage.Covered
	})
	contains(t, "the problem", strings.Join(status.Problems, "\n"), "secret.yaml")
	shown := h.command("status").execute()
	equal(t, "exit status with a gap", shown.status, 1)
	contains(t, "the status", shown.stdout, generation, "Completed", "RuleError", "secret.yaml")
	if said := h.agent.stdout() + h.agent.stderr() + shown.stdout + learned; strings.Contains(said, hostMachineID) {
		t.Errorf("the machine-id got out:\n%s", said)
	}

	stored, err := os.Stat(status.Baseline.File)
	must(t, errors.Join(err, h.agent.Process.Kill()))
	_ = h.agent.Wait() // it says that it was killed
	equal(t, "refusals with no agent", refuses(secret) && refuses(later), true)
	equal(t, "exit status with no agent", h.command("status").execute().status, 2)

	h.start()
	status = h.await("the next agent", func(s *standalone.Status) bool { return stateOf(s, coverage.Syscall) == coverage.Covered })
	equal(t, "generation", status.Generation, generation)
	equal(t, "policies, one from the journal", status.Policies, []string{"later", "secret"})
	h.judges(generation)
	if !slices.ContainsFunc(status.Gaps, func(g v1alpha1.GapReport) bool {
		return g.Reason == coverage.AgentDown && slices.Contains(g.Unobserved, coverage.Open)
	}) || slices.ContainsFunc(status.Gaps, func(g v1alpha1.GapReport) bool {
		return g.Reason == coverage.AgentDown && slices.Contains(g.Unenforced, coverage.Open)
	}) {
		t.Errorf("want an AgentDown gap in observation alone: %+v", status.Gaps)
	}

	must(t, h.agent.Process.Signal(syscall.SIGTERM))
	equal(t, "exit status", h.agent.wait().status, 0)
	now, err := os.Stat(status.Baseline.File)
	must(t, err)
	equal(t, "the baseline is the file that it was", os.SameFile(stored, now) && readFile(t, status.Baseline.File) == learned, true)
	equal(t, "refusals after a stop", refuses(secret) && refuses(later), true)
	equal(t, "exit status of uninstall", h.command("uninstall").execute().status, 0)
	await(t, "the refusals to end", func() bool { return !refuses(secret) && !refuses(later) })
}

// checkOutsideHost has a pod, and the kernel itself, do what the host may not.
func checkOutsideHost(t *testing.T, m machine, secret string) {
	pods := cgroup.Group("/sys/fs/cgroup/kubepods.slice")
	must(t, pods.Create())
	dir, err := os.Open(string(pods))
	must(t, err)
	defer dir.Close()
	cat := exec.CommandContext(t.Context(), m.kit.busybox(), "cat", secret)
	cat.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(dir.Fd())}
	must(t, errors.Join(cat.Run(), pods.Remove(t.Context())))

	// The reset goes to an address that is denied.
	from, err := net.ResolveTCPAddr("tcp", "127.0.0.2:"+port)
	must(t, err)
	if _, err := (&net.Dialer{LocalAddr: from, Timeout: patience}).Dial("tcp", "127.0.0.1:1"); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a connection to a closed port got %v", err)
	}
}
