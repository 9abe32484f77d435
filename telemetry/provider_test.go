package telemetry_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/telemetry"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func components(t *testing.T) map[telemetry.Component]*fixture {
	return map[telemetry.Component]*fixture{telemetry.Agent: troubled(t), telemetry.Controller: leading(t, 2)}
}

// steady blanks what differs from one run to the next.
func steady(scrape string) string {
	scrape = regexp.MustCompile(`(?m)^((?:process|sightline_heartbeat)\S*) .*`).ReplaceAllString(scrape, "$1 X")
	return regexp.MustCompile(`(go_version|service_instance_id|telemetry_sdk_version)="[^"]*"`).ReplaceAllString(scrape, `$1="X"`)
}

func TestScrapeMatchesGoldenFile(t *testing.T) {
	for component, f := range components(t) {
		golden := "testdata/" + string(component) + ".txt"
		if *update {
			must(t, os.WriteFile(golden, []byte(steady(f.scrape())), 0o644))
		}
		want, err := os.ReadFile(golden)
		must(t, err)
		for range 2 { // reading must not change a counter
			if diff := cmp.Diff(string(want), steady(f.scrape())); diff != "" {
				t.Fatalf("scrape differs from %s; -update rewrites it (-want +got):\n%s", golden, diff)
			}
		}
	}
}

func TestScrapePassesPromtool(t *testing.T) {
	for _, f := range components(t) {
		promtool := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
		promtool.Stdin = strings.NewReader(f.scrape())
		if out, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("promtool check metrics: %v\n%s", err, out)
		}
	}
}

func TestCatalogueDescribesTheScrape(t *testing.T) {
	for component, f := range components(t) {
		scrape := f.scrape()
		metrics := slices.DeleteFunc(telemetry.Metrics(), func(m telemetry.Metric) bool { return !slices.Contains(m.From, component) })
		if got := strings.Count(scrape, "# TYPE ") - 1; got != len(metrics) {
			t.Errorf("%s: the scrape has %d metrics besides target_info, and the catalogue %d", component, got, len(metrics))
		}
		for _, m := range metrics {
			var labels []string
			for _, label := range m.Labels {
				if label.Name != "k8s_node_name" || component != telemetry.Controller || len(m.From) == 1 {
					labels = append(labels, label.Name+`="[^"]*"`)
				}
			}
			slices.Sort(labels)
			header := regexp.QuoteMeta(fmt.Sprintf("# HELP %s %s\n# TYPE %[1]s %[3]s\n%[1]s", m.Prometheus, m.Help, m.Type))
			switch {
			case m.Type == telemetry.Histogram:
				header += "_bucket{" + strings.Join(labels, ",") + ",le="
			case labels != nil:
				header += "{" + strings.Join(labels, ",") + "}"
			}
			if !regexp.MustCompile(header).MatchString(scrape) {
				t.Errorf("%s: nothing in the scrape matches %s", component, header)
			}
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
	f := newFixture(t, func(o *telemetry.Options) {
		o.Sensors = func() []telemetry.SensorWork {
			return []telemetry.SensorWork{{Source: coverage.MalwareScan, Done: map[string]uint64{"clean": 0}}}
		}
	})
	f.Register(coverage.ExecTrace)
	for _, m := range telemetry.Metrics() {
		if m.Type != telemetry.Counter || !slices.ContainsFunc(m.Labels, func(l telemetry.Label) bool { return l.Name == "source" || l.Name == "reason" }) {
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
	f.want([]int{1500}, workloadGap, `workload_pod="_overflow"`, `reason="AttachFailed"`, `k8s_node_name="node-a"`)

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
