//go:build kernel

package e2e

import (
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const metricsFlag = "--metrics-addr=127.0.0.1:0"

// scrape is the text of /metrics.
type scrape struct {
	t    *testing.T
	text string
}

func (s scrape) String() string { return s.text }

func (s liveRun) scrape() scrape {
	t := s.t
	t.Helper()
	url := regexp.MustCompile(`http://127\.0\.0\.1:\d+/metrics`).FindString(s.stderr())
	if url == "" {
		t.Fatal("standard error does not give the address of the metrics")
	}
	client := http.Client{Timeout: patience}
	response, err := client.Get(url)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	equal(t, "HTTP status", response.StatusCode, http.StatusOK)
	return scrape{t, string(body)}
}

// sum adds up the series of a metric that have all of some label values. There must be one at least.
func (s scrape) sum(metric string, labelValues ...string) (total int) {
	s.t.Helper()
	found := false
	for line := range strings.Lines(s.text) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), "} ")
		lacks := func(labelValue string) bool { return !strings.Contains(series, `="`+labelValue+`"`) }
		if strings.HasPrefix(series, metric+"{") && !slices.ContainsFunc(labelValues, lacks) {
			n, err := strconv.Atoi(value)
			must(s.t, err)
			total, found = total+n, true
		}
	}
	if !found {
		s.t.Fatalf("there is no series of %s with %q:\n%s", metric, labelValues, s)
	}
	return total
}

func testMetrics(t *testing.T, m machine) {
	t.Run("scrape", func(t *testing.T) { testScrape(t, m) })
	t.Run("otlp", func(t *testing.T) { testOTLP(t, m) })
	t.Run("stalled-receiver", func(t *testing.T) { testStalledReceiver(t, m) })
}

func testScrape(t *testing.T, m machine) {
	f := m.forbid(t)
	s := m.run(t, f.policies(enforce), metricsFlag).drive()
	idle := s.scrape()
	for _, source := range []string{fileSource, argsSource, networkSource} {
		equal(t, "availability of "+source, idle.sum("sightline_source_available", source), 1)
	}
	equal(t, "failures", idle.sum("sightline_source_failures_total"), 0)
	equal(t, "events, when there have been only canaries", idle.sum("sightline_events_observed_total"), 0)

	s.isRefused(repeat{f.open, 5})
	s.isRefused(f.exec)
	s.isRefused(repeat{f.connect, 3})
	var busy scrape
	await(t, "the events to be counted", func() bool {
		busy = s.scrape()
		return busy.sum("sightline_events_delivered_total") >= 9 && busy.sum("sightline_events_observed_total") >= 9
	})
	for source, want := range map[string]int{fileSource: 6, networkSource: 3} {
		equal(t, "events observed by "+source, busy.sum("sightline_events_observed_total", source), want)
		equal(t, "events delivered by "+source, busy.sum("sightline_events_delivered_total", source), want)
	}
	equal(t, "operations denied", busy.sum("sightline_findings_total", "Denied"), 9)
	equal(t, "dropped events", busy.sum("sightline_events_dropped_total"), 0)

	promtool := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
	promtool.Stdin = strings.NewReader(busy.text)
	if out, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", promtool, err, out)
	}

	r := s.finish()
	r.checkGaps(t)
	equal(t, "events in the report", r.Events.Observed, 9)
}
