//go:build apiserver || soak

package scale

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
)

// subjectsPerGap is how many one CoverageGap takes.
const subjectsPerGap = 1000

func (c *cluster) ready(p *v1alpha1.RuntimePolicy) bool {
	return meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.ConditionReady) &&
		int(p.Status.Nodes.Healthy) == c.nodes && p.Status.Pods.Covered == p.Status.Pods.Selected
}

// start has a new controller meet a fleet that is already reporting.
func (c *cluster) start() cost {
	return c.measure("start", func() {
		c.startController()
		c.awaitPolicies("Ready", c.ready)
		c.await("the controller's heartbeat", func() error {
			return c.admin.Get(c.Context(), client.ObjectKey{Namespace: home, Name: heartbeat.Controller}, &coordinationv1.Lease{})
		})
		c.awaitOpenGaps(0, coverage.ReportStale)
	})
}

func (c *cluster) rest(length time.Duration) cost {
	spent := c.measure("rest", func() { time.Sleep(length) })
	if len(spent.writes) > 0 || spent.renewals == 0 {
		c.Errorf("at rest there were %d renewals and the writes %v, want renewals alone", spent.renewals, spent.writes)
	}
	// The election renews its Lease every 2 s.
	c.atMost("renewals at rest", spent.renewals, (c.nodes+6)*int(spent.wall/heartbeat.Interval+1)+2)
	return spent
}

// edit changes a policy that selects every pod.
func (c *cluster) edit() cost {
	spent := c.measure("edit", func() {
		edited := &v1alpha1.RuntimePolicy{ObjectMeta: metav1.ObjectMeta{Name: policyName(0)}}
		c.must(c.admin.Patch(c.Context(), edited,
			client.RawPatch(types.JSONPatchType, []byte(`[{"op": "add", "path": "/spec/behaviors/0/open/deny/values/-", "value": "/etc/gshadow"}]`))))
		c.awaitPolicies("Ready", func(p *v1alpha1.RuntimePolicy) bool {
			return c.ready(p) && (p.Name != edited.Name || p.Generation == edited.Generation)
		})
		c.awaitOpenGaps(0, coverage.ReportStale)
	})
	// It takes a report from each node, a few retries, and the policy's status at each pass.
	// A report that falls behind is a gap, which concerns every policy.
	reports, others := c.nodes+c.nodes/10+spent.late, 5+3*int(spent.wall.Seconds())
	if spent.writes["coveragegaps"] > 0 {
		others += 4*policies + 2*c.nodes
	}
	c.atMost("reports for an edit", spent.writes["nodecoverages"], reports)
	c.atMost("writes for an edit", spent.total(), reports+others)
	return spent
}

// fail takes a source from every node at once.
func (c *cluster) fail() cost {
	containers := c.nodes * podsPerNode * containersPerPod
	var objects int
	spent := c.measure("every node fails", func() {
		for _, a := range c.fleet.agents {
			a.fail()
		}
		c.awaitPolicies("failing", func(p *v1alpha1.RuntimePolicy) bool {
			return meta.IsStatusConditionFalse(p.Status.Conditions, v1alpha1.ConditionReady) &&
				int(p.Status.Nodes.Failing) == c.nodes && p.Status.Pods.Failing == p.Status.Pods.Selected
		})
		objects = c.awaitOpenGaps(containers, coverage.InitFailed)
	})
	c.Logf("%d nodes: %d CoverageGaps; the largest status has %d bytes", c.nodes, objects, c.largestStatus.Load())
	c.atMost("CoverageGaps", objects, containers/subjectsPerGap+1)
	c.atMost("bytes to an agent for each status", int(spent.received)/c.nodes/spent.writes["runtimepolicies"], 6<<10)
	return spent
}

// mend brings the source back.
func (c *cluster) mend() cost {
	return c.measure("every node recovers", func() {
		for _, a := range c.fleet.agents {
			a.mend()
		}
		c.awaitPolicies("Ready", c.ready)
		c.awaitOpenGaps(0, coverage.InitFailed, coverage.ReportStale)
	})
}

// stop ends every agent at once. One that cannot say so in time is found by its silence.
func (c *cluster) stop() cost {
	pods := c.nodes * podsPerNode
	var objects int
	spent := c.measure("every agent stops", func() {
		c.fleet.stop()
		c.awaitPolicies("Unknown", func(p *v1alpha1.RuntimePolicy) bool {
			return int(p.Status.Nodes.Unknown) == c.nodes && p.Status.Pods.Unknown == p.Status.Pods.Selected
		})
		objects = c.awaitOpenGaps(pods, coverage.AgentDown, coverage.ReportStale)
	})
	c.Logf("%d nodes: %d CoverageGaps; %d times an agent gave up on the API server", c.nodes, objects, c.fleet.lost.Load())
	// Each node has a gap of its own too. Either reason may share an object with earlier gaps, and leave one part full.
	c.atMost("CoverageGaps", objects, (pods+c.nodes)/subjectsPerGap+4)
	return spent
}

// awaitOpenGaps waits until that many pods or containers have an open gap for the reasons, and returns how many objects hold them.
func (c *cluster) awaitOpenGaps(want int, reasons ...coverage.Reason) (objects int) {
	c.Helper()
	c.await("the history", func() error {
		var subjects int
		objects = 0
		for _, reason := range reasons {
			var list v1alpha1.CoverageGapList
			if err := c.admin.List(c.Context(), &list, client.MatchingFields{"status.open": "true", "status.reason": string(reason)}); err != nil {
				return err
			}
			objects += len(list.Items)
			for _, gap := range list.Items {
				for _, interval := range gap.Status.Intervals {
					if interval.End == nil {
						subjects += len(interval.Containers)
					}
				}
			}
		}
		return expect("subjects in open gaps", subjects, want)
	})
	return objects
}
