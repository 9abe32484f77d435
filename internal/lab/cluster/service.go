package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"

	"github.com/sightline-runtime/sightline/internal/lab/daemon"
)

// Expose does for one Service what cluster DNS and kube-proxy would, until stop is called: its name
// resolves, and a connection to one of its ports reaches a ready endpoint.
func (c *Cluster) Expose(ctx context.Context, namespace, name string) (stop func() error, err error) {
	core, coreErr := corev1client.NewForConfig(c.Config)
	discovery, discoveryErr := discoveryclient.NewForConfig(c.Config)
	if err := errors.Join(coreErr, discoveryErr); err != nil {
		return nil, err
	}
	service, err := core.Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}

	dns := daemon.Daemon{Dir: c.server.Dir, Name: "dnsmasq"}
	// It stays root: a change of user would clear the signal that ends it with its parent.
	if err := c.StartDaemon(dns, "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
		"--bind-interfaces", "--listen-address="+dnsAddress, "--local=/cluster.local/",
		fmt.Sprintf("--host-record=%s.%s.svc.cluster.local,%s", name, namespace, service.Spec.ClusterIP)); err != nil {
		return nil, err
	}

	p := &proxy{network: c.network, slices: discovery.EndpointSlices(namespace), service: name}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop = func() error {
		cancel()
		p.running.Wait()
		return dns.Stop()
	}
	for _, port := range service.Spec.Ports {
		listener, err := c.Listen(net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(port.Port))))
		if err != nil {
			return nil, errors.Join(err, stop())
		}
		p.running.Go(func() { p.serve(ctx, listener, port.Name) })
	}
	return stop, nil
}

type proxy struct {
	network network
	slices  discoveryclient.EndpointSliceInterface
	service string
	running sync.WaitGroup
}

func (p *proxy) serve(ctx context.Context, listener net.Listener, port string) {
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.relay(ctx, client, port) })
	}
}

// relay has no errors of its own: the client sees its connection end.
func (p *proxy) relay(ctx context.Context, client net.Conn, port string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { client.Close() })
	server, err := p.connect(ctx, port)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { server.Close() })
	p.running.Go(func() {
		defer cancel()
		_, _ = io.Copy(server, client)
	})
	_, _ = io.Copy(client, server)
}

func (p *proxy) connect(ctx context.Context, port string) (net.Conn, error) {
	list, err := p.slices.List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + p.service})
	if err != nil {
		return nil, err
	}
	for _, slice := range list.Items {
		for _, target := range slice.Ports {
			for _, endpoint := range slice.Endpoints {
				if *target.Name == port && *endpoint.Conditions.Ready {
					return p.network.dial(ctx, "tcp", net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*target.Port))))
				}
			}
		}
	}
	return nil, fmt.Errorf("%s has no ready endpoint", p.service)
}
