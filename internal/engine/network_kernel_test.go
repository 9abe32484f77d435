//go:build kernel

package engine

import (
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/policy"
)

// connect sends nothing: the socket is a datagram one, and the namespace has only loopback.
func connect(peer netip.AddrPort) error {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(peer))
	if err == nil {
		conn.Close()
	}
	return err
}

// near flips one bit of an address, so that prefixes of every width part neighbours.
func near(random *rand.Rand, address netip.Addr) netip.Addr {
	raw := address.AsSlice()
	bit := 8 + random.IntN(8*len(raw)-8)
	raw[bit/8] ^= 1 << (bit % 8)
	address, _ = netip.AddrFromSlice(raw)
	return address
}

func TestKernelAgreesOnAddresses(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		random := rand.New(rand.NewPCG(2, 0))
		addresses := []netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("2001:db8::1")}
		for len(addresses) < 40 {
			addresses = append(addresses, near(random, pick(random, addresses)))
		}
		ports := []uint16{53, 443, 0x3500, 65535}
		r := newRig(t, group, bpf.Cgroup)

		outcomes := map[bool]int{}
		for range 40 {
			policies := randomPolicies(random, func(p *policy.Policy) {
				p.Network = randomRules(random, func() policy.Network {
					address := pick(random, addresses)
					bits := pick(random, []int{address.BitLen(), random.IntN(address.BitLen() + 1)})
					return policy.Network{Prefix: netip.PrefixFrom(address, bits).Masked(), Port: pick(random, []uint16{0, pick(random, ports)})}
				})
			})
			r.apply(policies)
			for _, address := range addresses {
				// The kernel remembers a peer that it has let through, which must not speak for another port.
				for _, i := range random.Perm(len(ports))[:2] {
					peer := netip.AddrPortFrom(address, ports[i])
					err := connect(peer)
					outcomes[checkVerdict(t, policies, policies.Network(peer), r.take(bpf.StreamNetwork), err, true, peer.String())]++
				}
			}
		}
		if outcomes[true] < 200 || outcomes[false] < 200 {
			t.Errorf("%d connections violated a policy and %d did not: too few to tell", outcomes[true], outcomes[false])
		}
	})
}

// crosses reports whether a byte that is written at one end arrives at the other.
func crosses(t *testing.T, from, to net.Conn, wait time.Duration) bool {
	t.Helper()
	if _, err := from.Write([]byte{1}); errors.Is(err, syscall.EPERM) {
		return false
	}
	must(t, to.SetReadDeadline(time.Now().Add(wait)))
	_, err := to.Read(make([]byte, 1))
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal(err)
	}
	return err == nil
}

func TestKernelCutsOpenConnections(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.MustParseAddrPort("127.0.0.2:0")))
		must(t, err)
		defer listener.Close()
		tcpClient, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
		must(t, err)
		defer tcpClient.Close()
		tcpServer, err := listener.Accept()
		must(t, err)
		defer tcpServer.Close()
		udpServer, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort("[::1]:0")))
		must(t, err)
		defer udpServer.Close()
		udpClient, err := new(net.Dialer).DialContext(t.Context(), "udp", udpServer.LocalAddr().String())
		must(t, err)
		defer udpClient.Close()

		// The connections are older than the programs too, and the first rules let them through.
		r := newRig(t, group, bpf.Cgroup)
		elsewhere := []policy.Network{{Prefix: netip.MustParsePrefix("192.0.2.0/24")}}
		r.apply(policy.Set{{Mode: v1alpha1.ModeEnforce, Network: policy.Rules[policy.Network]{Deny: elsewhere}}})
		if !crosses(t, tcpClient, tcpServer, time.Minute) || !crosses(t, udpClient, udpServer, time.Minute) {
			t.Fatal("the connections do not work before the policy")
		}
		r.apply(policy.Set{{Mode: v1alpha1.ModeEnforce, Network: policy.Rules[policy.Network]{DefaultDeny: true}}})

		if !crosses(t, tcpServer, tcpClient, time.Minute) {
			t.Error("the side that accepted the connection may not send")
		}
		for range 2 {
			if crosses(t, tcpClient, tcpServer, 500*time.Millisecond) || crosses(t, udpClient, udpServer, 500*time.Millisecond) {
				t.Error("a connection that the subject started still carries data")
			}
		}
		events := r.take(bpf.StreamNetwork)
		if len(events) != 2 || !events[0].Refused || !events[1].Refused ||
			events[0].Peer.String() != listener.Addr().String() || events[1].Peer.String() != udpServer.LocalAddr().String() {
			t.Errorf("want each connection reported once, as refused; got %+v", events)
		}
	})
}
