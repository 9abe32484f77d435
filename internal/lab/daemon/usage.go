package daemon

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a daemon has taken of the machine.
type Usage struct {
	// CPU is its user and system time since it started.
	CPU time.Duration
	// Peak is the most bytes that it has had resident since it was last asked.
	Peak uint64
}

// Usage fails unless the daemon runs.
func (d Daemon) Usage() (Usage, error) {
	pid, alive := d.pid()
	if !alive {
		return Usage{}, fmt.Errorf("%s has exited:\n%s", d.Name, d.Tail(30))
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, fmt.Errorf("measure %s: %w", d.Name, err)
	}
	stat, statErr := process.Stat()
	status, statusErr := process.NewStatus()
	const resetPeak = "5" // see proc_pid_clear_refs(5)
	if err := errors.Join(statErr, statusErr, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte(resetPeak), 0)); err != nil {
		return Usage{}, fmt.Errorf("measure %s: %w", d.Name, err)
	}
	return Usage{CPU: time.Duration(stat.CPUTime() * float64(time.Second)), Peak: status.VmHWM}, nil
}
