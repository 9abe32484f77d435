package learning

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/instant"
)

const (
	// A share is written at most once in minInterval. For new content alone it is written about
	// writesPerWindow times, and at least once in maxInterval.
	minInterval     = time.Second
	maxInterval     = 5 * time.Minute
	writesPerWindow = 12
	// checkInterval is how often a courier makes sure that nobody has deleted its share.
	checkInterval = time.Minute
	maxBackoff    = 15 * time.Second
)

// sighting is what matters of a Baseline. It is zero if there is none.
type sighting struct {
	uid          types.UID
	version      string
	start, until time.Time
	completed    bool
	index        *baseline.Index
	unusable     error
}

func sight(name string, b *v1alpha1.Baseline) *sighting {
	if b == nil {
		return &sighting{}
	}
	s := &sighting{uid: b.UID, version: b.ResourceVersion, start: b.Status.Start.Time, completed: b.Status.Phase == v1alpha1.PhaseCompleted}
	switch {
	case !s.completed && b.Status.Until != nil:
		s.until = b.Status.Until.Time
	case !s.completed:
	case baseline.Name(b.Spec) != name:
		s.unusable = fmt.Errorf("it is that of %s", baseline.Describe(b.Spec))
	default:
		s.index, s.unusable = baseline.NewIndex(b)
	}
	return s
}

// news is what a courier knows.
type news struct {
	*sighting // nil until the cluster has answered
	// shared is when an earlier agent made this node's share, if one did.
	shared                       time.Time
	unwatched, unshared, unsaved error
}

// draft is a share without the work of merging. It is never changed.
type draft struct {
	stage
	spec         v1alpha1.BaselineShareSpec
	start, until time.Time
	parts        []v1alpha1.Learned
	learners     []*baseline.Learner
}

// stage is the part of a draft whose changes cannot wait: the controller completes a baseline by them.
type stage struct {
	uid                     types.UID
	edition                 int
	final, idle, continuous bool
}

func (d *draft) share() *v1alpha1.BaselineShare {
	parts := append([]v1alpha1.Learned(nil), d.parts...)
	for _, learner := range d.learners {
		parts = append(parts, v1alpha1.Learned{Content: learner.Content()})
	}
	learned := baseline.Merge(parts...)
	learned.Start, learned.Until, learned.End = metav1.NewTime(d.start), new(metav1.NewTime(d.until)), nil
	if d.until.Before(d.start) {
		learned.Start = *learned.Until
	}
	if d.final {
		learned.End = learned.Until
	}
	return &v1alpha1.BaselineShare{
		ObjectMeta: metav1.ObjectMeta{Name: baseline.ShareName(d.spec.Baseline, d.spec.Node), Labels: baseline.Labels(d.spec.Subject)},
		Spec:       d.spec, Status: v1alpha1.BaselineShareStatus{Final: d.final, Idle: d.idle, Learned: learned},
	}
}

// courier does a course's slow work: it watches the Baseline, writes the share, and saves either.
type courier struct {
	school   *School
	name     string
	interval time.Duration
	wake     chan struct{}
	// last is the watch's. At first it is what the disk had.
	last *sighting

	mu      sync.Mutex
	known   news
	draft   *draft
	unsaved *v1alpha1.Baseline // a Completed one
}

func newCourier(s *School, name string, period time.Duration) *courier {
	return &courier{school: s, name: name, interval: min(max(period/writesPerWindow, minInterval), maxInterval), wake: make(chan struct{}, 1)}
}

func (c *courier) news() news {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.known
}

func (c *courier) note(change func(*news)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.known
	if change(&c.known); c.known != before {
		signal(c.school.changed)
	}
}

func (c *courier) carry(d *draft) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.draft = d; d != nil {
		signal(c.wake)
	}
}

// start returns a function that stops the courier, and waits for it.
func (c *courier) start(ctx context.Context, cluster Cluster) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { c.watch(ctx, cluster) })
	running.Go(func() { (&writer{courier: c, cluster: cluster, pauses: newPauses()}).run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func newPauses() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: minInterval / 2, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: maxBackoff}
}

func (c *courier) watch(ctx context.Context, cluster Cluster) {
	pauses := newPauses()
	for {
		began := time.Now()
		err := cluster.WatchBaseline(ctx, c.name, c.hear)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > maxBackoff {
			pauses.Reset()
		}
		c.note(func(n *news) { n.unwatched = err })
		instant.Sleep(ctx, pauses.NextBackOff())
	}
}

func (c *courier) hear(b *v1alpha1.Baseline) {
	changed := b == nil || c.last == nil || b.UID != c.last.uid || b.ResourceVersion != c.last.version
	if changed {
		c.last = sight(c.name, b)
	}
	c.note(func(n *news) {
		if n.sighting, n.unwatched = c.last, nil; changed {
			if c.unsaved = nil; c.last.completed {
				c.unsaved = b
			}
		}
	})
	signal(c.wake)
}
