//go:build kernel

package e2e

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

const (
	escape = "\x1b["
	// lastSignal ends printSignals. `run` passes signals on in order, so any duplicate comes before it.
	lastSignal  = unix.SIGWINCH
	signalsSent = 3
)

// printSignals prints the name of each signal that it gets.
func printSignals([]string) error {
	caught := make(chan os.Signal, 16)
	signal.Notify(caught, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGUSR1, lastSignal)
	for line := "ready"; ; {
		if _, err := fmt.Println(line); err != nil {
			return err
		}
		next := <-caught
		if next == lastSignal {
			return nil
		}
		line = next.String()
	}
}

// checkDeliveredOnce starts a run, and has send signal it a few times, since a duplicate can merge
// with its original.
func checkDeliveredOnce(inv *invocation, sent syscall.Signal, send func() error) {
	t := inv.t
	inv.start(inv.kit.tests(), roleSignals)
	want := "ready\n"
	arrived := func() bool { return len(inv.stdout()) >= len(want) }
	await(t, "the command to start", arrived)
	for range signalsSent {
		must(t, send())
		want += sent.String() + "\n"
		await(t, "the command to get the signal", arrived)
	}
	must(t, inv.Process.Signal(lastSignal))
	r := inv.wait()
	equal(t, "exit status", r.status, 0)
	equal(t, "what the command got", r.stdout, want)
}

func testSignals(t *testing.T, m machine) {
	policies := m.forbid(t).policies(enforce)
	for _, sent := range []syscall.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGUSR1} {
		t.Run(unix.SignalName(sent), func(t *testing.T) {
			inv := m.run(t, policies)
			checkDeliveredOnce(inv, sent, func() error { return inv.Process.Signal(sent) })
		})
	}

	t.Run("fatal-signal-leaves-a-report", func(t *testing.T) {
		s := m.run(t, policies).drive()
		must(t, s.Process.Signal(unix.SIGTERM))
		r := s.wait()
		equal(t, "exit status", r.status, 128+15)
		r.checkGaps(t)
	})
}

func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	keyboard, terminal, err := pty.Open()
	must(t, err)
	t.Cleanup(func() {
		keyboard.Close()
		terminal.Close()
	})
	return keyboard, terminal
}

// whileStopped returns a send that keeps a process stopped from the first signal until well after the last.
func whileStopped(t *testing.T, find func() int, send func() error) func() error {
	var pid, sent int
	return func() error {
		if sent++; sent == 1 {
			if pid = find(); pid == 0 {
				t.Fatal("there is no such process")
			}
			must(t, unix.Kill(pid, unix.SIGSTOP))
		}
		must(t, send())
		if sent < signalsSent {
			return nil
		}
		time.Sleep(700 * time.Millisecond)
		return unix.Kill(pid, unix.SIGCONT)
	}
}

func testTerminal(t *testing.T, m machine) {
	f := m.forbid(t)

	// A busy machine can keep either process waiting, as stopping it does here.
	for name, slow := range map[string]func(*invocation) int{
		"ctrl-c":              nil,
		"ctrl-c-slow-run":     func(inv *invocation) int { return inv.Process.Pid },
		"ctrl-c-slow-witness": func(inv *invocation) int { return inv.helper("sl-witness") },
	} {
		t.Run(name, func(t *testing.T) {
			keyboard, terminal := openTerminal(t)
			inv := m.run(t, f.policies(enforce))
			inv.Stdin, inv.SysProcAttr.Setctty = terminal, true
			send := func() error {
				_, err := keyboard.WriteString("\x03")
				return err
			}
			if slow != nil {
				send = whileStopped(t, func() int { return slow(inv) }, send)
			}
			checkDeliveredOnce(inv, unix.SIGINT, send)
		})
	}

	t.Run("input-and-colour", func(t *testing.T) {
		keyboard, terminal := openTerminal(t)
		inv := m.run(t, f.policies(enforce))
		inv.Stdin, inv.Stderr, inv.SysProcAttr.Setctty, inv.Env = terminal, terminal, true, []string{"TERM=xterm"}
		_, err := keyboard.WriteString("typed\n")
		must(t, err)
		r := inv.execute(dash, "-c", `read -r line </dev/tty; echo "$line"; ! true <"$0"`, f.open.Path)
		equal(t, "exit status", r.status, 0)
		equal(t, "standard output", r.stdout, "typed\n")

		must(t, terminal.Close())
		screen, _ := io.ReadAll(keyboard) // it ends with EIO
		for _, word := range []string{denied, covered} {
			if !regexp.MustCompile(regexp.QuoteMeta(escape) + `[\d;]+m` + word).Match(screen) {
				t.Errorf("%s is not coloured on a terminal: %q", word, screen)
			}
		}
	})
}
