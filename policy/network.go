package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Network is a value of a network rule: a prefix, or else a domain.
type Network struct {
	// Prefix is masked, and never IPv4-mapped: such a value becomes IPv4. An
	// IPv4 prefix matches no IPv6 address, and the reverse.
	Prefix netip.Prefix
	// Domain stands for the addresses that the subject has been given for it.
	Domain Domain
	// Port is 0 for any port.
	Port uint16
}

// IsDomain reports whether the value has a domain instead of a prefix.
func (n Network) IsDomain() bool { return n.Domain.Name != "" }

// String returns the value as a policy writes it.
func (n Network) String() string {
	host := n.Prefix.String()
	switch {
	case n.IsDomain():
		host = n.Domain.String()
	case n.Prefix.IsSingleIP():
		host = n.Prefix.Addr().String()
	}
	if n.Port == 0 {
		return host
	}
	if n.Prefix.Addr().Is6() {
		host = "[" + host + "]"
	}
	return host + ":" + strconv.Itoa(int(n.Port))
}

// Matches reports whether the value covers a peer, whose address the subject has been given for some names.
func (n Network) Matches(peer netip.AddrPort, names ...string) bool {
	return (n.Port == 0 || n.Port == peer.Port()) &&
		(n.Prefix.Contains(peer.Addr().Unmap()) || slices.ContainsFunc(names, n.Domain.Matches))
}

const networkForms = `write an address, a CIDR or a domain with an optional port, such as "192.0.2.0/24", "[2001:db8::1]:443" or "*.example.com:443"`

// parseNetwork reads any value of a network rule but "*". The warning is empty
// unless the value is a CIDR with host bits set.
func parseNetwork(value string) (n Network, warning string, err error) {
	if strings.Contains(value, "://") {
		return Network{}, "", errors.New("is a URL; " + networkForms)
	}
	host, port, err := splitPort(value)
	if err != nil {
		return Network{}, "", err
	}
	if isDomain(host) {
		domain, _, err := parseDomain(host)
		return Network{Domain: domain, Port: port}, "", err
	}
	prefix, err := parsePrefix(host)
	if err != nil {
		return Network{}, "", err
	}
	n = Network{Prefix: unmap(prefix.Masked()), Port: port}
	if prefix != prefix.Masked() {
		warning = "has host bits set, and is read as " + quote(n.String())
	}
	return n, warning, nil
}

// splitPort returns port 0 for a value that has none.
func splitPort(value string) (host string, port uint16, err error) {
	var digits string
	switch {
	case strings.HasPrefix(value, "[") && strings.HasSuffix(value, "]"):
		return value[1 : len(value)-1], 0, nil
	case strings.HasPrefix(value, "[") && strings.Contains(value, "]:"):
		host, digits, _ = strings.Cut(value[1:], "]:")
	case strings.Count(value, ":") == 1:
		host, digits, _ = strings.Cut(value, ":")
	default:
		return value, 0, nil
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || number == 0 {
		return "", 0, errors.New("has a bad port; write one number from 1 to 65535, or leave it out for any port")
	}
	return host, uint16(number), nil
}

func parsePrefix(host string) (netip.Prefix, error) {
	address, width, isCIDR := strings.Cut(host, "/")
	addr, err := netip.ParseAddr(address)
	switch {
	case host == "*":
		return netip.Prefix{}, errors.New(`is not supported: "*" stands alone; for one port on every address, write both "0.0.0.0/0:443" and "[::/0]:443"`)
	case err != nil:
		return netip.Prefix{}, errors.New("is not an IP address or a domain name; " + networkForms)
	case addr.Zone() != "":
		return netip.Prefix{}, errors.New(`has a zone; a rule applies on every interface, so leave out "%" and what follows`)
	case !isCIDR:
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	case strings.Contains(width, ":"):
		return netip.Prefix{}, errors.New(`needs brackets before its port, as in "[2001:db8::/32]:443"`)
	}
	prefix, err := netip.ParsePrefix(host)
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("has a bad prefix length; write a number from 0 to %d", addr.BitLen())
	}
	return prefix, nil
}

// unmap turns a masked prefix within ::ffff:0:0/96 into IPv4, which is what a
// socket that connects to it sends.
func unmap(prefix netip.Prefix) netip.Prefix {
	if !prefix.Addr().Is4In6() {
		return prefix
	}
	return netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
}

// isDomain tells a name from a mistyped address: no top-level domain starts
// with a digit.
func isDomain(host string) bool {
	name := strings.TrimSuffix(host, ".")
	last := name[strings.LastIndex(name, ".")+1:]
	return last != "" && last[0] > '9' && !strings.ContainsAny(host, ":/[]")
}
