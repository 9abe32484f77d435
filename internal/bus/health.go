package bus

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
)

const (
	// grace lets a retry mend a failure before it is a gap, which then starts at the failure.
	grace = 2 * time.Second
	// stallAfter is how long an attempt may take before it counts as a failure.
	stallAfter = 5 * time.Second
	// faultMemory is how long a fault lasts if nothing is left to try again.
	faultMemory = time.Minute
)

var (
	errStalled = errors.New("it does not take what is sent to it")
	errFull    = errors.New("its queue overflowed")
)

// fault is a run of failures, with the latest one's error.
type fault struct {
	err error
	// until is zero for a fault that only a success ends.
	since, until time.Time
}

func (f *fault) active() bool {
	return f.err != nil && (f.until.IsZero() || time.Now().Before(f.until))
}

func (f *fault) note(err error, at time.Time, memory time.Duration) {
	if !f.active() {
		f.since = at
	}
	if f.err = err; memory > 0 {
		f.until = at.Add(memory)
	}
}

// faults is what is wrong with a sink.
type faults struct {
	send, spool, loss fault
	// shed is the loss of readings whose subject is gone, which concerns no policy.
	shed fault
	// sending is when the attempt under way began, and firstDrop is the earliest time of a dropped record.
	sending, firstDrop time.Time
}

// current returns a zero fault if the sink is not failing.
func (f *faults) current() fault {
	switch {
	case f.send.active() && time.Since(f.send.since) >= grace:
		return f.send
	case !f.sending.IsZero() && time.Since(f.sending) >= stallAfter:
		return fault{err: errStalled, since: f.sending}
	case f.loss.active():
		return f.loss
	case f.spool.active():
		return f.spool
	}
	return fault{}
}

// worst is like current, but takes in the loss of readings.
func (f *faults) worst() fault {
	if now := f.current(); now.err != nil || !f.shed.active() {
		return now
	}
	return f.shed
}

// health keeps an ExportFailing gap open on all that is observed while a sink for it fails, since none
// of its findings would arrive.
type health struct {
	ledger  *coverage.Ledger
	changed func(sink string, err error)
	failing map[string]bool
	raised  bool
}

// failure is that of one sink.
type failure struct {
	Sink
	fault
	// ofSensors is set if it has cost only readings.
	ofSensors bool
}

func (h *health) post(outlets []*outlet) {
	var failures []failure
	for _, o := range outlets {
		f := failure{Sink: o.Sink}
		o.locked(func() { f.fault, f.ofSensors = o.faults.worst(), o.faults.current().err == nil })
		if f.err != nil {
			failures = append(failures, f)
		}
		if h.failing[o.Name] != (f.err != nil) && h.changed != nil {
			h.changed(o.Name, f.err)
		}
		h.failing[o.Name] = f.err != nil
	}
	if failures == nil && !h.raised {
		return
	}

	h.raised = failures != nil
	for _, status := range h.ledger.Status() {
		if message, since := explain(failures, status.Key.Behavior); message != "" && status.Key.Kind == coverage.Observation {
			h.ledger.Raise(status.Key, coverage.Cause{Reason: coverage.ExportFailing, Message: message}, since)
		} else {
			h.ledger.Resolve(status.Key, coverage.ExportFailing)
		}
	}
}

// explain names the failures that cost a behavior its findings.
func explain(failures []failure, behavior coverage.Behavior) (message string, since time.Time) {
	var messages []string
	for _, f := range failures {
		if f.serves(behavior) && (!f.ofSensors || behavior.Sensed()) {
			messages, since = append(messages, "sink "+f.Name+": "+f.err.Error()), instant.First(since, f.since)
		}
	}
	return strings.Join(messages, "; "), since
}

// Shortfall says, once Run has returned, what was not delivered and since when. Its message is empty
// if all was.
func (b *Bus) Shortfall() (cause coverage.Cause, since time.Time) {
	var messages []string
	for _, o := range b.outlets {
		o.mu.Lock()
		f, dropped, spooled := o.faults, o.dropped, o.spooled
		o.mu.Unlock()
		if dropped+spooled == 0 {
			continue
		}
		var fates []string
		if dropped > 0 {
			fates, since = append(fates, fmt.Sprintf("%d dropped", dropped)), instant.First(since, f.firstDrop)
		}
		if spooled > 0 {
			fates, since = append(fates, fmt.Sprintf("%d left in %s", spooled, o.SpoolDir)), instant.First(since, cmp.Or(f.send.since, f.sending, time.Now()))
		}
		why := cmp.Or(f.send.err, f.current().err, f.loss.err, f.shed.err, errors.New("it was too slow"))
		messages = append(messages, fmt.Sprintf("sink %s: %s: %v", o.Name, strings.Join(fates, " and "), why))
	}
	return coverage.Cause{Reason: coverage.ExportFailing, Message: strings.Join(messages, "; ")}, since
}
