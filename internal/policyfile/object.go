package policyfile

import (
	"errors"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/detect"
	"github.com/sightline-runtime/sightline/policy"
)

// claim is where a name was first seen. Policies and rules share their names, as their findings do.
type claim struct {
	Position
	noun string
}

// admit decodes a document into an object and has it compiled, which gives warnings or an error. It
// returns nil unless the object is valid, and then leaves it without what a cluster would not keep.
func (f *file) admit(d *document, noun string, object metav1.Object, compile func() ([]policy.FieldError, error)) *decoder {
	before := len(f.bundle.Errors)
	dec := newDecoder(f, d.field, d.line)
	dec.decodeFields(d.entries, reflect.ValueOf(object).Elem(), d.field)

	warnings, err := compile()
	problems, _ := errors.AsType[policy.FieldErrors](err)
	for _, problem := range problems {
		if field := member(d.field, problem.Field); !dec.explains(field) {
			f.fail(dec.position(field), field, "%s", problem.Message)
		}
	}
	name, nameField := object.GetName(), member(d.field, "metadata.name")
	if first, taken := f.names[name]; taken {
		f.fail(dec.position(nameField), nameField, "%s is also the name of the %s at %s; rename one", quote(name), first.noun, first.Position)
	} else if name != "" {
		f.names[name] = claim{dec.position(nameField), noun}
	}
	if err != nil || d.broken || len(f.bundle.Errors) > before {
		return nil
	}

	for _, warning := range warnings {
		field := member(d.field, warning.Field)
		f.note(dec.position(field), field, "%s", warning.Message)
	}
	if field := member(d.field, "metadata.namespace"); object.GetNamespace() != "" {
		f.note(dec.position(field), field, "has no effect, since a %s is cluster-scoped; use spec.namespaceSelector", noun)
	}
	object.SetNamespace("")
	delete(object.GetAnnotations(), lastApplied)
	return dec
}

func (f *file) loadPolicy(d *document) {
	object := &v1alpha1.RuntimePolicy{}
	var compiled policy.Policy
	dec := f.admit(d, "policy", object, func() (_ []policy.FieldError, err error) {
		compiled, err = policy.Compile(object)
		return slices.Concat(compiled.Unusable, compiled.Warnings), err
	})
	if dec == nil {
		return
	}
	expiries := compiled.Exceptions()
	for i, exception := range object.Spec.Exceptions {
		if field := element(member(d.field, "spec.exceptions"), i) + ".expires"; expiries[exception.Name].Before(time.Now()) {
			f.note(dec.position(field), field, "has passed, so the exception has no effect; remove it, or give it a later time")
		}
	}
	object.TypeMeta = metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.RuntimePolicyKind}
	object.Spec.Mode = compiled.Mode
	f.bundle.Policies = append(f.bundle.Policies, compiled)
	f.bundle.Sources = append(f.bundle.Sources, Source{Position{f.name, d.line}, object})
	f.layouts = append(f.layouts, dec.layout)
}

func (f *file) loadRule(d *document) {
	object := &v1alpha1.DetectionRule{}
	var compiled *detect.Rule
	dec := f.admit(d, "rule", object, func() (_ []policy.FieldError, err error) {
		if compiled, err = detect.Compile(object); err != nil {
			return nil, err
		}
		return compiled.Warnings, nil
	})
	if dec == nil {
		return
	}
	object.TypeMeta = metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.DetectionRuleKind}
	object.Spec.Scope, object.Spec.Severity, object.Spec.Baseline = compiled.Scope, compiled.Severity, compiled.Baseline
	f.bundle.Rules = append(f.bundle.Rules, compiled)
	f.bundle.RuleSources = append(f.bundle.RuleSources, RuleSource{Position{f.name, d.line}, object})
}
