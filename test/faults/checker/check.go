package checker

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Property is one part of the promise.
type Property string

// The properties, which docs/reliability.md defines.
const (
	Sound     Property = "Sound"
	Tight     Property = "Tight"
	Prompt    Property = "Prompt"
	Conserved Property = "Conserved"
	Isolated  Property = "Isolated"
)

// Objection is a breach of a property.
type Objection struct {
	Property Property
	Text     string
}

// Outcome is what was measured in one episode.
type Outcome struct {
	// Kinds names the faults, in the order of their injection.
	Kinds []string
	// Operations counts all that were made, and Unreported and LetThrough those that were lost.
	Operations, Unreported, LetThrough int
	// Early and Late are the most by which a gap exceeded the outage, at its start and at its end.
	Early, Late time.Duration
	// Shown is the longest that the status took to show a loss.
	Shown      time.Duration
	Objections []Objection
}

// Name is how a schedule would ask for the episode's faults.
func (o Outcome) Name() string {
	if len(o.Kinds) == 0 {
		return "none"
	}
	return strings.Join(o.Kinds, "+")
}

// trial is a history on one clock, and what has been found in it.
type trial struct {
	*History
	outcomes []Outcome
	// lost holds, by episode, the operations that went unreported or were wrongly let through.
	lost [][]Operation
}

// Check returns an outcome for each episode. It fails for a history with too little in it to judge.
func Check(h *History) ([]Outcome, error) {
	if len(h.Episodes) == 0 {
		return nil, fmt.Errorf("the history of %s has no episode", h.Place)
	}
	t := &trial{History: h.unstepped(), outcomes: make([]Outcome, len(h.Episodes)), lost: make([][]Operation, len(h.Episodes))}
	for i, e := range t.Episodes {
		for _, f := range e.Faults {
			t.outcomes[i].Kinds = append(t.outcomes[i].Kinds, f.Kind)
		}
		if err := t.witnessed(e); err != nil {
			return nil, fmt.Errorf("episode %d of %s: %w", i, h.Place, err)
		}
	}
	for _, g := range h.Gaps {
		if !g.End.IsZero() && g.End.Before(g.Start) {
			t.object(t.episodeAt(h.Unstep(g.End)), Sound, "a gap (%s) is dated from %s back to %s", g.Reason, g.Start, g.End)
		}
	}
	t.checkSound()
	t.checkTight()
	t.checkPrompt()
	t.checkConserved()
	t.checkIsolated()
	return t.outcomes, nil
}

// witnessed keeps a workload or a recorder that has died from passing for a product with no fault.
func (t *trial) witnessed(e Episode) error {
	within := func(at time.Time) bool { return e.overlaps(Span{at, at}) }
	if !slices.ContainsFunc(t.Samples, func(s Sample) bool { return within(s.At) }) {
		return fmt.Errorf("the status was not read from %s", t.during(e.Span))
	}
	for subject, node := range t.Nodes {
		for _, behavior := range []string{"open", "exec", "network", "protocol", "dns"} {
			if !slices.ContainsFunc(t.Operations, func(op Operation) bool {
				return op.Subject == subject && op.Behavior == behavior && within(op.Start)
			}) {
				return fmt.Errorf("%s made no %s operation", subject, behavior)
			}
		}
		if e.Stuck == "" && !slices.ContainsFunc(t.Accounts, func(a Account) bool { return a.Node == node && within(a.At) }) {
			return fmt.Errorf("the metrics of %s were not read", node)
		}
	}
	return nil
}

// episodeAt returns the last that had begun by a time, or else the first.
func (t *trial) episodeAt(at time.Time) int {
	if i := slices.IndexFunc(t.Episodes, func(e Episode) bool { return e.Start.After(at) }); i >= 0 {
		return max(0, i-1)
	}
	return len(t.Episodes) - 1
}

func (t *trial) object(episode int, property Property, format string, args ...any) {
	o := &t.outcomes[episode]
	o.Objections = append(o.Objections, Objection{property, fmt.Sprintf(format, args...)})
}

func (t *trial) at(when time.Time) string {
	if when.IsZero() {
		return "now"
	}
	return fmt.Sprintf("%.2fs", when.Sub(t.Began).Seconds())
}

func (t *trial) during(s Span) string { return t.at(s.Start) + " to " + t.at(s.End) }

// Story lists an episode's faults and gaps, with times since the run began.
func Story(h *History, episode int) string {
	t := &trial{History: h.unstepped()}
	e := t.Episodes[episode]
	var story strings.Builder
	for _, f := range e.Faults {
		fmt.Fprintf(&story, "fault %s: %s %s %s\n", t.during(f.Span), f.Kind, f.Node, f.Subject)
	}
	for _, g := range t.Gaps {
		if g.overlaps(e.Span) && t.admittedBy(g, episode) {
			fmt.Fprintf(&story, "gap   %s: %s %s %s, unobserved %v, unenforced %v: %s\n",
				t.during(g.Span), g.Reason, g.Node, g.Subject, g.Unobserved, g.Unenforced, g.Message)
		}
	}
	return story.String()
}
