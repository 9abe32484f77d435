//go:build kernel

package tracker

import (
	"context"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/supervisor"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/telemetry"
)

// witness is a sensor that notes what it is told, and gives each subject a gap as it is released.
type witness struct {
	ledger *coverage.Ledger
	behind time.Time

	mu       sync.Mutex
	subjects map[string]sensor.Subject
}

func (*witness) Behavior() coverage.Behavior { return coverage.SBOM }
func (*witness) Scope() sensor.Scope         { return sensor.Scope{Containers: true} }
func (*witness) Run(context.Context)         {}
func (*witness) Work() telemetry.SensorWork  { return telemetry.SensorWork{} }
func (*witness) Probe(context.Context) error { return nil }
func (*witness) Close() error                { return nil }
func (w *witness) Behind() time.Time         { return w.behind }

func (w *witness) Source() supervisor.Source {
	return supervisor.Source{Name: coverage.ImageScan, Backends: []string{"test"}, Attach: func(string) (supervisor.Attachment, error) { return w, nil }}
}

func (*witness) Listen() (func(context.Context) error, error) {
	return func(ctx context.Context) error {
		<-ctx.Done()
		return nil
	}, nil
}

func (w *witness) Cover(s sensor.Subject) []watch.Watch {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.subjects[s.Name] = s
	return nil
}

func (w *witness) Release(subject string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, err := os.Lstat(string(w.subjects[subject].Root)); err == nil {
		w.ledger.Record(sensor.Key(subject, coverage.SBOM), coverage.Cause{Reason: coverage.ScanSkipped}, time.Time{}, time.Time{})
	}
	delete(w.subjects, subject)
}

func (w *witness) digests() (digests []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.subjects {
		digests = append(digests, s.Digest)
	}
	slices.Sort(digests)
	return digests
}

func TestASensorCoversPodsThatNothingElseSelects(t *testing.T) {
	n, w := newNode(t), &witness{subjects: map[string]sensor.Subject{}}
	n.sensors = func() []sensor.Sensor {
		w.ledger = n.ledger
		return []sensor.Sensor{w}
	}
	steady, ending := n.launch("steady", false), n.launch("ending", false)
	switchedOn := time.Now()
	w.behind = switchedOn
	n.startAgent()
	n.sync()
	report := n.await("both pods covered", func(r *v1alpha1.NodeReport) bool { return r.PodSummary == "2/2" })
	if got := report.Pods[0].Containers[0].Observed; !slices.Equal(got, []coverage.Behavior{coverage.SBOM}) {
		t.Errorf("%v is observed", got)
	}
	if gap := wantOne(t, gapsOf(report, "steady", coverage.AttachedLate)); switchedOn.Sub(gap.Start.Time) > time.Microsecond {
		t.Errorf("a pod that is older than the sensor has a gap from %v, and that was switched on at %v", gap.Start, switchedOn)
	}

	steady.pod.Containers = slices.Clone(steady.pod.Containers)
	steady.pod.Containers[0].Digest = "sha256:aa"
	n.pods["steady"] = steady.pod
	ending.exit()
	wantOne(t, gapsOf(n.sync(), "ending", coverage.ScanSkipped))
	if got := w.digests(); !slices.Equal(got, []string{"sha256:aa"}) {
		t.Errorf("the sensor has subjects with the digests %q", got)
	}

	n.record()
	n.stop()
	if got := w.digests(); got != nil {
		t.Errorf("a stopped agent left the sensor %d subjects", len(got))
	}
	n.startAgent()
	report = n.sync()
	wantOne(t, gapsOf(report, "steady", coverage.ScanSkipped))
	if gap := wantOne(t, gapsOf(report, "steady", coverage.AgentDown)); gap.Start.After(w.behind) {
		t.Errorf("the sensor had yet to report what happened at %v, and the gap starts at %v", w.behind, gap.Start)
	}
}
