package baseline

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
)

func TestNoLookupIgnoresAnArgument(t *testing.T) {
	long := strings.Repeat("x", 3*maxLineLen)
	learned := learn(
		exec("/usr/bin/curl", "curl", "--password=hunter2", "-o", "/tmp/tmp.abcdefghij"), exec("/usr/bin/curl", "curl", long+"a"),
		exec("/bin/busybox", "/bin/ls", "-l"), open("/etc/hosts", read), open(finding.Unresolved, read),
		did(coverage.Syscall, "rt_sigaction"), did(coverage.Capability, "NET_RAW"), did(coverage.Ingress, "tcp/8080"), did(coverage.DNS, "a.example"),
		reach("192.0.2.1:443", "a.example"),
	)
	if stored := fmt.Sprint(learned.Content); strings.Contains(stored, "hunter2") || strings.Contains(stored, long) {
		t.Errorf("it holds a secret, or too much: %s", stored)
	}
	x, one, two := index(t, learned), netip.MustParseAddr("::ffff:192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	for name, answers := range map[string][2]bool{
		"Ran":                 {x.Ran("/usr/bin/curl"), x.Ran("/usr/bin/wget")},
		"RanAs":               {x.RanAs("/bin/busybox", "ls"), x.RanAs("/bin/busybox", "nc")},
		"RanAs, one name":     {x.RanAs("/usr/bin/curl", "other"), x.RanAs("/usr/bin/wget", "curl")},
		"RanWith":             {x.RanWith("/usr/bin/curl", []string{"curl", "--password=new", "-o", "/tmp/tmp.0123456789"}), x.RanWith("/usr/bin/curl", []string{"curl"})},
		"RanWith, long":       {x.RanWith("/usr/bin/curl", []string{"curl", long + "a"}), x.RanWith("/usr/bin/curl", []string{"curl", long + "b"})},
		"Opened":              {x.Opened("/etc/hosts"), x.Opened(finding.Unresolved)},
		"OpenedWith":          {x.OpenedWith("/etc/hosts", read), x.OpenedWith("/etc/hosts", read|write)},
		"UsedSyscall":         {x.UsedSyscall("rt_sigaction"), x.UsedSyscall("ptrace")},
		"companions":          {x.UsedSyscall("rt_sigreturn"), x.UsedSyscall("futex")},
		"UsedCapability":      {x.UsedCapability("CAP_NET_RAW"), x.UsedCapability("SYS_ADMIN")},
		"Reached":             {x.Reached(one), x.Reached(two)},
		"ReachedPort":         {x.ReachedPort(one, 443), x.ReachedPort(one, 80)},
		"ReachedName":         {x.ReachedName("A.example."), x.ReachedName("")},
		"ReachedNamePort":     {x.ReachedNamePort("a.example", 443), x.ReachedNamePort("a.example", 80)},
		"Asked":               {x.Asked("A.EXAMPLE."), x.Asked("b.example")},
		"Accepted":            {x.Accepted("TCP", 8080), x.Accepted("udp", 8080)},
		"Knows, by name":      {x.Knows(reach("192.0.2.2:443", "a.example")), x.Knows(reach("192.0.2.2:443", ""))},
		"Knows, an applet":    {x.Knows(exec("/bin/busybox", "ls", "/")), x.Knows(exec("/bin/busybox", "nc"))},
		"Knows, by argument":  {x.Knows(exec("/bin/busybox", "/bin/busybox", "ls")), x.Knows(exec("/bin/busybox", "/bin/busybox", "nc"))},
		"Knows, no arguments": {x.Knows(exec("/usr/bin/curl")), x.Knows(exec("/bin/busybox"))},
		"Learned behaviors":   {x.Learned(coverage.Syscall), x.Learned(coverage.Link)},
	} {
		equal(t, name, answers, [2]bool{true, false})
	}
}

func TestCommandLinesBeyondTheBoundAreNotKnown(t *testing.T) {
	var seen []finding.Violation
	for i := range 2 * maxLines {
		seen = append(seen, exec("/bin/sh", "sh", "-c", fmt.Sprint("job ", i)))
	}
	learned := learn(seen...)
	equal(t, "what is kept", fmt.Sprint(len(learned.Content.Execs[0].Args), learned.Content.Execs[0].MoreArgs), fmt.Sprint(maxLines, true))
	equal(t, "a new one is known", index(t, learned).RanWith("/bin/sh", []string{"sh", "-c", "nc"}), false)
}

