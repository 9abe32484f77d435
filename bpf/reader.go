package bpf

import (
	"context"
	"errors"
	"fmt"

	"github.com/cilium/ebpf/ringbuf"
)

// Reader reads the events of one set of programs. What it has not read stays in the ring for the next.
type Reader struct {
	ring    *ringbuf.Reader
	drains  chan chan struct{}
	stopped chan struct{}
}

// NewReader opens the ring that a set of programs writes to. A ring takes one reader at a time.
func (k *Kernel) NewReader(hooks Hooks) (*Reader, error) {
	name := map[Hooks]string{
		LSM: "file_ring", FmodRet: "file_ring", Tracepoint: "file_ring", Args: "args_ring",
		Cgroup: "network_ring", Protocols: "network_ring", DNS: "dns_ring",
	}[hooks]
	if own := optionalMaps()[hooks]; own != nil {
		name = own[0]
	}
	used, err := k.mapsFor(hooks)
	if err != nil {
		return nil, err
	}
	ring, err := ringbuf.NewReader(used[name])
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	return &Reader{ring: ring, drains: make(chan chan struct{}, 1), stopped: make(chan struct{})}, nil
}

// Run hands each event, or the reason that it could not be decoded, to handle. It returns when
// the context ends or the ring fails, with the reader closed. It must be called, and only once.
func (r *Reader) Run(ctx context.Context, handle func(Event, error)) error {
	defer close(r.stopped)
	defer r.ring.Close()
	defer context.AfterFunc(ctx, func() { _ = r.ring.Flush() })() // fails only if the reader is closed

	var (
		record  ringbuf.Record
		waiting chan struct{}
		backlog int // the bytes that are left of what the ring held when waiting began
	)
	for ctx.Err() == nil {
		switch err := r.ring.ReadInto(&record); {
		case err == nil:
			handle(decode(record.RawSample))
			backlog -= (8 + len(record.RawSample) + 7) &^ 7 // with its header and padding
		case !errors.Is(err, ringbuf.ErrFlushed):
			return fmt.Errorf("read ring: %w", err)
		}

		for waiting != nil && backlog <= 0 || waiting == nil && len(r.drains) > 0 {
			if waiting != nil {
				close(waiting)
				waiting = nil
			} else {
				waiting, backlog = <-r.drains, r.ring.AvailableBytes()
			}
		}
	}
	return ctx.Err()
}

// Drain returns once every event that is in the ring now has been handled, however many follow.
func (r *Reader) Drain(ctx context.Context) error {
	done, drains := make(chan struct{}), r.drains
	for {
		select {
		case drains <- done:
			drains = nil
			if err := r.ring.Flush(); err != nil {
				return fmt.Errorf("drain ring: %w", err)
			}
		case <-done:
			return nil
		case <-r.stopped:
			return errors.New("drain ring: its reader has stopped")
		case <-ctx.Done():
			return fmt.Errorf("drain ring: %w", context.Cause(ctx))
		}
	}
}
