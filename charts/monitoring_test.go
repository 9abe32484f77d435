package charts

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/internal/lab"
)

const monitoring = "--values=testdata/monitoring.yaml"

type rule struct {
	Record, Alert, Expr, For string
	KeepFiringFor            string `json:"keep_firing_for"`
	Labels, Annotations      map[string]string
}

type ruleFile struct {
	Groups []struct {
		Name, Interval string
		Rules          []rule
	}
}

func decode[T any](t *testing.T, content []byte) (value T) {
	t.Helper()
	if err := yaml.Unmarshal(content, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// renderRules returns the PrometheusRule's spec, once promtool has passed it.
func renderRules(t *testing.T, flags ...string) ruleFile {
	t.Helper()
	manifest := render(t, append(flags, "--set=prometheusRule.enabled=true", "-s=templates/prometheus-rule.yaml")...)
	spec := decode[struct{ Spec json.RawMessage }](t, []byte(manifest)).Spec
	path := filepath.Join(t.TempDir(), "rules.json")
	if err := os.WriteFile(path, spec, 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := output(exec.CommandContext(t.Context(), must(lab.Tool("promtool")), "check", "rules", path)); err != nil {
		t.Fatal(err)
	}
	return decode[ruleFile](t, spec)
}

func (f ruleFile) alerts() map[string]rule {
	alerts := map[string]rule{}
	for _, group := range f.Groups {
		for _, r := range group.Rules {
			if r.Alert != "" {
				alerts[r.Alert] = r
			}
		}
	}
	return alerts
}

func TestTheDefaultRulesAreThePlainOnes(t *testing.T) {
	if diff := cmp.Diff(decode[ruleFile](t, must(os.ReadFile("../alerts/rules.yaml"))), renderRules(t)); diff != "" {
		t.Errorf("-alerts/rules.yaml +the chart:\n%s", diff)
	}
}

func TestEachAlertHasItsOwnSwitchAndSettings(t *testing.T) {
	defaults := renderRules(t).alerts()
	values := decode[struct{ Alerts map[string]json.RawMessage }](t, must(os.ReadFile(chart+"/values.yaml"))).Alerts
	for name, preset := range defaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			short := strings.TrimPrefix(name, "Sightline")
			key := strings.ToLower(short[:1]) + short[1:]
			others := maps.Clone(defaults)
			delete(others, name)
			if diff := cmp.Diff(others, renderRules(t, "--set=alerts."+key+".enabled=false").alerts()); diff != "" {
				t.Errorf("switched off (-want +got):\n%s", diff)
			}
			for setting, value := range decode[map[string]json.RawMessage](t, values[key]) {
				if setting == "enabled" {
					continue
				}
				changed := map[byte]string{'"': `"77m"`, '{': `{"severity": "info"}`}[value[0]]
				if changed == "" {
					changed = "0.77"
				}
				if reflect.DeepEqual(preset, renderRules(t, "--set-json=alerts."+key+"."+setting+"="+changed).alerts()[name]) {
					t.Errorf("%s changes nothing", setting)
				}
			}
		})
	}
}

func TestLabelsReachEveryAlert(t *testing.T) {
	for name, alert := range renderRules(t, "--set=alerts.labels.team=security").alerts() {
		if alert.Labels["team"] != "security" || alert.Labels["severity"] == "" {
			t.Errorf("%s has the labels %v", name, alert.Labels)
		}
	}
	if labels := parse(render(t, monitoring))["PrometheusRule/sightline-rules"].Metadata.Labels; labels["release"] != "monitoring" {
		t.Errorf("the PrometheusRule has the labels %v", labels)
	}
}

