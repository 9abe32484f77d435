package feed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"
)

const (
	maxRedirects = 5
	// dialTimeout leaves time for a host's other addresses.
	dialTimeout = 3 * time.Second
)

// network is how http.get reaches a server. The zero value is the machine's.
type network struct {
	lookUp func(ctx context.Context, host string) ([]netip.Addr, error)
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
	proxy  func(*http.Request) (*url.URL, error)

	allowLinkLocal bool
}

func (n network) client(allowLinkLocal bool) *http.Client {
	if n.dial == nil {
		n.lookUp = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
		n.dial, n.proxy = (&net.Dialer{Timeout: dialTimeout}).DialContext, http.ProxyFromEnvironment
	}
	n.allowLinkLocal = allowLinkLocal
	return &http.Client{
		// A thousand idle connections would cost a feed more than their handshakes do.
		Transport:     &http.Transport{DialContext: n.connect, Proxy: n.chooseProxy, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10},
		CheckRedirect: checkRedirect,
	}
}

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	next.Header.Del("Referer") // it would pass the first URL on
	switch {
	case len(earlier) > maxRedirects:
		return fmt.Errorf("more than %d redirects", maxRedirects)
	case earlier[len(earlier)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("a redirect leads from https to http")
	}
	return nil
}

// connect dials the very addresses that it has checked, so that no later answer of DNS can differ.
func (n network) connect(ctx context.Context, kind, address string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addrs, err := n.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	if err := n.check(addrs); err != nil {
		return nil, err
	}
	err = errors.New("the name has no address")
	for _, addr := range addrs {
		if conn, err = n.dial(ctx, kind, net.JoinHostPort(addr.Unmap().String(), port)); err == nil {
			break
		}
	}
	return conn, err
}

// chooseProxy checks the server too, since only the proxy is dialled. A name that the proxy alone can
// resolve is left to it.
func (n network) chooseProxy(request *http.Request) (*url.URL, error) {
	proxy, err := n.proxy(request)
	if proxy == nil || err != nil {
		return nil, err
	}
	addrs, _ := n.resolve(request.Context(), request.URL.Hostname())
	return proxy, n.check(addrs)
}

func (n network) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	return n.lookUp(ctx, host)
}

func (n network) check(addrs []netip.Addr) error {
	if i := slices.IndexFunc(addrs, isLinkLocal); i >= 0 && !n.allowLinkLocal {
		return fmt.Errorf("%s is a link-local or metadata address, which is refused without --allow-link-local", addrs[i].Unmap())
	}
	return nil
}

// isLinkLocal counts in what NAT64 turns into such an address, and the metadata services that lie elsewhere.
func isLinkLocal(addr netip.Addr) bool {
	addr = addr.WithZone("").Unmap()
	if netip.MustParsePrefix("64:ff9b::/96").Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	return addr.IsLinkLocalUnicast() || addr.IsLinkLocalMulticast() ||
		slices.Contains([]string{"fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254", "100.100.100.200"}, addr.String())
}
