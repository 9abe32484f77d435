// Package imagescan is the sensor that gives each running image an SBOM, once for the whole cluster.
// The agent only finds the layers and stores the result: a sidecar unpacks and scans them.
package imagescan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/oci"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/supervisor"
	"github.com/sightline-runtime/sightline/internal/syft"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/telemetry"
)

const (
	// patience is how long a container may wait for its SBOM before that is a gap. An image does not
	// change, so a scan that is late misses nothing.
	patience = 15 * time.Minute
	// An image that no container runs is remembered for linger, so that a job's next run is covered at once.
	linger, maxIdle = time.Hour, 256
)

// The outcomes of [Sensor.Work].
const (
	completed = "completed"
	shared    = "shared"
	tooLarge  = "too_large"
	failed    = "failed"
)

// Options configures a Sensor.
type Options struct {
	// Socket is the scanner's.
	Socket string
	// MaxSize and Timeout bound one scan.
	MaxSize int64
	Timeout time.Duration
	// Host is the folder in /proc of a process that has the host's root and mounts.
	Host string
	// ContentStore is containerd's, as the host names it.
	ContentStore string
}

// Sensor is a [sensor.Sensor].
type Sensor struct {
	opts    Options
	setting sensor.Setting
	scanner syft.Client
	store   store
	// lookUp and scanNext wake the two goroutines of Run.
	lookUp, scanNext chan struct{}

	mu         sync.Mutex
	containers map[string]*container
	images     map[string]*image
	done       map[string]uint64
	// session lasts while the source is up. It is nil until that has been.
	session context.Context
}

type container struct {
	root  rootfs.Root
	since time.Time
	// image is nil until the pod's status gives a digest, and fault is set if that is not one.
	image *image
	fault error
	// raised is the cause of its open gap.
	raised coverage.Cause
}

type image struct {
	digest oci.Digest
	name   string
	users  int
	// idle is when the last container ended.
	idle time.Time
	// stored is set while the cluster has its SBOM, and cause while something keeps it from having one.
	stored bool
	cause  coverage.Cause
	// due is when to look at its ImageSBOM next, unless it is queued for a scan, or being scanned.
	due, queued time.Time
	backoff     time.Duration
}

// New makes no request.
func New(opts Options, setting sensor.Setting) (*Sensor, error) {
	if setting.API == nil {
		return nil, errors.New("SBOMs of running images are kept in a cluster; without one, use `sightline sbom ARCHIVE`")
	}
	store, err := newStore(setting.API, setting.Node, opts.MaxSize)
	if err != nil {
		return nil, err
	}
	return &Sensor{
		opts: opts, setting: setting, scanner: syft.NewClient(opts.Socket), store: store,
		lookUp: make(chan struct{}, 1), scanNext: make(chan struct{}, 1),
		containers: map[string]*container{}, images: map[string]*image{},
		done: map[string]uint64{completed: 0, shared: 0, tooLarge: 0, failed: 0},
	}, nil
}

// Behavior is sbom.
func (*Sensor) Behavior() coverage.Behavior { return coverage.SBOM }

// Scope is containers.
func (*Sensor) Scope() sensor.Scope { return sensor.Scope{Containers: true} }

// Work counts as queued every image that waits for an SBOM and has not failed.
func (s *Sensor) Work() telemetry.SensorWork {
	s.mu.Lock()
	defer s.mu.Unlock()
	work := telemetry.SensorWork{Source: coverage.ImageScan, Done: maps.Clone(s.done)}
	for _, i := range s.images {
		if !i.stored && i.cause.Reason == "" {
			work.Queued++
		}
	}
	return work
}

// Cover notes a container's image, once its digest is known.
func (s *Sensor) Cover(subject sensor.Subject) []watch.Watch {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.containers[subject.Name]
	if c == nil {
		c = &container{since: time.Now()}
		s.containers[subject.Name] = c
	}
	if c.root = subject.Root; c.image == nil && subject.Digest != "" {
		if c.fault = oci.Digest(subject.Digest).Check(); c.fault == nil {
			if c.image = s.images[subject.Digest]; c.image == nil {
				c.image = &image{digest: oci.Digest(subject.Digest)}
				s.images[subject.Digest] = c.image
			}
			c.image.users++
			c.image.name = cmp.Or(c.image.name, subject.Image)
			wake(s.lookUp)
		}
	}
	s.judge(subject.Name, c)
	return nil
}

