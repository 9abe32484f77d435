//go:build kernel

package engine

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/watch"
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
		{name: "flows", hooks: []bpf.Hooks{bpf.DNS, bpf.Traffic}},
	} {
		b.Run(tc.name, func(b *testing.B) {
			group, enter := confine(b)
			if tc.hooks != nil {
				r := newRig(b, group, tc.hooks[0], tc.hooks[1:]...)
				if r.apply(policy.Set{tc.policy}); slices.Contains(tc.hooks, bpf.Traffic) {
					must(b, r.subject.Rebind(r.binding+1, bpf.Rules{Remember: true}))
				}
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

// BenchmarkWatches times a syscall and an open under each kind of watch, and under none. It needs the lsm backend.
func BenchmarkWatches(b *testing.B) {
	const file = "/tmp/app/data/index.db"
	must(b, os.MkdirAll("/tmp/app/data", 0o700))
	must(b, os.WriteFile(file, nil, 0o600))
	must(b, openFile(file))
	known := paths(at(policy.Exact, file, finding.Read))
	for i := range 499 {
		known.Paths = append(known.Paths, at(policy.Exact, fmt.Sprint(file, i), finding.Read))
	}
	call, open := func() { _, _ = unix.Getsid(0) }, func() { _ = openFile(file) }

	for _, tc := range []struct {
		name  string
		do    func()
		hooks bpf.Hooks
		watch watch.Watch
	}{
		{name: "syscall/none", do: call},
		{name: "syscall/outside", do: call, hooks: bpf.Syscalls},
		{"syscall/learning", call, bpf.Syscalls, watch.Watch{Behavior: coverage.Syscall, Bitmap: true}},
		{"syscall/known", call, bpf.Syscalls, watch.Watch{Behavior: coverage.Syscall, Known: words("getsid")}},
		{"syscall/reported", call, bpf.Syscalls, watch.Watch{Behavior: coverage.Syscall}},
		{"syscall/links", call, bpf.Linking, watch.Watch{Behavior: coverage.Link}},
		{name: "open/none", do: open},
		{"open/learning", open, bpf.LSM, watch.Watch{Behavior: coverage.Open}},
		{"open/known", open, bpf.LSM, watch.Watch{Behavior: coverage.Open, Known: known}},
	} {
		b.Run(tc.name, func(b *testing.B) {
			group, _ := confine(b)
			kernel, err := bpf.Open(bpf.Options{Syscalls: syscallNames()})
			must(b, err)
			defer kernel.Close()
			if tc.hooks != "" {
				programs, err := kernel.Load(bpf.LoadOptions{Hooks: tc.hooks})
				must(b, err)
				defer programs.Close()
			}
			if tc.watch.Behavior != "" {
				tc.watch.Watcher = nobody{}
				rules, err := newRuleset("", rootfs.Armed{}, watch.Set{Watches: []watch.Watch{tc.watch}}, "/").compile(withKnown)
				must(b, err)
				id, err := group.ID()
				must(b, err)
				_, err = kernel.Arm(bpf.SubjectOptions{Cgroup: id, Rules: rules})
				must(b, err)
			}
			for tc.do(); b.Loop(); {
				tc.do()
			}
		})
	}
}
