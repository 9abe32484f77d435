package sandbox

import (
	"context"
	"slices"
	"sync"

	"github.com/sightline-runtime/sightline/internal/engine"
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
func (s *Sandbox) follow(ctx context.Context, opts Options, subject engine.SubjectOptions) (stop func()) {
	var mu sync.Mutex
	update := func() {
		mu.Lock()
		defer mu.Unlock()
		subject.Rules = root.Arm(opts.policies())
		s.Engine.Update(ctx, s.subject, subject) // what a policy expects never changes, so nothing is withdrawn
		engine.NoteUnusable(s.ledger, Subject, subject.Rules.Policies)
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
