package judge

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/text"
)

// hearing is what is remembered of a node's Lease from one verdict to the next.
type hearing struct {
	// renewed is the last renewal, and vouched the last that the report had caught up with.
	renewed, vouched time.Time
	// awaited is a revision that the Lease has named since behind, and that no report has reached.
	awaited heartbeat.Revision
	behind  time.Time
}

func revisionOf(report *v1alpha1.NodeReport) heartbeat.Revision {
	if report == nil {
		return heartbeat.Revision{}
	}
	return heartbeat.Revision{Run: report.Agent.Run, Number: report.Revision}
}

// Extend takes in a renewal that changes nothing else, which spares judging the node again. It
// reports whether this was one.
func (v *NodeVerdict) Extend(lease Lease) bool {
	if v.Silence != nil || !v.behind.IsZero() || lease.Stopped || lease.Unproven || !revisionOf(v.Report).Includes(lease.Revision) {
		return false
	}
	v.renewed, v.vouched = lease.Renewed, lease.Renewed
	return true
}

// Heard returns when the node's Lease last vouched for its report, as far as is known. It is zero if there is no report.
func (v *NodeVerdict) Heard() time.Time {
	switch {
	case v.Report == nil:
		return time.Time{}
	case v.Silence != nil:
		return v.Silence.Since
	default:
		return v.vouched
	}
}

// hear decides whether the node should have an agent, and whether its report can be relied on.
func (n *nodeJudge) hear() {
	agent := n.agent()
	absence := "there is no DaemonSet of agents in namespace " + n.home
	if n.daemonSet != nil {
		obstacle := n.placement.Obstacle(n.Evidence.Node, agent != nil && agent.Scheduled)
		n.Expected, absence = obstacle == "", "DaemonSet "+n.daemonSet.Name+" has no pod for the node"
		if !n.Expected {
			absence = "DaemonSet " + n.daemonSet.Name + " does not reach the node: " + obstacle
		}
	}
	caughtUp := n.follow()
	silent := func(reason coverage.Reason, format string, args ...any) {
		n.Silence = infer(reason, n.silentSince(), format, args...)
	}
	switch lease := n.Lease; {
	case agent == nil || !n.Expected:
		silent(coverage.AgentMissing, "%s", absence)
	case agentPending(agent) && agent.Waiting != "":
		silent(coverage.AgentMissing, "agent pod %s is Pending: %s", agent.Name, text.Safe(agent.Waiting))
	case agentPending(agent):
		silent(coverage.AgentMissing, "agent pod %s is Pending", agent.Name)
	case lease.Stopped:
		silent(coverage.AgentDown, "the agent has shut down")
	case !agentRuns(agent):
		silent(coverage.AgentDown, "the agent of pod %s is not running", agent.Name)
	case lease.Renewed.IsZero():
		silent(coverage.ReportStale, "agent pod %s has no Lease yet", agent.Name)
	case n.restarted(agent):
		silent(coverage.AgentDown, "the agent has restarted, and has not reported yet")
	case lease.Unproven:
		silent(coverage.ReportStale, "the controller has just started, and has not yet seen the agent renew its Lease")
		n.Undecided = true
	case !Fresh(lease.Renewed, n.now):
		silent(coverage.ReportStale, "the agent has not renewed its Lease for %v or more", heartbeat.StaleAfter)
	case n.Evidence.Report == nil:
		silent(coverage.ReportStale, "the agent renews its Lease, but has written no report")
	case !caughtUp:
		silent(coverage.ReportStale, "the agent renews its Lease, but its report has fallen behind")
	}
}

// agent returns the DaemonSet's pod for the node. During a rollout that is the one furthest along.
func (n *nodeJudge) agent() *Pod {
	progress := func(p *Pod) int {
		switch {
		case p == nil:
			return 0
		case p.Finished():
			return 1
		case !agentRuns(p):
			return 2
		default:
			return 3
		}
	}
	var found *Pod
	for _, pod := range n.Evidence.Pods {
		if !n.isAgent(pod) {
			continue
		}
		if lead := progress(pod) - progress(found); lead > 0 || lead == 0 && pod.Name < found.Name {
			found = pod
		}
	}
	return found
}

func (s *Scope) isAgent(pod *Pod) bool {
	return s.daemonSet != nil && pod.DaemonSet == s.daemonSet.Name && pod.Namespace == s.home
}

func (n *nodeJudge) countOrphans() int32 {
	gone := map[string]bool{}
	for _, pod := range n.Evidence.Pods {
		if n.isAgent(pod) && pod.Node != "" {
			gone[pod.Node] = true
		}
	}
	return int32(len(gone))
}

// agentContainer returns the one of that name or else the first, and not a scanner beside it.
func agentContainer(pod *Pod) (found Container) {
	for _, c := range pod.Containers {
		if c.Role == App && (found.Name == "" || c.Name == heartbeat.AgentComponent) {
			found = c
		}
	}
	return found
}

// agentPending is false once the agent has started: a scanner that has no image keeps its pod Pending.
func agentPending(pod *Pod) bool {
	return pod.Phase == corev1.PodPending && agentContainer(pod).Started.IsZero()
}

// agentRuns is false only if the pod's status says so. Whether it works is for its Lease to say.
func agentRuns(pod *Pod) bool {
	c := agentContainer(pod)
	return !pod.Finished() && !agentPending(pod) && (c.Running || c.Finished.IsZero())
}

// restarted reports whether the Lease and the report are the work of an earlier container. The Lease
// can still be fresh, but its holder is dead.
func (n *nodeJudge) restarted(agent *Pod) bool {
	c, report := agentContainer(agent), n.Evidence.Report
	return c.Running && report != nil && n.Lease.Stamped.Before(c.Started) && report.Agent.Started.Time.Before(c.Started)
}

// follow compares the report with the Lease. The two come through separate watches, so a report
// that could be relied on until now has a moment to catch up.
func (n *nodeJudge) follow() (caughtUp bool) {
	var before hearing
	if n.previous != nil {
		before = n.previous.hearing
	}
	revision := revisionOf(n.Evidence.Report)
	n.renewed, n.vouched = n.Lease.Renewed, before.vouched
	if revision.Includes(n.Lease.Revision) {
		n.vouched = n.Lease.Renewed
		return true
	}
	// The report of a quiet node may have last changed long ago, which says nothing of when it fell behind.
	if n.vouched.IsZero() && n.Lease.Revision.Includes(revision) {
		n.vouched = n.Lease.Renewed.Add(-max(n.Lease.Behind, 0))
	}
	if n.previous == nil || n.previous.Silence != nil {
		return false
	}
	n.awaited, n.behind = before.awaited, before.behind
	if n.behind.IsZero() || revision.Includes(n.awaited) {
		n.awaited, n.behind = n.Lease.Revision, n.now
	}
	return n.within(n.behind, Moment)
}

// silentSince dates silence from the last good renewal. If that is not known, it errs early.
func (n *nodeJudge) silentSince() time.Time {
	created := n.Evidence.Node.CreationTimestamp.Time // a Lease may be left from an earlier node of this name
	switch {
	case n.previous != nil && n.previous.Silence != nil:
		return n.previous.Silence.Since
	case !n.vouched.IsZero():
		return instant.First(instant.Latest(n.vouched, created), n.now)
	case n.Evidence.Report != nil:
		return instant.First(instant.Latest(n.Evidence.Report.Changed.Time, created), n.now)
	case n.daemonSet != nil && n.Expected:
		return instant.Latest(created, n.daemonSet.CreationTimestamp.Time)
	default:
		return created
	}
}
