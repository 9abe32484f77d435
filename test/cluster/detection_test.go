//go:build cluster

package cluster

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	lab "github.com/sightline-runtime/sightline/internal/lab/cluster"
)

// detectionRule applies one, which goes when the test ends.
func (s *site) detectionRule(t *testing.T, name, spec string) string {
	t.Helper()
	s.succeed(t, fmt.Sprintf("apiVersion: sightline.dev/v1alpha1\nkind: DetectionRule\nmetadata: {name: %s}\nspec: {%s}", name, spec),
		"kubectl", "apply", "--filename", "-")
	t.Cleanup(func() { s.kubectl(t, "delete", "detectionrule", name) })
	return name
}

func (s *site) awaitRuleStatus(t *testing.T, name string, claims ...claim) {
	t.Helper()
	await(t, patience, "rule "+name, func() error {
		var rule v1alpha1.DetectionRule
		if err := s.api.Get(t.Context(), client.ObjectKey{Name: name}, &rule); err != nil {
			return err
		}
		return checkClaims(rule.Generation, rule.Status, claims)
	})
}

// awaitBaseline returns the baseline once it is in a phase, and passes the checks.
func (s *site) awaitBaseline(t *testing.T, name string, phase v1alpha1.BaselinePhase, checks ...func(*v1alpha1.Baseline) error) *v1alpha1.Baseline {
	t.Helper()
	var object *v1alpha1.Baseline
	await(t, patience, "baseline "+name, func() error {
		object = &v1alpha1.Baseline{}
		if err := s.api.Get(t.Context(), client.ObjectKey{Name: name}, object); err != nil {
			return err
		}
		err := equal("the phase", object.Status.Phase, phase)
		for i := 0; i < len(checks) && err == nil; i++ {
			err = checks[i](object)
		}
		return err
	})
	return object
}

func describeGaps(b *v1alpha1.Baseline) string {
	shown, _ := json.Marshal(b.Status.Gaps)
	return fmt.Sprintf("%s is %s, with %d entries, the overflows %v and the gaps %s",
		b.Name, b.Status.Completeness, b.Status.Entries, b.Status.Content.Overflowed, shown)
}

// awaitHost returns what a node reports of its host, once that has a baseline other than those given.
func (s *site) awaitHost(t *testing.T, node lab.Node, not ...string) (host v1alpha1.HostReport) {
	t.Helper()
	await(t, patience, "the host of "+node.Name, func() error {
		var report v1alpha1.NodeCoverage
		if err := s.api.Get(t.Context(), client.ObjectKey{Name: node.Name}, &report); err != nil {
			return err
		}
		if found := report.Status.Host; found == nil || found.Baseline == "" || slices.Contains(not, found.Baseline) {
			return fmt.Errorf("it is %+v, with the gaps %+v", found, report.Status.Gaps)
		}
		host = *report.Status.Host
		return equal("the label of the NodeCoverage", report.Labels[v1alpha1.HostGenerationLabel], host.Generation)
	})
	return host
}

// detection is a rule's finding, as a sink has it.
type detection struct {
	finding
	Node, ClusterUID, HostGeneration, Severity string
}

// detections returns those that the node's present agent has printed for a rule.
func (s *site) detections(t *testing.T, node lab.Node, rule string) (found []detection) {
	t.Helper()
	for line := range strings.Lines(s.kubectl(t, "logs", "--namespace", home, s.agent(t, node).Name)) {
		var d detection
		if json.Unmarshal([]byte(line), &d) == nil && d.Policy == rule && d.Action != "" {
			found = append(found, d)
		}
	}
	return found
}

// onlyDetects waits for a finding, and fails the test if the rule has any that differs from it.
func onlyDetects(t *testing.T, want detection, read func() []detection) {
	t.Helper()
	var found []detection
	await(t, patience, fmt.Sprintf("the finding %+v", want), func() error {
		if found = read(); !slices.Contains(found, want) {
			return fmt.Errorf("there are only %+v", found)
		}
		return nil
	})
	if others := slices.DeleteFunc(found, func(d detection) bool { return d == want }); len(others) > 0 {
		t.Errorf("besides %+v, there are %+v", want, others)
	}
}
