// Package charts tests the Helm chart with Helm itself.
package charts

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/sightline-runtime/sightline/internal/lab"
)

const (
	chart    = "./sightline"
	home     = "sightline-system"
	custom   = "--values=testdata/custom.yaml"
	withPack = "--set=defaultRules.enabled=true"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// output returns what a command prints, and puts what it complains of in the error.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return string(stdout), nil
}

// helm runs Helm with no cluster.
func helm(t *testing.T, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), must(lab.Tool("helm")), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull)
	return output(cmd)
}

func render(t *testing.T, flags ...string) string {
	t.Helper()
	manifest, err := helm(t, append([]string{"template", "sightline", chart, "--namespace", home}, flags...)...)
	if err != nil {
		t.Fatal(err)
	}
	return manifest
}

// object is what the tests read of a rendered object.
type object struct {
	Kind     string
	Metadata metav1.ObjectMeta
	Data     map[string]string
	Spec     struct{ Template corev1.PodTemplateSpec }
}

// parse returns a manifest's objects by kind and name, as in "Job/sightline-uninstall".
func parse(manifest string) map[string]object {
	objects := map[string]object{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest)); ; {
		var o object
		err := decoder.Decode(&o)
		if errors.Is(err, io.EOF) {
			return objects
		}
		if must(o, err).Kind != "" {
			objects[o.Kind+"/"+o.Metadata.Name] = o
		}
	}
}
