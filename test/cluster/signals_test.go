//go:build cluster

package cluster

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/model"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/plugin"
)

func attribute(attributes []*commonpb.KeyValue, key string) string {
	for _, a := range attributes {
		if a.Key == key {
			return a.Value.GetStringValue()
		}
	}
	return ""
}

// awaitSpans waits until each of the busy node's recent gaps of a reason has its span and its log
// records: each that `kubectl sightline gaps` lists, and each that the node has reported.
func (m *monitored) awaitSpans(t *testing.T, reason coverage.Reason, after time.Time) {
	t.Helper()
	await(t, time.Minute, fmt.Sprint("the spans of ", reason), func() error {
		output, _ := m.command(t, "", "kubectl", "sightline", "gaps", "--output", "json")
		var listed plugin.Gaps
		if err := json.Unmarshal([]byte(output), &listed); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		var history, status []error
		for _, gap := range listed.Gaps {
			if gap.Reason == reason && gap.Node == m.busy.Name && (gap.End.IsZero() || gap.End.After(after)) {
				history = append(history, m.spanOf("the history", reason, gap.Start, gap.End))
			}
		}
		for _, gap := range m.reported.all() {
			if gap.Reason == reason && gap.End != nil && gap.End.After(after) {
				status = append(status, m.spanOf("the status", reason, gap.Start.Time, gap.End.Time))
			}
		}
		return errors.Join(equal("whether the history has one", len(history) > 0, true), errors.Join(history...),
			equal("whether the status has had one", len(status) > 0, true), errors.Join(status...))
	})
}

func (m *monitored) spanOf(witness string, reason coverage.Reason, start, end time.Time) error {
	var others []string
	for _, span := range m.backend.spans.all() {
		if span.Name != "sightline.gap" || attribute(span.Attributes, "sightline.gap.reason") != string(reason) ||
			attribute(span.Attributes, "k8s.node.name") != m.busy.Name {
			continue
		}
		from, to := time.Unix(0, int64(span.StartTimeUnixNano)).UTC(), time.Unix(0, int64(span.EndTimeUnixNano)).UTC()
		if !from.Equal(start) || !to.Equal(end) {
			others = append(others, fmt.Sprint(from, " to ", to))
			continue
		}
		return errors.Join(
			equal("the span's status", span.Status.GetCode(), tracepb.Status_STATUS_CODE_ERROR),
			equal("whether the span has a message", span.Status.GetMessage() != "", true),
			m.logged("sightline.gap.opened", reason), m.logged("sightline.gap.closed", reason))
	}
	return fmt.Errorf("%s has a gap from %s to %s, but the spans are %q", witness, start.UTC(), end.UTC(), others)
}

func (m *monitored) logged(event string, reason coverage.Reason) error {
	return equal("whether there is a log record "+event, slices.ContainsFunc(m.backend.logs.all(), func(record *logspb.LogRecord) bool {
		return record.EventName == event && attribute(record.Attributes, "sightline.gap.reason") == string(reason)
	}), true)
}

// awaitExemplars waits until, by each route, a counter leads to a trace that has arrived.
func (m *monitored) awaitExemplars(t *testing.T, counter string) {
	t.Helper()
	for _, route := range routes() {
		await(t, time.Minute, "an exemplar of "+counter+" by the route "+route, func() error {
			found, err := m.prometheus.QueryExemplars(t.Context(), fmt.Sprintf("%s{cluster=%q}", counter, route), m.began, time.Now().Add(time.Minute))
			for _, series := range found {
				for _, exemplar := range series.Exemplars {
					if slices.ContainsFunc(m.backend.spans.all(), func(span *tracepb.Span) bool {
						return hex.EncodeToString(span.TraceId) == string(exemplar.Labels["trace_id"])
					}) {
						return nil
					}
				}
			}
			return errors.Join(err, fmt.Errorf("no span belongs to any of %v", found))
		})
	}
}

// testRatio reads the counters a minute after the agent's death, and before it. They lag by that much,
// and the time since its last heartbeat is lost too.
func (m *monitored) testRatio(t *testing.T) {
	const lag = time.Minute
	well, dead := m.died.Add(lag-15*time.Second), m.died.Add(lag+45*time.Second)
	time.Sleep(time.Until(dead))
	for _, route := range routes() {
		seconds := func(kind string, at time.Time) float64 {
			return m.prometheus.value(t, at,
				`max(last_over_time(sightline_coverage_%s_seconds_total{cluster=%q, workload_namespace=%q, behavior="open"}[30s]))`, kind, route, m.name)
		}
		expected, covered := seconds("expected", well), seconds("covered", well)
		before, after := covered/expected, (seconds("covered", dead)-covered)/(seconds("expected", dead)-expected)
		// The second reading still holds 15 s of life, and up to 20 s more that the first had yet to count.
		if t.Logf("%s: the ratio was %.3f, and then %.3f", route, before, after); !(before > 0.8 && after < 0.6) {
			t.Error("want more than 0.8, and then less than 0.6")
		}
		if lost := m.prometheus.value(t, dead, `max_over_time(cluster:sightline_coverage_lost:rate{cluster=%q}[30s])`, route); lost <= 0 {
			t.Errorf("%s: the rules record a loss of %v", route, lost)
		}
	}
}

// own returns a series without the labels that depend on who scrapes what. A Collector makes job and
// instance out of three of the resource's attributes.
func own(series model.LabelSet) model.LabelSet {
	series = series.Clone()
	for _, name := range []model.LabelName{"cluster", "job", "instance", "pod", "container", "service_name", "service_namespace", "service_instance_id"} {
		delete(series, name)
	}
	return series
}

func (m *monitored) awaitSameSeries(t *testing.T, filters string) {
	t.Helper()
	await(t, time.Minute, "the same series by both routes", func() error {
		now, found := time.Now(), map[string][]string{}
		for _, route := range routes() {
			for _, sample := range m.prometheus.query(t, now, `{%s, cluster=%q}`, filters, route) {
				found[route] = append(found[route], own(model.LabelSet(sample.Metric)).String())
			}
			slices.Sort(found[route])
		}
		if diff := cmp.Diff(found[direct], found[collected]); diff != "" || len(found[direct]) == 0 {
			return fmt.Errorf("-direct +collected:\n%s", diff)
		}
		t.Logf("each route has %d such series", len(found[direct]))
		return nil
	})
}

// The Collector is new, so it holds no series that has ended.
func (m *monitored) testSameSeries(t *testing.T) {
	// A gap may be too brief for one of the routes to see. A long one is compared when an attach fails.
	const ours = `__name__=~"(sightline|process)_.*|target_info", __name__!="sightline_workload_gap"`
	m.awaitSameSeries(t, ours)

	shapes := map[string][]string{}
	for _, route := range routes() {
		for _, series := range m.prometheus.seen(t, fmt.Sprintf("{%s, cluster=%q}", ours, route)) {
			shapes[route] = append(shapes[route], fmt.Sprint(series[model.MetricNameLabel], slices.Sorted(maps.Keys(own(series)))))
		}
		shapes[route] = slices.Compact(slices.Sorted(slices.Values(shapes[route])))
	}
	if diff := cmp.Diff(shapes[direct], shapes[collected]); diff != "" {
		t.Errorf("the names and labels of the whole run differ (-direct +collected):\n%s", diff)
	}
	// One instance for each process, or their series would overwrite each other.
	m.prometheus.await(t, `count(count by (job, instance) (sightline_build_info{cluster=%q})) == 3`, collected)
}
