// Package schedule draws episodes of faults from a seed, and plays them on a rig.
package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/test/faults/checker"
)

// ErrVoid is what Inject returns if there was nothing to harm, as when an overlapping fault has
// taken it away. The fault is then left out of the record.
var ErrVoid = errors.New("there is nothing to harm")

// Target is where a fault strikes.
type Target struct {
	Node, Subject string
	// Choice decides whatever else is open, such as which link.
	Choice uint32
}

// Action injects or heals a fault.
type Action func(context.Context, Target) error

// Scope is how far a fault reaches.
type Scope int

// The scopes.
const (
	Node Scope = iota
	Subject
	Cluster
)

// Kind is a kind of fault.
type Kind struct {
	Name string
	// Group is shared by kinds that cannot be in force together.
	Group string
	// Alone is set if no other can be injected or healed meanwhile.
	Alone bool
	Scope Scope
	checker.Traits
	// Hold is the longest that the fault lasts. It lasts at least a quarter of that.
	Hold time.Duration
	// Heal is nil if the product is left to mend the damage.
	Inject, Heal Action
}

// Strike is one fault of an episode.
type Strike struct {
	Kind
	Target
	// From and Until count from the episode's start.
	From, Until time.Duration
}

// Episode holds strikes in the order of their injection.
type Episode []Strike

const (
	// calm comes before an episode's first fault. Up to a round is added, so that faults fall anywhere between two.
	calm  = 2 * time.Second
	round = 5 * time.Second
	// faultless is the share of episodes with no fault, as one in so many, and quiet is their length.
	faultless = 15
	quiet     = 30 * time.Second
)

// Options say what to draw.
type Options struct {
	Seed  uint64
	Kinds []Kind
	// Targets holds the subjects that faults may strike, with their nodes.
	Targets []Target
	// Script names episodes that come first: "a+b,none" is b during a, and then no fault.
	Script string
	// Drawn is the number of further episodes that have faults.
	Drawn int
}

// Plan returns the same episodes for the same options. The drawn ones take their first fault from
// a shuffled deck, so every kind has its turn, and every other one has more faults on top.
func Plan(opts Options) ([]Episode, error) {
	p := planner{opts, rand.New(rand.NewPCG(opts.Seed, 0))}
	var episodes []Episode
	for names := range strings.FieldsFuncSeq(opts.Script, func(r rune) bool { return r == ',' }) {
		kinds, err := p.lookUp(names)
		if err != nil {
			return nil, err
		}
		episodes = append(episodes, p.arrange(kinds))
	}
	var deck []int
	for i := range opts.Drawn {
		if len(deck) == 0 {
			deck = p.Perm(len(opts.Kinds))
		}
		kinds := []Kind{opts.Kinds[deck[0]]}
		if deck = deck[1:]; i%2 == 1 {
			kinds = p.overlap(kinds, 2+p.IntN(2))
		}
		if episodes = append(episodes, p.arrange(kinds)); i%faultless == faultless-1 {
			episodes = append(episodes, nil)
		}
	}
	return episodes, nil
}

type planner struct {
	Options
	*rand.Rand
}

func (p planner) lookUp(names string) (kinds []Kind, _ error) {
	if names == "none" {
		return nil, nil
	}
	for name := range strings.SplitSeq(names, "+") {
		i := slices.IndexFunc(p.Kinds, func(k Kind) bool { return k.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no fault %q here", name)
		}
		if clashes(kinds, p.Kinds[i]) {
			return nil, fmt.Errorf("the faults %s cannot be in force together", names)
		}
		kinds = append(kinds, p.Kinds[i])
	}
	return kinds, nil
}

func clashes(kinds []Kind, next Kind) bool {
	return slices.ContainsFunc(kinds, func(k Kind) bool {
		return k.Alone || next.Alone || cmp.Or(k.Group, k.Name) == cmp.Or(next.Group, next.Name)
	})
}

// overlap adds kinds up to a count, and shuffles them.
func (p planner) overlap(kinds []Kind, count int) []Kind {
	for _, i := range p.Perm(len(p.Kinds)) {
		if len(kinds) < count && !clashes(kinds, p.Kinds[i]) {
			kinds = append(kinds, p.Kinds[i])
		}
	}
	p.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	return kinds
}

// arrange begins each fault while the one before is in force, or within a round of one that the
// product mends. All strike one target, since faults on different nodes hardly meet.
func (p planner) arrange(kinds []Kind) (episode Episode) {
	target := p.Targets[p.IntN(len(p.Targets))]
	from := calm + p.upTo(round)
	for _, kind := range kinds {
		hold := kind.Hold/4 + p.upTo(kind.Hold*3/4)
		target.Choice = p.Uint32()
		episode = append(episode, Strike{Kind: kind, Target: target, From: from, Until: from + hold})
		from += p.upTo(cmp.Or(hold, round))
	}
	return episode
}

func (p planner) upTo(limit time.Duration) time.Duration {
	return time.Duration(p.Float64() * float64(limit)).Truncate(time.Millisecond)
}
