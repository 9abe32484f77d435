package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/test/faults/witness"
)

const (
	errRefused = unix.EPERM
	// program is a copy of busybox on the file system of the denied files, so that it can be linked there.
	program = witness.Denied + "/program"
	// delivery is how long data may take over loopback before it counts as dropped.
	delivery = 30 * time.Millisecond
)

// attempt is an operation with the target that its finding will have. try returns errRefused if it was.
type attempt struct {
	target string
	try    func() error
}

// unprepared does not wrap the error, which must not pass for a refusal of the operation itself.
func unprepared(step string, err error) error { return errors.New(step + ": " + err.Error()) }

// tools are what operations need. Every packet goes to one of these sockets, on loopback.
type tools struct {
	server   *net.TCPListener
	resolver *net.UDPConn
}

func newTools() (*tools, error) {
	busybox, err := os.ReadFile("/bin/busybox")
	if err != nil {
		return nil, err
	}
	err = errors.Join(os.MkdirAll(witness.Denied+"/open", 0o700), os.MkdirAll(witness.Denied+"/exec", 0o700), os.WriteFile(program, busybox, 0o700))
	loopback := net.IPv4(127, 0, 0, 1)
	server, serverErr := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback})
	resolver, resolverErr := net.ListenUDP("udp4", &net.UDPAddr{IP: loopback, Port: 53})
	return &tools{server, resolver}, errors.Join(err, serverErr, resolverErr)
}

// open makes its file with mknod, since creating one in the usual way is an open too.
func (t *tools) open(name string) attempt {
	path := filepath.Join(witness.Denied, "open", name)
	return attempt{path, func() error {
		if err := unix.Mknod(path, unix.S_IFREG|0o600, 0); err != nil && !errors.Is(err, unix.EEXIST) {
			return unprepared("make the file", err)
		}
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		return unix.Close(fd)
	}}
}

func (t *tools) exec(n int) attempt {
	path := filepath.Join(witness.Denied, "exec", fmt.Sprint(n))
	return attempt{path, func() error {
		if err := os.Link(program, path); err != nil {
			return unprepared("make the program", err)
		}
		pid, err := syscall.ForkExec(path, []string{"true"}, nil)
		for err == nil {
			if _, err = unix.Wait4(pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
				break
			}
			err = nil
		}
		return err
	}}
}

// connect sends nothing.
func (t *tools) connect(n int) attempt {
	peer := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 64 + byte(n>>16), byte(n >> 8), byte(n)}), 9)
	return attempt{peer.String(), func() error {
		conn, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(peer))
		if err != nil {
			return err
		}
		return conn.Close()
	}}
}

// greet sends a ClientHello whose ALPN holds the number. A refusal shows as data that never arrives.
func (t *tools) greet(n int) attempt {
	alpn := fmt.Sprint("op", n)
	return attempt{"tls/" + alpn, func() error {
		client, err := net.DialTCP("tcp4", nil, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(t.server.Addr().String())))
		if err != nil {
			return unprepared("reach the server", err)
		}
		defer client.Close()
		server, err := t.server.AcceptTCP()
		if err != nil {
			return err
		}
		defer server.Close()
		// With no linger, nothing is sent again after the close.
		_, err = client.Write(clientHello(alpn))
		if err = errors.Join(err, client.SetLinger(0), server.SetLinger(0), server.SetReadDeadline(time.Now().Add(delivery))); err != nil {
			return err
		}
		if _, err = server.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
			return errRefused
		}
		return err
	}}
}

func clientHello(alpn string) []byte {
	sized := func(parts ...[]byte) []byte {
		body := slices.Concat(parts...)
		return append(binary.BigEndian.AppendUint16(nil, uint16(len(body))), body...)
	}
	const handshake, hello, alpnExtension = 22, 1, 16
	return slices.Concat([]byte{handshake, 3, 1}, sized([]byte{hello, 0}, sized(
		[]byte{3, 3}, make([]byte, 32), []byte{0}, // the version, the random bytes and no session
		sized([]byte{0x13, 0x01}), []byte{1, 0}, // one cipher and no compression
		sized([]byte{0, alpnExtension}, sized(sized([]byte{byte(len(alpn))}, []byte(alpn)))),
	)))
}

func (t *tools) ask(n int) attempt {
	name := fmt.Sprintf("op%d.%s", n, witness.Domain)
	return attempt{name, func() error { return t.question(name) }}
}

// flood asks for another name each time, and a long one, so that few fill the ring.
func (t *tools) flood(n, burst int) attempt {
	shared, padding, asked := fmt.Sprintf("op%d-%d.%s", n, burst, witness.Domain), strings.Repeat("."+strings.Repeat("x", 63), 3), 0
	return attempt{shared, func() error {
		asked++
		return t.question(fmt.Sprint(asked, padding, witness.Burst, shared))
	}}
}

// question is never answered: the resolver's socket only keeps the kernel from replying with an error.
func (t *tools) question(name string) error {
	message := []byte{0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0}
	for label := range strings.SplitSeq(name, ".") {
		message = append(append(message, byte(len(label))), label...)
	}
	conn, err := net.Dial("udp4", t.resolver.LocalAddr().String())
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Write(append(message, 0, 0, 1, 0, 1))
	return err
}
