package flows

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// Reverse returns an address's name, which is empty if it has none. It gives up when the context ends.
type Reverse func(context.Context, netip.Addr) (string, error)

// NewReverse takes "system" for the resolvers of /etc/resolv.conf, a resolver's address with or without
// a port, or "none", for which it returns nil.
func NewReverse(resolver string) (Reverse, error) {
	server, err := netip.ParseAddrPort(resolver)
	if address, bareErr := netip.ParseAddr(resolver); bareErr == nil {
		server, err = netip.AddrPortFrom(address, 53), nil
	}
	switch {
	case resolver == "none":
		return nil, nil
	case resolver != "system" && (err != nil || server.Port() == 0):
		return nil, fmt.Errorf(`%q is not "system", "none" or an address such as 192.0.2.53 or [2001:db8::53]:5353`, resolver)
	}

	return func(ctx context.Context, address netip.Addr) (string, error) {
		client := net.Resolver{PreferGo: true, Dial: func(dialing context.Context, network, configured string) (net.Conn, error) {
			if server.IsValid() {
				configured = server.String()
			}
			conn, err := new(net.Dialer).DialContext(dialing, network, configured)
			if err == nil {
				context.AfterFunc(ctx, func() { conn.Close() }) // the library heeds a deadline, but no cancellation
			}
			return conn, err
		}}
		names, err := client.LookupAddr(ctx, address.String())
		var failure *net.DNSError
		switch {
		case len(names) > 0:
			return strings.ToLower(strings.TrimSuffix(slices.Min(names), ".")), nil
		case !errors.As(err, &failure):
			return "", err
		case failure.IsNotFound:
			return "", nil
		case failure.IsTimeout || ctx.Err() != nil:
			return "", errors.New("reverse lookup: no answer in time")
		default:
			return "", errors.New("reverse lookup: " + failure.Err) // the rest names a server that may not have been asked
		}
	}, nil
}
