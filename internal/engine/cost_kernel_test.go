//go:build kernel

package engine

import (
	"net/netip"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/policy"
)

// BenchmarkKernel times what is allowed, under each kind of rule and under none.
func BenchmarkKernel(b *testing.B) {
	const name = "api.example.test"
	peer := netip.MustParseAddrPort("127.0.1.1:443")
	byAddress := reaching()
	byAddress.Network.Allow = append(byAddress.Network.Allow, policy.Network{Prefix: netip.PrefixFrom(peer.Addr(), 32)})
	query, reply := pack(b, question(name, dnsmessage.TypeA)), pack(b, answer(name, peer.Addr()))

	for _, tc := range []struct {
		name   string
		policy policy.Policy
		hooks  []bpf.Hooks
	}{
		{name: "none"},
		{"address", byAddress, []bpf.Hooks{bpf.Cgroup}},
		{"domain", reaching("*.example.test"), []bpf.Hooks{bpf.Cgroup, bpf.DNS}},
		{"protocol", protocols(enforce, only(policy.Protocol{Kind: policy.DNS})), []bpf.Hooks{bpf.Protocols}},
		{"dns", expecting(name), []bpf.Hooks{bpf.DNS}},
	} {
		b.Run(tc.name, func(b *testing.B) {
			group, enter := confine(b)
			if tc.hooks != nil {
				newRig(b, group, tc.hooks[0], tc.hooks[1:]...).apply(policy.Set{tc.policy})
			}
			b.Run("lookup", func(b *testing.B) {
				enter(b)
				resolver, client := listenUDP(b, resolver4), mustDial(b, "udp", resolver4)
				for b.Loop() {
					exchange(b, client, resolver, query, reply)
				}
			})
			b.Run("segment", func(b *testing.B) {
				enter(b)
				client, server := pair(b, listen(b, peer.String()))
				defer reset(b, client)
				for data := framed(query); b.Loop(); {
					trickle(b, client, server, data)
				}
			})
		})
	}
}
