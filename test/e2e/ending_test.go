//go:build kernel

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// daemon leaves a process that hammers in a session of its own.
type daemon struct{ Hammer hammer }

func (d daemon) perform() error {
	_, w, err := startChild(&syscall.SysProcAttr{Setsid: true})
	if err != nil {
		return err
	}
	var op operation = d.Hammer
	return w.requests.Encode(&op)
}

// hammer keeps trying operations, for longer than any test waits. It logs the first refusal of each,
// and any success.
type hammer struct {
	Ops []operation
	Log string
}

func (h hammer) perform() error {
	log, err := os.OpenFile(h.Log, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	for _, op := range h.Ops {
		go func() {
			err := op.perform()
			if errors.Is(err, syscall.EPERM) {
				fmt.Fprintln(log, "refused")
			}
			for err != nil {
				err = op.perform()
			}
			fmt.Fprintf(log, "%T succeeded\n", op)
		}()
	}
	time.Sleep(3 * patience)
	return nil
}

// testEnding ends a run in each way, while a grandchild of it keeps trying what is denied.
func testEnding(t *testing.T, m machine) {
	for _, tc := range []struct {
		name string
		end  func(liveRun)
	}{
		{"command-exits", func(s liveRun) {
			r := s.finish()
			equal(s.t, "exit status", r.status, 0)
			contains(s.t, "standard error", r.stderr, "killed the processes")
		}},
		{"run-is-killed", func(s liveRun) { s.kill(s.Process.Pid) }},
		{"its-group-is-killed", func(s liveRun) { s.kill(-s.Process.Pid) }},
		{"its-guardian-is-killed-first", func(s liveRun) {
			first := s.helper("sl-guardian")
			if first == 0 {
				s.t.Fatal("there is no guardian")
			}
			must(s.t, unix.Kill(first, unix.SIGKILL))
			await(s.t, "a new guardian to hold the links", func() bool {
				next := s.helper("sl-guardian")
				return next != 0 && next != first && len(linksOf(s.t, next)) > 0
			})
			s.kill(s.Process.Pid)
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f, log := m.forbid(t), newFolder(t).file("log")
			refusals := strings.Repeat("refused\n", len(f.operations()))
			mounts := readFile(t, "/proc/self/mountinfo")

			s := m.run(t, f.policies(enforce)).drive()
			s.succeeds(daemon{hammer{f.operations(), log}})
			await(t, "each operation to be tried", func() bool { return len(readFile(t, log)) >= len(refusals) })
			links := linksOf(t, s.Process.Pid)
			if len(links) == 0 {
				t.Fatal("the run holds no link")
			}

			tc.end(s)
			await(t, "every process and cgroup to go", func() bool { return len(s.leftovers()) == 0 })
			await(t, "every link to go", func() bool {
				return !slices.ContainsFunc(links, func(id link.ID) bool { return linkExists(t, id) })
			})
			equal(t, "what the grandchild achieved", readFile(t, log), refusals)
			equal(t, "mounts", readFile(t, "/proc/self/mountinfo"), mounts)
		})
	}
}

// kill sends SIGKILL to the run or to its group, and waits for the run.
func (s liveRun) kill(pid int) {
	must(s.t, unix.Kill(pid, unix.SIGKILL))
	if err := s.Wait(); s.ProcessState == nil || s.ProcessState.Exited() {
		s.t.Fatalf("the run was not ended by the signal: %v", err)
	}
}

// helper returns the pid of one of the run's helpers, or 0 if it has none now.
func (inv *invocation) helper(role string) int {
	for member := range strings.FieldsSeq(readFile(inv.t, filepath.Join(string(inv.cgroup), "cgroup.procs"))) {
		argv, _ := os.ReadFile("/proc/" + member + "/cmdline") // the process may be gone by now
		if strings.HasPrefix(string(argv), role+"\x00") {
			pid, err := strconv.Atoi(member)
			must(inv.t, err)
			return pid
		}
	}
	return 0
}
