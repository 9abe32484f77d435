package engine

import (
	"errors"
	"slices"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
)

func (e *Engine) pinning() bool { return e.opts.Pins != nil && e.switchedOff() == nil }

// pinShared pins what every subject rests on, or mends its pins. A failure costs no coverage while
// this process lives, and the next one finds out for itself what has held.
func (e *Engine) pinShared() {
	if e.pinErr = nil; !e.pinning() {
		return
	}
	e.pinErr = e.opts.Pins.PinMaps(e.kernel)
	if file := e.attached[coverage.OpenExecObserve]; file != nil && e.pinErr == nil {
		e.pinErr = e.opts.Pins.PinPrograms(file.programs)
	}
}

func (e *Engine) pin(s *Subject) {
	if !e.pinning() || s.armed == nil {
		return
	}
	// Counts of traffic that nobody will read are not worth their cost.
	err := e.opts.Pins.PinSubject(s.cgroup, s.armed, s.links[:slices.Index(cgroupHooks(), bpf.Traffic)])
	if e.pinErr == nil {
		e.pinErr = err
	}
}

// breakSeal keeps the next process from taking mended pins for pins that have held, should this one
// end before its gap is in the journal. The ledger must have the gap already: the seal says that a
// journal which was taken from the ledger after now has it too.
func (s *Subject) breakSeal() {
	if s.armed != nil {
		s.armed.Broken()
	}
}

// breakSeals comes before a source is pinned, for the subjects that went unenforced without it.
func (e *Engine) breakSeals(source coverage.Source) {
	for _, s := range e.subjects {
		if slices.ContainsFunc(s.rules.keys, func(key coverage.Key) bool {
			return key.Kind == coverage.Enforcement && s.rules.rests(key, source)
		}) {
			s.breakSeal()
			e.pin(s)
		}
	}
}

func (e *Engine) unpin(s *Subject) error {
	if e.opts.Pins == nil || s.armed == nil {
		return nil
	}
	return e.opts.Pins.UnpinSubject(s.cgroup)
}

// PinError returns why enforcement would not outlive this process, as of the last audit.
func (e *Engine) PinError() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.pinErr
}

// TakeOver ends what earlier processes left in force for each cgroup that this engine now enforces
// as well as it ever will, and for each that is no subject and that spare does not ask to keep. It
// reports whether anything is left.
func (e *Engine) TakeOver(spare func(cgroup uint64) bool) (left bool, _ error) {
	e.mu.Lock()
	defer e.mu.Unlock()

	subjects := map[uint64]*Subject{}
	for _, s := range e.subjects {
		if id, err := s.opts.Cgroup.ID(); err == nil {
			subjects[id] = s
		}
	}
	inherited := e.opts.Pins.Inherited()
	replaced := slices.DeleteFunc(slices.Clone(inherited), func(cgroup uint64) bool {
		if s := subjects[cgroup]; s != nil {
			return !e.enforces(s)
		}
		return spare(cgroup)
	})
	if len(replaced) == len(inherited) || e.switchedOff() != nil {
		err := e.opts.Pins.ReleaseAll()
		return err != nil, err
	}
	var errs []error
	for _, cgroup := range replaced {
		errs = append(errs, e.opts.Pins.Release(cgroup))
	}
	return true, errors.Join(errs...)
}

// enforces reports whether all that should be refused is, or cannot be on this kernel.
func (e *Engine) enforces(s *Subject) bool {
	return !slices.ContainsFunc(s.rules.keys, func(key coverage.Key) bool {
		if key.Kind != coverage.Enforcement {
			return false
		}
		unproved := slices.ContainsFunc(s.rules.needs[key], func(source coverage.Source) bool {
			a := e.attached[source]
			return a == nil || !a.proved.Load() || s.reviewed.Before(a.loaded)
		})
		reason := s.raised[key]
		return unproved || s.inForce != s.rules || reason != "" && reason != coverage.KernelUnsupported
	})
}

// SwitchOff makes every source fail with a cause, and so be detached, until it is called with nil.
func (e *Engine) SwitchOff(cause *coverage.Cause) { e.off.Store(cause) }

func (e *Engine) switchedOff() error {
	if cause := e.off.Load(); cause != nil {
		return *cause
	}
	return nil
}
