package judge

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

// The annotations of the DaemonSet's pod template that list, with commas, the behaviors of the sensors
// that are on. A sensor is expected by them, and not by what an agent reports, which a dead one does not.
const (
	ContainerSensorsKey = "sightline.dev/container-sensors"
	HostSensorsKey      = "sightline.dev/host-sensors"
)

// sensorsOf returns a policy for each sensor and scope, in the order of [coverage.Sensors]. Each
// selects all, on the nodes that the DaemonSet reaches.
func sensorsOf(set *appsv1.DaemonSet) (sensors []*Policy) {
	for _, behavior := range coverage.Sensors() {
		for _, key := range []string{ContainerSensorsKey, HostSensorsKey} {
			listed := strings.FieldsFunc(set.Spec.Template.Annotations[key], func(r rune) bool { return r == ',' || r == ' ' })
			if behavior == coverage.Facts || !slices.Contains(listed, string(behavior)) {
				continue
			}
			p := &Policy{
				Sensor: true, Name: string(behavior), UID: types.UID(key + "/" + string(behavior)), Created: set.CreationTimestamp.Time,
				InForce: &v1alpha1.Expectation{Mode: v1alpha1.ModeMonitor, Behaviors: []coverage.Behavior{behavior}, Host: key == HostSensorsKey},
			}
			p.expect(nil)
			sensors = append(sensors, p)
		}
	}
	return sensors
}

// judgeSensor has no generation to go by: an agent runs a sensor if it reports its source.
func (n *nodeJudge) judgeSensor(s *share) {
	need := s.policy.needs[0]
	if _, listed := n.index.sources[need.behavior.Source()]; listed {
		s.source = n.index.sourceFault(need)
		return
	}
	s.blanket = infer(coverage.ReportStale, n.blanketSince(s.policy),
		"the agent does not run sensor %s; its pod may be older than the DaemonSet's template", s.policy.Name)
}

// Ruled reports whether a policy or a rule expects anything of the pod, and not only sensors do.
func (v *PodVerdict) Ruled() bool {
	return slices.ContainsFunc(v.Observed, func(b coverage.Behavior) bool { return !b.Sensed() })
}

// onlySensorsFail reports whether the container has faults, and none that concerns a policy or a rule.
func (v *ContainerVerdict) onlySensorsFail() bool {
	return len(v.Faults) > 0 && !slices.ContainsFunc(v.Faults, func(f Fault) bool { return !f.Behavior.Sensed() })
}
