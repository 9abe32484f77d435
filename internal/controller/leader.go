package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/history"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/judge"
)

// period is the time between passes, in which changes gather. A pass with no change makes no request.
const period = 400 * time.Millisecond

// leader is the state of one term as the writer. One goroutine uses it.
type leader struct {
	*Controller
	inventory *inventory
	history   *history.Store
	events    *announcer

	scope    *judge.Scope
	verdicts map[string]*judge.NodeVerdict
	fleet    judge.Fleet
	// undecided is set while some Lease from before this replica started may or may not be alive.
	undecided bool

	// outdated is set while some status may not be what the verdicts give.
	outdated bool
	// written holds when each policy's status last was.
	written map[types.UID]time.Time
	// unacknowledged holds the nodes whose agents may wait to hear that their closed gaps are stored.
	unacknowledged map[string]bool
	// worked is when the last pass began that had no write fail, and complete the last that held none
	// back either. Beat is the time that the controller's Lease gives.
	worked, complete, beat time.Time
}

// lead judges until the context ends.
func (c *Controller) lead(ctx context.Context, inv *inventory) {
	c.Logger.Info("leading")
	defer c.progress.Store(nil)
	defer c.judged.Store(nil)
	l := &leader{
		Controller: c, inventory: inv, events: newAnnouncer(c.client, c.Identity, c.Logger),
		verdicts: map[string]*judge.NodeVerdict{}, written: map[types.UID]time.Time{}, unacknowledged: map[string]bool{},
	}
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { l.events.run(ctx) })
	beside.Go(func() { l.mergeBaselines(ctx) })
	beside.Go(func() { l.pruneSBOMs(ctx) })

	for wait := period; ctx.Err() == nil; instant.Sleep(ctx, wait) {
		c.progress.Store(new(time.Now()))
		if err := l.pass(ctx); err == nil {
			wait = period
		} else if ctx.Err() == nil {
			// The heartbeat stops meanwhile, which is how anyone outside learns of it. The backoff is
			// short, since what can still be written must not wait for what cannot.
			wait = min(2*wait, 2*time.Second)
			c.Logger.Error("pass failed", "error", err, "retryAfter", wait)
		}
	}
	l.lastBeat(context.WithoutCancel(ctx))
}

// pass judges what has changed, and writes what differs: status first, since someone may be waiting for it.
func (l *leader) pass(ctx context.Context) error {
	now := l.Now()
	if l.history == nil {
		if err := l.open(ctx, now); err != nil {
			return err
		}
	}
	b := l.inventory.take(l.verdicts, now)
	l.judge(b, now)
	l.record(b, now)
	defer l.project(b.policies, now)

	current, statusErr := l.writeStatuses(ctx, b.policies, now)
	if statusErr == nil && now.Sub(l.worked) >= heartbeat.StaleAfter {
		l.history.RecordDowntime(l.worked, now, "the controller could not finish a pass")
	}
	if err := errors.Join(statusErr, l.history.Flush(ctx)); err != nil {
		return err
	}
	if l.worked, l.projection.passed = now, now; current {
		l.complete = now
		if err := l.renew(ctx); err != nil {
			return err
		}
	}
	return l.acknowledge(ctx)
}

func (l *leader) open(ctx context.Context, now time.Time) error {
	beat, err := readBeat(ctx, l.client, l.Namespace)
	if err != nil {
		return err
	}
	options := history.Options{Limits: l.Limits, Client: l.client, Namespace: l.Namespace, DaemonSet: l.DaemonSet, LastBeat: beat}
	l.history, err = history.Open(ctx, options, now)
	l.worked = now
	return err
}

func (l *leader) judge(b batch, now time.Time) {
	if b.labels != nil {
		policies := make([]*judge.Policy, len(b.policies))
		for i, known := range b.policies {
			policies[i] = known.compiled
		}
		l.scope = judge.NewScope(l.Namespace, b.daemonSet, policies, b.labels)
	}
	for _, name := range b.gone {
		delete(l.verdicts, name)
	}
	for name, evidence := range b.evidence {
		l.verdicts[name] = l.scope.Node(evidence, l.verdicts[name], now)
	}
	if b.touchesNodes() {
		l.fleet.Nodes, l.undecided = nil, false
		for _, name := range slices.Sorted(maps.Keys(l.verdicts)) {
			l.fleet.Nodes = append(l.fleet.Nodes, l.verdicts[name])
			l.undecided = l.undecided || l.verdicts[name].Undecided
		}
	}
	l.outdated = l.outdated || b.touchesNodes() || b.status || l.fleet.Desired != b.desired
	l.fleet.Desired = b.desired
}

// record passes the new verdicts on to the history and the pods.
func (l *leader) record(b batch, now time.Time) {
	for _, name := range b.gone {
		l.events.forget(name)
	}
	for name, evidence := range b.evidence {
		if verdict := l.verdicts[name]; evidence.Node != nil {
			l.history.Record(verdict, now)
			l.events.note(verdict, now)
			if history.HasClosedGaps(verdict.Report) {
				l.unacknowledged[name] = true
			}
		}
	}
	if b.touchesNodes() {
		// The verdict on pods whose node is gone has no name.
		l.history.Retire(func(name string) bool { return l.verdicts[name] != nil && l.verdicts[name].Name == name }, now)
	}
	for _, gap := range b.deletedGaps {
		l.history.Deleted(gap, now)
	}
	l.history.Settle(now)
}
