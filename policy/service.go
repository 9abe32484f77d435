package policy

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/sightline-runtime/sightline/coverage"
)

// maxServices bounds the watches that one policy costs each node.
const maxServices = 64

// Service is what is known of a Kubernetes Service.
type Service struct {
	Exists bool `json:"exists,omitempty"`
	// Alias is the name that one of type ExternalName stands for.
	Alias      string       `json:"alias,omitempty"`
	ClusterIPs []netip.Addr `json:"clusterIPs,omitempty"`
	// Endpoints holds the ready ones.
	Endpoints []Endpoint `json:"endpoints,omitempty"`
	// Error is why the rest may be out of date.
	Error string `json:"error,omitempty"`
}

// Endpoint is one address behind a Service.
type Endpoint struct {
	Addr     netip.Addr `json:"addr"`
	Hostname string     `json:"hostname,omitempty"`
	// Ports gives, for a port of the Service, those that it leads to here: TCP and UDP may differ.
	Ports map[uint16][]uint16 `json:"ports,omitempty"`
}

// parseDestination is parseNetwork with a warning for a name that only a pod's search list completes.
func parseDestination(value string) (n Network, warning string, err error) {
	if n, warning, err = parseNetwork(value); err == nil && isShortForm(n.Domain) {
		warning = "looks like the short form of a Service, which matches nothing; write <service>.<namespace>.svc.<cluster domain> in full"
	}
	return n, warning, err
}

// isShortForm is true of redis, redis.default and redis.default.svc.
func isShortForm(d Domain) bool {
	labels := strings.Split(d.Name, ".")
	last := labels[len(labels)-1]
	if d.Name == "" || last == "svc" || d.Below || len(labels) > 2 {
		return last == "svc"
	}
	_, public := publicsuffix.PublicSuffix(last)
	reserved := slices.Contains([]string{"example", "internal", "invalid", "local", "localhost", "test"}, last)
	return !reserved && (!public || len(labels) == 1)
}

// serviceName is [<host>.]<service>.<namespace>.svc.<cluster domain>[:port].
type serviceName struct {
	host, key string
	port      uint16
}

func parseServiceName(value, clusterDomain string) (serviceName, bool) {
	name, port, err := splitPort(value)
	name, ok := strings.CutSuffix(strings.TrimSuffix(strings.ToLower(name), "."), ".svc."+clusterDomain)
	labels := strings.Split(name, ".")
	if err != nil || !ok || slices.ContainsFunc(labels, func(label string) bool { return len(validation.IsDNS1123Label(label)) > 0 }) {
		return serviceName{}, false
	}
	switch len(labels) {
	case 2:
		return serviceName{key: labels[1] + "/" + labels[0], port: port}, true
	case 3:
		return serviceName{labels[0], labels[2] + "/" + labels[1], port}, true
	}
	return serviceName{}, false
}

// expandService takes the name of a Service, where there is a cluster, and gives its addresses.
func (c *compiler) expandService(value string, at *field.Path) ([]Network, bool) {
	if c.inputs == nil || c.inputs.ClusterDomain == "" {
		return nil, false
	}
	name, ok := parseServiceName(value, c.inputs.ClusterDomain)
	if !ok {
		return nil, false
	}
	if !slices.Contains(c.policy.Services, name.key) {
		if len(c.policy.Services) == maxServices {
			c.lack(coverage.Network, at, "%s is left out: the limit is %d Services in one policy", quote(value), maxServices)
			return nil, true
		}
		c.policy.Services = append(c.policy.Services, name.key)
	}

	service, known := c.inputs.Services[name.key]
	values, unresolved := service.resolve(name)
	switch err := c.room(len(values)); {
	case err != nil:
		c.lack(coverage.Network, at, "%s is left out: %v", quote(value), err)
		return nil, true
	case !known:
		c.awaited++
		c.lack(coverage.Network, at, "%s has not been looked up yet", quote(value))
	case service.Error != "":
		c.lack(coverage.Network, at, "%s keeps the addresses last known (%d): %s", quote(value), len(values), oneLine(errors.New(service.Error)))
	case unresolved != "":
		c.unusable(at, "%s is unresolved: Service %s %s", quote(value), name.key, unresolved)
	}
	c.values += len(values)
	return values, true
}

// resolve gives the endpoints besides the cluster IPs, since a network plugin may put one in place of
// the other before the kernel is asked.
func (s Service) resolve(name serviceName) (values []Network, unresolved string) {
	add := func(addr netip.Addr, port uint16) {
		values = append(values, Network{Prefix: netip.PrefixFrom(addr, addr.BitLen()), Port: port})
	}
	if name.host == "" {
		for _, addr := range s.ClusterIPs {
			add(addr, name.port)
		}
	}
	for _, endpoint := range s.Endpoints {
		switch {
		case name.host != "" && !endpoint.named(name.host):
		case name.host != "" || len(s.ClusterIPs) == 0 || name.port == 0:
			add(endpoint.Addr, name.port) // the name leads straight to it
		default:
			for _, port := range endpoint.Ports[name.port] {
				add(endpoint.Addr, port)
			}
		}
	}
	switch {
	case len(values) > 0:
		return values, ""
	case !s.Exists:
		return nil, "does not exist"
	case s.Alias != "":
		return nil, "only stands for " + quote(s.Alias) + "; write that name"
	case name.host != "":
		return nil, "has no ready endpoint " + name.host
	}
	return nil, "has no cluster IP and no ready endpoint"
}

// named also takes the name that a cluster's DNS makes from the address of an endpoint with no hostname.
func (e Endpoint) named(host string) bool {
	return host == e.Hostname || e.Hostname == "" && host == strings.NewReplacer(".", "-", ":", "-").Replace(e.Addr.String())
}
