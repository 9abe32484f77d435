package tracker

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/detect"
	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/selection"
)

// detection is a DetectionRule of the cluster.
type detection struct {
	stored   journal.Rule
	detector *detector // nil if no generation has compiled
}

// detector is a generation that has compiled. Its address stands for it.
type detector struct {
	*detect.Rule
	selector selection.RuleSelector
	created  time.Time
	first    bool // as for a policy's generation
}

func (t *Tracker) compileRule(stored journal.Rule) (d *detector, err error) {
	began := time.Now()
	defer func() { t.opts.Telemetry.Compiled(stored.Name, stored.InForce, began, err) }()

	d = &detector{created: stored.Created}
	object := &v1alpha1.DetectionRule{ObjectMeta: metav1.ObjectMeta{Name: stored.Name, Generation: stored.InForce}, Spec: *stored.Spec}
	if d.Rule, err = detect.Compile(object); err != nil {
		return nil, err
	}
	if d.selector, err = selection.OfRule(stored.Spec); err != nil {
		return nil, err
	}
	return d, nil
}

func (t *Tracker) restoreDetections(all []journal.Rule) {
	for _, stored := range all {
		d := detection{stored: stored}
		if stored.Spec != nil {
			var err error
			if d.detector, err = t.compileRule(stored); err != nil {
				continue // it is compiled again, and reported, when the API server lists it
			}
		}
		t.detections = append(t.detections, d)
	}
}

// updateDetections takes the cluster's rules. As with policies, the last good generation of each stays.
func (t *Tracker) updateDetections(objects []*v1alpha1.DetectionRule) {
	known := map[types.UID]detection{}
	for _, d := range t.detections {
		known[d.stored.UID] = d
	}
	t.detections = nil
	for _, object := range objects {
		d := known[object.UID]
		if s := &d.stored; object.Generation > s.Generation {
			s.Name, s.UID, s.Created, s.Generation = object.Name, object.UID, object.CreationTimestamp.Time, object.Generation
			next := d.stored
			next.InForce, next.Spec = object.Generation, &object.Spec
			if compiled, err := t.compileRule(next); err != nil {
				t.opts.Log.Warn("rule does not compile", "rule", s.Name, "generation", s.Generation, "inForce", s.InForce, "error", err)
			} else {
				t.opts.Log.Info("rule compiled", "rule", s.Name, "generation", s.Generation)
				compiled.first = d.detector == nil
				d = detection{next, compiled}
			}
		}
		t.detections = append(t.detections, d)
	}
	slices.SortFunc(t.detections, func(a, b detection) int { return cmp.Compare(a.stored.Name, b.stored.Name) })
}

// detectors returns the rules of a scope whose selectors match.
func (t *Tracker) detectors(scope v1alpha1.RuleScope, matches func(selection.RuleSelector) bool) (found []*detector) {
	for _, d := range t.detections {
		if d.detector != nil && d.detector.Scope == scope && matches(d.detector.selector) {
			found = append(found, d.detector)
		}
	}
	return found
}

// want keeps up the sources that a container might need, since one that is held cannot wait for them.
func (t *Tracker) want() {
	var wanted []coverage.Behavior
	for _, d := range t.detectors(v1alpha1.ScopeContainer, func(selection.RuleSelector) bool { return true }) {
		if wanted = append(wanted, d.Event); d.Learns() {
			wanted = append(wanted, baseline.Behaviors()...)
		}
	}
	for _, duty := range t.opts.Sensors.Duties(false) {
		wanted = append(wanted, duty.Behavior)
	}
	slices.Sort(wanted)
	if wanted = slices.Compact(wanted); !slices.Equal(wanted, t.wanted) {
		t.wanted = wanted
		t.opts.Engine.Want(wanted)
	}
}

// applies reports whether a rule selects anything on this node.
func (t *Tracker) applies(d *detector, pods []*pod) bool {
	return t.host != nil && slices.Contains(t.host.applied.detectors, d) ||
		slices.ContainsFunc(pods, func(p *pod) bool { return slices.Contains(p.detectors, d) })
}

func (t *Tracker) reportDetections() (reports []v1alpha1.PolicyReport) {
	for _, d := range t.detections {
		report := v1alpha1.PolicyReport{Name: d.stored.Name, UID: d.stored.UID, Generation: d.stored.Generation, InForce: d.stored.InForce}
		if d.detector != nil {
			if err := d.detector.Failure(); err != nil {
				report.Unusable = []string{shorten(err.Error())}
			}
		}
		reports = append(reports, report)
	}
	return reports
}
