package engine

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/canary"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/supervisor"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
)

// check is an operation of the canary, and what must come of it.
type check struct {
	op      canary.Operation
	stream  bpf.Stream
	refused bool
}

// target is what the event of a check must have.
func (c check) target() string {
	if c.stream == bpf.StreamProtocol {
		return policy.QUIC
	}
	return c.op.Target()
}

func networkChecks() []check {
	four, six := netip.MustParseAddrPort("127.0.0.1:9"), netip.MustParseAddrPort("[::1]:9")
	var checks []check
	for _, op := range []canary.Operation{
		{Verb: canary.Connect, Peer: four},
		{Verb: canary.Connect, Peer: six},
		{Verb: canary.SendTo, Peer: netip.AddrPortFrom(four.Addr(), 7)},
		{Verb: canary.SendTo, Peer: netip.AddrPortFrom(six.Addr(), 7)},
		{Verb: canary.Send, Peer: netip.MustParseAddrPort("127.0.0.2:1")},
	} {
		checks = append(checks, check{op, bpf.StreamNetwork, true})
	}
	return checks
}

func protocolCheck() check {
	return check{canary.Operation{Verb: canary.Greet, Peer: netip.MustParseAddrPort("127.0.0.1:443")}, bpf.StreamProtocol, true}
}

func dnsCheck() check {
	resolver := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), bpf.CanaryDNSPort)
	return check{canary.Operation{Verb: canary.Resolve, Peer: resolver}, bpf.StreamDNS, false}
}

func ingressChecks() []check {
	local := netip.MustParseAddrPort("127.0.0.1:5301")
	return []check{
		{canary.Operation{Verb: canary.Accept, Peer: local}, bpf.StreamIngress, false},
		{canary.Operation{Verb: canary.Receive, Peer: local}, bpf.StreamIngress, false},
	}
}

func refusalChecks() []check {
	return []check{
		{canary.Operation{Verb: canary.Open, File: canary.Refused}, bpf.StreamOpen, true},
		{canary.Operation{Verb: canary.Exec, File: canary.Refused}, bpf.StreamExec, true},
	}
}

func (a *attachment) checks(nonce string) []check {
	run := canary.Operation{Verb: canary.Exec, File: canary.Watched, Argument: nonce}
	switch a.hooks {
	case bpf.Cgroup:
		if a.protocols != nil {
			return append(networkChecks(), protocolCheck())
		}
		return networkChecks()
	case bpf.DNS:
		return []check{dnsCheck()}
	case bpf.Syscalls:
		return []check{{canary.Operation{Verb: canary.Call}, bpf.StreamSyscall, false}}
	case bpf.Fexit, bpf.Capable:
		return []check{{canary.Operation{Verb: canary.Exercise}, bpf.StreamCapability, false}}
	case bpf.Linking:
		return []check{{canary.Operation{Verb: canary.Link}, bpf.StreamLink, false}}
	case bpf.Ingress:
		return ingressChecks()
	case bpf.Args:
		return []check{{run, bpf.StreamArgs, false}}
	case bpf.Tracepoint:
		return []check{{canary.Operation{Verb: canary.Open, File: canary.Watched}, bpf.StreamOpen, false}, {run, bpf.StreamExec, false}}
	default:
		return refusalChecks()
	}
}

// canaryPolicies are ordinary policies, so the canary goes through the same matcher as any subject.
func canaryPolicies() policy.Set {
	deny := func(file string) policy.Rules[policy.Path] {
		return policy.Rules[policy.Path]{Deny: []policy.Path{{Form: policy.Exact, Text: file}}}
	}
	refuse := policy.Policy{Name: "refuse", Mode: v1alpha1.ModeEnforce, Open: deny(canary.Refused), Exec: deny(canary.Refused)}
	for _, c := range networkChecks() {
		address := c.op.Peer.Addr()
		refuse.Network.Deny = append(refuse.Network.Deny, policy.Network{Prefix: netip.PrefixFrom(address, address.BitLen()), Port: c.op.Peer.Port()})
	}
	refuse.Protocol.Deny = []policy.Protocol{{Kind: policy.QUIC}}
	watch := policy.Policy{Name: "watch", Mode: v1alpha1.ModeMonitor, Open: deny(canary.Watched), Exec: deny(canary.Watched)}
	watch.DNS.Deny = []policy.Domain{{Name: canary.Name}}
	watch.Network.Deny = []policy.Network{{Domain: policy.Domain{Name: canary.Name}}}
	return policy.Set{refuse, watch}
}

