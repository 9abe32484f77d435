//go:build kernel

package engine

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/policy"
)

// client speaks to an address until its context ends.
type client struct {
	name, network string
	speaks        policy.Protocol
	run           func(ctx context.Context, address string)
}

func protocols(mode v1alpha1.Mode, rules policy.Rules[policy.Protocol]) policy.Policy {
	return policy.Policy{Mode: mode, Protocol: rules}
}

func only(allowed ...policy.Protocol) policy.Rules[policy.Protocol] {
	return policy.Rules[policy.Protocol]{DefaultDeny: true, Allow: allowed}
}

func denying(denied ...policy.Protocol) policy.Rules[policy.Protocol] {
	return policy.Rules[policy.Protocol]{Deny: denied}
}

func tlsConfig(alpn ...string) *tls.Config {
	return &tls.Config{ServerName: "example.test", NextProtos: alpn}
}

// clientHello is what Go sends, with its default key shares.
func clientHello(tb testing.TB, alpn ...string) []byte {
	tb.Helper()
	near, far := net.Pipe()
	defer far.Close()
	go func() { _ = tls.Client(near, tlsConfig(alpn...)).HandshakeContext(tb.Context()) }() // nothing answers
	hello := make([]byte, 1<<16)
	n, err := far.Read(hello)
	must(tb, err)
	return hello[:n]
}

// padded puts a padding extension before the others.
func padded(hello []byte, size int) []byte {
	body := hello[9:]
	at := 35 + int(body[34])
	at += 2 + int(body[at])<<8 + int(body[at+1])
	at += 1 + int(body[at])
	extensions := slices.Concat([]byte{0, 21}, framed(make([]byte, size)), body[at+2:])
	return records(slices.Concat([]byte{1, 0}, framed(slices.Concat(body[:at], framed(extensions)))), 1<<14)
}

// records cuts a handshake message into TLS records.
func records(message []byte, size int) (stream []byte) {
	for piece := range slices.Chunk(message, size) {
		stream = slices.Concat(stream, []byte{0x16, 3, 1}, framed(piece))
	}
	return stream
}

func goClients(t *testing.T) []client {
	sends := func(network, kind string, data []byte) client {
		return client{kind + " over " + network, network, policy.Protocol{Kind: kind}, func(ctx context.Context, address string) {
			if conn, err := new(net.Dialer).DialContext(ctx, network, address); err == nil {
				defer conn.Close()
				_, _ = conn.Write(data) // what arrives is the test
				<-ctx.Done()
			}
		}}
	}
	shakes := func(alpn ...string) func(context.Context, string) {
		return func(ctx context.Context, address string) {
			_, _ = (&tls.Dialer{Config: tlsConfig(alpn...)}).DialContext(ctx, "tcp", address)
		}
	}
	query := pack(t, question("example.test", dnsmessage.TypeA))
	return []client{
		{"crypto/tls", "tcp", policy.Protocol{Kind: policy.TLS}, shakes()},
		{"crypto/tls with ALPN", "tcp", policy.Protocol{Kind: policy.TLS, ALPN: "h2"}, shakes("h2", "http/1.1")},
		{"quic-go", "udp", policy.Protocol{Kind: policy.QUIC}, func(ctx context.Context, address string) {
			_, _ = quic.DialAddr(ctx, address, tlsConfig("h3"), nil)
		}},
		sends("udp", policy.DNS, query),
		sends("tcp", policy.DNS, framed(query)),
		sends("tcp", policy.SSH, []byte("SSH-2.0-test\r\n")),
		sends("tcp", policy.HTTP1, []byte("PROPFIND /a HTTP/1.1\r\n")),
		sends("tcp", policy.HTTP2, []byte("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")),
		sends("tcp", policy.Unclassified, []byte("HELLO")),
		sends("udp", policy.Unclassified, []byte("GET / HTTP/1.1\r\n")),
	}
}

// speak runs a client against a server that only listens, until its data has arrived or has been
// reported as refused. It returns whether any arrived, and the findings.
func (s *site) speak(c client, host string, refused bool) (arrived bool, findings []string) {
	t := s.t
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	var server net.Conn
	if address := net.JoinHostPort(host, "0"); c.network == "udp" {
		server = listenUDP(t, address)
		running.Go(func() { c.run(ctx, server.LocalAddr().String()) })
	} else {
		listener := listen(t, address)
		running.Go(func() { c.run(ctx, listener.Addr().String()) })
		server = accept(t, listener)
	}
	collect := func() bool {
		for line := range s.take() {
			findings = append(findings, line)
		}
		return len(findings) > 0
	}
	if refused {
		await(t, "the refusal of "+c.name, collect)
		must(t, server.SetReadDeadline(time.Now().Add(moment/10)))
	}
	n, _ := server.Read(make([]byte, 1))
	reset(t, server) // or what was refused would be sent again, under the next rules
	cancel()
	running.Wait()
	collect()
	return n > 0, slices.Compact(findings)
}

