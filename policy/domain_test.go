package policy

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

func TestParseDomain(t *testing.T) {
	longest := strings.Repeat(strings.Repeat("a", 63)+".", 3) + strings.Repeat("b", 61)
	for value, want := range map[string]Domain{
		"localhost": {Name: "localhost"}, "API.Example.COM.": {Name: "api.example.com"}, longest + ".": {Name: longest},
		"*.example.com": {"example.com", true}, "_ldap._tcp.example.com": {Name: "_ldap._tcp.example.com"},
	} {
		if got, _, err := parseDomain(value); got != want || err != nil {
			t.Errorf("parseDomain(%q) = %v, %v; want %v", value, got, err, want)
		}
		if got, _, err := parseNetwork(value + ":443"); got != (Network{Domain: want, Port: 443}) || err != nil {
			t.Errorf("parseNetwork(%q) = %v, %v; want %v", value+":443", got, err, want)
		}
	}
	for value, want := range map[string]string{
		"": "empty label", ".": "empty label", "*.": "wildcard", "a..b": "empty label", "*example.com": "wildcard", "a.*.b": "wildcard",
		"bücher.example": "xn--", "\u212a.example": "xn--", "a b": "has ' '", "example.com:53": "has ':'", "192.0.2.1": "is an address",
		"https://example.com": "is a URL", longest + "b": "longer than 253", strings.Repeat("a", 64): "more than 63",
	} {
		if _, _, err := parseDomain(value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("parseDomain(%q): error %v, want one with %q", value, err, want)
		}
	}
}

func TestParseProtocol(t *testing.T) {
	for _, value := range []string{"tls", "tls/h2", "tls/http/1.1", "quic", "ssh", "dns", "http/1.1", "http/2"} {
		if got, _, err := parseProtocol(value); got.String() != value || err != nil || (got.ALPN != "") != strings.HasPrefix(value, "tls/") {
			t.Errorf("parseProtocol(%q) = %#v, %v", value, got, err)
		}
	}
	for value, want := range map[string]string{
		"TLS": "lower case", "http": "write tls,", "unclassified": "default deny", "tls/": "1 to 63", "tls/*": "wildcard",
		"tls/" + strings.Repeat("a", 64): "1 to 63", "quic/h3": "not a protocol",
	} {
		if _, _, err := parseProtocol(value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("parseProtocol(%q): error %v, want one with %q", value, err, want)
		}
	}
}

func TestSetJudgesNamesAndProtocols(t *testing.T) {
	below, peer := Domain{"example.com", true}, netip.MustParseAddrPort("192.0.2.1:443")
	set := Set{
		{Mode: v1alpha1.ModeEnforce, Protocol: Rules[Protocol]{DefaultDeny: true, Allow: []Protocol{{Kind: TLS}}, Deny: []Protocol{{TLS, "imap"}}}},
		{Mode: v1alpha1.ModeEnforce, Protocol: Rules[Protocol]{Allow: []Protocol{{Kind: SSH}}}},
		{
			DNS:     Rules[Domain]{DefaultDeny: true, Allow: []Domain{below}},
			Network: Rules[Network]{DefaultDeny: true, Allow: []Network{{Domain: below, Port: 443}}},
		},
	}
	for name, tc := range map[string]struct{ got, want []int }{
		"any ALPN":                 {set.Protocol(Protocol{TLS, "h2"}), nil},
		"a denied ALPN":            {set.Protocol(Protocol{TLS, "imap"}), []int{0}},
		"another policy's allow":   {set.Protocol(Protocol{Kind: SSH}), nil},
		"unclassified":             {set.Protocol(Protocol{Kind: Unclassified}), []int{0}},
		"a name below":             {set.DNS("a.b.example.com"), nil},
		"the apex":                 {set.DNS("example.com"), []int{2}},
		"a longer label":           {set.DNS("a.notexample.com"), []int{2}},
		"one allowed name of two":  {set.Network(peer, "other.test", "a.example.com"), nil},
		"an address with no names": {set.Network(peer), []int{2}},
		"another port":             {set.Network(netip.AddrPortFrom(peer.Addr(), 80), "a.example.com"), []int{2}},
	} {
		if !slices.Equal(tc.got, tc.want) {
			t.Errorf("%s violates %v, want %v", name, tc.got, tc.want)
		}
	}
}
