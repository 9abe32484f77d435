// Package tracker keeps a node's containers and its host under the policies and rules that select them.
// It is told of pods by the API server and the container runtime, has the engine cover them, and says
// what came of it.
package tracker

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/backlog"
	"github.com/sightline-runtime/sightline/internal/container"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/feed"
	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/learning"
	"github.com/sightline-runtime/sightline/internal/screen"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/workload"
	"github.com/sightline-runtime/sightline/policy"
	"github.com/sightline-runtime/sightline/telemetry"
)

const (
	// passInterval is how often the ledger is read when nothing else calls for it.
	passInterval = 2 * time.Second
	// minPassInterval gathers a burst of news into one pass.
	minPassInterval = 200 * time.Millisecond
	maxNews         = 64
)

// Options configures a Tracker.
type Options struct {
	Ledger  *coverage.Ledger
	Engine  *engine.Engine
	Journal *journal.Journal
	// Pins are the engine's. They are read in New, so the engine must not be running yet.
	Pins    *bpf.Pins
	Cgroups container.Hierarchy
	// Home is the namespace that Sightline is installed in.
	Home string
	// Sandboxes are words that, in the name of a RuntimeClass or its handler, mean a kernel of its own.
	Sandboxes []string
	// Feeds says where policies get their inputs.
	Feeds feed.Options
	// Screen is the one that the engine delivers to. It may be nil.
	Screen *screen.Screen
	// School has the baselines. The tracker becomes its only user, but does not run it.
	School *learning.School
	// Sensors may be nil. The tracker has them cover subjects, but does not run them.
	Sensors *sensor.Set
	// Host is nil unless the host is monitored. It is first called in New, and again while it gives a CgroupErr.
	Host func() engine.SubjectOptions
	// Warnings go in every report.
	Warnings []string
	Log      *slog.Logger
	// Telemetry may be nil. Node is the name that it knows this one by.
	Telemetry *telemetry.Provider
	Node      string
}

// Tracker does all of its work in the goroutine of Run. Its other methods are safe for concurrent use.
type Tracker struct {
	opts Options

	starts   chan func(context.Context) // a runtime is waiting for each of these
	news     chan func(context.Context)
	api      apiNews
	wake     chan struct{}
	stopped  chan struct{}
	resumed  chan struct{}
	changed  chan struct{}
	snapshot atomic.Pointer[workload.Snapshot]
	// following has a goroutine for each policy.
	following sync.WaitGroup

	identitiesMu sync.RWMutex
	identities   map[string]*identity // by subject

	began      time.Time
	boot       string
	earlier    earlierRun
	view       *workload.Cluster // nil until the API server has been heard from
	policies   catalogue
	detections []detection
	// wanted is what the engine was last told that subjects would need.
	wanted     []coverage.Behavior
	host       *machine // nil unless it is monitored
	nodeLabels labels.Set
	hits       hitCounts
	pods       map[types.UID]*pod
	contact    contact
	reading    reading
	backlog    backlog.Backlog
	cgroups    scan
	troubles   troubles
	// lastResolved is what the policies came to in the container that was last armed.
	lastResolved policy.Set
	// uncovered holds the subjects that have not been covered yet, and since when they should have been.
	uncovered map[string]time.Time
	// inheriting is set while an earlier run's pins may be left.
	inheriting bool
}

// New reads the journal, and finds out what the last run's pins have done since.
func New(opts Options) *Tracker {
	opts.Screen, opts.Sensors = cmp.Or(opts.Screen, &screen.Screen{}), cmp.Or(opts.Sensors, &sensor.Set{})
	t := &Tracker{
		opts: opts, began: time.Now(), boot: host.BootID(), troubles: troubles{}, pods: map[types.UID]*pod{}, inheriting: true,
		starts: make(chan func(context.Context)), news: make(chan func(context.Context), maxNews),
		wake: make(chan struct{}, 1), changed: make(chan struct{}, 1),
		stopped: make(chan struct{}), resumed: make(chan struct{}), uncovered: map[string]time.Time{},
		identities: map[string]*identity{},
	}
	if opts.Host != nil {
		t.host = newMachine(opts.Host())
	}
	t.restore()
	return t
}

