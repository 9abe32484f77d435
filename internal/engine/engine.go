// Package engine puts policies in force for subjects, reports what violates them, and keeps the
// ledger true to what the kernel is doing.
package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/canary"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/supervisor"
	"github.com/sightline-runtime/sightline/policy"
)

const (
	// pollInterval is how often repeats and losses are collected from the kernel.
	pollInterval = time.Second
	closeTimeout = 2 * time.Second
)

// FileBackends returns the backends for opens and execs, best first.
func FileBackends() []string {
	return []string{string(bpf.LSM), string(bpf.FmodRet), string(bpf.Tracepoint)}
}

// Options configures an Engine.
type Options struct {
	Ledger *coverage.Ledger
	// FileBackends are those to try; the default is all of them.
	FileBackends []string
	// CanaryCgroup names a cgroup that the engine may create and remove.
	CanaryCgroup func() (cgroup.Group, error)
	// Deliver takes a violation, or returns false if it has no room for it. It must not block.
	Deliver func(finding.Violation) bool
	// Volatile, if set, returns the time of the oldest operation that was delivered and that a crash would lose, or zero.
	Volatile func() time.Time
	// Hold, if set, is given all descriptors that enforcement rests on, whenever they change.
	Hold func(fds []int) error
	// Pins, if set, keeps subjects enforced after Run has returned. The engine becomes its only user.
	Pins *bpf.Pins
	// Only, unless it is nil, is all the policies that subjects will ever have, though their
	// expressions may yield other values. Programs that these cannot need are then not loaded.
	Only policy.Set
	// OnlyWatched goes with Only: it is all the behaviors that will ever be watched.
	OnlyWatched []coverage.Behavior
	// Sensors are supervised beside the engine's own sources, and switched off with them.
	Sensors []supervisor.Source
	// Observer, if set, is told of every attempt at a source.
	Observer supervisor.Observer
}

// Engine is safe for concurrent use.
type Engine struct {
	opts       Options
	supervisor *supervisor.Supervisor
	books      *books
	// names and protocols say whether the programs for those are loaded.
	names, protocols bool
	off              atomic.Pointer[coverage.Cause]
	census           atomic.Pointer[census]
	collected        atomic.Pointer[time.Time] // what the kernel had counted by then has been delivered
	stopping         <-chan struct{}           // set before any source is attached

	// mu guards what is in the kernel. Events are handled without it.
	mu       sync.Mutex
	kernel   *bpf.Kernel
	canary   *canary.Canary
	prober   *Subject // the canary as a subject
	subjects []*Subject
	attached map[coverage.Source]*attachment
	metering *metering
	tallies  bpf.Tallies
	wanted   []coverage.Behavior // as given to Want
	bindings bpf.Binding
	unheld   bool // the last call of Hold failed
	foundOff bool // by the last audit
	pinErr   error
}

// New registers the sources in the ledger. Nothing is loaded before Run.
func New(opts Options) *Engine {
	if opts.FileBackends == nil {
		opts.FileBackends = FileBackends()
	}
	e := &Engine{opts: opts, books: newBooks(opts.Ledger, opts.Deliver), attached: map[coverage.Source]*attachment{}}
	e.collected.Store(new(time.Now()))
	e.names = opts.Only == nil || learns(opts.Only) || slices.ContainsFunc(opts.Only, func(p policy.Policy) bool { return p.DNS.Active() }) ||
		slices.Contains(opts.OnlyWatched, coverage.Network) || slices.Contains(opts.OnlyWatched, coverage.DNS)
	e.protocols = opts.Only == nil || slices.ContainsFunc(opts.Only, func(p policy.Policy) bool { return p.Protocol.Active() }) ||
		slices.Contains(opts.OnlyWatched, coverage.Protocol)
	sources := []supervisor.Source{
		e.source(coverage.OpenExecObserve, "", opts.FileBackends),
		e.source(coverage.ExecTrace, coverage.OpenExecObserve, []string{string(bpf.Tracepoint)}),
		e.source(coverage.EgressObserve, "", []string{string(bpf.Cgroup)}),
	}
	if e.names {
		sources = append(sources, e.source(coverage.DNSQuery, "", []string{string(bpf.Cgroup)}))
	}
	sources = append(sources, e.optionalSources()...)
	for _, sensor := range opts.Sensors {
		sources = append(sources, e.switched(sensor))
	}
	e.supervisor = supervisor.New(supervisor.Options{Ledger: opts.Ledger, Audit: e.audit, Observer: opts.Observer, Sources: sources})
	return e
}

