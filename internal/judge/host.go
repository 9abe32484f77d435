package judge

import (
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
)

// HostVerdict is the judgement of a host that some rule or sensor selects.
type HostVerdict struct {
	// Rules has the sensors last.
	Rules []*Policy
	// Observed holds the behaviors that its rules expect to be. It is sorted.
	Observed []coverage.Behavior
	Faults
	// Cause is the worst of its troubles.
	Cause *Cause
	// Selected is the earliest that anything can have been expected of it.
	Selected time.Time
	// Generation and Baseline are empty unless a fresh report gives them.
	Generation, Baseline string
}

// judgeHost needs the shares to know their blankets.
func (n *nodeJudge) judgeHost() {
	var shares []*share
	host := &HostVerdict{}
	for i := range n.shares {
		if s := &n.shares[i]; s.policy.hosts && !s.apart {
			shares, host.Rules = append(shares, s), append(host.Rules, s.policy)
			for _, need := range s.needs() {
				host.Selected = instant.First(host.Selected, instant.Latest(s.policy.Created, n.Evidence.Node.CreationTimestamp.Time))
				host.Observed, _ = need.addTo(host.Observed, nil)
			}
		}
	}
	if shares == nil {
		return
	}
	n.Host = host
	if before := n.hostBefore(); before != nil {
		host.Selected = before.Selected
	} else if n.previous != nil {
		host.Selected = n.now
	}
	if n.Silence == nil && n.Evidence.Report.Host != nil {
		host.Generation, host.Baseline = n.Evidence.Report.Host.Generation, n.Evidence.Report.Host.Baseline
	}
	for _, s := range shares {
		for _, need := range s.needs() {
			if cause := n.hostFault(s, need); cause != nil {
				host.blame(need, cause)
				host.Cause = worst(host.Cause, cause)
				s.unobserved = blame{Cause: worst(s.unobserved.Cause, cause), node: n.Name}
			}
		}
	}
}

// hostBefore returns the previous verdict on the host, if anything was expected of it then.
func (n *nodeJudge) hostBefore() *HostVerdict {
	if n.previous == nil || n.previous.Host == nil || len(n.previous.Host.Observed) == 0 {
		return nil
	}
	return n.previous.Host
}

// hostFault returns why one need of a rule is not met. Unlike a container, a host has no grace:
// it is there before any rule is.
func (n *nodeJudge) hostFault(s *share, need need) *Cause {
	if n.Silence != nil {
		return n.Silence
	}
	listed := n.Evidence.Report.Host
	if listed == nil && s.policy.Sensor && s.blanket != nil {
		return s.blanket
	}
	if listed == nil {
		return n.inferOfHost(need, coverage.HostUnwatched, "the agent does not monitor its host")
	}
	cause := worstGap(n.index.hostGaps, need)
	if cause == nil {
		cause = n.index.sourceFault(need)
	}
	if cause = s.over(cause); cause != nil || need == evaluation() {
		return cause
	}
	if (s.policy.Sensor || slices.Contains(listed.Rules, s.policy.Name)) && slices.Contains(listed.Observed, need.behavior) {
		return nil
	}
	return n.inferOfHost(need, coverage.ReportStale, "the agent's report does not account for the host")
}

// inferOfHost dates a cause from the verdict that first had it.
func (n *nodeJudge) inferOfHost(need need, reason coverage.Reason, message string) *Cause {
	since := n.now
	if before := n.hostBefore(); before != nil {
		if cause := before.Fault(need.behavior, need.kind); cause != nil && cause.Reason == reason && n.previous.Silence == nil {
			since = cause.Since
		}
	} else if n.previous == nil {
		since = instant.First(instant.Latest(n.Host.Selected, n.Evidence.Report.Agent.Started.Time), n.now)
	}
	return infer(reason, since, "%s", message)
}

// doubtHost lists the host's silence, or else the faults that were inferred and have outlasted the grace.
func (n *nodeJudge) doubtHost() {
	switch host := n.Host; {
	case host == nil || len(host.Observed) == 0:
	case n.Silence != nil:
		n.Doubts = append(n.Doubts, Doubt{Cause: n.Silence, Start: instant.Latest(n.Silence.Since, host.Selected), Host: true, Unobserved: host.Observed})
	default:
		n.doubtFaults(Doubt{Host: true}, host.Faults, host.Selected, time.Time{})
	}
}
