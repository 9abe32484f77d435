package charts

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/selection"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestGolden(t *testing.T) {
	for golden, flags := range map[string][]string{
		"testdata/default.golden": {"--set=crds.install=false"},
		// The roles vary only in their names.
		"testdata/custom.golden": {
			custom, "-s=templates/agent.yaml", "-s=templates/controller.yaml",
			"-s=templates/priority-quota.yaml", "-s=templates/uninstall.yaml",
		},
		"testdata/monitoring.golden": {monitoring, "-s=templates/collector.yaml", "-s=templates/pod-monitor.yaml"},
		"testdata/sensors.golden":    {sensors, "-s=templates/agent.yaml", "-s=templates/clamav.yaml"},
	} {
		got := render(t, flags...)
		if *update {
			if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		// Releases of Helm differ in the blank lines that they leave.
		lines := func(s string) []string { return strings.FieldsFunc(s, func(r rune) bool { return r == '\n' }) }
		if diff := cmp.Diff(lines(string(must(os.ReadFile(golden)))), lines(got)); diff != "" {
			t.Errorf("%s differs; run go test ./charts -update if that is meant (-want +got):\n%s", golden, diff)
		}
	}
}

func TestLint(t *testing.T) {
	if _, err := helm(t, "lint", "--strict", chart, custom, monitoring, sensors, "--set=podMonitor.target=collector"); err != nil {
		t.Error(err)
	}
}

func TestTheProgramsKnowOurPods(t *testing.T) {
	manifest := render(t, custom, monitoring, withPack)
	var components []string
	for name, o := range parse(manifest) {
		if pod := o.Spec.Template; len(pod.Spec.Containers) > 0 {
			components = append(components, pod.Labels[heartbeat.ComponentLabel])
			if !selection.Excluded(home, o.Metadata.Namespace, pod.Labels) {
				t.Errorf("policies would apply to the pods of %s", name)
			}
		}
	}
	slices.Sort(components)
	if want := []string{heartbeat.AgentComponent, "await-rules", "cleanup", "collector", "controller", "uninstall"}; !slices.Equal(components, want) {
		t.Errorf("the components are %q, want %q", components, want)
	}
}

func TestEveryCRDIsRenderedAndKept(t *testing.T) {
	rendered := parse(render(t))
	files := must(filepath.Glob(chart + "/crd-manifests/*"))
	if len(files) == 0 {
		t.Fatal("there are no CRDs")
	}
	for _, file := range files {
		for name := range parse(string(must(os.ReadFile(file)))) {
			if rendered[name].Metadata.Annotations["helm.sh/resource-policy"] != "keep" {
				t.Errorf("%s is missing, or would be deleted with the release", name)
			}
		}
	}
}

func TestSwitchesRemoveWhatTheyName(t *testing.T) {
	all := parse(render(t, custom, monitoring))
	for setting, removes := range map[string]func(object) bool{
		"crds.install=false":                           func(o object) bool { return o.Kind == "CustomResourceDefinition" },
		"flowControl.enabled=false":                    func(o object) bool { return o.Kind == "FlowSchema" || o.Kind == "PriorityLevelConfiguration" },
		"admissionPolicy.enabled=false":                func(o object) bool { return strings.HasPrefix(o.Kind, "ValidatingAdmissionPolicy") },
		"priorityQuota.enabled=false":                  func(o object) bool { return o.Kind == "ResourceQuota" },
		"uninstall.enabled=false":                      func(o object) bool { return o.Metadata.Annotations["helm.sh/hook"] != "" },
		"controller.podDisruptionBudget.enabled=false": func(o object) bool { return o.Kind == "PodDisruptionBudget" },
		"collector.networkPolicy.enabled=false":        func(o object) bool { return o.Kind == "NetworkPolicy" },
		"podMonitor.enabled=false":                     func(o object) bool { return o.Kind == "PodMonitor" },
		"prometheusRule.enabled=false":                 func(o object) bool { return o.Kind == "PrometheusRule" },
		"dashboards.enabled=false":                     func(o object) bool { return o.Metadata.Labels["grafana_dashboard"] != "" },
		"collector.enabled=false,agent.extraArgs=null": func(o object) bool { return o.Metadata.Name == "watch-collector" },
		"controller.replicas=1":                        func(o object) bool { return o.Kind == "PodDisruptionBudget" },
	} {
		want := maps.Clone(all)
		maps.DeleteFunc(want, func(_ string, o object) bool { return removes(o) })
		if len(want) == len(all) {
			t.Errorf("%s has nothing to remove", setting)
		}
		got := parse(render(t, custom, monitoring, "--set", setting))
		if diff := cmp.Diff(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", setting, diff)
		}
	}
}

func TestWithoutNRINothingOfItIsMounted(t *testing.T) {
	pod := parse(render(t, "--set=agent.nri.enabled=false"))["DaemonSet/sightline-agent"].Spec.Template.Spec
	if args := pod.Containers[0].Args; !slices.Contains(args, "--nri-socket=") {
		t.Errorf("the arguments %q leave NRI on", args)
	}
	if described := pod.String(); strings.Contains(described, "/run/nri") {
		t.Errorf("the pod is %s", described)
	}
}

func TestCapabilitiesCanBeTakenAway(t *testing.T) {
	pod := parse(render(t, "--set-json=agent.securityContext.capabilities.add=[]"))["DaemonSet/sightline-agent"].Spec.Template.Spec
	security := pod.Containers[0].SecurityContext
	if *security.Privileged || len(security.Capabilities.Add) > 0 || !slices.Contains(security.Capabilities.Drop, "ALL") {
		t.Errorf("the agent keeps %v", security)
	}
}

