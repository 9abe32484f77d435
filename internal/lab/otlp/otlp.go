// Package otlp receives and reads OTLP, for tests.
package otlp

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	spans "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// Received is what has come over OTLP.
type Received struct {
	Resource []*common.KeyValue
	Metrics  []*metrics.Metric
	Spans    []*spans.Span
	Logs     []*logs.LogRecord
}

// Decode adds a request of the signal that OTLP's path names.
func (r *Received) Decode(signal string, body []byte) (err error) {
	switch signal {
	case "metrics":
		var data metrics.MetricsData
		err = proto.Unmarshal(body, &data)
		for _, resource := range data.GetResourceMetrics() {
			r.Resource = resource.GetResource().GetAttributes()
			for _, scope := range resource.GetScopeMetrics() {
				r.Metrics = append(r.Metrics, scope.GetMetrics()...)
			}
		}
	case "traces":
		var data spans.TracesData
		err = proto.Unmarshal(body, &data)
		for _, resource := range data.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				r.Spans = append(r.Spans, scope.GetSpans()...)
			}
		}
	case "logs":
		var data logs.LogsData
		err = proto.Unmarshal(body, &data)
		for _, resource := range data.GetResourceLogs() {
			for _, scope := range resource.GetScopeLogs() {
				r.Logs = append(r.Logs, scope.GetLogRecords()...)
			}
		}
	}
	return err
}

// Named returns the spans of one name.
func (r *Received) Named(name string) []*spans.Span {
	return slices.DeleteFunc(slices.Clone(r.Spans), func(s *spans.Span) bool { return s.GetName() != name })
}

// Events returns the log records of one event name.
func (r *Received) Events(name string) []*logs.LogRecord {
	return slices.DeleteFunc(slices.Clone(r.Logs), func(l *logs.LogRecord) bool { return l.GetEventName() != name })
}

// Value returns an attribute, or nil.
func Value(attributes []*common.KeyValue, key string) *common.AnyValue {
	for _, a := range attributes {
		if a.GetKey() == key {
			return a.GetValue()
		}
	}
	return nil
}

// Text returns a string attribute, or "".
func Text(attributes []*common.KeyValue, key string) string {
	return Value(attributes, key).GetStringValue()
}

// Receiver is an OTLP/HTTP endpoint that can be made to misbehave, which a Collector cannot.
type Receiver struct {
	URL string

	mu       sync.Mutex
	got      Received
	headers  http.Header
	status   int
	requests int
}

// NewReceiver serves on loopback until the test ends.
func NewReceiver(t *testing.T) *Receiver {
	r := &Receiver{status: http.StatusOK}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		r.mu.Lock()
		status := r.status
		if r.headers, r.requests = request.Header, r.requests+1; status == http.StatusOK && err == nil {
			if err := r.got.Decode(request.URL.Path[len("/v1/"):], body); err != nil {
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
	r.URL = server.URL
	return r
}

// Answer sets the status of later responses. With 0 there are none.
func (r *Receiver) Answer(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
}

// Take returns what has come since the last call.
func (r *Receiver) Take() *Received {
	r.mu.Lock()
	defer r.mu.Unlock()
	got := r.got
	r.got = Received{}
	return &got
}

// Requests returns how many there have been, and the headers of the last.
func (r *Receiver) Requests() (int, http.Header) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests, r.headers
}
