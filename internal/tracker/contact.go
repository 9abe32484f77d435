package tracker

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/workload"
)

const (
	// runtimePatience is how long a runtime may be away before NRI is taken to be switched off. From
	// then on each container has its own AttachedLate gap, as on any node without it.
	runtimePatience = 2 * time.Minute
	// A pass that is this late means that the agent was held up, and its watches with it.
	stall = 5 * time.Second
	// catchUp is how long they may take to deliver what happened meanwhile.
	catchUp = 10 * time.Second
)

// The node's own subjects. They are never started, so they have only the gaps that are raised on them.
const (
	apiServer = "api-server"
	runtime   = "runtime"
	agent     = "agent"
)

func nodeKey(part string) coverage.Key {
	return coverage.Key{Subject: workload.Subject{ID: part}.String(), Behavior: "discovery", Kind: coverage.Observation}
}

// contact is how well the tracker hears of changes.
type contact struct {
	// outOfTouch is since when changes in the cluster may have been missed, or zero.
	outOfTouch time.Time
	// stalled is the last pass before the agent was held up, which counts until caughtUp.
	passed, stalled, caughtUp time.Time

	runtimeTried, runtimeUp bool
	runtimeLost             time.Time // zero unless its gap is open
	runtimeErr              error
}

func (c *contact) notice(now time.Time) {
	if !c.passed.IsZero() && now.Sub(c.passed) > stall {
		if now.After(c.caughtUp) {
			c.stalled = c.passed
		}
		c.caughtUp = now.Add(catchUp)
	}
	c.passed = now
}

// inTouchUntil returns the latest time at which no change in the cluster can have been missed.
func (c *contact) inTouchUntil() time.Time {
	until := cmp.Or(c.outOfTouch, time.Now())
	if time.Now().Before(c.caughtUp) {
		return instant.Earliest(until, c.stalled)
	}
	return until
}

// apiNews is what the next pass has yet to hear of the API server. Only the latest matters.
type apiNews struct {
	mu        sync.Mutex
	read      func() workload.Cluster
	lost      error
	lostSince time.Time
}

// ClusterChanged says that the API server is in reach, and has something new. The next pass calls read.
func (t *Tracker) ClusterChanged(read func() workload.Cluster) {
	t.api.mu.Lock()
	defer t.api.mu.Unlock()
	t.api.read = read
	signal(t.wake)
}

// APILost says that the API server has not been heard from since a time. What is known stays in
// force. The gap lasts until the next ClusterChanged.
func (t *Tracker) APILost(since time.Time, err error) {
	t.api.mu.Lock()
	defer t.api.mu.Unlock()
	t.api.read, t.api.lost, t.api.lostSince = nil, err, cmp.Or(t.api.lostSince, since)
	signal(t.wake)
}

// hear opens the gap that APILost asked for, and returns what ClusterChanged was given since.
func (t *Tracker) hear() (read func() workload.Cluster) {
	t.api.mu.Lock()
	defer t.api.mu.Unlock()
	if since := t.api.lostSince; t.api.lost != nil {
		t.contact.outOfTouch = instant.Earliest(cmp.Or(t.contact.outOfTouch, since), since)
		t.opts.Ledger.Raise(nodeKey(apiServer), coverage.CauseOf(t.api.lost, coverage.DiscoveryLost), since)
	}
	read, t.api.read, t.api.lost, t.api.lostSince = t.api.read, nil, nil, time.Time{}
	return read
}

func (t *Tracker) regainAPI() {
	t.contact.outOfTouch = time.Time{}
	t.opts.Ledger.Resolve(nodeKey(apiServer), coverage.DiscoveryLost)
}

// RuntimeConnected takes all the pods that the runtime has. From now on it tells of each container's start.
func (t *Tracker) RuntimeConnected(sightings []workload.Pod) {
	t.tell(func(context.Context) {
		for _, sighting := range sightings {
			t.see(sighting)
		}
		t.opts.Ledger.Resolve(nodeKey(runtime), coverage.DiscoveryLost)
		t.contact.runtimeTried, t.contact.runtimeUp, t.contact.runtimeLost, t.contact.runtimeErr = true, true, time.Time{}, nil
	})
}

// RuntimeLost says that the runtime cannot be reached, or with a nil error that it is not to be.
// That is a gap only if it could be before.
func (t *Tracker) RuntimeLost(err error) {
	now := time.Now()
	t.tell(func(context.Context) {
		if t.contact.runtimeUp {
			t.contact.runtimeLost = now
			t.opts.Ledger.Raise(nodeKey(runtime), coverage.CauseOf(err, coverage.DiscoveryLost), now)
		}
		t.contact.runtimeTried, t.contact.runtimeUp, t.contact.runtimeErr = true, false, err
	})
}

func (t *Tracker) expireRuntime() {
	if lost := t.contact.runtimeLost; !lost.IsZero() && time.Since(lost) > runtimePatience {
		t.contact.runtimeLost = time.Time{}
		t.opts.Ledger.Resolve(nodeKey(runtime), coverage.DiscoveryLost)
	}
}
