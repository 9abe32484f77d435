package flows

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// serveNames answers by an address's last number: 1 with a name, 2 with none, 3 with a failure, and 4 never.
func serveNames(conn net.PacketConn, ignored func()) {
	for packet := make([]byte, 1500); ; {
		n, asker, err := conn.ReadFrom(packet)
		var m dnsmessage.Message
		if err != nil || m.Unpack(packet[:n]) != nil {
			return
		}
		q := m.Questions[0]
		m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
		switch q.Name.String()[0] {
		case '1':
			m.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.PTRResource{PTR: dnsmessage.MustNewName("Peer.Example.Test.")},
			}}
		case '2':
			m.RCode = dnsmessage.RCodeNameError
		case '3':
			m.RCode = dnsmessage.RCodeServerFailure
		default:
			ignored()
			continue
		}
		reply, _ := m.Pack() // a lookup fails without its reply
		_, _ = conn.WriteTo(reply, asker)
	}
}

func TestReverse(t *testing.T) {
	conn, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var serving sync.WaitGroup
	serving.Go(func() { serveNames(conn, cancel) })
	defer serving.Wait()
	defer conn.Close()
	reverse, err := NewReverse(conn.LocalAddr().String())
	must(t, err)

	for _, tc := range []struct{ address, name, failure string }{
		{"192.0.2.1", "peer.example.test", ""},
		{"2001:db8::1", "peer.example.test", ""},
		{"192.0.2.2", "", ""},
		{"192.0.2.3", "", "reverse lookup: server misbehaving"},
		{"192.0.2.4", "", "reverse lookup: no answer in time"},
	} {
		name, err := reverse(ctx, netip.MustParseAddr(tc.address))
		if name != tc.name || (err == nil) != (tc.failure == "") || err != nil && err.Error() != tc.failure {
			t.Errorf("%s: got %q and %v, want %q and %q", tc.address, name, err, tc.name, tc.failure)
		}
	}
}

// FuzzNewReverse makes no lookup.
func FuzzNewReverse(f *testing.F) {
	for _, seed := range []string{"", "none", "system", "192.0.2.53", "2001:db8::53", "[2001:db8::53]:5353", "192.0.2.53:0", "dns.example.test:53"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, resolver string) {
		_, bareErr := netip.ParseAddr(resolver)
		server, _ := netip.ParseAddrPort(resolver)
		valid := resolver == "system" || bareErr == nil || server.Port() != 0
		reverse, err := NewReverse(resolver)
		if (reverse != nil) != valid || (err == nil) != (valid || resolver == "none") || err != nil && !strings.Contains(err.Error(), "is not") {
			t.Errorf("%q gave %v", resolver, err)
		}
	})
}
