package judge

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
)

// Evidence is all that is known of one node.
type Evidence struct {
	// Node is nil for pods that have no node, or one that no longer exists. Those are pending.
	Node *corev1.Node
	// Pods holds all that are on the node or meant for it, selected or not.
	Pods   []*Pod
	Report *v1alpha1.NodeReport
	Lease  Lease
}

// NodeVerdict is the judgement of one node. It changes only through [NodeVerdict.Extend].
type NodeVerdict struct {
	Name string
	// Expected is set if the agents' DaemonSet should run there.
	Expected bool
	// Silence is why the node's report cannot be relied on.
	Silence *Cause
	// Undecided is set if the silence is only that of a Lease that is [Lease.Unproven].
	Undecided bool
	// Cause is the worst trouble on the node that concerns any policy, or else its silence.
	Cause *Cause
	// Report is the last one, fresh or not. It is nil if there is none.
	Report *v1alpha1.NodeReport
	// Pods holds those that a policy matches, sorted by namespace and name.
	Pods []*PodVerdict
	// Host is nil unless a rule or a sensor selects the node's host.
	Host *HostVerdict
	// Doubts holds the gaps that are open on the node and that its agent does not report.
	Doubts []Doubt

	hearing
	// until is when a grace runs out, if any is running.
	until time.Time
	// shares is in the order of the scope's policies.
	shares []share
	// discovery is the node's own open gap, which concerns every policy.
	discovery *Cause
	// orphans counts the nodes that no longer exist, and still have an agent pod.
	orphans int32
	// unmatched holds the pods that no policy matches.
	unmatched []*Pod
}

// share is what one node contributes to one policy's status.
type share struct {
	policy *Policy
	// apart is set for a rule on hosts that does not select this one, and for a sensor where no agent should run.
	apart bool
	// blanket is why nothing on the node counts for the policy.
	blanket *Cause
	// source is why one that the policy depends on does not work.
	source *Cause
	// unusable is why a fetched list or a Service is not in force as it should be, or a rule has failed.
	unusable *Cause
	// unobserved and unenforced are the worst of the pods' faults.
	unobserved, unenforced blame
	// unhealthy holds the worst few pods.
	unhealthy []blame
	pods      [standings]int32
	warnings  []string
}

// evaluation is the need of a detection rule to be evaluated without an error.
func evaluation() need { return need{coverage.Rule, coverage.Observation} }

// needs returns what is looked at in each subject. A subject's rules share one behavior, whose
// gaps concern only those that the agent says have failed.
func (s *share) needs() []need {
	if s.policy.Rule && s.unusable != nil {
		return append(slices.Clip(s.policy.needs), evaluation())
	}
	return s.policy.needs
}

// blame is a cause, and where it was found.
type blame struct {
	*Cause
	node string
	pod  *Pod
}

// Due reports whether time alone may have changed the verdict.
func (v *NodeVerdict) Due(now time.Time) bool {
	return !v.until.IsZero() && !now.Before(v.until) || v.Silence == nil && v.Name != "" && !Fresh(v.renewed, now)
}

// nodeJudge makes one [NodeVerdict].
type nodeJudge struct {
	*Scope
	Evidence
	*NodeVerdict
	now time.Time
	// previous is nil at a first sight, when there is no telling how new anything is.
	previous *NodeVerdict
	// earlier holds the pods of the previous verdict, with nil for those that were not matched.
	earlier map[types.UID]*PodVerdict
	index   reportIndex
	// lastFaults are those of the container that was judged last.
	lastFaults Faults
}

// Node judges one node. Whoever watches the node passes the last verdict on it, which dates what
// has changed since. Otherwise previous is nil.
func (s *Scope) Node(e Evidence, previous *NodeVerdict, now time.Time) *NodeVerdict {
	v := &NodeVerdict{Report: e.Report, shares: make([]share, len(s.policies))}
	n := &nodeJudge{Scope: s, Evidence: e, NodeVerdict: v, now: now}
	if previous != nil && !previous.Undecided {
		n.remember(previous)
	}
	if e.Node != nil {
		v.Name = e.Node.Name
		n.index = newReportIndex(e.Report)
		n.hear()
		if v.Silence == nil {
			v.discovery = n.index.own
		}
	} else {
		v.orphans = n.countOrphans()
	}
	for i, policy := range s.policies {
		share := &v.shares[i]
		share.policy, share.apart = policy, policy.Sensor && !v.Expected || policy.hosts && (e.Node == nil || !policy.matchesHost(e.Node.Labels))
		if e.Node != nil && !share.apart {
			n.judgePolicy(share)
		}
	}
	n.judgeHost()
	for _, pod := range slices.SortedFunc(slices.Values(e.Pods), comparePods) {
		n.judgePod(pod)
	}
	v.Cause = worst(v.Silence, v.discovery)
	for i := range v.shares {
		v.Cause = worst(v.Cause, v.trouble(i).Cause)
	}
	n.doubt()
	return v
}