// Run keeps the sources up until the context ends, and then takes out of the kernel all that is not pinned.
func (e *Engine) Run(ctx context.Context) error {
	e.stopping = ctx.Done()
	var polling sync.WaitGroup
	polling.Go(func() {
		ticks := time.NewTicker(pollInterval)
		defer ticks.Stop()
		for {
			select {
			case <-ticks.C:
				e.poll(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	err := e.supervisor.Run(ctx)
	polling.Wait()
	return errors.Join(err, e.close(ctx))
}

// Round proves every source and audits every subject now. When it returns, the ledger has the results.
func (e *Engine) Round(ctx context.Context) error { return e.supervisor.Round(ctx) }

// Progress returns a time after which every source has finished a canary or an attempt, and every
// subject an audit. It is zero until that has happened once.
func (e *Engine) Progress() time.Time { return e.supervisor.Progress() }

// Rejections returns the backends of a source that were tried last and did not work.
func (e *Engine) Rejections(source coverage.Source) []supervisor.Rejection {
	return e.supervisor.Rejections(source)
}

// MapFill is how full a map is whose being full costs coverage.
type MapFill = bpf.MapFill

// Maps returns the maps as of the last audit, and none before the first. It waits for nothing.
func (e *Engine) Maps() ([]MapFill, error) {
	if last := e.census.Load(); last != nil {
		return last.fills, last.err
	}
	return nil, nil
}

type census struct {
	fills []MapFill
	err   error // of the audit, which is what shows that the kernel holds what was stored
}

// prepare creates what all sources share, unless it is there.
func (e *Engine) prepare() (*bpf.Kernel, error) {
	e.mu.Lock()
	defer e.mu.Unlock()

	if e.kernel == nil {
		kernel, err := bpf.Open(bpf.Options{Pins: e.opts.Pins, NoNames: !e.names, NoProtocols: !e.protocols, Syscalls: syscallNames()})
		if err != nil {
			return nil, err
		}
		e.kernel = kernel
	}
	if e.canary == nil {
		group, err := e.opts.CanaryCgroup()
		if err != nil {
			return nil, err
		}
		if e.canary, err = canary.New(group); err != nil {
			return nil, err
		}
		e.prober = newProber(group)
	}
	return e.kernel, nil
}

// everySubject includes the canary.
func (e *Engine) everySubject() []*Subject {
	if e.prober == nil {
		return e.subjects
	}
	return append([]*Subject{e.prober}, e.subjects...)
}

// hold passes on the descriptors that enforcement rests on now. A link that has been closed stays
// attached until the holder is told.
func (e *Engine) hold() error {
	if e.opts.Hold == nil {
		return nil
	}
	var fds []int
	if file := e.attached[coverage.OpenExecObserve]; file != nil {
		fds = file.programs.Links().Descriptors()
	}
	for _, s := range e.subjects {
		for i := range s.links {
			fds = append(fds, s.links[i].Descriptors()...)
		}
		if s.guard != nil {
			fds = append(fds, s.guard.Descriptor())
		}
	}
	err := e.opts.Hold(fds)
	e.unheld = err != nil
	return err
}

func (e *Engine) close(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()

	for _, s := range e.subjects {
		s.dropGuard()
	}
	err := e.hold()
	if e.canary != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		err = errors.Join(err, e.canary.Close(ctx))
	}
	if e.kernel != nil {
		e.kernel.Close()
	}
	e.kernel, e.canary, e.prober, e.subjects = nil, nil, nil, nil
	return err
}
