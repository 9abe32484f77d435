package judge

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy"
)

func holds(reason, format string, args ...any) metav1.Condition {
	return metav1.Condition{Status: metav1.ConditionTrue, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func fails(reason, message string) metav1.Condition {
	return metav1.Condition{Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

// all returns the first condition that is False, or else the first that is Unknown, or else the last.
// [Waiting] comes after any other failure.
func all(conditions ...metav1.Condition) metav1.Condition {
	for _, c := range conditions {
		if c.Status == metav1.ConditionFalse && !Waiting(coverage.Reason(c.Reason)) {
			return c
		}
	}
	for _, status := range []metav1.ConditionStatus{metav1.ConditionFalse, metav1.ConditionUnknown} {
		for _, c := range conditions {
			if c.Status == status {
				return c
			}
		}
	}
	return conditions[len(conditions)-1]
}

// condition is True if nothing was found. A failure has the reason failed, if that is given, unless
// it is the lack of a baseline or of a watch on the host, with nothing wrong in the kernel.
func (f *finding) condition(failed string) metav1.Condition {
	if f.Cause == nil {
		return metav1.Condition{Status: metav1.ConditionTrue}
	}
	c := metav1.Condition{Status: metav1.ConditionUnknown, Reason: string(f.Reason), Message: f.Message}
	if f.Definite() {
		c.Status = metav1.ConditionFalse
		if failed != "" && !Waiting(f.Reason) && f.Reason != coverage.IdentityPending && f.Reason != coverage.HostUnwatched {
			c.Reason, c.Message = failed, string(f.Reason)+": "+f.Message
		}
	}
	if f.node == "" {
		return c
	}
	where := "node " + f.node
	if f.pod != nil {
		where = "pod " + f.podName() + " on " + where
	}
	if f.nodes > 1 {
		where += " (and " + count(int32(f.nodes-1), "other node") + ")"
	}
	c.Message = where + ": " + c.Message
	return c
}

func count(n int32, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func (v *survey) conditions() []metav1.Condition {
	compiled := holds(v1alpha1.ReasonCompiled, "generation %d compiles", v.policy.Generation)
	stalled := fails(compiled.Reason, compiled.Message)
	if v.policy.Invalid != nil {
		compiled = fails(v1alpha1.ReasonCompileFailed, v.compileFailure())
		stalled = holds(compiled.Reason, "%s", compiled.Message)
	}
	sources := v.sources()
	observation := all(v.unobserved.condition(v1alpha1.ReasonObservationUnavailable), v.blanket.condition(v1alpha1.ReasonObservationUnavailable),
		holds(v1alpha1.ReasonAvailable, "no selected %s is known to go unobserved", v.subject()))
	enforcement := holds(v1alpha1.ReasonNotRequired, "the %s only monitors", v.policy.Noun())
	own, working := all(observation, sources), holds(v1alpha1.ReasonMonitoring, "%s", v.extent())
	if v.policy.enforces() {
		enforcement = all(v.unenforced.condition(v1alpha1.ReasonEnforcementUnavailable), v.blanket.condition(v1alpha1.ReasonEnforcementUnavailable),
			holds(v1alpha1.ReasonAvailable, "no selected container is known to go unenforced"))
		own, working.Reason = enforcement, v1alpha1.ReasonEnforcing
	}
	matched := v.matched(compiled)
	targets := all(compiled, v.targets())

	applied := all(compiled, own, working)
	if applied.Status == metav1.ConditionTrue && matched.Status != metav1.ConditionTrue {
		applied = matched
		working.Reason, working.Message = matched.Reason, matched.Message
	}
	ready := all(compiled, own, sources, observation, targets, v.discovery.condition(""), working)

	named := func(kind string, c metav1.Condition) metav1.Condition {
		c.Type = kind
		return c
	}
	return []metav1.Condition{
		named(v1alpha1.ConditionReady, ready),
		named(v1alpha1.ConditionApplied, applied),
		named(v1alpha1.ConditionEventSourcesAvailable, sources),
		named(v1alpha1.ConditionEnforcementAvailable, enforcement),
		named(v1alpha1.ConditionObservationAvailable, observation),
		named(v1alpha1.ConditionPodsMatched, matched),
		named(v1alpha1.ConditionTargetsValid, targets),
		named(v1alpha1.ConditionStalled, stalled),
	}
}

func (v *survey) compileFailure() string {
	consequence := "nothing is in force"
	if v.policy.InForce != nil {
		consequence = fmt.Sprintf("generation %d stays in force", v.policy.InForce.Generation)
	}
	return strings.ReplaceAll(v.policy.Invalid.Error(), "\n", "; ") + " (" + consequence + ")"
}

func (v *survey) subject() string {
	if v.policy.hosts {
		return "host"
	}
	return "container"
}

func (v *survey) extent() string {
	switch {
	case len(v.policy.needs) == 0:
		return "the policy has no rules"
	case v.policy.hosts:
		return count(v.nodes.Healthy, "host") + " covered"
	}
	return fmt.Sprintf("%d of %s covered, on %s", v.pods[Covered], count(v.selected(), "pod"), count(v.nodes.Healthy, "node"))
}

func (v *survey) sources() metav1.Condition {
	available := holds(v1alpha1.ReasonAvailable, "every source that the %s depends on works on every node", v.policy.Noun())
	if len(v.policy.needs) == 0 {
		available = holds(v1alpha1.ReasonNotRequired, "the %s depends on no source", v.policy.Noun())
	}
	return all(v.source.condition(""), v.unheard(), available)
}

// unheard is never False: rules that are not in force say nothing about sources or values, either way.
func (v *survey) unheard() metav1.Condition {
	c := v.blanket.condition("")
	if c.Status == metav1.ConditionFalse {
		c.Status = metav1.ConditionUnknown
	}
	return c
}

func (v *survey) matched(compiled metav1.Condition) metav1.Condition {
	switch matching := v.selected() + v.pods[Finished]; {
	case v.policy.selector == nil:
		compiled.Status = metav1.ConditionUnknown
		return compiled
	case v.policy.hosts && v.nodes.Expected+v.nodes.Unreached > 0:
		return holds(v1alpha1.ReasonMatched, "the selector matches %s", count(v.nodes.Expected+v.nodes.Unreached, "node"))
	case v.policy.hosts:
		return fails(v1alpha1.ReasonNoMatchingNodes, "the selector matches no node")
	case matching > 0:
		return holds(v1alpha1.ReasonMatched, "the selectors match %s", count(matching, "pod"))
	case v.pods[Excluded] > 0:
		return fails(v1alpha1.ReasonOnlyExcludedPods, "the selectors match only Sightline's own pods, to which no policy applies")
	default:
		return fails(v1alpha1.ReasonNoMatchingPods, "the selectors match no pod")
	}
}

func (v *survey) targets() metav1.Condition {
	if len(v.policy.unusable) > 0 {
		return fails(v1alpha1.ReasonUnusableTargets, strings.ReplaceAll(policy.FieldErrors(v.policy.unusable).Error(), "\n", "; "))
	}
	valid := holds(v1alpha1.ReasonValid, "every value can be used")
	if v.policy.external {
		valid = all(v.unheard(), valid)
	}
	onNodes := v.unusable.condition("")
	if onNodes.Status == metav1.ConditionFalse && !v.policy.Rule {
		onNodes.Reason = v1alpha1.ReasonUnusableTargets
	}
	return all(onNodes, valid)
}

// stamp gives conditions their generation, and the time at which their status last changed.
func stamp(conditions []metav1.Condition, generation int64, before []metav1.Condition, now time.Time) []metav1.Condition {
	for i := range conditions {
		c := &conditions[i]
		c.ObservedGeneration, c.LastTransitionTime = generation, metav1.NewTime(now).Rfc3339Copy()
		if old := meta.FindStatusCondition(before, c.Type); old != nil && old.Status == c.Status && old.Reason != v1alpha1.ReasonNotJudged {
			c.LastTransitionTime = old.LastTransitionTime
		}
	}
	return conditions
}
