package review

import (
	"bytes"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/policyfile"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func golden(t *testing.T, name string, got []byte) {
	t.Helper()
	if *update {
		if err := os.WriteFile("testdata/"+name, got, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile("testdata/" + name)
	if diff := cmp.Diff(string(want), string(got)); err != nil || diff != "" {
		t.Errorf("%s differs (%v):\n%s", name, err, diff)
	}
}

// sample is Partial.
func sample(t *testing.T) *v1alpha1.Baseline {
	b, err := baseline.Read("../baseline/testdata/sample.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestAGeneratedPolicyLoads(t *testing.T) {
	var out bytes.Buffer
	if err := Generate(&out, GenerateOptions{AllowPartial: true}, sample(t)); err != nil {
		t.Fatal(err)
	}
	golden(t, "policy.yaml", out.Bytes())
	if bundle := policyfile.Load([]string{"-"}, &out); bundle.Err() != nil || len(bundle.Policies) != 1 || !bundle.Policies[0].Enforces() {
		t.Errorf("%+v", bundle)
	}
}

func TestWhatGenerateRefuses(t *testing.T) {
	b := sample(t)
	late := b.Status.Learned
	late.Gaps, late.StartupSeen = nil, false
	for want, tc := range map[string]struct {
		opts GenerateOptions
		b    *v1alpha1.Baseline
	}{
		"across a gap, EventsDropped": {GenerateOptions{}, b},
		"saw no start":                {GenerateOptions{}, baseline.New(b.Spec, v1alpha1.PhaseCompleted, late)},
		"still being learned":         {GenerateOptions{AllowPartial: true}, baseline.New(b.Spec, v1alpha1.PhaseLearning, late)},
		"metadata.name":               {GenerateOptions{AllowPartial: true, Name: "Not_a_name"}, b},
		"read --selector":             {GenerateOptions{AllowPartial: true, Selector: "a b"}, b},
		"selects every pod":           {GenerateOptions{AllowPartial: true, Selector: " "}, b},
	} {
		var out bytes.Buffer
		if err := Generate(&out, tc.opts, tc.b); err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("got %v and %q, want %q", err, &out, want)
		}
	}
}

func TestDiff(t *testing.T) {
	before, after := sample(t), sample(t)
	var out bytes.Buffer
	if differ, err := Diff(&out, before, after); differ || err != nil {
		t.Errorf("the same: %t, %v", differ, err)
	}
	c := &after.Status.Content
	c.Execs[0].As, c.Execs[0].Args, c.Execs[1].Args[0] = "nc", nil, []string{"make", "a b\x1b"}
	c.Opens[0].Flags, c.Syscalls, c.Egress = []string{"read", "write"}, append(c.Syscalls, "ptrace"), nil
	out.Reset()
	if differ, err := Diff(&out, before, after); !differ || err != nil {
		t.Errorf("changed: %t, %v", differ, err)
	}
	golden(t, "diff.txt", out.Bytes())
}
