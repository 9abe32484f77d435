package detect

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
)

// Subject is a container, a host or a command, with the state of its own baseline.
type Subject struct {
	// Name is its name in the ledger.
	Name string
	// Pod describes it, or returns nil if it cannot. It is nil for a subject that has no pod or node.
	Pod func() *policy.Pod
	// Rules are those that select it.
	Rules []*Rule
	// Learner is set while its baseline is being learned, and Index once that is Completed.
	Learner *baseline.Learner
	Index   *baseline.Index
	// Cause says why there is no Index, or why that is Partial.
	Cause  coverage.Cause
	Ledger *coverage.Ledger
}

// Watches returns what the engine is to watch of a subject. It keeps no state, so it may be called
// again whenever the rules or the baseline change.
func Watches(s Subject) watch.Set {
	set := watch.Set{Standing: map[coverage.Behavior]coverage.Cause{}}
	if s.Learner != nil {
		set.Watches = slices.Clone(s.Learner.Watches())
	}
	set.Watches = slices.Grow(set.Watches, len(s.Rules))
	if s.Index != nil {
		s.Cause = cmp.Or(s.Cause, s.Index.Cause())
	}
	// That a baseline is still being learned matters only to the rules that wait for it.
	if s.Cause.Reason == coverage.IdentityPending {
		set.Standing[coverage.Baseline] = s.Cause
	}
	var waiting coverage.Cause
	for _, r := range s.Rules {
		set.Standing[coverage.Rule] = coverage.Cause{}
		var lack coverage.Cause
		if r.Baseline == v1alpha1.BaselineRequired {
			lack = s.lack(r)
			waiting = cmp.Or(waiting, lack)
			set.Standing[coverage.Baseline] = cmp.Or(waiting, s.Cause)
		}
		if lack.Reason == "" {
			set.Watches = append(set.Watches, s.watch(r))
		} else {
			// With no watcher, the rule's sources are still expected, and are ready when the baseline is.
			set.Watches = append(set.Watches, watch.Watch{Behavior: r.Event, Domains: r.UsesNames()})
		}
	}
	return set
}

// lack says why a rule that requires a baseline cannot be evaluated, or is zero.
func (s *Subject) lack(r *Rule) coverage.Cause {
	if s.Index == nil {
		return cmp.Or(s.Cause, coverage.Cause{Reason: coverage.BaselineLearning, Message: "the subject has no Completed baseline"})
	}
	for _, behavior := range r.Consults() {
		if !s.Index.Learned(behavior) {
			message := fmt.Sprintf("rule %s is not evaluated, since %s could not be learned", r.Name, behavior)
			return coverage.Cause{Reason: coverage.BaselinePartial, Message: message}
		}
	}
	return coverage.Cause{}
}

func (s *Subject) watch(r *Rule) watch.Watch {
	judge := &watcher{rule: r, subject: s.Name, pod: s.Pod, ledger: s.Ledger}
	w := watch.Watch{
		Watcher: judge, Behavior: r.Event, ByProcess: r.ReadsProcess(), ByTime: r.ReadsTime(), ByPeer: r.ReadsPeer(), Domains: r.UsesNames(),
		Only: r.only,
	}
	if s.Index != nil && r.Learns() {
		if judge.known = (lookups{s.Index}); r.SparesKnown() {
			w.Known = s.Index.Known(r.Event)
		}
	}
	return w
}
