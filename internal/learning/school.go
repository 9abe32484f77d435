// Package learning keeps the baselines of a node's subjects. It has each learned until there is a
// Completed one, gives the cluster this node's share, and keeps both on the node's disk.
package learning

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

const (
	// maxCourses is the most baselines that a node keeps.
	maxCourses = 1024
	// A Completed baseline that no subject uses is kept for keepCompleted: it can be read again. A
	// share that the controller has yet to merge is kept for keepUnfinished after its window.
	keepCompleted  = 10 * time.Minute
	keepUnfinished = 24 * time.Hour
)

// Cluster is where baselines and shares are kept.
type Cluster interface {
	// WatchBaseline tells of a baseline, nil if there is none, and then of each change, until it fails.
	WatchBaseline(ctx context.Context, name string, heard func(*v1alpha1.Baseline)) error
	StoreShare(ctx context.Context, share *v1alpha1.BaselineShare) error
	// ShareCreated returns zero if there is no such share.
	ShareCreated(ctx context.Context, name string) (time.Time, error)
}

// Options configures a School.
type Options struct {
	// Dir is made when it is first needed.
	Dir  string
	Node string
	// Period is how long a container's baseline is learned, and HostPeriod the host's.
	Period, HostPeriod time.Duration
	Log                *slog.Logger
}

// School is used by one goroutine, but for Run and Changed, and never keeps that waiting for a disk
// or the cluster. A pass over the subjects begins with Hear, and ends with Closing and Account.
type School struct {
	opts    Options
	opened  time.Time
	courses map[string]*course // by the baseline's name
	members map[string]*Member // by subject
	unread  error              // of Open
	changed chan struct{}

	mu       sync.Mutex
	couriers map[string]*courier // those that should run
	hired    chan struct{}
}

// Open reads what the last agent left. Learning that it had not finished has a gap until now.
func Open(opts Options) *School {
	s := &School{
		opts: opts, opened: time.Now(), courses: map[string]*course{}, members: map[string]*Member{},
		changed: make(chan struct{}, 1), couriers: map[string]*courier{}, hired: make(chan struct{}, 1),
	}
	records, err := folder(opts.Dir).load()
	s.unread = err
	for _, r := range records {
		s.open(r.subject()).restore(r)
	}
	return s
}

// Changed has a value when Hear has something new.
func (s *School) Changed() <-chan struct{} { return s.changed }

// Run watches, writes and saves until the context ends, and then saves what is left.
func (s *School) Run(ctx context.Context, cluster Cluster) {
	type running struct {
		*courier
		stop func()
	}
	all := map[string]running{}
	for done := false; !done; {
		select {
		case <-s.hired:
		case <-ctx.Done():
			done = true
		}
		s.mu.Lock()
		wanted := maps.Clone(s.couriers)
		s.mu.Unlock()

		for name, r := range all {
			if wanted[name] != r.courier {
				r.stop()
				delete(all, name)
				if err := folder(s.opts.Dir).remove(name); err != nil {
					s.opts.Log.Warn("an unused baseline stays on the disk, for the next agent to remove", "error", err)
				}
			}
		}
		for name, c := range wanted {
			if _, ok := all[name]; !ok {
				all[name] = running{c, c.start(ctx, cluster)}
			}
		}
	}
	for _, r := range all {
		r.stop()
	}
}

// employ has Run start the courier of a baseline, or with nil dismiss it and remove its file.
func (s *School) employ(name string, c *courier) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.couriers[name] = c; c == nil {
		delete(s.couriers, name)
	}
	signal(s.hired)
}

// Hear takes in what the cluster has said of baselines.
func (s *School) Hear() {
	for _, c := range s.courses {
		c.hear(c.courier.news())
	}
}

// Closing finds the windows that ended before a finished round, which is what shows that they had no
// gap. It returns the running subjects of those, whose events must all be delivered before Account.
func (s *School) Closing(round time.Time) (subjects []string) {
	for _, c := range s.courses {
		if c.closing = c.due(round); c.closing {
			for _, m := range c.members {
				subjects = append(subjects, m.name)
			}
		}
	}
	return subjects
}

// Account takes all of the ledger's gaps, and brings the shares up to date.
func (s *School) Account(ledger []coverage.Gap) {
	for _, m := range s.members {
		m.live = m.live[:0]
	}
	for _, g := range ledger {
		if m := s.members[g.Key.Subject]; m != nil && !m.ended {
			m.live = append(m.live, g)
		}
	}
	for _, m := range s.members {
		if m.settle(); m.course != nil {
			m.course.used = time.Now()
		}
	}
	for name, c := range s.courses {
		c.account()
		if c.expired() {
			s.close(name)
		}
	}
}

// Retire takes gaps that the ledger has forgotten, or never had.
func (s *School) Retire(gaps ...coverage.Gap) {
	for _, g := range gaps {
		if m := s.members[g.Key.Subject]; m != nil {
			m.past = append(m.past[max(0, len(m.past)-maxPast+1):], g)
		}
	}
}

// Trouble returns why some of what is learned might not outlast the agent.
func (s *School) Trouble() error {
	for _, name := range slices.Sorted(maps.Keys(s.courses)) {
		if err := s.courses[name].heard.unsaved; err != nil {
			return errors.Join(err, s.unread)
		}
	}
	return s.unread
}

// makeRoom reports whether there is room for another course, if need be without an unused Completed one.
func (s *School) makeRoom() bool {
	for name, c := range s.courses {
		if len(s.courses) >= maxCourses && c.completed && len(c.members) == 0 {
			s.close(name)
		}
	}
	return len(s.courses) < maxCourses
}

func (s *School) close(name string) {
	delete(s.courses, name)
	s.employ(name, nil)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
