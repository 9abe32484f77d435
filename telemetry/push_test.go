package telemetry_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/lab/otlp"
	"github.com/sightline-runtime/sightline/telemetry"
)

func hurry(t *testing.T) {
	for _, name := range []string{"OTEL_METRIC_EXPORT_INTERVAL", "OTEL_BSP_SCHEDULE_DELAY", "OTEL_BLRP_SCHEDULE_DELAY"} {
		t.Setenv(name, "20")
	}
	for _, name := range []string{"OTEL_METRIC_EXPORT_TIMEOUT", "OTEL_BSP_EXPORT_TIMEOUT", "OTEL_BLRP_EXPORT_TIMEOUT"} {
		t.Setenv(name, "500")
	}
}

func (f *fixture) sink(metric, signal string) int {
	f.t.Helper()
	return f.values("sightline_sink_"+metric, `sink="telemetry-`+signal+`"`)[0]
}

func (f *fixture) available(want int) func() bool {
	return func() bool {
		return f.sink("available", "metrics") == want && f.sink("available", "spans") == want && f.sink("available", "logs") == want
	}
}

func closedGap(i int) []telemetry.Gap {
	start := time.Unix(1_800_000_000+int64(i), 0)
	return []telemetry.Gap{{Cause: coverage.Cause{Reason: coverage.AttachFailed}, Start: start, End: start.Add(time.Second)}}
}

func TestStalledReceiverSlowsNothingAndItsLossIsScraped(t *testing.T) {
	r := newReceiver(t)
	r.Answer(0)
	hurry(t)
	t.Setenv("OTEL_BSP_MAX_QUEUE_SIZE", "100")
	f := newFixture(t, nil)

	// Were any of this to wait for the receiver, it would never end.
	for range 200 {
		f.provider.Compiled("p", 1, time.Now(), nil)
		f.provider.Gaps("node-a", time.Now(), nil)
	}
	for i := range 30 {
		f.provider.Gaps("node-a", time.Now(), closedGap(i))
	}
	await(t, "every signal to be unavailable", f.available(0))
	if f.provider.Trouble() == nil || f.sink("dropped_total", "metrics") == 0 {
		t.Errorf("trouble %v, and %d collections dropped", f.provider.Trouble(), f.sink("dropped_total", "metrics"))
	}
	if produced, dropped, queued := f.sink("produced_total", "spans"), f.sink("dropped_total", "spans"), f.sink("queued", "spans"); produced != 230 || dropped != 130 || queued != 100 {
		t.Errorf("spans: %d produced, %d dropped, %d queued", produced, dropped, queued)
	}

	r.Answer(http.StatusOK)
	await(t, "the queue to drain", func() bool { return f.available(1)() && f.sink("queued", "spans") == 0 })
	if got := r.Take(); f.sink("sent_total", "spans") != 100 || len(got.Named("sightline.gap")) < 25 {
		t.Errorf("%d spans sent, and %d of gaps, for which a quarter of the queue is kept", f.sink("sent_total", "spans"), len(got.Named("sightline.gap")))
	}
}

func TestRefusedBatchIsDroppedAndNotSentAgain(t *testing.T) {
	r := newReceiver(t)
	r.Answer(http.StatusBadRequest)
	hurry(t)
	f := newFixture(t, nil)
	f.provider.Gaps("node-a", time.Now(), closedGap(0))
	await(t, "the refusal", func() bool { return f.sink("dropped_total", "spans") == 1 && f.sink("available", "spans") == 0 })

	r.Answer(http.StatusOK)
	f.provider.Gaps("node-a", time.Now(), closedGap(1))
	await(t, "the next span", func() bool { return f.sink("sent_total", "spans") == 1 && f.sink("available", "spans") == 1 })
	for _, span := range r.Take().Spans {
		if span.GetStartTimeUnixNano() != uint64(closedGap(1)[0].Start.UnixNano()) {
			t.Errorf("got %v", span)
		}
	}
}

