// Package bus carries findings from their producers to every sink, at least once, and accounts for
// each: produced = sent + suppressed + dropped + queued.
package bus

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/instant"
)

// tick is how often repeats are passed on, windows ended and the ledger told of failures.
const tick = time.Second

// Options configures a Bus. None of its functions may block or call the bus.
type Options struct {
	Sinks  []Sink
	Ledger *coverage.Ledger
	Origin func() finding.Origin
	// Workload describes a subject. It may be nil.
	Workload func(subject string) finding.Workload
	// Changed is told when a sink begins to fail, and with nil when it has recovered. It may be nil.
	Changed func(sink string, err error)
	// Drain is how long Run goes on delivering after its context has ended.
	Drain time.Duration
}

// Bus is safe for concurrent use.
type Bus struct {
	opts    Options
	outlets []*outlet
	health  health
	run     uint64 // tells this process's ids from those of others

	mu       sync.Mutex
	lastID   int64
	repeats  repeats
	cooling  cooling
	command  command
	draining bool
}

// New opens the spools. What earlier runs left there counts as produced.
func New(opts Options) *Bus {
	b := &Bus{opts: opts, run: rand.Uint64(), repeats: repeats{}, cooling: cooling{}}
	for _, sink := range opts.Sinks {
		b.outlets = append(b.outlets, newOutlet(sink, opts.Ledger))
	}
	b.health = health{ledger: opts.Ledger, changed: opts.Changed, failing: map[string]bool{}}
	return b
}

// Check returns what is wrong with the sinks' own files. Run would retry that like any failure.
func (b *Bus) Check() error {
	var errs []error
	for _, o := range b.outlets {
		if err := errors.Join(o.Destination.Check(), o.openSpool()); err != nil {
			errs = append(errs, fmt.Errorf("sink %s: %w", o.Name, err))
		}
	}
	return errors.Join(errs...)
}

// Publish makes a finding of each verdict. It waits for no sink, and does no I/O.
func (b *Bus) Publish(v finding.Violation) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.command.become(v.Process)
	for _, verdict := range v.Verdicts {
		if v.Reading != nil {
			b.emit(b.draft(v, verdict))
			continue
		}
		if b.cool(v, verdict) {
			continue
		}
		key := keyOf(v, verdict, b.command.hash)
		pending, recent := b.repeats[key]
		switch {
		case pending != nil:
			pending.add(v)
		case recent:
			b.repeats[key] = b.draft(v, verdict)
		default:
			b.emit(b.draft(v, verdict))
			if len(b.repeats) < maxRepeats && !b.draining {
				b.repeats[key] = nil
			}
		}
	}
}

func (b *Bus) emit(d *draft) {
	b.stamp(d)
	for _, o := range b.outlets {
		if b.endWindow(o, false); o.carries(d.record.Kind) {
			o.offer(d)
		}
	}
}

// stamp gives an id that sorts after all earlier ones.
func (b *Bus) stamp(d *draft) {
	b.lastID = max(b.lastID+1, time.Now().UnixNano())
	d.record.ID, d.record.Origin = fmt.Sprintf("%016x%016x", b.lastID, b.run), b.opts.Origin()
}

// endWindow ends a sink's window if it is due, with one notice if anything was suppressed in it.
func (b *Bus) endWindow(o *outlet, early bool) {
	if notice := o.endWindow(early); notice != nil {
		b.stamp(notice)
		o.notify(notice)
	}
}

// flush passes on what has been waiting for time to pass.
func (b *Bus) flush(last bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range append(b.repeats.collect(), b.cooling.collect(last)...) {
		b.emit(d)
	}
	for _, o := range b.outlets {
		b.endWindow(o, last)
	}
	if b.draining = last; last {
		clear(b.repeats)
	}
}

// Run delivers until the context ends and, for at most Drain, until nothing is queued. Then all that
// is not in a spool counts as dropped. It must be called once.
func (b *Bus) Run(ctx context.Context) {
	drained, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	var running sync.WaitGroup
	for _, o := range b.outlets {
		running.Go(func() { o.run(drained) })
	}

	ticks := time.NewTicker(tick)
	defer ticks.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticks.C:
			b.flush(false)
			b.health.post(b.outlets)
		case <-ctx.Done():
		}
	}

	b.flush(true)
	for _, o := range b.outlets {
		close(o.hurry)
	}
	for deadline := time.Now().Add(b.opts.Drain); b.queued() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	stop()
	running.Wait()
}

func (b *Bus) queued() bool {
	for _, o := range b.outlets {
		if o.account().Queued > 0 {
			return true
		}
	}
	return false
}

// Volatile returns the time of the oldest operation whose finding a crash would lose, or zero. It leaves
// out what a cooldown or a rate limit holds back on purpose.
func (b *Bus) Volatile() (oldest time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, sum := range b.repeats {
		if sum != nil {
			oldest = instant.First(oldest, sum.since)
		}
	}
	for _, o := range b.outlets {
		o.locked(func() {
			for _, d := range o.waiting {
				oldest = instant.First(oldest, d.since)
			}
		})
	}
	return oldest
}

// Account is a sink's count of records. Produced is always the sum of the others.
type Account struct {
	Name                                        string
	Produced, Sent, Suppressed, Dropped, Queued uint64
	// Available is false while the sink is failing.
	Available bool
}

// Accounts returns one for each sink.
func (b *Bus) Accounts() []Account {
	accounts := make([]Account, len(b.outlets))
	for i, o := range b.outlets {
		accounts[i] = o.account()
	}
	return accounts
}
