package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/watch"
)

// SubjectOptions describes what is to be covered.
type SubjectOptions struct {
	Name string
	// Cgroup holds the subject. If it could not be had, CgroupErr says why, and the subject is Blind.
	Cgroup    cgroup.Group
	CgroupErr error
	// Rules have been resolved in Root.
	Root  rootfs.Root
	Rules rootfs.Armed
	// Watches bring up the optional sources that they need. If they do not fit, the rules hold without them.
	Watches watch.Set
	// Mounts is a container's mount namespace, as in [bpf.SubjectOptions].
	Mounts uint32
	// Host is set by [HostOptions].
	Host *bpf.Host
	// Mark, if set, tells the kernel of the processes that are in the cgroup already. It is called
	// once the subject is armed, and again until it succeeds.
	Mark func(*bpf.Subject) error
	// PrivateMounts, if set, lets fanotify refuse what the tracepoint backend cannot. It moves the
	// subject to a mount namespace of its own, and returns a thread that is in it. An update may
	// change such a subject's values, but not which behaviors it has.
	PrivateMounts func() (thread int, err error)
	// Finished, if set, is called by Finish after the subject's last event, while it can still have gaps.
	Finished func()
}

// Subject is a cgroup under policy.
type Subject struct {
	name     string
	isCanary bool

	// Engine.mu guards these.
	opts      SubjectOptions
	rules     *ruleset // those that should be in force
	inForce   *ruleset
	depth     depth // how much of inForce the kernel has
	unfit     error // why that is not its watches
	resolving atomic.Bool
	standing  map[coverage.Behavior]coverage.Cause // as the ledger has them
	armed     *bpf.Subject
	cgroup    uint64 // the id that armed has
	marked    bool
	bindings  []bpf.Binding // the last is in force; the others have counts left to collect
	bound     time.Time
	links     [5]bpf.Links // in the order of cgroupHooks
	guard     *guard
	raised    map[coverage.Key]coverage.Reason
	reviewed  time.Time
	retried   bool // what is raised has had its prompt retry

	account // books.mu guards it
}

func (s *Subject) key(behavior coverage.Behavior, kind coverage.Kind) coverage.Key {
	return coverage.Key{Subject: s.name, Behavior: behavior, Kind: kind}
}

func (s *Subject) expects(behavior coverage.Behavior, kind coverage.Kind) bool {
	return slices.Contains(s.rules.keys, s.key(behavior, kind))
}

// Add expects coverage for a subject. Program, or else the next round, puts its rules in force.
func (e *Engine) Add(opts SubjectOptions) *Subject {
	s := &Subject{name: opts.Name, rules: &ruleset{}, raised: map[coverage.Key]coverage.Reason{}}
	s.added, s.posted = time.Now(), time.Now()

	e.mu.Lock()
	defer e.mu.Unlock()
	e.subjects = append(e.subjects, s)
	e.expect(s, opts)
	return s
}

// Update replaces a subject's rules in one step, now. If the new ones do not fit, the old stay in
// force. Its cgroup may change only while it has none. Update returns the gaps of what is no longer
// expected, which the ledger has forgotten.
func (e *Engine) Update(ctx context.Context, s *Subject, opts SubjectOptions) []coverage.Gap {
	e.mu.Lock()
	defer e.mu.Unlock()
	gaps, lifted := e.expect(s, opts)
	e.review(ctx, s, nil, time.Now())
	for key, reason := range lifted {
		e.opts.Ledger.Resolve(key, reason)
	}
	return gaps
}

func (e *Engine) expect(s *Subject, opts SubjectOptions) (withdrawn []coverage.Gap, lifted map[coverage.Key]coverage.Reason) {
	old := s.rules.keys
	armed, watches, err := s.resolve(opts)
	s.opts, s.rules = opts, newRuleset(opts.Name, armed, watches, opts.Root)
	s.rules.unresolved = err
	e.demand(false)
	withdrawn, lifted = e.stand(s, watches.Standing)
	for _, key := range s.rules.keys {
		e.opts.Ledger.Expect(key, s.rules.needs[key]...)
	}
	for _, key := range old {
		if !slices.Contains(s.rules.keys, key) {
			withdrawn = append(withdrawn, e.opts.Ledger.Withdraw(key)...)
		}
	}
	maps.DeleteFunc(s.raised, func(key coverage.Key, _ coverage.Reason) bool { return !slices.Contains(s.rules.keys, key) })
	return withdrawn, lifted
}

// Program puts a subject's rules in force now, and tells the ledger how that went.
func (e *Engine) Program(ctx context.Context, s *Subject) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.review(ctx, s, nil, time.Now())
}

