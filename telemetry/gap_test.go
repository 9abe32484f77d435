package telemetry_test

import (
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/lab/otlp"
	"github.com/sightline-runtime/sightline/telemetry"
)

// outage takes a provider through the failure of a source and its recovery, beside a gap that has another cause.
func outage(t *testing.T) (*otlp.Received, string) {
	r := newReceiver(t)
	f := newFixture(t, nil)
	p, source := f.provider, coverage.EgressObserve
	cause := coverage.Cause{Reason: coverage.CanaryMissed, Message: "it did not come back"}
	gaps := []telemetry.Gap{
		{Cause: cause, Start: time.Now().Add(-time.Second), Unenforced: []coverage.Behavior{coverage.Network}, Workloads: []telemetry.Workload{{Container: "web"}}},
		{Cause: coverage.Cause{Reason: coverage.AttachFailed}, Start: time.Now(), Unobserved: []coverage.Behavior{coverage.Open}, Workloads: []telemetry.Workload{{Container: "db"}}},
	}
	pass := func() {
		p.Gaps("node-a", time.Now(), slices.Clone(gaps))
	}
	attempt := func(a coverage.Attempt, meanwhile func()) {
		a.Source, a.Began = source, time.Now()
		meanwhile()
		a.Ended = time.Now()
		p.Attempted(a)
	}
	fail := func() { f.Fail(source, coverage.PhaseRead, cause) }

	attempt(coverage.Attempt{Phase: coverage.PhaseRead, Backend: "cgroup"}, func() {})
	p.Gaps("node-a", time.Now(), nil)
	attempt(coverage.Attempt{Phase: coverage.PhaseRead, Cause: cause}, fail)
	began := time.Now()
	f.raise("db", coverage.Observation, coverage.AttachFailed)
	p.Attached("db", began)
	pass()
	p.Reported("NodeCoverage/node-a", time.Now(), nil)
	attempt(coverage.Attempt{Phase: coverage.PhaseRead, Retry: true, Cause: cause}, fail)
	pass()
	attempt(coverage.Attempt{Phase: coverage.PhaseInit, Retry: true, Backend: "cgroup"}, func() { gaps[0].End = time.Now() })
	pass()
	p.Reported("NodeCoverage/node-a", time.Now(), nil)
	p.Compiled("payments", 2, time.Now(), errors.New("bad value"))
	pass()

	request, response := httptest.NewRequest(http.MethodGet, "/metrics", nil), httptest.NewRecorder()
	request.Header.Set("Accept", "application/openmetrics-text")
	p.Handler().ServeHTTP(response, request)
	must(t, p.Shutdown(t.Context()))
	return r.Take(), response.Body.String()
}

func TestOperationsLinkToTheirGaps(t *testing.T) {
	got, _ := outage(t)
	reasons := map[string]string{}
	for _, record := range got.Events("sightline.gap.opened") {
		reasons[string(record.GetTraceId())+string(record.GetSpanId())] = otlp.Text(record.GetAttributes(), "sightline.gap.reason")
	}
	var lines []string
	for _, span := range got.Spans {
		line := span.GetName() + " " + otlp.Text(span.GetAttributes(), "error.type")
		if span.GetName() == "sightline.gap" {
			line += " is " + reasons[string(span.GetTraceId())+string(span.GetSpanId())]
		}
		parts := []string{line}
		for _, link := range span.GetLinks() {
			parts = append(parts, otlp.Text(link.GetAttributes(), "sightline.gap.effect")+" "+reasons[string(link.GetTraceId())+string(link.GetSpanId())])
		}
		lines = append(lines, strings.Join(parts, ", "))
	}
	want := []string{
		"sightline.source.check CanaryMissed, opened CanaryMissed",
		"sightline.attach AttachFailed, opened AttachFailed",
		"sightline.report , opened CanaryMissed, opened AttachFailed",
		"sightline.source.retry CanaryMissed, continued CanaryMissed",
		"sightline.gap CanaryMissed is CanaryMissed",
		"sightline.source.retry , closed CanaryMissed",
		"sightline.report , closed CanaryMissed",
		"sightline.policy.compile RuleError",
	}
	if diff := cmp.Diff(want, lines); diff != "" {
		t.Errorf("spans (-want +got):\n%s", diff)
	}
}

func TestCatalogueDescribesTheSpans(t *testing.T) {
	got, _ := outage(t)
	declared := map[string]bool{}
	for _, kind := range slices.Concat(telemetry.Spans(), telemetry.Events()) {
		for _, a := range kind.Attributes {
			declared[kind.Name+" "+a.Attribute] = true
		}
	}
	sent := map[string]bool{}
	for _, span := range got.Spans {
		for _, a := range span.GetAttributes() {
			sent[span.GetName()+" "+a.GetKey()] = true
		}
	}
	for _, record := range got.Logs {
		for _, a := range record.GetAttributes() {
			sent[record.GetEventName()+" "+a.GetKey()] = true
		}
	}
	total := len(sent)
	if maps.DeleteFunc(sent, func(name string, _ bool) bool { return declared[name] }); len(sent) > 0 || total == 0 {
		t.Errorf("of %d attributes, these are not in the catalogue: %v", total, sent)
	}
}

