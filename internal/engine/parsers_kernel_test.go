//go:build kernel

package engine

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/policy"
)

// These targets fuzz the kernel's own parsers, through real sockets. Run one as root, with -tags kernel.

// confine moves this process to a cgroup of its own. The function that it returns moves the calling
// goroutine, for good, to a network of their own.
func confine(tb testing.TB) (cgroup.Group, func(testing.TB)) {
	own, err := cgroup.Own()
	must(tb, err)
	group, network := own.Child(fmt.Sprint("sightline-test-", os.Getpid())), -1
	must(tb, group.Create())
	must(tb, group.Add(os.Getpid()))
	tb.Cleanup(func() {
		unix.Close(network)
		must(tb, own.Add(os.Getpid()))
		must(tb, os.Remove(string(group)))
	})
	return group, func(tb testing.TB) {
		runtime.LockOSThread()
		if network < 0 {
			must(tb, unix.Unshare(unix.CLONE_NEWNET))
			loopbackUp(tb)
			network, err = unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
			must(tb, err)
		}
		must(tb, unix.Setns(network, unix.CLONE_NEWNET))
	}
}

// fuzzRig puts this process under rules that report everything. The function that it returns starts an input.
func fuzzRig(f *testing.F, hooks bpf.Hooks) func(*testing.T) *rig {
	f.Helper()
	group, enter := confine(f)
	r, p := newRig(f, group, hooks), expecting()
	p.Protocol, p.Network.Deny = only(), []policy.Network{{Domain: domain("api.test")}}
	r.apply(policy.Set{p})
	return func(t *testing.T) *rig {
		enter(t)
		r.t = t
		r.take(bpf.StreamDNS)
		return r
	}
}

// vector takes from data a field that has its length before it, in some bytes.
func vector(data *[]byte, width int) (field []byte, ok bool) {
	if len(*data) < width {
		return nil, false
	}
	end := 0
	for _, b := range (*data)[:width] {
		end = end<<8 | int(b)
	}
	if end += width; end > len(*data) {
		return nil, false
	}
	field, *data = (*data)[width:end], (*data)[end:]
	return field, true
}

// firstALPN is the reference: it reads a stream that holds a whole, well-formed ClientHello.
func firstALPN(stream []byte) (alpn string, ok bool) {
	var message []byte
	for bytes.HasPrefix(stream, []byte{0x16, 3}) && len(stream) > 3 {
		stream = stream[3:]
		piece, _ := vector(&stream, 2)
		if message = append(message, piece...); piece == nil {
			break
		}
	}
	message, isHello := bytes.CutPrefix(message, []byte{1})
	body, ok := vector(&message, 3)
	if !isHello || !ok || len(body) < 34 {
		return "", false
	}
	body = body[34:]
	var extensions []byte
	for _, width := range []int{1, 2, 1, 2} {
		if extensions, ok = vector(&body, width); !ok {
			return "", false
		}
	}
	for len(body) == 0 && len(extensions) >= 2 {
		isALPN := extensions[0] == 0 && extensions[1] == 16
		extensions = extensions[2:]
		extension, ok := vector(&extensions, 2)
		if !ok {
			return "", false
		}
		if isALPN {
			list, _ := vector(&extension, 2)
			first, ok := vector(&list, 1)
			return strings.ReplaceAll(string(first[:min(len(first), policy.MaxALPNLen+1)]), "\x00", "?"), ok
		}
	}
	return "", len(body)+len(extensions) == 0
}

func FuzzKernelOpening(f *testing.F) {
	for _, alpn := range [][]string{nil, {"h2", "http/1.1"}, {strings.Repeat("x", 255)}, {"a\x00b"}} {
		hello := clientHello(f, alpn...)
		f.Add(hello, []byte{1, 4, 200})
		f.Add(records(hello[5:], 7), []byte{3})
		f.Add(hello[:len(hello)/2], []byte{})
	}
	f.Add([]byte("GET / HTTP/1.1\r\n"), []byte{2})
	start := fuzzRig(f, bpf.Protocols)
	f.Fuzz(func(t *testing.T, data, sizes []byte) {
		if data = data[:min(len(data), 16000)]; len(data) == 0 {
			return
		}
		r := start(t)
		listener := listen(t, "127.0.0.1:0")
		classify := func(sizes ...byte) bpf.Protocol {
			client, server := pair(t, listener)
			trickle(t, client, server, data, sizes...)
			reset(t, client)
			events := r.take(bpf.StreamProtocol)
			if len(events) != 1 {
				t.Fatalf("got %+v, want one event for a connection", events)
			}
			return events[0].Protocol
		}
		whole := classify()
		if cut := classify(sizes...); data[0] == 0x16 && cut != whole {
			t.Errorf("it is %+v in one segment, and %+v in several", whole, cut)
		}
		if alpn, ok := firstALPN(data); ok && whole != (bpf.Protocol{Kind: bpf.KindTLS, ALPN: alpn}) {
			t.Errorf("got %+v, want TLS with ALPN %q", whole, alpn)
		}
	})
}

