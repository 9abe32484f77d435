package container

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/internal/rootfs"
)

// ErrEnded reports a cgroup with no process in it.
var ErrEnded = errors.New("its cgroup holds no process")

// Instance is a running container.
type Instance struct {
	Cgroup   cgroup.Group
	CgroupID uint64
	// Mounts is the inode number of its mount namespace.
	Mounts uint32
	// Started is when its oldest process was made.
	Started time.Time

	first  int
	root   *os.File
	events cgroup.Events
}

// Open looks at the oldest process in a container's cgroup. It needs the host's pid namespace.
func Open(group cgroup.Group) (*Instance, error) {
	instance, err := open(group)
	if err != nil && !group.Running() {
		return nil, ErrEnded
	}
	return instance, err
}

func open(group cgroup.Group) (_ *Instance, err error) {
	c := &Instance{Cgroup: group}
	if c.CgroupID, err = group.ID(); err != nil {
		return nil, err
	}
	pids, err := group.AllProcesses()
	if err != nil {
		return nil, err
	}
	var oldest status
	for _, pid := range pids {
		if s, err := readStatus(pid); err == nil && (c.first == 0 || s.started < oldest.started) {
			c.first, oldest = pid, s
		}
	}
	if c.first == 0 {
		return nil, fmt.Errorf("no process of cgroup %s shows in /proc: the agent needs the host's pid namespace", group)
	}

	var namespace unix.Stat_t
	if err := unix.Stat(procFile(c.first, "ns/mnt"), &namespace); err != nil {
		return nil, fmt.Errorf("find the container's mount namespace, which takes CAP_SYS_PTRACE: %w", err)
	}
	if c.root, err = os.OpenFile(procFile(c.first, "root"), unix.O_PATH|unix.O_DIRECTORY, 0); err != nil {
		return nil, fmt.Errorf("find the container's root: %w", err)
	}
	if c.events, err = group.OpenEvents(); err != nil {
		c.root.Close()
		return nil, err
	}
	c.Mounts, c.Started = uint32(namespace.Ino), time.Now().Add(oldest.started-host.Uptime())
	return c, nil
}

// Root is where the container's files are, until Close.
func (c *Instance) Root() rootfs.Root { return rootfs.Root(fmt.Sprint("/proc/self/fd/", c.root.Fd())) }

// Running is false only once the container's cgroup is known to have no process.
func (c *Instance) Running() bool { return c.events.Populated() || c.Cgroup.Running() }

// Close lets go of the container's root and cgroup.
func (c *Instance) Close() {
	c.root.Close()
	c.events.Close()
}

// Waiting reports whether the first process is still the runtime's. Runtimes fork it, and its
// first exec is of the entry point.
func (c *Instance) Waiting() bool {
	s, err := readStatus(c.first)
	return err == nil && !s.execed
}

// Mark tells the kernel of the processes that were there before the subject was armed. If the
// runtime is holding the container back, the first of them has its set-up left to finish.
func (c *Instance) Mark(subject *bpf.Subject, held bool) error {
	pids, listErr := c.Cgroup.AllProcesses()
	for _, pid := range pids {
		err := withPidfd(pid, func(pidfd int) error {
			if err := subject.MarkMember(pidfd); err != nil || !held || pid != c.first || !c.Waiting() {
				return err
			}
			// The runtime waits only so long. If the exec came first, nothing would take the mark off.
			if err := subject.MarkRuntime(pidfd); err != nil || c.Waiting() {
				return err
			}
			return subject.UnmarkRuntime(pidfd)
		})
		if err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return listErr
}

func withPidfd(pid int, use func(pidfd int) error) error {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.EINVAL) {
		return nil // it is being reaped
	} else if err != nil {
		return fmt.Errorf("open process %d: %w", pid, err)
	}
	defer unix.Close(pidfd)
	return use(pidfd)
}

func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

type status struct {
	started time.Duration // since boot
	execed  bool
}

func readStatus(pid int) (status, error) {
	stat, err := os.ReadFile(procFile(pid, "stat"))
	if err != nil {
		return status{}, err
	}
	return parseStatus(stat)
}

// parseStatus reads /proc/<pid>/stat. The process chooses its own name, so fields are counted from the last bracket.
func parseStatus(stat []byte) (status, error) {
	const (
		flagsField, startField = 6, 19
		forkedNoExec           = 0x40 // PF_FORKNOEXEC
		tick                   = 10 * time.Millisecond
	)
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startField {
		return status{}, fmt.Errorf("process status has only %d fields", len(fields))
	}
	flags, flagsErr := strconv.ParseUint(string(fields[flagsField]), 10, 32)
	ticks, ticksErr := strconv.ParseUint(string(fields[startField]), 10, 39) // 174 years
	return status{time.Duration(ticks) * tick, flags&forkedNoExec == 0}, errors.Join(flagsErr, ticksErr)
}
