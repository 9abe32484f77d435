package engine

import (
	"context"
	"fmt"
	"path"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/fanotify"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/policy"
)

const (
	guardProbeTimeout = 4 * time.Second
	rememberedTargets = 4096
	rememberedThreads = 256
	threadMemory      = time.Second
)

// guard refuses a subject's opens and execs through fanotify. It reports only what it refuses: the
// tracepoint backend sees all that succeeds, so nothing is counted twice.
type guard struct {
	*fanotify.Guard
	books   *books
	subject *Subject
	set     atomic.Pointer[guarded]
	canary  bpf.Rules
	// first holds the process that first made each refused operation, which is slow to read too.
	first *lru.Cache[refusal, *finding.Process]
	// threads serves a thread that is refused one new file after another.
	threads *lru.Cache[fanotify.Thread, described]
	stop    func()
}

// guarded is the rules that a guard goes by.
type guarded struct {
	*ruleset
	rules bpf.Rules
}

type described struct {
	process *finding.Process
	at      time.Time
}

type refusal struct {
	stream bpf.Stream
	target string
}

func unenforceable(why string) coverage.Cause {
	return coverage.Cause{Reason: coverage.KernelUnsupported, Message: "EnforcementUnavailable: " + why}
}

// checkGuard starts a subject's guard if it needs one, proves it, and returns what keeps opens and
// execs from being refused.
func (e *Engine) checkGuard(ctx context.Context, s *Subject) (opens, execs error) {
	guardsOpens := s.expects(coverage.Open, coverage.Enforcement)
	if !guardsOpens && !s.expects(coverage.Exec, coverage.Enforcement) {
		return nil, nil
	}
	if s.opts.PrivateMounts == nil {
		cause := coverage.Cause{Reason: coverage.KernelUnsupported, Message: "the tracepoint backend sees opens and execs, but cannot refuse them in a container or on a host"}
		return cause, cause
	}
	if s.guard == nil {
		if err := e.startGuard(ctx, s, guardsOpens); err != nil {
			cause := unenforceable("the tracepoint backend refuses through fanotify, which is not available: " + err.Error())
			return cause, cause
		}
	}

	ctx, cancel := context.WithTimeout(ctx, guardProbeTimeout)
	defer cancel()
	if _, err := perform(ctx, e.canary, refusalChecks()); err != nil {
		cause := coverage.Cause{Reason: coverage.CanaryMissed, Message: "fanotify: " + err.Error()}
		return cause, cause
	}
	return s.guard.blindSpot(func(p policy.Policy) []policy.Path { return p.Open.Deny }),
		s.guard.blindSpot(func(p policy.Policy) []policy.Path { return p.Exec.Deny })
}

func (e *Engine) startGuard(ctx context.Context, s *Subject, opens bool) error {
	thread, err := s.opts.PrivateMounts()
	if err != nil {
		return err
	}
	g := &guard{books: e.books, subject: s}
	if err := g.follow(s.rules); err != nil {
		return err
	}
	if g.canary, err = compile(canaryPolicies()); err != nil {
		return err
	}
	if g.first, err = lru.New[refusal, *finding.Process](rememberedTargets); err != nil {
		return err
	}
	if g.threads, err = lru.New[fanotify.Thread, described](rememberedThreads); err != nil {
		return err
	}
	g.Guard, err = fanotify.New(fanotify.Options{Thread: thread, Opens: opens, Canary: e.canary.Files(), Refuse: g.refuse, Lost: g.lost})
	if err != nil {
		return err
	}

	// The guard outlives the audit that starts it.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		g.Run(ctx)
	}()
	g.stop = func() {
		cancel()
		<-done
		g.Close()
	}
	s.guard = g
	if err := e.hold(); err != nil {
		s.dropGuard()
		return err
	}
	return nil
}

// follow has the guard, if there is one, go by a set of rules from now on.
func (g *guard) follow(set *ruleset) error {
	if g == nil {
		return nil
	}
	rules, err := set.guarded()
	if err == nil {
		g.set.Store(&guarded{set, *rules})
	}
	return err
}

func (s *Subject) dropGuard() {
	if s.guard != nil {
		s.guard.stop()
		s.guard = nil
	}
}

// blindSpot returns an error for the first explicit deny that fanotify cannot carry out.
func (g *guard) blindSpot(denied func(policy.Policy) []policy.Path) error {
	for _, p := range g.set.Load().Policies {
		for _, value := range denied(p) {
			if !p.Enforces() || value.Form != policy.Exact && value.Form != policy.Below {
				continue
			}
			if why := g.Blind(value.Text, value.Form == policy.Below); why != "" {
				return unenforceable(fmt.Sprintf("policy %s denies %s, which %s: the tracepoint backend cannot refuse that",
					p.Name, text.Safe(value.String()), why))
			}
		}
	}
	return nil
}

func (g *guard) lost(err error) {
	for _, behavior := range []coverage.Behavior{coverage.Open, coverage.Exec} {
		g.books.record(g.subject.key(behavior, coverage.Observation), coverage.CauseOf(err, coverage.EventsDropped))
	}
}

func (g *guard) refuse(request fanotify.Request) bool {
	set := g.set.Load()
	rules := &set.rules
	if request.Canary {
		rules = &g.canary
	}
	stream, table, name := bpf.StreamOpen, rules.Open, ""
	if request.Exec {
		stream, table, name = bpf.StreamExec, rules.Exec, g.invokedName(set, request)
		g.threads.Purge() // an exec can change the id of its thread
	}
	file := policy.Canonical(request.Path, 0)
	violated := lookUp(table, file, name)
	if violated.And(table.Enforcing) == (bpf.Mask{}) {
		return false
	}
	if !request.Canary {
		target := set.programName(file, name)
		if table.Apart != bpf.ApartNever { // a filter has to see the very process
			g.first.Purge()
		}
		g.books.judged(g.subject, set.ruleset, stream, target, violated, g.process(request, refusal{stream, target}))
	}
	return true
}

// invokedName is slow to read, and so is empty if no rule needs it.
func (g *guard) invokedName(set *guarded, request fanotify.Request) string {
	if len(set.Links) == 0 || request.Canary {
		return ""
	}
	name, err := request.InvokedName()
	if err != nil {
		g.books.record(g.subject.key(coverage.Exec, coverage.Enforcement),
			coverage.CauseOf(fmt.Errorf("read the name that a program was invoked by: %w", err), coverage.UnobservedRoute))
	}
	return path.Base(strings.TrimPrefix(name, "-"))
}

func (g *guard) process(request fanotify.Request, key refusal) *finding.Process {
	if process, ok := g.first.Get(key); ok {
		return process
	}
	known, _ := g.threads.Get(request.Thread)
	process := known.process
	switch {
	case request.Exec:
		process = request.Thread.Process()
		process.Path = key.target
		process.Args, process.ArgsCut, _ = request.Thread.ExecArgs() // ArgsCut tells of a failure
	case time.Since(known.at) > threadMemory:
		process = request.Thread.Process()
		g.threads.Add(request.Thread, described{process, time.Now()})
	}
	g.first.Add(key, process)
	return process
}
