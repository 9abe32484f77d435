// Package feed keeps a compiled policy current: it refreshes the lists that its expressions fetch,
// follows the Services that it names, and drops its exceptions as they lapse.
//
// Each node fetches for itself, so that a list depends on no controller and `sightline run` works the
// same way. Nodes spare a feed by fetching at random moments, and by asking only for what has changed.
package feed

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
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
	if _, err := p.publish(inputs); err != nil {
		return nil, err
	}
	return p, nil
}

// State returns the latest. It is safe for concurrent use.
func (p *Policy) State() *State { return p.state.Load() }

// publish reports whether the compiled policy has changed.
func (p *Policy) publish(inputs policy.Inputs) (bool, error) {
	now := time.Now()
	compiled, err := policy.CompileWith(p.object, inputs, now)
	if err != nil {
		return false, err
	}
	var running []string
	for name, expires := range compiled.Exceptions() {
		if expires.After(now) {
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
		if compiled.Filter = last.Compiled.Filter; reflect.DeepEqual(next.Compiled, last.Compiled) {
			next.Compiled = last.Compiled
		}
	}
	p.state.Store(next)
	return last == nil || next.Compiled != last.Compiled, nil
}

// Fetch makes the first fetch now, and waits for it. It must not be called once Run has been.
func (p *Policy) Fetch(ctx context.Context) error {
	inputs := p.State().Inputs
	if !p.State().Compiled.Fetches {
		return nil
	}
	result := p.fetch(ctx, inputs)
	if result.err != nil {
		return result.err
	}
	inputs.Lists = result.lists
	p.reschedule(result)
	_, err := p.publish(inputs)
	return err
}

type fetched struct {
	lists      map[string]policy.List
	retryAfter time.Duration
	err        error
}

func (p *Policy) fetch(ctx context.Context, inputs policy.Inputs) fetched {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	round := p.source.begin(ctx)
	defer round.end()
	lists, err := policy.Fetch(p.object, inputs, round, time.Now())
	return fetched{lists, round.retryAfter, err}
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
func (p *Policy) Run(ctx context.Context, changed func()) error {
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
			return nil
		case <-at(p.due):
			p.due = time.Time{}
			last := inputs
			fetching.Go(func() { results <- p.fetch(ctx, last) })
			continue
		case result := <-results:
			if ctx.Err() != nil {
				return nil // being cut short is no failure of the feed
			}
			if result.err != nil {
				return result.err
			}
			inputs.Lists, inputs.New = result.lists, false
			p.reschedule(result)
		case <-services.changed:
			inputs.Services = services.read(inputs.Services)
		case <-at(p.nextLapse()):
		}
		differs, err := p.publish(inputs)
		if err != nil {
			return err
		}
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
