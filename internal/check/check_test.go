package check

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func run(t *testing.T, output, stdin string, paths ...string) (valid bool, stdout, stderr string) {
	var out, diagnostics bytes.Buffer
	valid, err := Run(Options{Paths: paths, Output: output, Stdin: strings.NewReader(stdin), Stdout: &out, Stderr: &diagnostics})
	if err != nil {
		t.Fatal(err)
	}
	return valid, out.String(), diagnostics.String()
}

func TestOutput(t *testing.T) {
	t.Chdir("testdata")
	for input, wantValid := range map[string]bool{"valid": true, "invalid": false} {
		for format, output := range map[string]string{"text": "", "json": "json", "yaml": "yaml"} {
			t.Run(input+"-"+format, func(t *testing.T) {
				valid, stdout, stderr := run(t, output, "", input+".yaml")
				if valid != wantValid {
					t.Errorf("valid = %t", valid)
				}
				golden := input + "-" + format + ".golden"
				got := fmt.Sprintf("-- stdout --\n%s-- stderr --\n%s", stdout, stderr)
				if *update {
					if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
						t.Fatal(err)
					}
				}
				want, err := os.ReadFile(golden)
				if err != nil {
					t.Fatal(err)
				}
				if diff := cmp.Diff(string(want), got); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		}
	}
}

func TestRewritingTwiceChangesNothing(t *testing.T) {
	_, once, _ := run(t, "yaml", "", "testdata/valid.yaml")
	if valid, twice, _ := run(t, "yaml", once, "-"); !valid || twice != once {
		t.Errorf("valid = %t, (-once +twice):\n%s", valid, cmp.Diff(once, twice))
	}
}

func TestOtherKindsAloneAreValid(t *testing.T) {
	valid, stdout, stderr := run(t, "", "apiVersion: v1\nkind: Pod\n", "-")
	if !valid || stdout != "" || stderr != "note: <stdin>:1: skipped: kind Pod is not a RuntimePolicy or a DetectionRule\n" {
		t.Errorf("got %t, %q, %q", valid, stdout, stderr)
	}
}

func TestUnknownFormat(t *testing.T) {
	if _, err := Run(Options{Output: "xml"}); err == nil || !strings.Contains(err.Error(), "use json or yaml") {
		t.Errorf("got %v", err)
	}
}

func TestFailedWriteIsAnError(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	if valid, err := Run(Options{Paths: []string{"testdata/valid.yaml"}, Output: "yaml", Stdout: full}); valid || err == nil {
		t.Errorf("got %t, %v", valid, err)
	}
}

// An example that begins at its spec is a part of a policy.
func TestManualExamplesAreValid(t *testing.T) {
	for _, page := range []string{"policy", "expressions", "rules"} {
		manual, err := os.ReadFile("../../docs/" + page + ".md")
		if err != nil {
			t.Fatal(err)
		}
		checked := 0
		for _, rest := range strings.Split(string(manual), "```yaml\n")[1:] {
			example, _, _ := strings.Cut(rest, "```")
			if strings.HasPrefix(example, "spec:") {
				example = "apiVersion: sightline.dev/v1alpha1\nkind: RuntimePolicy\nmetadata: {name: part}\n" + example
			} else if !strings.HasPrefix(example, "apiVersion:") {
				continue
			}
			if valid, stdout, stderr := run(t, "", example, "-"); !valid || !strings.Contains(stdout, " is valid") {
				t.Errorf("%s: got %t, %q, %q", page, valid, stdout, stderr)
			}
			checked++
		}
		if checked == 0 {
			t.Errorf("%s has no example", page)
		}
	}
}
