package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/policy"
)

const (
	// maxWatched bounds the Services that a node follows. Each takes two watches.
	maxWatched = 256

	firstRelist = time.Second
	maxRelist   = 8 * time.Second
)

// service is one that is followed for as long as some policy names it. Cluster.mu guards it.
type service struct {
	// latest is nil until the first attempt has ended. If it has an Error, it has nothing else.
	latest      *policy.Service
	subscribers map[*subscription]bool
	stop        func()
}

// subscription is one policy's interest in some Services.
type subscription struct {
	cluster *Cluster
	keys    []string
	changed chan struct{}
}

// subscribe works on a nil Cluster, for no keys.
func (c *Cluster) subscribe(ctx context.Context, keys []string) *subscription {
	sub := &subscription{cluster: c, keys: keys, changed: make(chan struct{}, 1)}
	if len(keys) == 0 {
		return sub
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range keys {
		if c.services[key] == nil && len(c.services) < maxWatched {
			c.services[key] = c.start(ctx, key)
		}
		if s := c.services[key]; s != nil {
			s.subscribers[sub] = true
		}
	}
	sub.notify()
	return sub
}

func (sub *subscription) notify() {
	select {
	case sub.changed <- struct{}{}:
	default:
	}
}

// read keeps what was last known of a Service that cannot be had now.
func (sub *subscription) read(last map[string]policy.Service) map[string]policy.Service {
	sub.cluster.mu.Lock()
	defer sub.cluster.mu.Unlock()
	current := map[string]policy.Service{}
	for _, key := range sub.keys {
		known, ok := last[key]
		switch s := sub.cluster.services[key]; {
		case s == nil || !s.subscribers[sub]:
			known.Error, ok = fmt.Sprintf("policies name more than the limit of %d Services", maxWatched), true
		case s.latest == nil:
		case s.latest.Error != "":
			known.Error, ok = s.latest.Error, true
		default:
			known, ok = *s.latest, true
		}
		if ok {
			current[key] = known
		}
	}
	return current
}

func (sub *subscription) close() {
	for _, key := range sub.keys {
		if stop := sub.leave(key); stop != nil {
			stop()
		}
	}
}

// leave returns the function that ends the watches of a Service, if nobody else needs them.
func (sub *subscription) leave(key string) (stop func()) {
	c := sub.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.services[key]
	if s == nil {
		return nil
	}
	if delete(s.subscribers, sub); len(s.subscribers) > 0 {
		return nil
	}
	delete(c.services, key)
	return s.stop
}

// start lists afresh after any trouble, so that it knows just when it is current again.
func (c *Cluster) start(ctx context.Context, key string) *service {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // it may outlive its first subscriber
	done := make(chan struct{})
	s := &service{subscribers: map[*subscription]bool{}, stop: func() {
		cancel()
		<-done
	}}
	publish := func(latest policy.Service) {
		c.mu.Lock()
		defer c.mu.Unlock()
		s.latest = &latest
		for sub := range s.subscribers {
			sub.notify()
		}
	}
	go func() {
		defer close(done)
		for backoff := firstRelist; ctx.Err() == nil; backoff = min(2*backoff, maxRelist) {
			began := time.Now()
			if err := c.follow(ctx, key, publish); err != nil {
				publish(policy.Service{Error: err.Error()})
			}
			if time.Since(began) > maxRelist {
				backoff = firstRelist
			}
			select {
			case <-time.After(upTo(backoff)):
			case <-ctx.Done():
			}
		}
	}()
	return s
}

// follow returns nil when a watch has run its course.
func (c *Cluster) follow(ctx context.Context, key string, publish func(policy.Service)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	namespace, name, _ := strings.Cut(key, "/")
	services, err := mirrorOf[*corev1.Service](ctx, func() *rest.Request {
		return c.core.Get().Namespace(namespace).Resource("services").Param("fieldSelector", "metadata.name="+name)
	})
	if err != nil {
		return fmt.Errorf("watch services: %w", steady(err))
	}
	defer services.Stop()
	endpoints, err := mirrorOf[*discoveryv1.EndpointSlice](ctx, func() *rest.Request {
		return c.discovery.Get().Namespace(namespace).Resource("endpointslices").Param("labelSelector", discoveryv1.LabelServiceName+"="+name)
	})
	if err != nil {
		return fmt.Errorf("watch endpointslices: %w", steady(err))
	}
	defer endpoints.Stop()

	for err == nil {
		publish(describe(services.objects[name], endpoints.objects))
		select {
		case event := <-services.ResultChan():
			err = services.apply(event)
		case event := <-endpoints.ResultChan():
			err = endpoints.apply(event)
		}
	}
	if errors.Is(err, errWatchEnded) || apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		return nil
	}
	return fmt.Errorf("watch the Service: %w", err)
}

// describe gives the same for the same objects, in whatever order they came.
func describe(from *corev1.Service, endpointSlices map[string]*discoveryv1.EndpointSlice) policy.Service {
	if from == nil {
		return policy.Service{}
	}
	s := policy.Service{Exists: true, ClusterIPs: addrsOf(from.Spec.ClusterIPs)}
	if from.Spec.Type == corev1.ServiceTypeExternalName {
		s.Alias = from.Spec.ExternalName
		return s
	}
	for _, name := range slices.Sorted(maps.Keys(endpointSlices)) {
		slice := endpointSlices[name]
		ports := targetPorts(from.Spec.Ports, slice.Ports)
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; ready != nil && !*ready {
				continue
			}
			for _, addr := range addrsOf(endpoint.Addresses) {
				s.Endpoints = append(s.Endpoints, policy.Endpoint{Addr: addr, Hostname: *cmp.Or(endpoint.Hostname, new("")), Ports: ports})
			}
		}
	}
	return s
}

func targetPorts(ports []corev1.ServicePort, targets []discoveryv1.EndpointPort) map[uint16][]uint16 {
	leadsTo := map[uint16][]uint16{}
	for _, port := range ports {
		for _, target := range targets {
			if target.Port != nil && *target.Port > 0 && *cmp.Or(target.Name, new("")) == port.Name {
				leadsTo[uint16(port.Port)] = append(leadsTo[uint16(port.Port)], uint16(*target.Port))
			}
		}
	}
	return leadsTo
}

// addrsOf passes over "None", and the names in a slice of type FQDN.
func addrsOf(written []string) (addrs []netip.Addr) {
	for _, text := range written {
		if addr, err := netip.ParseAddr(text); err == nil {
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs
}
