package judge

import (
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
)

// Doubt is an open gap that no agent reports.
type Doubt struct {
	*Cause
	// Start is the cause's, or when the subject was first exposed to it.
	Start time.Time
	// Subject is empty for the node itself. Silence names whole pods, and other doubts a container.
	Subject v1alpha1.ContainerRef
	// Host is set if the subject is the node's host.
	Host                   bool
	Unobserved, Unenforced []coverage.Behavior
	// Armed is set if the silent agent's last report had in force all that should be enforced now.
	Armed bool
}

// doubt lists what the history would otherwise lack.
func (n *nodeJudge) doubt() {
	n.doubtHost()
	if n.Silence != nil {
		n.doubtSilence()
		return
	}
	for _, pod := range n.NodeVerdict.Pods {
		for i := range pod.Containers {
			c := &pod.Containers[i]
			subject := Doubt{Subject: v1alpha1.ContainerRef{Namespace: pod.Namespace, Pod: pod.Name, Container: c.Name}}
			n.doubtFaults(subject, c.Faults, instant.Latest(pod.Selected, c.Earliest), c.Started)
		}
	}
}

func (n *nodeJudge) doubtSilence() {
	var firstPolicy time.Time
	expects := false
	for _, policy := range n.policies {
		if len(policy.needs) > 0 && (!policy.hosts || policy.matchesHost(n.Evidence.Node.Labels)) {
			expects, firstPolicy = true, instant.First(firstPolicy, policy.Created)
		}
	}
	if expects && n.Expected {
		n.Doubts = append(n.Doubts, Doubt{Cause: n.Silence, Start: instant.Latest(n.Silence.Since, firstPolicy)})
	}
	for _, pod := range n.NodeVerdict.Pods {
		if len(pod.Observed) > 0 && pod.Active() {
			n.Doubts = append(n.Doubts, Doubt{
				Cause: n.Silence, Start: instant.Latest(n.Silence.Since, pod.Selected, pod.Started),
				Subject:    v1alpha1.ContainerRef{Namespace: pod.Namespace, Pod: pod.Name},
				Unobserved: pod.Observed, Unenforced: pod.Enforced, Armed: n.armed(pod),
			})
		}
	}
}

func (n *nodeJudge) armed(pod *PodVerdict) bool {
	for _, policy := range pod.Policies {
		if !policy.enforces() {
			continue
		}
		if !policy.appliedBy(n.Evidence.Report) {
			return false
		}
		for _, c := range pod.Containers {
			l := n.index.find(pod.Pod, *c.Container)
			lacks := func(need need) bool { return need.kind == coverage.Enforcement && !l.covers(need) }
			if c.Running && (!l.selectedBy(policy) || slices.ContainsFunc(policy.needs, lacks)) {
				return false
			}
		}
	}
	return true
}

// doubtFaults lists those of a subject that were inferred, once they have outlasted the grace. It
// takes the earliest that the subject can have been exposed, and when it is known to have started.
func (n *nodeJudge) doubtFaults(subject Doubt, faults Faults, exposed, started time.Time) {
	first := len(n.Doubts)
	for _, fault := range faults {
		start := instant.Latest(fault.Since, exposed)
		known := instant.Latest(start, started)
		if known.After(n.now.Add(Grace)) {
			start, known = n.now.Add(-Grace), time.Time{} // a clock that far ahead would make the grace endless
		}
		if !fault.inferred || n.within(known, Grace) {
			continue
		}
		i := slices.IndexFunc(n.Doubts[first:], func(d Doubt) bool { return d.Reason == fault.Reason })
		if i < 0 {
			i = len(n.Doubts) - first
			subject.Cause = fault.Cause
			n.Doubts = append(n.Doubts, subject)
		}
		d := &n.Doubts[first+i]
		d.Start = instant.First(d.Start, start)
		d.Unobserved, d.Unenforced = need{fault.Behavior, fault.Kind}.addTo(d.Unobserved, d.Unenforced)
	}
}