// staysInKernel is what the kernel does with Known, in the terms of the reference matcher.
func staysInKernel(known watch.Targets, v finding.Violation) bool {
	argv0 := base(append(v.Process.Args, "")[0])
	names := func(values ...policy.Path) bool {
		return len(policy.Set{{Exec: policy.Rules[policy.Path]{Deny: values}}}.Exec(v.Target, argv0)) > 0
	}
	matched, flags := false, v.Flags
	for _, p := range known.Paths {
		if names(p.Path) {
			matched, flags = true, flags&^p.Flags
		}
	}
	return matched && flags == 0 && !names(known.Except...) || slices.Contains(known.Words, v.Target) ||
		slices.ContainsFunc(known.Peers, func(n policy.Network) bool { return n.Matches(v.Flow.Peer) }) ||
		slices.ContainsFunc(known.Names, func(d policy.Domain) bool { return d.Matches(v.Target) })
}

func TestOnlyKnownOperationsStayInTheKernel(t *testing.T) {
	seeded(t, func(t *testing.T, r *rand.Rand) {
		x, stayed := index(t, learn(randomOperations(r, 600)...)), 0
		known := map[coverage.Behavior]watch.Targets{}
		for _, behavior := range Behaviors() {
			known[behavior] = x.Known(behavior)
		}
		for _, v := range randomOperations(r, 300) {
			if staysInKernel(known[v.Behavior], v) {
				if stayed++; !x.Knows(v) {
					t.Errorf("%s %q %v stays in the kernel", v.Behavior, v.Target, v.Flags.Names())
				}
			}
		}
		if stayed < 30 {
			t.Errorf("only %d stayed", stayed)
		}
	})
}

func TestDepartures(t *testing.T) {
	learned := learn(open("/etc/hosts", read))
	set := Departures(index(t, learned))
	equal(t, "behaviors", set.Behaviors(), []coverage.Behavior{coverage.Baseline, coverage.Exec, coverage.Network, coverage.Open, coverage.Syscall})
	equal(t, "the cause", set.Standing[coverage.Baseline], coverage.Cause{})
	_, known := set.Watches[1].Watcher.See(open("/etc/hosts", read))
	verdict, unseen := set.Watches[1].Watcher.See(open("/etc/hosts", write))
	equal(t, "verdicts", fmt.Sprintf("%t %t %s %s", known, unseen, verdict.Policy, verdict.Action), "false true baseline Reported")

	learned.NotLearned = []coverage.Behavior{coverage.Syscall}
	set = Departures(index(t, learned))
	equal(t, "with syscalls not learned", fmt.Sprint(set.Behaviors(), set.Standing[coverage.Baseline].Reason), "[baseline exec network open]BaselinePartial")

	_, err := NewIndex(New(v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectHost}, v1alpha1.PhaseLearning, learned))
	if err == nil || !strings.Contains(err.Error(), "still being learned") {
		t.Errorf("an index of what is being learned: %v", err)
	}
}

// library returns a baseline of 500 opens, of which 20 are patterns, and the paths of the others.
func library(tb testing.TB) (x *Index, entries []v1alpha1.BaselineOpen, files []string) {
	var seen []finding.Violation
	for i := range 480 {
		files = append(files, fmt.Sprintf("/usr/lib/python3.11/site-packages/package%d/module%d.py", i/20, i%20))
		seen = append(seen, open(files[i], read))
	}
	learned := learn(append(seen, reads("/proc/4321/file%d", 20)...)...)
	equal(tb, "entries", len(learned.Content.Opens), 500)
	return index(tb, learned), learned.Content.Opens, files
}

func TestALiteralLookupDoesNotAllocate(t *testing.T) {
	x, _, files := library(t)
	equal(t, "allocations", testing.AllocsPerRun(100, func() { x.OpenedWith(files[7], read) }), 0)
}

// BenchmarkLookup finds each path of a 500-entry baseline in turn: by the index, and by matching it
// against one entry after another until it is found. It fails unless the first is 100 times as fast.
func BenchmarkLookup(b *testing.B) {
	x, entries, files := library(b)
	measure := func(name string, find func(string) bool) (nanoseconds float64) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if !find(files[i%len(files)]) {
					b.Fatal("a path was not found")
				}
			}
			nanoseconds = float64(b.Elapsed()) / float64(b.N)
		})
		return nanoseconds
	}
	literal := measure("literal", func(file string) bool { return x.OpenedWith(file, read) })
	scan := measure("scan", func(file string) bool {
		return slices.ContainsFunc(entries, func(e v1alpha1.BaselineOpen) bool { return matches(e.Path+e.Pattern, file) })
	})
	measure("pattern", func(string) bool { return x.OpenedWith("/proc/99/file7", read) })
	if scan > 0 && literal*100 > scan {
		b.Errorf("a lookup takes %.0f ns, and a scan %.0f ns", literal, scan)
	}
}
