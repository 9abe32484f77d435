package bpf

import (
	"iter"
	"math/bits"
	"net/netip"
	"time"
)

const (
	// MaxPolicies is how many policies can apply to one subject, together with the exceptions of one table.
	MaxPolicies = 64 * len(Mask{})
	// MaxExceptions is how many exceptions a table can have.
	MaxExceptions = int(cLimitMAX_EXCEPTIONS)
)

// Mask is a set of a subject's policies, by their position.
type Mask [4]uint64

// With returns the mask with one more policy.
func (m Mask) With(policy int) Mask {
	m[policy/64] |= 1 << (policy % 64)
	return m
}

// Without returns the mask with one policy less.
func (m Mask) Without(policy int) Mask {
	m[policy/64] &^= 1 << (policy % 64)
	return m
}

// Has reports whether a policy is in the mask.
func (m Mask) Has(policy int) bool { return m[policy/64]>>(policy%64)&1 != 0 }

// Or returns the policies that are in either mask.
func (m Mask) Or(other Mask) Mask {
	for i := range m {
		m[i] |= other[i]
	}
	return m
}

// And returns the policies that are in both masks.
func (m Mask) And(other Mask) Mask {
	for i := range m {
		m[i] &= other[i]
	}
	return m
}

// All yields the policies in order.
func (m Mask) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range m {
			for ; word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// Form is the way in which a path matches.
type Form uint8

// The forms, which mean what those of package policy do.
const (
	Exact  = Form(cFormFORM_EXACT)
	Below  = Form(cFormFORM_BELOW)
	Named  = Form(cFormFORM_NAMED)
	Applet = Form(cFormFORM_APPLET)
)

// Path is the value of an open or exec rule.
type Path struct {
	Form Form
	Text string
}

// Address is the value of a network rule: a prefix, or else a domain. Port 0 is any port.
type Address struct {
	Prefix netip.Prefix
	Domain Domain
	Port   uint16
}

// Domain is the value of a dns rule: a name in lower case with no trailing dot, or the names below it.
type Domain struct {
	Name  string
	Below bool
}

// Kind is a class of protocol.
type Kind uint8

// The kinds.
const (
	KindUnclassified = Kind(cKindKIND_UNCLASSIFIED)
	KindTLS          = Kind(cKindKIND_TLS)
	KindQUIC         = Kind(cKindKIND_QUIC)
	KindSSH          = Kind(cKindKIND_SSH)
	KindDNS          = Kind(cKindKIND_DNS)
	KindHTTP1        = Kind(cKindKIND_HTTP1)
	KindHTTP2        = Kind(cKindKIND_HTTP2)
)

// Protocol is what a flow speaks, or the value of a protocol rule. A rule with no ALPN matches any.
type Protocol struct {
	Kind Kind
	ALPN string
}

// Value is that of any rule.
type Value interface {
	Path | Address | Protocol | Domain | Word
}

// Exception lifts a policy's verdict until it expires, whether or not any process is there to see to
// it. The values that it excuses have Bit, which is no policy's, in their Allow masks. An event has
// Bit in the place of the policy's.
type Exception struct {
	Bit, Policy int
	Expires     time.Time
}

// Apart says which operations with one target and verdict are still not repeats of each other.
type Apart uint8

// The ways to tell operations apart, from the cheapest.
const (
	ApartNever     = Apart(cApartAPART_NEVER)
	ApartByProcess = Apart(cApartAPART_BY_PROCESS)
	ApartAlways    = Apart(cApartAPART_ALWAYS)
)

// Rule says which policies deny a value, and which allow it.
type Rule struct{ Deny, Allow Mask }

// Or returns the rule that says what both do.
func (r Rule) Or(other Rule) Rule { return Rule{r.Deny.Or(other.Deny), r.Allow.Or(other.Allow)} }

// Table holds one behavior's rules, for all of a subject's policies. An operation violates the
// policies that deny it, and those in DefaultDeny that do not allow it.
type Table[V Value] struct {
	DefaultDeny Mask
	// Enforcing holds the policies whose violations are refused.
	Enforcing  Mask
	Rules      map[V]Rule
	Exceptions []Exception
	Apart      Apart
	Watches    Watches
}

// Watches describes the bits of a table that are neither a policy's nor an exception's.
type Watches struct {
	// All holds every one. Only if there is any does an event have its Access or its Source.
	All Mask
	// Yielding holds those for which an allow beats a deny.
	Yielding Mask
	// ByAccess holds, for each bit of [Access], those that only an open with that flag can violate.
	ByAccess [len(cTable{}.ByAccess)]Mask
	// ByProcess and ByTime do for some bits what Apart does for all. An arrival's process is its peer's address.
	ByProcess, ByTime Mask
	// Noted has every syscall or capability noted in the [Tally].
	Noted bool
}

// Add gives a value a rule, besides any that it has.
func (t *Table[V]) Add(value V, rule Rule) {
	if t.Rules == nil {
		t.Rules = map[V]Rule{}
	}
	t.Rules[value] = t.Rules[value].Or(rule)
}

// Violated returns the bits that an operation violates, given the rules that match it. It knows nothing of
// exceptions, or of an open's flags.
func (t *Table[V]) Violated(found Rule) (violated Mask) {
	for i := range violated {
		violated[i] = (found.Deny[i] | t.DefaultDeny[i]&^found.Allow[i]) &^ (t.Watches.Yielding[i] & found.Allow[i])
	}
	return violated
}

// Rules is everything that applies to a subject. A zero table costs nothing.
type Rules struct {
	Open, Exec Table[Path]
	Network    Table[Address]
	Protocol   Table[Protocol]
	DNS        Table[Domain]

	Syscall, Capability, Ingress Table[Word]
	// Link is for user space to judge by. The kernel sends every link if it has a watch.
	Link Table[Path]
	// Learn has the subject's DNS answers give names to addresses, for Network and its events.
	Learn bool
	// Remember does so for counts of traffic alone, at no cost to the Cgroup hooks.
	Remember bool
}
