package telemetry

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	firstBackoff = 500 * time.Millisecond
	maxBackoff   = 10 * time.Second
	// refusalMemory is how long a refusal counts as trouble. Spans are rare, so the next one that
	// could show the receiver to be mended may be hours away.
	refusalMemory = 5 * time.Minute
	// rewordAfter keeps an error that differs at each try, as by its port, from making every agent rewrite its report.
	rewordAfter = 5 * time.Minute
)

// outlet keeps the account of one signal. The SDK's own queues drop in silence, so this turns items
// away before those can fill, and counts them.
type outlet struct {
	signal   signal
	capacity uint64
	// timeout bounds one try at a batch.
	timeout time.Duration

	// closing is done once no batch is to be tried again, and life once none is to be tried at all.
	closing, life   context.Context
	wrapUp, abandon context.CancelFunc

	mu                      sync.Mutex
	produced, sent, dropped uint64
	err                     error
	worded                  time.Time // when err was met
	forgotten               time.Time // when err stops counting, if ever
}

func newOutlet(s signal, capacity int, timeout time.Duration, err error) *outlet {
	o := &outlet{signal: s, capacity: uint64(capacity), timeout: timeout, err: err}
	o.life, o.abandon = context.WithCancel(context.Background())
	o.closing, o.wrapUp = context.WithCancel(o.life)
	return o
}

// admit reports whether there is room for an item. The last quarter is kept for those about gaps.
func (o *outlet) admit(aboutGap bool) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	room := o.capacity
	if !aboutGap {
		room -= o.capacity / 4
	}
	admitted := o.queued() < room
	if o.produced++; !admitted {
		o.dropped++
	}
	return admitted
}

func (o *outlet) queued() uint64 { return o.produced - o.sent - o.dropped }

// deliver sends a batch of admitted items, and keeps trying while the receiver is only away.
func (o *outlet) deliver(items int, export func(context.Context) error) {
	for wait := firstBackoff; items > 0; wait = min(2*wait, maxBackoff) {
		err := o.try(export)
		if err == nil || !transient(err) || o.closing.Err() != nil {
			o.settle(items, err, time.Now().Add(refusalMemory))
			return
		}
		o.settle(0, err, time.Time{})
		select {
		case <-time.After(wait/2 + rand.N(wait/2)):
		case <-o.closing.Done():
		}
	}
}

func (o *outlet) try(export func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(o.life, o.timeout)
	defer cancel()
	return export(ctx)
}

func (o *outlet) settle(items int, err error, forgotten time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil {
		o.sent += uint64(items)
	} else {
		o.dropped += uint64(items)
	}
	if now := time.Now(); err == nil || o.err == nil || now.Sub(o.worded) >= rewordAfter {
		o.err, o.worded = err, now
	}
	o.forgotten = forgotten
}

// transient reports whether a try ended for want of an answer. Within a try, the exporter itself
// repeats what the receiver asks it to, until the deadline.
func transient(err error) bool {
	var network net.Error // which a deadline is too
	code := status.Code(err)
	return errors.As(err, &network) || code == codes.Unavailable || code == codes.DeadlineExceeded
}

func (o *outlet) trouble() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.forgotten.IsZero() && time.Now().After(o.forgotten) {
		return nil
	}
	return o.err
}

func (o *outlet) account() Sink {
	available := o.trouble() == nil
	o.mu.Lock()
	defer o.mu.Unlock()
	return Sink{Name: "telemetry-" + o.signal.noun, Produced: o.produced, Sent: o.sent, Dropped: o.dropped, Queued: o.queued(), Available: available}
}
