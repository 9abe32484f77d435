package telemetry_test

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/telemetry"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	*coverage.Ledger
	t        *testing.T
	now      time.Time
	provider *telemetry.Provider
}

func newFixture(t *testing.T, workload func(string) telemetry.Workload) *fixture {
	t.Helper()
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "")
	f := &fixture{t: t, now: time.Date(2026, 1, 1, 10, 0, 0, 0, time.UTC)}
	f.Ledger = coverage.New(coverage.Options{Now: func() time.Time { return f.now }})
	var err error
	f.provider, err = telemetry.New(t.Context(), telemetry.Options{Component: telemetry.Agent, Scrape: true, Ledger: f.Ledger, Node: "node-a", Version: "v1.2.3", Workload: workload})
	if err != nil {
		t.Fatal(err)
	}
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
	f := newFixture(t, func(subject string) telemetry.Workload {
		return telemetry.Workload{Namespace: "shop", Pod: subject + "-0", Container: subject}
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
	return f
}

func TestScrapeMatchesGoldenFile(t *testing.T) {
	const golden = "testdata/scrape.txt"
	f := troubled(t)
	if *update {
		if err := os.WriteFile(golden, []byte(f.scrape()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	for range 2 { // reading must not change a counter
		if diff := cmp.Diff(string(want), f.scrape()); diff != "" {
			t.Fatalf("scrape differs; -update rewrites the file (-want +got):\n%s", diff)
		}
	}
}

func TestScrapePassesPromtool(t *testing.T) {
	promtool := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
	promtool.Stdin = strings.NewReader(troubled(t).scrape())
	if out, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("promtool check metrics: %v\n%s", err, out)
	}
}

func TestCatalogueDescribesTheScrape(t *testing.T) {
	scrape := troubled(t).scrape()
	metrics := telemetry.Metrics()
	if got := strings.Count(scrape, "# TYPE sightline_"); got != len(metrics) {
		t.Errorf("the scrape has %d metrics and the catalogue %d", got, len(metrics))
	}
	for _, m := range metrics {
		var labels []string
		for _, label := range m.Labels {
			labels = append(labels, label.Name)
		}
		slices.Sort(labels)
		header := fmt.Sprintf("# HELP %s %s\n# TYPE %[1]s %[3]s\n%[1]s{", m.Prometheus, m.Help, m.Type)
		family := regexp.MustCompile(regexp.QuoteMeta(header) + strings.Join(labels, `="[^"]*",`) + `="[^"]*"}`)
		if !family.MatchString(scrape) {
			t.Errorf("nothing in the scrape matches %s", family)
		}
	}
}

func TestSourceIsAvailableOnlyWhileCovered(t *testing.T) {
	const available = "sightline_source_available"
	f := newFixture(t, nil)
	f.Register(coverage.ExecTrace)
	f.want([]int{0}, available)
	f.Prove(coverage.ExecTrace, "tracepoint", f.now)
	f.want([]int{1}, available)
	f.now = f.now.Add(16 * time.Second)
	f.want([]int{0}, available)
	f.Prove(coverage.ExecTrace, "tracepoint", f.now)
	f.want([]int{1}, available)
	f.Fail(coverage.ExecTrace, coverage.PhaseRead, coverage.Cause{Reason: coverage.ReaderFailed})
	f.want([]int{0}, available)
}

func TestCountersStartAtZero(t *testing.T) {
	f := newFixture(t, nil)
	f.Register(coverage.ExecTrace)
	for _, m := range telemetry.Metrics() {
		if m.Type != telemetry.Counter {
			continue
		}
		if values := f.values(m.Prometheus); len(values) == 0 || slices.Max(values) != 0 {
			t.Errorf("%s = %v, want zeros", m.Prometheus, values)
		}
	}
	f.Fail(coverage.ExecTrace, coverage.PhaseRead, coverage.Cause{Reason: coverage.CapacityExceeded})
	f.want([]int{1}, "sightline_source_failures_total", `reason="CapacityExceeded"`)
}

const workloadGap = "sightline_workload_gap"

func TestGapSeriesExistsOnlyDuringTheGap(t *testing.T) {
	ends := map[string]func(*fixture, coverage.Key){
		"resolved":  func(f *fixture, k coverage.Key) { f.Resolve(k, coverage.AttachFailed) },
		"stopped":   func(f *fixture, k coverage.Key) { f.Stop(k.Subject, f.now) },
		"forgotten": func(f *fixture, k coverage.Key) { f.Forget(k.Subject) },
	}
	for name, end := range ends {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, nil)
			k := f.raise("cat", coverage.Observation, coverage.AttachFailed)
			f.want([]int{1}, workloadGap, `workload_container="cat"`)
			end(f, k)
			f.want(nil, workloadGap)
		})
	}
}

func TestGapOfBothKindsCountsOnce(t *testing.T) {
	f := newFixture(t, nil)
	f.raise("cat", coverage.Observation, coverage.AttachFailed)
	f.raise("cat", coverage.Enforcement, coverage.AttachFailed)
	f.want([]int{1}, workloadGap)
}

func TestSubjectThatIsNotUTF8KeepsItsSeries(t *testing.T) {
	f := newFixture(t, nil)
	f.raise("a\xff\n", coverage.Observation, coverage.AttachFailed)
	f.raise("a\xfe\n", coverage.Observation, coverage.AttachFailed)
	f.want([]int{2}, workloadGap, "workload_container=\"a\uFFFD\\n\"")
}

func TestGapsBeyondTheCapStayVisible(t *testing.T) {
	t.Setenv("OTEL_GO_X_CARDINALITY_LIMIT", "10")
	f := newFixture(t, nil)
	for i := range 2500 {
		f.now = f.now.Add(time.Millisecond)
		f.raise(fmt.Sprint("pod-", 2500-i), coverage.Observation, coverage.AttachFailed)
	}
	if got := len(f.values(workloadGap)); got != 1001 {
		t.Errorf("%d series, want 1,000 and the overflow", got)
	}
	f.want([]int{1}, workloadGap, `"pod-2500"`)
	f.want([]int{1500}, workloadGap, `workload_pod="_overflow"`, `reason="AttachFailed"`, `node="node-a"`)

	f.now = f.now.Add(time.Millisecond)
	f.raise("newcomer", coverage.Observation, coverage.SandboxedRuntime)
	f.want([]int{1}, workloadGap, `workload_pod="_overflow"`, `reason="SandboxedRuntime"`)
}

func TestConcurrentScrapesDoNotAddUp(t *testing.T) {
	f := troubled(t)
	var scrapers sync.WaitGroup
	for range 4 {
		scrapers.Go(func() {
			for range 10 {
				f.Retry(coverage.ExecTrace)
				f.want([]int{9}, "sightline_events_observed_total", `source="openexec-observe"`)
			}
		})
	}
	scrapers.Wait()
}

func TestProvidersShareNothing(t *testing.T) {
	troubled(t)
	newFixture(t, nil).want(nil, "sightline_source_available")
	families, err := prometheus.DefaultGatherer.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		if strings.HasPrefix(family.GetName(), "sightline") {
			t.Errorf("%s is in the default registry", family.GetName())
		}
	}
}

func TestShutdownEndsTheSeries(t *testing.T) {
	f := troubled(t)
	if err := f.provider.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := f.scrape(); got != "" {
		t.Errorf("scrape after shutdown:\n%s", got)
	}
}

func TestNewNeedsALedger(t *testing.T) {
	if _, err := telemetry.New(t.Context(), telemetry.Options{Component: telemetry.Agent}); err == nil {
		t.Error("New accepted options without a ledger")
	}
}
