package engine

import (
	"fmt"
	"slices"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
)

// depth is how much of a ruleset is compiled. Each leaves out more than the one before.
type depth uint8

const (
	withKnown depth = iota
	withoutKnown
	withoutWatches
)

const accessBits = len(bpf.Watches{}.ByAccess)

// affordable leaves out what is known rather than fill more than half of a map, which policies may yet need.
func (e *Engine) affordable(r *ruleset) depth {
	var paths, others int
	for _, w := range r.watches.Watches {
		paths, others = paths+len(w.Known.Paths)+len(w.Known.Words), others+len(w.Known.Peers)+len(w.Known.Names)
	}
	if paths+others == 0 {
		return withKnown
	}
	wanted := map[string]int{"tables": 1, "path_rules": paths, "address_rules": others, "name_rules": others}
	for _, fill := range e.kernel.Fills() {
		if more := wanted[fill.Name]; more > 0 && fill.Entries+uint64(more) > fill.Capacity/2 {
			return withoutKnown
		}
	}
	return withKnown
}

// bitsOf returns how many a watch takes in its table: one for each flag if it tells opens apart by them.
func bitsOf(w watch.Watch) int {
	switch {
	case w.Bitmap, w.Watcher == nil:
		return 0
	case w.Behavior == coverage.Open && (len(w.Known.Paths) > 0 || asksForFlags(w)):
		return accessBits
	default:
		return 1
	}
}

func asksForFlags(w watch.Watch) bool {
	return slices.ContainsFunc(w.Only.Paths, func(p watch.Path) bool { return p.Flags != 0 })
}

func (r *ruleset) firstWatchBit(stream bpf.Stream) int {
	return len(r.Policies) + len(r.excuses[stream])
}

// notes reports whether any watch is a bitmap.
func (r *ruleset) notes() bool {
	return slices.ContainsFunc(r.watches.Watches, func(w watch.Watch) bool { return w.Bitmap })
}

// compile adds the watches to the tables of the policies.
func (r *ruleset) compile(d depth) (bpf.Rules, error) {
	rules, err := compile(r.Policies)
	if err != nil || d == withoutWatches {
		return rules, err
	}
	for i, w := range r.watches.Watches {
		if w.Behavior == coverage.Flow {
			rules.Remember = true
			continue
		}
		stream := StreamOf(w.Behavior)
		if r.firstWatchBit(stream)+len(r.watchers[stream]) > bpf.MaxPolicies {
			return rules, fmt.Errorf("%w for so many policies, exceptions and detection rules on %s: they share %d places, and a rule for opens may take %d",
				bpf.ErrFull, w.Behavior, bpf.MaxPolicies, accessBits)
		}
		rules.Learn = rules.Learn || w.Behavior == coverage.Network && slices.Contains(w.Needs(), coverage.DNSQuery)
		if w.Watcher == nil {
			continue
		}
		// Flag by flag, the kernel cannot tell that an open has one flag that is asked for and another that is new.
		if d == withoutKnown || asksForFlags(w) || stream == bpf.StreamLink || len(w.Known.Except) > 0 && !w.Only.Empty() {
			w.Known = watch.Targets{}
		}
		placing{w, r.firstWatchBit(stream) + slices.Index(r.watchers[stream], i)}.into(&rules)
	}
	return rules, nil
}

// placing is a watch and its first bit.
type placing struct {
	watch.Watch
	bit int
}

func (p placing) into(rules *bpf.Rules) {
	stream := StreamOf(p.Behavior)
	words := func(t watch.Targets) []bpf.Word { return wordsOf(stream, t.Words) }
	switch stream {
	case bpf.StreamOpen:
		p.paths(&rules.Open)
	case bpf.StreamExec:
		p.paths(&rules.Exec)
	case bpf.StreamLink:
		p.paths(&rules.Link)
	case bpf.StreamNetwork:
		place(p, &rules.Network, func(t watch.Targets) []bpf.Address { return converted(t.Peers, kernelAddress) })
	case bpf.StreamDNS:
		place(p, &rules.DNS, func(t watch.Targets) []bpf.Domain { return converted(t.Names, kernelDomain) })
	case bpf.StreamSyscall:
		place(p, &rules.Syscall, words)
	case bpf.StreamCapability:
		place(p, &rules.Capability, words)
	case bpf.StreamIngress:
		p.ByProcess = p.ByPeer
		place(p, &rules.Ingress, words)
	default:
		place(p, &rules.Protocol, func(watch.Targets) []bpf.Protocol { return nil })
	}
}

// paths places a watch on opens as one for each flag, if it has the bits for that.
func (p placing) paths(table *bpf.Table[bpf.Path]) {
	for i := range bitsOf(p.Watch) {
		flag, part := finding.OpenFlags(1<<i), placing{p.Watch, p.bit + i}
		byFlag := bitsOf(p.Watch) > 1
		if byFlag {
			table.Watches.ByAccess[i] = table.Watches.ByAccess[i].With(part.bit)
		}
		own := enter(part, table)
		for _, path := range p.Only.Paths {
			if !byFlag || path.Flags == 0 || path.Flags&flag != 0 {
				table.Add(kernelPath(path.Path), bpf.Rule{Deny: own})
			}
		}
		for _, path := range p.Known.Paths {
			if !byFlag || path.Flags&flag != 0 {
				table.Add(kernelPath(path.Path), bpf.Rule{Allow: own})
			}
		}
		for _, path := range p.Known.Except {
			table.Add(kernelPath(path), bpf.Rule{Deny: own})
		}
	}
}

func place[V bpf.Value](p placing, table *bpf.Table[V], values func(watch.Targets) []V) {
	if p.Bitmap {
		table.Watches.Noted = true
		return
	}
	own := enter(p, table)
	for _, value := range values(p.Only) {
		table.Add(value, bpf.Rule{Deny: own})
	}
	for _, value := range values(p.Known) {
		table.Add(value, bpf.Rule{Allow: own})
	}
}

// enter makes a bit a watch's. What it asks for is then a deny, and what it knows an allow.
func enter[V bpf.Value](p placing, table *bpf.Table[V]) bpf.Mask {
	w := &table.Watches
	w.All = w.All.With(p.bit)
	if p.Only.Empty() {
		table.DefaultDeny = table.DefaultDeny.With(p.bit)
	} else {
		w.Yielding = w.Yielding.With(p.bit)
	}
	if p.ByProcess {
		w.ByProcess = w.ByProcess.With(p.bit)
	}
	if p.ByTime {
		w.ByTime = w.ByTime.With(p.bit)
	}
	return bpf.Mask{}.With(p.bit)
}

func converted[T policy.Network | policy.Domain, V bpf.Value](from []T, convert func(T) V) (values []V) {
	for _, value := range from {
		values = append(values, convert(value))
	}
	return values
}
