package sensor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/supervisor"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/internal/workload"
	"github.com/sightline-runtime/sightline/telemetry"
)

// Set is the sensors that are on. The zero value has none. Any goroutine may call Run and Work, and
// the rest is for the one that arms subjects.
type Set struct {
	ledger  *coverage.Ledger
	sensors []Sensor
	began   time.Time
	earlier map[coverage.Behavior]journal.Sensor
	covered map[string]coverSheet // by subject
}

// coverSheet is what the sensors were last told of a subject, and what they asked for.
type coverSheet struct {
	subject Subject
	watches []watch.Watch
}

// Duty is a sensor's behavior, and since when subjects should have had it.
type Duty struct {
	Behavior coverage.Behavior
	Since    time.Time
}

// NewSet takes sensors with different behaviors.
func NewSet(ledger *coverage.Ledger, sensors []Sensor) *Set {
	return &Set{ledger: ledger, sensors: sensors, began: time.Now(), covered: map[string]coverSheet{}}
}

// Sources returns those that the engine is to supervise.
func (s *Set) Sources() (sources []supervisor.Source) {
	for _, sensor := range s.sensors {
		if source := sensor.Source(); source.Name != "" {
			sources = append(sources, source)
		}
	}
	return sources
}

// Has reports whether a source is that of one of the sensors.
func (s *Set) Has(source coverage.Source) bool {
	return slices.ContainsFunc(s.sensors, func(sensor Sensor) bool { return sensor.Behavior().Source() == source })
}

// Kinds returns those of the findings that the sensors can make.
func (s *Set) Kinds() (kinds []telemetry.FindingKind) {
	for _, sensor := range s.sensors {
		if behavior := sensor.Behavior(); sensor.Scope() != (Scope{}) {
			kinds = append(kinds, telemetry.FindingKind{Policy: string(behavior.Source()), Behavior: behavior, Action: string(finding.Reported)})
		}
	}
	return kinds
}

// Run returns once the context has ended, and every sensor with it.
func (s *Set) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, sensor := range s.sensors {
		running.Go(func() { sensor.Run(ctx) })
	}
	<-ctx.Done()
	running.Wait()
}

// Work returns each sensor's counts.
func (s *Set) Work() (work []telemetry.SensorWork) {
	for _, sensor := range s.sensors {
		work = append(work, sensor.Work())
	}
	return work
}

// Facts returns nil unless a sensor has read the host's.
func (s *Set) Facts() *v1alpha1.HostFacts {
	for _, sensor := range s.sensors {
		if reader, ok := sensor.(interface{ Facts() *v1alpha1.HostFacts }); ok {
			return reader.Facts()
		}
	}
	return nil
}

func (s *Set) of(host bool) (sensors []Sensor) {
	for _, sensor := range s.sensors {
		if scope := sensor.Scope(); host && scope.Host || !host && scope.Containers {
			sensors = append(sensors, sensor)
		}
	}
	return sensors
}

// Duties returns what is expected of the host, or else of every container.
func (s *Set) Duties(host bool) (duties []Duty) {
	for _, sensor := range s.of(host) {
		duties = append(duties, Duty{sensor.Behavior(), s.since(sensor.Behavior())})
	}
	return duties
}

// Cover tells the sensors of a subject, unless they know all that already.
func (s *Set) Cover(subject Subject) {
	sensors := s.of(subject.Name == workload.Host)
	last, known := s.covered[subject.Name]
	if len(sensors) == 0 || last.subject == subject {
		return
	}
	sheet := coverSheet{subject: subject}
	for _, sensor := range sensors {
		if behavior := sensor.Behavior(); !known {
			s.ledger.Expect(Key(subject.Name, behavior), behavior.Needs(coverage.Observation)...)
		}
		sheet.watches = append(sheet.watches, sensor.Cover(subject)...)
	}
	s.covered[subject.Name] = sheet
}

// Extend adds to a subject's watches what its sensors need of the engine.
func (s *Set) Extend(subject string, set watch.Set) watch.Set {
	sheet, known := s.covered[subject]
	if !known {
		return set
	}
	extended := watch.Set{Watches: slices.Concat(set.Watches, sheet.watches), Standing: map[coverage.Behavior]coverage.Cause{}}
	maps.Copy(extended.Standing, set.Standing)
	watched := extended.Behaviors()
	for _, sensor := range s.of(subject == workload.Host) {
		if !slices.Contains(watched, sensor.Behavior()) {
			extended.Standing[sensor.Behavior()] = coverage.Cause{}
		}
	}
	return extended
}

// Release undoes Cover.
func (s *Set) Release(subject string) {
	if _, known := s.covered[subject]; !known {
		return
	}
	delete(s.covered, subject)
	for _, sensor := range s.of(subject == workload.Host) {
		sensor.Release(subject)
	}
}

// ReleaseAll is for an agent that is stopping.
func (s *Set) ReleaseAll() {
	for subject := range s.covered {
		s.Release(subject)
	}
}

// Resume takes what State returned in the last run.
func (s *Set) Resume(earlier map[coverage.Behavior]journal.Sensor) { s.earlier = earlier }

// State returns what the journal is to hold.
func (s *Set) State() map[coverage.Behavior]journal.Sensor {
	state := map[coverage.Behavior]journal.Sensor{}
	for _, sensor := range s.sensors {
		stored := journal.Sensor{Since: s.since(sensor.Behavior())}
		if lagging, ok := sensor.(Lagging); ok {
			stored.Behind = lagging.Behind()
		}
		state[sensor.Behavior()] = stored
	}
	return state
}

func (s *Set) since(behavior coverage.Behavior) time.Time {
	return instant.First(s.earlier[behavior].Since, s.began)
}

// DownSince returns the start of a behavior's AgentDown gap, given when the last run was last known to work.
func (s *Set) DownSince(behavior coverage.Behavior, alive time.Time) time.Time {
	return instant.First(s.earlier[behavior].Behind, alive)
}
