package finding

import (
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy"
)

// Event returns the operation as expressions see it, but for what its verdicts tell.
func (v Violation) Event(pod *policy.Pod) policy.Event {
	p := v.Process
	e := policy.Event{
		Behavior: v.Behavior, Time: v.Time, Count: v.Count, Pod: pod, Path: v.Target,
		Peer: v.Flow.Peer, Domain: v.Flow.Domain, Protocol: v.Flow.Protocol, ALPN: v.Flow.ALPN,
		Flags: v.Flags.Names(), Origin: v.Origin.String(), Command: v.Command, LinkKind: string(v.Link.Kind), LinkSource: v.Link.Source,
		PID: p.PID, UID: p.UID, Comm: p.Comm, Program: p.Path,
	}
	if v.Behavior == coverage.DNS {
		e.Domain = v.Target
	}
	if len(p.Args) > 0 {
		if e.Invoked = policy.Invoked(v.Target, p.Args); !p.ArgsCut {
			e.Argv = p.Args
		}
	}
	for _, parent := range p.Parents {
		e.Parents = append(e.Parents, parent.Comm)
	}
	return e
}
