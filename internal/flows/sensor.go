// Package flows reports, at an interval, who talked to whom. The engine counts the packets; this package
// sums the counts, and names the peers in its own time.
package flows

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/supervisor"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/telemetry"
)

const (
	// The kernel's counts are taken once a round, so no interval can be shorter.
	minInterval, maxInterval = 5 * time.Second, time.Hour
	// namePatience is how long the flows of an interval wait for their peers' names.
	namePatience = 5 * time.Second
	// At most batchSize flows are reported in each batchPause, so that sinks can keep up.
	batchSize, batchPause = 100, 100 * time.Millisecond
)

// Options configures the sensor.
type Options struct {
	Interval time.Duration
	// Reverse is nil if no reverse lookups are to be made.
	Reverse Reverse
}

// Maker checks the options, and returns the function that makes the sensor.
func Maker(opts Options) (sensor.Maker, error) {
	if opts.Interval < minInterval || opts.Interval > maxInterval {
		return nil, fmt.Errorf("the interval is %s, and must be from 5s to 1h", opts.Interval)
	}
	return func(setting sensor.Setting) (sensor.Sensor, error) {
		var objects *cluster
		if setting.API != nil {
			var err error
			if objects, err = newCluster(setting.API); err != nil {
				return nil, err
			}
		}
		return &Sensor{
			setting: setting, interval: opts.Interval, names: newDirectory(objects, opts.Reverse),
			seed: maphash.MakeSeed(), tables: map[string]*table{},
		}, nil
	}, nil
}

// Sensor has no goroutine for a subject: all of its own begin and end in Run.
type Sensor struct {
	setting  sensor.Setting
	interval time.Duration
	names    *directory
	seed     maphash.Seed

	// mu is held while a flow is reported, so that none is after its subject's Release.
	mu     sync.Mutex
	tables map[string]*table
	// due has the flows whose interval is over, and held counts those and all in the tables.
	due               []*flow
	held              int
	reported, dropped uint64
}

// Behavior implements sensor.Sensor.
func (*Sensor) Behavior() coverage.Behavior { return coverage.Flow }

// Scope implements sensor.Sensor.
func (*Sensor) Scope() sensor.Scope { return sensor.Scope{Containers: true, Host: true} }

// Source implements sensor.Sensor. The engine has it.
func (*Sensor) Source() supervisor.Source { return supervisor.Source{} }

// Cover implements sensor.Sensor.
func (s *Sensor) Cover(subject sensor.Subject) []watch.Watch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tables[subject.Name] == nil {
		s.tables[subject.Name] = &table{sensor: s, subject: subject.Name}
	}
	return []watch.Watch{{Behavior: coverage.Flow, Meter: s.tables[subject.Name]}}
}

// Release implements sensor.Sensor. The flows go with the names that are known by now.
func (s *Sensor) Release(subject string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tables[subject]; t != nil {
		t.release()
	}
}

// Run implements sensor.Sensor.
func (s *Sensor) Run(ctx context.Context) {
	var naming sync.WaitGroup
	defer naming.Wait()
	naming.Go(func() { s.names.run(ctx) })

	intervals := time.NewTicker(s.interval)
	defer intervals.Stop()
	var batch <-chan time.Time
	for {
		select {
		case <-intervals.C:
			s.endInterval()
		case <-batch:
		case <-ctx.Done():
			s.releaseAll()
			return
		}
		if batch = nil; s.reportBatch() {
			batch = time.After(batchPause)
		}
	}
}

func (s *Sensor) endInterval() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tables {
		t.close()
	}
}

// reportBatch reports some of the flows that are due and no longer wait for a name, and returns whether any are left.
func (s *Sensor) reportBatch() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, room := time.Now(), batchSize
	s.reportIf(func(f *flow) bool {
		if room == 0 || f.lookup.pending() && now.Sub(f.closed) < namePatience {
			return false
		}
		room--
		return true
	})
	return len(s.due) > 0
}

func (s *Sensor) releaseAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tables {
		t.release()
	}
}

func (s *Sensor) reportIf(ready func(*flow) bool) {
	s.due = slices.DeleteFunc(s.due, func(f *flow) bool {
		if !ready(f) {
			return false
		}
		s.held--
		s.account(f.Volume, s.setting.Report(f.violation()))
		return true
	})
}

// account counts a flow that leaves the sensor. The source's events are packets, as the kernel's losses are.
func (s *Sensor) account(volume finding.Volume, reported bool) {
	events := coverage.Events{Observed: volume.PacketsSent + volume.PacketsReceived}
	if reported {
		s.reported++
		events.Delivered = events.Observed
	} else {
		s.dropped++
		events.Dropped = map[coverage.DropReason]uint64{coverage.FindingsFull: events.Observed}
	}
	s.setting.Ledger.Count(coverage.NetworkFlows, events)
}

// Behind implements sensor.Lagging.
func (s *Sensor) Behind() (oldest time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tables {
		oldest = instant.First(oldest, t.oldest)
	}
	for _, f := range s.due {
		oldest = instant.First(oldest, f.First)
	}
	return oldest
}

// Work implements sensor.Sensor.
func (s *Sensor) Work() telemetry.SensorWork {
	s.mu.Lock()
	defer s.mu.Unlock()
	return telemetry.SensorWork{Source: coverage.NetworkFlows, Queued: uint64(s.held), Done: map[string]uint64{
		"reported": s.reported, "dropped": s.dropped,
		"named": s.names.named.Load(), "unnamed": s.names.unnamed.Load(), "lookup_failed": s.names.failed.Load(),
	}}
}
