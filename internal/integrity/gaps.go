package integrity

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/workload"
)

func key() coverage.Key { return sensor.Key(workload.Host, coverage.Integrity) }

// troubles gathers the causes of gaps, for one message a reason.
type troubles map[coverage.Reason]*trouble

type trouble struct {
	first []string
	more  int
}

func (t troubles) add(reason coverage.Reason, format string, args ...any) {
	if t[reason] == nil {
		t[reason] = &trouble{}
	}
	if one := t[reason]; len(one.first) < 3 {
		one.first = append(one.first, fmt.Sprintf(format, args...))
	} else {
		one.more++
	}
}

func (t *trouble) cause(reason coverage.Reason) coverage.Cause {
	message := strings.Join(t.first, "; ")
	if t.more > 0 {
		message += fmt.Sprintf("; and %d more", t.more)
	}
	return coverage.Cause{Reason: reason, Message: message}
}

// gaps holds those that are open, since the ledger ignores them while it does not expect the host.
type gaps struct {
	ledger *coverage.Ledger

	mu   sync.Mutex
	open map[coverage.Reason]coverage.Cause
}

func (g *gaps) raise(cause coverage.Cause, since time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open[cause.Reason] = cause
	g.ledger.Raise(key(), cause, since)
}

func (g *gaps) resolve(reason coverage.Reason) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.open, reason)
	g.ledger.Resolve(key(), reason)
}

// repeat raises them all again.
func (g *gaps) repeat() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, cause := range g.open {
		g.ledger.Raise(key(), cause, time.Time{})
	}
}

// lose opens a gap that lasts until a scan has made up for lost events. It counts one: the kernel does not say how many.
func (s *Sensor) lose(since time.Time, reason coverage.DropReason, why string) {
	s.Ledger.Count(coverage.FileIntegrity, coverage.Events{Observed: 1, Dropped: map[coverage.DropReason]uint64{reason: 1}})
	s.queue.change(func() {
		if !s.queue.lost {
			s.work.overflowed.Add(1)
			s.gaps.raise(coverage.Cause{Reason: coverage.EventsDropped, Message: why + "; a scan finds what changed, but not who changed it"}, since)
		}
		s.queue.scan, s.queue.lost = true, true
	})
}

// regain closes that gap, unless more has been lost since the scan began.
func (s *Sensor) regain() {
	s.queue.change(func() {
		if !s.queue.lost {
			s.gaps.resolve(coverage.EventsDropped)
		}
	})
}
