package telemetry_test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/lab/otlp"
	"github.com/sightline-runtime/sightline/telemetry"
)

// TestMain clears what would send the tests' telemetry elsewhere, and fixes rapid's defaults.
func TestMain(m *testing.M) {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "OTEL_") || strings.HasPrefix(name, "POD_") {
			os.Unsetenv(name) //nolint:errcheck // the name is valid
		}
	}
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "100", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m)
}

type fixture struct {
	*coverage.Ledger
	t        *testing.T
	now      time.Time
	provider *telemetry.Provider
}

// newFixture returns an agent that is scraped, unless change, which may be nil, makes it something else.
func newFixture(t *testing.T, change func(*telemetry.Options)) *fixture {
	t.Helper()
	f := &fixture{t: t, now: time.Date(2026, 1, 1, 10, 0, 0, 0, time.UTC)}
	f.Ledger = coverage.New(coverage.Options{Now: func() time.Time { return f.now }})
	opts := telemetry.Options{Component: telemetry.Agent, Scrape: true, Ledger: f.Ledger, Node: "node-a", Version: "v1.2.3"}
	if change != nil {
		change(&opts)
	}
	var err error
	f.provider, err = telemetry.New(t.Context(), opts)
	must(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), time.Second)
		defer cancel()
		f.provider.Shutdown(ctx) //nolint:errcheck // a test that cares has done this itself
	})
	return f
}

func (f *fixture) scrape() string {
	f.t.Helper()
	response := httptest.NewRecorder()
	f.provider.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if response.Code != http.StatusOK {
		f.t.Errorf("scrape: status %d: %s", response.Code, response.Body)
	}
	return response.Body.String()
}

// values returns the samples of a metric whose lines contain every one of parts.
func (f *fixture) values(name string, parts ...string) []int {
	f.t.Helper()
	var values []int
	for line := range strings.Lines(f.scrape()) {
		lacks := func(part string) bool { return !strings.Contains(line, part) }
		if !strings.HasPrefix(line, name+"{") || slices.ContainsFunc(parts, lacks) {
			continue
		}
		value, err := strconv.Atoi(strings.TrimSpace(line[strings.LastIndex(line, " "):]))
		if err != nil {
			f.t.Errorf("parse %q: %v", line, err)
		}
		values = append(values, value)
	}
	return values
}

func (f *fixture) want(want []int, name string, parts ...string) {
	f.t.Helper()
	if got := f.values(name, parts...); !slices.Equal(got, want) {
		f.t.Errorf("%s%v = %v, want %v", name, parts, got, want)
	}
}

func (f *fixture) raise(subject string, kind coverage.Kind, reason coverage.Reason) coverage.Key {
	k := coverage.Key{Subject: subject, Behavior: coverage.Open, Kind: kind}
	f.Expect(k)
	f.Raise(k, coverage.Cause{Reason: reason}, f.now)
	return k
}

