package sink

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	collogs "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sightline-runtime/sightline/internal/bus"
)

const collectorConfig = `
receivers: {otlp: {protocols: {%s: {endpoint: "%s"}}}}
exporters: {file: {path: logs, format: proto, flush_interval: 50ms}}
service:
  telemetry: {metrics: {level: none}}
  pipelines: {logs: {receivers: [otlp], exporters: [file]}}
`

func TestCollector(t *testing.T) {
	for receiver, protocol := range map[string]string{"http": "http/protobuf", "grpc": "grpc"} {
		t.Run(receiver, func(t *testing.T) {
			dir, address := t.TempDir(), freeAddress(t)
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+address)
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			server := serve(t, dir, fmt.Sprintf(collectorConfig, receiver, address), address, "otelcol", "--config=config")
			d := open(t, "type: otlp")
			must(t, d.Send(t.Context(), append(samples(), readings()...)))

			var data logs.LogsData
			server.await(func() error {
				content := []byte(read(t, dir+"/logs"))
				if len(content) < 4 || len(content) < 4+int(binary.BigEndian.Uint32(content)) {
					return errors.New("the request is not written yet")
				}
				return proto.Unmarshal(content[4:], &data)
			})
			checkLogs(t, data.GetResourceLogs()[0])

			// The Collector's limits are 4 MiB for gRPC and 20 MiB for HTTP. Smaller batches would do.
			err := d.Send(t.Context(), slices.Repeat(samples()[2:3], 400))
			if rejected, ok := errors.AsType[bus.RejectedError](err); !ok || rejected.Count != 0 {
				t.Errorf("a batch that is too large: %v", err)
			}

			must(t, server.Stop())
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			retriable(t, d.Send(ctx, samples()), "")
		})
	}
}

func checkLogs(t *testing.T, got *logs.ResourceLogs) {
	equal(t, "service", got.GetResource().GetAttributes()[0].GetValue().GetStringValue(), "test")
	records := got.GetScopeLogs()[0].GetLogRecords()
	equal(t, "records", len(records), len(samples())+len(readings()))
	change, flow := attributesOf(records[8]), attributesOf(records[9])
	equal(t, "readings",
		[]string{change["sightline.finding.file_sha256_after"], flow["network.peer.address"], flow["server.port"], flow["sightline.finding.traffic_bytes_sent"]},
		[]string{"cd", "192.0.2.1", "#443", "#70"})
	for i, r := range records[:len(samples())] {
		equal(t, "event", r.GetEventName(), "sightline.finding")
		equal(t, "body", r.GetBody().GetStringValue(), samples()[i].Summary())
		equal(t, "time", r.GetTimeUnixNano(), uint64(samples()[i].Time.UnixNano()))
	}
	host := attributesOf(records[7])
	equal(t, "the host's detection",
		[]string{records[7].GetSeverityText(), host["sightline.finding.severity"], host["sightline.finding.mitre"], host["sightline.host.generation"], host["k8s.cluster.uid"]},
		[]string{"ERROR", "Critical", "TA0003 T1547.006", "9f2c", "c1d"})
	equal(t, "attributes", attributesOf(records[0]), map[string]string{
		"log.record.uid": "id0", "k8s.cluster.name": "prod", "k8s.cluster.uid": "c1d", "k8s.node.name": "n1", "host.name": "n1", "k8s.namespace.name": "shop",
		"k8s.pod.name": "api-0", "k8s.pod.uid": "0b5e", "k8s.container.name": "app", "container.id": "e446", "container.image.name": "example.com/api:1",
		"process.pid": "#589", "process.user.id": "#1000", "process.title": "cat", "process.executable.path": "/bin/cat",
		"process.command_line": `-cat "a b" --token=REDACTED`, "sightline.finding.parents": "sh[573]",
		"sightline.finding.fingerprint": "print0", "sightline.finding.kind": "violation", "sightline.finding.count": "#3",
		"sightline.finding.first": "2026-01-01T10:00:00.25Z", "sightline.finding.last": "2026-01-01T10:00:01.25Z",
		"sightline.finding.policy": "payments", "sightline.finding.policy_generation": "#4", "sightline.finding.behavior": "open",
		"sightline.finding.target": "/etc/shadow", "sightline.finding.action": "Denied", "sightline.finding.coverage": "Covered",
		"sightline.finding.owner_kind": "StatefulSet", "sightline.finding.owner_name": "api",
	})
}

func attributesOf(r *logs.LogRecord) map[string]string {
	attributes := map[string]string{}
	for _, a := range r.GetAttributes() {
		if attributes[a.GetKey()] = a.GetValue().GetStringValue(); a.GetValue().GetIntValue() != 0 {
			attributes[a.GetKey()] = fmt.Sprint("#", a.GetValue().GetIntValue())
		}
	}
	return attributes
}

// These answers are told apart by the text of the exporter's errors, which an upgrade could change.
func TestOTLPAnswers(t *testing.T) {
	send := func(status int, rejected int64) error {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			body, err := proto.Marshal(&collogs.ExportLogsServiceResponse{
				PartialSuccess: &collogs.ExportLogsPartialSuccess{RejectedLogRecords: rejected, ErrorMessage: "too old"},
			})
			w.Header().Set("Content-Type", "application/x-protobuf")
			w.WriteHeader(status)
			if _, writeErr := w.Write(body); err != nil || writeErr != nil {
				t.Error(err, writeErr)
			}
		}))
		defer server.Close()
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
		return open(t, "type: otlp").Send(t.Context(), samples())
	}
	must(t, send(http.StatusOK, 0))
	partial, _ := errors.AsType[bus.RejectedError](send(http.StatusOK, 2))
	equal(t, "records refused", partial.Count, 2)
	if _, ok := errors.AsType[bus.RejectedError](send(http.StatusBadRequest, 0)); !ok {
		t.Error("a bad request would be retried")
	}
	retriable(t, send(http.StatusUnauthorized, 0), "401")
}
