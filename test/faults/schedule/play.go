package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/test/faults/checker"
)

// steady is how long the status must stay green for an episode to be over. It outlasts a round, by
// which the product has found whatever damage was left to it.
const steady = 7 * time.Second

// Rig is an installation with a workload, seen from outside.
type Rig interface {
	// Status returns the gaps on record, and an error unless everything is covered.
	Status(context.Context) ([]checker.Gap, error)
	// Pause stops the workload between two operations, or lets it go on.
	Pause(ctx context.Context, paused bool) error
	// Accounts reads those of every node.
	Accounts(context.Context) ([]checker.Account, error)
	// Collect returns the operations and the findings since its last call.
	Collect(context.Context) ([]checker.Operation, []checker.Finding, error)
}

// Player records what a rig does under faults.
type Player struct {
	Rig Rig
	// Interval is the time between readings of the status, and Patience bounds the wait for a calm.
	Interval, Patience time.Duration
	// Record gets the history of each episode as it ends, so a run that is cut short can still be judged.
	Record func(*checker.History) error

	kept []checker.Gap

	mu   sync.Mutex
	part checker.History
	// gaps and trouble are from the last reading, and green is since when they have stayed the same, with no trouble.
	gaps    []checker.Gap
	trouble error
	green   time.Time
}

// Play stops at an episode from which the product does not recover, which is for the checker to object to.
func (p *Player) Play(ctx context.Context, episodes []Episode) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.part.Began = time.Now().Round(0)
	watching.Go(func() { p.watch(ctx) })

	first, err := p.settle(ctx)
	if err != nil {
		return fmt.Errorf("before any fault: %w", err)
	}
	for i, episode := range episodes {
		part, err := p.play(ctx, episode)
		if err != nil {
			return fmt.Errorf("episode %d: %w", i, err)
		}
		part.Accounts, first = slices.Concat(first, part.Accounts), nil
		if err := p.Record(part); err != nil || part.Episodes[0].Stuck != "" {
			return err
		}
	}
	return nil
}

func (p *Player) play(ctx context.Context, episode Episode) (_ *checker.History, err error) {
	record := checker.Episode{Span: checker.Span{Start: time.Now()}}
	if err := p.Rig.Pause(ctx, false); err != nil {
		return nil, err
	}
	if record.Faults, err = strike(ctx, episode); err != nil {
		return nil, err
	}
	accounts, err := p.settle(ctx)
	if err != nil {
		record.Stuck = err.Error()
		if err := p.Rig.Pause(ctx, true); err != nil {
			return nil, err
		}
	}
	record.End = time.Now()
	part := p.take()
	part.Episodes, part.Accounts = []checker.Episode{record}, accounts
	part.Operations, part.Findings, err = p.Rig.Collect(ctx)
	return part, err
}

func (p *Player) watch(ctx context.Context) {
	for ; ctx.Err() == nil; instant.Sleep(ctx, p.Interval) {
		gaps, trouble := p.Rig.Status(ctx)
		sample := checker.Sample{At: time.Now(), Covered: trouble == nil}
		p.mu.Lock()
		for _, g := range gaps {
			if end := p.part.Unstep(g.End); end.After(sample.Admitted) {
				sample.Admitted = end
			}
			if g.End.IsZero() && trouble == nil {
				trouble = fmt.Errorf("the status is green, with an open gap (%s: %s)", g.Reason, g.Message)
			}
		}
		if trouble != nil || p.trouble != nil || p.green.IsZero() || !reflect.DeepEqual(gaps, p.gaps) {
			p.green = sample.At
		}
		p.gaps, p.trouble = gaps, trouble
		p.part.Samples = append(p.part.Samples, sample)
		p.mu.Unlock()
	}
}

// strike injects and heals an episode's faults, each at its time or as soon after as the one before allows.
func strike(ctx context.Context, episode Episode) ([]checker.Fault, error) {
	type step struct {
		at     time.Duration
		strike int
		heal   bool
	}
	var steps []step
	for i, s := range episode {
		steps = append(steps, step{s.From, i, false}, step{s.Until, i, true})
	}
	if len(steps) == 0 {
		instant.Sleep(ctx, quiet)
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })

	began, faults := time.Now(), make([]checker.Fault, len(episode))
	for _, step := range steps {
		if !instant.Sleep(ctx, step.at-time.Since(began)) {
			return nil, context.Cause(ctx)
		}
		s, fault := episode[step.strike], &faults[step.strike]
		var err error
		if !step.heal {
			*fault = s.fault(time.Now())
			if err = s.Inject(ctx, s.Target); errors.Is(err, ErrVoid) {
				fault.Kind, err = "", nil
			}
		} else if s.Heal != nil && fault.Kind != "" {
			err = s.Heal(ctx, s.Target)
		}
		if fault.End = time.Now(); err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
	}
	return slices.DeleteFunc(faults, func(f checker.Fault) bool { return f.Kind == "" }), nil
}

func (s Strike) fault(start time.Time) checker.Fault {
	f := checker.Fault{Span: checker.Span{Start: start}, Kind: s.Name, Traits: s.Traits}
	if s.Scope != Cluster {
		f.Node = s.Node
	}
	if s.Scope == Subject {
		f.Subject = s.Subject
	}
	return f
}

// settle waits for a calm, pauses the workload and reads the accounts once they stand still.
func (p *Player) settle(ctx context.Context) ([]checker.Account, error) {
	healed := time.Now()
	calm := func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.trouble == nil && (p.green.IsZero() || min(time.Since(healed), time.Since(p.green)) < steady) {
			return errors.New("the status keeps changing")
		}
		return p.trouble
	}
	if err := p.await(ctx, calm); err != nil {
		return nil, err
	}
	if err := p.Rig.Pause(ctx, true); err != nil {
		return nil, err
	}

	// Repeats are read from the kernel each second, and sent a second later.
	var last []checker.Account
	if err := p.await(ctx, func() error {
		instant.Sleep(ctx, 2*time.Second)
		accounts, err := p.Rig.Accounts(ctx)
		before := last
		last = accounts
		if err == nil && !slices.EqualFunc(before, accounts, atRest) {
			err = fmt.Errorf("the counts do not come to rest: %+v", accounts)
		}
		return cmp.Or(err, calm())
	}); err != nil {
		return nil, err
	}
	for i := range last {
		last[i].At = time.Now()
	}
	return last, nil
}

// atRest leaves out the sinks of telemetry, which always has more to send.
func atRest(a, b checker.Account) bool {
	sink := a.Sinks[checker.Receiver]
	return a.Run == b.Run && a.Records == b.Records && maps.Equal(a.Sources, b.Sources) && sink == b.Sinks[checker.Receiver] && sink.Queued == 0
}

func (p *Player) await(ctx context.Context, check func() error) error {
	for began := time.Now(); ; {
		if err := check(); err == nil || time.Since(began) > p.Patience || !instant.Sleep(ctx, p.Interval) {
			return err
		}
	}
}

// take returns the samples since its last call, and the gaps that are newly on record. One that the product
// showed for a while and then lost is not among them, and so excuses nothing.
func (p *Player) take() *checker.History {
	p.mu.Lock()
	defer p.mu.Unlock()
	part := p.part
	p.part.Samples = nil
	for _, g := range p.gaps {
		if !slices.ContainsFunc(p.kept, func(kept checker.Gap) bool { return kept.Start.Equal(g.Start) && reflect.DeepEqual(kept, g) }) {
			p.kept, part.Gaps = append(p.kept, g), append(part.Gaps, g)
		}
	}
	return &part
}
