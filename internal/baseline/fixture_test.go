package baseline

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
)

const read, write = finding.Read, finding.Write

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func equal[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func at(second int) time.Time { return time.Date(2026, 1, 2, 3, 4, second, 0, time.UTC) }

func did(behavior coverage.Behavior, target string) finding.Violation {
	return finding.Violation{Behavior: behavior, Target: target, Process: &finding.Process{}}
}

func open(file string, flags finding.OpenFlags) finding.Violation {
	v := did(coverage.Open, file)
	v.Flags = flags
	return v
}

func exec(file string, args ...string) finding.Violation {
	v := did(coverage.Exec, file)
	v.Process.Args = args
	return v
}

func reach(address, name string) finding.Violation {
	v := did(coverage.Network, address)
	v.Flow = finding.Flow{Peer: netip.MustParseAddrPort(address), Domain: name}
	return v
}

func reads(format string, count int) (all []finding.Violation) {
	for i := range count {
		all = append(all, open(fmt.Sprintf(format, i), read))
	}
	return all
}

func learn(operations ...finding.Violation) v1alpha1.Learned {
	l := NewLearner(LearnerOptions{})
	for _, v := range operations {
		l.See(v)
	}
	learned := Missed("", nil, at(0), at(9))
	learned.StartupSeen, learned.Content = true, l.Content()
	return learned
}

func completed(learned v1alpha1.Learned) *v1alpha1.Baseline {
	return New(v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectCommand, Command: []string{"make", "all"}}, v1alpha1.PhaseCompleted, learned)
}

func index(tb testing.TB, learned v1alpha1.Learned) *Index {
	tb.Helper()
	x, err := NewIndex(completed(learned))
	must(tb, err)
	return x
}

func places(c v1alpha1.BaselineContent) (all []string) {
	for _, entry := range c.Opens {
		all = append(all, fmt.Sprint(entry.Path+entry.Pattern, " ", entry.Flags))
	}
	return all
}

// seeded runs a property with some seeds, which are the names of the subtests.
func seeded(t *testing.T, property func(*testing.T, *rand.Rand)) {
	for seed := range uint64(16) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { property(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// randomOperations has crowded folders, varying names, sensitive paths and awkward bytes.
func randomOperations(r *rand.Rand, count int) (all []finding.Violation) {
	name := func() string {
		if r.IntN(3) > 0 {
			return fmt.Sprintf("f%d", r.IntN(90))
		}
		return pick(r, "shadow", ".env", "environ", ".ssh", "a*b", "a?", "<n>", "\xff\n\x1b", "tmp.abcdefghij", "tmp.ABCDEFGHIJ", "sedAb12Cd", "x-20260102.log", "77", "4321")
	}
	for range count {
		file := pick(r, "/etc", "/app", "/app", "/app", "/app/lib", "/tmp", "/tmp/go-build123456789", "/proc/77", "/proc", "/root", "/home/me", "/run/secrets") + "/" + name()
		if r.IntN(5) == 0 {
			file += "/" + name()
		}
		switch r.IntN(12) {
		case 0:
			all = append(all, exec(pick(r, file, "/bin/busybox", "memfd:x"), pick(r, "ls", "cat", "busybox"), pick(r, name(), "busybox")))
		case 1:
			all = append(all, reach(fmt.Sprintf(pick(r, "192.0.2.%d:%d", "[2001:db8::%d]:%d"), r.IntN(5), r.IntN(3)), pick(r, "", "a.example", "b.1", "?\xff")))
		case 2:
			all = append(all, did(pick(r, coverage.Syscall, coverage.Capability, coverage.Ingress, coverage.DNS), name()))
		default:
			all = append(all, open(file, pick(r, read, read, read, write, mkstemp, write|finding.Create|finding.Truncate)))
		}
	}
	return all
}
