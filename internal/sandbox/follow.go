package sandbox

import (
	"context"
	"slices"
	"sync"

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
		engine.NoteUnusable(s.ledger, Subject, s.opts.Rules.Policies)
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
