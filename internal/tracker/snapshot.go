package tracker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/backlog"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/selection"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/internal/workload"
)

const (
	maxPolicyWarnings = 5
	maxWarningBytes   = 512
)

// Snapshot returns the latest, or nil before the first pass.
func (t *Tracker) Snapshot() *workload.Snapshot { return t.snapshot.Load() }

// Changed has a value after each pass. It is for one reader.
func (t *Tracker) Changed() <-chan struct{} { return t.changed }

// reading is what the ledger said at one revision. Most passes find that it still does.
type reading struct {
	revision  uint64
	statuses  map[string][]coverage.Status // by subject
	unaudited map[coverage.Gap]bool
	gaps      []coverage.Gap
}

func (r *reading) refresh(ledger *coverage.Ledger) {
	revision := ledger.Revision()
	if revision == r.revision {
		return
	}
	*r = reading{revision: revision, statuses: map[string][]coverage.Status{}, unaudited: map[coverage.Gap]bool{}}
	all := ledger.Status()
	for i, s := range all {
		r.statuses[s.Key.Subject] = all[i-len(r.statuses[s.Key.Subject]) : i+1] // those of a subject are together
		for _, g := range s.Open {
			r.unaudited[g] = true
		}
	}
	r.gaps = ledger.Gaps()
}

// publish is given the engine's progress, which must be read before the ledger.
func (t *Tracker) publish(progress time.Time) {
	read := time.Now()
	t.reading.refresh(t.opts.Ledger)
	statuses, gaps := t.reading.statuses, t.reading.gaps
	t.opts.School.Account(gaps)
	pending := t.backlog.Pending(gaps)
	for i, g := range pending {
		// A loss of events is over once it is known, but is the state until the next audit.
		if t.reading.unaudited[g] {
			pending[i].End = time.Time{}
		}
	}

	pods := t.sortedPods()
	snapshot := &workload.Snapshot{Progress: progress, Complete: t.view != nil && t.contact.runtimeTried}
	report := &snapshot.Report
	report.Gaps, snapshot.Closed = backlog.Report(pending)
	report.Sources, report.Policies = t.reportSources(), t.reportPolicies(pods)
	report.Rules, report.Host, report.Facts = t.reportDetections(), t.host.report(statuses[workload.Host]), t.opts.Sensors.Facts()
	report.Pods, report.PodSummary = reportPods(pods, statuses)
	report.State, report.Reason = worst(report)
	if report.Discovery = v1alpha1.DiscoveryPodWatch; t.contact.runtimeUp {
		report.Discovery = v1alpha1.DiscoveryNRI
	}
	reach := journal.Reach{Alive: t.opts.Engine.Accounted(progress), Taken: read}
	report.Warnings = t.reportWarnings(t.opts.Journal.Save(t.state(pods, pending), reach))
	t.project(read, pods, report)

	t.snapshot.Store(snapshot)
	signal(t.changed)
}

func (t *Tracker) reportSources() (reports []v1alpha1.SourceReport) {
	for _, s := range t.opts.Ledger.Sources() {
		report := v1alpha1.SourceReport{Name: s.Source, State: s.State, Backend: s.Backend}
		if s.State != coverage.Covered {
			report.Backend, report.Reason, report.Message = "", s.Cause.Reason, strings.ToValidUTF8(s.Cause.Message, "\uFFFD")
			report.Since = new(metav1.NewTime(cmp.Or(s.LastProof, t.began)))
		}
		reports = append(reports, report)
	}
	return reports
}

func (t *Tracker) reportPolicies(pods []*pod) (reports []v1alpha1.PolicyReport) {
	warnings := map[string]bool{}
	for _, p := range pods {
		for _, c := range p.containers {
			if r := c.resolution; r != nil && r.finished() {
				for _, warning := range r.armed.Warnings {
					warnings[warning] = true
				}
			}
		}
	}
	sorted := slices.Sorted(maps.Keys(warnings))
	t.readHits()
	for _, e := range t.policies {
		report := v1alpha1.PolicyReport{Name: e.Name, UID: e.UID, Generation: e.Generation, InForce: e.InForce}
		t.describe(&report, e)
		for _, warning := range sorted {
			if own, ok := strings.CutPrefix(warning, "policy "+e.Name+": "); ok && len(report.Warnings) < maxPolicyWarnings {
				report.Warnings = append(report.Warnings, shorten(own))
			}
		}
		reports = append(reports, report)
	}
	return reports
}

func shorten(warning string) string { return text.Head(warning, maxWarningBytes) }

// reportPods also notes in each container what the journal is to say of its coverage.
func reportPods(pods []*pod, statuses map[string][]coverage.Status) (reports []v1alpha1.PodReport, summary string) {
	var covered, running int
	for _, p := range pods {
		if p.selectedBy == nil {
			continue
		}
		report := v1alpha1.PodReport{
			Namespace: p.Namespace, Name: p.Name, UID: cmp.Or(p.APIUID, p.UID), Policies: p.selectedBy.policies, Rules: p.selectedBy.rules,
			Gone: !p.departed.IsZero() || !p.deselected.IsZero(),
		}
		whole := len(p.sandboxKeys) == 0
		for _, c := range p.containers {
			container, covered := c.report(statuses[p.subject(c)])
			if whole = whole && covered; !p.superseded(c) {
				report.Containers = append(report.Containers, container)
			}
		}
		if !report.Gone && (p.running() || !whole) {
			if running++; whole {
				covered++
			}
		}
		reports = append(reports, report)
	}
	return reports, fmt.Sprintf("%d/%d", covered, running)
}

func (c *instance) report(statuses []coverage.Status) (report v1alpha1.ContainerReport, covered bool) {
	report, covered = v1alpha1.ContainerReport{Name: c.Name, ID: selection.ShortID(c.ID)}, true
	if !c.Ended.IsZero() {
		report.Ended = new(metav1.NewTime(c.Ended))
	}
	report.Baseline = c.member.Standing().Name
	for _, s := range statuses {
		switch {
		case s.State != coverage.Covered:
			covered = false
			c.Escaped = c.Escaped || slices.ContainsFunc(s.Open, func(g coverage.Gap) bool { return g.Cause == engine.Escape() })
		case s.Key.Kind == coverage.Enforcement:
			report.Enforced = append(report.Enforced, s.Key.Behavior)
		default:
			report.Observed = append(report.Observed, s.Key.Behavior)
		}
	}
	c.Enforced = report.Enforced
	return report, covered
}

// worst prefers a source's reason to those of the gaps that follow from it, and a fault to learning.
func worst(report *v1alpha1.NodeReport) (state coverage.State, reason coverage.Reason) {
	state = coverage.Covered
	consider := func(s coverage.State, r coverage.Reason) {
		minor := reason == coverage.DependencyUnavailable && r != coverage.BaselineLearning || reason == coverage.BaselineLearning
		if worse := coverage.Worst(state, s); worse != state || minor && s == state {
			state, reason = worse, r
		}
	}
	for _, s := range report.Sources {
		consider(s.State, s.Reason)
	}
	for _, g := range report.Gaps {
		if g.End == nil {
			consider(g.Reason.State(), g.Reason)
		}
	}
	return state, reason
}
