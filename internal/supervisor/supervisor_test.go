package supervisor

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/sightline-runtime/sightline/coverage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	files = coverage.OpenExecObserve
	execs = coverage.ExecTrace
)

// machine is what the fake backends of one source run on.
type machine struct {
	mu        sync.Mutex
	attachErr map[string]error
	probeErr  map[string]error
	attaches  []time.Time
	listens   int
	attached  int
	crash     chan error
}

func newMachine() *machine {
	return &machine{attachErr: map[string]error{}, probeErr: map[string]error{}, crash: make(chan error)}
}

func (m *machine) with(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *machine) attach(backend string) (Attachment, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.attaches = append(m.attaches, time.Now())
	if err := m.attachErr[backend]; err != nil {
		return nil, err
	}
	m.attached++
	return fake{m, backend}, nil
}

type fake struct {
	*machine
	backend string
}

func (f fake) Listen() (func(context.Context) error, error) {
	f.with(func() { f.listens++ })
	return func(ctx context.Context) error {
		select {
		case err := <-f.crash:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}, nil
}

func (f fake) Probe(ctx context.Context) (err error) {
	select {
	case <-time.After(time.Millisecond):
		f.with(func() { err = f.probeErr[f.backend] })
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f fake) Close() error {
	f.with(func() { f.attached-- })
	return nil
}

type bench struct {
	*Supervisor
	t            *testing.T
	ledger       *coverage.Ledger
	files, execs *machine
}

func newBench(t *testing.T, optional ...coverage.Source) *bench {
	t.Helper()
	b := &bench{t: t, ledger: coverage.New(coverage.Options{}), files: newMachine(), execs: newMachine()}
	b.Supervisor = New(Options{Ledger: b.ledger, Audit: func(context.Context) {}, Sources: []Source{
		{Name: files, Backends: []string{"best", "next"}, Attach: b.files.attach},
		{Name: execs, Needs: files, Optional: slices.Contains(optional, execs), Backends: []string{"only"}, Attach: b.execs.attach},
	}})
	return b
}

// start runs the supervisor until the test ends, and then checks that nothing stays attached.
func (b *bench) start() {
	ended := make(chan error)
	go func() { ended <- b.Run(b.t.Context()) }()
	b.t.Cleanup(func() {
		if err := <-ended; err != nil || b.files.attached != 0 || b.execs.attached != 0 {
			b.t.Errorf("Run gave %v, with %d and %d attachments left", err, b.files.attached, b.execs.attached)
		}
	})
}

func (b *bench) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// want checks a source's backend if it is to be Covered, and otherwise its reason.
func (b *bench) want(source coverage.Source, state coverage.State, detail string) coverage.SourceStatus {
	b.t.Helper()
	sources := b.ledger.Sources()
	status := sources[slices.IndexFunc(sources, func(s coverage.SourceStatus) bool { return s.Source == source })]
	got := string(status.Cause.Reason)
	if status.State == coverage.Covered {
		got = status.Backend
	}
	if status.State != state || got != detail {
		b.t.Errorf("%s is %s (%s), want %s (%s): %s", source, status.State, got, state, detail, status.Cause.Message)
	}
	return status
}

func TestAttachedIsNotReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		b.files.probeErr["best"] = errors.New("never ran")
		b.start()
		b.pass(0)
		b.want(files, coverage.Unknown, "")

		if err := b.Round(t.Context()); err != nil {
			t.Fatal(err)
		}
		b.want(files, coverage.Covered, "next")
		b.want(execs, coverage.Covered, "only")
		if got := b.Rejections(files); len(got) != 1 || got[0] != (Rejection{"best", coverage.Cause{Reason: coverage.CanaryMissed, Message: "never ran"}}) {
			t.Errorf("rejections are %+v", got)
		}
		b.pass(time.Hour)
		b.want(files, coverage.Covered, "next")
	})
}

func TestFailedSourceRetriesForEverAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		b.files.attachErr["best"] = errors.New("refused")
		b.files.attachErr["next"] = fmt.Errorf("load: %w", coverage.Cause{Reason: coverage.KernelUnsupported, Message: "no BTF"})
		b.start()
		b.pass(time.Hour)

		status := b.want(files, coverage.Blind, "KernelUnsupported")
		if status.Cause.Message != "best: refused; next: load: no BTF" || status.Retries < 300 {
			t.Errorf("status is %+v", status)
		}
		if message := b.want(execs, coverage.Blind, "DependencyUnavailable").Cause.Message; !strings.Contains(message, "reports nothing") {
			t.Errorf("the message is %q", message)
		}
		b.files.with(func() {
			attempts := slices.Compact(b.files.attaches)
			if first := attempts[1].Sub(attempts[0]); first > time.Second {
				t.Errorf("the first retry came after %s", first)
			}
			if last := attempts[len(attempts)-1].Sub(attempts[len(attempts)-2]); last != maxBackoff {
				t.Errorf("retries end up %s apart", last)
			}
			clear(b.files.attachErr)
		})

		b.pass(maxBackoff + time.Second)
		b.want(files, coverage.Covered, "best")
		b.want(execs, coverage.Covered, "only")
	})
}

