package baseline

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/text"
)

// Change is an entry that only one of two baselines has.
type Change struct {
	// Added is set if that is the second.
	Added    bool              `json:"added"`
	Behavior coverage.Behavior `json:"behavior"`
	// Entry is safe to print.
	Entry string `json:"entry"`
}

// Diff returns what two contents do not share, sorted by behavior and entry.
func Diff(before, after v1alpha1.BaselineContent) []Change {
	was, is := entries(before), entries(after)
	changes := []Change{}
	for entry := range was {
		if !is[entry] {
			changes = append(changes, entry)
		}
	}
	for entry := range is {
		if !was[entry] {
			entry.Added = true
			changes = append(changes, entry)
		}
	}
	order := Behaviors()
	slices.SortFunc(changes, func(a, b Change) int {
		return cmp.Or(slices.Index(order, a.Behavior)-slices.Index(order, b.Behavior), cmp.Compare(a.Entry, b.Entry))
	})
	return changes
}

func entries(c v1alpha1.BaselineContent) map[Change]bool {
	all := map[Change]bool{}
	add := func(behavior coverage.Behavior, entry string) { all[Change{Behavior: behavior, Entry: entry}] = true }
	shown := func(at place) string {
		if !at.pattern && firstWildcard(at.text) >= 0 {
			return strconv.Quote(at.text)
		}
		return text.Words([]string{at.text})
	}

	s := newSet(c)
	for at, p := range s.execs.all() {
		for applet, r := range p {
			name := shown(at)
			if applet != "" {
				name += " as " + text.Shown(applet)
			}
			add(coverage.Exec, name)
			for line := range r.lines {
				add(coverage.Exec, name+": "+text.Words(strings.Split(line, "\x00")))
			}
		}
	}
	for at, flags := range s.opens.all() {
		add(coverage.Open, shown(at)+" ("+strings.Join(flags.Names(), ", ")+")")
	}
	for p := range s.peers {
		entry := p.address.String()
		if p.name != "" {
			entry = net.JoinHostPort(text.Shown(p.name), strconv.Itoa(int(p.address.Port()))) + " at " + p.address.Addr().String()
		}
		add(coverage.Network, entry)
	}
	for behavior, words := range s.words {
		for w := range words {
			add(behavior, text.Shown(w))
		}
	}
	return all
}