// troubled is a node on which every metric has something to say.
func troubled(t *testing.T) *fixture {
	f := newFixture(t, func(o *telemetry.Options) {
		o.Workload = func(subject string) telemetry.Workload {
			return telemetry.Workload{Namespace: "shop", Pod: subject + "-0", Container: subject}
		}
		o.Maps = func() []telemetry.Map { return []telemetry.Map{{Name: "subjects", Entries: 2, Capacity: 8}} }
		o.Exceptions = func() []telemetry.ExceptionHits {
			return []telemetry.ExceptionHits{{Policy: "payments", Exception: "debug", Hits: 4}}
		}
		o.Sensors = func() []telemetry.SensorWork {
			return []telemetry.SensorWork{{Source: coverage.MalwareScan, Done: map[string]uint64{"clean": 7, "infected": 0}, Queued: 2}}
		}
		o.Sinks = func() []telemetry.Sink {
			return []telemetry.Sink{{Name: "siem", Produced: 10, Sent: 4, Suppressed: 3, Dropped: 2, Queued: 1}}
		}
	})
	open := coverage.Key{Subject: "web", Behavior: coverage.Open, Kind: coverage.Observation}
	f.Expect(open, coverage.OpenExecObserve)
	f.Expect(coverage.Key{Subject: "web", Behavior: coverage.Network, Kind: coverage.Enforcement}, coverage.EgressObserve)
	f.Prove(coverage.OpenExecObserve, "lsm", f.now)
	f.Confirm(open, f.now)
	f.Start("web", f.now)
	f.now = f.now.Add(time.Second)

	f.Fail(coverage.EgressObserve, coverage.PhaseInit, coverage.Cause{Reason: coverage.PermissionDenied})
	f.Retry(coverage.EgressObserve)
	f.Fail(coverage.EgressObserve, coverage.PhaseInit, coverage.Cause{Reason: coverage.PermissionDenied})
	f.Count(coverage.OpenExecObserve, coverage.Events{
		Observed: 9, Delivered: 3, Dropped: map[coverage.DropReason]uint64{coverage.RingFull: 6},
	})
	f.Record(open, coverage.Cause{Reason: coverage.EventsDropped}, time.Time{}, f.now)
	f.raise("db", coverage.Enforcement, coverage.CapacityExceeded)
	f.provider.Attempted(coverage.Attempt{Source: coverage.OpenExecObserve, Phase: coverage.PhaseRead, Canary: 4 * time.Millisecond})
	f.provider.Covered(2 * time.Second)
	f.provider.Found(telemetry.FindingKind{Policy: "payments", Behavior: coverage.Open, Action: "Denied"}, 3)
	f.request(http.MethodPut, "/apis/sightline.dev/v1alpha1/nodecoverages/node-a", http.StatusOK)
	return f
}

// leading is a controller whose first node is silent.
func leading(t *testing.T, nodes int) *fixture {
	at := time.Unix(1_800_000_000, 0)
	cluster := telemetry.Cluster{
		LastPass: at,
		Nodes:    []telemetry.Node{{Name: "node-0", Expected: true, LastReport: at.Add(-time.Minute), Silence: coverage.ReportStale}},
		Policies: []telemetry.Policy{{Name: "payments", Ready: "Unknown", Selected: 3, Covered: 2}},
		Rules: []telemetry.Rule{
			{Name: "ready", Ready: "True"},
			{Name: "failing", Ready: "False"},
			{Name: "learning", Ready: "False", Waiting: coverage.BaselineLearning},
			{Name: "partial", Ready: "False", Waiting: coverage.BaselinePartial},
			{Name: "unknown", Ready: "Unknown", Waiting: coverage.BaselineLearning},
		},
		Baselines: []telemetry.Baseline{{}, {Partial: true}, {Completed: true, Partial: true}, {Host: true, Completed: true}},
		Seconds:   []telemetry.Seconds{{Namespace: "shop", Behavior: coverage.Open, Expected: time.Minute, Covered: 1500 * time.Millisecond}},
	}
	for i := 1; i < nodes; i++ {
		cluster.Nodes = append(cluster.Nodes, telemetry.Node{Name: fmt.Sprint("node-", i), Expected: true, LastReport: at, State: coverage.Covered})
	}
	f := newFixture(t, func(o *telemetry.Options) {
		*o = telemetry.Options{Component: telemetry.Controller, Version: o.Version, Scrape: true, Cluster: func() telemetry.Cluster { return cluster }}
		o.Sinks = func() []telemetry.Sink { return []telemetry.Sink{{Name: "idle", Available: true}} }
	})
	f.request(http.MethodPost, "/apis/sightline.dev/v1alpha1/coveragegaps", http.StatusCreated)
	return f
}

// newReceiver points the OTEL_* variables at a new receiver.
func newReceiver(t *testing.T) *otlp.Receiver {
	r := otlp.NewReceiver(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", r.URL)
	return r
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
