//go:build kernel

package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/policy"
)

// reaching enforces an allow list of the resolver and some domains.
func reaching(domains ...string) policy.Policy {
	p := policy.Policy{Mode: enforce, Network: policy.Rules[policy.Network]{DefaultDeny: true}}
	for _, resolver := range []string{"127.0.0.1/32", "::1/128"} {
		p.Network.Allow = append(p.Network.Allow, policy.Network{Prefix: netip.MustParsePrefix(resolver), Port: 53})
	}
	for _, name := range domains {
		p.Network.Allow = append(p.Network.Allow, policy.Network{Domain: domain(name)})
	}
	return p
}

// reaches reports whether a peer may be connected to. There need be no route to it.
func reaches(peer string) bool {
	return !errors.Is(connect(netip.MustParseAddrPort(peer)), syscall.EPERM)
}

func (s *site) canReach(what string, peers ...string) {
	s.t.Helper()
	for _, peer := range peers {
		if !reaches(peer) {
			s.t.Errorf("%s: %s was refused", what, peer)
		}
	}
	s.reports(what)
}

func (s *site) cannotReach(what, peer, name string) {
	s.t.Helper()
	if reaches(peer) {
		s.t.Errorf("%s: %s was not refused", what, peer)
	}
	s.reports(what, strings.TrimSpace("Denied network "+peer+" "+name))
}

// teach has a resolver that the test plays give a name some addresses.
func teach(t *testing.T, resolver *net.UDPConn, name string, addresses ...netip.Addr) {
	t.Helper()
	client := mustDial(t, "udp", resolver.LocalAddr().String())
	defer client.Close()
	exchange(t, client, resolver, pack(t, question(name, dnsmessage.TypeA)), pack(t, answer(name, addresses...)))
}

func exchange(tb testing.TB, client net.Conn, resolver *net.UDPConn, query, reply []byte) {
	tb.Helper()
	_, err := client.Write(query)
	must(tb, err)
	_, from, err := resolver.ReadFrom(make([]byte, 1))
	must(tb, err)
	_, err = resolver.WriteTo(reply, from)
	must(tb, err)
	_, err = client.Read(make([]byte, 1))
	must(tb, err)
}

func TestKernelLearnsFromAResolver(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		records := []string{
			"--host-record=api.test,127.0.1.1,2001:db8::1", "--host-record=edge.cdn.net.test,127.0.1.2",
			"--cname=middle.test,edge.cdn.net.test", "--cname=www.test,middle.test", "--cname=alias.test,api.test",
			"--host-record=shared.test,127.0.1.3", "--host-record=a.b.wild.test,127.0.1.3", "--host-record=wild.test,127.0.1.4",
			"--host-record=bad.wild.test,127.0.1.5", "--host-record=" + longestName() + ",127.0.1.6",
		}
		for i := range 100 {
			records = append(records, fmt.Sprint("--host-record=many.wild.test,127.0.2.", i))
		}
		startDnsmasq(t, records...)
		rules := reaching("api.test", "www.test", "*.wild.test", longestName())
		rules.Network.Deny = []policy.Network{{Domain: domain("bad.wild.test"), Port: 22}}
		s := newSite(t, group, nil, rules)

		s.cannotReach("before any answer", "127.0.1.1:80", "")
		ask(t, "udp", resolver4, "alias.test", dnsmessage.TypeA)
		s.cannotReach("an alias that is not allowed, of a name that is", "127.0.1.1:80", "alias.test")
		ask(t, "udp", resolver4, "API.test", dnsmessage.TypeA)
		ask(t, "udp", resolver6, "api.test", dnsmessage.TypeAAAA)
		s.canReach("A and AAAA", "127.0.1.1:80", "[::ffff:127.0.1.1]:80", "[2001:db8::1]:80")
		ask(t, "tcp", resolver6, "www.test", dnsmessage.TypeA)
		ask(t, "udp", resolver4, longestName(), dnsmessage.TypeA)
		s.canReach("a chain of aliases, and the longest name", "127.0.1.2:80", "127.0.1.6:80")

		for _, name := range []string{"a.b.wild.test", "shared.test", "wild.test", "bad.wild.test"} {
			ask(t, "udp", resolver4, name, dnsmessage.TypeA)
		}
		s.canReach("two names on one address, and a port that is not denied", "127.0.1.3:80", "127.0.1.5:80")
		s.cannotReach("the apex of a wildcard", "127.0.1.4:80", "wild.test")
		s.cannotReach("an explicit deny", "127.0.1.5:22", "bad.wild.test")

		// The answer is too long for a datagram, so Go's resolver asks again over TCP.
		goResolver := &net.Resolver{PreferGo: true, Dial: func(_ context.Context, network, _ string) (net.Conn, error) { return dial(t, network, resolver4) }}
		addresses, err := goResolver.LookupNetIP(t.Context(), "ip4", "many.wild.test.")
		if err != nil || len(addresses) != 100 {
			t.Fatalf("got %d addresses, %v", len(addresses), err)
		}
		for _, address := range addresses {
			s.canReach("a long answer", netip.AddrPortFrom(address, 80).String())
		}

		s.apply(reaching("shared.test"))
		s.canReach("a name that was learned before its rule", "127.0.1.3:80")
		s.cannotReach("a name whose rule is gone", "127.0.1.2:80", "www.test")
		s.hasGaps()
		s.finish()
	})
}

