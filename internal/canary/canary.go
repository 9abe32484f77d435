// Package canary makes harmless operations that a working source must see. They come from a helper
// process with a cgroup, a network namespace and files of its own, so they touch nothing else.
package canary

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"syscall"

	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/helper"
)

// Verb is what the canary does.
type Verb string

// The verbs.
const (
	Open    Verb = "open"
	Exec    Verb = "exec"
	Connect Verb = "connect"
	// SendTo sends a datagram on an unconnected socket.
	SendTo Verb = "sendto"
	// Send sends a datagram that only the packet hook sees the peer of. The socket is bound to the
	// peer's address and sends to 0.0.0.0, which the kernel turns into that address.
	Send Verb = "send"
	// Greet sends a datagram that begins as QUIC does.
	Greet Verb = "greet"
	// Resolve asks the peer for Name, and answers in its place with Address.
	Resolve Verb = "resolve"
	// Call makes the syscall Syscall, and Exercise one that takes Capability and then does nothing.
	Call     Verb = "call"
	Exercise Verb = "exercise"
	// Link makes a symbolic link called Linked, and removes it.
	Link Verb = "link"
	// Accept listens at the peer's address and connects to that. Receive does the same with a datagram.
	Accept  Verb = "accept"
	Receive Verb = "receive"

	setUp Verb = "set up"
)

// What Call and Exercise use.
const (
	Syscall    = "getsid"
	Capability = "SYS_ADMIN"
)

// Operation is one thing to do.
type Operation struct {
	Verb Verb
	// File is Refused or Watched, and Argument is passed to it when it is run.
	File, Argument string
	Peer           netip.AddrPort
}

// Target returns what the operation is aimed at, as a finding would give it.
func (o Operation) Target() string {
	switch o.Verb {
	case Open, Exec:
		return o.File
	case Resolve:
		return Name
	case Call:
		return Syscall
	case Exercise:
		return Capability
	case Link:
		return Linked
	case Accept:
		return fmt.Sprint("tcp/", o.Peer.Port())
	case Receive:
		return fmt.Sprint("udp/", o.Peer.Port())
	default:
		return o.Peer.String()
	}
}

// Canary runs operations, one at a time.
type Canary struct {
	group  cgroup.Group
	files  *os.File
	turn   chan struct{}
	helper *helper.Process
}

// New prepares a canary, and creates its cgroup. Its helper starts with the first operation, and
// again whenever it has died.
func New(group cgroup.Group) (*Canary, error) {
	if err := group.Create(); err != nil {
		return nil, err
	}
	files, err := mountFiles()
	if err != nil {
		return nil, fmt.Errorf("make canary files: %w", err)
	}
	return &Canary{group: group, files: files, turn: make(chan struct{}, 1)}, nil
}

// Files returns the mount that holds Refused and Watched.
func (c *Canary) Files() *os.File { return c.files }

// Do carries an operation out. It returns the kernel's answer, or an error if there is none.
func (c *Canary) Do(ctx context.Context, op Operation) (syscall.Errno, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}

	if c.helper == nil {
		if err := c.start(ctx); err != nil {
			c.stop()
			return 0, err
		}
	}
	answer, err := helper.Call[syscall.Errno](ctx, c.helper.Conn, op)
	if err != nil {
		c.stop()
		return 0, fmt.Errorf("ask the canary to %s: %w", op.Verb, err)
	}
	return answer, nil
}

func (c *Canary) start(ctx context.Context) (err error) {
	c.helper, err = helper.Start(helper.Options{
		Role: helper.Canary,
		Sys:  &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWNET},
	})
	if err != nil {
		return err
	}
	answer, err := helper.Call[syscall.Errno](ctx, c.helper.Conn, Operation{Verb: setUp}, int(c.files.Fd()))
	if err == nil && answer != 0 {
		err = answer
	}
	if err != nil {
		return fmt.Errorf("set the canary up: %w", err)
	}
	return c.group.Add(c.helper.Pid) // only now, since the kernel takes the first root that it sees as the subject's
}

func (c *Canary) stop() {
	if c.helper != nil {
		c.helper.Stop()
		c.helper = nil
	}
}

// Close ends the helper and removes its cgroup. No operation may be running.
func (c *Canary) Close(ctx context.Context) error {
	c.stop()
	c.files.Close()
	return c.group.Remove(ctx)
}
