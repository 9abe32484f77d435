//go:build kernel

package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	reported "github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/standalone"
)

// changed waits for the record of a change.
func (h *lone) changed(change reported.Change, path string) (found reported.Record) {
	h.t.Helper()
	await(h.t, fmt.Sprint(change, " ", path), func() bool {
		for line := range strings.Lines(h.agent.stdout()) {
			if found = (reported.Record{}); strings.HasSuffix(line, "\n") {
				must(h.t, json.Unmarshal([]byte(line), &found))
			}
			if found.Kind == reported.KindIntegrity && found.Target == path && found.File.Change == change {
				return true
			}
		}
		return false
	})
	return found
}

func hasFileGap(s *standalone.Status, reason coverage.Reason) bool {
	return slices.ContainsFunc(s.Gaps, func(g v1alpha1.GapReport) bool {
		return g.Reason == reason && slices.Contains(g.Unobserved, coverage.Integrity)
	})
}

// testIntegrity marks the machine's file systems and describes all its processes, so it is for guests alone.
func testIntegrity(t *testing.T, m machine) {
	sum := func(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }
	h := &lone{t: t, machine: m, folder: newFolder(t)}
	mount(t, "bpf", h.mkdir("bpf"), "bpf", 0, "")
	h.mkdir("policies")
	h.write("machine-id", hostMachineID+"\n")
	config, late := h.write("etc/config", "one\n"), h.path("late")
	// The agent's own folder is watched too: what it writes there is no finding.
	h.flags = []string{"--integrity", h.path("etc"), "--integrity", late, "--integrity", h.mkdir("state")}
	covered := func(s *standalone.Status) bool { return stateOf(s, coverage.Integrity) == coverage.Covered }
	run := func(args ...string) uint32 {
		command := exec.CommandContext(t.Context(), m.kit.busybox(), args...)
		must(t, command.Run())
		return uint32(command.Process.Pid)
	}

	h.start()
	h.await("the first scan", func(s *standalone.Status) bool {
		return stateOf(s, coverage.Integrity) == coverage.Degraded && hasFileGap(s, coverage.FolderMissing)
	})
	maker := run("mkdir", late)
	equal(t, "who made the folder", h.changed(reported.Created, late).Process.PID, maker)
	h.await("coverage", covered)

	// Each process has ended before the agent can hear of it.
	hidden, script := h.path("late/.hidden"), "echo two >"+config+"; exec "+dash+" -c :"
	must(t, h.agent.Process.Signal(syscall.SIGSTOP))
	writer, changer, toucher := run("sh", "-c", script), run("chmod", "4755", config), run("touch", hidden)
	must(t, h.agent.Process.Signal(syscall.SIGCONT))

	written, mode := h.changed(reported.Modified, config), h.changed(reported.ModeChanged, config)
	equal(t, "the write", []string{written.File.Before, written.File.After, written.File.EarlierProgram}, []string{sum("one\n"), sum("two\n"), m.kit.busybox()})
	equal(t, "the writer", written.Process.PID, writer)
	equal(t, "the mode", []string{mode.File.ModeBefore, mode.File.ModeAfter, string(mode.Severity)}, []string{"0755", "4755", "High"})
	equal(t, "who changed it", mode.Process.PID, changer)
	equal(t, "its command", append([]string{mode.Process.Path}, mode.Process.Args...), []string{m.kit.busybox(), m.kit.busybox(), "chmod", "4755", config})
	equal(t, "its parent", mode.Process.Parents[0].PID, uint32(os.Getpid()))
	equal(t, "who made the hidden file", h.changed(reported.Created, hidden).Process.PID, toucher)

	moved := h.path("etc/moved")
	mover := run("mv", hidden, moved)
	renamed := h.changed(reported.Renamed, moved)
	equal(t, "the rename", fmt.Sprint(renamed.File.From, renamed.Process.PID), fmt.Sprint(hidden, mover))
	remover := run("rm", moved)
	equal(t, "who removed it", h.changed(reported.Removed, moved).Process.PID, remover)
	if said := h.agent.stdout(); strings.Contains(said, `"target":"`+h.path("state")+`/status`) {
		t.Errorf("the agent's own changes are findings:\n%s", said)
	}

	off := h.write("state/off", "")
	h.await("the switch", func(s *standalone.Status) bool { return hasFileGap(s, coverage.SwitchedOff) })
	unseen := h.write("etc/while-off", "")
	must(t, os.Remove(off))
	equal(t, "the file that was made meanwhile", h.changed(reported.Created, unseen).File.After, sum(""))

	must(t, h.agent.Process.Signal(syscall.SIGTERM))
	equal(t, "exit status", h.agent.wait().status, 0)
	h.write("etc/config", "three\n")
	h.start()
	missed := h.changed(reported.Modified, config)
	equal(t, "the change with no agent", []string{missed.File.Before, missed.File.After, missed.File.FoundBy}, []string{sum("two\n"), sum("three\n"), "scan"})
	h.await("the gap of the downtime", func(s *standalone.Status) bool { return covered(s) && hasFileGap(s, coverage.AgentDown) })
	must(t, h.agent.Process.Signal(syscall.SIGTERM))
	equal(t, "exit status", h.agent.wait().status, 0)
	equal(t, "exit status of uninstall", h.command("uninstall").execute().status, 0)
}

// testLineage has each kernel's verifier see the programs that describe processes. It is for guests alone.
func testLineage(t *testing.T, m machine) {
	older := exec.CommandContext(t.Context(), dash, "-c", "read -r line; exit 0")
	input, err := older.StdinPipe()
	must(t, err)
	must(t, older.Start())
	lineage, err := bpf.OpenLineage()
	must(t, err)
	defer lineage.Close()
	input.Close()
	must(t, older.Wait())
	life, err := lineage.Find(uint32(older.Process.Pid))
	must(t, err)
	equal(t, "a process that is older than the record", life.Comm, "dash")

	shell := exec.CommandContext(t.Context(), dash, "-c", ": & echo $!; wait", strings.Repeat("long", 500))
	shell.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	output, err := shell.Output()
	must(t, err)
	var subshell uint32
	_, err = fmt.Sscan(string(output), &subshell)
	must(t, err)
	life, err = lineage.Find(subshell)
	must(t, err)
	equal(t, "a child that called no exec", fmt.Sprint(life.Comm, life.UID, life.Args[:3], life.ArgsCut), fmt.Sprint("dash", nobody, shell.Args[:3], true))
	equal(t, "its parents", []uint32{life.Parents[0].PID, life.Parents[1].PID}, []uint32{uint32(shell.Process.Pid), uint32(os.Getpid())})
	if m.name != guestLockdown {
		equal(t, "its program", life.Program, dash)
	}
}
