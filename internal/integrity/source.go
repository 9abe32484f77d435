package integrity

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/internal/supervisor"
)

const (
	backendFanotify = "fanotify"
	backendScan     = "scan"

	firstProbe = 2 * time.Second
	// stuck is how long one call may keep the worker, as a mount that does not answer does.
	stuck = time.Minute
)

// attachment is a backend. That of the scan has no group, and says why.
type attachment struct {
	sensor    *Sensor
	group     *group
	ungrouped error
	// unproved is the current shift, until a canary has come back in it.
	unproved *shift
	proved   bool
}

// shift is the life of one reader. The worker does nothing outside one, as when the agent is off.
type shift struct {
	*attachment
	reading context.Context
}

// Source implements [sensor.Sensor].
func (s *Sensor) Source() supervisor.Source {
	refusal := errors.New("fanotify has not been tried")
	attach := func(backend string) (supervisor.Attachment, error) {
		if backend == backendScan {
			return &attachment{sensor: s, ungrouped: refusal}, nil
		}
		g, err := openGroup(newPlaces(2*s.MaxFiles + maxBursts))
		if refusal = err; err == nil {
			return &attachment{sensor: s, group: g}, nil
		}
		// The scan is for good, so it is only for a kernel that will give the same answer again.
		switch errno, _ := errors.AsType[unix.Errno](err); errno {
		case unix.EPERM, unix.EACCES:
			return nil, coverage.CauseOf(err, coverage.PermissionDenied)
		case unix.ENOSYS, unix.EINVAL, unix.ENODEV, unix.EOPNOTSUPP:
			return nil, coverage.CauseOf(err, coverage.KernelUnsupported)
		default:
			return nil, inconclusive(err)
		}
	}
	return supervisor.Source{Name: coverage.FileIntegrity, Backends: []string{backendFanotify, backendScan}, Attach: attach}
}

func inconclusive(err error) error { return fmt.Errorf("%w: %w", supervisor.ErrInconclusive, err) }

func (a *attachment) Listen() (func(context.Context) error, error) {
	reading, end := context.WithCancel(context.Background())
	a.unproved = &shift{a, reading}
	return func(ctx context.Context) error {
		defer end()
		if a.group == nil {
			<-ctx.Done()
			return ctx.Err()
		}
		r := &reader{Sensor: a.sensor, group: a.group, drained: time.Now(), uptime: host.Uptime(), actors: map[uint32]*actor{}}
		return r.read(ctx)
	}, nil
}

func (a *attachment) Probe(ctx context.Context) error {
	s := a.sensor
	if err := a.sendCanary(ctx); err != nil {
		return err
	}
	if since := s.busy.Load(); since != nil && time.Since(*since) > stuck {
		return inconclusive(coverage.Cause{Reason: coverage.ScanFailed, Message: "a read of the folders has not returned for over a minute"})
	}
	if a.proved = true; a.unproved != nil {
		s.gaps.raise(indexing(), time.Time{})
		select {
		case <-s.shifts: // it has ended, unserved
		default:
		}
		s.shifts <- a.unproved
		a.unproved = nil
	}
	return nil
}

func (a *attachment) sendCanary(ctx context.Context) error {
	switch {
	case a.group == nil:
		return nil
	case a.proved:
		return a.group.sync(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, firstProbe)
	defer cancel()
	if err := a.group.sync(ctx); err != nil {
		return inconclusive(err) // a busy machine is no reason to do without fanotify
	}
	return nil
}

func (a *attachment) Close() error {
	if a.group != nil {
		a.group.close()
	}
	return nil
}

func indexing() coverage.Cause {
	return coverage.Cause{Reason: coverage.AttachedLate, Message: "the first scan of the folders is not over"}
}
