//go:build kernel

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sightline-runtime/sightline/internal/lab/otlp"
)

// The command ends long before any interval, so all of this comes from the flush at exit.
func testOTLP(t *testing.T, m machine) {
	receiver := otlp.NewReceiver(t)
	computed := rule{opens: {Deny: values{Expression: "['/sightline-e2e-absent', 'relative']"}}}
	inv := m.run(t, []policy{enforce.policy("computed", computed)})
	inv.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + receiver.URL}
	r := inv.execute(dash, "-c", "exit 3")
	equal(t, "exit status", r.status, 3)

	got := receiver.Take()
	var reported, sent []string
	for _, g := range r.Coverage.Gaps {
		reported = append(reported, fmt.Sprintf("%s %d %d", g.Reason, g.Start.UnixNano(), g.End.UnixNano()))
	}
	for _, span := range got.Named("sightline.gap") {
		sent = append(sent, fmt.Sprintf("%s %d %d", otlp.Text(span.GetAttributes(), "sightline.gap.reason"), span.GetStartTimeUnixNano(), span.GetEndTimeUnixNano()))
	}
	slices.Sort(reported)
	slices.Sort(sent)
	equal(t, "gaps in the report", len(reported), 2)
	equal(t, "spans of gaps", sent, reported)
	equal(t, "records of gaps", len(got.Events("sightline.gap.opened"))+len(got.Events("sightline.gap.closed")), 4)
	for _, name := range []string{"sightline.policy.compile", "sightline.source.load", "sightline.attach", "sightline.report"} {
		if len(got.Named(name)) == 0 {
			t.Fatalf("no span %s among %v", name, got.Spans)
		}
	}
	equal(t, "links of the report", len(got.Named("sightline.report")[0].GetLinks()), 2)
	equal(t, "service", otlp.Text(got.Resource, "service.name"), "sightline-run")
}

func testStalledReceiver(t *testing.T, m machine) {
	receiver := otlp.NewReceiver(t)
	receiver.Answer(0)
	f := m.forbid(t)
	inv := m.run(t, f.policies(enforce), "--require-coverage", metricsFlag)
	inv.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + receiver.URL, "OTEL_METRIC_EXPORT_INTERVAL=100", "OTEL_METRIC_EXPORT_TIMEOUT=100"}
	s := inv.drive()
	await(t, "the loss to show", func() bool { return s.scrape().sum("sightline_sink_dropped_total", "telemetry-metrics") > 0 })
	s.isRefused(f.open)
	r := s.finish()
	equal(t, "exit status", r.status, 0)
	contains(t, "standard error", r.stderr, "warning: some telemetry was not sent", "deadline exceeded")
}
