//go:build apiserver

package v1alpha1_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
	"github.com/sightline-runtime/sightline/policy"
)

// judges holds the two that must agree about a spec.
type judges struct{ policies dynamic.ResourceInterface }

func (j judges) admit(t *testing.T, spec string) (*unstructured.Unstructured, error) {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(document(spec), object); err != nil {
		t.Fatal(err)
	}
	stored, err := j.policies.Create(t.Context(), object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: "Strict"})
	if err != nil && !apierrors.IsInvalid(err) {
		t.Fatalf("%s: %v", spec, err)
	}
	return stored, err
}

func (judges) check(spec string) error {
	var object v1alpha1.RuntimePolicy
	if err := yaml.UnmarshalStrict(document(spec), &object); err != nil {
		return err
	}
	_, err := policy.Compile(&object)
	return err
}

func document(spec string) []byte {
	return fmt.Appendf(nil, "{apiVersion: %s, kind: RuntimePolicy, metadata: {name: p}, spec: %s}", v1alpha1.APIVersion, spec)
}

func TestAdmission(t *testing.T) {
	server := apiserver.New(t)
	if err := server.InstallCRDs(t.Context(), "../../charts/sightline/crd-manifests"); err != nil {
		t.Fatal(err)
	}
	config := *server.Config
	config.QPS = -1
	j := judges{dynamic.NewForConfigOrDie(&config).Resource(v1alpha1.GroupVersion().WithResource("runtimepolicies"))}
	t.Run("a new policy monitors and is Unknown", j.defaults)
	t.Run("structural mistakes are refused by both", j.structural)
	t.Run("other mistakes are left to the compiler", j.leftToCompiler)
	t.Run("random specs get one verdict", j.random)
	t.Run("rules", func(t *testing.T) {
		ruleAdmission(t, dynamic.NewForConfigOrDie(&config).Resource(v1alpha1.GroupVersion().WithResource("detectionrules")))
	})
	t.Run("a stored report can be decoded", func(t *testing.T) {
		reportTimes(t, dynamic.NewForConfigOrDie(&config).Resource(v1alpha1.GroupVersion().WithResource("nodecoverages")))
	})
}

func (j judges) defaults(t *testing.T) {
	for _, spec := range []string{"null", "{}", "{mode: null, podSelector: null}"} {
		stored, err := j.admit(t, spec)
		if err != nil {
			t.Fatalf("%s: %v", spec, err)
		}
		var got v1alpha1.RuntimePolicy
		encoded, _ := stored.MarshalJSON()
		if err := json.Unmarshal(encoded, &got); err != nil {
			t.Fatal(err)
		}
		if c := got.Status.Conditions; got.Spec.Mode != v1alpha1.ModeMonitor || len(c) != 1 || c[0].Type != v1alpha1.ConditionReady || c[0].Status != metav1.ConditionUnknown {
			t.Errorf("%s: stored as %s", spec, encoded)
		}
	}
}

