package bus

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/spool"
)

const maxStoreBackoff = time.Second

func (o *outlet) openSpool() error {
	if o.SpoolDir == "" || o.openedSpool() != nil {
		return nil
	}
	opened, err := spool.Open(o.SpoolDir, o.SpoolSize)
	if err != nil {
		return err
	}
	left := opened.Len()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.spool, o.spooled, o.produced, o.faults.spool = opened, left, o.produced+left, fault{}
	if err := opened.Later(); err != nil {
		o.faults.loss.note(err, time.Now(), faultMemory)
	}
	return nil
}

func (o *outlet) openedSpool() *spool.Spool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.spool
}

// store moves records from memory to the spool until the context ends, and once more when the
// sender has given back what it had.
func (o *outlet) store(ctx context.Context, senderEnded <-chan struct{}) {
	pauses := newBackoff(maxStoreBackoff)
	for going := true; going; {
		if o.storeWaiting() {
			pauses.Reset()
			going = o.await(ctx)
		} else {
			going = sleep(ctx, pauses.NextBackOff(), nil)
		}
	}
	sleep(context.WithoutCancel(ctx), letGo, senderEnded)
	for stored := true; stored && o.inMemory() > 0; {
		stored = o.storeWaiting()
	}
}

func (o *outlet) inMemory() (records int) {
	o.locked(func() { records = len(o.waiting) })
	return records
}

// storeWaiting spools one batch, and returns false if it is too soon to try another.
func (o *outlet) storeWaiting() bool {
	defer wake(o.ready)
	if err := o.openSpool(); err != nil {
		o.locked(func() { o.faults.spool.note(err, time.Now(), faultMemory) })
		return false
	}
	records := o.borrow()
	if len(records) == 0 {
		return o.inMemory() == 0
	}
	lines := make([][]byte, len(records))
	for i, r := range records {
		lines[i] = r.JSON()
	}
	stored, err := o.openedSpool().Append(lines)
	o.locked(func() {
		o.repay(stored)
		o.spooled += stored
		switch {
		case err == nil:
			o.faults.spool = fault{}
		case !errors.Is(err, spool.ErrFull) || o.spooled == 0: // a backlog is no fault of the spool's
			o.faults.spool.note(err, time.Now(), faultMemory)
		}
		if len(o.waiting) > 0 {
			wake(o.arrived)
		}
	})
	return err == nil
}

// decode returns the records of a batch that are intact, and how many are not.
func decode(batch spool.Batch) (records []*finding.Record, damaged int) {
	for _, line := range batch.Records {
		if r := new(finding.Record); json.Unmarshal(line, r) == nil && r.ID != "" {
			records = append(records, r)
		}
	}
	return records, batch.Damaged + len(batch.Records) - len(records)
}
