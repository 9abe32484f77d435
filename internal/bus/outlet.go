package bus

import (
	"context"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/spool"
)

const (
	batchSize = 256
	// letGo is how long a stopping outlet waits for a write that nothing can interrupt.
	letGo = 500 * time.Millisecond
)

// outlet is the bus's side of one sink. A record goes through the rate limit into memory, from
// there to the spool if that works, and then to the destination. No I/O is done under its lock.
type outlet struct {
	Sink
	ledger *coverage.Ledger
	// arrived wakes whoever takes from memory first, and ready wakes a sender that has a spool.
	arrived, ready chan struct{}
	// hurry is closed when the bus begins to drain.
	hurry chan struct{}

	mu                                  sync.Mutex
	produced, sent, suppressed, dropped int
	window                              *window
	waiting                             []*draft
	// lent is set while the first of waiting are being spooled or sent.
	lent    bool
	spool   *spool.Spool
	spooled int
	closed  bool
	faults  faults
}

func newOutlet(sink Sink, ledger *coverage.Ledger) *outlet {
	o := &outlet{Sink: sink, ledger: ledger, arrived: make(chan struct{}, 1), ready: make(chan struct{}, 1), hurry: make(chan struct{})}
	_ = o.openSpool() // the spooler tries again, and reports it
	return o
}

// locked runs a change to the books, unless they are closed.
func (o *outlet) locked(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		change()
	}
}

func (o *outlet) offer(d *draft) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.produced++
	if o.Limit.Findings > 0 && !o.closed {
		if o.window == nil {
			o.window = &window{Limit: o.Limit, start: time.Now()}
		}
		pass, suppressed := o.window.admit(d)
		if suppressed {
			o.suppressed++
		}
		if !pass {
			return
		}
	}
	o.enqueue(d)
}

// notify takes a record that the rate limit does not apply to.
func (o *outlet) notify(d *draft) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.produced++
	o.enqueue(d)
}

func (o *outlet) endWindow(early bool) (notice *draft) {
	o.mu.Lock()
	defer o.mu.Unlock()
	w := o.window
	if w == nil || !early && time.Since(w.start) < w.Window {
		return nil
	}
	o.window = nil
	for _, d := range w.release() {
		o.enqueue(d)
	}
	return w.notice()
}

// enqueue drops the newest when memory is full. That is a gap only for the subject which lost it.
func (o *outlet) enqueue(d *draft) {
	if o.hasRoom(d.record.Kind) && !o.closed {
		o.waiting = append(o.waiting, d)
		wake(o.arrived)
		return
	}
	o.drop(1, d.record.First)
	if o.ledger.State(d.subject, d.record.Behavior) == coverage.Unknown { // it may be gone, and would then show nothing
		lost := &o.faults.loss
		if d.record.Behavior.Sensed() {
			lost = &o.faults.shed
		}
		lost.note(errFull, time.Now(), faultMemory)
	}
	key := coverage.Key{Subject: d.subject, Behavior: d.record.Behavior, Kind: coverage.Observation}
	cause := coverage.Cause{Reason: coverage.ExportFailing, Message: "sink " + o.Name + ": " + errFull.Error()}
	// Reaching back joins the drops of one flood into one gap.
	o.ledger.Record(key, cause, instant.First(d.record.First, time.Now().Add(-tick)), time.Time{})
}

// hasRoom keeps the second half of the queue and of the spool from the kinds that come in bulk.
func (o *outlet) hasRoom(kind finding.Kind) bool {
	if !kind.Bulk() {
		return len(o.waiting) < o.QueueSize
	}
	return 2*len(o.waiting) < o.QueueSize && (o.spool == nil || 2*o.spool.Size() < o.SpoolSize)
}

func (o *outlet) drop(records int, since time.Time) {
	if records > 0 {
		o.dropped, o.faults.firstDrop = o.dropped+records, instant.First(o.faults.firstDrop, since)
	}
}

// borrow returns the first records in memory, which stay there until repay. It returns none while
// others are lent.
func (o *outlet) borrow() []*finding.Record {
	var drafts []*draft
	o.locked(func() {
		if !o.lent {
			drafts = append(drafts, o.waiting[:min(len(o.waiting), batchSize)]...)
			o.lent = len(drafts) > 0
		}
	})
	records := make([]*finding.Record, len(drafts))
	for i, d := range drafts {
		records[i] = d.finish()
	}
	return records
}

// repay removes the first records from memory. The caller has the lock, and accounts for them.
func (o *outlet) repay(records int) {
	clear(o.waiting[:records])
	o.waiting, o.lent = o.waiting[records:], false
}

func (o *outlet) account() Account {
	o.mu.Lock()
	defer o.mu.Unlock()
	queued := len(o.waiting) + o.spooled
	if o.window != nil {
		queued += o.window.held
	}
	return Account{
		Name: o.Name, Available: o.faults.worst().err == nil,
		Produced: uint64(o.produced), Sent: uint64(o.sent), Suppressed: uint64(o.suppressed), Dropped: uint64(o.dropped), Queued: uint64(queued),
	}
}

func (o *outlet) run(ctx context.Context) {
	sent, stored := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(sent)
		defer o.Destination.Close()
		o.send(ctx)
	}()
	go func() {
		defer close(stored)
		if o.SpoolDir != "" {
			o.store(ctx, sent)
		}
	}()

	<-ctx.Done()
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*letGo)
	defer cancel()
	for _, ended := range []chan struct{}{sent, stored} {
		select {
		case <-ended:
		case <-patience.Done():
		}
	}
	o.close()
}

func (o *outlet) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed = true; o.window != nil {
		o.waiting, o.window = append(o.waiting, o.window.release()...), nil
	}
	for _, d := range o.waiting {
		o.drop(1, d.record.First)
	}
	if o.waiting = nil; o.spool != nil {
		o.spool.Close()
	}
}

// await returns once there may be a batch in memory, or false if the context has ended.
func (o *outlet) await(ctx context.Context) bool {
	select {
	case <-o.arrived:
	case <-ctx.Done():
		return false
	}
	var full bool
	o.locked(func() { full = len(o.waiting) >= min(batchSize, o.QueueSize/2) })
	return full || sleep(ctx, o.Linger, o.hurry)
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// sleep returns false if the context has ended.
func sleep(ctx context.Context, length time.Duration, interrupt <-chan struct{}) bool {
	select {
	case <-time.After(length):
	case <-interrupt:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
