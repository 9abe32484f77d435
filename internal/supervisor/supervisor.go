// Package supervisor owns the life of every source: load, backend choice, readiness, canary, retry
// and shutdown. A source only says how to do each step, so none can forget to report a failure.
package supervisor

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
)

// ErrInconclusive marks a probe that could not be carried out. It says nothing about the hooks, so
// they stay attached and no worse backend is tried.
var ErrInconclusive = errors.New("canary did not run")

// Source says how to bring one source up.
type Source struct {
	Name coverage.Source
	// Needs names an earlier source that must be up first. This one is attached again whenever that one is.
	Needs coverage.Source
	// Optional keeps the source down, and out of the ledger, but while [Supervisor.Want] asks for it.
	Optional bool
	// Backends are tried in order, at every attempt.
	Backends []string
	// Attach loads and attaches a backend. A [coverage.Cause] in its error gives the reason.
	Attach func(backend string) (Attachment, error)
}

// Attachment is a backend whose programs are attached. Its methods are never called concurrently.
type Attachment interface {
	// Listen opens a reader, and returns the function that reads until it fails or its context ends.
	Listen() (read func(context.Context) error, err error)
	// Probe triggers the canary, and returns nil if it came back through the reader.
	Probe(ctx context.Context) error
	Close() error
}

// Observer is told of every attempt once the ledger has its result. It must not block.
type Observer func(coverage.Attempt)

// Options configures a Supervisor.
type Options struct {
	Ledger  *coverage.Ledger
	Sources []Source
	// Audit checks the subjects. It runs every round, and before a source that was down is called up.
	Audit func(context.Context)
	// Interval is the time between rounds; the default is 5 s.
	Interval time.Duration
	Observer Observer
}

// Supervisor runs sources.
type Supervisor struct {
	opts    Options
	runners []*runner
	stopped chan struct{}
	audited atomic.Pointer[time.Time] // when the last finished audit began
}

// New registers the sources that are not optional in the ledger, as Unknown.
func New(opts Options) *Supervisor {
	opts.Interval = cmp.Or(opts.Interval, 5*time.Second)
	if opts.Observer == nil {
		opts.Observer = func(coverage.Attempt) {}
	}
	s := &Supervisor{opts: opts, stopped: make(chan struct{})}
	for _, source := range opts.Sources {
		if !source.Optional {
			opts.Ledger.Register(source.Name)
		}
		r := newRunner(source, &s.opts)
		if r.needs = s.runner(source.Needs); r.needs != nil {
			r.needs.dependents = append(r.needs.dependents, r)
		}
		s.runners = append(s.runners, r)
	}
	return s
}

func (s *Supervisor) runner(name coverage.Source) *runner {
	for _, r := range s.runners {
		if r.Name == name {
			return r
		}
	}
	return nil
}

// Want has an optional source brought up or taken down. It does not wait for that: Round does.
func (s *Supervisor) Want(name coverage.Source, wanted bool) {
	if r := s.runner(name); r.wanted.Swap(wanted) != wanted {
		r.rouse()
	}
}

// Run keeps every source up until the context ends, and returns once all are detached.
func (s *Supervisor) Run(ctx context.Context) error {
	defer close(s.stopped)
	var wg sync.WaitGroup
	errs := make([]error, len(s.runners))
	for i, r := range s.runners {
		wg.Go(func() { errs[i] = r.run(ctx) })
	}

	rounds := time.NewTicker(s.opts.Interval)
	defer rounds.Stop()
	for {
		select {
		case <-rounds.C:
			s.audit(ctx)
		case <-ctx.Done():
			wg.Wait()
			return errors.Join(errs...)
		}
	}
}

// Round takes a round now, and returns when its results are in the ledger. Each source that is up is
// probed. One that is down is left to its retries, once it has had its first attempt.
func (s *Supervisor) Round(ctx context.Context) error {
	for _, r := range s.runners {
		done, rounds := make(chan struct{}), r.rounds
		for done != nil {
			select {
			case rounds <- done:
				rounds = nil
			case <-done:
				done = nil
			case <-s.stopped:
				return errors.New("take a round: sources have stopped")
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
	s.audit(ctx)
	return nil
}

func (s *Supervisor) audit(ctx context.Context) {
	began := time.Now()
	if s.opts.Audit(ctx); ctx.Err() == nil {
		s.audited.Store(&began)
	}
}

// Progress returns a time after which every source has finished a canary or an attempt to come up,
// and an audit has finished too. It is zero until that has happened once.
func (s *Supervisor) Progress() time.Time {
	oldest := s.audited.Load()
	for _, r := range s.runners {
		if stepped := r.stepped.Load(); oldest != nil && (stepped == nil || stepped.Before(*oldest)) {
			oldest = stepped
		}
	}
	if oldest == nil {
		return time.Time{}
	}
	return *oldest
}

// Rejection is why a backend is not in use.
type Rejection struct {
	Backend string
	Cause   coverage.Cause
}

// Rejections returns the backends of a source that failed in its last attempt.
func (s *Supervisor) Rejections(name coverage.Source) []Rejection {
	r := s.runner(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.rejections
}
