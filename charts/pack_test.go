package charts

import (
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/detect"
)

// pack returns the default rules by name, each of which must compile.
func pack(t *testing.T, flags ...string) map[string]*v1alpha1.DetectionRule {
	t.Helper()
	rules := map[string]*v1alpha1.DetectionRule{}
	for document := range strings.SplitSeq(render(t, append(flags, withPack, "-s=templates/default-rules.yaml")...), "---\n") {
		rule := &v1alpha1.DetectionRule{}
		if err := yaml.UnmarshalStrict([]byte(document), rule); err != nil {
			t.Fatal(err)
		}
		if rule.Name != "" {
			must(detect.Compile(rule))
			rules[rule.Name] = rule
		}
	}
	return rules
}

const established = "--api-versions=sightline.dev/v1alpha1/DetectionRule"

func TestOnlyTheReleaseThatBringsThePackAndItsCRDWaits(t *testing.T) {
	for flags, want := range map[string]bool{
		withPack:                               true,
		"":                                     false,
		withPack + " " + established:           false,
		withPack + " --set=crds.install=false": false,
	} {
		if _, got := parse(render(t, strings.Fields(flags)...))["Job/sightline-await-rules"]; got != want {
			t.Errorf("%q: there is a Job: %t, want %t", flags, got, want)
		}
	}
}

func TestThePackFollowsItsValues(t *testing.T) {
	var names []string
	for name, rule := range pack(t) {
		names = append(names, name)
		if rule.Spec.Scope == v1alpha1.ScopeHost || rule.Annotations["helm.sh/hook"] == "" {
			t.Errorf("%s is for hosts, or would be applied before its CRD", name)
		}
	}
	chosen := pack(t, established, "--set=host.enabled=true,defaultRules.namespaceSelector.matchLabels.tier=web,defaultRules.exclude={"+names[0]+"}")
	hosts := 0
	for name, rule := range chosen {
		selector := rule.Spec.NamespaceSelector
		if !slices.Contains(names, name) {
			hosts, selector = hosts+1, rule.Spec.NodeSelector
		}
		if name == names[0] || selector == nil || len(rule.Annotations) > 0 {
			t.Errorf("%s is excluded, has no selector or is a hook: %+v", name, rule)
		}
	}
	if hosts == 0 || len(chosen) != hosts+len(names)-1 {
		t.Errorf("%d rules, of which %d are for hosts; without hosts there are %d", len(chosen), hosts, len(names))
	}
	if _, err := helm(t, "template", chart, "--set=defaultRules.enabled=true,defaultRules.exclude={misspelt}"); err == nil || !strings.Contains(err.Error(), "no rule misspelt") {
		t.Errorf("an unknown name gives %v", err)
	}
}
