package baseline

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/policy"
)

// Allowance is what a policy has to say so as to allow what a baseline knows, and no more.
type Allowance struct {
	Behaviors []v1alpha1.Behavior
	// Notes tell where a policy cannot say the same as the baseline. They are sorted, and safe to print.
	Notes []string

	// widened has the entries that each value stands for, where it allows more than they do.
	widened map[widening][]string
}

type widening struct {
	behavior coverage.Behavior
	value    policy.Path
}

// Allow returns default denies of exec, open and network that allow what any of some baselines knows.
func Allow(baselines ...*v1alpha1.Baseline) Allowance {
	s, notLearned := newSet(), map[coverage.Behavior]bool{}
	for _, b := range baselines {
		s.add(b.Status.Content)
		for _, behavior := range b.Status.NotLearned {
			notLearned[behavior] = true
		}
	}
	a := Allowance{widened: map[widening][]string{}}
	for _, behavior := range []coverage.Behavior{coverage.Exec, coverage.Open, coverage.Network} {
		switch {
		case notLearned[behavior]:
			a.Notes = append(a.Notes, string(behavior)+" is not restricted, since it could not be learned")
		case behavior == coverage.Exec:
			a.Behaviors = append(a.Behaviors, v1alpha1.Behavior{Exec: a.execs(s)})
		case behavior == coverage.Open:
			a.Behaviors = append(a.Behaviors, v1alpha1.Behavior{Open: a.opens(s)})
		default:
			a.Behaviors = append(a.Behaviors, v1alpha1.Behavior{Network: a.peers(s)})
		}
	}
	for to, entries := range a.widened {
		more := ""
		if len(entries) > 1 {
			more = fmt.Sprintf(" and %d more", len(entries)-1)
		}
		a.note(to.behavior, to.value.String(), "is wider than what it stands for: %s%s", text.Safe(entries[0]), more)
	}
	a.Notes = sorted(a.Notes)
	return a
}

func (a *Allowance) note(behavior coverage.Behavior, entry, format string, args ...any) {
	a.Notes = append(a.Notes, fmt.Sprintf("%s %s ", behavior, text.Safe(entry))+fmt.Sprintf(format, args...))
}

func rules(allow, deny []string) *v1alpha1.Rules {
	r := &v1alpha1.Rules{Deny: &v1alpha1.Rule{Values: append([]string{"*"}, deny...)}}
	if len(allow) > 0 {
		r.Allow = &v1alpha1.Rule{Values: sorted(allow)}
	}
	return r
}

func (a *Allowance) execs(s *set) *v1alpha1.Rules {
	var values []policy.Path
	for at := range s.execs.all() {
		values = append(values, a.value(coverage.Exec, at)...)
		if policy.IsMultiCall(at.text) {
			a.note(coverage.Exec, at.text, "is allowed by every name; to allow some of them, list their links instead")
		}
	}
	return rules(written(values), nil)
}

func (a *Allowance) opens(s *set) *v1alpha1.Rules {
	var values []policy.Path
	used := map[string]bool{}
	for at := range s.opens.all() {
		values, used[base(at.text)] = append(values, a.value(coverage.Open, at)...), true
	}
	var deny []string
	if slices.ContainsFunc(values, func(value policy.Path) bool { return value.Form == policy.Below }) {
		for _, value := range namedSensitive() {
			if used[value.Text] {
				a.note(coverage.Open, value.String(), "is allowed in every allowed folder, since a file of that name was opened")
			} else {
				deny = append(deny, value.String())
			}
		}
	}
	return rules(written(values), deny)
}

// value returns the narrowest one that covers a place, or none if each would cover something sensitive.
func (a *Allowance) value(behavior coverage.Behavior, at place) []policy.Path {
	if !isNameable(at.text) {
		a.note(behavior, at.text, "is left out, and will be refused: a policy cannot name it")
		return nil
	}
	if !at.pattern && !strings.Contains(at.text, "*") {
		return []policy.Path{{Text: at.text}}
	}

	folder, name := fixedFolder(at.text), base(at.text)
	byFolder, byName := policy.Path{Form: policy.Below, Text: folder}, policy.Path{Form: policy.Named, Text: name}
	folderSafe := !exposes(folder + allBelow)
	nameSafe := firstWildcard(name) < 0 && !mayBeSensitive(name)
	var value policy.Path
	switch {
	// A folder in which programs come and go is one that anybody can write to.
	case nameSafe && (behavior == coverage.Exec || !folderSafe):
		value = byName
	case folderSafe:
		value = byFolder
	default:
		a.note(behavior, at.text, "is left out, and will be refused: %s would cover sensitive files", text.Safe(byFolder.String()))
		return nil
	}
	if value.String() != at.text {
		to := widening{behavior, value}
		a.widened[to] = append(a.widened[to], at.text)
	}
	return []policy.Path{value}
}

// written leaves out the values that lie in the folder of another.
func written(values []policy.Path) (texts []string) {
	folders := map[string]bool{}
	for _, value := range values {
		folders[value.Text] = folders[value.Text] || value.Form == policy.Below
	}
	for _, value := range values {
		covered := value.Form == policy.Exact && folders[value.Text]
		for folder := parent(value.Text); folder != "" && !covered; folder = parent(folder) {
			covered = folders[folder]
		}
		if !covered {
			texts = append(texts, value.String())
		}
	}
	return texts
}

// peers prefers a name to the addresses that it had, which will change.
func (a *Allowance) peers(s *set) *v1alpha1.Rules {
	var values []string
	for p := range s.peers {
		value := policy.Network{Port: p.address.Port()}
		// No top-level domain starts with a digit, and a policy would take such a name for an address.
		if isHostName(p.name) && p.name[strings.LastIndexByte(p.name, '.')+1] > '9' {
			value.Domain.Name = p.name
		} else {
			value.Prefix = netip.PrefixFrom(p.address.Addr(), p.address.Addr().BitLen())
		}
		if value.Port == 0 {
			a.note(coverage.Network, value.String(), "is allowed on every port, since it was reached by a protocol that has none")
		}
		values = append(values, value.String())
	}
	return rules(values, nil)
}
