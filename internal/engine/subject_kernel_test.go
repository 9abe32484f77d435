//go:build kernel

package engine

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/internal/canary"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/helper"
	"github.com/sightline-runtime/sightline/internal/lab"
	"github.com/sightline-runtime/sightline/internal/launch"
	"github.com/sightline-runtime/sightline/policy"
)

const (
	// backendsVariable lists the file backends that the kernel must run.
	backendsVariable = "SIGHTLINE_TEST_BACKENDS"
	// cgroupVariable is set in a copy of the test that has a cgroup, a network and mounts of its own.
	cgroupVariable = "SIGHTLINE_TEST_CGROUP"
	// toolVariable, with a tool's name after it, says where that is in a guest.
	toolVariable = "SIGHTLINE_TEST_TOOL_"
	trueProgram  = "/usr/bin/true"
)

func TestMain(m *testing.M) {
	helper.Serve(helper.Canary, canary.Main)
	helper.Serve(helper.Launcher, launch.CommandMain)
	if address := os.Getenv(sendVariable); address != "" {
		if err := sendOne(address); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func TestInGuests(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "engine.test")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-tags", "kernel", "-o", binary, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, kernel := range []string{"6.1", "6.12"} {
		t.Run(kernel, func(t *testing.T) {
			t.Parallel()
			guest := lab.Guest{
				Kernel: kernel, Files: map[string]string{"/engine.test": binary}, Programs: []string{trueProgram, tool(t, "dnsmasq")},
				Env: []string{backendsVariable + "=" + strings.Join(FileBackends(), ","), toolVariable + "dnsmasq=" + tool(t, "dnsmasq")},
			}
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
			defer cancel()
			var output strings.Builder
			status, err := guest.Run(ctx, &output, "/engine.test", "-test.v", "-test.run", "^(Test|Fuzz)Kernel")
			if err != nil || status != 0 || !strings.Contains(output.String(), "--- PASS: TestKernel") {
				t.Errorf("exit status %d, %v\n%s", status, err, &output)
			}
		})
	}
}

// asSubject runs body in a copy of this process, which can put rules on itself and on nothing else.
func asSubject(t *testing.T, body func(group cgroup.Group)) {
	t.Helper()
	if group := os.Getenv(cgroupVariable); group != "" {
		loopbackUp(t)
		body(cgroup.Group(group))
		return
	}

	own, err := cgroup.Own()
	must(t, err)
	group := own.Child(fmt.Sprint("sightline-test-", os.Getpid()))
	must(t, group.Create())
	defer func() { must(t, group.Remove(t.Context())) }()
	folder, err := os.Open(string(group))
	must(t, err)
	defer folder.Close()

	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run", "^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), cgroupVariable+"="+string(group))
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(folder.Fd()), Cloneflags: syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS}
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Errorf("%v\n%s", err, output)
	}
}

func loopbackUp(tb testing.TB) {
	tb.Helper()
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	must(tb, err)
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	must(tb, err)
	request.SetUint16(unix.IFF_UP)
	must(tb, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func tool(t *testing.T, name string) string {
	t.Helper()
	if path := os.Getenv(toolVariable + name); path != "" {
		return path
	}
	path, err := lab.Tool(name)
	must(t, err)
	return path
}

// rig has one set of programs judge this process, and collects their events, but not those of any others.
type rig struct {
	t       testing.TB
	subject *bpf.Subject
	reader  *bpf.Reader
	binding bpf.Binding

	mu     sync.Mutex
	events []bpf.Event
}

func newRig(tb testing.TB, group cgroup.Group, hooks bpf.Hooks, others ...bpf.Hooks) *rig {
	tb.Helper()
	kernel, err := bpf.Open(bpf.Options{})
	must(tb, err)
	tb.Cleanup(kernel.Close)
	for _, hooks := range append(others, hooks) {
		programs, err := kernel.Load(bpf.LoadOptions{Hooks: hooks})
		must(tb, err)
		tb.Cleanup(func() { must(tb, programs.Close()) })
		if hooks.PerCgroup() {
			var links bpf.Links
			_, err = programs.Attach(string(group), &links)
			must(tb, err)
			tb.Cleanup(links.Close)
		}
	}

	r := &rig{t: tb}
	id, err := group.ID()
	must(tb, err)
	r.subject, err = kernel.Arm(bpf.SubjectOptions{Cgroup: id, Canary: true})
	must(tb, err)
	tb.Cleanup(func() {
		_, err := kernel.Disarm(r.subject)
		must(tb, err)
	})

	r.reader, err = kernel.NewReader(hooks)
	must(tb, err)
	var reading sync.WaitGroup
	tb.Cleanup(reading.Wait)
	ctx := tb.Context()
	reading.Go(func() {
		_ = r.reader.Run(ctx, func(event bpf.Event, err error) { // take fails if this ends early
			if err != nil {
				tb.Error(err)
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, event)
		})
	})
	return r
}

func (r *rig) apply(policies policy.Set) {
	r.t.Helper()
	rules, err := compile(policies)
	must(r.t, err)
	r.binding++
	must(r.t, r.subject.Rebind(r.binding, rules))
}

// take returns the events of one stream since the last call.
func (r *rig) take(stream bpf.Stream) (events []bpf.Event) {
	r.t.Helper()
	must(r.t, r.reader.Drain(r.t.Context()))
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, event := range r.events {
		if event.Operation.Stream() == stream {
			events = append(events, event)
		}
	}
	r.events = nil
	return events
}
