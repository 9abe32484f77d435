package canary

import (
	"context"
	"errors"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/internal/helper"
)

// Main is the helper process.
func Main(parent helper.Conn, _ []string) error {
	for {
		op, fds, err := helper.Receive[Operation](context.Background(), parent)
		if err != nil {
			return err
		}
		switch op.Verb {
		case setUp:
			err = prepare(fds[0])
		case Open:
			err = open("." + op.File)
		case Exec:
			err = run("."+op.File, op.Argument)
		case Connect, SendTo, Send, Greet:
			err = reach(op.Verb, op.Peer)
		case Resolve:
			err = resolve(op.Peer)
		case Call:
			_, err = unix.Getsid(0)
		case Exercise:
			err = exercise()
		case Link:
			// An earlier helper may have died between the two.
			err = errors.Join(unix.Symlink("."+Watched, "."+Linked), unix.Unlink("."+Linked))
		case Accept:
			err = arrive(unix.SOCK_STREAM, op.Peer)
		case Receive:
			err = arrive(unix.SOCK_DGRAM, op.Peer)
		}

		var answer syscall.Errno
		if err != nil && !errors.As(err, &answer) {
			return err
		}
		if err := helper.Send(parent, answer); err != nil {
			return err
		}
	}
}

func prepare(files int) error {
	if err := unix.Fchdir(files); err != nil {
		return err
	}
	// Under its own root, the canary's path is built the quick way, as most are. Without
	// CAP_SYS_CHROOT it goes the general way.
	if err := unix.Chroot("."); err != nil && !errors.Is(err, unix.EPERM) {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	// Without CAP_NET_ADMIN the network source is down anyway, and the others need no loopback.
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback); !errors.Is(err, unix.EPERM) {
		return err
	}
	return nil
}

func open(path string) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func run(path, argument string) error {
	pid, err := syscall.ForkExec(path, []string{path, argument}, nil)
	if err != nil {
		return err
	}
	for {
		if _, err := unix.Wait4(pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// exercise gives flags that do not exist, which the kernel looks at only after the capability.
func exercise() error {
	if _, err := unix.Fsopen("", -1); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}

// arrive plays both ends of a flow, and returns once its first packet has arrived.
func arrive(kind int, local netip.AddrPort) error {
	family, address := sockaddr(local)
	client, server, err := socketPair(family, kind)
	if err != nil {
		return err
	}
	defer unix.Close(client)
	defer unix.Close(server) // first, which resets the connection and frees the port at once
	if err := unix.Bind(server, address); err != nil {
		return err
	}
	if kind == unix.SOCK_DGRAM {
		_, err := relay(client, server, []byte{0}, address)
		return err
	}
	if err := unix.Listen(server, 1); err != nil {
		return err
	}
	return unix.Connect(client, address)
}

func socketPair(family, kind int) (client, server int, err error) {
	if client, err = unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0); err != nil {
		return 0, 0, err
	}
	if server, err = unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0); err != nil {
		unix.Close(client)
	}
	return client, server, err
}

func reach(verb Verb, peer netip.AddrPort) error {
	family, address := sockaddr(peer)
	socket, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	if verb == Connect {
		return unix.Connect(socket, address)
	}
	if verb == Send {
		if err := unix.Bind(socket, &unix.SockaddrInet4{Addr: peer.Addr().As4()}); err != nil {
			return err
		}
		address = &unix.SockaddrInet4{Port: int(peer.Port())}
	}
	payload := make([]byte, 16)
	if verb == Greet {
		copy(payload, "\xc0\x00\x00\x00\x01") // a long header of version 1
	}
	return unix.Sendto(socket, payload, 0, address)
}

func sockaddr(peer netip.AddrPort) (int, unix.Sockaddr) {
	if peer.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: peer.Addr().As4(), Port: int(peer.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: peer.Addr().As16(), Port: int(peer.Port())}
}
