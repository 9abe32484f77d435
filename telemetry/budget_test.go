package telemetry_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/telemetry"
)

func behaviors() []coverage.Behavior {
	return []coverage.Behavior{
		coverage.Open, coverage.Exec, coverage.Network, coverage.Protocol, coverage.DNS,
		coverage.Syscall, coverage.Capability, coverage.Ingress, coverage.Link, coverage.Baseline, coverage.Rule,
		coverage.Integrity, coverage.Flow, coverage.SBOM, coverage.Malware,
	}
}

// Every source fails for every reason that a source can, and 9,000 pods and 900 policies come and go with every gap and finding.
func TestSeriesStayWithinTheBudgetUnderChurn(t *testing.T) {
	newReceiver(t)
	var exceptions []telemetry.ExceptionHits
	f := newFixture(t, func(o *telemetry.Options) {
		o.Exceptions = func() []telemetry.ExceptionHits { return exceptions }
		o.Sensors = func() (sensors []telemetry.SensorWork) {
			for _, b := range coverage.Sensors() {
				sensors = append(sensors, telemetry.SensorWork{Source: b.Source(), Done: map[string]uint64{}})
				for i := range 8 {
					sensors[len(sensors)-1].Done[fmt.Sprint(i)] = 1
				}
			}
			return sensors
		}
		o.Maps = func() (maps []telemetry.Map) {
			for i := range 10 {
				maps = append(maps, telemetry.Map{Name: fmt.Sprint(i)})
			}
			return maps
		}
		o.Sinks = func() (sinks []telemetry.Sink) {
			for i := range 16 {
				sinks = append(sinks, telemetry.Sink{Name: fmt.Sprint(i)})
			}
			return sinks
		}
	})
	reasons := slices.DeleteFunc(coverage.Reasons(), func(r coverage.Reason) bool { // only a controller gives these
		return r == coverage.AgentMissing || r == coverage.ControllerDown || r == coverage.HostUnwatched
	})
	for _, source := range []coverage.Source{
		coverage.OpenExecObserve, coverage.ExecTrace, coverage.EgressObserve, coverage.DNSQuery,
		coverage.SyscallTrace, coverage.CapabilityTrace, coverage.IngressObserve, coverage.LinkTrace,
		coverage.FileIntegrity, coverage.NetworkFlows, coverage.ImageScan, coverage.MalwareScan, coverage.HostFacts,
	} {
		f.provider.Attempted(coverage.Attempt{Source: source})
		for _, reason := range []coverage.Reason{
			coverage.KernelUnsupported, coverage.PermissionDenied, coverage.InitFailed, coverage.ReaderFailed, coverage.DependencyUnavailable,
			coverage.CanaryMissed, coverage.AttachFailed, coverage.CapacityExceeded, coverage.SwitchedOff, coverage.ScannerUnavailable,
		} {
			f.Fail(source, coverage.PhaseInit, coverage.Cause{Reason: reason})
			f.Fail(source, coverage.PhaseRead, coverage.Cause{Reason: reason})
		}
	}
	f.provider.Covered(0)
	atRest := len(seriesIn(f.scrape()))

	for round := range 3 {
		name := func(i int) string { return fmt.Sprint("n", round, "-", i) }
		for i := range 3000 {
			f.now = f.now.Add(time.Millisecond)
			k := coverage.Key{Subject: name(i), Behavior: behaviors()[i%len(behaviors())], Kind: coverage.Observation}
			f.Expect(k)
			f.Raise(k, coverage.Cause{Reason: reasons[i/len(behaviors())%len(reasons)]}, f.now)
			f.provider.Found(telemetry.FindingKind{Policy: name(i / 10), Behavior: k.Behavior, Action: []string{"Denied", "WouldDeny"}[i%2]}, 1)
			exceptions = append(exceptions, telemetry.ExceptionHits{Policy: name(i), Exception: "e"})
		}
		if got := len(seriesIn(f.scrape())); got > telemetry.SeriesBudget || got < 2000 {
			t.Errorf("round %d: %d series, with a budget of %d", round, got, telemetry.SeriesBudget)
		}
		for i := range 3000 {
			f.Forget(name(i))
		}
		f.provider.Policies(func(string) bool { return false }, nil)
		exceptions = nil
		overflow := len(f.values("sightline_findings_total", "_overflow"))
		if got := len(seriesIn(f.scrape())); got != atRest+overflow || overflow != 2*len(behaviors()) {
			t.Errorf("round %d: %d series are left, %d of them for overflow, where there were %d", round, got, overflow, atRest)
		}
	}
}

