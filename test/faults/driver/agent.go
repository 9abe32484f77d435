package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

const agentCgroup = "/sys/fs/cgroup/sightline.service"

// agent stands in for systemd, but restarts nothing by itself: an agent that dies of a fault that
// should not kill it stays dead, and the checker objects.
type agent struct {
	backend string
	runs    int
	process *os.Process
	ended   chan struct{}
}

// start runs the agent, through the given command if there is one.
func (a *agent) start(through ...string) error {
	cgroup, err := os.Open(agentCgroup)
	if err != nil {
		return err
	}
	defer cgroup.Close()
	through = append(through, "/usr/bin/sightline", "agent", "--standalone", "--backend", a.backend, "--sinks", sinks, "--learning-period=1s")
	cmd := exec.Command(through[0], through[1:]...)
	cmd.Env = append(os.Environ(), "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+receiving)
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the agent: %w", err)
	}
	ended := make(chan struct{})
	a.runs, a.process, a.ended = a.runs+1, cmd.Process, ended
	go func() {
		defer close(ended)
		fmt.Fprintln(os.Stderr, "driver: the agent has ended:", cmd.Wait())
	}()
	return nil
}

// stop signals the agent, if it still runs, and waits for its end.
func (a *agent) stop(signal syscall.Signal) error {
	if err := a.process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-a.ended
	return nil
}
