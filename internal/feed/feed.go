// Package feed keeps a compiled policy current: it refreshes the lists that its expressions fetch,
// follows the Services that it names, and drops its exceptions as they lapse.
//
// Each node fetches for itself, so that a list depends on no controller and `sightline run` works the
// same way. Nodes spare a feed by fetching at random moments, and by asking only for what has changed.
package feed

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy"
)

// Options says where policies get their inputs. The zero value has no cluster, and fetches at once.
type Options struct {
	// Cluster serves resource.get and the names of Services.
	Cluster *Cluster
	// Spread is the time over which the first fetches of all nodes are spread. No node fetches more often.
	Spread time.Duration
	// AllowLinkLocal lets http.get reach the addresses at which clouds serve a node's credentials.
	AllowLinkLocal bool
	UserAgent      string

	network network
}

// Policy is one generation of a policy.
type Policy struct {
	opts   Options
	object *v1alpha1.RuntimePolicy
	state  atomic.Pointer[State]

	// These belong to Run, and before it to Fetch.
	source   *source
	schedule schedule
	due      time.Time
}

// State is a policy at one time. It must not be changed.
type State struct {
	// Compiled has no exception that has lapsed. It is the same pointer for as long as it is equal.
	Compiled *policy.Policy
	// Inputs may be given to New, for a later generation or by a later process.
	Inputs policy.Inputs
}

// New compiles a policy with the inputs that an earlier one left, and does no I/O. Its error is that
// of [policy.Compile].
func New(opts Options, object *v1alpha1.RuntimePolicy, inputs policy.Inputs) (*Policy, error) {
	p := &Policy{opts: opts, object: object, source: newSource(opts), schedule: schedule{spread: opts.Spread}}
	if interval := object.Spec.EvaluationInterval; interval != nil {
		p.schedule.interval = interval.Duration
	}
	p.due = time.Now().Add(p.schedule.first())

	if inputs.ClusterDomain = ""; opts.Cluster != nil {
		inputs.ClusterDomain = opts.Cluster.domain
	}
	inputs.Lists = maps.Clone(inputs.Lists)
	for key, list := range inputs.Lists {
		if list.Error == "" && p.schedule.missed(time.Since(list.Fetched)) {
			list.Error = "it was not refreshed in time"
			inputs.Lists[key] = list
		}
	}
	compiled, err := policy.CompileWith(object, inputs, time.Now())
	if err != nil {
		return nil, err
	}
	p.publish(compiled, inputs)
	return p, nil
}

// State returns the latest. It is safe for concurrent use.
func (p *Policy) State() *State { return p.state.Load() }

// update reports whether the compiled policy has changed. Inputs cannot make a policy invalid, but
// if they did, its last rules would stay in force with a gap.
func (p *Policy) update(inputs policy.Inputs) bool {
	compiled, err := policy.CompileWith(p.object, inputs, time.Now())
	if problems, ok := errors.AsType[policy.FieldErrors](err); ok {
		compiled = *p.State().Compiled
		compiled.Unusable, compiled.Lacks = problems, map[coverage.Behavior]policy.FieldError{}
		for _, behavior := range compiled.Behaviors() {
			compiled.Lacks[behavior] = problems[0]
		}
	}
	return p.publish(compiled, inputs)
}

func (p *Policy) publish(compiled policy.Policy, inputs policy.Inputs) bool {
	var running []string
	for name, expires := range compiled.Exceptions() {
		if expires.After(time.Now()) {
			running = append(running, name)
		}
	}
	compiled = compiled.Excepting(running)
	if !compiled.Fetches {
		inputs.Lists = nil
	}
	if len(compiled.Services) == 0 {
		inputs.Services = nil
	}

	next, last := &State{&compiled, inputs}, p.State()
	if last != nil {
		compiled.Filter = last.Compiled.Filter
		if reflect.DeepEqual(next.Compiled, last.Compiled) { //nolint:govet // only the filter can hold errors, and it is the same pointer
			next.Compiled = last.Compiled
		}
	}
	p.state.Store(next)
	return last == nil || next.Compiled != last.Compiled
}

// Fetch makes the first fetch now, and waits for it. It must not be called once Run has been.
func (p *Policy) Fetch(ctx context.Context) {
	if state := p.State(); state.Compiled.Fetches {
		inputs := state.Inputs
		result := p.fetch(ctx, inputs)
		inputs.Lists = result.lists
		p.reschedule(result)
		p.update(inputs)
	}
}

type fetched struct {
	lists      map[string]policy.List
	retryAfter time.Duration
}

func (p *Policy) fetch(ctx context.Context, inputs policy.Inputs) fetched {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	round := p.source.begin(ctx)
	defer round.end()
	lists := policy.Fetch(p.object, inputs, round, time.Now())
	return fetched{lists, round.retryAfter}
}

// reschedule leaves due zero if there is to be no other fetch.
func (p *Policy) reschedule(result fetched) {
	failed := false
	for _, list := range result.lists {
		failed = failed || list.Error != ""
	}
	if wait, again := p.schedule.next(failed, result.retryAfter); again {
		p.due = time.Now().Add(wait)
	} else {
		p.due = time.Time{}
	}
}

// Run keeps the state current until the context ends, and calls changed whenever it has another
// compiled policy. What cannot be had is told in that policy, and is no error.
func (p *Policy) Run(ctx context.Context, changed func()) {
	ctx, cancel := context.WithCancel(ctx)
	var fetching sync.WaitGroup
	defer fetching.Wait()
	defer cancel()

	first := p.State()
	services := p.opts.Cluster.subscribe(ctx, first.Compiled.Services)
	defer func() { services.close() }()

	inputs, results := first.Inputs, make(chan fetched, 1)
	if !first.Compiled.Fetches {
		p.due = time.Time{}
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-at(p.due):
			p.due = time.Time{}
			last := inputs
			fetching.Go(func() { results <- p.fetch(ctx, last) })
			continue
		case result := <-results:
			if ctx.Err() != nil {
				return // being cut short is no failure of the feed
			}
			inputs.Lists, inputs.New = result.lists, false
			p.reschedule(result)
		case <-services.changed:
			inputs.Services = services.read(inputs.Services)
		case <-at(p.nextLapse()):
		}
		differs := p.update(inputs)
		// A fetched list may name other Services than the last did.
		if named := p.State().Compiled.Services; !slices.Equal(named, services.keys) {
			earlier := services
			services = p.opts.Cluster.subscribe(ctx, named)
			earlier.close()
			inputs.Services = p.State().Inputs.Services
		}
		if differs {
			changed()
		}
	}
}

// nextLapse is never far off, since a timer does not notice when the clock is set.
func (p *Policy) nextLapse() (next time.Time) {
	for _, expires := range p.State().Compiled.Exceptions() {
		if next.IsZero() {
			next = time.Now().Add(time.Minute)
		}
		if expires.Before(next) {
			next = expires
		}
	}
	return next
}

// at never has a value for the zero time.
func at(moment time.Time) <-chan time.Time {
	if moment.IsZero() {
		return nil
	}
	return time.After(time.Until(moment))
}
