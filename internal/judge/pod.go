package judge

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/selection"
)

// Standing is where a pod or a container is counted.
type Standing uint8

// The standings.
const (
	Unknown  Standing = iota // running, or on a node with no agent, and without fresh evidence
	Covered                  // proved for every behavior that is expected
	Failing                  // Blind or Degraded for one
	Pending                  // not running, or within the grace
	Finished                 // will not run again
	Excluded                 // Sightline's own
	standings
)

func (s Standing) String() string {
	return [standings]string{"Unknown", "Covered", "Failing", "Pending", "Finished", "Excluded"}[s]
}

// PodVerdict is the judgement of a pod that some policy matches.
type PodVerdict struct {
	*Pod
	Standing Standing
	// Cause is the worst of its troubles.
	Cause *Cause
	// Policies has the rules after the policies, and then the sensors.
	Policies []*Policy
	// Observed and Enforced are the behaviors that its policies expect to be. They are sorted.
	Observed, Enforced []coverage.Behavior
	// Selected is the earliest that anything can have been expected of it. RuledSince leaves out the sensors.
	Selected, RuledSince time.Time
	Containers           []ContainerVerdict
}

// ContainerVerdict is the judgement of a container's latest instance.
type ContainerVerdict struct {
	*Container
	Standing Standing
	Faults
	// Baseline names the one that it learns or is judged by, if a fresh report does.
	Baseline string

	// unlisted is set while the container runs and the report neither lists it nor says why.
	unlisted *absence
}

// Fault is one expectation that is not met.
type Fault struct {
	Behavior coverage.Behavior
	Kind     coverage.Kind
	*Cause
}

// Faults holds what is expected of a subject and not covered.
type Faults []Fault

// Fault returns why an expectation is not met. If it returns nil, that is Covered unless the
// subject's standing says that it was not judged.
func (faults *Faults) Fault(behavior coverage.Behavior, kind coverage.Kind) *Cause {
	for _, f := range *faults {
		if f.Behavior == behavior && f.Kind == kind {
			return f.Cause
		}
	}
	return nil
}

func (faults *Faults) blame(n need, cause *Cause) {
	for i := range *faults {
		if f := &(*faults)[i]; f.Behavior == n.behavior && f.Kind == n.kind {
			f.Cause = worst(f.Cause, cause)
			return
		}
	}
	*faults = append(*faults, Fault{n.behavior, n.kind, cause})
}

// tally adds up the parts of a pod or a container.
type tally struct {
	cause            *Cause
	covered, waiting bool
}

func (t *tally) add(other tally) {
	t.cause, t.covered, t.waiting = worst(t.cause, other.cause), t.covered || other.covered, t.waiting || other.waiting
}

func (t *tally) standing() Standing {
	switch {
	case t.cause.Definite():
		return Failing
	case t.cause != nil:
		return Unknown
	case t.covered && !t.waiting:
		return Covered
	default:
		return Pending
	}
}

func (n *nodeJudge) judgePod(pod *Pod) {
	v, shares := n.match(pod)
	if v == nil {
		n.unmatched = append(n.unmatched, pod)
		return
	}
	n.NodeVerdict.Pods = append(n.NodeVerdict.Pods, v)
	switch {
	case selection.Excluded(n.home, pod.Namespace, pod.Labels):
		v.Standing, v.Observed, v.Enforced = Excluded, nil, nil
	case pod.Finished():
		v.Standing = Finished
	case n.Evidence.Node == nil || !pod.Scheduled:
		v.Standing = Pending
	default:
		n.judgeContainers(v, shares)
		return
	}
	for i := range v.Containers {
		v.Containers[i].Standing = v.Standing
	}
	for _, s := range shares {
		s.pods[v.Standing]++
	}
}

// match works out what is expected of a pod, before any evidence is looked at.
func (n *nodeJudge) match(pod *Pod) (*PodVerdict, []*share) {
	namespace, known := n.namespaces[pod.Namespace]
	if !known {
		namespace = labels.Set{corev1.LabelMetadataName: pod.Namespace}
	}
	var shares []*share
	for i := range n.shares {
		if !n.shares[i].apart && n.shares[i].policy.matches(pod.Labels, namespace) {
			shares = append(shares, &n.shares[i])
		}
	}
	if shares == nil {
		return nil, nil
	}
	v := &PodVerdict{Pod: pod, Policies: make([]*Policy, len(shares)), Containers: make([]ContainerVerdict, len(pod.Containers))}
	for i, s := range shares {
		v.Policies[i] = s.policy
		for _, need := range s.needs() {
			if v.Selected = instant.First(v.Selected, s.policy.Created); !s.policy.Sensor {
				v.RuledSince = instant.First(v.RuledSince, s.policy.Created)
			}
			v.Observed, v.Enforced = need.addTo(v.Observed, v.Enforced)
		}
	}
	if all := n.NodeVerdict.Pods; len(all) > 0 {
		last := all[len(all)-1]
		v.Policies, v.Observed, v.Enforced = reuse(last.Policies, v.Policies), reuse(last.Observed, v.Observed), reuse(last.Enforced, v.Enforced)
	}
	before, seen := n.earlier[pod.UID]
	if seen {
		v.Selected, v.RuledSince = n.now, n.now
	}
	if before != nil && len(before.Observed) > 0 {
		v.Selected = before.Selected
	}
	if before != nil && before.Ruled() {
		v.RuledSince = before.RuledSince
	}
	for i := range v.Containers {
		v.Containers[i].Container = &pod.Containers[i]
	}
	return v, shares
}

// reuse returns a known list in the place of an equal one. Most on a node are, and none is changed afterwards.
func reuse[List ~[]Item, Item comparable](known, list List) List {
	if len(list) > 0 && slices.Equal(known, list) {
		return known
	}
	return list
}

func (n need) addTo(observation, enforcement []coverage.Behavior) (_, _ []coverage.Behavior) {
	list := &observation
	if n.kind == coverage.Enforcement {
		list = &enforcement
	}
	if i, found := slices.BinarySearch(*list, n.behavior); !found {
		*list = slices.Insert(*list, i, n.behavior)
	}
	return observation, enforcement
}

func (n *nodeJudge) judgeContainers(v *PodVerdict, shares []*share) {
	var whole tally
	byPolicy := make([]tally, len(shares))
	for i := range v.Containers {
		c := n.newContainerJudge(v, &v.Containers[i])
		var own tally
		for j, s := range shares {
			t := c.judge(s)
			own.add(t)
			byPolicy[j].add(t)
		}
		c.Standing, c.Faults = own.standing(), reuse(n.lastFaults, c.Faults)
		n.lastFaults = c.Faults
		if over := !c.Finished.IsZero() && (c.Role == Init || c.Role == Ephemeral); over && c.Standing == Pending {
			c.Standing = Finished
		}
		whole.add(own)
	}
	v.Standing, v.Cause = whole.standing(), whole.cause
	for j, s := range shares {
		s.pods[byPolicy[j].standing()]++
		if cause := byPolicy[j].cause; cause != nil {
			s.unhealthy = keepWorst(s.unhealthy, blame{cause, n.Name, v.Pod}, maxUnhealthyPods)
		}
	}
}
