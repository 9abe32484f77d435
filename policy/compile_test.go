package policy

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// objectOf decodes as a Kubernetes client does, which also tests the API's json tags.
func objectOf(t *testing.T, document string) *v1alpha1.RuntimePolicy {
	var object v1alpha1.RuntimePolicy
	if err := yaml.UnmarshalStrict([]byte(document), &object); err != nil {
		t.Fatal(err)
	}
	return &object
}

func withSpec(spec string) string { return "{metadata: {name: p}, spec: {" + spec + "}}" }

func TestCompileMergesEntries(t *testing.T) {
	got, err := Compile(objectOf(t, withSpec(`mode: enforce, namespaceSelector: {}, behaviors: [
		{open: {deny: {values: [/b, /a/**]}}},
		{exec: {deny: {values: ["*", /bin/sh]}, allow: {values: [/app]}}},
		{open: {deny: {values: [//b, "**/c"]}, allow: {values: ["*"]}}},
		{network: {deny: {values: ["192.0.2.1/24:80"]}}}]`)))
	if err != nil {
		t.Fatal(err)
	}
	want := Policy{
		Name:    "p",
		Mode:    v1alpha1.ModeEnforce,
		Open:    Rules[Path]{AllowAll: true, Deny: []Path{{Exact, "/b"}, {Below, "/a"}, {Named, "c"}}},
		Exec:    Rules[Path]{DefaultDeny: true, Deny: []Path{{Exact, "/bin/sh"}}, Allow: []Path{{Exact, "/app"}}},
		Network: Rules[Network]{Deny: []Network{{Prefix: netip.MustParsePrefix("192.0.2.0/24"), Port: 80}}},
		Warnings: []FieldError{{
			"spec.behaviors[3].network.deny.values[0]", `"192.0.2.1/24:80" has host bits set, and is read as "192.0.2.0/24:80"`,
		}},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Prefix{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestCompileAcceptsEmptyParts(t *testing.T) {
	for _, spec := range []string{
		"",
		"behaviors: [], variables: []",
		"behaviors: [{open: {}}, {exec: {deny: {}}}, {network: {allow: {values: []}}}]",
		"behaviors: [{protocol: {}}, {dns: {deny: {}}}]",
		"behaviors: [" + strings.Repeat("{open: {}},", maxBehaviors) + "]",
	} {
		got, err := Compile(objectOf(t, withSpec(spec)))
		if want := (Policy{Name: "p", Mode: v1alpha1.ModeMonitor}); err != nil || !cmp.Equal(got, want) {
			t.Errorf("spec {%s}: got %+v, %v", spec, got, err)
		}
	}
}

func TestCompileRefuses(t *testing.T) {
	const enforce = "mode: enforce, podSelector: {}, "
	for _, tc := range []struct{ document, field, message string }{
		{"{}", "metadata.name", "is missing"},
		{"metadata: {name: Pay_ments}", "metadata.name", "RFC 1123"},
		{`metadata: {name: "\e` + strings.Repeat("x", 9000) + `"}`, "metadata.name", `"\x1bxx`},
		{"metadata: {name: p, labels: {a: b c}}", "metadata.labels[a]", `"b c" is not valid`},
		{"metadata: {name: p, annotations: {a b: c}}", "metadata.annotations", `"a b" is not valid`},
		{"metadata: {name: p, annotations: {a: " + strings.Repeat("x", 1<<18) + "}}", "metadata.annotations", "larger than limit"},
		{withSpec("mode: Enforce"), "spec.mode", `write "enforce"`},
		{withSpec("mode: audit"), "spec.mode", `write "monitor" or "enforce"`},
		{withSpec("mode: enforce"), "spec.podSelector", "podSelector: {}"},
		{withSpec(`podSelector: {matchLabels: {"\e": b}}`), "spec.podSelector.matchLabels", `"\x1b" is not valid`},
		{withSpec("podSelector: {matchExpressions: [{key: a, operator: in}]}"), "spec.podSelector.matchExpressions[0].operator", "write In,"},
		{withSpec("namespaceSelector: {matchExpressions: [{key: a, operator: In}]}"), "spec.namespaceSelector.matchExpressions[0].values", "must be specified"},
		{withSpec("behaviors: [{}]"), "spec.behaviors[0]", "exactly one"},
		{withSpec("behaviors: [{open: {}, exec: {}}]"), "spec.behaviors[0]", "has open and exec"},
		{withSpec("behaviors: [" + strings.Repeat("{open: {}},", maxBehaviors+1) + "]"), "spec.behaviors", "the limit is 64"},
		{withSpec("behaviors: [{exec: {allow: {values: [/a, sh]}}}]"), "spec.behaviors[0].exec.allow.values[1]", `"sh" is a relative path`},
		{withSpec(enforce + "behaviors: [{dns: {deny: {values: [a.example]}}}]"), "spec.behaviors[0].dns", "use network"},
		{withSpec(enforce + "monitorFilter: {expressions: [{name: a, expression: b}]}"), "spec.monitorFilter", "an enforce policy"},

		{withSpec("evaluationInterval: -5m"), "spec.evaluationInterval", "is negative"},
	} {
		_, err := Compile(objectOf(t, tc.document))
		got, _ := errors.AsType[FieldErrors](err)
		if len(got) != 1 || got[0].Field != tc.field || !strings.Contains(got[0].Message, tc.message) {
			t.Errorf("%s: error %v, want one at %s with %q", quote(tc.document), err, tc.field, tc.message)
			continue
		}
		checkPrintable(t, err.Error())
	}
}

func TestCompileReportsEveryProblem(t *testing.T) {
	_, err := Compile(objectOf(t, withSpec(`mode: x, behaviors: [{open: {deny: {values: [a/b]}}}]`)))
	const want = `spec.mode: "x" is not a mode; write "monitor" or "enforce"` + "\n" +
		`spec.behaviors[0].open.deny.values[0]: "a/b" is a relative path; start it with "/"`
	if err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestCompileLimitsValues(t *testing.T) {
	half := strings.Repeat("/a,", maxValues/2)
	object := objectOf(t, withSpec("behaviors: [{open: {deny: {values: ["+half+"]}}}, {exec: {allow: {values: ["+half+"]}}}]"))
	if _, err := Compile(object); err != nil {
		t.Fatalf("at the limit: %v", err)
	}
	object.Spec.Behaviors[0].Open.Allow = &v1alpha1.Rule{Values: []string{"/b"}}
	if _, err := Compile(object); err == nil || !strings.Contains(err.Error(), "has 20001 values") {
		t.Errorf("beyond the limit: %v", err)
	}
}

func TestRulesAreActiveOnlyIfViolable(t *testing.T) {
	one := []Path{{Exact, "/a"}}
	for _, tc := range []struct {
		rules Rules[Path]
		want  bool
	}{
		{Rules[Path]{}, false},
		{Rules[Path]{Allow: one}, false},
		{Rules[Path]{DefaultDeny: true, AllowAll: true}, false},
		{Rules[Path]{DefaultDeny: true, Allow: one}, true},
		{Rules[Path]{Deny: one, AllowAll: true}, true},
	} {
		if got := tc.rules.Active(); got != tc.want {
			t.Errorf("%+v: Active() = %t", tc.rules, got)
		}
	}
}