// Run works until the context ends. It leaves every container armed.
func (t *Tracker) Run(ctx context.Context) error {
	defer close(t.stopped)
	defer t.closeContainers()
	defer t.opts.Sensors.ReleaseAll()
	ctx, stop := context.WithCancel(ctx)
	defer t.following.Wait()
	defer stop()
	t.follow(ctx)
	if err := t.resume(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	close(t.resumed)

	next, due := time.NewTimer(0), time.Now()
	defer next.Stop()
	var last time.Time
	for {
		select {
		case <-ctx.Done():
			t.opts.Sensors.ReleaseAll()
			t.publish(t.opts.Engine.Progress())
			return nil
		case <-next.C:
			t.pass(ctx)
			last, due = time.Now(), time.Now().Add(passInterval)
			next.Reset(passInterval)
			continue
		case start := <-t.starts:
			start(ctx)
		case news := <-t.news:
			news(ctx)
		case <-t.wake:
		case <-t.opts.School.Changed():
		}
		if soon := last.Add(minPassInterval); soon.Before(due) {
			due = soon
			next.Reset(time.Until(soon))
		}
	}
}

// pass brings the kernel in line with all that is known, and publishes the result.
func (t *Tracker) pass(ctx context.Context) {
	t.cgroups = scan{}
	t.contact.notice(time.Now())
	read := t.hear()
	if read != nil {
		t.merge(read())
	}
	t.follow(ctx)
	t.opts.School.Hear()
	t.want()

	for _, p := range t.sortedPods() {
		t.choose(p)
		for _, c := range p.containers {
			t.admitWaiting(ctx)
			t.cover(ctx, p, c, false)
		}
	}
	t.coverHost(ctx)
	t.finishEnded(ctx)
	t.prune()
	t.pruneIdentities()
	t.settlePolicies()
	if read != nil {
		t.regainAPI()
	}
	t.expireRuntime()
	t.takeOver()
	if progress := t.closeWindows(ctx); ctx.Err() == nil {
		t.publish(progress)
	}
}

// admitWaiting keeps a long pass from holding a container up.
func (t *Tracker) admitWaiting(ctx context.Context) {
	for {
		select {
		case start := <-t.starts:
			start(ctx)
		default:
			return
		}
	}
}

// Resumed is closed once the sources have had their first attempt, and what the journal knew of is armed.
func (t *Tracker) Resumed() <-chan struct{} { return t.resumed }

// Starting arms the one container of a pod's sighting, which its runtime is holding back. It returns
// when that is done, or else when the context ends: the container is then armed late.
func (t *Tracker) Starting(ctx context.Context, sighting workload.Pod) {
	done := make(chan struct{})
	start := func(ctx context.Context) {
		defer close(done)
		t.cgroups = scan{}
		p := t.see(sighting)
		t.choose(p)
		t.cover(ctx, p, p.container(sighting.Containers[0].ID), true)
	}
	select {
	case t.starts <- start:
	case <-ctx.Done():
		t.Seen(sighting)
		return
	case <-t.stopped:
		return
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// Seen takes what the runtime says of pods.
func (t *Tracker) Seen(sightings ...workload.Pod) {
	t.tell(func(context.Context) {
		for _, sighting := range sightings {
			t.see(sighting)
		}
	})
}

// Recorded takes the closed gaps of a snapshot, once they are in the controller's history.
func (t *Tracker) Recorded(gaps []coverage.Gap) {
	t.tell(func(context.Context) { t.backlog.Recorded(gaps) })
}

// tell waits only while the queue is full.
func (t *Tracker) tell(news func(context.Context)) {
	select {
	case t.news <- news:
	case <-t.stopped:
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
