//go:build apiserver

package scale

import (
	"flag"
	"testing"

	"github.com/sightline-runtime/sightline/internal/heartbeat"
)

var nodes = flag.Int("nodes", 20, "the size of the cluster in TestFleet")

func TestFleet(t *testing.T) {
	c := newCluster(t, *nodes)
	c.startAgents()
	c.start()
	pager := c.startPager(true)
	c.rest(heartbeat.Interval)
	c.edit()
	c.fail()
	pager.expectOnePage("SightlineSourceDown")
	c.mend()
	c.stop()
	pager.expectOnePage("SightlineAgentDown", "SightlineReportStale")
}
