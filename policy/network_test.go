package policy

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
)

func TestParseNetwork(t *testing.T) {
	for _, tc := range []struct {
		value, prefix string
		port          uint16
		warns         bool
	}{
		{"192.0.2.7", "192.0.2.7/32", 0, false},
		{"192.0.2.7:5432", "192.0.2.7/32", 5432, false},
		{"192.0.2.0/24:443", "192.0.2.0/24", 443, false},
		{"0.0.0.0/0", "0.0.0.0/0", 0, false},
		{"192.0.2.7/24", "192.0.2.0/24", 0, true},
		{"2001:DB8::1", "2001:db8::1/128", 0, false},
		{"2001:db8::1:443", "2001:db8::1:443/128", 0, false},
		{"[2001:db8::1]", "2001:db8::1/128", 0, false},
		{"[2001:db8::1]:65535", "2001:db8::1/128", 65535, false},
		{"[2001:db8::/32]:443", "2001:db8::/32", 443, false},
		{"::/0", "::/0", 0, false},
		{"[::ffff:192.0.2.7]:80", "192.0.2.7/32", 80, false},
		{"::ffff:192.0.2.0/120", "192.0.2.0/24", 0, false},
		{"::ffff:0:0/96", "0.0.0.0/0", 0, false},
		{"::ffff:0:0/95", "::fffe:0:0/95", 0, true},
	} {
		want := Network{Prefix: netip.MustParsePrefix(tc.prefix), Port: tc.port}
		got, warning, err := parseNetwork(tc.value)
		if err != nil || got != want || (warning != "") != tc.warns {
			t.Errorf("parseNetwork(%q) = %v, %q, %v; want %v, warning %t", tc.value, got, warning, err, want, tc.warns)
		}
	}
}

func TestParseNetworkRefuses(t *testing.T) {
	for value, want := range map[string]string{
		"":                      "not an IP address",
		"192.0.2":               "not an IP address",
		"192.0.2.256":           "not an IP address",
		"192.0.2.010":           "not an IP address",
		"192.0.2.*":             "not an IP address",
		"192.0.2.7, 1":          "not an IP address",
		"[2001:db8::1":          "not an IP address",
		":443":                  "not an IP address",
		"192.0.2.7:":            "bad port",
		"192.0.2.7:0":           "bad port",
		"192.0.2.7:65536":       "bad port",
		"192.0.2.7:https":       "bad port",
		"192.0.2.7:80-90":       "bad port",
		"192.0.2.0/33":          "from 0 to 32",
		"2001:db8::/129":        "from 0 to 128",
		"2001:db8::/32:443":     "needs brackets",
		"fe80::1%eth0":          "has a zone",
		"*:443":                 `"0.0.0.0/0:443"`,
		"https://example.com":   "is a URL",
		"a..example.com":        "empty label",
		"api.*.example.com:443": "wildcard",
		"example.com/path":      "not an IP address or a domain name",
	} {
		if _, _, err := parseNetwork(value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("parseNetwork(%q): error %v, want one with %q", value, err, want)
		}
	}
}

func TestNetworkOfAnyWidthSurvivesWriting(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 5000 {
		raw := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, random.Uint64()), random.Uint64())
		addr, _ := netip.AddrFromSlice(raw[:[]int{4, 16}[random.IntN(2)]])
		want := Network{
			Prefix: netip.PrefixFrom(addr, random.IntN(addr.BitLen()+1)).Masked(),
			Port:   uint16(random.IntN(2) * random.IntN(1<<16)),
		}
		if got, warning, err := parseNetwork(want.String()); got != want || warning != "" || err != nil {
			t.Fatalf("parseNetwork(%q) = %v, %q, %v", want, got, warning, err)
		}
	}
}

func FuzzParseNetwork(f *testing.F) {
	for _, seed := range []string{"192.0.2.7:80", "192.0.2.1/24", "[2001:db8::/32]:443", "::ffff:192.0.2.0/120", "*.example.com."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		n, _, err := parseNetwork(value)
		if err != nil {
			checkPrintable(t, err.Error())
			return
		}
		if n.Prefix.IsValid() == n.IsDomain() || n.Prefix != n.Prefix.Masked() || n.Prefix.Addr().Is4In6() {
			t.Fatalf("parseNetwork(%q) = %v, which is not canonical", value, n.Prefix)
		}
		if again, warning, err := parseNetwork(n.String()); again != n || warning != "" || err != nil {
			t.Fatalf("%q is written %q, which parses as %v, %q, %v", value, n, again, warning, err)
		}
	})
}
