package judge

import (
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
)

// absence is that of a running container from a report that should have it.
type absence struct {
	cause *Cause
	// noticed is when its grace began. It is zero if it has none.
	noticed time.Time
}

// containerJudge makes one [ContainerVerdict].
type containerJudge struct {
	*ContainerVerdict
	node *nodeJudge
	pod  *PodVerdict
	// listing and reported are empty on a silent node.
	listing  listing
	reported Faults
}

func (n *nodeJudge) newContainerJudge(pod *PodVerdict, v *ContainerVerdict) *containerJudge {
	c := &containerJudge{ContainerVerdict: v, node: n, pod: pod}
	if n.Silence != nil {
		return c
	}
	c.listing = n.index.find(pod.Pod, *v.Container)
	v.Baseline = c.listing.baseline()
	ask := func(kind coverage.Kind, behaviors []coverage.Behavior) {
		for _, behavior := range behaviors {
			if cause := n.index.fault(pod.Pod, *v.Container, c.listing, need{behavior, kind}); cause != nil {
				c.reported.blame(need{behavior, kind}, cause)
			}
		}
	}
	ask(coverage.Observation, pod.Observed)
	ask(coverage.Enforcement, pod.Enforced)
	return c
}

// judge returns how the container stands with one policy, and notes its faults.
func (c *containerJudge) judge(s *share) tally {
	var t tally
	// Where no agent will come, waiting for the container to start would change nothing.
	exposed := c.Running || !c.node.Expected && c.Finished.IsZero()
	if exposed {
		t.cause, t.covered = s.blanket, s.blanket == nil
	}
	selected := c.listing.selectedBy(s.policy)
	for _, need := range s.needs() {
		cause := c.reported.Fault(need.behavior, need.kind)
		if exposed {
			cause = s.over(cause)
		}
		if cause == nil && exposed && need != evaluation() && (!selected || !c.listing.covers(need)) {
			cause = c.missing(s.policy)
			t.waiting = true
		}
		if cause == nil {
			continue
		}
		t.cause = worst(t.cause, cause)
		c.blame(need, cause)
		slot := &s.unobserved
		if need.kind == coverage.Enforcement {
			slot = &s.unenforced
		}
		if cause.rank() > slot.rank() {
			*slot = blame{cause, c.node.Name, c.pod.Pod}
		}
	}
	return t
}

// missing returns the cause for a running container that the report does not account for, or nil
// while news of it may still be on its way.
func (c *containerJudge) missing(policy *Policy) *Cause {
	n := c.node
	if c.unlisted == nil {
		c.unlisted = c.absence()
	}
	switch before := n.earlierShare(policy); {
	case c.listing.exited != nil:
		if n.within(c.unlisted.noticed, exitGrace) {
			return nil
		}
	case n.previous != nil && (before == nil || before.blanket != nil || before.policy.Generation != policy.Generation):
		// The report that first has a policy must have its pods too, or the policy would be Ready on nothing.
		c.unlisted.noticed = time.Time{}
	case n.within(c.unlisted.noticed, Grace):
		return nil
	}
	return c.unlisted.cause
}

func (c *containerJudge) absence() *absence {
	n := c.node
	since, noticed := instant.Latest(c.Earliest, c.pod.Selected), n.now
	exited := c.listing.exited != nil
	if n.previous == nil {
		// The plugin never has an earlier verdict, so a grace that began now would have no end.
		if noticed = c.Started; exited {
			noticed = c.listing.exited.Time
		}
		if !noticed.Before(n.now.Add(Grace)) {
			noticed = time.Time{} // nor would one by a clock that far ahead
		}
	}
	if before := c.before(); before != nil && before.unlisted != nil {
		return before.unlisted.again(exited, n.now)
	} else if before != nil {
		since = n.now
		if before.Standing != Covered && !before.onlySensorsFail() && !exited {
			noticed = time.Time{}
		}
	}
	return &absence{
		noticed: noticed,
		cause:   infer(coverage.ReportStale, instant.First(since, n.now), "the container runs, but the agent's report does not account for it"),
	}
}

// again returns a copy for the next verdict.
func (a *absence) again(exited bool, now time.Time) *absence {
	next := *a
	if exited && next.noticed.IsZero() {
		next.noticed = now
	}
	return &next
}

// before returns the previous verdict on this instance, if it was running then and had to be covered.
func (c *containerJudge) before() *ContainerVerdict {
	if pod := c.node.earlier[c.pod.UID]; pod != nil && len(pod.Observed) > 0 {
		for i := range pod.Containers {
			if before := &pod.Containers[i]; before.Name == c.Name && before.ID == c.ID && before.Running {
				return before
			}
		}
	}
	return nil
}
