//go:build kernel

package engine

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/policy"
)

func domain(value string) policy.Domain {
	name, below := strings.CutPrefix(value, "*.")
	return policy.Domain{Name: name, Below: below}
}

func expecting(names ...string) policy.Policy {
	p := policy.Policy{Mode: monitor, DNS: policy.Rules[policy.Domain]{DefaultDeny: true}}
	for _, name := range names {
		p.DNS.Allow = append(p.DNS.Allow, domain(name))
	}
	return p
}

func longestName() string {
	return strings.Repeat(strings.Repeat("a", 63)+".", 3) + strings.Repeat("b", 61)
}

func TestKernelReportsQuestions(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		startDnsmasq(t)
		longest := longestName()
		s := newSite(t, group, nil, expecting("api.example.test", "*.cdn.test", longest))
		for _, network := range []string{"udp", "tcp"} {
			for _, resolver := range []string{resolver4, resolver6} {
				for _, name := range []string{"API.example.test", "a.b.cdn.test", longest, "cdn.test", "Other.TEST", "other.test", "c" + longest[1:], "."} {
					ask(t, network, resolver, name, dnsmessage.TypeA)
				}
				s.reports(network+" to "+resolver, "Reported dns cdn.test", "Reported dns other.test", "Reported dns other.test",
					"Reported dns c"+longest[1:], "Reported dns .")
				if s.last.Process.PID != uint32(os.Getpid()) {
					t.Errorf("got %+v", s.last.Process)
				}
			}
		}

		const header = "\x00\x07\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00"
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(resolver4)))
		must(t, err)
		defer conn.Close()
		for _, datagram := range []string{
			"short", header + "\x05ab", header + "\xc0\x0c\x00\x01\x00\x01", header + "\x40a\x00\x00\x01\x00\x01",
			header + strings.Repeat("\x3f"+strings.Repeat("a", 63), 4) + "\x00\x00\x01\x00\x01",
			header + "\x05a.cdn\x04test\x00\x00\x01\x00\x01",
			header + "\x01a\xc0\x14\x00\x01\x00\x01\x07pointed\x00",
		} {
			_, err := conn.Write([]byte(datagram))
			must(t, err)
		}
		s.reports("odd questions", "Reported dns a?cdn.test", "Reported dns a.pointed")
		if n := s.events(coverage.DNSQuery).Malformed; n != 5 {
			t.Errorf("%d packets were counted as malformed, want 5", n)
		}

		// One send can be many datagrams.
		first, second := pack(t, question("one.test", dnsmessage.TypeA)), pack(t, question("two.test", dnsmessage.TypeA))
		raw, err := conn.SyscallConn()
		must(t, err)
		must(t, raw.Control(func(fd uintptr) { must(t, unix.SetsockoptInt(int(fd), unix.IPPROTO_UDP, unix.UDP_SEGMENT, len(first))) }))
		_, err = conn.Write(slices.Concat(first, second))
		must(t, err)
		s.reports("segmented datagrams", "Reported dns one.test", "Reported dns two.test")
		s.hasGaps()
		s.finish()
	})
}

// randomNames are alike enough for rules to match some, and to miss others narrowly.
func randomNames(random *rand.Rand) []string {
	names := []string{"a", "b"}
	for len(names) < 24 {
		names = append(names, pick(random, []string{"a.", "b.", "ab.", "a"})+pick(random, names))
	}
	return names
}

func TestKernelAgreesOnQuestions(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		random := rand.New(rand.NewPCG(4, 0))
		names, r := randomNames(random), newRig(t, group, bpf.DNS)
		listenUDP(t, resolver4)
		conn, outcomes := mustDial(t, "udp", resolver4), map[bool]int{}
		for range 30 {
			policies := randomPolicies(random, func(p *policy.Policy) {
				p.Mode = monitor
				p.DNS = randomRules(random, func() policy.Domain { return policy.Domain{Name: pick(random, names), Below: random.IntN(3) == 0} })
			})
			r.apply(policies)
			for _, name := range names {
				_, err := conn.Write(pack(t, question(name, dnsmessage.TypeA)))
				outcomes[checkVerdict(t, policies, policies.DNS(name), r.take(bpf.StreamDNS), err, false, name)]++
			}
		}
		if outcomes[true] < 100 || outcomes[false] < 100 {
			t.Errorf("%d questions violated a policy and %d did not: too few to tell", outcomes[true], outcomes[false])
		}
	})
}

func TestSearchListRaisesNoFindings(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		for name, content := range map[string]string{
			"resolv.conf":   "nameserver 127.0.0.1\nsearch default.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n",
			"nsswitch.conf": "hosts: dns\n",
		} {
			own := filepath.Join(t.TempDir(), name)
			must(t, os.WriteFile(own, []byte(content), 0o644))
			must(t, unix.Mount(own, "/etc/"+name, "", unix.MS_BIND, ""))
		}
		startDnsmasq(t, "--host-record=api.example.test,127.0.1.1", "--host-record=other.test,127.0.1.2")
		listener := listen(t, "0.0.0.0:8080")
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_, _ = conn.Read(make([]byte, 4096)) // curl's exit status tells
				_, _ = conn.Write([]byte("HTTP/1.0 204 No Content\r\n\r\n"))
				conn.Close()
			}
		}()
		s := newSite(t, group, nil, reaching("api.example.test"), expecting("api.example.test"))
		curl := func(host string) error {
			return exec.CommandContext(t.Context(), tool(t, "curl"), "-q", "--noproxy", "*", "http://"+host+":8080/").Run()
		}

		must(t, curl("api.example.test"))
		s.reports("an allowed name")
		if curl("other.test") == nil {
			t.Error("a name that is not allowed was reached")
		}
		got := s.take()
		for _, line := range []string{"Denied network 127.0.1.2:8080 other.test", "Reported dns other.test", "Reported dns other.test.svc.cluster.local"} {
			if got[line] == 0 {
				t.Errorf("%q is not among %v", line, got)
			}
		}
		s.hasGaps()
		s.finish()
	})
}
