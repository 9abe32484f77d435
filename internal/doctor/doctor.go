// Package doctor is `sightline doctor`: it loads, attaches and triggers every source, as `run` would.
package doctor

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/facts"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/internal/sandbox"
	"github.com/sightline-runtime/sightline/policy"
)

// Result is what works on this machine.
type Result struct {
	Kernel      string         `json:"kernel"`
	State       coverage.State `json:"state"`
	Sources     []Source       `json:"sources"`
	Enforcement []Enforcement  `json:"enforcement"`
	// Facts do not count towards State.
	Facts *v1alpha1.HostFacts `json:"facts"`
}

// Source is one source's health.
type Source struct {
	Source coverage.Source `json:"source"`
	Health
	// Rejected holds the backends that were tried before the one in use.
	Rejected []Rejection `json:"rejected,omitempty"`
}

// Enforcement says whether `run` can refuse a behavior.
type Enforcement struct {
	Behavior coverage.Behavior `json:"behavior"`
	Health
	Limits []string `json:"limits"`
}

// Health has a backend, or else a reason with its message and remedy.
type Health struct {
	State   coverage.State  `json:"state"`
	Backend string          `json:"backend,omitempty"`
	Reason  coverage.Reason `json:"reason,omitempty"`
	Message string          `json:"message,omitempty"`
	Remedy  string          `json:"remedy,omitempty"`
}

// Rejection is why a backend is not in use.
type Rejection struct {
	Backend string          `json:"backend"`
	Reason  coverage.Reason `json:"reason"`
	Message string          `json:"message"`
}

// Examine takes one round with a subject that has every kind of rule, and never starts.
func Examine(ctx context.Context, fileBackends []string) (result Result, err error) {
	files := policy.Rules[policy.Path]{Deny: []policy.Path{{Form: policy.Named, Text: "sightline-doctor"}}}
	ledger := coverage.New(coverage.Options{})
	box, err := sandbox.Open(ctx, sandbox.Options{
		Ledger: ledger, FileBackends: fileBackends, Deliver: func(finding.Violation) bool { return true },
		Policies: policy.Set{{
			Name: "doctor", Mode: v1alpha1.ModeEnforce, Open: files, Exec: files,
			Network:  policy.Rules[policy.Network]{Deny: []policy.Network{{Prefix: netip.MustParsePrefix("192.0.2.0/24")}}},
			Protocol: policy.Rules[policy.Protocol]{Deny: []policy.Protocol{{Kind: policy.SSH}}},
		}, {
			Name: "doctor-dns", Mode: v1alpha1.ModeMonitor, DNS: policy.Rules[policy.Domain]{DefaultDeny: true},
		}},
	})
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, box.Close(ctx)) }()
	box.Engine.Want(engine.OptionalBehaviors())
	if err := box.Engine.Round(ctx); err != nil {
		return Result{}, err
	}

	result = Result{Kernel: host.Release(), State: coverage.Covered, Facts: view().Read()}
	backends := map[coverage.Source]string{}
	for _, status := range ledger.Sources() {
		source := Source{Source: status.Source, Health: health(status.State, status.Backend, status.Cause)}
		if status.State == coverage.Covered {
			for _, rejection := range box.Engine.Rejections(status.Source) {
				source.Rejected = append(source.Rejected, Rejection{rejection.Backend, rejection.Cause.Reason, rejection.Cause.Message})
			}
		}
		backends[status.Source] = source.Backend
		result.Sources, result.State = append(result.Sources, source), coverage.Worst(result.State, status.State)
	}
	order := []coverage.Source{coverage.OpenExecObserve, coverage.ExecTrace, coverage.EgressObserve, coverage.DNSQuery}
	for _, behavior := range engine.OptionalBehaviors() {
		order = append(order, behavior.Source())
	}
	slices.SortFunc(result.Sources, func(a, b Source) int { return slices.Index(order, a.Source) - slices.Index(order, b.Source) })

	for _, status := range ledger.Status() {
		if status.Key.Kind == coverage.Enforcement {
			result.Enforcement = append(result.Enforcement, enforcement(status, backends[status.Key.Behavior.Source()]))
			result.State = coverage.Worst(result.State, status.State)
		}
	}
	return result, nil
}

// view looks past the pod that a doctor is run in, as the agent does.
func view() facts.View {
	if os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		return facts.Init
	}
	return facts.Own
}

func enforcement(status coverage.Status, backend string) Enforcement {
	limits := engine.Limits(status.Key.Behavior, backend)
	if backend == string(bpf.Tracepoint) {
		backend = "fanotify"
	}
	var cause coverage.Cause
	if len(status.Open) > 0 {
		cause = status.Open[0].Cause
	}
	return Enforcement{status.Key.Behavior, health(status.State, backend, cause), limits}
}

func health(state coverage.State, backend string, cause coverage.Cause) Health {
	if state == coverage.Covered {
		return Health{State: state, Backend: backend}
	}
	return Health{State: state, Reason: cause.Reason, Message: cause.Message, Remedy: cause.Reason.Remedy()}
}
