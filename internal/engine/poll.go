package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
)

const (
	drainTimeout = 5 * time.Second
	// minBindingAge keeps a subject that never runs out of new files from being given a new budget all the time.
	minBindingAge = 30 * time.Second
)

// poll collects what the kernel has counted: repeats, and losses.
func (e *Engine) poll(ctx context.Context) {
	e.mu.Lock()
	defer e.mu.Unlock()

	now := time.Now()
	defer func() { e.collected.Store(new(instant.First(now, e.books.oldestExec()))) }()
	if e.books.hasOverdueExecs(now) {
		if args := e.attached[coverage.ExecTrace]; args != nil {
			waiting, cancel := context.WithTimeout(ctx, drainTimeout)
			_ = args.drain(waiting) // what it leaves unread is a gap when it comes
			cancel()
		}
		e.books.releaseExecs(now)
	}
	for _, s := range e.subjects {
		if len(s.raised) > 0 && !s.retried {
			s.retried = true
			e.review(ctx, s, nil, time.Now())
		}
	}
	if e.kernel != nil {
		e.collectAll(ctx)
	}
	// A source stays until the events of every old binding have been read.
	e.demand(!slices.ContainsFunc(e.subjects, func(s *Subject) bool { return len(s.bindings) > 1 }))
}

// collectAll reads the repeats only if some subject has any.
func (e *Engine) collectAll(ctx context.Context) {
	read, collected := time.Now(), false
	e.tallies.Read(e.kernel)
	for _, s := range e.subjects {
		if s.armed == nil {
			continue
		}
		tally, err := e.tallies.Of(s.armed)
		if err == nil && !collected && e.books.behind(s, tally) {
			collected, err = true, e.collectRepeats()
		}
		if err == nil {
			e.books.post(s, tally, read)
			err = e.renew(ctx, s, tally.OverBudget)
		}
		if err != nil && ctx.Err() == nil {
			e.books.recordAll(s, coverage.CauseOf(fmt.Errorf("collect counts: %w", err), coverage.ReaderFailed))
		}
	}
}

// Accounted returns a time up to which every operation is in a gap or beyond the reach of a crash, given
// one that Progress has returned. A round does not wait for repeats, nor for sinks.
func (e *Engine) Accounted(progress time.Time) time.Time {
	accounted := instant.Earliest(progress, *e.collected.Load())
	if e.opts.Volatile == nil || accounted.IsZero() {
		return accounted
	}
	return instant.First(accounted, e.opts.Volatile())
}

// Flush delivers all that a subject has done so far, and tells the ledger of its losses.
// What it cannot read is a gap as well as an error.
func (e *Engine) Flush(ctx context.Context, s *Subject) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s.armed == nil || !slices.Contains(e.subjects, s) {
		return nil
	}
	err := errors.Join(e.drain(ctx), e.collectRepeats(), e.collect(s))
	if err != nil {
		err = fmt.Errorf("collect counts: %w", err)
		e.books.recordObserved(s, coverage.CauseOf(err, coverage.ReaderFailed))
	}
	return err
}

func (e *Engine) collect(s *Subject) error {
	read := time.Now()
	tally, err := s.armed.Tally()
	if err == nil {
		e.books.post(s, tally, read)
	}
	return err
}

func (e *Engine) collectRepeats() error { return e.kernel.Repeats(e.books.repeat) }

// renew gives a subject a new binding, and with it a new budget for repeats. Counts are never
// deleted while they can still grow: the old binding is retired once it is out of force and read.
func (e *Engine) renew(ctx context.Context, s *Subject, overBudget bool) error {
	if overBudget && len(s.bindings) == 1 && time.Since(s.bound) >= minBindingAge {
		if err := e.bind(s, s.inForce, s.depth, s.armed.Rebind); err != nil {
			return err
		}
	}
	// If a reader is down, the old binding waits for its events.
	if old := len(s.bindings) - 1; old > 0 && e.drain(ctx) == nil {
		if err := e.collectRepeats(); err != nil {
			return err
		}
		retired := s.bindings[:old]
		s.bindings = s.bindings[old:]
		return e.retire(retired)
	}
	return nil
}

// drain returns once the events that are in the rings now have been handled.
func (e *Engine) drain(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	var errs []error
	for _, a := range e.attached {
		errs = append(errs, a.drain(ctx))
	}
	return errors.Join(errs...)
}

// retire forgets bindings that are out of force.
func (e *Engine) retire(bindings []bpf.Binding) error {
	for _, binding := range bindings {
		e.books.shut(binding)
	}
	return e.kernel.Retire(bindings...)
}
