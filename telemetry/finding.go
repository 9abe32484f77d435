package telemetry

import (
	"maps"
	"sync"

	"github.com/sightline-runtime/sightline/telemetry/series"
)

const (
	maxFindingSeries   = 500
	maxExceptionSeries = 200
)

// FindingKind is a class of findings that is counted apart.
type FindingKind = series.FindingKind

// ExceptionHits counts the operations that one of a policy's exceptions has excused.
type ExceptionHits struct {
	Policy, Exception string
	Hits              uint64
}

func findingMetrics() []instrument {
	policy := label("policy", "The RuntimePolicy or DetectionRule, or a sensor's source.")
	return []instrument{{Metric: Metric{
		Name: "sightline.findings", Prometheus: "sightline_findings_total",
		Type: Counter, Unit: "{operation}", Labels: []Label{
			policy, label("behavior", "The kind of operation."), label("action", "`Denied`, `WouldDeny` or `Reported`."),
		},
		Help: "Operations that violated the policy, or that the rule or the sensor reported. The series go with their policy; those beyond 500 are summed under the policy _overflow.",
	}, points: func(snap *snapshot, emit emit) {
		for kind, n := range snap.findings {
			emit(float64(n), kind.Policy, string(kind.Behavior), kind.Action)
		}
	}}, {Metric: Metric{
		Name: "sightline.exception.hits", Prometheus: "sightline_exception_hits_total",
		Type: Counter, Unit: "{operation}", Labels: []Label{policy, label("exception", "The exception's name.")},
		Help: "Operations that the exception excused. Exceptions beyond 200 have no series.",
	}, points: func(snap *snapshot, emit emit) {
		for _, e := range snap.exceptions[:min(len(snap.exceptions), maxExceptionSeries)] {
			emit(float64(e.Hits), e.Policy, e.Exception)
		}
	}}}
}

// tally counts findings. A synchronous instrument could not forget a deleted policy.
type tally struct {
	mu     sync.Mutex
	counts map[FindingKind]uint64
}

func (t *tally) add(kind FindingKind, n uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.counts[kind]; !known && len(t.counts) >= maxFindingSeries {
		kind.Policy = overflow
	}
	t.counts[kind] += n
}

func (t *tally) read() map[FindingKind]uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.counts)
}

// Found counts operations that violated a policy. It allocates only for a kind that is new.
func (p *Provider) Found(kind FindingKind, n uint64) {
	if p != nil && p.meter != nil {
		p.findings.add(kind, n)
	}
}

// Policies starts the expected kinds of finding at zero, and drops those of policies that no longer exist.
func (p *Provider) Policies(exists func(policy string) bool, expected []FindingKind) {
	if p == nil {
		return
	}
	p.findings.mu.Lock()
	maps.DeleteFunc(p.findings.counts, func(kind FindingKind, _ uint64) bool { return kind.Policy != overflow && !exists(kind.Policy) })
	p.findings.mu.Unlock()
	for _, kind := range expected {
		p.Found(kind, 0)
	}
}
