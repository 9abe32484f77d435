//go:build kernel

package e2e

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/internal/lab"
)

const (
	machineTimeout     = 20 * time.Minute
	guestKit       kit = "/opt/kit"
)

// machine is a kernel, and the way in which sightline is run on it.
type machine struct {
	name  string
	guest lab.Guest
	// backend must serve opens and execs. On the host it is whichever doctor picks.
	backend string
	// flags go to every run and doctor.
	flags []string
	kit   kit
	tools []string // those of its tests
}

type test struct {
	name string
	run  func(*testing.T, machine)
	// on names the machines that the test applies to. The default is all of them.
	on []string
	// tools are programs of `make tools` that a guest must have for it.
	tools []string
}

// onMachines starts a copy of the calling test on each machine, and repeats its results
// as subtests. In that copy, it runs the tests.
func onMachines(t *testing.T, tests []test) {
	here := os.Getenv(machineVariable)
	for _, m := range machines() {
		tests := slices.DeleteFunc(slices.Clone(tests), func(tc test) bool { return tc.on != nil && !slices.Contains(tc.on, m.name) })
		if len(tests) == 0 {
			continue
		}
		m.kit = kit(os.Getenv(kitVariable))
		for _, tc := range tests {
			m.tools = append(m.tools, tc.tools...)
		}
		switch here {
		case "":
			t.Run(m.name, m.visit)
		case m.name:
			t.Run(m.name, func(t *testing.T) {
				if m.name == host {
					m.backend = m.doctor(t).source(t, fileSource).Backend
				}
				for _, tc := range tests {
					t.Run(tc.name, func(t *testing.T) { tc.run(t, m) })
				}
			})
		}
	}
}

func (m machine) visit(t *testing.T) {
	if m.name != host {
		t.Parallel() // a guest keeps one of the host's CPUs busy
	}
	ctx, cancel := context.WithTimeout(t.Context(), machineTimeout)
	defer cancel()

	args := []string{roleIsolate, m.name, "-test.v=test2json", "-test.run=" + runPattern(t), "-test.timeout=" + (machineTimeout - time.Minute).String()}

	var output bytes.Buffer
	var err error
	if m.name == host {
		cmd := exec.CommandContext(ctx, m.kit.tests(), args...)
		cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, patience
		confine(t, cmd)
		err = cmd.Run()
	} else {
		err = m.boot(ctx, &output, args)
	}
	replay(t, &output, err)
}

// runPattern selects t in the copy, with what -run says of its subtests. If -run has alternatives of
// whole paths, the copy runs every subtest, and only those that match are shown.
func runPattern(t *testing.T) string {
	top, _, _ := strings.Cut(t.Name(), "/")
	pattern := "^" + regexp.QuoteMeta(top) + "$"
	run := flag.Lookup("test.run").Value.String()
	hasAlternatives := strings.Contains(regexp.MustCompile(`\([^)]*\)`).ReplaceAllString(run, ""), "|")
	if levels := strings.SplitN(run, "/", 3); len(levels) == 3 && !hasAlternatives {
		pattern += "//" + levels[2]
	}
	return pattern
}

func (m machine) boot(ctx context.Context, output io.Writer, args []string) error {
	guest := m.guest
	guest.Files = map[string]string{string(guestKit): string(m.kit)}
	guest.Programs = []string{dash}
	for _, name := range m.tools {
		program, err := lab.Tool(name)
		if err != nil {
			return err
		}
		guest.Programs, guest.Files["/usr/bin/"+name] = append(guest.Programs, program), program
	}
	guest.Env = []string{kitVariable + "=" + string(guestKit)}
	status, err := guest.Run(ctx, output, append([]string{guestKit.tests()}, args...)...)
	if err == nil && status != 0 {
		return fmt.Errorf("exit status %d", status)
	}
	return err
}

// isolate becomes the tests of one machine, with mounts and a network of their own. Its arguments
// are the machine's name and the test flags.
func isolate(args []string) error {
	runtime.LockOSThread() // namespaces belong to the thread, which must be the one that execs
	if err := unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("unshare: %w", err)
	}
	// The mounts are cut off from the machine's and then shared, so one that leaks from a run shows here.
	for _, propagation := range []uintptr{unix.MS_PRIVATE, unix.MS_SHARED} {
		if err := unix.Mount("", "/", "", propagation|unix.MS_REC, ""); err != nil {
			return fmt.Errorf("set mount propagation: %w", err)
		}
	}
	k := kit(os.Getenv(kitVariable))
	if err := errors.Join(setUpNetwork(k), os.Setenv(machineVariable, args[0])); err != nil {
		return err
	}

	// The tests must not inherit stray descriptors, a strict umask or signals that nohup ignores.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("close descriptors: %w", err)
	}
	unix.Umask(0o022)
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT)
	return syscall.Exec(k.tests(), append([]string{k.tests()}, args[1:]...), os.Environ())
}

// setUpNetwork gives a new network namespace loopback, a few IPv6 addresses on it, and ping sockets.
func setUpNetwork(k kit) error {
	commands := []string{"link set lo up"}
	for _, suffix := range []string{"1::1", "2::1", "3::1", "4::1", "4::2", "4::3", "4::4", "4::5", "4::6"} {
		commands = append(commands, "address add 2001:db8:"+suffix+"/128 dev lo")
	}
	for _, command := range commands {
		if out, err := exec.Command(k.busybox(), strings.Fields("ip "+command)...).CombinedOutput(); err != nil {
			return fmt.Errorf("ip %s: %w: %s", command, err, out)
		}
	}
	return os.WriteFile("/proc/sys/net/ipv4/ping_group_range", []byte("0 0"), 0) // this namespace's own
}