func repeated(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

func (j judges) structural(t *testing.T) {
	selector := func(field, requirement string) string {
		return "{" + field + ": {matchExpressions: [{key: a, " + requirement + "}]}}"
	}
	for _, tc := range []struct{ spec, field, message string }{
		{"{mode: block}", "spec.mode", `write "monitor" or "enforce"`},
		{"{mode: Enforce, podSelector: {}}", "spec.mode", "in lower case"},
		{"{mode: enforce}", "spec.podSelector", `write "podSelector: {}" to select every pod`},
		{"{behaviors: [{}]}", "spec.behaviors[0]", `an empty one is written "open: {}"`},
		{"{behaviors: [{open: null}]}", "spec.behaviors[0]", "needs exactly one of"},
		{"{behaviors: [{open: {}}, {open: {}, exec: {}}]}", "spec.behaviors[1]", "give each its own entry"},
		{"{behaviors: " + repeated("{open: {}}", 65) + "}", "spec.behaviors", "at most 64"},
		{"{behaviors: [{open: {deny: {values: " + repeated("/a", 20_001) + "}}}]}", "spec.behaviors[0].open.deny.values", "at most 20000"},
		{"{mode: enforce, podSelector: {}, behaviors: [{dns: {}}]}", "spec.behaviors", "use network to refuse a destination"},
		{"{mode: enforce, podSelector: {}, monitorFilter: {expressions: [{name: a, expression: 'true'}]}}", "spec.monitorFilter", "remove monitorFilter"},
		{"{monitorFilter: {expressions: []}}", "spec.monitorFilter.expressions", "at least 1"},
		{selector("podSelector", "operator: Equals, values: [b]"), "spec.podSelector.matchExpressions", "write In, NotIn, Exists or DoesNotExist"},
		{selector("namespaceSelector", "operator: In"), "spec.namespaceSelector.matchExpressions", "must be specified"},
		{selector("podSelector", "operator: Exists, values: [b]"), "spec.podSelector.matchExpressions", "may not be specified"},
		{"{variables: [{name: a-b, expression: '1'}]}", "spec.variables[0].name", "no digit first"},
		{"{variables: [{name: a, expression: '1'}, {name: a, expression: '2'}]}", "spec.variables[1]", "Duplicate value"},
		{"{variables: [{name: a}]}", "spec.variables[0].expression", "Required"},
		{"{exceptions: [{name: a, behavior: file, values: [/a], reason: r, expires: '2030-01-01T00:00:00Z'}]}", "spec.exceptions[0].behavior", `"open"`},
		{"{exceptions: [{name: a, behavior: open, values: [/a], reason: r, expires: '2030-01-01'}]}", "spec.exceptions[0].expires", "should match"},
		{"{exceptions: [{name: a, behavior: open, values: [/a], reason: r}]}", "spec.exceptions[0].expires", "Required"},
		// One policy that Go cannot decode would keep every client from listing the others.
		{"{evaluationInterval: soon}", "spec.evaluationInterval", `such as "30s"`},
		{"{evaluationInterval: 1d}", "spec.evaluationInterval", `such as "30s"`},
		{"{evaluationInterval: 9999999999h}", "spec.evaluationInterval", `such as "30s"`},
	} {
		if j.check(tc.spec) == nil {
			t.Errorf("%.100s: check accepts it", tc.spec)
		}
		_, err := j.admit(t, tc.spec)
		if err == nil || !strings.Contains(err.Error(), tc.field+": ") || !strings.Contains(err.Error(), tc.message) {
			t.Errorf("%.100s: admission says %v, want %q at %s", tc.spec, err, tc.message, tc.field)
		}
	}
}

func (j judges) leftToCompiler(t *testing.T) {
	for _, spec := range []string{
		"{behaviors: [{open: {deny: {values: [relative]}}}]}",
		"{behaviors: [{network: {deny: {values: [192.0.2.0/33]}}}]}",
		"{behaviors: [{exec: {deny: {expression: '['}}}]}",
		"{podSelector: {matchLabels: {'a b': c}}}",
	} {
		if _, err := j.admit(t, spec); err != nil || j.check(spec) == nil {
			t.Errorf("%s: admission says %v, and check %v", spec, err, j.check(spec))
		}
	}
}

// random draws only structural mistakes, so the two must agree both ways.
func (j judges) random(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	pick := func(usual []string, rare ...string) string {
		if len(rare) > 0 && rng.IntN(8) == 0 {
			usual = rare
		}
		return usual[rng.IntN(len(usual))]
	}
	selector := func() string {
		requirement := pick([]string{"In, values: [a]", "NotIn, values: [a, '']", "Exists", "DoesNotExist, values: []"}, "in", "In, values: []", "Exists, values: [a]")
		return pick([]string{"null", "null", "{}", "{matchLabels: {a: ''}}", "{matchExpressions: [{key: a, operator: " + requirement + "}]}"})
	}
	entry := func() string {
		return pick([]string{
			"{open: {}}", "{exec: {deny: {values: ['*']}, allow: {values: []}}}", "{network: {deny: {expression: '[]'}}, open: null}",
			"{protocol: {deny: {}}}", "{dns: {}}", "{open: {deny: {expression: ''}}}",
		}, "{}", "{open: {}, dns: {}}")
	}
	verdicts := map[bool]int{}
	for range 400 {
		spec := fmt.Sprintf("{mode: %s, podSelector: %s, namespaceSelector: %s, variables: %s, behaviors: %s}",
			pick([]string{"null", "''", "monitor", "enforce", "enforce"}, "MONITOR", "audit"), selector(), selector(),
			pick([]string{"null", "[]", "[{name: _a1, expression: '1'}]"}, "[{name: 1a, expression: '1'}]", "[{name: a, expression: ''}]"),
			pick([]string{"null", "[]", "[" + entry() + "," + entry() + "]", repeated(entry(), 64)}, repeated(entry(), 65)))
		_, admission := j.admit(t, spec)
		if check := j.check(spec); (admission == nil) != (check == nil) {
			t.Errorf("%.400s:\nadmission: %.400v\ncheck: %.400v", spec, admission, check)
		}
		verdicts[admission == nil]++
	}
	if verdicts[true] < 100 || verdicts[false] < 100 {
		t.Errorf("the draw is lopsided: %v", verdicts)
	}
}