func TestKernelLetsOpenFlowsOutliveATTL(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		startDnsmasq(t, "--host-record=brief.test,127.0.1.1,2", "--host-record=edge.test,127.0.1.2", "--cname=alias.test,edge.test,2",
			"--host-record=lasting.test,127.0.1.3", "--host-record=also.test,127.0.1.3,2")
		rules := reaching("brief.test", "alias.test", "lasting.test", "also.test")
		s := newSite(t, group, nil, rules)
		listener, udpServer, unconnected := listen(t, "127.0.1.1:80"), listenUDP(t, "127.0.1.1:80"), listenUDP(t, "0.0.0.0:0")
		sends := func() bool {
			_, err := unconnected.WriteTo([]byte{1}, udpServer.LocalAddr())
			return err == nil
		}

		for _, name := range []string{"lasting.test", "also.test", "alias.test"} {
			ask(t, "udp", resolver4, name, dnsmessage.TypeA)
		}
		asked := time.Now()
		ask(t, "udp", resolver4, "brief.test", dnsmessage.TypeA)
		client, server := pair(t, listener)
		if !sends() {
			t.Fatal("a first datagram was refused")
		}
		await(t, "the TTL to end", func() bool { return !reaches("127.0.1.1:80") })
		if lasted := time.Since(asked); lasted < 2*time.Second {
			t.Errorf("a TTL of 2 s lasted %v", lasted)
		}
		s.take()
		s.cannotReach("an alias with a shorter TTL than its address", "127.0.1.2:80", "")
		s.canReach("the name that is left", "127.0.1.3:80")

		// Neither forgetting the name nor a change of other rules ends them.
		must(t, s.engine.Round(t.Context()))
		s.apply(reaching("brief.test"))
		if !crosses(t, client, server, patience) || !sends() {
			t.Error("an open flow ended with its TTL")
		}
		s.reports("open flows")
		s.apply(reaching("lasting.test"))
		if crosses(t, client, server, moment) || sends() {
			t.Error("an open flow outlived its rule")
		}
		s.reports("open flows that are cut", "Denied network 127.0.1.1:80 brief.test", "Denied network 127.0.1.1:80 brief.test")
		s.hasGaps()
	})
}

func TestKernelLearnsOnlyFromAnswersToQuestions(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		s := newSite(t, group, nil, policy.Policy{Mode: enforce, Network: policy.Rules[policy.Network]{Deny: []policy.Network{{Domain: domain("api.test")}}}})
		resolver, stranger, otherPort := listenUDP(t, resolver4), listenUDP(t, "127.0.0.9:53"), listenUDP(t, "127.0.0.1:5300")
		asker, bystander := listenUDP(t, "127.0.0.1:0"), listenUDP(t, "127.0.0.1:0")
		send := func(from, to *net.UDPConn, m dnsmessage.Message) {
			_, err := from.WriteTo(pack(t, m), to.LocalAddr())
			must(t, err)
			_, err = to.Read(make([]byte, 1))
			must(t, err)
		}
		right := answer("api.test", netip.MustParseAddr("127.0.1.1"))
		wrongID, failed := right, right
		wrongID.ID, failed.RCode = right.ID+1, dnsmessage.RCodeServerFailure

		send(asker, resolver, question("other.test", dnsmessage.TypeA))
		send(resolver, asker, right)
		s.canReach("an answer for a name that was not asked", "127.0.1.1:80")
		send(asker, resolver, question("api.test", dnsmessage.TypeA))
		send(asker, otherPort, question("api.test", dnsmessage.TypeA))
		send(resolver, asker, wrongID)
		send(resolver, asker, failed)
		send(resolver, bystander, right)
		send(stranger, asker, right)
		send(otherPort, asker, right)
		s.canReach("answers with another id, socket, address or port", "127.0.1.1:80")
		send(resolver, asker, right)
		s.cannotReach("the right answer", "127.0.1.1:80", "api.test")
		s.hasGaps()
	})
}