func TestShutdownGivesUpOnAStalledReceiver(t *testing.T) {
	newReceiver(t).Answer(0)
	for _, name := range []string{"OTEL_EXPORTER_OTLP_TIMEOUT", "OTEL_METRIC_EXPORT_TIMEOUT", "OTEL_BSP_EXPORT_TIMEOUT", "OTEL_BLRP_EXPORT_TIMEOUT"} {
		t.Setenv(name, "60000")
	}
	f := newFixture(t, nil)
	f.provider.Gaps("node-a", time.Now(), closedGap(0))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	began := time.Now()
	if err := f.provider.Shutdown(ctx); err == nil || time.Since(began) > 20*time.Second {
		t.Errorf("Shutdown returned %v after %v", err, time.Since(began))
	}
}

func TestResourceAndHeaders(t *testing.T) {
	r := newReceiver(t)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20secret")
	t.Setenv("OTEL_SERVICE_NAME", "mine")
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "k8s.cluster.name=prod,service.instance.id=shared")
	instances := map[string]bool{"shared": true, "": true}
	for range 2 {
		must(t, newFixture(t, nil).provider.Shutdown(t.Context()))
		resource := r.Take().Resource
		_, headers := r.Requests()
		got := fmt.Sprint(otlp.Text(resource, "service.name"), " ", otlp.Text(resource, "service.version"), " ", otlp.Text(resource, "k8s.cluster.name"), " ",
			otlp.Text(resource, "k8s.node.name"), " ", headers.Get("Authorization"), " ", headers.Get("Content-Type"))
		if want := "mine v1.2.3 prod node-a Bearer secret application/x-protobuf"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		id := otlp.Text(resource, "service.instance.id")
		if instances[id] {
			t.Errorf("the instance id %q is not unique", id)
		}
		instances[id] = true
	}
}

func TestVariablesChooseTheSignals(t *testing.T) {
	for settings, want := range map[string]string{
		"":                                "logs metrics spans",
		"OTEL_EXPORTER_OTLP_ENDPOINT=":    "",
		"OTEL_SDK_DISABLED=TRUE":          "",
		"OTEL_TRACES_EXPORTER=none":       "logs metrics",
		"OTEL_METRICS_EXPORTER=console":   "logs spans",
		"OTEL_LOGS_EXPORTER=console,otlp": "logs metrics spans",
		"OTEL_EXPORTER_OTLP_ENDPOINT= OTEL_EXPORTER_OTLP_LOGS_ENDPOINT=http://127.0.0.1:1/v1/logs": "logs",
	} {
		t.Run(settings, func(t *testing.T) {
			newReceiver(t)
			for setting := range strings.FieldsSeq(settings) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			var on []string
			f := newFixture(t, nil)
			for _, signal := range []string{"logs", "metrics", "spans"} {
				if len(f.values("sightline_sink_available", "telemetry-"+signal)) > 0 {
					on = append(on, signal)
				}
			}
			if got := strings.Join(on, " "); got != want {
				t.Errorf("signals %q, want %q", got, want)
			}
		})
	}
}

func TestBadVariableIsNamedAndSendsNothing(t *testing.T) {
	for setting, want := range map[string]string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=collector:4317":      "OTEL_EXPORTER_OTLP_ENDPOINT is not a URL",
		"OTEL_EXPORTER_OTLP_PROTOCOL=http/json":           `OTEL_EXPORTER_OTLP_PROTOCOL is "http/json"; write http/protobuf or grpc`,
		"OTEL_EXPORTER_OTLP_CERTIFICATE=testdata/absent":  "OTEL_EXPORTER_OTLP_CERTIFICATE: open testdata/absent",
		"OTEL_EXPORTER_OTLP_CERTIFICATE=push_test.go":     "holds no PEM certificate",
		"OTEL_EXPORTER_OTLP_CLIENT_KEY=testdata/only.key": "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY",
	} {
		t.Run(setting, func(t *testing.T) {
			r := newReceiver(t)
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv(name, value)
			f := newFixture(t, nil)
			if !f.available(0)() {
				t.Errorf("a signal is available:\n%s", f.scrape())
			}
			err := f.provider.Shutdown(t.Context())
			if requests, _ := r.Requests(); err == nil || !strings.Contains(err.Error(), want) || requests > 0 {
				t.Errorf("got %v after %d requests, want %s", err, requests, want)
			}
		})
	}
}
