package integrity

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/supervisor"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/internal/workload"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(tb testing.TB, errs ...error) {
	tb.Helper()
	if err := errors.Join(errs...); err != nil {
		tb.Fatal(err)
	}
}

func equal[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func sum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// rig is a sensor under a supervisor. It watches the folder "w" of dir.
type rig struct {
	t            testing.TB
	dir, state   string
	backend      string
	opts         Options
	sensor       *Sensor
	ledger       *coverage.Ledger
	supervisor   *supervisor.Supervisor
	stop         func()
	beforeReport func(finding.Violation)

	mu    sync.Mutex
	found []finding.Violation
}

func newRig(tb testing.TB, dir, backend string) *rig {
	dir, err := filepath.EvalSymlinks(dir)
	r := &rig{t: tb, dir: dir, state: filepath.Join(tb.TempDir(), "sensors"), backend: backend}
	must(tb, err, os.Mkdir(r.path("w"), 0o755))
	r.opts = Options{
		Folders: []string{r.path("w")}, ScanInterval: time.Hour, MaxFiles: 100_000, MaxFileSize: 1 << 20,
		// It would describe every process of this machine, so it is tested in guests.
		Lineage: func() (*bpf.Lineage, error) { return nil, errors.New("not in this test") },
	}
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name, content string) {
	r.t.Helper()
	must(r.t, os.MkdirAll(filepath.Dir(r.path(name)), 0o755), os.WriteFile(r.path(name), []byte(content), 0o644))
}

func (r *rig) rename(from, to string) { r.t.Helper(); must(r.t, os.Rename(r.path(from), r.path(to))) }
func (r *rig) remove(name string)     { r.t.Helper(); must(r.t, os.RemoveAll(r.path(name))) }

func (r *rig) setting() sensor.Setting {
	r.ledger = coverage.New(coverage.Options{Freshness: time.Hour})
	return sensor.Setting{Ledger: r.ledger, Dir: r.state, Log: slog.New(slog.DiscardHandler), Deliver: r.deliver}
}

// start returns when the first scan is over.
func (r *rig) start() {
	r.t.Helper()
	r.sensor = New(r.opts, r.setting())
	r.sensor.pid = math.MaxUint32 // or the test's changes would be the agent's own
	source := r.sensor.Source()
	source.Backends = []string{r.backend}
	r.supervisor = supervisor.New(supervisor.Options{
		Ledger: r.ledger, Sources: []supervisor.Source{source}, Interval: time.Hour,
		Audit: func(context.Context) { r.ledger.Confirm(key(), time.Now()) },
	})
	r.ledger.Expect(key(), coverage.FileIntegrity)
	r.ledger.Start(workload.Host, time.Now())
	r.sensor.Cover(sensor.Subject{Name: workload.Host, Root: "/proc/self/root"})

	sources, stopSources := context.WithCancel(context.Background())
	work, stopWork := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		_ = r.supervisor.Run(sources) // Close gives no error
		stopWork()
	})
	running.Go(func() { r.sensor.Run(work) })
	r.stop = func() { stopSources(); running.Wait() }
	r.t.Cleanup(r.stop)
	r.await("the first scan", func() bool { return r.done("scanned") > 0 })
}

func (r *rig) deliver(v finding.Violation) bool {
	if r.beforeReport != nil {
		r.beforeReport(v)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.found = append(r.found, v)
	return true
}

func (r *rig) done(outcome string) uint64 { return r.sensor.Work().Done[outcome] }

func (r *rig) await(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("waited in vain for %s, with the gaps %+v", what, r.ledger.Gaps())
		}
	}
}

func (r *rig) scan() {
	r.t.Helper()
	scans := r.done("scanned")
	r.sensor.queue.change(func() { r.sensor.queue.scan = true })
	r.await("a scan", func() bool { return r.done("scanned") > scans })
}

// take returns the findings since the last call, once all that has happened is reported.
func (r *rig) take() (found []finding.Violation) {
	r.t.Helper()
	must(r.t, r.supervisor.Round(r.t.Context()))
	r.await("the reports", func() bool {
		next, _, oldest := r.sensor.queue.peek()
		return oldest.IsZero() && !next.scan && r.sensor.busy.Load() == nil
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	found, r.found = r.found, nil
	return found
}

// expect takes the findings, and compares them with lines such as "Renamed w/b from w/a".
func (r *rig) expect(want ...string) (files map[string]*finding.FileChange) {
	r.t.Helper()
	files = map[string]*finding.FileChange{}
	var got []string
	for _, v := range r.take() {
		line := fmt.Sprint(v.Reading.File.Change, " ", strings.TrimPrefix(v.Target, r.dir+"/"))
		if from := text.Original(v.Reading.File.From); from != "" {
			line += " from " + strings.TrimPrefix(from, r.dir+"/")
		}
		got, files[line] = append(got, line), v.Reading.File
	}
	equal(r.t, "changes", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	if r.t.Failed() {
		r.t.FailNow()
	}
	return files
}

// gaps returns the messages of those that are open, or else closed, by reason. A slow start's are left out.
func (r *rig) gaps(open bool) map[coverage.Reason]string {
	messages := map[coverage.Reason]string{}
	for _, gap := range r.ledger.Gaps() {
		if gap.End.IsZero() == open && (open || gap.Cause.Reason != coverage.AttachedLate && gap.Cause.Reason != coverage.CanaryMissed) {
			messages[gap.Cause.Reason] += gap.Cause.Message
		}
	}
	return messages
}

func (r *rig) expectGap(open bool, reason coverage.Reason, part string) {
	r.t.Helper()
	if gaps := r.gaps(open); !strings.Contains(gaps[reason], part) {
		r.t.Errorf("no gap of %s has %q; those with open=%v are %q", reason, part, open, gaps)
	}
}
