//go:build apiserver

package charts

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"testing"
)

// With --help a program parses its flags and does no more. The test has the build tag only because
// it links the programs.
func TestTheProgramsTakeTheChartsArguments(t *testing.T) {
	bin := t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-ldflags=-s -w", "-o", bin, "../cmd/sightline", "../cmd/sightline-controller")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if _, err := output(build); err != nil {
		t.Fatal(err)
	}
	for name, o := range parse(render(t, custom, sensors)) {
		for _, c := range slices.Concat(o.Spec.Template.Spec.InitContainers, o.Spec.Template.Spec.Containers) {
			if c.Command[0] == "sh" {
				continue // ClamAV's, which the cluster's test runs
			}
			program := filepath.Join(bin, path.Base(c.Command[0]))
			if _, err := output(exec.CommandContext(t.Context(), program, slices.Concat(c.Command[1:], c.Args, []string{"--help"})...)); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}
