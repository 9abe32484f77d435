//go:build apiserver || soak

package scale

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
	"github.com/sightline-runtime/sightline/internal/lab/daemon"
)

const (
	mebibyte = 1 << 20
	// maxMiB keeps the controller under 300 MiB.
	maxMiB = 299
)

// cost is what one phase took.
type cost struct {
	wall time.Duration
	// controller has its CPU time in the phase, and its peak since the phase before.
	controller daemon.Usage
	serverCPU  time.Duration
	// received is the bytes sent to all agents.
	received int64
	// renewals counts what agents wrote to their Leases, and the controller to its own.
	renewals int
	// writes counts Sightline's other writes, by resource.
	writes map[string]int
	// deferred counts those that the API server was too busy to begin, and late those that timed out.
	deferred, late int
}

func (c cost) total() (sum int) {
	for _, count := range c.writes {
		sum += count
	}
	return sum
}

func (c cost) String() string {
	var writes []string
	for _, resource := range slices.Sorted(maps.Keys(c.writes)) {
		writes = append(writes, fmt.Sprintf(", %d %s", c.writes[resource], resource))
	}
	if c.deferred+c.late > 0 {
		writes = append(writes, fmt.Sprintf("; %d deferred, %d timed out", c.deferred, c.late))
	}
	return fmt.Sprintf("%.1f s; controller %.2f s of CPU, %d MiB; API server %.1f s of CPU, %.1f MiB to agents; %d renewals%s",
		c.wall.Seconds(), c.controller.CPU.Seconds(), c.controller.Peak/mebibyte, c.serverCPU.Seconds(), float64(c.received)/mebibyte,
		c.renewals, strings.Join(writes, ""))
}

// measure runs a phase, and checks what must hold in all of them. The phase may start the controller, but not stop it.
func (c *cluster) measure(name string, phase func()) cost {
	c.Helper()
	server := daemon.Daemon{Dir: c.dir, Name: "kube-apiserver"}
	var controllerBefore daemon.Usage
	if c.controller.Running() {
		controllerBefore = c.usage(c.controller)
	}
	began, serverBefore, receivedBefore := time.Now(), c.usage(server), c.fleet.received.Load()
	phase()
	spent := cost{
		wall: time.Since(began), controller: c.usage(c.controller), serverCPU: c.usage(server).CPU - serverBefore.CPU,
		received: c.fleet.received.Load() - receivedBefore, writes: map[string]int{},
	}
	spent.controller.CPU -= controllerBefore.CPU
	spent.controller.Peak = max(spent.controller.Peak, controllerBefore.Peak)

	writes, err := c.server.Writes(began)
	c.must(err)
	for _, w := range writes {
		account, ours := strings.CutPrefix(w.User.Name, "system:serviceaccount:"+home+":")
		switch {
		case !ours || w.Time.After(began.Add(spent.wall)):
		case w.Response.Code == http.StatusTooManyRequests:
			spent.deferred++
		case w.Response.Code == http.StatusGatewayTimeout:
			spent.late++
		case w.Object.Resource == "leases" && (account == judgetest.Agents || w.Object.Name == heartbeat.Controller || w.Object.Name == heartbeat.Election):
			spent.renewals++
		default:
			spent.writes[w.Object.Resource]++
		}
	}
	c.Logf("%d nodes, %s: %v", c.nodes, name, spent)
	c.atMost(name+": the controller's MiB", int(spent.controller.Peak/mebibyte), maxMiB)
	c.atMost(name+": bytes of a status", int(c.largestStatus.Load()), 16<<10-1)
	return spent
}

func (c *cluster) usage(d daemon.Daemon) daemon.Usage {
	c.Helper()
	usage, err := d.Usage()
	c.must(err)
	return usage
}

func (c *cluster) atMost(what string, got, limit int) {
	c.Helper()
	if got > limit {
		c.Errorf("%s: %d, want at most %d", what, got, limit)
	}
}