func TestLivenessOutlastsAFrozenAgentsReport(t *testing.T) {
	probe := parse(render(t))["DaemonSet/sightline-agent"].Spec.Template.Spec.Containers[0].LivenessProbe
	if tolerated := (probe.FailureThreshold - 1) * probe.PeriodSeconds; tolerated < 90 {
		t.Errorf("the agent may be killed after failing for %d s, want at least 90", tolerated)
	}
}

func TestGoIsToldOfTheMemoryLimit(t *testing.T) {
	for setting, want := range map[string]string{
		`resources.limits.memory="100Mi"`:                   "80MiB",
		`resources.limits.memory="1.5Gi"`:                   "1228MiB",
		`resources.limits.memory="1G"`:                      "762MiB",
		`resources.limits.memory=1073741824`:                "819MiB",
		`resources.limits.memory="1Ti"`:                     "",
		`resources.limits=null`:                             "",
		`resources=null`:                                    "",
		`extraEnv=[{"name":"GOMEMLIMIT","value":"300MiB"}]`: "300MiB",
	} {
		var got string
		for _, variable := range parse(render(t, "--set-json=agent."+setting))["DaemonSet/sightline-agent"].Spec.Template.Spec.Containers[0].Env {
			if variable.Name == "GOMEMLIMIT" {
				got = variable.Value
			}
		}
		if got != want {
			t.Errorf("with %s, GOMEMLIMIT is %q, want %q", setting, got, want)
		}
	}
}

func TestTheSchemaRefuses(t *testing.T) {
	for setting, named := range map[string]string{
		"agnet.logLevel=info":                                                    "agnet",
		"agent.nri.enable=false":                                                 "enable",
		"agent.resources.limts.memory=1Gi":                                       "limts",
		"agent.securityContext.capabilities.added={BPF}":                         "added",
		"agent.tolerations[0].operater=Exists":                                   "operater",
		"controller.affinity.nodeAffinity.required=a":                            "required",
		"controller.extraEnv[0].valueFrom.secret=a":                              "secret",
		"agent.nri.enabled=yes":                                                  "enabled",
		"agent.nri=null":                                                         "nri",
		"agent.backends={kprobe}":                                                "backends",
		"agent.logLevel=verbose":                                                 "logLevel",
		"agent.maxUnavailable=0":                                                 "maxUnavailable",
		"agent.maxUnavailable=0%":                                                "maxUnavailable",
		"agent.maxUnavailable=101%":                                              "maxUnavailable",
		"agent.hostPaths.state=var/lib":                                          "state",
		"agent.hostPaths.state=/":                                                "state",
		"agent.pprof.port=65536":                                                 "port",
		"agent.podAnnotations.scrape=true":                                       "scrape",
		`agent.podLabels.app\.kubernetes\.io/name=other`:                         "app.kubernetes.io/name",
		`commonLabels.app\.kubernetes\.io/component=other`:                       "app.kubernetes.io/component",
		"controller.replicas=-1":                                                 "replicas",
		"controller.history.retention=30d":                                       "retention",
		"controller.history.retention=0h":                                        "retention",
		"controller.history.maxGaps=0":                                           "maxGaps",
		"image.repository=sightline:1":                                           "repository",
		"image.digest=0123":                                                      "digest",
		"imagePullSecrets={pull}":                                                "imagePullSecrets",
		"findings.sinks[0].type=kafka":                                           "type",
		"agent.fetch.resources[0].resource=secrets":                              "names",
		"agent.fetch.resources[0].resource=*,agent.fetch.resources[0].names={a}": "resource",
		"clusterDomain=.local":                                                   "clusterDomain",
		"telemetry.otlp.endpoint=otel:4317":                                      "endpoint",
		"telemetry.otlp.endpoint=https://user:password@otel":                     "endpoint",
		"telemetry.otlp.protocol=http/json":                                      "protocol",
		"telemetry.otlp.headers.Authorization=Bearer token":                      "Authorization",
		"alerts.sourceDonw.enabled=false":                                        "sourceDonw",
		"alerts.sourceDown.for=1.5h":                                             "for",
		"alerts.attachFailures.window=0s":                                        "window",
		"host.machineID=machine-id":                                              "machineID",
		"baselines.learningPeriod=0s":                                            "learningPeriod",
		"defaultRules.podSelector.matchLabel.app=web":                            "matchLabel",
		"namePrefix=Sight":                                                       "namePrefix",
	} {
		_, err := helm(t, "template", chart, "--set", setting)
		if err == nil {
			t.Errorf("%s is accepted", setting)
		} else if _, why, _ := strings.Cut(err.Error(), "specifications of the schema"); !strings.Contains(why, named) {
			t.Errorf("the schema does not name %q: %v", named, err)
		}
	}
}

func TestTheChartCanBeADependency(t *testing.T) {
	parent := t.TempDir()
	if err := os.CopyFS(filepath.Join(parent, "charts", "sightline"), os.DirFS(chart)); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(parent, "Chart.yaml"), []byte("{apiVersion: v2, name: platform, version: 1.0.0}"), 0o644); err != nil {
		t.Fatal(err)
	}
	manifest, err := helm(t, "template", parent, "--set=global.region=north,sightline.namePrefix=inner")
	if _, ok := parse(manifest)["DaemonSet/inner-agent"]; !ok {
		t.Errorf("there is no agent: %v", err)
	}
}
