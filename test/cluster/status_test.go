//go:build cluster

package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

// The rules against the probe's three operations.
const (
	denyOpen    = `{open: {deny: {values: [/etc/shadow]}}}`
	denyExec    = `{exec: {deny: {values: [/bin/true]}}}`
	denyConnect = `{network: {deny: {values: [127.0.0.2]}}}`
	denyAll     = denyOpen + ", " + denyExec + ", " + denyConnect
)

// monitoring returns the spec of a policy for a namespace. It gives no mode.
func monitoring(namespace, behaviors string) string {
	return fmt.Sprintf("namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}, behaviors: [%s]", namespace, behaviors)
}

func enforcing(namespace, behaviors string) string {
	return "mode: enforce, " + monitoring(namespace, behaviors)
}

// policy applies one, which goes when the test ends.
func (s *site) policy(t *testing.T, name, spec string) string {
	t.Helper()
	s.applyPolicy(t, name, spec)
	t.Cleanup(func() { s.kubectl(t, "delete", "runtimepolicy", name) })
	s.watch(t)
	return name
}

func (s *site) applyPolicy(t *testing.T, name, spec string) {
	t.Helper()
	s.succeed(t, fmt.Sprintf("apiVersion: sightline.dev/v1alpha1\nkind: RuntimePolicy\nmetadata: {name: %s}\nspec: {%s}", name, spec),
		"kubectl", "apply", "--filename", "-")
}

// enforce makes a namespace and a policy for it, both of one name, and waits until every agent has the policy.
func (s *site) enforce(t *testing.T, behaviors string) string {
	t.Helper()
	name := s.namespace(t, uniqueName(t), nil)
	s.policy(t, name, enforcing(name, behaviors))
	s.awaitStatus(t, name, is("Ready=True"), nodes("2/2"))
	return name
}

// A claim is something that a policy's status should say.
type claim func(v1alpha1.RuntimePolicyStatus) error

// is claims a condition, as TYPE=STATUS or TYPE=STATUS/REASON, whose message holds the texts.
func is(condition string, texts ...string) claim {
	return func(status v1alpha1.RuntimePolicyStatus) error {
		kind, _, _ := strings.Cut(condition, "=")
		c := meta.FindStatusCondition(status.Conditions, kind)
		if c == nil || c.ObservedGeneration != status.ObservedGeneration {
			return fmt.Errorf("%s is not of this generation", kind)
		}
		got := kind + "=" + string(c.Status)
		if strings.Contains(condition, "/") {
			got += "/" + c.Reason
		}
		return errors.Join(equal("the condition", got, condition), holds(c.Message, texts...))
	}
}

func nodes(summary string) claim {
	return func(status v1alpha1.RuntimePolicyStatus) error { return equal("NODES", status.Nodes.Summary, summary) }
}

func pods(summary string) claim {
	return func(status v1alpha1.RuntimePolicyStatus) error { return equal("PODS", status.Pods.Summary, summary) }
}

// unhealthy claims that a node is listed, with one of the reasons.
func unhealthy(node string, reasons ...coverage.Reason) claim {
	return func(status v1alpha1.RuntimePolicyStatus) error {
		if !slices.ContainsFunc(status.UnhealthyNodes, func(u v1alpha1.Unhealthy) bool {
			return u.Name == node && slices.Contains(reasons, u.Reason)
		}) {
			return fmt.Errorf("%s is not listed as %v", node, reasons)
		}
		return nil
	}
}

// says returns a check of the claims against the status of the policy's latest generation.
func (s *site) says(t *testing.T, name string, claims ...claim) func() error {
	return func() error {
		var policy v1alpha1.RuntimePolicy
		if err := s.api.Get(t.Context(), client.ObjectKey{Name: name}, &policy); err != nil {
			return err
		}
		return checkClaims(policy.Generation, policy.Status, claims)
	}
}

func checkClaims(generation int64, status v1alpha1.RuntimePolicyStatus, claims []claim) error {
	errs := []error{equal("the observed generation", status.ObservedGeneration, generation)}
	for _, check := range claims {
		errs = append(errs, check(status))
	}
	if err := errors.Join(errs...); err != nil {
		shown, _ := yaml.Marshal(status)
		return fmt.Errorf("%w\n%s", err, shown)
	}
	return nil
}

func (s *site) awaitStatus(t *testing.T, name string, claims ...claim) {
	t.Helper()
	await(t, patience, "policy "+name, s.says(t, name, claims...))
}

// gap selects intervals of the history. A zero field selects all.
type gap struct {
	reason         coverage.Reason
	node           string
	namespace, pod string
	witness        v1alpha1.Witness
	closed         bool
	// during is a moment that the interval holds, on the clock of its witness.
	during time.Time
}

func (g gap) selects(interval v1alpha1.GapInterval) bool {
	return (g.node == "" || interval.Node == g.node) &&
		(g.witness == "" || interval.Witness == g.witness) &&
		(!g.closed || interval.End != nil) &&
		(g.during.IsZero() || !interval.Start.After(g.during) && (interval.End == nil || interval.End.After(g.during))) &&
		(g.namespace == "" || slices.ContainsFunc(interval.Containers, func(c v1alpha1.ContainerRef) bool {
			return c.Namespace == g.namespace && (g.pod == "" || c.Pod == g.pod)
		}))
}

func (s *site) gaps(t *testing.T, wanted gap) []v1alpha1.GapInterval {
	t.Helper()
	var history v1alpha1.CoverageGapList
	must(t, s.api.List(t.Context(), &history))
	var found []v1alpha1.GapInterval
	for _, record := range history.Items {
		for _, interval := range record.Status.Intervals {
			if (wanted.reason == "" || record.Status.Reason == wanted.reason) && wanted.selects(interval) {
				interval.Message = string(record.Status.Reason) + ": " + interval.Message
				found = append(found, interval)
			}
		}
	}
	return found
}

func (s *site) awaitGap(t *testing.T, wanted gap) (found []v1alpha1.GapInterval) {
	t.Helper()
	await(t, 90*time.Second, fmt.Sprintf("the gap %+v", wanted), func() error {
		if found = s.gaps(t, wanted); len(found) == 0 {
			return fmt.Errorf("of that reason, the history has:\n%s", describe(s.gaps(t, gap{reason: wanted.reason})))
		}
		return nil
	})
	return found
}

func describe(intervals []v1alpha1.GapInterval) string {
	text, _ := yaml.Marshal(intervals)
	return string(text)
}