func comparePods(a, b *Pod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func (n *nodeJudge) remember(previous *NodeVerdict) {
	n.previous = previous
	n.earlier = make(map[types.UID]*PodVerdict, len(previous.Pods)+len(previous.unmatched))
	for _, pod := range previous.unmatched {
		n.earlier[pod.UID] = nil
	}
	for _, pod := range previous.Pods {
		n.earlier[pod.UID] = pod
	}
}

// earlierShare returns the policy's share in the previous verdict, whatever its generation was then.
func (n *nodeJudge) earlierShare(policy *Policy) *share {
	if n.previous != nil {
		for i := range n.previous.shares {
			if s := &n.previous.shares[i]; s.policy.UID == policy.UID {
				return s
			}
		}
	}
	return nil
}

// within reports whether a grace is still running, and if so makes the verdict due when it ends.
func (n *nodeJudge) within(start time.Time, grace time.Duration) bool {
	end := start.Add(grace)
	running := n.now.Before(end)
	if running {
		n.until = instant.First(n.until, end)
	}
	return running
}

func (n *nodeJudge) judgePolicy(s *share) {
	if s.blanket = n.Silence; s.blanket != nil {
		return
	}
	policy := s.policy
	if policy.Sensor {
		n.judgeSensor(s)
		return
	}
	if policy.hosts && len(policy.needs) > 0 && n.Evidence.Report.Host == nil {
		return // no source is loaded for it, which would be only a symptom
	}
	for _, need := range policy.needs {
		if need.kind == coverage.Observation {
			s.source = worst(s.source, n.index.sourceFault(need))
		}
	}
	if in := policy.InForce; in != nil && in.Names && slices.Contains(in.Behaviors, coverage.Network) {
		s.source = worst(s.source, n.index.sourceFault(need{coverage.DNS, coverage.Observation}))
	}
	since, name := n.blanketSince(policy), policy.Noun()+" "+policy.Name
	switch entry := policy.entry(n.Evidence.Report); {
	case entry == nil:
		s.blanket = infer(coverage.ReportStale, since, "the agent has not reported generation %d of %s", policy.Generation, name)
	case policy.appliedBy(n.Evidence.Report):
		if s.warnings = entry.Warnings; len(entry.Unusable) > 0 {
			s.unusable = reported(coverage.RuleError, time.Time{}, strings.Join(entry.Unusable, "; "))
		}
	case entry.InForce == 0 || policy.InForce == nil:
		s.blanket = infer(coverage.RuleError, since, "no generation of %s is known to be in force", name)
		s.blanket.State = coverage.Blind
	default:
		s.blanket = infer(coverage.RuleError, since, "generation %d of %s is in force here, not %d", entry.InForce, name, policy.InForce.Generation)
	}
}

// blanketSince is when the node's report, which can be relied on, began to lack a policy.
func (n *nodeJudge) blanketSince(policy *Policy) time.Time {
	if before := n.earlierShare(policy); before != nil && before.blanket != nil && n.previous.Silence == nil {
		return before.blanket.Since
	}
	if n.previous == nil && policy.Generation == 1 {
		return instant.First(policy.Created, n.now)
	}
	return n.now
}

// over returns the blanket or, if that is known to be worse, another cause. A report that lacks the policy
// lacks its source too, but only the blanket knows since when.
func (s *share) over(cause *Cause) *Cause {
	if cause.Definite() {
		return worst(cause, s.blanket)
	}
	return worst(s.blanket, cause)
}

// trouble returns the worst that the node has for a policy. Causes come before their symptoms.
func (v *NodeVerdict) trouble(policy int) blame {
	s := &v.shares[policy]
	if s.apart {
		return blame{}
	}
	if s.policy.hosts {
		// Discovery is of containers.
		return blame{Cause: worst(s.blanket, s.source, s.unobserved.Cause), node: v.Name}
	}
	found := blame{Cause: worst(s.blanket, s.source, v.discovery), node: v.Name}
	if len(s.unhealthy) > 0 && s.unhealthy[0].rank() > found.rank() {
		return s.unhealthy[0]
	}
	return found
}
