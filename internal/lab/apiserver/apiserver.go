// Package apiserver runs a real Kubernetes API server and its etcd for tests,
// with RBAC, ValidatingAdmissionPolicy and service-account tokens. It needs no
// root. Tests that use it have the build tag apiserver.
package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/sightline-runtime/sightline/internal/lab"
	"github.com/sightline-runtime/sightline/internal/lab/daemon"
	"github.com/sightline-runtime/sightline/internal/lab/pki"
)

// startTimeout allows for a small machine that is busy with other tests.
const startTimeout = 4 * time.Minute

// Options say where a server lives.
type Options struct {
	// Dir is an existing folder for keys, data and logs.
	Dir string
	// Network is nil for a server on loopback that has no nodes.
	Network *Network
	// Detached lets the processes outlive the caller.
	Detached bool
	// Replicated makes the server act as one of several, which serves a new CRD only after five seconds.
	Replicated bool
}

// Network is a network namespace in which real nodes reach the server.
type Network struct {
	// Enter is the command that runs the rest of its arguments there.
	Enter []string
	// Dial connects from there.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Address is the first of the Service range, and so that of the kubernetes
	// Service. The server listens on its port 443, so no kube-proxy is needed.
	Address net.IP
	// Gateway is the address that the server advertises.
	Gateway net.IP
}

// Server is a control plane. Nothing acts on its objects unless StartControllers
// is called: pods stay as they are written, and a deleted namespace never goes.
type Server struct {
	// Config is an administrator's.
	Config *rest.Config
	// Kubeconfig is the path of a file that says the same.
	Kubeconfig string

	options Options
}

// New starts a server on loopback that ends with the test.
func New(tb testing.TB) *Server {
	tb.Helper()
	return NewWith(tb, Options{Dir: tb.TempDir()})
}

// NewWith starts a server that ends with the test.
func NewWith(tb testing.TB, options Options) *Server {
	tb.Helper()
	server, err := Start(tb.Context(), options)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := server.Close(); err != nil {
			tb.Error(err)
		}
	})
	return server
}

// Start makes a new server and waits until it is ready. A start takes seconds,
// so the tests of a package do well to share one from TestMain.
func Start(ctx context.Context, options Options) (*Server, error) {
	server := &Server{options: options}
	if err := server.create(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start API server: %w", err), server.Close())
	}
	return server, nil
}

// Open returns the server that Start made with the same options.
func Open(options Options) (*Server, error) {
	server := &Server{options: options}
	return server, server.loadConfig()
}

// Stop kills the API server and keeps its data.
func (s *Server) Stop() error { return s.daemon("kube-apiserver").Stop() }

// Stall freezes etcd, so that requests wait, or lets it go on.
func (s *Server) Stall(stalled bool) error {
	if stalled {
		return s.daemon("etcd").Signal(syscall.SIGSTOP)
	}
	return s.daemon("etcd").Signal(syscall.SIGCONT)
}

