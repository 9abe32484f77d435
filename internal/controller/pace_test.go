package controller

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

func TestOnlyDetailsWait(t *testing.T) {
	type status = v1alpha1.RuntimePolicyStatus
	old := status{ObservedGeneration: 1, Conditions: []metav1.Condition{{Type: "Ready", Status: metav1.ConditionUnknown, Reason: "AgentDown"}}}
	const small, large = time.Millisecond, 12 * time.Second
	for name, test := range map[string]struct {
		change func(*status)
		// small and large are how long it waits at those spacings.
		small, large time.Duration
	}{
		"generation": {func(s *status) { s.ObservedGeneration++ }, 0, 0},
		"condition":  {func(s *status) { s.Conditions[0].Status = metav1.ConditionFalse }, 0, 0},
		"reason":     {func(s *status) { s.Conditions[0].Reason = "AgentMissing" }, 0, 0},
		"nodes":      {func(s *status) { s.Nodes.Unknown++ }, small, large},
		"trouble":    {func(s *status) { s.UnhealthyPods = []v1alpha1.Unhealthy{{Name: "shop/web"}} }, small, large},
		"pods":       {func(s *status) { s.Pods.Selected++ }, countsEvery, large},
		"message":    {func(s *status) { s.Conditions[0].Message = "other" }, countsEvery, large},
	} {
		next := old.DeepCopy()
		test.change(next)
		for spacing, wait := range map[time.Duration]time.Duration{small: test.small, large: test.large} {
			if mayWait(&old, next, wait, spacing) || wait > 0 && !mayWait(&old, next, wait-1, spacing) {
				t.Errorf("at a spacing of %v, a change of %s does not wait for just %v", spacing, name, wait)
			}
		}
	}
}
