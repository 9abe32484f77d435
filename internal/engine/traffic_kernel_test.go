//go:build kernel

package engine

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/watch"
)

// gauge is a site whose flows are counted.
type gauge struct {
	*site
	usage []watch.Usage // Engine.mu guards it
}

func (g *gauge) Count(usage []watch.Usage) { g.usage = append(g.usage, usage...) }

func (g *gauge) start() {
	opts := g.options(nil)
	opts.Watches.Watches = []watch.Watch{{Behavior: coverage.Flow, Meter: g}}
	g.engine.Update(g.t.Context(), g.subject, opts)
	g.await("coverage", g.isCovered)
}

func (g *gauge) isCovered() bool {
	return g.ledger.State(g.subject.name, coverage.Flow) == coverage.Covered
}

// await takes rounds until something holds, or the verifier has turned the programs down.
func (g *gauge) await(what string, holds func() bool) {
	for deadline := time.Now().Add(3 * patience); !holds(); time.Sleep(moment / 10) {
		must(g.t, g.engine.Round(g.t.Context()))
		rejections := g.engine.Rejections(coverage.NetworkFlows)
		if time.Now().After(deadline) || len(rejections) > 0 && rejections[0].Cause.Reason == coverage.KernelUnsupported {
			g.t.Fatalf("waited in vain for %s: %+v, %+v", what, rejections, g.ledger.Status())
		}
	}
}

func (g *gauge) turn(t *testing.T) {
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	must(t, g.engine.takeCounts())
}

// sums returns the flows since the last call, by "direction transport peer [domain] pid".
func (g *gauge) sums(t *testing.T) map[string]watch.Usage {
	g.turn(t)
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	sums := map[string]watch.Usage{}
	for _, u := range g.usage {
		line := strings.Join(strings.Fields(fmt.Sprintln(u.Direction, u.Transport, u.Peer, u.Domain, u.Process.PID)), " ")
		u.Add(sums[line].Volume)
		sums[line] = u
	}
	g.usage = nil
	return sums
}

func hasFlow(t *testing.T, sums map[string]watch.Usage, route string, pid int, connections, sent, received uint64) watch.Usage {
	t.Helper()
	u, ok := sums[fmt.Sprint(route, " ", pid)]
	// On a busy machine TCP may send a segment twice.
	matches := func(got, want uint64) bool { return got == want || u.Transport == "tcp" && got > want && got <= 2*want }
	if !ok || u.Connections != connections || !matches(u.BytesSent, sent) || !matches(u.BytesReceived, received) {
		t.Errorf("%s of process %d: want %d connections, %d bytes sent and %d received; got %+v among %+v", route, pid, connections, sent, received, u.Volume, sums)
	}
	return u
}

// converse sends 100 bytes and answers with 30.
func converse(t *testing.T, client, server net.Conn) {
	t.Helper()
	trickle(t, client, server, make([]byte, 100))
	trickle(t, server, client, make([]byte, 30))
}

