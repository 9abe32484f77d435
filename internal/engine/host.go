package engine

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/container"
	"github.com/sightline-runtime/sightline/internal/workload"
)

// HostOptions describes the host: all that runs outside pods, but for this process. The caller adds
// rules and watches. If CgroupErr is set, a later call may do better, and its result is for Update.
//
// Call it before Run, since it may move this process to another cgroup. It needs the host's pid namespace.
func HostOptions(cgroups container.Hierarchy) SubjectOptions {
	opts := SubjectOptions{Name: workload.Host, Root: "/proc/1/root", Host: &bpf.Host{}}
	var namespace unix.Stat_t
	root, except, err := cgroups.Host()
	if err == nil {
		if err = unix.Stat("/proc/1/ns/mnt", &namespace); err != nil {
			err = fmt.Errorf("find the host's mount namespace, which takes CAP_SYS_PTRACE: %w", err)
		}
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) {
		err = coverage.CauseOf(err, coverage.PermissionDenied)
	}
	if opts.CgroupErr = err; err != nil {
		return opts
	}
	opts.Cgroup, opts.Mounts, opts.Host.Root = root, uint32(namespace.Ino), string(root)
	for _, group := range except {
		opts.Host.Holes = append(opts.Host.Holes, string(group))
	}
	return opts
}

// HostLimits adds to [Limits] those that only a host has. docs/hosts.md explains each.
func HostLimits(behavior coverage.Behavior, backend string) []string {
	limits := Limits(behavior, backend)
	if backend == "" {
		return limits
	}
	if behavior == coverage.Network || behavior == coverage.Protocol || behavior == coverage.Flow {
		limits = append(limits, "kernel-packet")
	}
	return append(limits, "pod-cgroup")
}
