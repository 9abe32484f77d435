package facts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/apiread"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/supervisor"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/telemetry"
)

const (
	interval = time.Minute
	// runtimeInterval spares the API server: a runtime is seldom upgraded under a running agent.
	runtimeInterval = 15 * time.Minute
	lookupTimeout   = 5 * time.Second
	probeTimeout    = 2 * time.Second
	// canaryVariable is one that every kernel has, with a value that is known.
	canaryVariable, canaryValue = "kernel.ostype", "Linux"
)

// Sensor keeps the facts current. It has no subjects, and makes no findings.
type Sensor struct {
	view View
	// api is nil outside a cluster.
	api  *apiread.Client
	node string

	latest            atomic.Pointer[v1alpha1.HostFacts]
	complete, partial atomic.Uint64
}

// New is a [sensor.Maker].
func New(setting sensor.Setting) (sensor.Sensor, error) {
	if setting.API == nil {
		return &Sensor{view: Own}, nil
	}
	api, err := apiread.New(setting.API)
	if err != nil {
		return nil, err
	}
	return &Sensor{view: Init, api: api, node: setting.Node}, nil
}

// Facts returns the latest, which must not be changed. It is nil while the source is down.
func (s *Sensor) Facts() *v1alpha1.HostFacts { return s.latest.Load() }

// Behavior implements [sensor.Sensor].
func (*Sensor) Behavior() coverage.Behavior { return coverage.Facts }

// Scope is empty.
func (*Sensor) Scope() sensor.Scope { return sensor.Scope{} }

// Cover is never called, since the scope is empty.
func (*Sensor) Cover(sensor.Subject) []watch.Watch { return nil }

// Release is never called, since the scope is empty.
func (*Sensor) Release(string) {}

// Run only waits. The loop is the source's reader, and so stops when the agent is switched off too.
func (*Sensor) Run(ctx context.Context) { <-ctx.Done() }

// Work counts readings.
func (s *Sensor) Work() telemetry.SensorWork {
	return telemetry.SensorWork{Source: coverage.HostFacts, Done: map[string]uint64{"complete": s.complete.Load(), "partial": s.partial.Load()}}
}

// Source implements [sensor.Sensor].
func (s *Sensor) Source() supervisor.Source {
	return supervisor.Source{
		Name: coverage.HostFacts, Backends: []string{"procfs"},
		Attach: func(string) (supervisor.Attachment, error) { return &reader{Sensor: s}, nil },
	}
}

// reader is the attached source.
type reader struct {
	*Sensor
	// ready is closed once the loop has a reading, and read is when it took its latest.
	ready chan struct{}
	read  atomic.Pointer[time.Time]
}

func (r *reader) Listen() (func(context.Context) error, error) {
	ready := make(chan struct{})
	r.ready = ready
	return func(ctx context.Context) error {
		r.loop(ctx, ready)
		return context.Cause(ctx)
	}, nil
}

func (r *reader) Close() error { return nil }

func (r *reader) loop(ctx context.Context, ready chan<- struct{}) {
	defer r.latest.Store(nil)
	var runtime string
	var asked time.Time
	r.refresh(runtime)
	close(ready)
	for {
		// Until the Node has told, the runtime goes by its socket, with no version.
		if r.api != nil && time.Since(asked) >= runtimeInterval {
			if told := r.nodeRuntime(ctx); told != "" {
				runtime, asked = told, time.Now()
				r.refresh(runtime)
			}
		}
		if !instant.Sleep(ctx, interval) {
			return
		}
		r.refresh(runtime)
	}
}

func (r *reader) refresh(runtime string) {
	f := r.view.Read()
	if runtime != "" {
		f.Runtime = runtime
		delete(f.Unreadable, "runtime")
	}
	r.latest.Store(f)
	r.read.Store(new(time.Now()))
	if len(f.Unreadable) == 0 {
		r.complete.Add(1)
	} else {
		r.partial.Add(1)
	}
}

// nodeRuntime returns what the kubelet says, or nothing. A Node that cannot be read is a gap already,
// since the agent watches it too.
func (s *Sensor) nodeRuntime(ctx context.Context) (runtime string) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	query := apiread.Query{APIVersion: "v1", Resource: "nodes", Fields: "metadata.name=" + s.node}
	_, _ = apiread.Each(ctx, s.api, query, func(node *corev1.Node) bool {
		runtime = fit(node.Status.NodeInfo.ContainerRuntimeVersion)
		return false
	})
	return runtime
}

// Probe reads a variable as the walk does, and checks that the loop is going round.
func (r *reader) Probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	select {
	case <-r.ready:
	case <-ctx.Done():
		return fmt.Errorf("wait for the host's facts: %w", context.Cause(ctx))
	}
	if read := *r.read.Load(); time.Since(read) > 2*interval {
		return fmt.Errorf("the host's facts have not been read since %s", read.UTC().Format(time.RFC3339))
	}
	value, err := readVariable(canaryVariable)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return coverage.CauseOf(err, coverage.PermissionDenied)
	case err == nil && value != canaryValue:
		return fmt.Errorf("%s reads %q: /proc/sys is not the kernel's", canaryVariable, value)
	default:
		return err
	}
}