func TestKernelTraffic(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		// Tail loss probes would send data twice whenever an acknowledgement is a moment late. The setting is this network's own.
		must(t, os.WriteFile("/proc/sys/net/ipv4/tcp_early_retrans", []byte("0"), 0o600))
		older := listen(t, "127.0.0.1:7000")
		olderClient, olderServer := pair(t, older)
		for _, conn := range []net.Conn{olderClient, olderServer} {
			if tcp, ok := conn.(*net.TCPConn); ok {
				must(t, tcp.SetKeepAlive(false)) // or it is seen before its turn
			}
		}
		g := &gauge{site: newSite(t, group, nil)}
		if slices.ContainsFunc(g.ledger.Sources(), func(s coverage.SourceStatus) bool { return s.Source == coverage.NetworkFlows }) {
			t.Error("the source is up, though nothing asks for it")
		}
		g.start()
		self := os.Getpid()

		t.Run("connections", func(t *testing.T) { testCountedConnections(t, g) })
		t.Run("older sockets", func(t *testing.T) {
			converse(t, olderClient, olderServer)
			sums := g.sums(t)
			hasFlow(t, sums, "outbound tcp 127.0.0.1:7000", self, 1, 100, 30)
			hasFlow(t, sums, "inbound tcp 127.0.0.1:7000", 0, 1, 0, 100)
			hasFlow(t, sums, "inbound tcp 127.0.0.1:7000", self, 0, 30, 0)

			client, server := pair(t, older)
			converse(t, client, server)
			hasFlow(t, g.sums(t), "inbound tcp 127.0.0.1:7000", self, 1, 30, 100)
		})
		t.Run("datagrams", func(t *testing.T) { testCountedDatagrams(t, g) })
		t.Run("names", func(t *testing.T) { testNamedPeers(t, g) })
		t.Run("a process that has ended", func(t *testing.T) { testEndedProcess(t, g) })
		t.Run("nothing is lost to a reading", func(t *testing.T) { testReadingLosesNothing(t, g) })
		t.Run("too many peers", func(t *testing.T) { testTooManyPeers(t, g) })
		t.Run("programs that count nothing", func(t *testing.T) {
			g.engine.mu.Lock()
			whole := g.engine.prober.rules
			g.engine.prober.rules = newRuleset("", whole.Armed, watch.Set{}, "")
			must(t, g.engine.link(g.engine.prober, bpf.Traffic))
			g.engine.mu.Unlock()
			g.await("a missed canary", func() bool {
				return slices.ContainsFunc(g.ledger.Gaps(), func(gap coverage.Gap) bool {
					return gap.Key.Behavior == coverage.Flow && gap.Cause.Reason == coverage.CanaryMissed
				})
			})
			g.engine.mu.Lock()
			g.engine.prober.rules = whole
			g.engine.mu.Unlock()
			g.await("coverage", g.isCovered)
		})

		exchange(t, mustDial(t, "udp", "127.0.0.1:7006"), listenUDP(t, "127.0.0.1:7006"), []byte("last"), []byte("words"))
		must(t, g.engine.Finish(t.Context(), g.subject))
		hasFlow(t, g.sums(t), "outbound udp 127.0.0.1:7006", self, 1, 4, 5)
	})
}

func testCountedConnections(t *testing.T, g *gauge) {
	for _, address := range []string{"127.0.0.1:7001", "[::1]:7001"} {
		began, listener := time.Now(), listen(t, address)
		for range 3 {
			client, server := pair(t, listener)
			converse(t, client, server)
			reset(t, client)
		}
		sums := g.sums(t)
		hasFlow(t, sums, "inbound tcp "+address, os.Getpid(), 3, 90, 300)
		u := hasFlow(t, sums, "outbound tcp "+address, os.Getpid(), 3, 300, 90)
		program, err := os.Executable()
		if must(t, err); u.Process.Path != program || !slices.Equal(u.Process.Args, os.Args) || u.Process.Parents[0].PID != uint32(os.Getppid()) {
			t.Errorf("got %+v among %+v", u.Process, sums)
		}
		if u.First.Before(began.Add(-time.Second)) || u.Last.Before(u.First) || u.Last.After(time.Now().Add(time.Second)) {
			t.Errorf("a flow since %v is dated from %v to %v", began, u.First, u.Last)
		}
	}
}

func testCountedDatagrams(t *testing.T, g *gauge) {
	for _, address := range []string{"127.0.0.1:7002", "[::1]:7002"} {
		server := listenUDP(t, address)
		for range 2 {
			exchange(t, mustDial(t, "udp", address), server, make([]byte, 40), make([]byte, 7))
		}
		sums := g.sums(t)
		hasFlow(t, sums, "outbound udp "+address, os.Getpid(), 2, 80, 14)
		if u := hasFlow(t, sums, "inbound udp "+address, os.Getpid(), 2, 14, 80); u.PacketsSent != 2 || u.PacketsReceived != 2 {
			t.Errorf("got %+v, want two packets each way", u.Volume)
		}
	}
}

