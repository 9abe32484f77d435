package policy

import (
	"net/netip"
	"slices"
	"strconv"
	"testing"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

func TestPathForms(t *testing.T) {
	for _, c := range []struct {
		value        Path
		hits, misses []string
	}{
		{Path{Exact, "/a/b"}, []string{"/a/b"}, []string{"/a", "/a/b/c", "/a/bc", ""}},
		{Path{Below, "/a"}, []string{"/a", "/a/b", "/a/b/c"}, []string{"/", "/ab", "/x/a/b"}},
		{Path{Below, "/"}, []string{"/", "/a/b"}, []string{"memfd:a", ""}},
		{Path{Named, ".env"}, []string{"/.env", "/a/.env"}, []string{"/a/x.env", "/.env/a", "memfd:a/.env"}},
		{Path{Applet, "/bin/box/ls"}, []string{"/bin/box"}, []string{"/bin/box/ls", "/bin/ls"}},
		{Path{Applet, "/bin/box/sleep"}, nil, []string{"/bin/box"}},
	} {
		set := Set{{Exec: Rules[Path]{Deny: []Path{c.value}}}}
		for _, file := range slices.Concat(c.hits, c.misses) {
			if got, want := set.Exec(file, "ls") != nil, slices.Contains(c.hits, file); got != want {
				t.Errorf("%s matches %q: got %t, want %t", c.value, file, got, want)
			}
		}
	}
}

func TestEachDefaultDenyNeedsItsOwnAllow(t *testing.T) {
	set := Set{
		{Mode: v1alpha1.ModeEnforce, Open: Rules[Path]{DefaultDeny: true, Allow: []Path{{Below, "/a"}}, Deny: []Path{{Exact, "/a/secret"}}}},
		{Mode: v1alpha1.ModeEnforce, Open: Rules[Path]{DefaultDeny: true, Allow: []Path{{Exact, "/a/x"}, {Exact, "/b"}, {Exact, "/a/secret"}}}},
		{Mode: v1alpha1.ModeEnforce, Open: Rules[Path]{DefaultDeny: true, AllowAll: true}},
	}
	for file, want := range map[string][]int{"/a/x": nil, "/a/y": {1}, "/b": {0}, "/c": {0, 1}, "/a/secret": {0}} {
		if got := set.Open(file); !slices.Equal(got, want) {
			t.Errorf("%s violates %v, want %v", file, got, want)
		}
	}
}

func TestNetworkAllowListsOfEnforcePoliciesAddUp(t *testing.T) {
	to := func(prefix string, port uint16) []Network {
		return []Network{{Prefix: netip.MustParsePrefix(prefix), Port: port}}
	}
	set := Set{
		{Mode: v1alpha1.ModeEnforce, Network: Rules[Network]{DefaultDeny: true, Allow: to("192.0.2.0/24", 443), Deny: to("198.51.100.7/32", 0)}},
		{Mode: v1alpha1.ModeEnforce, Network: Rules[Network]{Allow: to("198.51.100.0/24", 0)}},
		{Mode: v1alpha1.ModeMonitor, Network: Rules[Network]{DefaultDeny: true, Allow: to("::/0", 0)}},
	}
	for peer, want := range map[string][]int{
		"192.0.2.1:443": {2}, "[::ffff:192.0.2.1]:443": {2}, "192.0.2.1:80": {0, 2},
		"198.51.100.1:80": {2}, "198.51.100.7:80": {0, 2}, "[2001:db8::1]:443": {0},
	} {
		if got := set.Network(netip.MustParseAddrPort(peer)); !slices.Equal(got, want) {
			t.Errorf("%s violates %v, want %v", peer, got, want)
		}
	}
}

func TestCanonical(t *testing.T) {
	const rotating = "..2026_01_02_03_04_05.123456789"
	for file, want := range map[string]string{
		"/s/" + rotating + "/key": "/s/key", "/" + rotating + "/a": "/a", "/s/" + rotating: "/s/" + rotating,
		"/s/..data/key": "/s/..data/key", "/s/" + rotating + "x/a": "/s/" + rotating + "x/a",
		"/proc/41": "/proc/self", "/proc/41/maps": "/proc/self/maps", "/proc/411/maps": "/proc/411/maps", "/x/proc/41": "/x/proc/41",
	} {
		if got := Canonical(file, 41); got != want {
			t.Errorf("%s became %s, want %s", file, got, want)
		}
	}
}

func BenchmarkOpen(b *testing.B) {
	set := make(Set, 100)
	for i := range set {
		n := strconv.Itoa(i)
		set[i].Open.Deny = []Path{{Exact, "/srv/app/data/secret-" + n}, {Below, "/srv/app/keys/" + n}, {Named, ".env." + n}}
	}
	for b.Loop() {
		if len(set.Open("/srv/app/keys/42/tls.key")) != 1 {
			b.Fatal("the verdict is wrong")
		}
	}
}
