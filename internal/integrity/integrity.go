// Package integrity is the sensor that reports changes to the files in chosen folders of the host.
package integrity

import (
	"fmt"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/telemetry"
)

// Options are the command line's.
type Options struct {
	Folders, Exclude []string
	ScanInterval     time.Duration
	MaxFiles         int
	MaxFileSize      uint64
	// Lineage starts the record of the machine's processes. It is [bpf.OpenLineage].
	Lineage func() (*bpf.Lineage, error)
}

// Check names the flag that is wrong.
func (o Options) Check() error {
	for _, folder := range o.Folders {
		if !path.IsAbs(folder) || strings.ContainsRune(folder, 0) {
			return fmt.Errorf("--integrity: %q is not an absolute path", folder)
		}
	}
	for _, pattern := range o.Exclude {
		switch _, err := path.Match(pattern, ""); {
		case err != nil:
			return fmt.Errorf("--integrity-exclude: %q: %w", pattern, err)
		case strings.Contains(pattern, "**"):
			return fmt.Errorf("--integrity-exclude: %q has **; a name matches at any depth, and a folder takes all below it along", pattern)
		case pattern != path.Clean(pattern) || strings.Contains(pattern, "/") && !path.IsAbs(pattern):
			return fmt.Errorf("--integrity-exclude: %q is neither a name nor a clean absolute path", pattern)
		}
	}
	switch {
	case o.ScanInterval < time.Second:
		return fmt.Errorf("--integrity-scan-interval is %v, and must be at least 1s", o.ScanInterval)
	case o.MaxFiles < 1 || o.MaxFiles > 10_000_000:
		return fmt.Errorf("--integrity-max-files is %d, and must be from 1 to 10000000", o.MaxFiles)
	}
	return nil
}

// Sensor covers the host. A reader follows fanotify, and a worker compares files with an index.
type Sensor struct {
	Options
	sensor.Setting
	pid uint32

	// covered is closed by the first Cover.
	covered  chan struct{}
	cover    sync.Once
	hostRoot atomic.Pointer[rootfs.Root]
	// shifts holds the latest that the worker has yet to begin.
	shifts chan *shift

	// scope and lineage are nil until the first scan begins.
	scope   atomic.Pointer[scope]
	lineage atomic.Pointer[lineage]
	queue   queue
	gaps    gaps
	// busy is when the worker last got on, or nil while it waits.
	busy atomic.Pointer[time.Time]
	work struct{ reported, hashed, scanned, skipped, failed, overflowed atomic.Uint64 }
}

// New needs options that have passed Check.
func New(opts Options, setting sensor.Setting) *Sensor {
	opts.Folders = mapped(opts.Folders, path.Clean)
	return &Sensor{
		Options: opts, Setting: setting, pid: uint32(os.Getpid()), covered: make(chan struct{}), shifts: make(chan *shift, 1),
		queue: queue{news: make(chan struct{}, 1)},
		gaps:  gaps{ledger: setting.Ledger, open: map[coverage.Reason]coverage.Cause{coverage.AttachedLate: indexing()}},
	}
}

// Behavior implements [sensor.Sensor].
func (*Sensor) Behavior() coverage.Behavior { return coverage.Integrity }

// Scope implements [sensor.Sensor].
func (*Sensor) Scope() sensor.Scope { return sensor.Scope{Host: true} }

// Cover implements [sensor.Sensor]. The host's root must be a process's, in /proc.
func (s *Sensor) Cover(host sensor.Subject) []watch.Watch {
	if host.Root != "" {
		s.hostRoot.Store(&host.Root)
		s.cover.Do(func() { close(s.covered) })
	}
	s.gaps.repeat()
	return nil
}

func (s *Sensor) root() rootfs.Root { return *s.hostRoot.Load() }

// Release implements [sensor.Sensor].
func (s *Sensor) Release(string) {
	if since := s.Behind(); !since.IsZero() {
		s.Ledger.Record(key(), coverage.Cause{Reason: coverage.AgentDown, Message: "the agent stopped with changes to files yet to be reported"}, since, time.Time{})
	}
}

// Behind implements [sensor.Lagging].
func (s *Sensor) Behind() time.Time {
	_, _, oldest := s.queue.peek()
	return oldest
}

// Work implements [sensor.Sensor].
func (s *Sensor) Work() telemetry.SensorWork {
	_, queued, _ := s.queue.peek()
	return telemetry.SensorWork{Source: coverage.FileIntegrity, Queued: uint64(queued), Done: map[string]uint64{
		"reported": s.work.reported.Load(), "hashed": s.work.hashed.Load(), "scanned": s.work.scanned.Load(),
		"skipped": s.work.skipped.Load(), "failed": s.work.failed.Load(), "overflowed": s.work.overflowed.Load(),
	}}
}
