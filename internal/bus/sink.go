package bus

import (
	"context"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
)

// Sink is a destination, and how to queue for it.
type Sink struct {
	Name        string
	Destination Destination
	// Kinds are those that it carries, or nil for all. It gets its own rate limit's notices in any case.
	Kinds []finding.Kind
	// QueueSize is the most records that wait in memory.
	QueueSize int
	// Linger is how long a record waits for others to share its batch.
	Linger time.Duration
	Limit  Limit
	// SpoolDir is empty for a sink that has no spool. SpoolSize is in bytes.
	SpoolDir  string
	SpoolSize int64
}

func (s Sink) carries(kind finding.Kind) bool {
	return s.Kinds == nil || slices.Contains(s.Kinds, kind)
}

// serves reports whether it carries any of the findings that a behavior can give.
func (s Sink) serves(behavior coverage.Behavior) bool {
	if behavior.Sensed() {
		return s.carries(finding.Kind(behavior))
	}
	return s.carries(finding.KindViolation) || s.carries(finding.KindDetection)
}

// Limit allows a number of findings in each window. The zero value allows all.
type Limit struct {
	Findings int
	Window   time.Duration
}

// Destination takes records. Its methods are never called at the same time. Their errors are shown
// in status, so they must hold no credentials.
type Destination interface {
	// Check returns what is wrong with its own files, without using the network.
	Check() error
	// Send returns nil once all the records have been taken. After any other error than a
	// RejectedError they are sent again. It must not change them.
	Send(ctx context.Context, records []*finding.Record) error
	Close()
}

// RejectedError is a receiver's refusal of what it was sent, which sending it again would not change.
type RejectedError struct {
	Err error
	// Count is how many records were refused while the rest were taken. If it is zero none was
	// taken, and the bus sends smaller batches to find those at fault.
	Count int
}

func (e RejectedError) Error() string { return e.Err.Error() }

// ThrottledError is a receiver's request to be left alone for a time.
type ThrottledError struct {
	Err   error
	After time.Duration
}

func (e ThrottledError) Error() string { return e.Err.Error() }
