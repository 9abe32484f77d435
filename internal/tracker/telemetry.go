package tracker

import (
	"maps"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/backlog"
	"github.com/sightline-runtime/sightline/internal/finding"
)

// project gives telemetry what a pass has found. The gaps are those of the report, so that a span
// has the very start and end that status has.
func (t *Tracker) project(read time.Time, pods []*pod, report *v1alpha1.NodeReport) {
	maps.DeleteFunc(t.uncovered, t.timeCoverage)

	expected := t.opts.Sensors.Kinds()
	selecting := map[*rules]bool{}
	for _, p := range pods {
		for _, r := range p.chosen {
			selecting[r] = true
		}
	}
	for r := range selecting {
		expected = append(expected, finding.Kinds(r.policy)...)
	}
	for _, d := range t.detections {
		if d.detector != nil && t.applies(d.detector, pods) {
			expected = append(expected, d.detector.Kind())
		}
	}
	t.opts.Telemetry.Policies(func(name string) bool {
		return t.opts.Sensors.Has(coverage.Source(name)) ||
			slices.ContainsFunc(t.policies, func(e entry) bool { return e.Name == name }) ||
			slices.ContainsFunc(t.detections, func(d detection) bool { return d.stored.Name == name })
	}, expected)

	if t.opts.Telemetry.Tracing() {
		t.opts.Telemetry.Gaps(t.opts.Node, read, backlog.Spans(report.Gaps))
	}
}

// timeCoverage records how long a container has run uncovered, once that is over. It reports whether
// there is no more to wait for.
func (t *Tracker) timeCoverage(subject string, since time.Time) bool {
	statuses := slices.DeleteFunc(t.opts.Ledger.StatusOf(subject), func(s coverage.Status) bool {
		return s.Key.Behavior == coverage.Baseline || s.Key.Behavior.Sensed()
	})
	if len(statuses) == 0 || statuses[0].Stopped {
		return true
	}
	if slices.ContainsFunc(statuses, func(s coverage.Status) bool { return s.State == coverage.Blind || s.State == coverage.Unknown }) {
		return false
	}
	if slices.ContainsFunc(statuses, func(s coverage.Status) bool { return s.Worst == coverage.Blind || s.Worst == coverage.Unknown }) {
		t.opts.Telemetry.Covered(time.Since(since))
	} else {
		t.opts.Telemetry.Covered(0)
	}
	return true
}