func TestFindingsStartAtZeroAndGoWithTheirPolicy(t *testing.T) {
	const findings = "sightline_findings_total"
	f := newFixture(t, nil)
	kind := telemetry.FindingKind{Policy: "payments", Behavior: coverage.Open, Action: "Denied"}
	f.provider.Policies(func(string) bool { return true }, []telemetry.FindingKind{kind})
	f.want([]int{0}, findings, `policy="payments"`)
	f.provider.Found(kind, 3)
	f.provider.Policies(func(string) bool { return true }, nil)
	f.want([]int{3}, findings, `policy="payments"`)
	f.provider.Policies(func(string) bool { return false }, nil)
	f.want(nil, findings)
}

func TestFleetIsNotFolded(t *testing.T) {
	silent := leading(t, 2500).values("sightline_node_silent", `reason="ReportStale"`)
	if len(silent) != 2500 || slices.Max(silent) != 1 {
		t.Errorf("%d series for 2,500 nodes", len(silent))
	}
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	kind := telemetry.FindingKind{Policy: "payments", Behavior: coverage.Open, Action: "Denied"}
	unread := newFixture(t, func(o *telemetry.Options) { o.Scrape = false }).provider
	if n := testing.AllocsPerRun(100, func() {
		unread.Found(kind, 1)
		unread.Attempted(coverage.Attempt{Source: coverage.ExecTrace, Phase: coverage.PhaseRead})
		unread.Attached("web", time.Now())
		unread.Gaps("node-a", time.Now(), nil)
	}); n != 0 {
		t.Errorf("%v allocations with no receiver", n)
	}
	scraped := newFixture(t, nil).provider
	if n := testing.AllocsPerRun(100, func() { scraped.Found(kind, 1) }); n != 0 {
		t.Errorf("%v allocations to count a finding", n)
	}
}

func BenchmarkFound(b *testing.B) {
	provider, err := telemetry.New(b.Context(), telemetry.Options{Component: telemetry.Agent, Scrape: true, Ledger: coverage.New(coverage.Options{})})
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		provider.Found(telemetry.FindingKind{Policy: "payments", Behavior: coverage.Open, Action: "Denied"}, 1)
	}
	if err := provider.Shutdown(b.Context()); err != nil {
		b.Fatal(err)
	}
}

func TestWritesAreCountedByResource(t *testing.T) {
	f := newFixture(t, nil)
	f.request(http.MethodGet, "/api/v1/pods", http.StatusOK)
	f.request(http.MethodPut, "/apis/coordination.k8s.io/v1/namespaces/api/leases/node1", http.StatusOK)
	f.request(http.MethodPut, "/k8s/clusters/c1/apis/sightline.dev/v1alpha1/runtimepolicies/p/status", http.StatusConflict)
	f.request(http.MethodPost, "/api/v1/namespaces/shop/events", http.StatusCreated)
	const writes = "sightline_api_writes_total"
	f.want([]int{1, 1, 0}, writes, `outcome="ok"`)
	f.want([]int{1}, writes, `outcome="error"`, `resource="runtimepolicies"`)
	f.want([]int{0, 1}, writes, `resource="leases"`)
}

type answering int

func (status answering) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: int(status), Body: http.NoBody}, nil
}

func (f *fixture) request(method, path string, status int) {
	response, err := f.provider.CountWrites(answering(status)).RoundTrip(httptest.NewRequest(method, path, nil))
	must(f.t, err)
	response.Body.Close()
}
