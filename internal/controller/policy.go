package controller

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/judge"
)

// policyKey names a RuntimePolicy or a DetectionRule.
type policyKey struct{ kind, name string }

// statusHolder is what those two kinds have in common: all but the spec.
type statusHolder struct {
	kind string
	metav1.ObjectMeta
	Status v1alpha1.RuntimePolicyStatus
}

func policyHolder(object *v1alpha1.RuntimePolicy) *statusHolder {
	if object == nil {
		return nil
	}
	return &statusHolder{v1alpha1.RuntimePolicyKind, object.ObjectMeta, object.Status}
}

func ruleHolder(object *v1alpha1.DetectionRule) *statusHolder {
	if object == nil {
		return nil
	}
	return &statusHolder{v1alpha1.DetectionRuleKind, object.ObjectMeta, object.Status}
}

type knownPolicy struct {
	object   *statusHolder
	compiled *judge.Policy
}

func (inv *inventory) policyChanged(c change[v1alpha1.RuntimePolicy]) {
	inv.know(policyKey{v1alpha1.RuntimePolicyKind, c.last().Name}, policyHolder(c.after), func(inForce *v1alpha1.Expectation) *judge.Policy {
		object := *c.after
		object.Status.InForce = inForce
		return judge.NewPolicy(&object)
	})
}

func (inv *inventory) ruleChanged(c change[v1alpha1.DetectionRule]) {
	inv.know(policyKey{v1alpha1.DetectionRuleKind, c.last().Name}, ruleHolder(c.after), func(inForce *v1alpha1.Expectation) *judge.Policy {
		object := *c.after
		object.Status.InForce = inForce
		return judge.NewRule(&object)
	})
}

// know takes an object, or nil for one that was deleted. It compiles in the watch's own goroutine,
// so that a slow policy delays no pass.
func (inv *inventory) know(key policyKey, object *statusHolder, compile func(inForce *v1alpha1.Expectation) *judge.Policy) {
	inv.mu.Lock()
	compiled := inv.policies[key].compiled
	inv.mu.Unlock()

	same := object != nil && compiled != nil && compiled.UID == object.UID
	current := same && compiled.Generation == object.Generation
	if object != nil && !current {
		inForce := object.Status.InForce
		if same && compiled.InForce != nil {
			inForce = compiled.InForce // the status may not have caught up
		}
		began := time.Now()
		compiled = compile(inForce)
		inv.telemetry.Compiled(object.Name, object.Generation, began, compiled.Invalid)
	}

	inv.mu.Lock()
	defer inv.mu.Unlock()
	if delete(inv.policies, key); object != nil {
		inv.policies[key] = knownPolicy{object, compiled}
	}
	inv.pending.status, inv.pending.everything = true, inv.pending.everything || !current
}

// statusWritten takes in the answer to a write, so that the next pass does not wait for the watch.
func (inv *inventory) statusWritten(before, after *statusHolder) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	key := policyKey{before.kind, before.Name}
	if known := inv.policies[key]; known.object == before {
		written := *before
		written.ResourceVersion, written.Status = after.ResourceVersion, after.Status
		inv.policies[key] = knownPolicy{&written, known.compiled}
	}
}
