// Package cluster runs a real two-node Kubernetes cluster without Docker, KVM
// or a registry. The control plane is native, each node is a QEMU guest, and
// all of it is in one network namespace with no route out. It needs root.
//
// There is no kube-proxy and no cluster DNS: the kubernetes Service answers,
// and pods reach each other by address. [Cluster.Expose] makes one more Service work.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/sightline-runtime/sightline/internal/lab"
	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
	"github.com/sightline-runtime/sightline/internal/lab/daemon"
)

const (
	// stateDir holds a folder of disks, keys and logs for each cluster.
	stateDir    = "/var/lib/sightline-lab"
	bootTimeout = 10 * time.Minute
)

var validName = regexp.MustCompile(`^[a-z][-a-z0-9]*$`)

// Options identify a cluster.
type Options struct {
	// Name is that of its network namespace and of its folder.
	Name string
	// Detached lets its processes outlive the caller.
	Detached bool
}

// Cluster is a control plane and its nodes.
type Cluster struct {
	*apiserver.Server
	// Nodes differ in kernel, security modules and cgroup driver.
	Nodes []Node

	network network
	server  apiserver.Options
}

// Up makes a cluster and waits until it can run pods. It first clears away a
// dead one of the same name.
func Up(ctx context.Context, options Options) (*Cluster, error) {
	c, err := describe(options)
	if err != nil {
		return nil, err
	}
	if c.running() {
		return nil, fmt.Errorf("cluster %s is up already", options.Name)
	}
	if err := Down(ctx, options.Name); err != nil {
		return nil, err
	}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start cluster: %w", err), Down(context.WithoutCancel(ctx), options.Name))
	}
	return c, nil
}

// Open returns a detached cluster that is up.
func Open(name string) (*Cluster, error) {
	c, err := describe(Options{Name: name, Detached: true})
	if err != nil {
		return nil, err
	}
	if !c.running() {
		return nil, fmt.Errorf("cluster %s is not up (`make cluster-up` starts one)", name)
	}
	c.Server, err = apiserver.Open(c.server)
	return c, err
}

// Down removes whatever there is of a cluster.
func Down(ctx context.Context, name string) error {
	c, err := describe(Options{Name: name})
	if err != nil {
		return err
	}
	if err := errors.Join(
		c.eachNode(func(node Node) error { return node.qemu.Stop() }),
		apiserver.Kill(c.server.Dir),
		c.network.remove(ctx),
	); err != nil {
		return fmt.Errorf("stop cluster: %w", err)
	}
	return os.RemoveAll(c.server.Dir)
}

// Dial connects to the address of a node or a pod.
func (c *Cluster) Dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	return c.network.dial(ctx, protocol, address)
}

// Listen accepts TCP connections in the cluster's network.
func (c *Cluster) Listen(address string) (net.Listener, error) {
	return within(c.network, func() (net.Listener, error) { return net.Listen("tcp4", address) })
}

// StartDaemon runs one of the lab's tools in the cluster's network.
func (c *Cluster) StartDaemon(d daemon.Daemon, tool string, args ...string) error {
	program, err := lab.Tool(tool)
	if err != nil {
		return err
	}
	return d.Start(slices.Concat(c.network.enter(), []string{program}, args)...)
}

func describe(options Options) (*Cluster, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("a cluster needs root")
	}
	if !validName.MatchString(options.Name) {
		return nil, fmt.Errorf("cluster name %q does not match %s", options.Name, validName)
	}
	ip, err := lab.Tool("ip")
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		network: network{ip: ip, name: options.Name},
		Nodes:   []Node{{Kernel: "6.12", LSM: true, Systemd: true}, {Kernel: "6.1"}},
	}
	c.server = apiserver.Options{
		Dir:      filepath.Join(stateDir, options.Name),
		Detached: options.Detached,
		Network: &apiserver.Network{
			Enter: c.network.enter(), Dial: c.network.dial, Address: net.ParseIP(apiAddress), Gateway: net.ParseIP(Gateway),
		},
	}
	for i := range c.Nodes {
		node := &c.Nodes[i]
		node.number, node.network = i+1, c.network
		node.Name, node.Address = fmt.Sprint("node", node.number), fmt.Sprint("10.200.0.1", node.number)
		node.qemu = daemon.Daemon{Dir: c.server.Dir, Name: node.Name, Detached: options.Detached}
	}
	return c, nil
}

func (c *Cluster) running() bool {
	return slices.ContainsFunc(c.Nodes, func(node Node) bool { return node.qemu.Running() })
}

func (c *Cluster) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	if err := os.MkdirAll(c.server.Dir, 0o700); err != nil {
		return err
	}
	if err := c.network.create(ctx, c.Nodes); err != nil {
		return err
	}
	var err error
	if c.Server, err = apiserver.Start(ctx, c.server); err != nil {
		return err
	}
	client, clientErr := corev1client.NewForConfig(c.Config)
	authority, authorityErr := c.Authority()
	busybox, imageErr := BusyboxImage(ctx, Busybox, nil)
	if err := errors.Join(clientErr, authorityErr, imageErr, c.StartControllers("*"), c.StartScheduler()); err != nil {
		return err
	}
	return c.eachNode(func(node Node) error {
		if err := node.boot(ctx, authority); err != nil {
			return fmt.Errorf("boot %s: %w", node.Name, err)
		}
		if err := node.qemu.Await(ctx, func(ctx context.Context) error { return schedulable(ctx, client, node.Name) }); err != nil {
			return err
		}
		return node.LoadImage(ctx, busybox)
	})
}

// schedulable succeeds once the node is Ready and the controllers have seen that.
func schedulable(ctx context.Context, client corev1client.NodesGetter, name string) error {
	node, err := client.Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	if !ready || len(node.Spec.Taints) > 0 {
		return fmt.Errorf("%s is not ready: %v", name, node.Status.Conditions)
	}
	return nil
}

// eachNode calls do for all the nodes at once.
func (c *Cluster) eachNode(do func(Node) error) error {
	errs := make([]error, len(c.Nodes))
	var all sync.WaitGroup
	for i, node := range c.Nodes {
		all.Go(func() { errs[i] = do(node) })
	}
	all.Wait()
	return errors.Join(errs...)
}
