package telemetry_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	spans "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// received is what has come over OTLP.
type received struct {
	resource []*common.KeyValue
	metrics  []*metrics.Metric
	spans    []*spans.Span
	logs     []*logs.LogRecord
}

// decode adds a request of the signal that OTLP's path names.
func (r *received) decode(signal string, body []byte) (err error) {
	switch signal {
	case "metrics":
		var data metrics.MetricsData
		err = proto.Unmarshal(body, &data)
		for _, resource := range data.GetResourceMetrics() {
			r.resource = resource.GetResource().GetAttributes()
			for _, scope := range resource.GetScopeMetrics() {
				r.metrics = append(r.metrics, scope.GetMetrics()...)
			}
		}
	case "traces":
		var data spans.TracesData
		err = proto.Unmarshal(body, &data)
		for _, resource := range data.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				r.spans = append(r.spans, scope.GetSpans()...)
			}
		}
	case "logs":
		var data logs.LogsData
		err = proto.Unmarshal(body, &data)
		for _, resource := range data.GetResourceLogs() {
			for _, scope := range resource.GetScopeLogs() {
				r.logs = append(r.logs, scope.GetLogRecords()...)
			}
		}
	}
	return err
}

func (r *received) named(name string) []*spans.Span {
	return slices.DeleteFunc(slices.Clone(r.spans), func(s *spans.Span) bool { return s.GetName() != name })
}

func (r *received) events(name string) []*logs.LogRecord {
	return slices.DeleteFunc(slices.Clone(r.logs), func(l *logs.LogRecord) bool { return l.GetEventName() != name })
}

func valueOf(attributes []*common.KeyValue, key string) *common.AnyValue {
	for _, a := range attributes {
		if a.GetKey() == key {
			return a.GetValue()
		}
	}
	return nil
}

func textOf(attributes []*common.KeyValue, key string) string {
	return valueOf(attributes, key).GetStringValue()
}

// receiver is an OTLP/HTTP endpoint that can be made to misbehave, which a Collector cannot.
type receiver struct {
	mu       sync.Mutex
	got      received
	headers  http.Header
	status   int // 0 to stall
	requests int
}

// newReceiver points the OTEL_* variables at a new receiver.
func newReceiver(t *testing.T) *receiver {
	r := &receiver{status: http.StatusOK}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		r.mu.Lock()
		status := r.status
		if r.headers, r.requests = request.Header, r.requests+1; status == http.StatusOK && err == nil {
			if err := r.got.decode(request.URL.Path[len("/v1/"):], body); err != nil {
				t.Errorf("decode %s: %v", request.URL.Path, err)
			}
		}
		r.mu.Unlock()
		if status == 0 {
			<-request.Context().Done()
		} else {
			w.WriteHeader(status)
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	return r
}

func (r *receiver) answer(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
}

// take returns what has come since the last call.
func (r *receiver) take() *received {
	r.mu.Lock()
	defer r.mu.Unlock()
	got := r.got
	r.got = received{}
	return &got
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
