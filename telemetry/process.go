package telemetry

import (
	"cmp"
	"maps"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

const (
	// ticksPerSecond is USER_HZ, in which /proc counts CPU time on every architecture that Go runs on.
	ticksPerSecond = 100
	maxResources   = 16
)

func processMetrics() []instrument {
	return []instrument{{Metric: Metric{
		Name: "sightline.heartbeat.timestamp", Prometheus: "sightline_heartbeat_timestamp_seconds", Type: Gauge, Unit: "s",
		Help: "When these metrics were collected, in Unix time. A collector goes on serving a dead process's last values; this tells them from live ones.",
	}, points: func(snap *snapshot, emit emit) { emit(unix(snap.taken)) }}, {Metric: Metric{
		Name: "sightline.build.info", Prometheus: "sightline_build_info", Type: Gauge, Unit: "{build}",
		Labels: []Label{label("version", "Sightline's version."), label("go_version", "The Go release that built it.")},
		Help:   "Always 1.",
	}, points: func(snap *snapshot, emit emit) { emit(1, snap.version, runtime.Version()) }}, {Metric: Metric{
		Name: "process.cpu.time", Prometheus: "process_cpu_time_seconds_total", Type: Counter, Unit: "s",
		Labels: []Label{label(string(semconv.CPUModeKey), "`user` or `system`.")},
		Help:   "CPU time of the process. What the kernel programs cost is paid by the workloads, and is not in it.",
	}, points: func(snap *snapshot, emit emit) {
		if stat := snap.process; stat != nil {
			emit(float64(stat.UTime)/ticksPerSecond, "user")
			emit(float64(stat.STime)/ticksPerSecond, "system")
		}
	}}, {Metric: Metric{
		Name: "process.memory.usage", Prometheus: "process_memory_usage_bytes", Type: Gauge, Unit: "By",
		Help: "Resident memory of the process, without its BPF maps.",
	}, additive: true, points: func(snap *snapshot, emit emit) {
		if stat := snap.process; stat != nil {
			emit(float64(stat.ResidentMemory()))
		}
	}}, {Metric: Metric{
		Name: "sightline.api.writes", Prometheus: "sightline_api_writes_total", Type: Counter, Unit: "{request}",
		From: []Component{Agent, Controller}, Labels: []Label{
			label("resource", "What was written, as the API server names it."),
			label("outcome", "`ok`, or `error` for any request that was refused or not answered."),
		},
		Help: "Requests to the Kubernetes API server that create, change or delete something.",
	}, points: func(snap *snapshot, emit emit) {
		for resource, n := range snap.writes {
			emit(float64(n.ok), resource, "ok")
			emit(float64(n.failed), resource, "error")
		}
	}}}
}

func unix(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

// readProcess returns nil if there is no /proc to ask. The series are then absent, not zero.
func readProcess() *procfs.ProcStat {
	self, err := procfs.Self()
	if err != nil {
		return nil
	}
	stat, err := self.Stat()
	if err != nil {
		return nil
	}
	return &stat
}

type outcomes struct{ ok, failed uint64 }

// writes counts requests by resource.
type writes struct {
	mu     sync.Mutex
	counts map[string]outcomes
}

func (w *writes) add(resource string, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.counts[resource]; !known && len(w.counts) >= maxResources {
		resource = overflow
	}
	n := w.counts[resource]
	if ok {
		n.ok++
	} else {
		n.failed++
	}
	w.counts[resource] = n
}

func (w *writes) read() map[string]outcomes {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.counts)
}

// CountWrites wraps the transport of a Kubernetes client.
func (p *Provider) CountWrites(next http.RoundTripper) http.RoundTripper {
	if p == nil {
		return next
	}
	return countingTransport{next, &p.writes}
}

type countingTransport struct {
	next   http.RoundTripper
	writes *writes
}

func (t countingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if request.Method != http.MethodGet {
		t.writes.add(resourceOf(request.URL.Path), err == nil && response.StatusCode < http.StatusBadRequest)
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the connections, as it does to close them.
func (t countingTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// resourceOf reads /api/VERSION/... and /apis/GROUP/VERSION/..., which a proxy may put a prefix on.
func resourceOf(path string) string {
	parts := strings.Split(path, "/")
	for i, part := range parts {
		if skip := map[string]int{"api": 2, "apis": 3}[part]; skip > 0 && i+skip < len(parts) {
			if parts = parts[i+skip:]; len(parts) > 2 && parts[0] == "namespaces" {
				parts = parts[2:]
			}
			return cmp.Or(parts[0], overflow)
		}
	}
	return overflow
}
