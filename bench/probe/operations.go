package main

import (
	"errors"
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bench/internal/scene"
)

// An operation sets itself up, and hands a function that does it once to use. That one's argument picks among files.
type operation func(use func(do func(variant int) error) error) error

func once(op operation) error {
	return op(func(do func(int) error) error { return do(0) })
}

func opening(file string) operation {
	return func(use func(func(int) error) error) error {
		var paths [scene.Variants][]byte
		for i := range paths {
			paths[i] = []byte(scene.Variant(file, i) + "\x00")
		}
		cwd := unix.AT_FDCWD
		return use(func(variant int) error {
			fd, _, errno := unix.RawSyscall(unix.SYS_OPENAT, uintptr(cwd), uintptr(unsafe.Pointer(&paths[variant%len(paths)][0])), unix.O_RDONLY)
			if errno != 0 {
				return errno
			}
			unix.RawSyscallNoError(unix.SYS_CLOSE, fd, 0, 0)
			return nil
		})
	}
}

func executing(use func(func(int) error) error) error {
	return use(func(int) error { return spawn(scene.Program) })
}

func spawn(program string) error {
	pid, err := syscall.ForkExec(program, []string{program}, nil)
	if err != nil {
		return err
	}
	var status unix.WaitStatus
	for _, err = unix.Wait4(pid, &status, 0, nil); errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(pid, &status, 0, nil)
	}
	if err == nil && status != 0 {
		err = fmt.Errorf("%s ended with the status %#x", program, status)
	}
	return err
}

// bound returns a socket on loopback, and its address. A port of 0 is any.
func bound(kind, port int) (int, unix.Sockaddr, error) {
	fd, err := unix.Socket(unix.AF_INET, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, err
	}
	bindErr := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
	address, err := unix.Getsockname(fd)
	if err := errors.Join(bindErr, err); err != nil {
		return 0, nil, errors.Join(err, unix.Close(fd))
	}
	return fd, address, nil
}

// connecting connects, accepts and resets, so that no port is left waiting.
func connecting(use func(func(int) error) error) error {
	listener, address, err := bound(unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(listener)
	if err := unix.Listen(listener, 1); err != nil {
		return err
	}
	return use(func(int) error {
		client, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		if err != nil {
			return err
		}
		if err := errors.Join(unix.SetsockoptLinger(client, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}), unix.Connect(client, address)); err != nil {
			return errors.Join(err, unix.Close(client))
		}
		server, _, err := unix.Accept(listener)
		return errors.Join(err, unix.Close(client), unix.Close(server))
	})
}

// sending has one socket send a datagram, and another receive it.
func sending(port int, connected bool, datagram []byte) operation {
	return func(use func(func(int) error) error) error {
		receiver, address, err := bound(unix.SOCK_DGRAM, port)
		if err != nil {
			return err
		}
		defer unix.Close(receiver)
		sender, _, err := bound(unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		defer unix.Close(sender)
		if connected {
			if err := unix.Connect(sender, address); err != nil {
				return err
			}
			address = nil
		}
		buffer := make([]byte, len(datagram))
		return use(func(int) error {
			if err := unix.Sendto(sender, datagram, 0, address); err != nil {
				return err
			}
			_, err := unix.Read(receiver, buffer)
			return err
		})
	}
}

func asking(domain string) operation {
	return func(use func(func(int) error) error) error {
		const port = 53
		query, err := (&dnsmessage.Message{
			Header:    dnsmessage.Header{ID: 1, RecursionDesired: true},
			Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(domain + "."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}},
		}).Pack()
		if err != nil {
			return err
		}
		return sending(port, true, query)(use)
	}
}