func TestFailureCountersCarryExemplars(t *testing.T) {
	got, scrape := outage(t)
	for series, id := range map[string][]byte{
		`sightline_source_failures_total{k8s_node_name="node-a",phase="read",reason="CanaryMissed",source="egress-observe"} 2.0`: got.Named("sightline.source.retry")[0].GetSpanId(),
		`sightline_attach_failures_total{behavior="open",k8s_node_name="node-a",reason="AttachFailed"} 1.0`:                      got.Named("sightline.attach")[0].GetLinks()[0].GetSpanId(),
	} {
		_, rest, _ := strings.Cut(scrape, series)
		if line, _, _ := strings.Cut(rest, "\n"); !strings.Contains(line, `span_id="`+hex.EncodeToString(id)+`"`) {
			t.Errorf("%s is followed by %q, want span %x", series, line, id)
		}
	}
	if n := strings.Count(scrape, "span_id="); n != 2 {
		t.Errorf("%d exemplars:\n%s", n, scrape)
	}
}

func TestRestartedAgentGivesAGapTheSameIDs(t *testing.T) {
	r := newReceiver(t)
	open := closedGap(0)
	open[0].End = time.Time{}
	for _, gaps := range [][]telemetry.Gap{open, closedGap(0)} {
		p := newFixture(t, nil).provider
		p.Gaps("node-a", time.Now(), gaps)
		must(t, p.Shutdown(t.Context()))
	}
	got := r.Take()
	if first := got.Events("sightline.gap.opened")[0]; len(got.Spans) != 1 || !slices.Equal(first.GetSpanId(), got.Spans[0].GetSpanId()) {
		t.Errorf("%v was followed by %v", first, got.Spans)
	}
}

// Gaps open, lose members, are dated back, close, are repeated and vanish, as in an agent's reports.
func TestEachGapIsOneSpanBetweenTwoRecords(t *testing.T) {
	r, outer := newReceiver(t), t
	rapid.Check(t, func(t *rapid.T) {
		p, now := newFixture(outer, nil).provider, time.Unix(1_800_000_000, 0)
		var gaps []telemetry.Gap
		var want []string
		end := func(g telemetry.Gap) telemetry.Gap {
			g.End = now
			want = append(want, fmt.Sprint(g.Cause.Reason, g.Start.UnixNano(), g.End.UnixNano(), len(g.Workloads)))
			return g
		}
		for step := range rapid.IntRange(1, 30).Draw(t, "steps") {
			now, gaps = now.Add(time.Second), slices.Clone(gaps)
			switch i, action := rapid.IntRange(0, len(gaps)).Draw(t, "gap"), rapid.IntRange(0, 3).Draw(t, "action"); {
			case i == len(gaps):
				g := telemetry.Gap{
					Cause: coverage.Cause{Reason: rapid.SampledFrom([]coverage.Reason{coverage.AttachFailed, coverage.CanaryMissed}).Draw(t, "reason")},
					Start: now.Add(-time.Millisecond), Unobserved: []coverage.Behavior{coverage.Open},
				}
				for n := range rapid.IntRange(0, 3).Draw(t, "workloads") {
					g.Workloads = append(g.Workloads, telemetry.Workload{Namespace: "shop", Pod: fmt.Sprint(step%2, n)})
				}
				if action == 0 {
					g = end(g)
				}
				gaps = append(gaps, g)
			case !gaps[i].End.IsZero() || action == 0:
				gaps = slices.Delete(gaps, i, i+1)
			case action == 1:
				gaps[i].Start = gaps[i].Start.Add(-time.Microsecond)
			case action == 2 && len(gaps[i].Workloads) > 1:
				recovered := gaps[i]
				recovered.Workloads, gaps[i].Workloads = recovered.Workloads[:1], recovered.Workloads[1:]
				gaps = append(gaps, end(recovered))
			default:
				gaps[i] = end(gaps[i])
			}
			p.Gaps("node-a", now, gaps)
		}
		p.Gaps("node-a", now, nil)
		if err := p.Shutdown(outer.Context()); err != nil {
			t.Fatal(err)
		}

		got, stories := r.Take(), map[string]string{}
		for _, record := range got.Logs {
			stories[string(record.GetSpanId())] += strings.TrimPrefix(record.GetEventName(), "sightline.gap.") + " "
			if otlp.Value(record.GetAttributes(), "sightline.gap.withdrawn").GetBoolValue() {
				stories[string(record.GetSpanId())] += "withdrawn"
			}
		}
		var sent []string
		for _, span := range got.Spans {
			stories[string(span.GetSpanId())] += "span"
			sent = append(sent, fmt.Sprint(coverage.Reason(otlp.Text(span.GetAttributes(), "sightline.gap.reason")), span.GetStartTimeUnixNano(),
				span.GetEndTimeUnixNano(), otlp.Value(span.GetAttributes(), "sightline.gap.workload_count").GetIntValue()))
		}
		if diff := cmp.Diff(want, sent); diff != "" {
			t.Fatalf("spans (-want +got):\n%s", diff)
		}
		for id, story := range stories {
			if story != "opened closed span" && story != "opened closed withdrawn" {
				t.Fatalf("gap %x: %s", id, story)
			}
		}
	})
}
