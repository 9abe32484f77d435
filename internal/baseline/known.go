package baseline

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
)

// PolicyName stands for the policy in the findings of [Departures].
const PolicyName = "baseline"

// Known returns the operations of a behavior that can stay in the kernel. [Index.Knows] accepts them
// all, and also those that the kernel cannot match, such as paths with a number that varies.
// All callers share the result.
func (x *Index) Known(behavior coverage.Behavior) watch.Targets {
	x.mu.Lock()
	defer x.mu.Unlock()
	known, ok := x.known[behavior]
	if !ok {
		known = x.listKnown(behavior)
		x.known[behavior] = known
	}
	return known
}

func (x *Index) listKnown(behavior coverage.Behavior) (known watch.Targets) {
	switch behavior {
	case coverage.Open:
		return x.knownOpens()
	case coverage.Exec:
		known.Paths = x.knownExecs()
	case coverage.Network:
		for _, p := range slices.SortedFunc(maps.Keys(x.set.peers), peer.compare) {
			if address := p.address.Addr(); p.address.Port() != 0 { // which would stand for every port
				known.Peers = append(known.Peers, policy.Network{Prefix: netip.PrefixFrom(address, address.BitLen()), Port: p.address.Port()})
			}
		}
	case coverage.DNS:
		for _, name := range slices.Sorted(maps.Keys(x.set.words[behavior])) {
			if isHostName(name) {
				known.Names = append(known.Names, policy.Domain{Name: name})
			}
		}
	default:
		known.Words = slices.Sorted(maps.Keys(x.set.words[behavior]))
	}
	return known
}

// isHostName reports whether a policy can name what was asked of DNS.
func isHostName(name string) bool {
	const maxLabelLen = 63
	return len(name) <= policy.MaxDomainLen && !slices.ContainsFunc(strings.Split(name, "."), func(label string) bool {
		return label == "" || len(label) > maxLabelLen || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz_-"+digits) != ""
	})
}

func isNameable(file string) bool {
	return strings.HasPrefix(file, "/") && len(file) <= policy.MaxPathLen
}

func (x *Index) knownOpens() (known watch.Targets) {
	for at, flags := range x.set.opens.all() {
		value := policy.Path{Text: at.text}
		if at.pattern {
			folder, below := strings.CutSuffix(at.text, allBelow)
			if !below || firstWildcard(folder) >= 0 || exposes(at.text) {
				continue
			}
			value = policy.Path{Form: policy.Below, Text: folder}
			known.Except = namedSensitive()
		}
		if isNameable(value.Text) && flags != 0 {
			known.Paths = append(known.Paths, watch.Path{Path: value, Flags: flags})
		}
	}
	return known
}

func namedSensitive() (values []policy.Path) {
	for _, name := range sensitiveNames {
		values = append(values, policy.Path{Form: policy.Named, Text: name})
	}
	return values
}

func (x *Index) knownExecs() (known []watch.Path) {
	for at, p := range x.set.execs.all() {
		if at.pattern || !isNameable(at.text) {
			continue
		}
		for _, applet := range slices.Sorted(maps.Keys(p)) {
			// The kernel goes by argv[0], so there the binary's own name would stand for every applet.
			if applet != "" && !policy.IsMultiCall(applet) {
				known = append(known, watch.Path{Path: policy.Path{Form: policy.Applet, Text: at.text + "/" + applet}})
			} else if !policy.IsMultiCall(at.text) {
				known = append(known, watch.Path{Path: policy.Path{Text: at.text}})
			}
		}
	}
	return known
}

// Departures returns the watches that report each exec, open, syscall and destination that a baseline
// does not know.
func Departures(x *Index) watch.Set {
	departures := watch.Set{Standing: map[coverage.Behavior]coverage.Cause{coverage.Baseline: x.cause}}
	for _, behavior := range []coverage.Behavior{coverage.Exec, coverage.Open, coverage.Syscall, coverage.Network} {
		if !x.Learned(behavior) {
			departures.Standing[coverage.Baseline] = cmp.Or(departures.Standing[coverage.Baseline],
				coverage.Cause{Reason: coverage.BaselinePartial, Message: string(behavior) + " is not watched, since it could not be learned"})
			continue
		}
		departures.Watches = append(departures.Watches, watch.Watch{
			Watcher: departure{x}, Behavior: behavior, Known: x.Known(behavior), Domains: behavior == coverage.Network,
		})
	}
	return departures
}

type departure struct{ index *Index }

func (d departure) See(v finding.Violation) (finding.Verdict, bool) {
	return finding.Verdict{Policy: PolicyName, Action: finding.Reported}, !d.index.Knows(v)
}
