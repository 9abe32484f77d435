//go:build kernel

package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/policy"
)

// TestKernelHost takes the test's own cgroup for a host's root, and moves about below it.
func TestKernelHost(t *testing.T) {
	asSubject(t, func(root cgroup.Group) {
		dir, err := filepath.EvalSymlinks(t.TempDir())
		must(t, err)
		secret, peer := filepath.Join(dir, "secret"), netip.MustParseAddrPort("127.0.0.1:9")
		must(t, os.WriteFile(secret, nil, 0o600))
		opens := policy.Policy{Name: "opens", Mode: monitor, Open: policy.Rules[policy.Path]{Deny: []policy.Path{{Form: policy.Exact, Text: secret}}}}
		sends := policy.Policy{Name: "sends", Mode: monitor, Network: policy.Rules[policy.Network]{Deny: []policy.Network{{Prefix: netip.PrefixFrom(peer.Addr(), 32), Port: peer.Port()}}}}
		refusals := sends
		refusals.Mode = enforce
		var mounts unix.Stat_t
		must(t, unix.Stat("/proc/self/ns/mnt", &mounts))

		var mu sync.Mutex
		counts := map[string]uint64{}
		ledger := coverage.New(coverage.Options{})
		e := New(Options{
			Ledger: ledger, Only: policy.Set{opens, sends},
			CanaryCgroup: func() (cgroup.Group, error) { return root.Child("canary"), nil },
			Deliver: func(v finding.Violation) bool {
				mu.Lock()
				defer mu.Unlock()
				counts[fmt.Sprint(v.Subject, " ", v.Behavior)] += v.Count
				return true
			},
		})
		pods := root.Child("kubepods")
		host := e.Add(SubjectOptions{
			Name: "host", Cgroup: root, Mounts: uint32(mounts.Ino), Host: &bpf.Host{Root: string(root), Holes: []string{string(pods)}},
			Root: "/", Rules: rootfs.Root("/").Arm(policy.Set{opens, refusals}),
		})
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { _ = e.Run(ctx) }) // the canary's cgroup goes with the test's
		defer running.Wait()
		defer cancel()
		// On a busy machine the first canary can time out.
		for deadline := time.Now().Add(patience); slices.ContainsFunc(ledger.Status(), func(s coverage.Status) bool { return s.State != coverage.Covered }); {
			if must(t, e.Round(ctx)); time.Now().After(deadline) {
				t.Fatalf("the host is not covered: %+v", ledger.Status())
			}
		}
		ledger.Start("host", time.Now())

		flushed := host
		enter := func(groups ...cgroup.Group) {
			for _, group := range groups {
				must(t, group.Create())
			}
			must(t, groups[len(groups)-1].Add(os.Getpid()))
		}
		reports := func(where string, want map[string]uint64) {
			t.Helper()
			must(t, e.Round(ctx))
			must(t, e.Flush(ctx, flushed))
			mu.Lock()
			defer mu.Unlock()
			if !maps.Equal(counts, want) {
				t.Errorf("%s: got %v, want %v", where, counts, want)
			}
			clear(counts)
		}
		act := func(where string, refusal error, want map[string]uint64) {
			t.Helper()
			for range 3 {
				_, err := os.ReadFile(secret)
				must(t, err)
				conn, err := net.ListenUDP("udp4", nil)
				must(t, err)
				if _, err := conn.WriteToUDPAddrPort([]byte{0}, peer); !errors.Is(err, refusal) {
					t.Errorf("%s: a datagram got %v, want %v", where, err, refusal)
				}
				conn.Close()
			}
			reports(where, want)
		}

		asHost := map[string]uint64{"host open": 3, "host network": 3}
		act("in the root", syscall.EPERM, asHost)
		enter(root.Child("services"), root.Child("services/kubepods"))
		act("in a cgroup that is only named like the pods'", syscall.EPERM, asHost)
		enter(pods, pods.Child("unselected"))
		act("in a pod that came later", nil, nil)
		enter(root)
		must(t, pods.Remove(ctx))
		enter(pods)
		act("in the pods' cgroup, made again", nil, nil)
		enter(root)

		selected := pods.Child("selected")
		must(t, selected.Create())
		pod := e.Add(SubjectOptions{Name: "pod", Cgroup: selected, Mounts: uint32(mounts.Ino), Root: "/", Rules: rootfs.Root("/").Arm(policy.Set{opens, sends})})
		e.Program(ctx, pod)
		flushed = pod
		runtime := exec.CommandContext(ctx, "/bin/sh", "-c", `echo; read line; : <"$0"; : <"$0"; exec /bin/sh -c ': <"$0"' "$0"`, secret)
		input, err := runtime.StdinPipe()
		must(t, err)
		output, err := runtime.StdoutPipe()
		must(t, errors.Join(err, runtime.Start()))
		_, err = output.Read(make([]byte, 1)) // its first exec is through, whose end would take the mark off
		must(t, err)
		must(t, errors.Join(selected.Add(runtime.Process.Pid), input.Close(), runtime.Wait()))
		reports("a runtime that enters from the host", map[string]uint64{"pod open": 1})

		enter(selected)
		act("in a selected pod", nil, map[string]uint64{"pod open": 3, "pod network": 3})
		must(t, e.Finish(ctx, host))
		act("in that pod, once there is no host", nil, map[string]uint64{"pod open": 3, "pod network": 3})
		for _, g := range ledger.Gaps() {
			if g.Cause.Reason == coverage.AttachFailed || g.Cause.Reason == coverage.UnobservedRoute {
				t.Errorf("got the gap %+v", g)
			}
		}
		enter(root)
	})
}
