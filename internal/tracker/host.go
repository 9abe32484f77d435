package tracker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/learning"
	"github.com/sightline-runtime/sightline/internal/selection"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/workload"
)

// machine is the host as a subject.
type machine struct {
	covering
	opts     engine.SubjectOptions
	tried    time.Time // when opts was last asked for
	identity atomic.Pointer[hostIdentity]
	// heard is the identity that the engine's options are for.
	heard   hostIdentity
	changed chan workload.Node
}

// hostIdentity keeps its generation while that is in doubt, for the findings that are on their way.
type hostIdentity struct {
	generation string
	pending    coverage.Cause
}

func newMachine(opts engine.SubjectOptions) *machine {
	m := &machine{opts: opts, tried: time.Now(), changed: make(chan workload.Node, 1)}
	m.identity.Store(&hostIdentity{pending: coverage.Cause{Reason: coverage.IdentityPending, Message: "the host's generation is being looked up"}})
	return m
}

// HostIdentified gives the host its generation, which must be the same each time. Like HostPending
// and NodeChanged, it is for one goroutine, and only under host monitoring.
func (t *Tracker) HostIdentified(generation string) {
	t.host.identity.Store(&hostIdentity{generation: generation})
	signal(t.wake)
}

// HostPending says why the host has no generation, or why the one that it has is in doubt. Until
// HostIdentified its baseline is not used, and nothing of it is Covered.
func (t *Tracker) HostPending(cause coverage.Cause) {
	t.host.identity.Store(&hostIdentity{t.host.identity.Load().generation, cause})
	signal(t.wake)
}

// NodeChanged has the Node when it is first heard of, and whenever its UID or its machine-id has
// changed. Only the latest is kept.
func (t *Tracker) NodeChanged() <-chan workload.Node { return t.host.changed }

func (t *Tracker) hearOfNode(node workload.Node) {
	if node.UID != "" {
		t.nodeLabels = node.Labels
	}
	if t.host != nil && (t.view == nil || node.UID != t.view.Node.UID || node.MachineID != t.view.Node.MachineID) {
		select {
		case <-t.host.changed:
		default:
		}
		t.host.changed <- node
	}
}

// hostPlan returns the rules and sensors that select the host, and what it has by way of a baseline.
func (t *Tracker) hostPlan(id hostIdentity) (plan, learning.Standing) {
	h := t.host
	next := plan{detectors: t.detectors(v1alpha1.ScopeHost, func(s selection.RuleSelector) bool { return s.MatchesNode(t.nodeLabels) })}
	next.sensors = t.opts.Sensors.Duties(true)
	if h.member == nil && id.generation != "" {
		h.member = t.opts.School.Join(workload.Host, t.began)
	}
	if h.member != nil {
		h.member.Describe(v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectHost, HostGeneration: id.generation, Node: t.opts.Node})
	}
	standing := h.member.Standing()
	if id.pending.Reason != "" {
		standing.Index, standing.Cause = nil, id.pending
	}
	return next, standing
}

func (t *Tracker) hostOptions(next plan, standing learning.Standing) engine.SubjectOptions {
	opts := t.host.opts
	t.opts.Sensors.Cover(sensor.Subject{Name: workload.Host, Root: opts.Root})
	opts.Watches = t.watches(workload.Host, &t.host.covering, next, standing)
	return opts
}

// notePending keeps a gap on all that is observed of the host while its findings are held back.
func (t *Tracker) notePending(opts engine.SubjectOptions, id hostIdentity) {
	t.host.heard = id
	for _, key := range opts.Watches.Keys(workload.Host) {
		switch {
		case key.Behavior == coverage.Baseline: // the engine's
		case id.pending.Reason != "":
			t.opts.Ledger.Raise(key, id.pending, time.Time{})
		default:
			t.opts.Ledger.Resolve(key, coverage.IdentityPending)
		}
	}
}

// addHost comes before the first round, and accountHost after it.
func (t *Tracker) addHost() {
	if h := t.host; h != nil {
		id := *h.identity.Load()
		opts := t.hostOptions(t.hostPlan(id))
		h.subject = t.opts.Engine.Add(opts)
		t.notePending(opts, id)
	}
}

func (t *Tracker) accountHost(now time.Time) {
	h := t.host
	if h == nil {
		return
	}
	h.since = now
	t.opts.Ledger.Start(workload.Host, now)
	if t.earlier.host && !t.earlier.alive.IsZero() {
		for _, key := range h.applied.keys(workload.Host) {
			start := t.opts.Sensors.DownSince(key.Behavior, t.earlier.alive)
			t.backlog.Add(coverage.Gap{Key: key, Cause: journal.DownCause(t.earlier.rebooted, false), Start: start, End: now})
		}
	}
}

func (t *Tracker) coverHost(ctx context.Context) {
	h := t.host
	if h == nil || ctx.Err() != nil {
		return
	}
	retried := h.opts.CgroupErr != nil && time.Since(h.tried) > maxRetryInterval
	if retried {
		h.opts, h.tried = t.opts.Host(), time.Now()
	}
	id := *h.identity.Load()
	next, standing := t.hostPlan(id)
	if !retried && id == h.heard && h.has(next, standing) {
		return
	}
	began, before := time.Now(), h.covering
	opts := t.hostOptions(next, standing)
	t.retire(t.opts.Engine.Update(ctx, h.subject, opts)...)
	t.notePending(opts, id)
	// It answers for a rule that it did not know of since it has been monitored, as far as the journal tells.
	monitored := t.began
	if t.earlier.host && !t.earlier.alive.IsZero() {
		monitored = t.earlier.alive
	}
	t.recordOverdue(ctx, workload.Host, before, next, monitored, true)
	t.opts.Telemetry.Attached(workload.Host, began)
}

func (m *machine) report(statuses []coverage.Status) *v1alpha1.HostReport {
	if m == nil {
		return nil
	}
	report := &v1alpha1.HostReport{Rules: m.applied.ruleNames()}
	if m.heard.pending.Reason == "" {
		report.Generation, report.Baseline = m.heard.generation, m.standing.Name
	}
	for _, s := range statuses {
		if s.State == coverage.Covered {
			report.Observed = append(report.Observed, s.Key.Behavior)
		}
	}
	return report
}