func checkClients(t *testing.T, group cgroup.Group, clients []client) {
	s := newSite(t, group, nil)
	for _, c := range clients {
		type outcome struct {
			policy policy.Policy
			action string
		}
		other := policy.Protocol{Kind: policy.TLS, ALPN: "other"}
		outcomes := []outcome{
			{protocols(monitor, only()), "WouldDeny"}, {protocols(enforce, only(other)), "Denied"}, {protocols(enforce, denying(other)), ""},
		}
		if c.speaks.Kind != policy.Unclassified {
			outcomes = append(outcomes, outcome{protocols(enforce, denying(c.speaks)), "Denied"}, outcome{protocols(enforce, only(c.speaks)), ""})
		}
		for _, o := range outcomes {
			s.apply(o.policy)
			for _, host := range []string{"127.0.0.1", "::1"} {
				var want []string
				if o.action != "" {
					want = []string{o.action + " protocol " + c.speaks.String()}
				}
				if arrived, got := s.speak(c, host, o.action == "Denied"); arrived == (o.action == "Denied") || !slices.Equal(got, want) {
					t.Errorf("%s to %s under %+v: data arrived: %t; findings %q, want %q", c.name, host, o.policy.Protocol, arrived, got, want)
				}
			}
		}
	}
	s.hasGaps()
	s.finish()
}

func TestKernelClassifiesGoClients(t *testing.T) {
	asSubject(t, func(group cgroup.Group) { checkClients(t, group, goClients(t)) })
}

func TestPrograms(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		program := func(speaks policy.Protocol, name, args string) client {
			path := tool(t, name)
			return client{name + " " + args, "tcp", speaks, func(ctx context.Context, address string) {
				host, port, _ := net.SplitHostPort(address)
				argv := strings.Fields(strings.NewReplacer("ADDRESS", address, "HOST", host, "PORT", port).Replace(args))
				_ = exec.CommandContext(ctx, path, argv...).Run() // it is killed
			}}
		}
		const curl = "-q --noproxy * --globoff "
		checkClients(t, group, []client{
			program(policy.Protocol{Kind: policy.HTTP1}, "curl", curl+"http://ADDRESS/"),
			program(policy.Protocol{Kind: policy.HTTP2}, "curl", curl+"--http2-prior-knowledge http://ADDRESS/"),
			program(policy.Protocol{Kind: policy.TLS, ALPN: "h2"}, "curl", curl+"--insecure https://ADDRESS/"),
			program(policy.Protocol{Kind: policy.TLS}, "openssl", "s_client -connect ADDRESS"),
			program(policy.Protocol{Kind: policy.TLS, ALPN: "imap"}, "openssl", "s_client -tls1_2 -alpn imap,h2 -connect ADDRESS"),
			program(policy.Protocol{Kind: policy.SSH}, "ssh", "-F /dev/null -o BatchMode=yes -o IdentityAgent=none -p PORT test@HOST"),
		})
	})
}

func TestKernelReadsOpeningsThatAreCut(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		s, listener := newSite(t, group, nil), listen(t, "127.0.0.1:0")
		hello, h2 := clientHello(t, "h2"), policy.Protocol{Kind: policy.TLS, ALPN: "h2"}
		if len(hello) < 1400 {
			t.Fatalf("a ClientHello of %d bytes has no post-quantum key share", len(hello))
		}
		bytewise := slices.Repeat([]byte{1}, 20)

		// Under a default deny, what is allowed gets through however it is cut.
		for _, tc := range []struct {
			speaks policy.Protocol
			data   []byte
			sizes  []byte
		}{
			{h2, hello, []byte{255, 255, 255, 255, 180}},
			{h2, hello, bytewise},
			{h2, records(hello[5:], 3), nil},
			{h2, padded(hello, 12000), []byte{200}},
			{policy.Protocol{Kind: policy.SSH}, []byte("SSH-2.0-test\r\n"), bytewise},
			{policy.Protocol{Kind: policy.HTTP1}, []byte("OPTIONS /" + strings.Repeat("a", 20000) + " HTTP/1.1\r\n"), bytewise},
			{policy.Protocol{Kind: policy.DNS}, framed(pack(t, question("example.test", dnsmessage.TypeA))), bytewise},
		} {
			s.apply(protocols(enforce, only(tc.speaks)), protocols(monitor, only()))
			client, server := pair(t, listener)
			trickle(t, client, server, tc.data, tc.sizes...)
			trickle(t, server, client, []byte("whatever a server says"))
			s.reports(tc.speaks.String(), "WouldDeny protocol "+tc.speaks.String())
			if s.last.Process.PID != uint32(os.Getpid()) || s.last.Flow.Peer.String() != listener.Addr().String() || s.last.Flow.ALPN != tc.speaks.ALPN {
				t.Errorf("got %+v by %+v", s.last, s.last.Process)
			}
		}

		s.apply(protocols(enforce, denying(h2)))
		client, server := pair(t, listener)
		trickle(t, client, server, hello[:100])
		_, err := client.Write(hello[100:])
		must(t, err)
		must(t, server.SetReadDeadline(time.Now().Add(moment)))
		if n, _ := io.ReadFull(server, make([]byte, len(hello)-100)); n > 0 {
			t.Errorf("%d bytes of the segment with a denied ALPN arrived", n)
		}
		s.reports("a denied ALPN in the second segment", "Denied protocol tls/h2")
		reset(t, client)

		s.apply(protocols(monitor, only()))
		client, server = pair(t, listener)
		trickle(t, client, server, hello[:100])
		client.Close()
		s.reports("a ClientHello that is never finished", "WouldDeny protocol tls")
		client, server = pair(t, listener)
		trickle(t, client, server, records([]byte("\x01\x00\x00\x03abc"), 100))
		s.reports("a ClientHello that is too short", "WouldDeny protocol tls")
		if n := s.events(coverage.EgressObserve).Malformed; n != 1 {
			t.Errorf("%d packets were counted as malformed, want 1", n)
		}
		s.hasGaps()

		s.apply(protocols(enforce, denying(h2)))
		client, server = pair(t, listener)
		trickle(t, client, server, padded(hello, 17000))
		s.hasGaps("protocol enforcement UnobservedRoute", "protocol observation UnobservedRoute")
	})
}

