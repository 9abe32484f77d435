//go:build kernel

// Package faults injects faults from outside the product, and has an independent checker judge what
// it then says. docs/reliability.md gives the method. These variables choose what is played:
//
//	SIGHTLINE_SEED      the seed of a failure, in the place of a new one
//	SIGHTLINE_FAULTS    named episodes, such as disk-full+agent-killed,none, in the place of drawn ones
//	SIGHTLINE_EPISODES  how many to draw in each place
//	SIGHTLINE_RECORDS   a folder that gets each history and log
package faults

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/internal/lab"
	"github.com/sightline-runtime/sightline/test/faults/checker"
	"github.com/sightline-runtime/sightline/test/faults/schedule"
)

const (
	moduleRoot = "../.."
	noBPFLSM   = "lsm=landlock,lockdown,yama"
	// shownObjections is how many of one episode are printed.
	shownObjections = 4
)

// place is a guest with a standalone agent.
type place struct{ backend, kernel, cmdline string }

func (p place) name() string { return p.backend + "-" + p.kernel }

// The short run is fixed: on each backend, overlaps that are hard to get right, and a few drawn episodes.
func TestFaults(t *testing.T) {
	programs := build(t, "./actor", "./driver", moduleRoot+"/cmd/sightline")
	for _, tc := range []struct {
		place
		plan schedule.Options
	}{
		{place{"lsm", "6.1", ""}, schedule.Options{Seed: 1, Script: "none,agent-killed+rules-removed,subject-link-detached,ring-full"}},
		{place{"fmod-ret", "6.1", noBPFLSM}, schedule.Options{Seed: 2, Script: "clock-forward+agent-killed,disk-full+subject-entry-removed+agent-killed", Drawn: 1}},
		{place{"tracepoint", "6.1", ""}, schedule.Options{Seed: 3, Script: "sink-down", Drawn: 2}},
	} {
		t.Run(tc.name(), func(t *testing.T) {
			t.Parallel()
			tc.play(t, programs, chosen(t, tc.plan))
		})
	}
}

// chosen returns the plan as the environment changes it.
func chosen(t *testing.T, plan schedule.Options) schedule.Options {
	number := func(variable string, otherwise uint64) uint64 {
		n, err := strconv.ParseUint(cmp.Or(os.Getenv(variable), strconv.FormatUint(otherwise, 10)), 10, 64)
		if err != nil {
			t.Fatalf("%s: %v", variable, err)
		}
		return n
	}
	if script := os.Getenv("SIGHTLINE_FAULTS"); script != "" {
		plan.Script, plan.Drawn = script, 0
	}
	plan.Seed, plan.Drawn = number("SIGHTLINE_SEED", plan.Seed), int(number("SIGHTLINE_EPISODES", uint64(plan.Drawn)))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("to play these faults again: SIGHTLINE_SEED=%d, with -run '%s'", plan.Seed, t.Name())
		}
	})
	return plan
}

// build returns a folder with static programs.
func build(t *testing.T, packages ...string) string {
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"build", "-trimpath", "-ldflags=-s -w", "-o", dir + "/"}, packages...)...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return dir
}

// play boots a guest whose clock counts instructions and skips idle time. So waiting costs nothing,
// and no time that the checker judges depends on the host's load.
func (p place) play(t *testing.T, programs string, plan schedule.Options) []checker.Outcome {
	guest := lab.Guest{
		Kernel: p.kernel, Cmdline: "mitigations=off no5lvl norandmaps init_on_alloc=0 " + p.cmdline, ICount: true,
		Files: map[string]string{"/usr/bin": programs}, Env: []string{"GOGC=400"},
	}
	// With timer slack, the idle threads of Go programs wake less often, which is slow under emulation.
	const drive = `echo 5000000 >/proc/self/timerslack_ns && exec driver "$@"`
	var output bytes.Buffer
	status, err := guest.Run(inTime(t), io.MultiWriter(&output, keep(t, p.name()+".log")), "sh", "-c", drive, "sh",
		"-backend", p.backend, "-seed", strconv.FormatUint(plan.Seed, 10), "-script", plan.Script, "-drawn", strconv.Itoa(plan.Drawn))

	h := &checker.History{Place: p.name(), Seed: plan.Seed}
	var log []string
	for line := range strings.Lines(output.String()) {
		var part checker.History
		if !strings.HasPrefix(line, "{") || !strings.HasSuffix(line, "\n") {
			log = append(log, line)
			continue
		}
		must(t, json.Unmarshal([]byte(line), &part))
		h.Began, h.Nodes = part.Began, part.Nodes
		h.Append(&part)
	}
	if err != nil || status != 0 {
		t.Errorf("the driver stopped after %d episodes: exit status %d, %v\n%s", len(h.Episodes), status, err, strings.Join(log[max(0, len(log)-20):], ""))
	}
	return judge(t, h)
}

// inTime ends early enough for a run that is too long to be judged as far as it has come.
func inTime(t *testing.T) context.Context {
	deadline, ok := t.Deadline()
	if !ok {
		return t.Context()
	}
	ctx, cancel := context.WithDeadline(t.Context(), deadline.Add(-time.Minute))
	t.Cleanup(cancel)
	return ctx
}

// judge fails the test for every objection.
func judge(t *testing.T, h *checker.History) []checker.Outcome {
	must(t, json.NewEncoder(keep(t, h.Place+".json")).Encode(h))
	outcomes, err := checker.Check(h)
	must(t, err)
	for i, o := range outcomes {
		if len(o.Objections) == 0 {
			continue
		}
		var text strings.Builder
		for _, objection := range o.Objections[:min(len(o.Objections), shownObjections)] {
			fmt.Fprintf(&text, "not %s: %s\n", objection.Property, objection.Text)
		}
		t.Errorf("seed %d, episode %d (%s) has %d objections:\n%s%s", h.Seed, i, o.Name(), len(o.Objections), &text, checker.Story(h, i))
	}
	return outcomes
}

// keep returns a file among the records, if those are wanted.
func keep(t *testing.T, name string) io.Writer {
	dir := os.Getenv("SIGHTLINE_RECORDS")
	if dir == "" {
		return io.Discard
	}
	must(t, os.MkdirAll(dir, 0o755))
	file, err := os.Create(filepath.Join(dir, name))
	must(t, err)
	t.Cleanup(func() { must(t, file.Close()) })
	return file
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
