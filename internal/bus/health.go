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

// health keeps an ExportFailing gap open on all that is observed while any sink fails, since none
// of its findings would arrive.
type health struct {
	ledger  *coverage.Ledger
	changed func(sink string, err error)
	failing map[string]bool
	raised  bool
}

func (h *health) post(outlets []*outlet) {
	var messages []string
	var since time.Time
	for _, o := range outlets {
		var f fault
		o.locked(func() { f = o.faults.current() })
		if f.err != nil {
			messages, since = append(messages, fmt.Sprintf("sink %s: %v", o.Name, f.err)), instant.First(since, f.since)
		}
		if h.failing[o.Name] != (f.err != nil) && h.changed != nil {
			h.changed(o.Name, f.err)
		}
		h.failing[o.Name] = f.err != nil
	}
	if messages == nil && !h.raised {
		return
	}

	h.raised = messages != nil
	cause := coverage.Cause{Reason: coverage.ExportFailing, Message: strings.Join(messages, "; ")}
	for _, status := range h.ledger.Status() {
		if h.raised && status.Key.Kind == coverage.Observation {
			h.ledger.Raise(status.Key, cause, since)
		} else {
			h.ledger.Resolve(status.Key, coverage.ExportFailing)
		}
	}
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
		why := cmp.Or(f.send.err, f.current().err, f.loss.err, errors.New("it was too slow"))
		messages = append(messages, fmt.Sprintf("sink %s: %s: %v", o.Name, strings.Join(fates, " and "), why))
	}
	return coverage.Cause{Reason: coverage.ExportFailing, Message: strings.Join(messages, "; ")}, since
}
