package telemetry_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/lab"
	"github.com/sightline-runtime/sightline/internal/lab/daemon"
	"github.com/sightline-runtime/sightline/internal/lab/otlp"
	"github.com/sightline-runtime/sightline/internal/lab/pki"
	"github.com/sightline-runtime/sightline/telemetry"
)

const collectorConfig = `
receivers:
  otlp:
    protocols:
      %[2]s:
        endpoint: %[3]s
        tls: {cert_file: %[1]s/own.crt, key_file: %[1]s/own.key, client_ca_file: %[1]s/ca.crt}
exporters:
  prometheus: {endpoint: "%[4]s", without_scope_info: true}
  file/metrics: {path: %[1]s/metrics, format: proto, flush_interval: 50ms}
  file/traces: {path: %[1]s/traces, format: proto, flush_interval: 50ms}
  file/logs: {path: %[1]s/logs, format: proto, flush_interval: 50ms}
service:
  telemetry: {metrics: {level: none}}
  pipelines:
    metrics: {receivers: [otlp], exporters: [prometheus, file/metrics]}
    traces: {receivers: [otlp], exporters: [file/traces]}
    logs: {receivers: [otlp], exporters: [file/logs]}
`

// collector is a real one that asks for a client certificate.
type collector struct {
	daemon.Daemon
	scrapeAddress string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func freeAddress(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// startCollector points the OTEL_* variables at a Collector that speaks grpc or http.
func startCollector(t *testing.T, protocol string) *collector {
	dir, address := t.TempDir(), freeAddress(t)
	c := &collector{daemon.Daemon{Dir: dir, Name: "otelcol"}, freeAddress(t)}
	ca, err := pki.NewAuthority()
	must(t, err)
	own, err := ca.Issue("own", "", net.IPv4(127, 0, 0, 1))
	config := filepath.Join(dir, "config.yaml")
	must(t, errors.Join(err, ca.Write(dir+"/ca"), own.Write(dir+"/own"),
		os.WriteFile(config, fmt.Appendf(nil, collectorConfig, dir, protocol, address, c.scrapeAddress), 0o644)))
	program, err := lab.Tool("otelcol")
	must(t, err)
	must(t, c.Start(program, "--config", config))
	t.Cleanup(func() { must(t, c.Stop()) })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, c.Await(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err == nil {
			conn.Close()
		}
		return err
	}))

	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "https://"+address)
	t.Setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", dir+"/ca.crt")
	t.Setenv("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", dir+"/own.crt")
	t.Setenv("OTEL_EXPORTER_OTLP_CLIENT_KEY", dir+"/own.key")
	if protocol == "grpc" {
		t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
	}
	return c
}

// read returns what the Collector has written out: each request after its length.
func (c *collector) read(t *testing.T) *otlp.Received {
	var got otlp.Received
	for _, signal := range []string{"metrics", "traces", "logs"} {
		content, err := os.ReadFile(filepath.Join(c.Dir, signal))
		must(t, err)
		for len(content) > 4 && len(content) >= 4+int(binary.BigEndian.Uint32(content)) {
			end := 4 + binary.BigEndian.Uint32(content)
			must(t, got.Decode(signal, content[4:end]))
			content = content[end:]
		}
	}
	return &got
}

func (c *collector) scrape(t *testing.T) string {
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + c.scrapeAddress + "/metrics")
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return string(body)
}

// seriesIn returns the sorted series of a scrape, without the labels that say where it came from.
func seriesIn(scrape string) (series []string) {
	origin := regexp.MustCompile(`\b(job|instance)="[^"]*",?`)
	for line := range strings.Lines(scrape) {
		if !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "target_info") {
			line = origin.ReplaceAllString(line[:strings.LastIndex(line, " ")], "")
			series = append(series, strings.TrimSuffix(strings.Replace(line, ",}", "}", 1), "{}"))
		}
	}
	slices.Sort(series)
	return series
}

func TestCollectorGetsEverySignalAtExit(t *testing.T) {
	for _, protocol := range []string{"http", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			c := startCollector(t, protocol)
			t.Setenv("OTEL_METRIC_EXPORT_INTERVAL", "3600000")
			t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000")
			t.Setenv("OTEL_BLRP_SCHEDULE_DELAY", "3600000")
			f := troubled(t)
			start, end := f.now.Add(-time.Minute), f.now
			f.provider.Gaps("node-a", time.Now(), []telemetry.Gap{{Cause: coverage.Cause{Reason: coverage.CanaryMissed, Message: "no \xff canary"}, Start: start, End: end}})
			var local bytes.Buffer
			logger := f.provider.Logger(slog.New(slog.NewTextHandler(&local, nil)))
			logger.Debug("below the level")
			logger.With("path", "/\xfe").Info("hello", "error", errors.New("\xff"))
			direct := f.scrape()
			must(t, f.provider.Shutdown(t.Context()))

			var got *otlp.Received
			await(t, "all three signals", func() bool {
				got = c.read(t)
				return len(got.Metrics) > 0 && len(got.Named("sightline.gap")) > 0 && len(got.Logs) >= 3
			})
			gap := got.Named("sightline.gap")[0]
			if gap.GetStartTimeUnixNano() != uint64(start.UnixNano()) || gap.GetEndTimeUnixNano() != uint64(end.UnixNano()) || gap.GetStatus().GetMessage() != "no \uFFFD canary" {
				t.Errorf("the gap from %v to %v arrived as %v", start, end, gap)
			}
			if len(got.Logs) != 3 || got.Logs[2].GetBody().GetStringValue() != "hello" || strings.Count(local.String(), "\n") != 1 {
				t.Errorf("logs: %v\nand locally: %s", got.Logs, &local)
			}
			if diff := cmp.Diff(seriesIn(direct), seriesIn(c.scrape(t))); diff != "" {
				t.Errorf("series (-direct +through the Collector):\n%s", diff)
			}
		})
	}
}

func TestCollectorGivesTheControllersSeriesUnchanged(t *testing.T) {
	c := startCollector(t, "http")
	f := leading(t, 2)
	direct := f.scrape()
	must(t, f.provider.Shutdown(t.Context()))
	await(t, "the metrics", func() bool { return len(c.read(t).Metrics) > 0 })
	if diff := cmp.Diff(seriesIn(direct), seriesIn(c.scrape(t))); diff != "" {
		t.Errorf("series (-direct +through the Collector):\n%s", diff)
	}
}
