package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/spool"
)

const (
	sendTimeout  = 30 * time.Second
	firstBackoff = 200 * time.Millisecond
	// With its jitter a pause is at most 9 s, so a gap outlasts a receiver's outage by less than 10.
	maxSendBackoff = 6 * time.Second
	// maxThrottle is the longest that a receiver can ask to be left alone.
	maxThrottle = 10 * time.Minute
)

func newBackoff(longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: firstBackoff, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: longest}
}

// sender takes an outlet's records to its destination.
type sender struct {
	*outlet
	checked bool
	// answers holds, by id, the final word on the records of a batch that is not finished: nil if
	// the record was taken. It keeps a batch that goes in parts from starting over.
	answers map[string]error
}

func (o *outlet) send(ctx context.Context) {
	s := &sender{outlet: o, answers: map[string]error{}}
	pauses, hurry := newBackoff(maxSendBackoff), o.hurry
	for ctx.Err() == nil {
		began := time.Now()
		o.locked(func() { o.faults.sending = began })
		sent, err := s.attempt(ctx)
		if err != nil && ctx.Err() != nil {
			return
		}
		o.locked(func() {
			if o.faults.sending = (time.Time{}); err != nil {
				o.faults.send.note(err, began, 0)
			} else if sent || len(o.waiting)+o.spooled == 0 {
				o.faults.send = fault{}
			}
		})

		if throttled, ok := errors.AsType[ThrottledError](err); ok {
			sleep(ctx, max(min(throttled.After, maxThrottle), pauses.NextBackOff()), nil)
		} else if err != nil {
			sleep(ctx, pauses.NextBackOff(), hurry)
			select {
			case <-hurry: // the little time that is left is for quick attempts
				hurry = nil
				pauses.Reset()
			default:
			}
		} else if pauses.Reset(); !sent {
			s.idle(ctx)
		}
	}
}

func (s *sender) idle(ctx context.Context) {
	if s.SpoolDir == "" {
		s.await(ctx)
		return
	}
	select {
	case <-s.ready:
	case <-ctx.Done():
	}
}

// attempt sends the oldest batch, and reports whether there was one.
func (s *sender) attempt(ctx context.Context) (bool, error) {
	if !s.checked {
		if err := s.Destination.Check(); err != nil {
			return false, err
		}
		s.checked = true
	}
	if opened := s.openedSpool(); opened != nil {
		if sent, err := s.sendSpooled(ctx, opened); sent || err != nil {
			return sent, err
		}
	}

	// A spool that does not work must not keep findings from a receiver that does.
	direct := s.SpoolDir == ""
	s.locked(func() { direct = direct || s.faults.spool.active() && s.spooled == 0 })
	if !direct {
		return false, nil
	}
	records := s.borrow()
	if len(records) == 0 {
		return false, nil
	}
	err := s.deliver(ctx, records)
	s.locked(func() {
		if err != nil {
			s.repay(0)
			return
		}
		s.repay(len(records))
		s.settle(records)
	})
	return true, err
}

func (s *sender) sendSpooled(ctx context.Context, from *spool.Spool) (bool, error) {
	batch, err := from.Oldest(batchSize)
	records, damaged := decode(batch)
	if err != nil || len(records)+damaged == 0 {
		return false, err
	}
	if err := s.deliver(ctx, records); err != nil {
		return true, err
	}
	err = from.Remove(batch)
	s.locked(func() {
		s.spooled -= len(records) + damaged
		s.settle(records)
		if s.drop(damaged, time.Now()); damaged > 0 {
			s.faults.loss.note(errors.New("findings in its spool were damaged, and their file is set aside in "+s.SpoolDir), time.Now(), faultMemory)
		}
		if err != nil {
			s.faults.spool.note(err, time.Now(), faultMemory)
		}
	})
	return true, nil
}

// deliver returns nil once there is an answer for each record.
func (s *sender) deliver(ctx context.Context, records []*finding.Record) error {
	records = slices.DeleteFunc(slices.Clone(records), func(r *finding.Record) bool {
		_, answered := s.answers[r.ID]
		return answered
	})
	if len(records) == 0 {
		return nil
	}
	sendCtx, cancel := context.WithTimeout(ctx, sendTimeout)
	err := s.Destination.Send(sendCtx, records)
	cancel()

	rejected, ok := errors.AsType[RejectedError](err)
	if err != nil && !ok {
		return err
	}
	if half := len(records) / 2; ok && rejected.Count == 0 && half > 0 {
		if err := s.deliver(ctx, records[:half]); err != nil {
			return err
		}
		return s.deliver(ctx, records[half:])
	}
	for i, r := range records {
		// A receiver that refuses a part does not say which, and only the number matters.
		if s.answers[r.ID] = nil; ok && i < max(rejected.Count, 1) {
			s.answers[r.ID] = err
		}
	}
	return nil
}

// settle counts a finished batch. The caller has the lock.
func (s *sender) settle(records []*finding.Record) {
	for _, r := range records {
		if err := s.answers[r.ID]; err != nil {
			s.drop(1, r.First)
			s.faults.loss.note(fmt.Errorf("findings were refused: %w", err), time.Now(), faultMemory)
		} else {
			s.sent++
		}
		delete(s.answers, r.ID)
	}
}
