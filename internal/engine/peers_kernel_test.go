//go:build kernel

package engine

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const resolver4, resolver6 = "127.0.0.1:53", "[::1]:53"

func dial(tb testing.TB, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: patience}).DialContext(tb.Context(), network, address)
	if err == nil {
		tb.Cleanup(func() { conn.Close() })
		err = conn.SetDeadline(time.Now().Add(patience))
	}
	return conn, err
}

func mustDial(tb testing.TB, network, address string) net.Conn {
	tb.Helper()
	conn, err := dial(tb, network, address)
	must(tb, err)
	return conn
}

func listen(tb testing.TB, address string) net.Listener {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", address)
	must(tb, err)
	tb.Cleanup(func() { listener.Close() })
	return listener
}

func listenUDP(tb testing.TB, address string) *net.UDPConn {
	tb.Helper()
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(address)))
	must(tb, err)
	tb.Cleanup(func() { conn.Close() })
	must(tb, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func accept(tb testing.TB, listener net.Listener) net.Conn {
	tb.Helper()
	conn, err := listener.Accept()
	must(tb, err)
	tb.Cleanup(func() { conn.Close() })
	must(tb, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// pair returns both ends of a new connection.
func pair(tb testing.TB, listener net.Listener) (client, server net.Conn) {
	tb.Helper()
	client = mustDial(tb, "tcp", listener.Addr().String())
	return client, accept(tb, listener)
}

// reset closes a connection at once, so that nothing of it lingers or is sent again.
func reset(tb testing.TB, conn net.Conn) {
	tb.Helper()
	if tcp, ok := conn.(*net.TCPConn); ok {
		must(tb, tcp.SetLinger(0))
	}
	must(tb, conn.Close())
}

// trickle sends data in segments of some sizes, and then the rest. Each has arrived before the next is sent.
func trickle(tb testing.TB, from, to net.Conn, data []byte, sizes ...byte) {
	tb.Helper()
	for len(data) > 0 {
		size := len(data)
		if len(sizes) > 0 {
			size, sizes = min(size, max(1, int(sizes[0]))), sizes[1:]
		}
		_, err := from.Write(data[:size])
		must(tb, err)
		_, err = io.ReadFull(to, make([]byte, size))
		must(tb, err)
		data = data[size:]
	}
}

func question(name string, kind dnsmessage.Type) dnsmessage.Message {
	return dnsmessage.Message{
		Header:    dnsmessage.Header{ID: 7, RecursionDesired: true},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(strings.TrimSuffix(name, ".") + "."), Type: kind, Class: dnsmessage.ClassINET}},
	}
}

// answer gives a name some addresses.
func answer(name string, addresses ...netip.Addr) dnsmessage.Message {
	m := question(name, dnsmessage.TypeA)
	m.Response = true
	for _, address := range addresses {
		record := dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET, TTL: 600}}
		if record.Body = (&dnsmessage.AAAAResource{AAAA: address.As16()}); address.Is4() {
			record.Body = &dnsmessage.AResource{A: address.As4()}
		}
		m.Answers = append(m.Answers, record)
	}
	return m
}

func pack(tb testing.TB, m dnsmessage.Message) []byte {
	tb.Helper()
	packed, err := m.Pack()
	must(tb, err)
	return packed
}

// framed is a message as TCP carries it.
func framed(message []byte) []byte {
	return append([]byte{byte(len(message) >> 8), byte(len(message))}, message...)
}

// ask returns once the answer to one question has been read.
func ask(t *testing.T, network, resolver, name string, kind dnsmessage.Type) {
	t.Helper()
	conn, message := mustDial(t, network, resolver), pack(t, question(name, kind))
	defer conn.Close()
	if network == "tcp" {
		message = framed(message)
	}
	_, err := conn.Write(message)
	must(t, err)
	_, err = conn.Read(make([]byte, 4096))
	must(t, err)
}

// startDnsmasq serves records on loopback's port 53. It has no upstream, and knows no other name.
func startDnsmasq(t *testing.T, records ...string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var output strings.Builder
	cmd := exec.CommandContext(ctx, tool(t, "dnsmasq"), append([]string{
		"--no-daemon", "--conf-file=/dev/null", "--user=", "--no-resolv", "--no-hosts", "--no-poll", "--local=/#/",
		"--bind-interfaces", "--listen-address=127.0.0.1,::1", "--local-ttl=600",
	}, records...)...)
	cmd.Stderr = &output
	must(t, cmd.Start())
	t.Cleanup(func() {
		cancel()
		if _ = cmd.Wait(); t.Failed() {
			t.Log(output.String())
		}
	})
	for _, resolver := range []string{resolver4, resolver6} {
		await(t, "dnsmasq", func() bool {
			conn, err := dial(t, "tcp", resolver)
			return err == nil && conn.Close() == nil
		})
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}
