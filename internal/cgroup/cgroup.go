// Package cgroup makes, kills and removes cgroups in the version 2 hierarchy, wherever it is mounted.
package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// ErrNotMounted reports that no mount shows this process's cgroup.
var ErrNotMounted = errors.New("no cgroup2 mount holds this process")

// Group is the folder of a cgroup.
type Group string

// Own returns the cgroup of this process.
func Own() (Group, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2"))
	if err != nil {
		return "", fmt.Errorf("read mounts: %w", err)
	}
	return locate(string(membership), mounts)
}

func locate(membership string, mounts []*mountinfo.Info) (Group, error) {
	for line := range strings.Lines(membership) {
		own, ok := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "0::")
		if !ok {
			continue
		}
		for _, mount := range slices.Backward(mounts) {
			below, ok := strings.CutPrefix(own+"/", strings.TrimSuffix(mount.Root, "/")+"/")
			if ok && !strings.HasPrefix(below, "../") {
				return Group(filepath.Join(mount.Mountpoint, below)), nil
			}
		}
	}
	return "", ErrNotMounted
}

// Child names a cgroup below this one.
func (g Group) Child(name string) Group { return Group(g.file(name)) }

func (g Group) file(name string) string { return filepath.Join(string(g), name) }

// Create makes the cgroup, unless it is there.
func (g Group) Create() error {
	if err := os.Mkdir(string(g), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("create cgroup: %w", err)
	}
	return nil
}

// ID returns the number by which BPF programs know the cgroup.
func (g Group) ID() (uint64, error) {
	var stat unix.Stat_t
	if err := unix.Stat(string(g), &stat); err != nil {
		return 0, fmt.Errorf("identify cgroup %s: %w", g, err)
	}
	return stat.Ino, nil
}

// Add moves a process into the cgroup.
func (g Group) Add(pid int) error { return g.write("cgroup.procs", strconv.Itoa(pid)) }

func (g Group) write(name, value string) error {
	file, err := os.OpenFile(g.file(name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}

// Children returns the cgroups that are directly below this one.
func (g Group) Children() ([]Group, error) {
	entries, err := os.ReadDir(string(g))
	var children []Group
	for _, entry := range entries {
		if entry.IsDir() {
			children = append(children, g.Child(entry.Name()))
		}
	}
	return children, err
}

// Processes returns the live processes in the cgroup itself. One in a pid namespace that this
// process cannot see into is 0.
func (g Group) Processes() (pids []int, _ error) {
	list, err := os.ReadFile(g.file("cgroup.procs"))
	for field := range strings.FieldsSeq(string(list)) {
		pid, _ := strconv.Atoi(field) // the kernel writes only numbers
		pids = append(pids, pid)
	}
	return pids, err
}

// AllProcesses is Processes for the cgroup and all that is below it. One that has gone holds nothing.
func (g Group) AllProcesses() ([]int, error) {
	pids, listErr := g.Processes()
	if errors.Is(listErr, unix.EOPNOTSUPP) {
		return nil, nil // it holds threads, whose processes a cgroup above it lists
	}
	children, err := g.Children()
	errs := slices.DeleteFunc([]error{listErr, err}, IsGone)
	for _, child := range children {
		below, err := child.AllProcesses()
		pids, errs = append(pids, below...), append(errs, err)
	}
	return pids, errors.Join(errs...)
}

// IsGone reports whether an error comes of a cgroup's having been removed.
func IsGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) }

// Running reports whether a live process may be in the cgroup or below it. One that cannot be read,
// as for want of a descriptor, is not known to be empty.
func (g Group) Running() bool {
	pids, err := g.AllProcesses()
	return len(pids) > 0 || err != nil
}

func (g Group) populated() (bool, error) {
	events, err := os.ReadFile(g.file("cgroup.events"))
	return strings.Contains(string(events), "populated 1"), err
}

// Kill kills every process in the cgroup and below it, and waits until they are gone.
func (g Group) Kill(ctx context.Context) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if populated, err := g.populated(); !populated {
			return err
		}
		if err := g.write("cgroup.kill", "1"); err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("wait for the processes of cgroup %s to die: %w", g, context.Cause(ctx))
		}
	}
}

// Remove kills what is in the cgroup, and removes it with all that is below it. One that is gone is no error.
func (g Group) Remove(ctx context.Context) error {
	err := g.Kill(ctx)
	if err == nil {
		err = g.removeEmpty()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (g Group) removeEmpty() error {
	children, err := g.Children()
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := child.removeEmpty(); err != nil {
			return err
		}
	}
	return os.Remove(string(g))
}
