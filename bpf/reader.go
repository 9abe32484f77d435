package bpf

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Reader reads the events of one set of programs. What it has not read stays in the ring for the next.
type Reader struct {
	ring    *ring
	stopped chan struct{}

	mu      sync.Mutex
	handled uint64 // the position up to which events have been
	drains  []*drain
	closed  bool
}

// drain waits until a position has been handled.
type drain struct {
	until uint64
	done  chan struct{}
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
	ring, err := openRing(used[name])
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	return &Reader{ring: ring, handled: ring.consumed.Load(), stopped: make(chan struct{})}, nil
}

// Run hands each event, or the reason that it could not be decoded, to handle. It returns when
// the context ends or the ring fails, with the reader closed. It must be called, and only once.
func (r *Reader) Run(ctx context.Context, handle func(Event, error)) (err error) {
	defer func() { err = errors.Join(err, r.close()) }()
	defer context.AfterFunc(ctx, func() { _ = r.ring.file.SetReadDeadline(time.Unix(1, 0)) })() // fails only if the reader is closed

	poller, err := r.ring.file.SyscallConn()
	if err != nil {
		return fmt.Errorf("read ring: %w", err)
	}
	var readErr error
	err = poller.Read(func(uintptr) (done bool) {
		readErr = r.readAvailable(ctx, handle)
		return readErr != nil
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("read ring: %w", errors.Join(readErr, err))
}

func (r *Reader) readAvailable(ctx context.Context, handle func(Event, error)) error {
	for ctx.Err() == nil {
		record, next, err := r.ring.peek()
		if next == 0 {
			return err
		}
		event, err := decode(record)
		r.ring.consumed.Store(next)
		handle(event, err)
		r.advance(next)
	}
	return ctx.Err()
}

func (r *Reader) advance(handled uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.handled = handled; len(r.drains) > 0 && r.drains[0].until <= handled; r.drains = r.drains[1:] {
		close(r.drains[0].done)
	}
}

func (r *Reader) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	close(r.stopped)
	return r.ring.close()
}

// Drain returns once every event that is in the ring now has been handled, however many follow.
func (r *Reader) Drain(ctx context.Context) error {
	d := &drain{done: make(chan struct{})}
	r.mu.Lock()
	if !r.closed {
		if d.until = r.ring.produced.Load(); d.until <= r.handled {
			r.mu.Unlock()
			return nil
		}
		r.drains = append(r.drains, d)
	}
	r.mu.Unlock()

	select {
	case <-d.done:
		return nil
	case <-r.stopped:
		return errors.New("drain ring: its reader has stopped")
	case <-ctx.Done():
		r.mu.Lock()
		defer r.mu.Unlock()
		r.drains = slices.DeleteFunc(r.drains, func(other *drain) bool { return other == d })
		return fmt.Errorf("drain ring: %w", context.Cause(ctx))
	}
}
