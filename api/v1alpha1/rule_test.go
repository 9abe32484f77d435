//go:build apiserver

package v1alpha1_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/detect"
)

// ruleAdmission wants the API server to take whatever compiles, and to refuse what Go could not decode.
func ruleAdmission(t *testing.T, rules dynamic.ResourceInterface) {
	judge := func(document string) (admitted, compiled bool) {
		t.Helper()
		var object unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(document), &object); err != nil {
			t.Fatal(err)
		}
		_, refusal := rules.Create(t.Context(), &object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: "Strict"})
		if refusal != nil && !apierrors.IsInvalid(refusal) {
			t.Fatalf("%s: %v", document, refusal)
		}
		var rule v1alpha1.DetectionRule
		err := yaml.UnmarshalStrict([]byte(document), &rule)
		if err == nil {
			_, err = detect.Compile(&rule)
		}
		return refusal == nil, err == nil
	}
	expect := func(wantAdmitted, wantCompiled bool, specs ...string) {
		t.Helper()
		for _, spec := range specs {
			document := fmt.Sprintf("{apiVersion: %s, kind: DetectionRule, metadata: {name: r}, spec: {%s}}", v1alpha1.APIVersion, spec)
			if admitted, compiled := judge(document); admitted != wantAdmitted || compiled != wantCompiled {
				t.Errorf("%s: admitted %t, compiled %t", spec, admitted, compiled)
			}
		}
	}
	const valid = "event: exec, condition: 'true', "
	expect(true, true, valid+"podSelector: {}", valid+"scope: Host, nodeSelector: {}, cooldown: 1m30s")
	expect(true, false, "event: exec", "event: exec, condition: '('", valid+"cooldown: 25h", valid+"targets: [sh]")
	expect(false, false, "condition: 'true'", "event: protocol, condition: 'true'", valid+"scope: Host, podSelector: {}", valid+"nodeSelector: {}",
		valid+"severity: high", valid+"baseline: Always", valid+"mitre: [T1]", valid+"cooldown: 1d", valid+"cooldown: 9999999999h")

	files, err := filepath.Glob("../../charts/sightline/rules/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatal("no pack:", err)
	}
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for document := range strings.SplitSeq(string(content), "\n---\n") {
			if admitted, compiled := judge(document); !admitted || !compiled {
				t.Errorf("admitted %t, compiled %t:\n%s", admitted, compiled, document)
			}
		}
	}
}
