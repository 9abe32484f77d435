package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
)

// audit checks each subject's own links and map entries, mends what it can, and tells the ledger.
// A canary proves only that the programs run.
func (e *Engine) audit(ctx context.Context) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.kernel == nil || ctx.Err() != nil {
		return // every source is down, and says why
	}

	began := time.Now()
	for _, a := range e.attached {
		e.checkMisses(a)
	}
	damaged, err := e.kernel.Audit()
	e.census.Store(&census{e.kernel.Fills(), err})
	if e.prober != nil {
		// If this fails, so does the next canary.
		for _, hooks := range cgroupHooks() {
			_ = e.prober.linksOf(hooks).Check()
			_ = e.link(e.prober, hooks)
		}
	}

	// `agent off` takes every subject out of the maps, at a time that the switch's own gap has.
	wasOff := e.foundOff
	e.foundOff = e.switchedOff() != nil

	e.pinShared()
	for _, s := range e.subjects {
		if damage := damaged[s.armed]; damage != nil && wasOff {
			s.breakSeal()
		} else if damage != nil {
			e.recordDamage(s, s.rules.keys, damage)
		}
		for _, hooks := range cgroupHooks() {
			if damage := s.linksOf(hooks).Check(); damage != nil && !s.vanished() {
				e.recordDamage(s, s.rules.hookedBy(hooks), damage)
			}
		}
		if s.rules.unresolved != nil && !s.resolving.Load() {
			e.expect(s, s.opts)
		}
		e.review(ctx, s, err, began)
	}
}

// vanished reports whether the subject's cgroup has been removed, as a container's is when it ends.
// The kernel then takes its links away, which is no fault.
func (s *Subject) vanished() bool {
	_, err := s.opts.Cgroup.ID()
	return s.opts.CgroupErr == nil && errors.Is(err, fs.ErrNotExist)
}

// recordDamage gives some keys a gap that starts at the last good audit.
func (e *Engine) recordDamage(s *Subject, keys []coverage.Key, damage error) {
	for _, key := range keys {
		e.raise(s, key, fmt.Errorf("the audit found that %w", damage))
	}
	s.breakSeal()
}

// review programs a subject, and confirms each of its keys or raises a gap on it.
func (e *Engine) review(ctx context.Context, s *Subject, auditErr error, began time.Time) {
	for behavior := range s.standing {
		e.opts.Ledger.Confirm(s.key(behavior, coverage.Observation), began)
	}
	if e.kernel == nil {
		return
	}
	faults := e.program(ctx, s, auditErr)
	e.pin(s)
	s.reviewed = time.Now()
	for _, key := range s.rules.keys {
		if fault := faults[key]; fault == nil || !s.vanished() {
			e.settle(s, key, fault, began)
		}
	}
	s.retried = s.retried && len(s.raised) > 0
}

// program brings the kernel in line with a subject, and returns what is still wrong, by key.
func (e *Engine) program(ctx context.Context, s *Subject, auditErr error) map[coverage.Key]error {
	faults := map[coverage.Key]error{}
	if err := errors.Join(auditErr, s.guard.follow(s.rules), e.arm(s)); err != nil {
		for _, key := range s.rules.keys {
			faults[key] = err
		}
		return faults
	}

	for _, w := range s.rules.watches.Watches {
		key := s.key(w.Behavior, coverage.Observation)
		if s.depth == withoutWatches {
			faults[key] = fmt.Errorf("store what detection rules and learning watch: %w", s.unfit)
		} else if len(w.Only.Paths) > 0 {
			faults[key] = s.rules.unresolved
		}
	}
	for _, hooks := range cgroupHooks() {
		err := e.link(s, hooks)
		if err == nil {
			continue
		}
		for _, key := range s.rules.hookedBy(hooks) {
			faults[key] = cmp.Or(faults[key], err)
		}
	}
	if file := e.attached[coverage.OpenExecObserve]; file != nil && file.hooks == bpf.Tracepoint && file.proved.Load() {
		faults[s.key(coverage.Open, coverage.Enforcement)], faults[s.key(coverage.Exec, coverage.Enforcement)] = e.checkGuard(ctx, s)
	}
	for _, key := range s.rules.keys {
		if faults[key] == nil {
			continue
		}
		for _, served := range s.rules.sharing(key) {
			faults[served] = cmp.Or(faults[served], faults[key])
		}
	}
	return faults
}

func (e *Engine) settle(s *Subject, key coverage.Key, fault error, began time.Time) {
	if fault != nil {
		e.raise(s, key, fault)
		return
	}
	e.opts.Ledger.Confirm(key, began)
	if reason, ok := s.raised[key]; ok {
		e.opts.Ledger.Resolve(key, reason)
		delete(s.raised, key)
	}
}

func (e *Engine) raise(s *Subject, key coverage.Key, fault error) {
	cause := coverage.CauseOf(fault, coverage.AttachFailed)
	if errors.Is(fault, bpf.ErrFull) {
		cause.Reason = coverage.CapacityExceeded
	}
	since := time.Time{}
	earlier, ok := s.raised[key]
	if ok {
		since = time.Now()
	}
	e.opts.Ledger.Raise(key, cause, since)
	if ok && earlier != cause.Reason {
		e.opts.Ledger.Resolve(key, earlier)
	}
	s.raised[key] = cause.Reason
}