func TestReaderIsReopenedWithoutDetaching(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		b.start()
		b.pass(time.Second)
		b.files.crash <- errors.New("ring broke")
		b.pass(0)
		b.want(files, coverage.Blind, "ReaderFailed")

		b.pass(time.Second)
		status := b.want(files, coverage.Covered, "best")
		b.files.with(func() {
			failures := status.Failures[coverage.Failure{Phase: coverage.PhaseRead, Reason: coverage.ReaderFailed}]
			if b.files.listens != 2 || len(b.files.attaches) != 1 || failures != 1 {
				t.Errorf("%d readers, %d attachments and %d failures; want 2, 1 and 1", b.files.listens, len(b.files.attaches), failures)
			}
		})
	})
}

func TestMissedCanaryOpensGapAtLastProofAndChangesBackend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		key := coverage.Key{Subject: "s", Behavior: coverage.Open, Kind: coverage.Enforcement}
		b.ledger.Expect(key, files)
		b.start()
		b.pass(7 * time.Second)
		b.ledger.Confirm(key, time.Now())
		b.ledger.Start("s", time.Now())
		b.pass(5 * time.Second)
		lastProof := b.want(files, coverage.Covered, "best").LastProof

		b.files.with(func() { b.files.probeErr["best"] = errors.New("not refused") })
		b.pass(6 * time.Second)
		b.want(files, coverage.Covered, "next")
		b.want(execs, coverage.Covered, "only")
		if gaps := b.ledger.Gaps(); len(gaps) != 1 || gaps[0].Cause.Reason != coverage.CanaryMissed || !gaps[0].Start.Equal(lastProof) || gaps[0].End.IsZero() {
			t.Errorf("want one closed gap from %s; got %+v", lastProof, gaps)
		}
		b.execs.with(func() {
			if len(b.execs.attaches) != 2 {
				t.Errorf("the dependent was attached %d times, want once more after its dependency", len(b.execs.attaches))
			}
		})
	})
}

func TestInconclusiveCanaryNeverDetaches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		b.start()
		b.pass(time.Second)
		b.files.with(func() { b.files.probeErr["best"] = fmt.Errorf("%w: cannot fork", ErrInconclusive) })
		b.pass(time.Minute)
		b.want(files, coverage.Blind, "CanaryMissed")
		b.files.with(func() {
			if len(b.files.attaches) != 1 || b.files.attached != 1 {
				t.Errorf("%d attachments were made, and %d stand", len(b.files.attaches), b.files.attached)
			}
		})
	})
}

// This one runs on the real clock, so that the race detector sees real interleavings.
func TestStartRacesWithClose(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		b := newBench(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(4000))*time.Microsecond)
		var rounds sync.WaitGroup
		rounds.Go(func() { _ = b.Round(t.Context()) }) // either result will do, as long as it returns
		err := b.Run(ctx)
		cancel()
		rounds.Wait()
		if err != nil || b.files.attached != 0 || b.execs.attached != 0 {
			t.Fatalf("Run gave %v, with %d and %d attachments left", err, b.files.attached, b.execs.attached)
		}
	}
}

func TestOptionalSourceRunsOnlyWhileItIsWanted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, execs)
		b.start()
		isAbsent := func() {
			t.Helper()
			b.pass(time.Minute)
			if sources := b.ledger.Sources(); len(sources) != 1 || b.execs.attached != 0 || time.Since(b.Progress()) > 6*time.Second {
				t.Errorf("got %+v with %d attachments, and progress at %v", sources, b.execs.attached, b.Progress())
			}
		}
		isAbsent()

		for range 2 {
			b.Want(execs, true)
			if err := b.Round(t.Context()); err != nil {
				t.Fatal(err)
			}
			b.want(execs, coverage.Covered, "only")
			b.Want(execs, false)
			isAbsent()
		}

		b.execs.with(func() { b.execs.attachErr["only"] = errors.New("no") })
		b.Want(execs, true)
		b.pass(time.Second)
		b.want(execs, coverage.Blind, "InitFailed")
		b.Want(execs, false)
		isAbsent()
	})
}