func canaryWatches() watch.Set {
	words := func(words ...string) watch.Targets { return watch.Targets{Words: words} }
	arrivals := ingressChecks()
	watches := []watch.Watch{
		{Behavior: coverage.Syscall, Only: words(canary.Syscall)}, {Behavior: coverage.Syscall, Bitmap: true},
		{Behavior: coverage.Capability, Only: words(canary.Capability)}, {Behavior: coverage.Capability, Bitmap: true},
		{Behavior: coverage.Ingress, Only: words(arrivals[0].target(), arrivals[1].target())},
		{Behavior: coverage.Link},
	}
	for i := range watches {
		watches[i].Watcher = nobody{}
	}
	return watch.Set{Watches: append(watches, watch.Watch{Behavior: coverage.Flow})}
}

// nobody stands in for a watcher of the canary, whose events are never delivered.
type nobody struct{}

func (nobody) See(finding.Violation) (finding.Verdict, bool) { return finding.Verdict{}, false }

func newProber(group cgroup.Group) *Subject {
	rules := newRuleset("", rootfs.Armed{Policies: canaryPolicies()}, canaryWatches(), "")
	return &Subject{opts: SubjectOptions{Cgroup: group}, rules: rules, isCanary: true}
}

// Probe implements supervisor.Attachment.
func (a *attachment) Probe(ctx context.Context) error {
	e := a.engine
	if err := e.switchedOff(); err != nil {
		return err
	}
	e.mu.Lock()
	bird, armed := e.canary, e.prober.armed
	e.mu.Unlock()

	if a.hooks == bpf.Traffic {
		return a.probeTraffic(ctx, bird)
	}

	began := host.Uptime()
	checks, err := perform(ctx, bird, a.checks(strconv.FormatInt(int64(began), 10)))
	if err != nil {
		return err
	}
	if err := a.drain(ctx); err != nil {
		return fmt.Errorf("%w: %w", supervisor.ErrInconclusive, err)
	}
	for _, c := range checks {
		if !e.books.sawCanary(c, began) {
			return fmt.Errorf("the canary's %s of %s was not reported, though the programs are attached", c.op.Verb, c.op.Target())
		}
		if err := checkNoted(armed, c); err != nil {
			return err
		}
	}
	if a.hooks == bpf.DNS && !armed.Learned(canary.Address(), canary.Name, began) {
		return errors.New("nothing was learned from the canary's DNS answer, though the programs are attached")
	}
	a.proved.Store(true)
	return nil
}

// checkNoted finds a syscall or a capability in the canary's notes, and erases them for the next round.
func checkNoted(armed *bpf.Subject, c check) error {
	if c.stream != bpf.StreamSyscall && c.stream != bpf.StreamCapability {
		return nil
	}
	notes, err := armed.TakeNotes(c.stream)
	if err != nil {
		return fmt.Errorf("%w: %w", supervisor.ErrInconclusive, err)
	}
	for word := range notes.Since(bpf.Notes{}) {
		if nameOf(c.stream, word) == c.target() {
			return nil
		}
	}
	return fmt.Errorf("the canary's use of %s was not noted, though the programs are attached", c.target())
}

// perform makes the operations and checks the kernel's answers. It returns those that this kernel has.
func perform(ctx context.Context, bird *canary.Canary, checks []check) (made []check, _ error) {
	for _, c := range checks {
		answer, err := bird.Do(ctx, c.op)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%w: %w", supervisor.ErrInconclusive, err)
		case errors.Is(answer, syscall.EAFNOSUPPORT) && c.op.Peer.Addr().Is6():
			continue
		case answer == 0 && c.refused:
			return nil, fmt.Errorf("the canary's %s of %s was not refused, though the programs are attached", c.op.Verb, c.op.Target())
		case answer != 0 && (!c.refused || !errors.Is(answer, syscall.EPERM)):
			return nil, fmt.Errorf("%w: %s %s: %w", supervisor.ErrInconclusive, c.op.Verb, c.op.Target(), answer)
		}
		made = append(made, c)
	}
	return made, nil
}

// sighting is an event of the canary.
type sighting struct {
	stream  bpf.Stream
	target  string
	refused bool
	args    []string
	at      time.Duration
}

// maxSightings is several rounds' worth.
const maxSightings = 64

func (b *books) noteCanary(event bpf.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sightings = append(b.sightings, sighting{event.Operation.Stream(), targetOf(event).text, event.Refused, event.Process.Args, event.Boot})
	if len(b.sightings) > maxSightings {
		b.sightings = slices.Delete(b.sightings, 0, 1)
	}
}

func (b *books) sawCanary(c check, since time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(b.sightings, func(s sighting) bool {
		if s.stream == bpf.StreamArgs {
			return c.stream == s.stream && slices.Contains(s.args, c.op.Argument)
		}
		return c.stream == s.stream && s.at >= since && s.target == c.target() && s.refused == c.refused
	})
}
