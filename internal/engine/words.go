package engine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/internal/abi"
	"github.com/sightline-runtime/sightline/internal/finding"
)

// These are by [bpf.Word], and never changed.
var (
	syscallNames = sync.OnceValue(func() []string {
		return slices.Concat(abi.SyscallTable(false, bpf.SyscallSlots/2), abi.SyscallTable(true, bpf.SyscallSlots/2))
	})
	capabilityNames = sync.OnceValue(func() []string { return abi.CapabilityTable(bpf.SyscallSlots) })
)

func nameOf(stream bpf.Stream, word bpf.Word) string {
	switch stream {
	case bpf.StreamSyscall:
		return syscallNames()[word]
	case bpf.StreamCapability:
		return capabilityNames()[word]
	default:
		protocol, port := word.Port()
		if protocol == unix.IPPROTO_TCP {
			return fmt.Sprint("tcp/", port)
		}
		return fmt.Sprint("udp/", port)
	}
}

// wordsOf is the inverse of nameOf. A syscall may have several words, or on this architecture none.
func wordsOf(stream bpf.Stream, names []string) (words []bpf.Word) {
	if stream == bpf.StreamIngress {
		protocols := map[string]uint8{"tcp": unix.IPPROTO_TCP, "udp": unix.IPPROTO_UDP}
		for _, name := range names {
			protocol, digits, _ := strings.Cut(name, "/")
			if port, err := strconv.ParseUint(digits, 10, 16); err == nil && protocols[protocol] != 0 {
				words = append(words, bpf.Port(protocols[protocol], uint16(port)))
			}
		}
		return words
	}
	names = slices.Sorted(slices.Values(names))
	for word := range bpf.Word(bpf.SyscallSlots) {
		if _, found := slices.BinarySearch(names, nameOf(stream, word)); found {
			words = append(words, word)
		}
	}
	return words
}

// showNotes delivers the syscalls and capabilities that the bitmap watches in force have yet to see.
func (b *books) showNotes(s *Subject, tally, last bpf.Tally) {
	if s.shown != s.inForce {
		s.shown, last = s.inForce, bpf.Tally{}
	}
	show := func(stream bpf.Stream, now, earlier bpf.Notes) {
		var verdicts []finding.Verdict
		for _, w := range s.inForce.watches.Watches {
			if w.Bitmap && w.Watcher != nil && w.Behavior == behaviorOf(stream) {
				verdicts = append(verdicts, finding.Verdict{Watcher: w.Watcher})
			}
		}
		for word := range now.Since(earlier) {
			s.fresh[stream].observed++
			b.pass(s, stream, violation{Violation: finding.Violation{
				Subject: s.name, Behavior: behaviorOf(stream), Target: nameOf(stream, word), Verdicts: verdicts,
				Count: 1, Time: time.Now(), Process: &finding.Process{},
			}})
		}
	}
	show(bpf.StreamSyscall, tally.Syscalls, last.Syscalls)
	show(bpf.StreamCapability, tally.Capabilities, last.Capabilities)
}
