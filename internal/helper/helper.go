// Package helper starts this program again in a supporting role, joined to its parent by a socket.
package helper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Role is a helper's argv[0]. None has the product's name in it, so that killing processes by
// that name leaves the guardian to clean up.
type Role string

// The roles.
const (
	Canary   Role = "sl-canary"
	Guardian Role = "sl-guardian"
	Launcher Role = "sl-launch"
	Witness  Role = "sl-witness"
)

const (
	maxMessage     = 32 << 10
	maxDescriptors = 253 // SCM_MAX_FD
)

// Options says how to start a helper.
type Options struct {
	Role Role
	Args []string
	// Inherit gives the helper this process's environment and all that it inherited: standard
	// streams and other descriptors. Otherwise it has standard error alone.
	Inherit bool
	Sys     *syscall.SysProcAttr
}

// Process is a running helper.
type Process struct {
	Conn
	*os.Process
}

// Start starts a helper. Its socket closes when this process ends, however it does.
func Start(opts Options) (*Process, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", opts.Role, err)
	}
	defer unix.Close(pair[1])
	conn, err := newConn(pair[0])
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", opts.Role, err)
	}

	// The socket keeps its number, so it takes the place of nothing that is inherited.
	const closed = ^uintptr(0)
	attr := &syscall.ProcAttr{Sys: opts.Sys, Env: []string{"GOMAXPROCS=1"}}
	for fd := range uintptr(pair[1]) {
		flags, err := unix.FcntlInt(fd, unix.F_GETFD, 0)
		if err != nil || flags&unix.FD_CLOEXEC != 0 || !opts.Inherit && fd != 2 {
			fd = closed
		}
		attr.Files = append(attr.Files, fd)
	}
	attr.Files = append(attr.Files, uintptr(pair[1]))
	if opts.Inherit {
		attr.Env = os.Environ()
	}

	pid, err := syscall.ForkExec("/proc/self/exe", append([]string{string(opts.Role), strconv.Itoa(pair[1])}, opts.Args...), attr)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("start %s: %w", opts.Role, err)
	}
	process, _ := os.FindProcess(pid) // never fails on Linux
	return &Process{conn, process}, nil
}

// Stop kills the helper and waits for it.
func (p *Process) Stop() {
	p.Close()
	// Both fail only if it is gone already.
	_ = p.Kill()
	_, _ = p.Wait()
}

// Serve runs main and exits, if this process was started as a helper in that role.
func Serve(role Role, main func(parent Conn, args []string) error) {
	if len(os.Args) < 2 || os.Args[0] != string(role) {
		return
	}
	fd, err := strconv.Atoi(os.Args[1])
	if err == nil {
		var parent Conn
		if parent, err = newConn(fd); err == nil {
			err = main(parent, os.Args[2:])
		}
	}
	if err != nil && !Gone(err) {
		fmt.Fprintf(os.Stderr, "sightline: %s: %v\n", role, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Gone reports whether an error means that the other end has closed.
func Gone(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET)
}

// Conn carries whole messages, and descriptors with them.
type Conn struct {
	socket           *net.UnixConn
	encoded, control []byte // for Receive
}

func newConn(fd int) (Conn, error) {
	file := os.NewFile(uintptr(fd), "helper")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return Conn{}, err
	}
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return Conn{}, fmt.Errorf("descriptor %d is not a Unix socket", fd)
	}
	return Conn{socket, make([]byte, maxMessage), make([]byte, unix.CmsgSpace(4*maxDescriptors))}, nil
}

// Close closes this end.
func (c Conn) Close() { c.socket.Close() }

// Send sends a message. The descriptors stay open here.
func Send[T comparable](c Conn, message T, fds ...int) error {
	encoded, err := json.Marshal(message)
	if err != nil {
		return err
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	_, _, err = c.socket.WriteMsgUnix(encoded, rights, nil)
	return err
}

// Receive waits for a message, and is for one goroutine at a time. The caller owns the descriptors that came with it.
func Receive[T comparable](ctx context.Context, c Conn) (message T, fds []int, err error) {
	if err := c.socket.SetReadDeadline(time.Time{}); err != nil {
		return message, nil, err
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // fails only on a closed socket, which ends the read too
	})
	defer func() {
		if !stop() {
			<-interrupted
		}
	}()

	encoded, control := c.encoded, c.control
	n, controlLen, _, _, err := c.socket.ReadMsgUnix(encoded, control)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return message, nil, context.Cause(ctx)
	case err != nil:
		return message, nil, err
	case n == 0:
		return message, nil, io.EOF
	}

	controls, err := unix.ParseSocketControlMessage(control[:controlLen])
	if err == nil && len(controls) > 0 {
		fds, err = unix.ParseUnixRights(&controls[0])
	}
	if err != nil {
		return message, nil, err
	}
	return message, fds, json.Unmarshal(encoded[:n], &message)
}

// Call sends a request and waits for its reply. After an error, replies may be out of step.
func Call[Reply, Request comparable](ctx context.Context, c Conn, request Request, fds ...int) (Reply, error) {
	if err := Send(c, request, fds...); err != nil {
		var none Reply
		return none, err
	}
	reply, _, err := Receive[Reply](ctx, c)
	return reply, err
}