func TestTheDashboardsAreThePlainOnes(t *testing.T) {
	compact := func(content []byte) string { return string(must(yaml.YAMLToJSON(content))) }
	var want, got []string
	for _, file := range must(filepath.Glob("../dashboards/*.json")) {
		want = append(want, compact(must(os.ReadFile(file))))
	}
	for name, o := range parse(render(t, monitoring, "-s=templates/dashboards.yaml")) {
		if m := o.Metadata; m.Namespace != "grafana" || m.Labels["grafana_dashboard"] != "1" || m.Labels["board"] != "yes" || m.Annotations["grafana_folder"] != "Security" {
			t.Errorf("%s has the metadata %v", name, m)
		}
		for _, content := range o.Data {
			got = append(got, compact([]byte(content)))
		}
	}
	slices.Sort(want)
	if slices.Sort(got); len(want) == 0 || !slices.Equal(want, got) {
		t.Errorf("the chart's %d dashboards are not the %d in the folder dashboards", len(got), len(want))
	}
}

func TestContradictionsAreRefused(t *testing.T) {
	const endpoint = "telemetry.otlp.endpoint=https://otel.example.com:4318,"
	for settings, why := range map[string]string{ //nolint:gosec // these name Secrets, and hold none
		"telemetry.otlp.caSecret=ca":                                                           "caSecret is of no use without",
		"telemetry.otlp.headersSecret=s,telemetry.otlp.headers.A=a":                            "headersSecret is of no use without",
		"telemetry.otlp.endpoint=http://otel:4318,telemetry.otlp.clientSecret=c":               "clientSecret needs TLS",
		endpoint + "telemetry.otlp.headers.A=a":                                                "both or neither",
		endpoint + "telemetry.otlp.headersSecret=s":                                            "both or neither",
		endpoint + "telemetry.otlp.signals=null":                                               "nothing would be sent",
		"telemetry.otlp.endpoint=https://otel/otlp,telemetry.otlp.protocol=grpc":               "a port and no path",
		"telemetry.otlp.endpoint=https://otel/v1/traces":                                       "is a base URL",
		endpoint + "telemetry.extraEnv[0].name=OTEL_EXPORTER_OTLP_ENDPOINT":                    "sets OTEL_EXPORTER_OTLP_ENDPOINT",
		"telemetry.clusterName=a,controller.extraEnv[0].name=OTEL_RESOURCE_ATTRIBUTES":         "sets OTEL_RESOURCE_ATTRIBUTES",
		`telemetry.resourceAttributes.service\.instance\.id=one`:                               "overwrite each other",
		`telemetry.resourceAttributes.k8s\.cluster\.name=one`:                                  "telemetry.clusterName",
		`telemetry.resourceAttributes.a\,b=one`:                                                `"a,b"`,
		"collector.enabled=true,collector.resources.limits=null":                               "limits.memory must be set",
		"findings.sinks=null":                                                                  "would go nowhere",
		"findings.sinks[0].type=otlp,collector.enabled=true":                                   "findings.sinks[0] needs telemetry.otlp.endpoint",
		"findings.sinks[0].type=csv,findings.sinks[0].path=/var/log/sightline/a":               "findings.hostDir",
		"findings.sinks[0].type=http,findings.sinks[0].tls.caFile=/etc/sightline/secrets/ca/a": "the Secret ca,",
		"collector.enabled=true,collector.expirySeconds=29":                                    "at least twice",
		"podMonitor.enabled=true,podMonitor.target=collector":                                  "collector.enabled is false",
		"podMonitor.enabled=true,agent.extraArgs={--metrics-addr=}":                            "agent.extraArgs sets --metrics-addr",
		"prometheusRule.enabled=true,podMonitor.enabled=true,podMonitor.intervalSeconds=31":    "alerts.freshness",
		"prometheusRule.enabled=true,collector.enabled=true,alerts.freshness=44s":              "alerts.freshness",
		"prometheusRule.enabled=true,alerts.interval=1m":                                       "three times alerts.interval",
		"prometheusRule.enabled=true,podMonitor.enabled=true,alerts.eventsDropped.window=29s":  "alerts.eventsDropped.window",
		"prometheusRule.enabled=true,alerts.objective=99.5":                                    "alerts.objective",
		"prometheusRule.enabled=true,alerts.labels.cluster=north":                              "comes from the series",
	} {
		if _, err := helm(t, "template", chart, "--set", settings); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("%s: got %v, want %q", settings, err, why)
		}
	}
}
