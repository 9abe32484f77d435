package engine

import (
	"slices"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/supervisor"
)

// OptionalBehaviors returns those whose sources run only while they are wanted.
func OptionalBehaviors() []coverage.Behavior {
	return []coverage.Behavior{coverage.Syscall, coverage.Capability, coverage.Ingress, coverage.Link, coverage.Flow}
}

func isOptional(source coverage.Source) bool {
	return slices.ContainsFunc(OptionalBehaviors(), func(b coverage.Behavior) bool { return b.Source() == source })
}

// optionalSources rest on openexec-observe where they need to know a subject's root, or its runtime from its workload.
func (e *Engine) optionalSources() []supervisor.Source {
	sources := []supervisor.Source{
		e.source(coverage.SyscallTrace, coverage.OpenExecObserve, []string{string(bpf.Tracepoint)}),
		e.source(coverage.CapabilityTrace, coverage.OpenExecObserve, []string{string(bpf.Fexit), string(bpf.Tracepoint)}),
		e.source(coverage.IngressObserve, "", []string{string(bpf.Cgroup)}),
		e.source(coverage.LinkTrace, coverage.OpenExecObserve, []string{string(bpf.Tracepoint)}),
		e.source(coverage.NetworkFlows, "", []string{string(bpf.Cgroup)}),
	}
	for i := range sources {
		sources[i].Optional = true
	}
	return sources
}

// Want keeps up the optional sources of some behaviors, whether or not a subject needs them yet, so that
// the next one is covered from its start. It replaces the last call, and does not wait: Round does.
func (e *Engine) Want(behaviors []coverage.Behavior) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.wanted = slices.Clone(behaviors)
	e.demand(false)
}

// demand asks for the optional sources that are needed, and if it may, lets go of the others.
func (e *Engine) demand(mayRelease bool) {
	for _, behavior := range OptionalBehaviors() {
		needed := slices.Contains(e.wanted, behavior) || slices.ContainsFunc(e.subjects, func(s *Subject) bool {
			return s.expects(behavior, coverage.Observation) ||
				s.inForce != nil && slices.Contains(s.inForce.keys, s.key(behavior, coverage.Observation))
		})
		if needed || mayRelease {
			e.supervisor.Want(behavior.Source(), needed)
		}
	}
}
