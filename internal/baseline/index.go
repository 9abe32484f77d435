package baseline

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
)

// Index answers questions about a Completed baseline. It never changes.
type Index struct {
	set        *set
	notLearned []coverage.Behavior
	cause      coverage.Cause
	// The ports that each address and each name was reached on.
	addresses map[netip.Addr][]uint16
	names     map[string][]uint16

	mu    sync.Mutex
	known map[coverage.Behavior]watch.Targets // as far as they have been asked for
}

// NewIndex fails for a baseline that is not valid, or not Completed.
func NewIndex(b *v1alpha1.Baseline) (*Index, error) {
	if err := Check(b); err != nil {
		return nil, err
	}
	if b.Status.Phase != v1alpha1.PhaseCompleted {
		return nil, fmt.Errorf("baseline %s is still being learned", text.Safe(b.Name))
	}
	x := &Index{
		known: map[coverage.Behavior]watch.Targets{},
		set:   newSet(b.Status.Content), notLearned: slices.Clone(b.Status.NotLearned),
		addresses: map[netip.Addr][]uint16{}, names: map[string][]uint16{},
	}
	if shortfall := Shortfall(b); shortfall != "" {
		x.cause = coverage.Cause{Reason: coverage.BaselinePartial, Message: "baseline " + text.Safe(b.Name) + " is Partial: " + shortfall}
	}
	for p := range x.set.peers {
		x.addresses[p.address.Addr()] = append(x.addresses[p.address.Addr()], p.address.Port())
		if p.name != "" {
			x.names[p.name] = append(x.names[p.name], p.address.Port())
		}
	}
	for _, call := range b.Status.Content.Syscalls {
		for _, companion := range companions(call) {
			x.set.words[coverage.Syscall][companion] = true
		}
	}
	return x, nil
}

// companions returns the syscalls that a program which makes one call makes or not as its timing
// has it: when a signal comes, a lock is contended or the heap has grown.
func companions(call string) []string {
	switch call {
	case "rt_sigaction":
		return []string{"rt_sigreturn", "sigreturn", "restart_syscall"}
	case "mmap", "mmap2":
		return []string{"brk", "munmap", "mremap", "madvise"}
	case "clone", "clone3":
		return []string{"futex", "exit"}
	case "sched_getaffinity": // runtimes that schedule their own threads
		return []string{"futex", "sched_yield", "nanosleep"}
	case "sigaltstack": // and preempt them with signals
		return []string{"getpid", "tgkill"}
	case "epoll_ctl":
		return []string{"epoll_wait", "epoll_pwait"}
	default:
		return nil
	}
}

// Cause is zero for a Full baseline, and says why a Partial one is.
func (x *Index) Cause() coverage.Cause { return x.cause }

// Learned reports whether the baseline can tell anything about a behavior.
func (x *Index) Learned(behavior coverage.Behavior) bool {
	return slices.Contains(Behaviors(), behavior) && !slices.Contains(x.notLearned, behavior)
}

// Ran reports whether a program was run.
func (x *Index) Ran(file string) bool { return x.set.ran(file, func(program) bool { return true }) }

// RanAs is Ran, but tells the applets of a multi-call binary apart by what [policy.Invoked] gives.
func (x *Index) RanAs(file, invoked string) bool {
	applet := appletOf(file, invoked)
	return x.set.ran(file, func(p program) bool { return p[applet] != nil })
}

// RanWith reports whether a program was run with a command line, which includes argv[0]. Secrets and
// the varying parts of paths may differ.
func (x *Index) RanWith(file string, args []string) bool {
	if len(args) == 0 {
		return false
	}
	applet, line := appletOf(file, policy.Invoked(file, args)), commandLine(args)
	return x.set.ran(file, func(p program) bool { return p[applet] != nil && p[applet].lines[line] })
}

// Opened reports whether a path was opened in any way.
func (x *Index) Opened(file string) bool { return x.set.opened(file, 0) }

// OpenedWith reports whether a path was opened with each of some flags.
func (x *Index) OpenedWith(file string, flags finding.OpenFlags) bool {
	return x.set.opened(file, flags)
}

// UsedSyscall reports whether a syscall was made, or is a companion of one that was.
func (x *Index) UsedSyscall(name string) bool { return x.set.words[coverage.Syscall][name] }

// UsedCapability takes a name such as "NET_RAW" or "CAP_NET_RAW".
func (x *Index) UsedCapability(name string) bool {
	return x.set.words[coverage.Capability][strings.TrimPrefix(strings.ToUpper(name), "CAP_")]
}

// Reached reports whether an address was reached on any port.
func (x *Index) Reached(address netip.Addr) bool { return len(x.addresses[address.Unmap()]) > 0 }

// ReachedPort reports whether an address was reached on a port.
func (x *Index) ReachedPort(address netip.Addr, port uint16) bool {
	return slices.Contains(x.addresses[address.Unmap()], port)
}

// ReachedName reports whether an address that was given for a name was reached on any port.
func (x *Index) ReachedName(name string) bool { return len(x.names[domain(name)]) > 0 }

// ReachedNamePort reports whether an address that was given for a name was reached on a port.
func (x *Index) ReachedNamePort(name string, port uint16) bool {
	return slices.Contains(x.names[domain(name)], port)
}

// Asked reports whether a name was asked of DNS.
func (x *Index) Asked(name string) bool { return x.set.words[coverage.DNS][domain(name)] }

// domain returns a name as it is learned. DNS knows the case of ASCII letters only.
func domain(name string) string {
	if name != "." {
		name = strings.TrimSuffix(name, ".")
	}
	lower := []byte(name)
	for i, c := range lower {
		if isUpper(c) {
			lower[i] += 'a' - 'A'
		}
	}
	return text.Exact(string(lower))
}

// Accepted reports whether a peer started a flow to a port of the subject, over "tcp" or "udp".
func (x *Index) Accepted(protocol string, port uint16) bool {
	return x.set.words[coverage.Ingress][strings.ToLower(protocol)+"/"+strconv.Itoa(int(port))]
}

// Knows reports whether an operation is in the baseline. A program's arguments play no part, and a
// destination may be known by its address or by its name.
func (x *Index) Knows(v finding.Violation) bool {
	switch v.Behavior {
	case coverage.Open:
		return x.OpenedWith(v.Target, v.Flags)
	case coverage.Exec:
		return x.RanAs(v.Target, policy.Invoked(v.Target, v.Process.Args))
	case coverage.Network:
		return x.ReachedPort(v.Flow.Peer.Addr(), v.Flow.Peer.Port()) || x.ReachedNamePort(v.Flow.Domain, v.Flow.Peer.Port())
	default:
		return x.set.words[v.Behavior][text.Exact(v.Target)]
	}
}
