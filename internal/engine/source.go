package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/internal/supervisor"
)

// attachment is one source's programs, loaded with one backend.
type attachment struct {
	engine   *Engine
	source   coverage.Source
	hooks    bpf.Hooks
	kernel   *bpf.Kernel
	programs *bpf.Programs
	// protocols goes with the Cgroup hooks, unless no policy can need it.
	protocols *bpf.Programs
	reader    atomic.Pointer[bpf.Reader]
	// proved is set by the first good canary. Until then the backend may be one that never runs.
	proved atomic.Bool
	loaded time.Time
	misses uint64
}

func (e *Engine) source(name, needs coverage.Source, backends []string) supervisor.Source {
	return supervisor.Source{
		Name: name, Needs: needs, Backends: backends,
		Attach: func(backend string) (supervisor.Attachment, error) {
			a := &attachment{engine: e, source: name, hooks: bpf.Hooks(backend)}
			switch name {
			case coverage.ExecTrace:
				a.hooks = bpf.Args
			case coverage.DNSQuery:
				a.hooks = bpf.DNS
			case coverage.SyscallTrace:
				a.hooks = bpf.Syscalls
			case coverage.LinkTrace:
				a.hooks = bpf.Linking
			case coverage.IngressObserve:
				a.hooks = bpf.Ingress
			case coverage.NetworkFlows:
				a.hooks = bpf.Traffic
			case coverage.CapabilityTrace:
				if a.hooks == bpf.Tracepoint {
					a.hooks = bpf.Capable
				}
			default:
			}
			if err := a.load(); err != nil {
				return nil, diagnose(err)
			}
			return a, nil
		},
	}
}

func (a *attachment) load() (err error) {
	e := a.engine
	if err := e.switchedOff(); err != nil {
		return err
	}
	if err := host.CheckCapabilities(a.hooks.PerCgroup()); err != nil {
		return err
	}
	if (a.hooks == bpf.LSM || a.hooks == bpf.FmodRet || a.hooks == bpf.Fexit) && host.FtraceOff() {
		return coverage.Cause{Reason: coverage.KernelUnsupported, Message: "trampolines do not run while kernel.ftrace_enabled is 0"}
	}
	if a.kernel, err = e.prepare(); err != nil {
		return err
	}
	if a.programs, err = a.kernel.Load(bpf.LoadOptions{Hooks: a.hooks}); err != nil {
		return err
	}
	if a.hooks == bpf.Cgroup && e.protocols {
		if a.protocols, err = a.kernel.Load(bpf.LoadOptions{Hooks: bpf.Protocols}); err != nil {
			return errors.Join(err, a.programs.Close())
		}
	}

	e.mu.Lock()
	e.attached[a.source], a.loaded = a, time.Now()
	e.breakSeals(a.source)
	if a.hooks == bpf.Traffic {
		e.metering = newMetering()
	}
	err = errors.Join(e.arm(e.prober), e.hold())
	for hooks := range a.perCgroup() {
		err = errors.Join(err, e.link(e.prober, hooks))
	}
	e.mu.Unlock()
	if err != nil {
		return errors.Join(err, a.Close())
	}
	return nil
}

// perCgroup returns the programs that go on each subject's cgroup.
func (a *attachment) perCgroup() map[bpf.Hooks]*bpf.Programs {
	switch {
	case a.protocols != nil:
		return map[bpf.Hooks]*bpf.Programs{a.hooks: a.programs, bpf.Protocols: a.protocols}
	case a.hooks.PerCgroup():
		return map[bpf.Hooks]*bpf.Programs{a.hooks: a.programs}
	default:
		return nil
	}
}

// diagnose gives a failure to load its reason.
func diagnose(err error) coverage.Cause {
	cause := coverage.CauseOf(err, coverage.InitFailed)
	var rejected *ebpf.VerifierError
	switch {
	case cause.Reason != coverage.InitFailed:
	case errors.Is(err, bpf.ErrNoBTF), errors.Is(err, bpf.ErrLockdown), errors.Is(err, ebpf.ErrNotSupported),
		errors.Is(err, cgroup.ErrNotMounted), errors.As(err, &rejected):
		cause.Reason = coverage.KernelUnsupported
	case errors.Is(err, fs.ErrPermission):
		// Since 5.11 BPF memory counts against the cgroup, so the library's hint misleads.
		cause.Reason = coverage.PermissionDenied
		cause.Message, _, _ = strings.Cut(cause.Message, " (MEMLOCK")
	}
	return cause
}

// Listen implements supervisor.Attachment.
func (a *attachment) Listen() (func(context.Context) error, error) {
	if a.hooks == bpf.Traffic { // whose counts are taken with each canary
		return func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		}, nil
	}
	reader, err := a.kernel.NewReader(a.hooks)
	if err != nil {
		return nil, err
	}
	a.reader.Store(reader)
	return func(ctx context.Context) error {
		return reader.Run(ctx, func(event bpf.Event, err error) { a.engine.books.handle(a.source, event, err) })
	}, nil
}

// drain returns once the events that are in the ring now have been handled.
func (a *attachment) drain(ctx context.Context) error {
	if a.hooks == bpf.Traffic {
		return nil
	}
	reader := a.reader.Load()
	if reader == nil {
		return fmt.Errorf("drain ring: %s has no reader yet", a.source)
	}
	return reader.Drain(ctx)
}

// Close implements supervisor.Attachment.
func (a *attachment) Close() error {
	e := a.engine
	e.mu.Lock()
	defer e.mu.Unlock()

	e.checkMisses(a)
	delete(e.attached, a.source)
	links := []*bpf.Links{a.programs.Links()}
	for hooks := range a.perCgroup() {
		for _, s := range e.everySubject() {
			links = append(links, s.linksOf(hooks))
		}
	}
	var errs []error
	for _, l := range links {
		select {
		case <-e.stopping:
			l.Close() // and what is pinned stays
		default:
			errs = append(errs, l.Remove())
		}
	}
	if a.hooks == bpf.Traffic {
		errs = append(errs, e.takeCounts())
		e.metering = nil
	}
	if a.protocols != nil {
		errs = append(errs, a.protocols.Close())
	}
	return errors.Join(append(errs, a.programs.Close(), e.hold())...)
}

// checkMisses records the times that the kernel skipped a program, verdict and all. It does not
// say whose operation that was, so every subject gets the gap.
func (e *Engine) checkMisses(a *attachment) {
	misses, err := a.programs.Misses()
	if err == nil && misses == a.misses {
		return
	}
	cause := coverage.Cause{
		Reason:  coverage.UnobservedRoute,
		Message: fmt.Sprintf("the kernel skipped a program of %s %d times, as it was already running on that CPU", a.source, misses-a.misses),
	}
	if err != nil {
		cause = coverage.CauseOf(err, coverage.ReaderFailed)
	} else {
		a.misses = misses
	}
	for _, s := range e.subjects {
		for _, key := range s.rules.keys {
			if s.rules.rests(key, a.source) && (key.Kind == coverage.Observation || a.hooks != bpf.Tracepoint) {
				e.books.record(key, cause)
			}
		}
	}
}
