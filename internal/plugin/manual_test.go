package plugin

import (
	"bytes"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

// A reason can occur once the product's code names it, so the page must grow with the product.
func TestTroubleshootingHasEveryReasonThatCanOccur(t *testing.T) {
	root := os.DirFS("../..")
	var source []byte
	err := fs.WalkDir(root, "internal", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		content, err := fs.ReadFile(root, path)
		source = append(source, content...)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		v1alpha1.ReasonCompileFailed, v1alpha1.ReasonUnusableTargets, v1alpha1.ReasonNoMatchingPods, v1alpha1.ReasonOnlyExcludedPods,
		v1alpha1.ReasonNoMatchingNodes, v1alpha1.ReasonEnforcementUnavailable, v1alpha1.ReasonObservationUnavailable,
	}
	for _, reason := range coverage.Reasons() {
		if regexp.MustCompile(`coverage\.` + string(reason) + `\b`).Match(source) {
			want = append(want, string(reason))
		}
	}

	page, err := fs.ReadFile(root, "docs/troubleshooting.md")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, heading := range regexp.MustCompile(`(?m)^### (.*)$`).FindAllSubmatch(page, -1) {
		got = append(got, string(heading[1]))
	}
	slices.Sort(got)
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("sections (-want +got):\n%s", diff)
	}
}

func TestTheManualShowsARealAttestation(t *testing.T) {
	manual, err := os.ReadFile("../../docs/kubectl.md")
	if err != nil {
		t.Fatal(err)
	}
	output, err := os.ReadFile("../../cmd/kubectl-sightline/testdata/attest.txt")
	if err != nil || !bytes.Contains(manual, output) {
		t.Errorf("the manual lacks this (%v):\n%s", err, output)
	}
}