// arm puts the subject's rules in the kernel, unless they are there.
func (e *Engine) arm(s *Subject) error {
	var err error
	switch {
	case s.armed == nil:
		err = e.armFirst(s)
	case s.inForce != s.rules:
		if s.inForce.notes() {
			err = e.collect(s) // for the watchers that are leaving
		}
		err = errors.Join(err, e.bindMost(s, s.armed.Rebind))
	case s.depth == withoutWatches:
		err = e.bindMost(s, s.armed.Rebind)
	}
	if s.armed != nil && !s.marked && s.opts.Mark != nil {
		markErr := s.opts.Mark(s.armed)
		s.marked, err = markErr == nil, errors.Join(err, markErr)
	}
	return err
}

func (e *Engine) armFirst(s *Subject) (err error) {
	if s.opts.CgroupErr != nil {
		return s.opts.CgroupErr
	}
	if s.cgroup, err = s.opts.Cgroup.ID(); err != nil {
		return err
	}
	return e.bindMost(s, func(binding bpf.Binding, rules bpf.Rules) (err error) {
		s.armed, err = e.kernel.Arm(bpf.SubjectOptions{Cgroup: s.cgroup, Mounts: s.opts.Mounts, Host: s.opts.Host, Canary: s.isCanary, Binding: binding, Rules: rules})
		return err
	})
}

// bindMost binds as much of a subject's rules as there is room for, so that no watch costs a policy its place.
func (e *Engine) bindMost(s *Subject, store func(bpf.Binding, bpf.Rules) error) error {
	for d := e.affordable(s.rules); d < withoutWatches; d++ {
		err := e.bind(s, s.rules, d, store)
		if len(s.rules.watches.Watches) == 0 || !errors.Is(err, bpf.ErrFull) {
			return err
		}
		s.unfit = err
	}
	if s.inForce == s.rules {
		return nil
	}
	return e.bind(s, s.rules, withoutWatches, store)
}

// bind makes a new binding known to the books before the kernel can use it.
func (e *Engine) bind(s *Subject, set *ruleset, d depth, store func(bpf.Binding, bpf.Rules) error) error {
	rules, err := set.compile(d)
	if err != nil {
		return err
	}
	e.bindings++
	binding := e.bindings
	e.books.open(binding, s, set)
	err = store(binding, rules)
	if s.armed != nil && s.armed.Binding() == binding {
		s.bindings, s.bound, s.inForce, s.depth = append(s.bindings, binding), time.Now(), set, d
	} else {
		e.books.shut(binding)
	}
	return err
}

// Finish takes subjects out of the kernel and closes their books. After it, every operation that
// the kernel observed is counted as delivered or dropped, and every gap is closed.
func (e *Engine) Finish(ctx context.Context, subjects ...*Subject) error {
	defer func() {
		for _, s := range subjects {
			if s.opts.Finished != nil {
				s.opts.Finished()
			}
			e.opts.Ledger.Stop(s.name, time.Now())
		}
	}()

	e.mu.Lock()
	defer e.mu.Unlock()
	e.subjects = slices.DeleteFunc(e.subjects, func(s *Subject) bool { return slices.Contains(subjects, s) })
	var errs []error
	for _, s := range subjects {
		s.dropGuard()
		for i := range s.links {
			errs = append(errs, s.links[i].Remove())
		}
		errs = append(errs, e.unpin(s))
	}
	armed := slices.DeleteFunc(slices.Clone(subjects), func(s *Subject) bool { return s.armed == nil })
	return errors.Join(append(errs, e.hold(), e.disarm(ctx, armed))...)
}

func (e *Engine) disarm(ctx context.Context, subjects []*Subject) error {
	if len(subjects) == 0 {
		return nil
	}
	var armed []*bpf.Subject
	var bindings []bpf.Binding
	for _, s := range subjects {
		armed, bindings = append(armed, s.armed), append(bindings, s.bindings...)
	}
	read := time.Now()
	tallies, err := e.kernel.Disarm(armed...)
	if err != nil {
		for _, s := range subjects {
			e.books.recordAll(s, coverage.CauseOf(fmt.Errorf("read final counts: %w", err), coverage.ReaderFailed))
		}
		return errors.Join(err, e.retire(bindings))
	}

	// What cannot be drained or read shows below, as unaccounted.
	err = errors.Join(e.drain(ctx), e.collectRepeats(), e.takeCounts(subjects...))
	for i, s := range subjects {
		e.books.releaseExecsOf(s)
		e.books.post(s, tallies[i], read)
		e.books.balance(s)
	}
	return errors.Join(err, e.retire(bindings))
}
