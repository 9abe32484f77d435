package integrity

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/internal/fanotify"
	"github.com/sightline-runtime/sightline/internal/finding"
)

// actor is a process that had a part in a change. It is never changed.
type actor struct {
	*finding.Process
	// earlier is the program that it ran before an exec that may have come after the change.
	earlier string
	// unknown is why only its pid is known.
	unknown error
}

// lineage is the kernel's record of processes, or why there is none.
type lineage struct {
	*bpf.Lineage
	err error
}

func (l *lineage) find(pid uint32) (bpf.Life, error) {
	switch {
	case l == nil:
		return bpf.Life{}, errors.New("no record of ended processes is kept yet")
	case l.err != nil:
		return bpf.Life{}, fmt.Errorf("no record of ended processes is kept: %w", l.err)
	default:
		return l.Find(pid)
	}
}

// describe tells who had a pid at some time after an uptime. The kernel's record goes first: it is of
// one moment, where the files of /proc can each be of another program.
func (s *Sensor) describe(pid uint32, since time.Duration) *actor {
	if pid == 0 {
		return &actor{Process: &finding.Process{}, unknown: errors.New("it is outside the agent's pid namespace")}
	}
	life, err := s.lineage.Load().find(pid)
	if life.Program == "" {
		live := fanotify.Thread(pid).Process()
		if live.Path == "" {
			life, err = s.lineage.Load().find(pid) // it may have ended just now
		}
		if live.PID == pid && live.Comm != "" && (live.Path != "" || err != nil) {
			return &actor{Process: live}
		}
	}
	if err != nil {
		return &actor{Process: &finding.Process{PID: pid}, unknown: fmt.Errorf("it had ended, and %w", err)}
	}

	a := &actor{Process: &finding.Process{PID: pid, UID: life.UID, Comm: life.Comm, Path: life.Program, Args: life.Args, ArgsCut: life.ArgsCut}}
	for _, parent := range life.Parents {
		a.Parents = append(a.Parents, finding.Parent(parent))
	}
	if life.Began > since && life.Earlier != life.Program {
		a.earlier = life.Earlier
	}
	if uid, runs := currentUser(pid); runs {
		a.UID = uid
	}
	return a
}

// currentUser allows for a process that has changed its user since it began.
func currentUser(pid uint32) (uid uint32, runs bool) {
	process, err := procfs.NewProc(int(pid))
	if err != nil {
		return 0, false
	}
	status, err := process.NewStatus()
	return uint32(status.UIDs[0]), err == nil
}

// same tells the programs of one process apart, as far as they are known.
func (a *actor) same(other *actor) bool {
	return a.PID == other.PID && (a.Path == other.Path || a.Path == "" || other.Path == "")
}

func (a *actor) String() string {
	if a.Comm == "" {
		return "pid " + strconv.Itoa(int(a.PID))
	}
	return fmt.Sprintf("%s (pid %d)", a.Comm, a.PID)
}

// size is about how many bytes it holds.
func (a *actor) size() int {
	size := 512 + len(a.Path) + len(a.earlier)
	for _, arg := range a.Args {
		size += 16 + len(arg)
	}
	return size
}
