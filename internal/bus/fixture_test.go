package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
)

var errDown = errors.New("connection refused")

// fataler is what testing and rapid have in common.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// receiver keeps what it takes. It outlives the buses that send to it.
type receiver struct {
	mu       sync.Mutex
	answer   func(context.Context, []*finding.Record) error
	taken    []finding.Record
	attempts []time.Time
}

func (r *receiver) Check() error { return nil }
func (r *receiver) Close()       {}

func (r *receiver) Send(ctx context.Context, records []*finding.Record) error {
	r.mu.Lock()
	answer := r.answer
	r.attempts = append(r.attempts, time.Now())
	r.mu.Unlock()
	if answer != nil {
		if err := answer(ctx, records); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, record := range records {
		r.taken = append(r.taken, *record)
	}
	return nil
}

func (r *receiver) answers(answer func(context.Context, []*finding.Record) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

func (r *receiver) records() []finding.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.taken)
}

func (r *receiver) has(target string) bool {
	return slices.ContainsFunc(r.records(), func(record finding.Record) bool { return record.Target == target })
}

func failing(err error) func(context.Context, []*finding.Record) error {
	return func(context.Context, []*finding.Record) error { return err }
}

func stalling(ctx context.Context, _ []*finding.Record) error {
	<-ctx.Done()
	return ctx.Err()
}

func refusing(target string) func(context.Context, []*finding.Record) error {
	return func(_ context.Context, records []*finding.Record) error {
		if slices.ContainsFunc(records, func(r *finding.Record) bool { return r.Target == target }) {
			return RejectedError{Err: errors.New("400 Bad Request")}
		}
		return nil
	}
}

// bench is a running bus, whose ledger has the subjects "a" and "b" covered. It belongs in a bubble.
type bench struct {
	*Bus
	ledger *coverage.Ledger
	stop   func()
	serial int
}

func start(sinks ...Sink) *bench {
	ledger := coverage.New(coverage.Options{Freshness: 24 * time.Hour})
	ledger.Prove(coverage.OpenExecObserve, "lsm", time.Now())
	b := &bench{ledger: ledger}
	b.cover("a")
	b.cover("b")
	b.Bus = New(Options{
		Sinks: sinks, Ledger: ledger, Drain: time.Second,
		Origin:   func() finding.Origin { return finding.Origin{Cluster: "prod", Node: "n1", Hostname: "n1"} },
		Workload: func(subject string) finding.Workload { return finding.Workload{Namespace: "shop", Pod: subject} },
	})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { b.Run(ctx) })
	b.stop = func() {
		cancel()
		running.Wait()
	}
	return b
}

func (b *bench) cover(subject string) {
	key := coverage.Key{Subject: subject, Behavior: coverage.Open, Kind: coverage.Observation}
	b.ledger.Expect(key, coverage.OpenExecObserve)
	b.ledger.Confirm(key, time.Now())
	b.ledger.Start(subject, time.Now())
}

func violation(policy, target string, args ...string) finding.Violation {
	return finding.Violation{
		Subject: "a", Behavior: coverage.Open, Target: target, Count: 1, Time: time.Now(),
		Verdicts: []finding.Verdict{{Policy: policy, Generation: 3, Action: finding.Denied}},
		Process:  &finding.Process{PID: 7, Comm: "cat", Path: "/bin/cat", Args: args},
	}
}

// flood publishes findings that all differ, below one folder.
func (b *bench) flood(policy, folder string, count int) {
	for range count {
		b.serial++
		b.Publish(violation(policy, fmt.Sprint(folder, "/", b.serial)))
	}
}

func pass(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

func (b *bench) wantAccount(t *testing.T, sink int, want Account) {
	t.Helper()
	got := b.Accounts()[sink]
	if want.Name = got.Name; got != want {
		t.Errorf("account %+v, want %+v", got, want)
	}
}

func (b *bench) balance(t fataler) {
	t.Helper()
	for _, a := range b.Accounts() {
		if a.Produced != a.Sent+a.Suppressed+a.Dropped+a.Queued || a.Queued > a.Produced {
			t.Fatalf("the account does not balance: %+v", a)
		}
	}
}
