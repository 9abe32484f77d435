package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/sightline-runtime/sightline/internal/feed"
	"github.com/sightline-runtime/sightline/internal/policyfile"
	"github.com/sightline-runtime/sightline/policy"
)

// fetchPolicies makes the first fetch of each policy, so that its lists are in force when the command
// starts, and tells what could not be used.
func (r run) fetchPolicies(ctx context.Context, bundle policyfile.Bundle) ([]*feed.Policy, error) {
	opts := feed.Options{AllowLinkLocal: r.AllowLinkLocal, UserAgent: "sightline/" + r.Version}
	followed, errs := make([]*feed.Policy, len(bundle.Sources)), make([]error, len(bundle.Sources))
	exceptions := map[string][]string{}
	var fetching sync.WaitGroup
	for i, source := range bundle.Sources {
		var names []string
		for _, exception := range source.Object.Spec.Exceptions {
			names = append(names, exception.Name)
		}
		exceptions[source.Object.Name] = names
		fetching.Go(func() {
			if followed[i], errs[i] = feed.New(opts, source.Object, policy.Inputs{}); errs[i] == nil {
				followed[i].Fetch(ctx)
			}
		})
	}
	fetching.Wait()
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	r.screen.Expect(exceptions)

	for i, checked := range bundle.Policies {
		for _, problem := range followed[i].State().Compiled.Unusable {
			if !slices.Contains(checked.Unusable, problem) {
				r.say("warning: %s", "policy "+checked.Name+": "+problem.Error())
			}
		}
	}
	return followed, nil
}

// tellScreened says what exceptions have kept out of the findings, and which filters have failed.
func (r run) tellScreened(followed []*feed.Policy) {
	for _, p := range followed {
		compiled := p.State().Compiled
		if err := r.screen.Failure(compiled); err != nil {
			r.say("warning: %s", "policy "+compiled.Name+": "+err.Error())
		}
	}
	for _, h := range r.screen.Hits() {
		if h.Hits > 0 {
			r.say("%s", fmt.Sprintf("policy %s: exception %s, hits: %d", h.Policy, h.Exception, h.Hits))
		}
	}
}
