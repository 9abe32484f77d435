//go:build kernel

package e2e

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sightline-runtime/sightline/coverage"
	reported "github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/standalone"
)

func TestFlows(t *testing.T) {
	onMachines(t, []test{
		{name: "flags", run: testFlowFlags, on: []string{host}},
		{name: "standalone", run: testFlows, on: []string{guest612}},
	})
}

func testFlowFlags(t *testing.T, m machine) {
	for flags, message := range map[string]string{
		"--flows-interval=10s":            "need --flows",
		"--flows --flows-interval=1s":     "--flows-interval: the interval is 1s, and must be from 5s to 1h",
		"--flows --flows-resolver=nobody": `--flows-resolver: "nobody" is not`,
	} {
		// With no kubeconfig, an agent could not start even if the flags were taken.
		r := m.sightline(t, append([]string{"agent", "--node=none", "--namespace=none", "--kubeconfig", newFolder(t).path("missing")}, strings.Fields(flags)...)...).execute()
		contains(t, "the error", r.stderr, message)
	}
}

// flowReceiver turns down the first batch that has a flow, with an error that may pass.
type flowReceiver struct {
	t             *testing.T
	mu            sync.Mutex
	refused, kept []reported.Record
}

func (r *flowReceiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return // the agent gave up, and sends it again
	}
	var batch []reported.Record
	if err := json.Unmarshal(body, &batch); err != nil {
		r.t.Errorf("%v in %s", err, body)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refused == nil {
		r.refused = batch
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	r.kept = append(r.kept, batch...)
}

func (r *flowReceiver) find(matches func(reported.Record) bool) (found reported.Record, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.kept, matches); i >= 0 {
		return r.kept[i], true
	}
	return found, false
}

// flow waits for one that has sent or received data.
func (r *flowReceiver) flow(target string) (found reported.Record) {
	r.t.Helper()
	await(r.t, "the flow "+target, func() (ok bool) {
		found, ok = r.find(func(f reported.Record) bool {
			return f.Kind == reported.KindFlow && f.Target == target && f.Traffic.BytesSent+f.Traffic.BytesReceived > 0
		})
		return ok
	})
	return found
}

// serveFlowNames gives every name one address. It names one address of IPv6, and never answers for another.
func serveFlowNames(conn net.PacketConn) {
	for packet := make([]byte, 1500); ; {
		n, asker, err := conn.ReadFrom(packet)
		var m dnsmessage.Message
		if err != nil || m.Unpack(packet[:n]) != nil {
			return
		}
		q := m.Questions[0]
		record := dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: 600}}
		switch {
		case q.Type == dnsmessage.TypeA:
			record.Body = &dnsmessage.AResource{A: [4]byte{127, 0, 1, 1}}
		case strings.HasSuffix(q.Name.String(), ".1.0.0.0.8.b.d.0.1.0.0.2.ip6.arpa."):
			record.Body = &dnsmessage.PTRResource{PTR: dnsmessage.MustNewName("reverse.example.test.")}
		default:
			continue
		}
		m.Response, m.RecursionAvailable, m.Answers, m.Additionals = true, true, []dnsmessage.Resource{record}, nil
		reply, _ := m.Pack() // a lookup fails without its reply
		_, _ = conn.WriteTo(reply, asker)
	}
}

// testFlows covers the whole machine and sets its resolver, so it is for guests alone.
func testFlows(t *testing.T, m machine) {
	resolver, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:53")
	must(t, errors.Join(err, os.MkdirAll("/etc", 0o755), os.WriteFile("/etc/resolv.conf", []byte("nameserver 127.0.0.1\n"), 0o644)))
	defer resolver.Close()
	go serveFlowNames(resolver)
	receiver := &flowReceiver{t: t}
	siem := httptest.NewServer(receiver)
	defer siem.Close()

	h := &lone{t: t, machine: m, folder: newFolder(t)}
	mount(t, "bpf", h.mkdir("bpf"), "bpf", 0, "")
	h.agent = h.command("--standalone", "--policy-dir", h.mkdir("policies"), "--machine-id", h.write("machine-id", hostMachineID+"\n"),
		"--flows", "--flows-interval=5s", sinksFlag(t, "sinks: [{type: json}, {type: http, url: %q}]", siem.URL))
	h.agent.start()
	h.await("flows to be covered", func(s *standalone.Status) bool { return stateOf(s, coverage.Flow) == coverage.Covered })

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp4", "127.0.1.1:7000")
	must(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.ReadFull(conn, make([]byte, 5)) // the flow shows what came
			conn.Close()
		}
	}()
	_, err = (&net.Resolver{PreferGo: true}).LookupNetIP(t.Context(), "ip4", "api.example.test.")
	must(t, err)
	nc := exec.CommandContext(t.Context(), m.kit.busybox(), "nc", "127.0.1.1", "7000")
	nc.Stdin = strings.NewReader("hello")
	must(t, nc.Run())
	send := func(address string) {
		conn, err := new(net.Dialer).DialContext(t.Context(), "udp", address)
		must(t, err)
		_, err = conn.Write([]byte("ping"))
		must(t, errors.Join(err, conn.Close()))
	}
	send("[2001:db8:2::1]:7001")
	send("[2001:db8:1::1]:7001")

	out := receiver.flow("127.0.1.1:7000")
	equal(t, "the client", []any{int(out.Process.PID), out.Process.Path, out.Process.Args}, []any{nc.Process.Pid, m.kit.busybox(), nc.Args})
	equal(t, "its peer", out.Traffic.PeerName, reported.PeerName{Name: "api.example.test", NameSource: reported.FromDNS})
	in := receiver.flow("tcp/7000")
	equal(t, "the server", int(in.Process.PID), os.Getpid())
	equal(t, "its direction", in.Traffic.Direction, reported.Inbound)

	// On a busy machine the resolver can miss a lookup's 2 s, so the peer is talked to until it has its name.
	await(t, "a reverse name", func() bool {
		send("[2001:db8:1::1]:7001")
		_, ok := receiver.find(func(f reported.Record) bool {
			return f.Target == "[2001:db8:1::1]:7001" && f.Traffic.PeerName == reported.PeerName{Name: "reverse.example.test", NameSource: reported.FromReverse}
		})
		return ok
	})
	silent := receiver.flow("[2001:db8:2::1]:7001").Traffic
	if silent.Name != "" || silent.NameError == "" || silent.Volume != (reported.Volume{Connections: 1, BytesSent: 4, PacketsSent: 1}) {
		t.Errorf("a peer that the resolver is silent about has %+v", silent)
	}
	receiver.mu.Lock()
	refused := receiver.refused
	receiver.mu.Unlock()
	for _, first := range refused {
		if _, ok := receiver.find(func(f reported.Record) bool { return f.ID == first.ID }); !ok {
			t.Errorf("a flow that met an error was not sent again: %+v", first)
		}
	}

	send("127.0.0.1:7002")
	must(t, h.agent.Process.Signal(syscall.SIGTERM))
	equal(t, "exit status", h.agent.wait().status, 0)
	contains(t, "the flows of an agent that has stopped", h.agent.stdout(), `"target":"127.0.0.1:7002"`)
	equal(t, "exit status of uninstall", h.command("uninstall").execute().status, 0)
}
