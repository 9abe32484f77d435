package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy"
)

// compile merges policies into the kernel's tables. A policy's bit is its position in the set, and
// each table's exceptions have the bits after those.
func compile(policies policy.Set) (rules bpf.Rules, _ error) {
	if len(policies) > bpf.MaxPolicies {
		return rules, fmt.Errorf("%w for more than %d policies on one subject, which has %d", bpf.ErrFull, bpf.MaxPolicies, len(policies))
	}
	rules.Learn = learns(policies)
	err := errors.Join(
		merge(&rules.Open, policies, false, kernelPath, func(p policy.Policy) policy.Rules[policy.Path] { return p.Open }),
		merge(&rules.Exec, policies, false, kernelPath, func(p policy.Policy) policy.Rules[policy.Path] { return p.Exec }),
		merge(&rules.Network, policies, true, kernelAddress, func(p policy.Policy) policy.Rules[policy.Network] { return p.Network }),
		merge(&rules.Protocol, policies, true, kernelProtocol, func(p policy.Policy) policy.Rules[policy.Protocol] { return p.Protocol }),
		merge(&rules.DNS, policies, false, kernelDomain, func(p policy.Policy) policy.Rules[policy.Domain] { return p.DNS }),
	)
	return rules, err
}

// learns reports whether the policies go by the names that addresses have.
func learns(policies policy.Set) bool {
	return slices.ContainsFunc(policies, func(p policy.Policy) bool {
		return p.Network.Active() && slices.Contains(p.Needs(coverage.Network, coverage.Observation), coverage.DNSQuery)
	})
}

func kernelPath(value policy.Path) bpf.Path {
	forms := [...]bpf.Form{policy.Exact: bpf.Exact, policy.Below: bpf.Below, policy.Named: bpf.Named, policy.Applet: bpf.Applet}
	return bpf.Path{Form: forms[value.Form], Text: value.Text}
}

func kernelDomain(value policy.Domain) bpf.Domain { return bpf.Domain(value) }

func kernelAddress(value policy.Network) bpf.Address {
	return bpf.Address{Prefix: value.Prefix, Domain: kernelDomain(value.Domain), Port: value.Port}
}

// kinds has the name of each bpf.Kind.
func kinds() []string {
	return []string{
		bpf.KindUnclassified: policy.Unclassified, bpf.KindTLS: policy.TLS, bpf.KindQUIC: policy.QUIC, bpf.KindSSH: policy.SSH,
		bpf.KindDNS: policy.DNS, bpf.KindHTTP1: policy.HTTP1, bpf.KindHTTP2: policy.HTTP2,
	}
}

func kernelProtocol(value policy.Protocol) bpf.Protocol {
	return bpf.Protocol{Kind: bpf.Kind(slices.Index(kinds(), value.Kind)), ALPN: value.ALPN}
}

func spoken(protocol bpf.Protocol) policy.Protocol {
	return policy.Protocol{Kind: kinds()[protocol.Kind], ALPN: protocol.ALPN}
}

// merge fills the table of one behavior. If addUp is set, the allow list of each enforcing policy
// counts for all of them.
func merge[T comparable, V bpf.Value](table *bpf.Table[V], policies policy.Set, addUp bool, convert func(T) V, of func(policy.Policy) policy.Rules[T]) error {
	add := func(values []T, rule bpf.Rule) {
		for _, value := range values {
			table.Add(convert(value), rule)
		}
	}
	allAllowed := false
	for i, p := range policies {
		if p.Enforces() {
			table.Enforcing, allAllowed = table.Enforcing.With(i), allAllowed || addUp && of(p).AllowAll
		}
	}
	for i, p := range policies {
		if from := of(p); from.DefaultDeny && !from.AllowAll && (!allAllowed || !p.Enforces()) {
			table.DefaultDeny = table.DefaultDeny.With(i)
		}
	}

	for i, p := range policies {
		from, own := of(p), bpf.Mask{}.With(i)
		add(from.Deny, bpf.Rule{Deny: own})
		if addUp && p.Enforces() {
			own = table.Enforcing
		}
		if table.DefaultDeny != (bpf.Mask{}) { // without one, no allow list matters
			add(from.Allow, bpf.Rule{Allow: own})
		}
		if from.Active() {
			table.Apart = max(table.Apart, apart(p.Filter))
		}
		for _, e := range from.Except {
			bit := len(policies) + len(table.Exceptions)
			if room := min(bpf.MaxExceptions, bpf.MaxPolicies-len(policies)); len(table.Exceptions) == room {
				return fmt.Errorf("%w for more than %d exceptions to one behavior of a subject", bpf.ErrFull, room)
			}
			table.Exceptions = append(table.Exceptions, bpf.Exception{Bit: bit, Policy: i, Expires: e.Expires})
			add(e.Values, bpf.Rule{Allow: bpf.Mask{}.With(bit)})
		}
	}
	return nil
}

// apart keeps the kernel from counting as repeats the operations that a filter can tell apart.
func apart(filter *policy.Filter) bpf.Apart {
	switch {
	case filter.ReadsTime():
		return bpf.ApartAlways
	case filter.ReadsProcess():
		return bpf.ApartByProcess
	default:
		return bpf.ApartNever
	}
}

// lookUp judges a path in user space as the kernel does: at a cost that does not grow with the rules.
func lookUp(table bpf.Table[bpf.Path], file, invoked string) (violated bpf.Mask) {
	var found bpf.Rule
	find := func(form bpf.Form, text string) { found = found.Or(table.Rules[bpf.Path{Form: form, Text: text}]) }
	if strings.HasPrefix(file, "/") {
		find(bpf.Exact, file)
		find(bpf.Named, file[strings.LastIndexByte(file, '/')+1:])
		find(bpf.Below, "/")
		for folder := file; len(folder) > 1; folder = folder[:strings.LastIndexByte(folder, '/')] {
			find(bpf.Below, folder)
		}
		if invoked != "" {
			find(bpf.Applet, file+"/"+invoked)
		}
	}
	violated = table.Violated(found)
	for _, e := range table.Exceptions {
		if found.Allow.Has(e.Bit) && violated.Has(e.Policy) && time.Now().Unix() < e.Expires.Unix() {
			violated = violated.Without(e.Policy).With(e.Bit)
		}
	}
	return violated
}
