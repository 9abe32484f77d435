// Package sensor declares what an agent asks of an opt-in sensor, and runs those that are on.
package sensor

import (
	"context"
	"log/slog"
	"time"

	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/supervisor"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/telemetry"
)

// Sensor covers one behavior of every subject in its scope. Only Run may block: a container may be
// waiting to start.
type Sensor interface {
	Behavior() coverage.Behavior
	Scope() Scope
	// Source is for the supervisor, or has no name if the engine has that source itself. An agent's
	// first round waits for its attach and its canary, so each gives up after 2 s.
	Source() supervisor.Source
	// Cover is called before a subject is armed, and whenever its description changes. Its key is
	// expected by then, and the engine confirms it: the sensor adds the gaps that only it knows of.
	// Cover returns what the sensor is to be shown, and the same watches each time.
	Cover(Subject) []watch.Watch
	// Release comes after a subject's last event, and before its gaps are closed and its root is.
	// What has yet to be reported of it is reported now, or recorded as a gap. An agent that
	// is stopping releases every subject, whose events may then go on coming for a moment.
	Release(subject string)
	// Run works until the context ends, and leaves no goroutine behind. The engine has stopped by then,
	// and the bus has not.
	Run(ctx context.Context)
	// Work returns its counts since it was made, with every outcome that it has.
	Work() telemetry.SensorWork
}

// Lagging is a sensor that reports some time after the fact. What a crash takes from it is older than
// the crash, so its AgentDown gap has to start earlier.
type Lagging interface {
	// Behind returns the time of the oldest thing that it has yet to report, or zero. It does not block.
	Behind() time.Time
}

// Scope is the subjects that a sensor covers.
type Scope struct{ Containers, Host bool }

// Subject describes a container, or the host. What is not known yet is zero.
type Subject struct {
	Name string
	// Root is where its files are, until Release: the name may then come to mean another's.
	Root rootfs.Root
	// Image is as the pod names it, and Digest as its status does.
	Image, Digest string
}

// Maker makes a sensor. It fails only for a mistake in the configuration: all else is a gap.
type Maker func(Setting) (Sensor, error)

// Setting is what an agent gives its sensors.
type Setting struct {
	Ledger *coverage.Ledger
	// Deliver never blocks, and returns false if it has no room.
	Deliver func(finding.Violation) bool
	// Dir is a folder, not yet made, for what outlives the agent. Each sensor keeps to a name of its own in it.
	Dir string
	// API is nil outside a cluster, and Home is the namespace that Sightline is installed in.
	API                 *rest.Config
	Node, Home, Version string
	Log                 *slog.Logger
}

// Key returns the expectation that a sensor covers a subject.
func Key(subject string, behavior coverage.Behavior) coverage.Key {
	return coverage.Key{Subject: subject, Behavior: behavior, Kind: coverage.Observation}
}

// Report sends a reading to the bus, and records a gap if there is no room for it. The violation needs
// a subject, a behavior, a target and a reading. It returns whether it was taken.
func (s Setting) Report(v finding.Violation) bool {
	v.Verdicts, v.Count = []finding.Verdict{{Policy: string(v.Behavior.Source()), Action: finding.Reported}}, max(v.Count, 1)
	if v.Time.IsZero() {
		v.Time = time.Now()
	}
	if v.Process == nil {
		v.Process = &finding.Process{}
	}
	taken := s.Deliver(v)
	if !taken {
		cause := coverage.Cause{Reason: coverage.EventsDropped, Message: "there was no room for more findings"}
		s.Ledger.Record(Key(v.Subject, v.Behavior), cause, instant.First(v.Reading.First, v.Time), time.Time{})
	}
	return taken
}
