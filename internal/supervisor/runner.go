package supervisor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
)

const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 10 * time.Second
	// maxMisses is how many canaries in a row must be missed before the programs are detached.
	// Detaching ends enforcement for a moment, which one odd miss does not justify.
	maxMisses = 2
)

// runner is one source's state machine. Only its own goroutine touches the attachment.
type runner struct {
	Source
	opts       *Options
	needs      *runner
	dependents []*runner

	rounds chan chan struct{}
	tried  chan struct{} // closed after the first attempt
	wake   chan struct{} // the source that this one needs came or went, or wanted changed
	wanted atomic.Bool

	active   bool  // what wanted was at the last step
	leftover error // of the last detach for not being wanted
	instance *instance
	over     uint64 // the attachment of needs that the instance rests on
	failing  bool
	misses   int
	backoff  time.Duration
	stepped  atomic.Pointer[time.Time] // when the last finished step began

	mu         sync.Mutex
	attachment uint64 // counts attachments
	up         bool
	rejections []Rejection
}

func newRunner(source Source, opts *Options) *runner {
	r := &runner{
		Source: source, opts: opts, active: !source.Optional,
		rounds: make(chan chan struct{}), tried: make(chan struct{}), wake: make(chan struct{}, 1),
	}
	r.wanted.Store(r.active)
	return r
}

func (r *runner) run(ctx context.Context) error {
	if r.needs != nil {
		<-r.needs.tried
	}
	next := time.NewTimer(r.step(ctx))
	defer next.Stop()
	close(r.tried)

	for {
		select {
		case <-ctx.Done():
			return errors.Join(r.leftover, r.detach())
		case <-next.C:
			next.Reset(r.step(ctx))
		case <-r.wake:
			if r.instance == nil || !r.wanted.Load() || r.needs != nil && r.over != r.needs.current() {
				next.Reset(r.step(ctx))
			}
		case err := <-r.instance.readerFailed():
			if r.instance.reader = nil; ctx.Err() == nil {
				next.Reset(r.fail(coverage.PhaseRead, time.Now(), readerFailure(err)))
			}
		case done := <-r.rounds:
			if r.instance != nil || r.active != r.wanted.Load() {
				next.Reset(r.step(ctx))
			}
			close(done)
		}
	}
}

// step probes the source, or tries to bring it up, and returns how long to wait for the next.
func (r *runner) step(ctx context.Context) time.Duration {
	if ctx.Err() != nil {
		return r.opts.Interval
	}
	if !r.followDemand() {
		r.stepped.Store(new(time.Now()))
		return r.opts.Interval
	}
	if r.failing {
		r.opts.Ledger.Retry(r.Name)
	}

	stepped, phase := time.Now(), coverage.PhaseRead
	var began time.Time
	err := r.checkDependency()
	switch {
	case err != nil:
		phase = coverage.PhaseInit
	case r.instance == nil:
		phase = coverage.PhaseInit
		began, err = r.attach(ctx)
	default:
		began, err = r.probe(ctx)
	}
	if ctx.Err() != nil {
		return r.opts.Interval
	}
	defer r.stepped.Store(&stepped)
	if err != nil {
		return r.fail(phase, stepped, err)
	}

	attempt := coverage.Attempt{Source: r.Name, Phase: phase, Retry: r.failing, Began: stepped, Backend: r.instance.backend, Canary: time.Since(began)}
	if r.failing || phase == coverage.PhaseInit {
		r.opts.Audit(ctx)
	}
	r.opts.Ledger.Prove(r.Name, r.instance.backend, began)
	attempt.Ended = time.Now()
	r.opts.Observer(attempt)
	r.failing, r.misses, r.backoff = false, 0, 0
	return r.opts.Interval
}

// followDemand reports whether the source is wanted, and takes it down if it no longer is.
func (r *runner) followDemand() bool {
	switch wanted := r.wanted.Load(); {
	case wanted && !r.active:
		r.active = true
		r.opts.Ledger.Register(r.Name)
	case !wanted && r.active:
		r.opts.Ledger.Unregister(r.Name)
		r.active, r.failing, r.backoff, r.leftover = false, false, 0, r.detach()
	}
	return r.active
}

func (r *runner) rouse() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *runner) fail(phase coverage.Phase, began time.Time, err error) time.Duration {
	cause := coverage.CauseOf(err, coverage.InitFailed)
	r.opts.Ledger.Fail(r.Name, phase, cause)
	r.opts.Observer(coverage.Attempt{Source: r.Name, Phase: phase, Retry: r.failing, Began: began, Ended: time.Now(), Cause: cause})
	r.failing, r.backoff = true, min(max(2*r.backoff, firstBackoff), maxBackoff)
	return r.backoff
}

// checkDependency detaches the source if the one that it needs has gone, or has been attached anew.
func (r *runner) checkDependency() error {
	if r.needs == nil {
		return nil
	}
	current := r.needs.current()
	if current != 0 && (r.instance == nil || current == r.over) {
		r.over = current
		return nil
	}
	return errors.Join(coverage.Cause{
		Reason:  coverage.DependencyUnavailable,
		Message: fmt.Sprintf("%s reports nothing while %s is down", r.Name, r.Needs),
	}, r.detach())
}

// attach takes the first backend whose canary comes back, and returns when that canary began.
func (r *runner) attach(ctx context.Context) (time.Time, error) {
	var rejections []Rejection
	for _, backend := range r.Backends {
		s, began, err := startInstance(ctx, r.Source, backend)
		if err == nil {
			r.instance = s
			r.publish(true, rejections)
			return began, nil
		}
		rejections = append(rejections, Rejection{backend, coverage.CauseOf(err, coverage.InitFailed)})
		if errors.Is(err, ErrInconclusive) || ctx.Err() != nil {
			break
		}
	}
	r.publish(false, rejections)
	return time.Time{}, summarise(rejections)
}

// summarise gives the reason of the last backend, which asks the least of a kernel, and every message once.
func summarise(rejections []Rejection) coverage.Cause {
	cause := coverage.Cause{Reason: coverage.InitFailed, Message: "no backend to try"}
	var parts []string
	same := true
	for _, rejection := range rejections {
		cause = rejection.Cause
		same = same && cause.Message == rejections[0].Cause.Message
		parts = append(parts, rejection.Backend+": "+cause.Message)
	}
	if !same {
		cause.Message = strings.Join(parts, "; ")
	}
	return cause
}

func (r *runner) probe(ctx context.Context) (time.Time, error) {
	began, err := r.instance.probe(ctx)
	if err == nil || errors.Is(err, ErrInconclusive) || coverage.CauseOf(err, "").Reason == coverage.ReaderFailed {
		return began, err
	}
	r.instance.stopReader() // the next probe opens a new one
	if r.misses++; r.misses >= maxMisses {
		err = errors.Join(err, r.detach())
	}
	return began, err
}

func (r *runner) detach() error {
	if r.instance == nil {
		return nil
	}
	r.publish(false, nil)
	err := r.instance.close()
	r.instance, r.misses = nil, 0
	return err
}

func (r *runner) publish(up bool, rejections []Rejection) {
	r.mu.Lock()
	changed := up != r.up
	r.up, r.rejections = up, rejections
	if up {
		r.attachment++
	}
	r.mu.Unlock()

	for _, dependent := range r.dependents {
		if changed {
			dependent.rouse()
		}
	}
}

// current identifies the attachment that is up, and is 0 if there is none.
func (r *runner) current() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.up {
		return 0
	}
	return r.attachment
}
