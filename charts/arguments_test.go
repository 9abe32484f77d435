//go:build apiserver

package charts

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// build returns a folder that holds the named programs.
func build(t *testing.T, programs ...string) string {
	t.Helper()
	bin := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-ldflags=-s -w", "-o", bin)
	for _, program := range programs {
		cmd.Args = append(cmd.Args, "../cmd/"+program)
	}
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if _, err := output(cmd); err != nil {
		t.Fatal(err)
	}
	return bin
}

// runContainer runs a container's command from a folder of programs, with more arguments after its own.
func runContainer(t *testing.T, bin string, c corev1.Container, more ...string) error {
	program := filepath.Join(bin, path.Base(c.Command[0]))
	_, err := output(exec.CommandContext(t.Context(), program, slices.Concat(c.Command[1:], c.Args, more)...))
	return err
}

// With --help a program parses its flags and does no more. The test has the build tag only because
// it links the programs.
func TestTheProgramsTakeTheChartsArguments(t *testing.T) {
	bin := build(t, "sightline", "sightline-controller")
	for name, o := range parse(render(t, custom, sensors)) {
		for _, c := range slices.Concat(o.Spec.Template.Spec.InitContainers, o.Spec.Template.Spec.Containers) {
			if c.Command[0] == "sh" {
				continue // ClamAV's, which the cluster's test runs
			}
			if err := runContainer(t, bin, c, "--help"); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}