// Release records a gap for a container that ends with no SBOM. Its image may still get one from the content store.
func (s *Sensor) Release(subject string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.containers[subject]
	if c == nil {
		return
	}
	delete(s.containers, subject)
	if c.raised.Reason == "" && (c.image == nil || !c.image.stored) {
		cause := coverage.Cause{Reason: coverage.ScanSkipped, Message: "the container or the agent ended before the image had an SBOM"}
		s.setting.Ledger.Record(sensor.Key(subject, coverage.SBOM), cause, c.since, time.Time{})
	}
	if c.image != nil {
		c.image.users--
		c.image.idle = time.Now()
		s.forget()
	}
}

// forget drops the images that have been idle for too long, and the oldest if there are too many.
func (s *Sensor) forget() {
	var oldest *image
	idle := 0
	for digest, i := range s.images {
		switch {
		case i.users > 0:
		case time.Since(i.idle) > linger:
			delete(s.images, digest)
		default:
			if idle++; oldest == nil || i.idle.Before(oldest.idle) {
				oldest = i
			}
		}
	}
	if idle > maxIdle {
		delete(s.images, string(oldest.digest))
	}
}

// judge brings a container's gap up to date. A new cause is raised before the old one ends.
func (s *Sensor) judge(subject string, c *container) {
	var cause coverage.Cause
	switch late := time.Since(c.since) >= patience; {
	case c.fault != nil:
		cause = coverage.Cause{Reason: coverage.ScanSkipped, Message: "identify the image: " + c.fault.Error()}
	case c.image == nil && late:
		cause = coverage.Cause{Reason: coverage.ScanSkipped, Message: "the pod's status gives no digest for the image"}
	case c.image == nil || c.image.stored:
	case c.image.cause.Reason != "":
		cause = c.image.cause
	case late:
		cause = coverage.Cause{Reason: coverage.ScanSkipped, Message: fmt.Sprintf("image %s has waited more than %.0f minutes for its scan", c.image.digest, patience.Minutes())}
	}
	if cause == c.raised {
		return
	}
	key := sensor.Key(subject, coverage.SBOM)
	if cause.Reason != "" {
		since := c.since
		if c.raised.Reason != "" {
			since = time.Now()
		}
		s.setting.Ledger.Raise(key, cause, since)
	}
	if c.raised.Reason != "" && c.raised.Reason != cause.Reason {
		s.setting.Ledger.Resolve(key, c.raised.Reason)
	}
	c.raised = cause
}

func wake(waiter chan struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}

// Source is up while the scanner answers that its canary was found.
func (s *Sensor) Source() supervisor.Source {
	return supervisor.Source{
		Name: coverage.ImageScan, Backends: []string{"syft"},
		Attach: func(string) (supervisor.Attachment, error) { return &attachment{sensor: s}, nil },
	}
}

// attachment begins a session with its first good probe. One probe that is missed does not end a scan.
type attachment struct {
	sensor *Sensor
	end    context.CancelFunc
}

func (*attachment) Listen() (func(context.Context) error, error) {
	return func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}, nil
}

func (a *attachment) Probe(ctx context.Context) error {
	s := a.sensor
	if a.end == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
	}
	if err := s.scanner.Check(ctx); err != nil {
		return coverage.Cause{Reason: coverage.ScannerUnavailable, Message: "the SBOM scanner: " + err.Error()}
	}
	if a.end == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.session, a.end = context.WithCancel(context.WithoutCancel(ctx))
		wake(s.lookUp)
		wake(s.scanNext)
	}
	return nil
}

func (a *attachment) Close() error {
	if a.end != nil {
		a.end()
	}
	return nil
}
