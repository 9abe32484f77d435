package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// Node N is 10.200.0.1N and its pods are in 10.244.N.0/24. There is no route out.
const (
	// Gateway is the address at which nodes and pods reach a [Cluster.Listen].
	Gateway    = "10.200.0.1"
	apiAddress = "10.96.0.1"
	dnsAddress = "10.96.0.10"
	services   = "10.96.0.0/24"
)

// network is a named network namespace, which holds the bridge between the nodes.
type network struct{ ip, name string }

func (n network) path() string    { return "/run/netns/" + n.name }
func (n network) enter() []string { return []string{n.ip, "netns", "exec", n.name} }

func (n network) create(ctx context.Context, nodes []Node) error {
	commands := []string{
		"link set lo up",
		"link add br0 address 52:54:00:00:01:00 up type bridge",
		"address add " + Gateway + "/24 dev br0",
		"address add " + apiAddress + "/32 dev br0",
		"address add " + dnsAddress + "/32 dev br0",
		"route add local " + services + " dev lo",
	}
	for _, node := range nodes {
		commands = append(commands,
			"tuntap add "+node.Name+" mode tap",
			"link set "+node.Name+" master br0 up",
			fmt.Sprintf("route add 10.244.%d.0/24 via %s", node.number, node.Address))
	}
	if err := n.run(ctx, "", "netns", "add", n.name); err != nil {
		return err
	}
	return n.run(ctx, strings.Join(commands, "\n"), "-netns", n.name, "-batch", "-")
}

func (n network) remove(ctx context.Context) error {
	if _, err := os.Stat(n.path()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return n.run(ctx, "", "netns", "delete", n.name)
}

func (n network) run(ctx context.Context, input string, args ...string) error {
	cmd := exec.CommandContext(ctx, n.ip, args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, strings.TrimSpace(string(output)))
	}
	return nil
}

// dial connects to a numeric address from within the namespace.
func (n network) dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	return within(n, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, protocol, address) })
}

// within calls open on a thread that is in the namespace.
func within[Socket any](n network, open func() (Socket, error)) (socket Socket, err error) {
	namespace, err := os.Open(n.path())
	if err != nil {
		return socket, err
	}
	defer namespace.Close()

	done := make(chan struct{})
	go func() {
		defer close(done)
		// Never unlocked, so that the thread ends with the goroutine.
		runtime.LockOSThread()
		if err = os.NewSyscallError("setns", unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)); err == nil {
			socket, err = open()
		}
	}()
	<-done
	return socket, err
}
