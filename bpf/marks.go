package bpf

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
)

// MarkMember notes that the process behind a pidfd is in the subject, so that its leaving is
// noticed. The kernel does that itself for every process that starts, or execs, after [Kernel.Arm].
func (s *Subject) MarkMember(pidfd int) error { return s.mark("members", pidfd) }

// MarkRuntime exempts the process behind a pidfd from the rules for opens until its next exec in
// the container. It is for a runtime's process that was in the cgroup before the subject was armed.
func (s *Subject) MarkRuntime(pidfd int) error { return s.mark("runtimes", pidfd) }

// MarkLauncher keeps the syscalls and capabilities of the process behind a pidfd from being seen until its
// next exec. It is for one that has made just one exec since its fork, in a subject that has no Mounts.
func (s *Subject) MarkLauncher(pidfd int) error { return s.mark("launchers", pidfd) }

// UnmarkRuntime undoes MarkRuntime.
func (s *Subject) UnmarkRuntime(pidfd int) error {
	return remove(s.kernel.maps.Maps["runtimes"], int32(pidfd))
}

func (s *Subject) mark(name string, pidfd int) error {
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	// The key does not exist if the process has ended.
	if err := s.kernel.maps.Maps[name].Put(int32(pidfd), s.entry.Cgroup); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return fmt.Errorf("mark process in %s: %w", name, err)
	}
	return nil
}
