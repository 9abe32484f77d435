package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"go.yaml.in/yaml/v3"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/lab"
	"github.com/sightline-runtime/sightline/telemetry"
)

// awkward is a cluster's name that would break a careless query.
const awkward = `eu "west" (1) \d+|.*`

// For how many scrapes a cluster's processes live.
const alive, dead = 40, 30

// exports is twenty minutes of one cluster in perfect health, with every metric of the catalogue. Its
// processes die after so many scrapes, but their last values go on being served, as by a collector.
func exports(cluster string, scrapes int) (series []map[string]string) {
	steady := map[string]int{
		"sightline_node_state": 3, "sightline_node_silent": 0, "sightline_gaps_open": 0, "sightline_map_capacity": 10, "sightline_rule_state": 4,
	}
	for _, m := range telemetry.Metrics() {
		values := fmt.Sprintf("0+30x%d %dx%d", scrapes, 30*scrapes, alive-scrapes)
		if m.Type == telemetry.Gauge && !strings.Contains(m.Name, "timestamp") {
			value, ok := steady[m.Prometheus]
			if !ok {
				value = 1
			}
			values = fmt.Sprintf("%dx%d", value, alive)
		}
		for _, from := range m.From {
			for _, name := range withSensors(seriesOf(m, from)) {
				name = strings.Replace(name, "{", fmt.Sprintf("{cluster=%q, instance=%q, ", cluster, from), 1)
				series = append(series, map[string]string{"series": name, "values": values})
			}
		}
	}
	return series
}

func seriesOf(m telemetry.Metric, from telemetry.Component) []string {
	var pairs []string
	for _, l := range m.Labels {
		value := "x"
		switch {
		case l.Name == "sightline_component":
			value = string(from)
		case l.Name == "k8s_node_name" && from == telemetry.Controller && len(m.From) > 1:
			continue
		}
		pairs = append(pairs, fmt.Sprintf("%s=%q, ", l.Name, value))
	}
	labels := strings.Join(pairs, "")
	switch {
	case m.Type == telemetry.Histogram:
		return []string{m.Prometheus + "_bucket{" + labels + `le="1"}`, m.Prometheus + "_bucket{" + labels + `le="+Inf"}`}
	case m.Prometheus == "sightline_policy_pods":
		return []string{m.Prometheus + `{policy="x", state="selected"}`, m.Prometheus + `{policy="x", state="covered"}`}
	case m.Prometheus == "sightline_baselines":
		return []string{m.Prometheus + `{state="Learning"}`, m.Prometheus + `{state="Full"}`, m.Prometheus + `{state="Partial"}`}
	default:
		return []string{m.Prometheus + "{" + labels + "}"}
	}
}

// withSensors repeats for each sensor the series that have a source or a behavior.
func withSensors(names []string) []string {
	for _, name := range names {
		for _, b := range coverage.Sensors() {
			if own := strings.NewReplacer(`source="x"`, fmt.Sprintf("source=%q", b.Source()), `behavior="x"`, fmt.Sprintf("behavior=%q", b)).Replace(name); own != name {
				names = append(names, own)
			}
		}
	}
	return names
}

// painted narrows a panel's query to the values that it would show in a color, if there are any.
func painted(p *dashboard.Panel, expr, color string) (string, bool) {
	field := p.FieldConfig.Defaults
	for _, m := range field.Mappings {
		if m.ValueMap == nil {
			continue
		}
		for value, result := range m.ValueMap.Options {
			if *result.Color == color {
				return "(" + expr + ") == " + value, true
			}
		}
	}
	for i, s := range field.Thresholds.Steps {
		if s.Color != color || s.Value == nil {
			continue
		}
		expr = fmt.Sprintf("(%s) >= %g", expr, *s.Value)
		if i+1 < len(field.Thresholds.Steps) {
			expr += fmt.Sprintf(" < %g", *field.Thresholds.Steps[i+1].Value)
		}
		return expr, true
	}
	return "", false
}

// interpolate fills in the variables as Grafana does.
func interpolate(expr, cluster string) string {
	return strings.NewReplacer("${cluster:regex}", cluster, "${node:regex}", "x", "${namespace:regex}", "x", "${policy:regex}", "x",
		"$__rate_interval", "2m", "$__interval", "1m", "$__range", "6h").Replace(expr)
}

func TestGreenNeedsFreshEvidence(t *testing.T) {
	for _, c := range []struct {
		name    string
		series  []map[string]string
		chosen  string // the cluster variable, as Grafana writes it
		healthy bool
	}{
		{"no cluster label", exports("", alive), ".*", true},
		{"an awkward name beside a dead cluster", append(exports(awkward, alive), exports("dead", dead)...), regexp.QuoteMeta(awkward), true},
		{"a dead cluster beside a healthy one", append(exports(awkward, dead), exports("alive", alive)...), regexp.QuoteMeta(awkward), false},
		{"no data", exports("other", alive), "none", false},
	} {
		holds := map[string]bool{}
		eachPanel(t, func(_ string, p *dashboard.Panel) {
			for _, q := range queries(t, p) {
				expr := interpolate(q.Expr, c.chosen)
				if greenExpr, ok := painted(p, expr, green); ok {
					holds[greenExpr] = c.healthy
				}
				// A list of troubles may be empty, but must still be a query that Prometheus can run.
				if c.healthy && *p.FieldConfig.Defaults.NoValue != "Unknown" {
					holds["("+expr+") or vector(1)"] = true
				} else if c.healthy || c.chosen == "none" {
					holds[expr] = c.healthy
				}
			}
		})
		t.Run(c.name, func(t *testing.T) { expectResults(t, c.series, holds) })
	}
}

func TestADeadClusterShowsAmongHealthyOnes(t *testing.T) {
	holds := map[string]bool{}
	eachPanel(t, func(name string, p *dashboard.Panel) {
		expr, ok := painted(p, interpolate(queries(t, p)[0].Expr, ".*"), green)
		if ok && p.Type == "stat" && !strings.HasPrefix(name, nodeUID) {
			holds[expr] = false
		}
		if p.Type == "state-timeline" { // its rows go on, in grey
			expr, _ = painted(p, interpolate(queries(t, p)[0].Expr, "dead"), grey)
			holds[expr] = true
		}
	})
	expectResults(t, append(exports("alive", alive), exports("dead", dead)...), holds)
}

// expectResults has promtool run the recording rules, and then checks which queries have a result.
func expectResults(t *testing.T, series []map[string]string, holds map[string]bool) {
	t.Helper()
	if len(holds) == 0 {
		t.Fatal("there are no queries")
	}
	var tests []map[string]any
	for expr, want := range holds {
		test := map[string]any{"expr": "group(" + expr + ")", "eval_time": "20m"}
		if want {
			test["exp_samples"] = []map[string]any{{"labels": "{}", "value": 1}}
		}
		tests = append(tests, test)
	}
	rules, err := filepath.Abs("../alerts/rules.yaml")
	if err != nil {
		t.Fatal(err)
	}
	content, err := yaml.Marshal(map[string]any{
		"rule_files": []string{rules}, "evaluation_interval": "30s",
		"tests": []map[string]any{{"interval": "30s", "input_series": series, "promql_expr_test": tests}},
	})
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "panels.yaml")
	if err := os.WriteFile(file, content, 0o644); err != nil {
		t.Fatal(err)
	}
	promtool, err := lab.Tool("promtool")
	if err != nil {
		t.Fatal(err)
	}
	if out, err := exec.CommandContext(t.Context(), promtool, "test", "rules", file).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
