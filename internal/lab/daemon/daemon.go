// Package daemon starts and stops the lab's servers. All that it knows of one
// is in files, so one process may stop what another started.
package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Daemon is a server that runs in Dir, where it has NAME.pid and NAME.log.
type Daemon struct {
	Dir  string
	Name string
	// Detached lets it outlive the process that starts it.
	Detached bool
}

// Start runs argv in the background, and appends its output to the log.
func (d Daemon) Start(argv ...string) error {
	if d.Running() {
		return fmt.Errorf("start %s: it is running already", d.Name)
	}
	log, err := os.OpenFile(d.path(".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return fmt.Errorf("start %s: %w", d.Name, err)
	}
	defer log.Close()

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = d.Dir, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if !d.Detached {
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	}
	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, not the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := cmd.Start(); err != nil {
			started <- err
			return
		}
		err := d.record(cmd.Process.Pid)
		if err != nil {
			err = errors.Join(err, cmd.Process.Kill())
		}
		started <- err
		_ = cmd.Wait() // Await reports an early exit, with the log
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start %s: %w", d.Name, err)
	}
	return nil
}

// Running tells whether the process that Start made is alive.
func (d Daemon) Running() bool {
	_, alive := d.pid()
	return alive
}

// Signal sends one to the daemon, which must be running.
func (d Daemon) Signal(signal syscall.Signal) error {
	pid, alive := d.pid()
	if !alive {
		return fmt.Errorf("signal %s: it is not running", d.Name)
	}
	return unix.Kill(pid, signal)
}

// Stop kills the daemon, if it runs, and waits until it has let go of its ports.
func (d Daemon) Stop() error {
	pid, alive := d.pid()
	if !alive {
		return nil
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("stop %s: %w", d.Name, err)
	}
	defer unix.Close(pidfd)
	if err := unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("stop %s: %w", d.Name, err)
	}
	// A pidfd is readable once every thread has exited.
	for {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, -1)
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// Await calls ready until it succeeds. It gives up, with the end of the log,
// when the daemon exits or ctx ends.
func (d Daemon) Await(ctx context.Context, ready func(context.Context) error) error {
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		if !d.Running() {
			return fmt.Errorf("%s has exited:\n%s", d.Name, d.Tail(30))
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w: %w\n%s", d.Name, context.Cause(ctx), err, d.Tail(30))
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// Tail returns the last lines of the log, or why there are none.
func (d Daemon) Tail(count int) string {
	log, err := os.ReadFile(d.path(".log"))
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}

func (d Daemon) path(suffix string) string { return filepath.Join(d.Dir, d.Name+suffix) }

// record notes the start time beside the pid, which may come to name another process.
func (d Daemon) record(pid int) error {
	started, err := startTime(pid)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(d.path(".pid"), fmt.Appendln(nil, pid, started), 0o644)
}

func (d Daemon) pid() (pid int, alive bool) {
	content, err := os.ReadFile(d.path(".pid"))
	if err != nil {
		return 0, false
	}
	var recorded string
	if _, err := fmt.Sscan(string(content), &pid, &recorded); err != nil {
		return 0, false
	}
	started, err := startTime(pid)
	return pid, err == nil && started == recorded
}

// startTime returns field 22 of proc_pid_stat(5). A zombie counts as absent.
func startTime(pid int) (string, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "", err
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 20 || fields[0] == "Z" {
		return "", fs.ErrNotExist
	}
	return fields[19], nil
}
