package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/test/faults/schedule"
	"github.com/sightline-runtime/sightline/test/faults/witness"
)

const cgroups = "/sys/fs/cgroup"

// process is a pid.
type process int

// find returns the process whose program and first arguments are the words.
func find(words ...string) (process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return 0, err
	}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		cmdline, _ := os.ReadFile(process(pid).file("cmdline")) // one that has ended is not the one
		program, args, _ := strings.Cut(string(cmdline), "\x00")
		if strings.HasPrefix(filepath.Base(program)+"\x00"+args, strings.Join(words, "\x00")) {
			return process(pid), nil
		}
	}
	return 0, schedule.ErrVoid
}

func (p process) file(name string) string { return filepath.Join("/proc", strconv.Itoa(int(p)), name) }

func (p process) cgroup() (string, error) {
	content, err := os.ReadFile(p.file("cgroup"))
	return filepath.Join(cgroups, strings.TrimSpace(strings.TrimPrefix(string(content), "0::"))), voided(err)
}

// voided tells a victim that has gone from a deed that has failed.
func voided(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENODEV) {
		return schedule.ErrVoid
	}
	return err
}

func withAgent(do func(process) error) error {
	agent, err := find("sightline", "agent", "--")
	if err != nil {
		return err
	}
	return voided(do(agent))
}

func signalAgent(signal unix.Signal) error {
	return withAgent(func(p process) error { return unix.Kill(int(p), signal) })
}

func kill() error   { return signalAgent(unix.SIGKILL) }
func freeze() error { return signalAgent(unix.SIGSTOP) }
func thaw() error   { return signalAgent(unix.SIGCONT) }

// limit writes to a file of the agent's cgroup.
func limit(file, value string) error {
	return withAgent(func(p process) error {
		cgroup, err := p.cgroup()
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(cgroup, file), []byte(value), 0)
	})
}

// exhaustMemory lowers the agent's limit until the kernel has killed it.
func exhaustMemory() error {
	return withAgent(func(p process) error {
		cgroup, err := p.cgroup()
		if err != nil {
			return err
		}
		file := filepath.Join(cgroup, "memory.max")
		before, err := os.ReadFile(file)
		if err == nil {
			err = os.WriteFile(file, []byte("4M"), 0)
		}
		if err != nil {
			return err
		}
		err = await("the kernel to kill the agent", func() bool {
			_, err := os.Stat(p.file("exe"))
			return err != nil
		})
		return errors.Join(err, mended(voided(os.WriteFile(file, before, 0))))
	})
}

// limitDescriptors lets the agent open as many as its hard limit allows, or no more at all.
func limitDescriptors(plenty bool) error {
	return withAgent(func(p process) error {
		var limit unix.Rlimit
		if err := unix.Prlimit(int(p), unix.RLIMIT_NOFILE, nil, &limit); err != nil {
			return err
		}
		if limit.Cur = 3; plenty {
			limit.Cur = limit.Max
		}
		return unix.Prlimit(int(p), unix.RLIMIT_NOFILE, &limit, nil)
	})
}

func canaryCgroup() (cgroup string, _ error) {
	err := withAgent(func(p process) (err error) {
		cgroup, err = p.cgroup()
		return err
	})
	return filepath.Join(cgroup, "sightline-canary"), err
}

func killCanary() error {
	cgroup, err := canaryCgroup()
	if err != nil {
		return err
	}
	return voided(os.WriteFile(filepath.Join(cgroup, "cgroup.kill"), []byte("1"), 0))
}

// cgroupID returns that of the subject's cgroup.
func (s subject) cgroupID() (uint64, error) {
	if s == witness.Host {
		return inode(cgroups)
	}
	worker, err := find("actor", "work", string(s), "")
	if err != nil {
		return 0, err
	}
	cgroup, err := worker.cgroup()
	if err != nil {
		return 0, err
	}
	return inode(cgroup)
}

func inode(path string) (uint64, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return stat.Ino, voided(err)
}

func execUnprivileged(argv []string) error {
	runtime.LockOSThread() // the bounding set belongs to the thread
	for _, capability := range []uintptr{unix.CAP_BPF, unix.CAP_PERFMON, unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return err
		}
	}
	return unix.Exec(argv[0], argv, os.Environ())
}
