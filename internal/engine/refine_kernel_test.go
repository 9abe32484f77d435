//go:build kernel

package engine

import (
	"cmp"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/policy"
)

func TestKernelExcusesFiles(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		folder, err := filepath.EvalSymlinks(t.TempDir())
		must(t, err)
		program, err := os.ReadFile(trueProgram)
		must(t, err)
		rules := policy.Rules[policy.Path]{Deny: []policy.Path{{Form: policy.Below, Text: folder}}}
		for i, name := range []string{"lapsed", "live", "denied"} {
			must(t, os.WriteFile(folder+"/"+name, program, 0o700))
			if i < 2 {
				expires := time.Now().Add(time.Duration(i) * time.Hour)
				rules.Except = append(rules.Except, policy.Exception[policy.Path]{Values: []policy.Path{{Text: folder + "/" + name}}, Expires: expires})
			}
		}
		// The second policy has no exceptions, and the first's are bits 2 and 3.
		policies := policy.Set{{Mode: enforce, Open: rules, Exec: rules}, {Mode: monitor, Open: policy.Rules[policy.Path]{Deny: rules.Deny}, Exec: policy.Rules[policy.Path]{Deny: rules.Deny}}}
		compiled, err := compile(policies)
		must(t, err)

		for backend := range strings.SplitSeq(cmp.Or(os.Getenv(backendsVariable), string(bpf.Tracepoint)), ",") {
			t.Run(backend, func(t *testing.T) {
				r := newRig(t, group, bpf.Hooks(backend))
				r.apply(policies)
				for name, want := range map[string][]int{"lapsed": {0, 1}, "live": {1, 3}, "denied": {0, 1}} {
					file, refuse := folder+"/"+name, want[0] == 0 && backend != string(bpf.Tracepoint)
					check := func(stream bpf.Stream, err error) {
						events := r.take(stream)
						if errors.Is(err, syscall.EPERM) != refuse || len(events) != 1 || !slices.Equal(slices.Collect(events[0].Violated.All()), want) {
							t.Errorf("%s of %s: got %v and %+v, want bits %v", behaviorOf(stream), name, err, events, want)
						}
					}
					check(bpf.StreamOpen, openFile(file))
					check(bpf.StreamExec, runFile(file, "true"))
					if got := slices.Collect(lookUp(compiled.Open, file, "").All()); !slices.Equal(got, want) {
						t.Errorf("%s has bits %v in user space, want %v", name, got, want)
					}
				}
			})
		}
	})
}

func TestKernelLetsExceptionsLapseWithNoUpdate(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		s, listener := newSite(t, group, nil), listen(t, "127.0.1.1:22")
		peer, ssh := policy.Network{Prefix: netip.MustParsePrefix("127.0.1.2/32")}, policy.Protocol{Kind: policy.SSH}
		expires := time.Now().Add(6 * time.Second).Truncate(time.Second)
		s.apply(policy.Policy{
			Mode:     enforce,
			Network:  policy.Rules[policy.Network]{Deny: []policy.Network{peer}, Except: []policy.Exception[policy.Network]{{Name: "peer", Values: []policy.Network{peer}, Expires: expires}}},
			Protocol: policy.Rules[policy.Protocol]{DefaultDeny: true, Except: []policy.Exception[policy.Protocol]{{Name: "ssh", Values: []policy.Protocol{ssh}, Expires: expires}}},
		})
		client, server := pair(t, listener)
		trickle(t, client, server, []byte("SSH-2.0-test\r\n"), 5)
		for range 2 {
			if !reaches("127.0.1.2:80") {
				t.Error("an excused peer was refused")
			}
		}
		s.reports("hits", "WouldDeny protocol ssh ssh", "WouldDeny network 127.0.1.2:80 peer", "WouldDeny network 127.0.1.2:80 peer")

		time.Sleep(time.Until(expires) + moment)
		s.cannotReach("after the exception", "127.0.1.2:80", "")
		if crosses(t, client, server, moment) {
			t.Error("a connection outlived its exception")
		}
		s.hasGaps()
		s.finish()
	})
}

func TestKernelCountsRepeatsOnlyWhereAFilterSeesNoDifference(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		runtime.LockOSThread()
		s := newSite(t, group, nil)
		for filter, want := range map[string]struct {
			lastComm string
			batches  int
		}{"event.net.destPort == 80": {"first", 2}, "event.comm != 'first'": {"second", 4}, "event.time > timestamp(0)": {"second", 6}} {
			p, err := policy.Compile(&v1alpha1.RuntimePolicy{ObjectMeta: metav1.ObjectMeta{Name: "filtered"}, Spec: v1alpha1.RuntimePolicySpec{
				Behaviors:     []v1alpha1.Behavior{{Network: &v1alpha1.Rules{Deny: &v1alpha1.Rule{Values: []string{"*"}}}}},
				MonitorFilter: &v1alpha1.MonitorFilter{Expressions: []v1alpha1.NamedExpression{{Name: "filter", Expression: filter}}},
			}})
			must(t, err)
			s.apply(p)
			s.take()
			s.batches = 0
			for _, comm := range []string{"first", "second"} {
				must(t, os.WriteFile("/proc/thread-self/comm", []byte(comm), 0))
				s.engine.mu.Lock() // so that no poll parts the repeats
				for range 3 {
					reaches("127.0.1.1:80")
				}
				s.engine.mu.Unlock()
				s.reports(filter, slices.Repeat([]string{"WouldDeny network 127.0.1.1:80"}, 3)...)
			}
			if s.last.Process.Comm != want.lastComm || s.batches > want.batches+1 || s.batches < want.batches || s.last.Verdicts[0].Filter != p.Filter {
				t.Errorf("%s: the last of %d violations is by %q, want %+v", filter, s.batches, s.last.Process.Comm, want)
			}
		}
		s.finish()
	})
}
