package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sightline-runtime/sightline/internal/generator"
	"github.com/sightline-runtime/sightline/internal/lab"
)

func tool(t *testing.T, name string) string {
	path, err := lab.Tool(name)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func run(t *testing.T, name string, args ...string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), tool(t, name), args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %s: %v\n%s", name, strings.Join(args, " "), err, out)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// Generating checks every rule against the catalogues.
func TestCommittedFilesAreCurrent(t *testing.T) {
	if err := generator.Check("..", generate); err != nil {
		t.Error(err)
	}
}

func TestRules(t *testing.T) {
	t.Parallel()
	run(t, "promtool", "check", "rules", "--lint-fatal", "rules.yaml")
	run(t, "promtool", "test", "rules", "rules_test.yaml")
}

func TestEachAlertIsTestedFiringAndQuiet(t *testing.T) {
	var file struct {
		Tests []struct {
			Cases []struct {
				Alertname string
				Alerts    []yaml.Node `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}
	if err := yaml.Unmarshal([]byte(read(t, "rules_test.yaml")), &file); err != nil {
		t.Fatal(err)
	}
	fires, quiet := map[string]bool{}, map[string]bool{}
	for _, test := range file.Tests {
		for _, c := range test.Cases {
			fires[c.Alertname] = fires[c.Alertname] || len(c.Alerts) > 0
			quiet[c.Alertname] = quiet[c.Alertname] || len(c.Alerts) == 0
		}
	}
	for _, a := range alerts() {
		if !fires[a.name] || !quiet[a.name] {
			t.Errorf("%s: tested firing: %t, tested quiet: %t", a.name, fires[a.name], quiet[a.name])
		}
	}
}

func TestEachAlertHasARunbook(t *testing.T) {
	const folder = "../docs/runbooks"
	others, err := filepath.Glob(folder + "/*")
	if err != nil {
		t.Fatal(err)
	}
	for _, a := range alerts() {
		path := folder + "/" + a.runbook()
		others = slices.DeleteFunc(others, func(other string) bool { return other == path })
		var headings []string
		for line := range strings.Lines(read(t, path)) {
			if strings.HasPrefix(line, "#") {
				headings = append(headings, strings.TrimSpace(line))
			}
		}
		if want := []string{"# " + a.name, "## Meaning", "## Impact", "## Diagnosis", "## Mitigation"}; !slices.Equal(headings, want) {
			t.Errorf("%s has the headings %q, want %q", path, headings, want)
		}
	}
	if len(others) > 0 {
		t.Errorf("no alert links to %v", others)
	}
}