func testNamedPeers(t *testing.T, g *gauge) {
	peer, resolver := netip.MustParseAddrPort("127.0.1.1:7003"), listenUDP(t, resolver4)
	listener := listen(t, peer.String())
	var ends [][2]net.Conn
	for _, name := range []string{"first.example.test", "second.example.test"} {
		exchange(t, mustDial(t, "udp", resolver4), resolver, pack(t, question(name, dnsmessage.TypeA)), pack(t, answer(name, peer.Addr())))
		client, server := pair(t, listener)
		ends = append(ends, [2]net.Conn{client, server})
	}
	g.sums(t)
	for _, end := range ends {
		converse(t, end[0], end[1])
	}
	sums := g.sums(t)
	hasFlow(t, sums, "outbound tcp 127.0.1.1:7003 first.example.test", os.Getpid(), 0, 100, 30)
	hasFlow(t, sums, "outbound tcp 127.0.1.1:7003 second.example.test", os.Getpid(), 0, 100, 30)
}

func testEndedProcess(t *testing.T, g *gauge) {
	listenUDP(t, "127.0.0.1:7004")
	child := exec.CommandContext(t.Context(), "/proc/self/exe", strings.Repeat("x", 3000))
	child.Env = append(os.Environ(), sendVariable+"=127.0.0.1:7004")
	must(t, child.Run())
	sums := g.sums(t)
	hasFlow(t, sums, "inbound udp 127.0.0.1:7004", os.Getpid(), 1, 0, 1)
	p := hasFlow(t, sums, "outbound udp 127.0.0.1:7004", child.Process.Pid, 1, 1, 0).Process
	if p == nil || !filepath.IsAbs(p.Path) || len(p.Args) != 2 || !p.ArgsCut || p.Parents[0].PID != uint32(os.Getpid()) {
		t.Errorf("got process %+v", p)
	}
}

func testReadingLosesNothing(t *testing.T, g *gauge) {
	const senders, each = 2, 3000
	listenUDP(t, "127.0.0.1:7005")
	var sending sync.WaitGroup
	for range senders {
		conn := mustDial(t, "udp", "127.0.0.1:7005")
		sending.Go(func() {
			for i := range each {
				if _, err := conn.Write([]byte{0, 0}); err != nil {
					t.Error(err)
				}
				if i%1000 == 500 {
					g.turn(t) // while the other sends
				}
			}
		})
	}
	sending.Wait()
	hasFlow(t, g.sums(t), "outbound udp 127.0.0.1:7005", os.Getpid(), senders, 2*senders*each, 0)
	g.hasGaps()
}

// testTooManyPeers holds off the rounds, each of which would bring a new budget.
func testTooManyPeers(t *testing.T, g *gauge) {
	const extra = 50
	conn := listenUDP(t, "127.0.0.1:7007")
	func() {
		g.engine.mu.Lock()
		defer g.engine.mu.Unlock()
		must(t, g.engine.takeCounts())
		g.usage = nil
		for port := range uint16(bpf.CountBudget + extra) {
			_, err := conn.WriteToUDPAddrPort([]byte{0}, netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), 10000+port))
			must(t, err)
		}
	}()
	if sums := g.sums(t); len(sums) != bpf.CountBudget {
		t.Errorf("got %d flows, want %d", len(sums), bpf.CountBudget)
	}
	g.hasGaps("flow observation CapacityExceeded")
	if packets := g.events(coverage.NetworkFlows); packets.Dropped[coverage.RingFull]/extra != 1 { // a closing connection may add a few
		t.Errorf("got %+v, want %d packets dropped", packets, extra)
	}
}

// sendVariable has a copy of the test send one byte to an address, and end.
const sendVariable = "SIGHTLINE_TEST_SEND"

func sendOne(address string) error {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(address)))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = io.WriteString(conn, "x")
	return err
}