// Restart brings the server back at the same address, first stopping it if it runs.
func (s *Server) Restart(ctx context.Context) error {
	flags, err := os.ReadFile(s.path("kube-apiserver.flags"))
	if err != nil {
		return err
	}
	client, err := discovery.NewDiscoveryClientForConfig(s.Config)
	if err != nil {
		return err
	}
	if err := s.Stop(); err != nil {
		return err
	}
	if err := s.run("kube-apiserver", strings.Fields(string(flags))...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return s.daemon("kube-apiserver").Await(ctx, func(ctx context.Context) error {
		return errors.Join(
			client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(),
			client.RESTClient().Get().AbsPath("/api/v1/namespaces/default").MaxRetries(0).Do(ctx).Error())
	})
}

// StartControllers runs Kubernetes' own controllers, by the names that
// kube-controller-manager gives them, such as "daemonset-controller" or "*".
func (s *Server) StartControllers(names ...string) error {
	return s.run("kube-controller-manager", "--kubeconfig=admin.conf", "--leader-elect=false", "--secure-port=0",
		"--controllers="+strings.Join(names, ","), "--root-ca-file=ca.crt", "--service-account-private-key-file=tokens.key",
		"--flex-volume-plugin-dir=flex",   // or it makes a folder under the host's /usr
		"--node-monitor-grace-period=10m") // a starved guest is slow, not dead
}

// StartScheduler runs kube-scheduler.
func (s *Server) StartScheduler() error {
	return s.run("kube-scheduler", "--kubeconfig=admin.conf", "--leader-elect=false", "--secure-port=0")
}

// Close ends every process, and leaves the folder to its owner.
func (s *Server) Close() error { return Kill(s.options.Dir) }

// Kill ends whichever processes run of the server in a folder.
func Kill(dir string) error {
	var errs []error
	for _, name := range []string{"kube-scheduler", "kube-controller-manager", "kube-apiserver", "etcd"} {
		errs = append(errs, daemon.Daemon{Dir: dir, Name: name}.Stop())
	}
	return errors.Join(errs...)
}

// Authority returns the certificate authority that the server trusts.
func (s *Server) Authority() (pki.Pair, error) { return pki.Read(s.path("ca")) }

func (s *Server) create(ctx context.Context) error {
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	etcd, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	flags := []string{
		"--etcd-servers=" + etcd, "--service-cluster-ip-range=10.96.0.0/24", "--allow-privileged",
		"--tls-cert-file=server.crt", "--tls-private-key-file=server.key", "--client-ca-file=ca.crt",
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=tokens.key", "--service-account-signing-key-file=tokens.key",
		"--audit-policy-file=audit.yaml", "--audit-log-path=" + auditLog,
		"--audit-log-maxsize=100000", // in MB: Writes reads one file, so it must not be rotated
	}
	address, port := net.IPv4(127, 0, 0, 1), ports[2]
	if network := s.options.Network; network != nil {
		address, port = network.Address, "443"
		flags = append(flags, "--advertise-address="+network.Gateway.String(),
			"--kubelet-client-certificate=admin.crt", "--kubelet-client-key=admin.key",
			"--kubelet-certificate-authority=ca.crt", "--kubelet-preferred-address-types=InternalIP")
	} else {
		// These two plugins count on controllers to add an account and to lift a taint.
		flags = append(flags, "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
			"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition")
	}
	if s.options.Replicated {
		flags = append(flags, "--apiserver-count=2")
	}
	flags = append(flags, "--bind-address="+address.String(), "--secure-port="+port)

	if err := errors.Join(
		s.writeCredentials(address, port),
		os.WriteFile(s.path("audit.yaml"), []byte(auditPolicy), 0o644),
		os.WriteFile(s.path("kube-apiserver.flags"), []byte(strings.Join(flags, "\n")), 0o644),
	); err != nil {
		return err
	}
	if err := s.loadConfig(); err != nil {
		return err
	}
	if err := s.run("etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--heartbeat-interval=10", "--election-timeout=100",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls="+peer); err != nil {
		return err
	}
	if err := s.Restart(ctx); err != nil {
		return fmt.Errorf("%w\netcd's log:\n%s", err, s.daemon("etcd").Tail(10))
	}
	return nil
}

func (s *Server) loadConfig() error {
	s.Kubeconfig = s.path("admin.conf")
	config, err := clientcmd.BuildConfigFromFlags("", s.Kubeconfig)
	if err != nil {
		return fmt.Errorf("load kubeconfig: %w", err)
	}
	config.QPS = -1
	if s.options.Network != nil {
		config.Dial = s.options.Network.Dial
	}
	s.Config = config
	return nil
}

func (s *Server) run(program string, flags ...string) error {
	path, err := lab.Tool(program)
	if err != nil {
		return err
	}
	var enter []string
	if s.options.Network != nil {
		enter = s.options.Network.Enter
	}
	return s.daemon(program).Start(slices.Concat(enter, []string{path}, flags)...)
}

func (s *Server) daemon(name string) daemon.Daemon {
	return daemon.Daemon{Dir: s.options.Dir, Name: name, Detached: s.options.Detached}
}

func (s *Server) path(name string) string { return filepath.Join(s.options.Dir, name) }

// freePorts returns distinct loopback ports that were free a moment ago.
func freePorts(count int) ([]string, error) {
	if count == 0 {
		return nil, nil
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, fmt.Errorf("find a free port: %w", err)
	}
	defer listener.Close()
	address, err := net.ResolveTCPAddr("tcp4", listener.Addr().String())
	if err != nil {
		return nil, fmt.Errorf("find a free port: %w", err)
	}
	others, err := freePorts(count - 1)
	return append(others, strconv.Itoa(address.Port)), err
}
