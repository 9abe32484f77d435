package policyfile

import (
	"fmt"
	"slices"

	"github.com/sightline-runtime/sightline/policy"
)

// noteIdleAllowLists warns of allow lists that change no verdict. It needs the
// whole bundle, since the network and protocol allow lists of enforcing policies add up.
func (l *loader) noteIdleAllowLists() {
	closed := func(defaultDeny func(policy.Policy) bool) bool {
		return slices.ContainsFunc(l.bundle.Policies, func(p policy.Policy) bool { return p.Enforces() && defaultDeny(p) })
	}
	networkClosed := closed(func(p policy.Policy) bool { return p.Network.DefaultDeny })
	protocolClosed := closed(func(p policy.Policy) bool { return p.Protocol.DefaultDeny })
	for i, p := range l.bundle.Policies {
		shared := func(reason string) string {
			if reason == needsDefaultDeny && p.Enforces() {
				reason += ", or another enforce policy for the same pods does"
			}
			return reason
		}
		l.noteAllowList(i, "open", idleReason(p.Open, false))
		l.noteAllowList(i, "exec", idleReason(p.Exec, false))
		l.noteAllowList(i, "network", shared(idleReason(p.Network, p.Enforces() && networkClosed)))
		l.noteAllowList(i, "protocol", shared(idleReason(p.Protocol, p.Enforces() && protocolClosed)))
		if !p.DNS.AllowAll {
			l.noteAllowList(i, "dns", idleReason(p.DNS, false))
		}
	}
}

const needsDefaultDeny = `has no effect unless deny has "*"`

// idleReason says why all or part of an allow list has no effect, or returns "".
func idleReason[T interface {
	comparable
	fmt.Stringer
}](rules policy.Rules[T], closedElsewhere bool) string {
	switch {
	case len(rules.Allow) == 0 && !rules.AllowAll:
		return ""
	case !rules.DefaultDeny && !closedElsewhere:
		return needsDefaultDeny
	case rules.DefaultDeny && rules.AllowAll:
		return `has "*", so the "*" in deny has no effect`
	}
	denied := make(map[T]bool, len(rules.Deny))
	for _, value := range rules.Deny {
		denied[value] = true
	}
	for _, value := range rules.Allow {
		if denied[value] {
			return quote(value.String()) + " has no effect: deny has it too, and deny wins"
		}
	}
	return ""
}

// noteAllowList puts a warning on the first allow list of one kind in a policy.
func (l *loader) noteAllowList(index int, kind, message string) {
	if message == "" {
		return
	}
	written := l.layouts[index]
	for i := range l.bundle.Sources[index].Object.Spec.Behaviors {
		field := element(member(written.root, "spec.behaviors"), i) + "." + kind + ".allow"
		if written.lines[field+".values[0]"] != 0 || written.lines[field+".expression"] != 0 {
			l.note(written.position(field), field, "%s", message)
			return
		}
	}
}
