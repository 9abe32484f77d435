package charts

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sightline-runtime/sightline/internal/lab"
)

// otelEnv returns a pod's OTEL_ variables as the kubelet would expand them, with SECRET/KEY for a secret.
func otelEnv(o object) map[string]string {
	env := map[string]string{}
	var known []string
	for _, v := range o.Spec.Template.Spec.Containers[0].Env {
		value := strings.NewReplacer(known...).Replace(v.Value)
		if v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil {
			value = v.ValueFrom.SecretKeyRef.Name + "/" + v.ValueFrom.SecretKeyRef.Key
		}
		known = append(known, "$("+v.Name+")", value)
		if name, ok := strings.CutPrefix(v.Name, "OTEL_"); ok {
			env[name] = value
		}
	}
	return env
}

// secretFiles returns the SECRET/KEY that is mounted at each path.
func secretFiles(o object) map[string]string {
	files := map[string]string{}
	pod := o.Spec.Template.Spec
	for _, mount := range pod.Containers[0].VolumeMounts {
		for _, volume := range pod.Volumes {
			if volume.Name == mount.Name && volume.Secret != nil {
				for _, item := range volume.Secret.Items {
					files[mount.MountPath+"/"+item.Path] = volume.Secret.SecretName + "/" + item.Key
				}
			}
		}
	}
	return files
}

func TestWhatTheProgramsAreToldToSend(t *testing.T) {
	const attributes = "deployment.environment.name=50%25%20of%20a%3Db,k8s.cluster.name=north%2C%201"
	for name, tc := range map[string]struct {
		flags []string
		want  map[string]string
	}{
		"nothing by default": {nil, map[string]string{}},
		"only metrics to a Collector that passes nothing on": {[]string{"--set=collector.enabled=true"}, map[string]string{
			"EXPORTER_OTLP_ENDPOINT": "http://sightline-collector.sightline-system.svc.cluster.local.:4318", "EXPORTER_OTLP_PROTOCOL": "http/protobuf",
			"METRIC_EXPORT_INTERVAL": "15000", "TRACES_EXPORTER": "none", "LOGS_EXPORTER": "none",
		}},
		"all to one that does, with no credentials": {[]string{monitoring}, map[string]string{
			"EXPORTER_OTLP_ENDPOINT": "http://sightline-collector.sightline-system.svc.north.example.:4318", "EXPORTER_OTLP_PROTOCOL": "http/protobuf",
			"METRIC_EXPORT_INTERVAL": "20000", "RESOURCE_ATTRIBUTES": attributes, "EXPORTER_OTLP_COMPRESSION": "gzip",
		}},
		"straight to a receiver": {[]string{monitoring, "--set=collector.enabled=false"}, map[string]string{
			"EXPORTER_OTLP_ENDPOINT": "https://otel.example.com:4317", "EXPORTER_OTLP_PROTOCOL": "grpc", "METRICS_EXPORTER": "none",
			"METRIC_EXPORT_INTERVAL": "20000", "RESOURCE_ATTRIBUTES": attributes, "EXPORTER_OTLP_COMPRESSION": "gzip",
			"EXPORTER_OTLP_HEADERS":            "Authorization=otel-headers/token,X-Tenant=otel-headers/tenant",
			"EXPORTER_OTLP_CERTIFICATE":        "otel-ca/ca.crt",
			"EXPORTER_OTLP_CLIENT_CERTIFICATE": "otel-client/tls.crt", "EXPORTER_OTLP_CLIENT_KEY": "otel-client/tls.key",
		}},
	} {
		objects := parse(render(t, tc.flags...))
		for _, workload := range []string{"DaemonSet/sightline-agent", "Deployment/sightline-controller"} {
			got, files := otelEnv(objects[workload]), secretFiles(objects[workload])
			for variable, path := range got {
				if secret, ok := files[path]; ok {
					got[variable] = secret
					delete(files, path)
				}
			}
			if diff := cmp.Diff(tc.want, got); diff != "" || len(files) > 0 {
				t.Errorf("%s: %s has the spare secrets %v, or differs (-want +got):\n%s", name, workload, files, diff)
			}
		}
	}
}

func TestTheCollectorTakesItsConfiguration(t *testing.T) {
	for _, tc := range []struct {
		flags     []string
		exporters map[string][]string
	}{
		{[]string{"--set=collector.enabled=true"}, map[string][]string{"metrics": {"prometheus"}}},
		{[]string{monitoring}, map[string][]string{"metrics": {"prometheus"}, "traces": {"otlp_grpc"}, "logs": {"otlp_grpc"}}},
		{
			[]string{"--set=collector.enabled=true,telemetry.otlp.endpoint=http://otel:4317/,telemetry.otlp.protocol=grpc,telemetry.otlp.signals={metrics}"},
			map[string][]string{"metrics": {"prometheus", "otlp_grpc"}},
		},
		{
			[]string{"--set=collector.enabled=true,telemetry.otlp.endpoint=https://otel/otlp,collector.config.service.pipelines.logs.exporters={file},collector.config.exporters.file.path=/dev/stdout"},
			map[string][]string{"metrics": {"prometheus", "otlp_http"}, "traces": {"otlp_http"}, "logs": {"file"}},
		},
	} {
		config := []byte(parse(render(t, tc.flags...))["ConfigMap/sightline-collector"].Data["config.yaml"])
		path := filepath.Join(t.TempDir(), "config.yaml")
		if err := os.WriteFile(path, config, 0o644); err != nil {
			t.Fatal(err)
		}
		validate := exec.CommandContext(t.Context(), must(lab.Tool("otelcol")), "validate", "--config", path)
		validate.Env = []string{"OTLP_HEADER_0=Bearer a: {b}", "OTLP_HEADER_1=42"}
		if _, err := output(validate); err != nil {
			t.Errorf("%s: %v", tc.flags, err)
		}

		type pipeline struct{ Processors, Exporters []string }
		got := map[string][]string{}
		for signal, p := range decode[struct {
			Service struct{ Pipelines map[string]pipeline }
		}](t, config).Service.Pipelines {
			if got[signal] = p.Exporters; !slices.Contains(p.Processors, "memory_limiter") {
				t.Errorf("%s: %s has no memory limiter", tc.flags, signal)
			}
		}
		if diff := cmp.Diff(tc.exporters, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.flags, diff)
		}
	}
}

func TestANewConfigurationReplacesTheCollector(t *testing.T) {
	annotations := func(flags ...string) map[string]string {
		return parse(render(t, flags...))["Deployment/sightline-collector"].Spec.Template.Annotations
	}
	if cmp.Equal(annotations(monitoring), annotations(monitoring, "--set=collector.expirySeconds=121")) {
		t.Error("the pod would stay as it is")
	}
}