func TestKernelAgreesOnNames(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		random := rand.New(rand.NewPCG(5, 0))
		names, ports := randomNames(random), []uint16{80, 443}
		r := newRig(t, group, bpf.Cgroup, bpf.DNS)
		r.apply(policy.Set{{Mode: monitor, Network: policy.Rules[policy.Network]{Computed: true}}})
		resolver, known := listenUDP(t, resolver4), make([][]string, 16)
		addressOf := func(i int) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 1, byte(i)}) }
		for i := range known {
			for range i / 2 {
				known[i] = append(known[i], pick(random, names))
				teach(t, resolver, known[i][len(known[i])-1], addressOf(i))
			}
		}

		outcomes := map[bool]int{}
		for range 40 {
			policies := randomPolicies(random, func(p *policy.Policy) {
				p.Network = randomRules(random, func() policy.Network {
					port := pick(random, []uint16{0, pick(random, ports)})
					if random.IntN(5) == 0 {
						return policy.Network{Prefix: netip.PrefixFrom(addressOf(random.IntN(len(known))), 32), Port: port}
					}
					return policy.Network{Domain: policy.Domain{Name: pick(random, names), Below: random.IntN(4) == 0}, Port: port}
				})
			})
			r.apply(policies)
			for i := range known {
				peer := netip.AddrPortFrom(addressOf(i), pick(random, ports))
				err := connect(peer)
				outcomes[checkVerdict(t, policies, policies.Network(peer, known[i]...), r.take(bpf.StreamNetwork), err, true, peer.String())]++
			}
		}
		if outcomes[true] < 100 || outcomes[false] < 100 {
			t.Errorf("%d connections violated a policy and %d did not: too few to tell", outcomes[true], outcomes[false])
		}
	})
}

func TestKernelKeepsRoomForTheNamesOfRules(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		s, resolver := newSite(t, group, nil, reaching("api.test", "*.wild.test")), listenUDP(t, resolver4)
		crowded := netip.MustParseAddr("127.0.1.1")
		flood := func(name string, second byte) {
			for third := range byte(20) {
				var addresses []netip.Addr
				for fourth := range byte(250) {
					addresses = append(addresses, netip.AddrFrom4([4]byte{127, second, third, fourth}))
				}
				teach(t, resolver, name, addresses...)
			}
		}
		teach(t, resolver, "api.test", crowded)
		for i := range 40 {
			teach(t, resolver, fmt.Sprint(i, []string{".junk.test", ".wild.test"}[i%2]), crowded)
		}
		flood("junk.test", 1)
		teach(t, resolver, "api.test", netip.MustParseAddr("127.0.1.2"))
		s.apply(reaching("api.test"))
		s.canReach("after many other names and addresses", "127.0.1.1:80", "127.0.1.2:80")
		s.hasGaps()

		flood("api.test", 2)
		s.hasGaps("network enforcement CapacityExceeded", "network observation CapacityExceeded")
		s.finish()
		must(t, s.engine.Round(t.Context()))
		fills, err := s.engine.Maps()
		must(t, err)
		if lessons := fills[slices.IndexFunc(fills, func(f MapFill) bool { return f.Name == "lessons" })]; lessons.Entries != 1 {
			t.Errorf("got %+v after the subject has gone, want only the canary's name", lessons)
		}
	})
}

func TestKernelKeepsNamesAndFlowsAcrossARestart(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		folder := t.TempDir()
		must(t, unix.Mount("bpf", folder, "bpf", 0, ""))
		t.Cleanup(func() { must(t, errors.Join(bpf.RemovePins(folder+"/pins"), unix.Unmount(folder, unix.MNT_DETACH))) })
		start := func(policies ...policy.Policy) *site {
			pins, err := bpf.OpenPins(folder + "/pins")
			must(t, err)
			if id, err := group.ID(); len(pins.Inherited()) > 0 {
				if legacy := pins.Legacy(id, time.Now()); err != nil || !legacy.Refused[bpf.StreamNetwork] || !legacy.Refused[bpf.StreamProtocol] {
					t.Errorf("the earlier set is not shown to have held: %+v, %v", legacy, err)
				}
			}
			return newSite(t, group, pins, policies...)
		}
		startDnsmasq(t, "--host-record=before.test,127.0.1.1", "--host-record=meanwhile.test,127.0.1.2")
		rules := reaching("before.test", "meanwhile.test")
		rules.Protocol = only(policy.Protocol{Kind: policy.DNS}, policy.Protocol{Kind: policy.SSH})

		first := start(rules)
		ask(t, "udp", resolver4, "before.test", dnsmessage.TypeA)
		client, server := pair(t, listen(t, "127.0.1.1:22"))
		trickle(t, client, server, []byte("SSH-2.0-test\r\n"))
		first.stop()
		ask(t, "udp", resolver4, "meanwhile.test", dnsmessage.TypeA)
		if !reaches("127.0.1.2:80") || reaches("127.0.1.3:80") {
			t.Error("names are not learned, or not enforced, while no engine runs")
		}

		// The policies' bits are not those that they had.
		second := start(expecting("before.test"), rules)
		trickle(t, client, server, []byte("under both sets"))
		if left, err := second.engine.TakeOver(func(uint64) bool { return false }); left || err != nil {
			t.Fatalf("the earlier set is left: %t, %v", left, err)
		}
		trickle(t, client, server, []byte("under the second"))
		second.canReach("names from before the restart", "127.0.1.1:80", "127.0.1.2:80")
		second.cannotReach("another address", "127.0.1.3:80", "")
		second.hasGaps()
		second.finish()
	})
}