// asReported gives a name as the kernel does.
func asReported(name dnsmessage.Name) string {
	text := []byte(strings.ReplaceAll(strings.TrimSuffix(name.String(), "."), "\x00", "?"))
	for i, letter := range text {
		if letter >= 'A' && letter <= 'Z' {
			text[i] |= 0x20
		}
	}
	return string(text)
}

func FuzzKernelQuestion(f *testing.F) {
	two := question("A.example.test", dnsmessage.TypeA)
	two.Questions = append(two.Questions, question("b.example.test", dnsmessage.TypeAAAA).Questions...)
	f.Add(pack(f, two), []byte{})
	f.Add(pack(f, question(longestName(), dnsmessage.TypeTXT)), []byte{1, 1, 13, 100})
	f.Add([]byte("\x00\x07\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\xc0\x0c\x00\x01\x00\x01"), []byte{2})
	start := fuzzRig(f, bpf.DNS)
	f.Fuzz(func(t *testing.T, data, sizes []byte) {
		data = data[:min(len(data), 600)]
		r := start(t)
		asked := func() (names []string) {
			for _, event := range r.take(bpf.StreamDNS) {
				names = append(names, event.Domain)
			}
			return names
		}
		unread := func() uint64 {
			tally, err := r.subject.Tally()
			must(t, err)
			return tally.Unresolved[bpf.StreamDNS]
		}
		before := unread()
		listenUDP(t, resolver4)
		_, err := mustDial(t, "udp", resolver4).Write(data)
		must(t, err)
		overUDP := asked()

		// Whatever the message is, the stream goes on with the next.
		client, server := pair(t, listen(t, resolver4))
		trickle(t, client, server, slices.Concat(framed(data), framed(pack(t, question("next.test", dnsmessage.TypeA)))), sizes...)
		reset(t, client)
		if overTCP := asked(); unread() > before {
			return // which is a gap
		} else if !slices.Equal(overTCP, append(slices.Clone(overUDP), "next.test")) {
			t.Errorf("got %q over UDP and %q over TCP", overUDP, overTCP)
		}

		var parser dnsmessage.Parser
		if header, err := parser.Start(data); err != nil || header.Response {
			return
		}
		for i := 0; ; i++ {
			q, err := parser.Question()
			if err != nil {
				return
			}
			if want := asReported(q.Name); i >= len(overUDP) || overUDP[i] != want {
				t.Fatalf("got %q, want %q at %d", overUDP, want, i)
			}
		}
	})
}

func FuzzKernelAnswer(f *testing.F) {
	const name = "api.test"
	query := pack(f, question(name, dnsmessage.TypeA))
	seed := answer(name, netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("::ffff:192.0.2.2"))
	seed.Answers = slices.Insert(seed.Answers, 0, dnsmessage.Resource{
		Header: seed.Answers[0].Header, Body: &dnsmessage.CNAMEResource{CNAME: dnsmessage.MustNewName("edge.test.")},
	})
	f.Add(byte(4), pack(f, seed)[len(query):], []byte{})
	f.Add(byte(9), pack(f, seed)[len(query):], []byte{1, 30, 7, 7})
	start := fuzzRig(f, bpf.DNS)
	f.Fuzz(func(t *testing.T, count byte, section, sizes []byte) {
		r := start(t)
		reply := append(pack(t, answer(name)), section[:min(len(section), 600)]...)
		reply[7] = count
		began := host.Uptime()
		if len(sizes) == 0 {
			resolver := listenUDP(t, resolver4)
			exchange(t, mustDial(t, "udp", resolver4), resolver, query, reply)
		} else {
			client, server := pair(t, listen(t, resolver4))
			trickle(t, client, server, framed(query))
			trickle(t, server, client, framed(reply), sizes...)
			reset(t, client)
		}
		tally, err := r.subject.Tally()
		must(t, err)
		if tally.Unresolved[bpf.StreamNetwork] > 0 {
			t.Error("the answer could not be followed")
		}
		for _, address := range addressesIn(t, reply) {
			if !r.subject.Learned(address.Unmap(), name, began) && tally.Unlearned == 0 { // a long run uses up the budget
				t.Errorf("%v was not learned", address)
			}
		}
	})
}

// addressesIn is the reference: the addresses in an answer, as far as it is well formed.
func addressesIn(t *testing.T, reply []byte) (addresses []netip.Addr) {
	var parser dnsmessage.Parser
	_, err := parser.Start(reply)
	must(t, err)
	must(t, parser.SkipAllQuestions())
	for {
		header, err := parser.AnswerHeader()
		if err != nil {
			return addresses
		}
		body, err := parser.UnknownResource()
		if err != nil {
			return addresses
		}
		address, ok := netip.AddrFromSlice(body.Data)
		if ok && header.Class == dnsmessage.ClassINET && header.Type == map[bool]dnsmessage.Type{true: dnsmessage.TypeA, false: dnsmessage.TypeAAAA}[address.Is4()] {
			addresses = append(addresses, address)
		}
	}
}