func TestKernelJudgesOnlyFlowsThatTheSubjectStarts(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		listener := listen(t, "127.0.0.1:0")
		idle, idleServer := pair(t, listener)
		busy, busyServer := pair(t, listener)
		trickle(t, busy, busyServer, []byte("SSH-2.0-test\r\n"))
		s := newSite(t, group, nil, protocols(enforce, only(policy.Protocol{Kind: policy.DNS}, policy.Protocol{Kind: policy.SSH})))

		server := listenUDP(t, "127.0.0.1:0")
		client := mustDial(t, "udp", server.LocalAddr().String())
		if _, err := client.Write([]byte("anything")); !errors.Is(err, syscall.EPERM) {
			t.Errorf("a first datagram that is unclassified gave %v", err)
		}
		for _, datagram := range [][]byte{pack(t, question("example.test", dnsmessage.TypeA)), []byte("anything")} {
			_, err := client.Write(datagram)
			must(t, err)
			_, from, err := server.ReadFrom(make([]byte, 100))
			must(t, err)
			_, err = server.WriteTo([]byte("an answer"), from)
			must(t, err)
		}
		trickle(t, idle, idleServer, []byte("SSH-2.0-test\r\n"))
		trickle(t, busyServer, busy, []byte("an answer"))
		s.reports("answers and later data", "Denied protocol unclassified")
		s.hasGaps()

		trickle(t, busy, busyServer, []byte("more"))
		s.hasGaps("protocol enforcement UnobservedRoute", "protocol observation UnobservedRoute")

		s.apply(protocols(enforce, denying(policy.Protocol{Kind: policy.DNS}, policy.Protocol{Kind: policy.SSH})))
		if crosses(t, idle, idleServer, moment) || crosses(t, client, server, moment) {
			t.Error("a flow goes on after its protocol has come to be denied")
		}
		s.reports("open flows under new rules", "Denied protocol ssh", "Denied protocol dns")
		s.finish()
	})
}

func TestKernelNeverSendsWhatItRefused(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		s := newSite(t, group, nil, protocols(enforce, only(policy.Protocol{Kind: policy.HTTP1})))
		sendAndClose := func(address, data string) net.Conn {
			client, server := pair(t, listen(t, address))
			_, err := client.Write([]byte(data))
			must(t, errors.Join(err, client.Close()))
			return server
		}
		allowed := sendAndClose("127.0.0.1:0", "GET / HTTP/1.1\r\n")
		refused := []net.Conn{sendAndClose("127.0.0.1:0", "SSH-2.0-test\r\n"), sendAndClose("[::1]:0", "SSH-2.0-test\r\n")}

		// The kernel goes on trying to send a closed socket's data, after the hooks are gone.
		s.finish()
		if data, err := io.ReadAll(allowed); err != nil || len(data) == 0 {
			t.Errorf("of an allowed connection, %q arrived: %v", data, err)
		}
		for _, server := range refused {
			must(t, server.SetReadDeadline(time.Now().Add(2*time.Second)))
			if n, _ := server.Read(make([]byte, 1)); n > 0 {
				t.Errorf("refused data reached %s", server.LocalAddr())
			}
		}
	})
}
