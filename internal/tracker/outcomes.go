package tracker

import (
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// hitsInterval keeps a busy exception from having the node's report written at every pass.
const hitsInterval = time.Minute

// hitCounts is the hits of exceptions as the report has them, by policy.
type hitCounts struct {
	byPolicy map[string][]v1alpha1.ExceptionReport
	read     time.Time
}

func (t *Tracker) readHits() {
	if time.Since(t.hits.read) < hitsInterval {
		return
	}
	t.hits.byPolicy = map[string][]v1alpha1.ExceptionReport{}
	for _, h := range t.opts.Screen.Hits() {
		if h.Hits > 0 {
			t.hits.byPolicy[h.Policy] = append(t.hits.byPolicy[h.Policy], v1alpha1.ExceptionReport{Name: h.Exception, Hits: int64(h.Hits)})
			t.hits.read = time.Now()
		}
	}
}

// describe adds to a policy's report what only this node can know of it.
func (t *Tracker) describe(report *v1alpha1.PolicyReport, e entry) {
	if e.generation == nil {
		return
	}
	report.Exceptions = t.hits.byPolicy[e.Name]
	if err := t.opts.Screen.Failure(e.compiled); err != nil {
		report.Warnings = append(report.Warnings, shorten(err.Error()))
	}
	if e.compiled.Fetches || len(e.compiled.Services) > 0 {
		for _, problem := range e.compiled.Unusable[:min(len(e.compiled.Unusable), maxPolicyWarnings)] {
			report.Unusable = append(report.Unusable, shorten(problem.Error()))
		}
	}
}
