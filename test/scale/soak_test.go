//go:build soak

package scale

import (
	"fmt"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/internal/heartbeat"
)

// The two sizes run side by side, since most of the time goes in waiting for alerts with their real delays.
func TestSoakAThousandNodesCostTenTimesAHundred(t *testing.T) {
	var small, large map[string]cost
	var running sync.WaitGroup
	for nodes, costs := range map[int]*map[string]cost{100: &small, 1000: &large} {
		running.Go(func() { t.Run(fmt.Sprint(nodes), func(t *testing.T) { *costs = play(t, nodes) }) })
	}
	running.Wait()
	if small == nil || large == nil {
		return // it has failed, or was not asked for
	}
	// A phase lasts longer in the larger cluster, so what the controller takes anyway is left out.
	work := func(costs map[string]cost, phase string) float64 {
		resting := costs["rest"].controller.CPU.Seconds() / costs["rest"].wall.Seconds()
		if phase == "rest" {
			return resting
		}
		return costs[phase].controller.CPU.Seconds() - resting*costs[phase].wall.Seconds()
	}
	var smallTotal, largeTotal float64
	for phase := range large {
		t.Logf("%s: CPU grew %.1f times, and memory %.1f", phase, work(large, phase)/work(small, phase),
			float64(large[phase].controller.Peak)/float64(small[phase].controller.Peak))
		if large[phase].controller.Peak > 10*small[phase].controller.Peak {
			t.Errorf("%s: memory grew faster than the cluster", phase)
		}
		smallTotal, largeTotal = smallTotal+work(small, phase), largeTotal+work(large, phase)
	}
	// CPU time varies by about this much with what else the machine does.
	const noise = 1.25
	t.Logf("in all: CPU grew %.1f times", largeTotal/smallTotal)
	if largeTotal > 10*noise*smallTotal || work(large, "rest") > 10*noise*work(small, "rest") {
		t.Error("CPU time grew faster than the cluster")
	}
}

func play(t *testing.T, nodes int) map[string]cost {
	c := newCluster(t, nodes)
	c.startAgents()
	costs := map[string]cost{"start": c.start()}
	pager := c.startPager(false)
	costs["rest"], costs["churn"], costs["edit"] = c.rest(3*heartbeat.Interval), c.churn(), c.edit()
	costs["fail"], costs["restart"] = c.fail(), c.restart()
	pager.expectOnePage("SightlineSourceDown")
	costs["mend"] = c.mend()
	c.await("the agents to hear that their gaps are on record", func() error {
		var held int
		for _, a := range c.fleet.agents {
			held += len(a.Snapshot().Report.Gaps)
		}
		return expect("gaps", held, 0)
	})
	costs["stop"] = c.stop()
	pager.expectOnePage("SightlineAgentDown", "SightlineReportStale")
	return costs
}

// churn replaces a pod on every fifth node, over 20 s.
func (c *cluster) churn() cost {
	return c.measure("churn", func() {
		const every = 5
		pace := time.NewTicker(20 * time.Second * every / time.Duration(c.nodes))
		defer pace.Stop()
		for node := 0; node < c.nodes; node += every {
			<-pace.C
			slot := node / every % podsPerNode
			c.must(c.admin.Delete(c.Context(), c.pod(node, slot, 0, time.Now()), client.GracePeriodSeconds(0)))
			c.runPod(c.pod(node, slot, 1, time.Now()))
		}
		c.awaitPolicies("Ready", c.ready)
	})
}

// restart kills the controller, and waits for the next to vouch that status and history are current.
func (c *cluster) restart() cost {
	c.atMost("the controller's MiB", int(c.usage(c.controller).Peak/mebibyte), maxMiB)
	c.must(c.controller.Stop())
	return c.measure("restart", func() {
		began := time.Now()
		c.startController()
		c.await("the controller's heartbeat", func() error {
			var lease coordinationv1.Lease
			if err := c.admin.Get(c.Context(), client.ObjectKey{Namespace: home, Name: heartbeat.Controller}, &lease); err != nil {
				return err
			}
			if lease.Spec.RenewTime.Time.Before(began) {
				return fmt.Errorf("the last was at %v", lease.Spec.RenewTime)
			}
			return nil
		})
	})
}
