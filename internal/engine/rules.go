package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/policy"
)

// compile merges policies into the kernel's tables. A policy's bit is its position in the set.
func compile(policies policy.Set) (bpf.Rules, error) {
	var rules bpf.Rules
	if len(policies) > bpf.MaxPolicies {
		return rules, fmt.Errorf("%w for more than %d policies on one subject, which has %d", bpf.ErrFull, bpf.MaxPolicies, len(policies))
	}

	// The allow lists of enforcing policies add up for network, so each counts for all of them.
	var enforcing bpf.Mask
	for i, p := range policies {
		if p.Enforces() {
			enforcing = enforcing.With(i)
		}
	}
	allAllowed := slices.ContainsFunc(policies, func(p policy.Policy) bool { return p.Enforces() && p.Network.AllowAll })

	for i, p := range policies {
		own := bpf.Mask{}.With(i)
		merge(&rules.Open, p.Open, own, own, kernelPath)
		merge(&rules.Exec, p.Exec, own, own, kernelPath)
		allowing := own
		if p.Enforces() {
			allowing, p.Network.AllowAll = enforcing, allAllowed
		}
		merge(&rules.Network, p.Network, own, allowing, kernelAddress)
	}
	finish(&rules.Open, enforcing)
	finish(&rules.Exec, enforcing)
	finish(&rules.Network, enforcing)
	return rules, nil
}

func kernelPath(value policy.Path) bpf.Path {
	forms := [...]bpf.Form{policy.Exact: bpf.Exact, policy.Below: bpf.Below, policy.Named: bpf.Named, policy.Applet: bpf.Applet}
	return bpf.Path{Form: forms[value.Form], Text: value.Text}
}

func kernelAddress(value policy.Network) bpf.Address {
	return bpf.Address{Prefix: value.Prefix, Port: value.Port}
}

func merge[T comparable, V bpf.Path | bpf.Address](table *bpf.Table[V], from policy.Rules[T], own, allowing bpf.Mask, convert func(T) V) {
	if table.Rules == nil {
		table.Rules = map[V]bpf.Rule{}
	}
	if from.DefaultDeny && !from.AllowAll {
		table.DefaultDeny = table.DefaultDeny.Or(own)
	}
	for _, value := range from.Deny {
		rule := table.Rules[convert(value)]
		rule.Deny = rule.Deny.Or(own)
		table.Rules[convert(value)] = rule
	}
	for _, value := range from.Allow {
		rule := table.Rules[convert(value)]
		rule.Allow = rule.Allow.Or(allowing)
		table.Rules[convert(value)] = rule
	}
}

// finish drops the allow lists if there is no default deny for them to matter under.
func finish[V bpf.Path | bpf.Address](table *bpf.Table[V], enforcing bpf.Mask) {
	table.Enforcing = enforcing
	for value, rule := range table.Rules {
		if rule.Deny == (bpf.Mask{}) && table.DefaultDeny == (bpf.Mask{}) {
			delete(table.Rules, value)
		}
	}
}

// lookUp judges a path in user space as the kernel does: at a cost that does not grow with the rules.
func lookUp(table bpf.Table[bpf.Path], file, invoked string) (violated bpf.Mask) {
	var deny, allow bpf.Mask
	find := func(form bpf.Form, text string) {
		rule := table.Rules[bpf.Path{Form: form, Text: text}]
		deny, allow = deny.Or(rule.Deny), allow.Or(rule.Allow)
	}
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
	for i := range violated {
		violated[i] = deny[i] | table.DefaultDeny[i]&^allow[i]
	}
	return violated
}
