package sandbox

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
)

// policies returns them all, as they are now.
func (opts Options) policies() policy.Set {
	set := slices.Clone(opts.Policies)
	for _, followed := range opts.Followed {
		set = append(set, *followed.State().Compiled)
	}
	return set
}

// follow gives the engine each change to the followed policies, until stop is called.
func (s *Sandbox) follow(ctx context.Context, opts Options) (stop func()) {
	update := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.opts.Rules = root.Arm(opts.policies())
		s.Engine.Update(ctx, s.subject, s.opts) // what a policy expects never changes, so nothing is withdrawn
		s.noteUnusable(s.opts.Rules.Policies)
	}

	following, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, followed := range opts.Followed {
		running.Go(func() { followed.Run(following, update) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// Watch replaces the watches with others of the same behaviors.
func (s *Sandbox) Watch(ctx context.Context, watches watch.Set) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opts.Watches = watches
	s.Engine.Update(ctx, s.subject, s.opts)
}

// noteUnusable keeps a gap open for as long as a policy is in force only in part. With no status to
// say so, that is all that keeps a run from reading as covered.
func (s *Sandbox) noteUnusable(set policy.Set) {
	causes := map[coverage.Key]coverage.Cause{}
	for _, p := range set {
		for _, key := range engine.Keys(Subject, policy.Set{p}) {
			problem, lacks := p.Lacks[key.Behavior]
			if !lacks && len(p.Unusable) > 0 {
				problem, lacks = p.Unusable[0], true
			}
			if lacks {
				causes[key] = coverage.Cause{Reason: coverage.RuleError, Message: "policy " + p.Name + ": " + problem.Error()}
			}
		}
	}
	for _, key := range engine.Keys(Subject, set) {
		if cause, ok := causes[key]; ok {
			s.ledger.Raise(key, cause, time.Time{})
		} else {
			s.ledger.Resolve(key, coverage.RuleError)
		}
	}
}
