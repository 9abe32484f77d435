//go:build kernel

package engine

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/policy"
)

// checkVerdict compares what the kernel did with what the reference says, and reports whether that was a violation.
func checkVerdict(t *testing.T, policies policy.Set, want []int, events []bpf.Event, err error, canRefuse bool, target string) bool {
	t.Helper()
	refuse := canRefuse && slices.ContainsFunc(want, func(i int) bool { return policies[i].Enforces() })
	if errors.Is(err, syscall.EPERM) != refuse {
		t.Fatalf("%q: got %v, want refused to be %t, under %+v", target, err, refuse, policies)
	}
	if len(events) != min(len(want), 1) {
		t.Fatalf("%q: got events %+v, want violations of %v, under %+v", target, events, want, policies)
	}
	for _, event := range events {
		if got := slices.Collect(event.Violated.All()); !slices.Equal(got, want) || targetOf(event).text != target || event.Refused != refuse {
			t.Fatalf("%q: got %+v, want violations of %v, under %+v", target, event, want, policies)
		}
	}
	return len(want) > 0
}

// randomTree makes programs whose paths have names of every awkward length, and returns the paths.
func randomTree(t *testing.T, random *rand.Rand) (files []string) {
	t.Helper()
	root := t.TempDir()
	program, err := os.ReadFile(trueProgram)
	must(t, err)
	must(t, os.WriteFile(root+"/original", program, 0o700))

	names := []string{"a", "b", "ab", "..x", ".env", "sp ace", "new\nline", "\xff\x80", "..2026_01_02_03_04_05.123456789", "..2026_01_02_03_04_05."}
	for _, n := range []int{7, 8, 9, 15, 16, 17, 24, 25, 31, 32, 33, 39, 40, 64, 255} {
		names = append(names, strings.Repeat("n", n), strings.Repeat("n", n-1)+"x")
	}
	folders := []string{root}
	for len(files) < 60 {
		folder := pick(random, folders)
		for range pick(random, []int{0, 0, 1, 1, 2, 30, 70}) {
			folder = path.Join(folder, pick(random, names))
		}
		file := folder + "/" + pick(random, names)
		// A name may be taken already, and a path may be too long.
		if os.MkdirAll(folder, 0o700) == nil && os.Link(root+"/original", file) == nil {
			files, folders = append(files, file), append(folders, folder)
		}
	}
	return files
}

func openFile(file string) error {
	fd, err := syscall.Open(file, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err == nil {
		err = syscall.Close(fd)
	}
	return err
}

func runFile(file, invoked string) error {
	pid, err := syscall.ForkExec(file, []string{"/somewhere/" + invoked}, nil)
	if err != nil {
		return err
	}
	process, _ := os.FindProcess(pid)
	_, err = process.Wait()
	return err
}

func TestKernelAgreesOnPaths(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		for seed, backend := range strings.Split(cmp.Or(os.Getenv(backendsVariable), string(bpf.Tracepoint)), ",") {
			t.Run(fmt.Sprintf("%s/seed=%d", backend, seed), func(t *testing.T) {
				agreeOnPaths(t, group, bpf.Hooks(backend), rand.New(rand.NewPCG(1, uint64(seed))))
			})
		}
	})
}

func agreeOnPaths(t *testing.T, group cgroup.Group, hooks bpf.Hooks, random *rand.Rand) {
	t.Helper()
	files := randomTree(t, random)
	opened := append(slices.Clone(files), "/", path.Dir(files[0]), "/proc/1/status", fmt.Sprintf("/proc/%d/status", os.Getpid()), fmt.Sprint("/proc/", os.Getpid()))
	named := append(slices.Clone(files), "/proc/self/status", "/proc/1/status")
	applets := []string{"ls", "sleep", "longer-than-a-word"}
	r := newRig(t, group, hooks)
	defer r.apply(nil)

	outcomes := map[bool]int{}
	for range 30 {
		programs := []string{pick(random, files), pick(random, files), pick(random, files)}
		policies := randomPolicies(random, func(p *policy.Policy) {
			p.Open = randomRules(random, func() policy.Path { return randomPath(random, named) })
			p.Exec = randomRules(random, func() policy.Path {
				if random.IntN(2) == 0 {
					return policy.Path{Form: policy.Applet, Text: policy.Canonical(pick(random, programs), 0) + "/" + pick(random, applets)}
				}
				return randomPath(random, files)
			})
		})

		r.apply(policies)
		for _, file := range opened {
			target, err := policy.Canonical(file, os.Getpid()), openFile(file)
			outcomes[checkVerdict(t, policies, policies.Open(target), r.take(bpf.StreamOpen), err, hooks != bpf.Tracepoint, target)]++
		}

		for i := range policies {
			policies[i].Open = policy.Rules[policy.Path]{} // the programs load libraries
		}
		r.apply(policies)
		for _, file := range programs {
			target, invoked := policy.Canonical(file, 0), pick(random, applets)
			err := runFile(file, invoked)
			outcomes[checkVerdict(t, policies, policies.Exec(target, invoked), r.take(bpf.StreamExec), err, hooks != bpf.Tracepoint, target)]++
		}
	}
	if outcomes[true] < 200 || outcomes[false] < 200 {
		t.Errorf("%d operations violated a policy and %d did not: too few to tell", outcomes[true], outcomes[false])
	}
}
