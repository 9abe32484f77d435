package charts

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

const (
	sensors = "--values=testdata/sensors.yaml"
	noneOn  = "--set=sensors.integrity.enabled=false,sensors.flows.enabled=false,sensors.sbom.enabled=false," +
		"sensors.malware.enabled=false,sensors.facts.enabled=false"
)

func agentPod(t *testing.T, flags ...string) corev1.PodTemplateSpec {
	t.Helper()
	return parse(render(t, flags...))["DaemonSet/sightline-agent"].Spec.Template
}

func TestSensorsThatAreOffLeaveNothing(t *testing.T) {
	if diff := cmp.Diff(render(t, "--set=host.enabled=true"), render(t, sensors, noneOn)); diff != "" {
		t.Errorf("-never on +off:\n%s", diff)
	}
}

func TestEachSensorBringsOnlyItsOwn(t *testing.T) {
	type brought struct{ containers, onContainers, onHost string }
	const bare = "sensors.malware.enabled=true,sensors.malware.clamd.signatures=null,sensors.malware.freshclam.enabled="
	for setting, want := range map[string]brought{
		"sensors.integrity.enabled=true":                {"agent", "", "integrity"},
		"sensors.flows.enabled=true":                    {"agent", "flow", "flow"},
		"sensors.flows.enabled=true,host.enabled=false": {"agent", "flow", ""},
		"sensors.sbom.enabled=true":                     {"syft-setup agent syft", "sbom", ""},
		"sensors.facts.enabled=true":                    {"agent", "", ""},
		bare + "true":                                   {"agent clamd freshclam", "malware", "malware"},
		bare + "false":                                  {"agent clamd", "malware", "malware"},
	} {
		pod := agentPod(t, sensors, noneOn, "--set", setting)
		var names, volumes []string
		mounted := map[string]bool{}
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			names = append(names, c.Name)
			for _, mount := range c.VolumeMounts {
				mounted[mount.Name] = true
			}
		}
		got := brought{strings.Join(names, " "), pod.Annotations["sightline.dev/container-sensors"], pod.Annotations["sightline.dev/host-sensors"]}
		if got != want {
			t.Errorf("%s brings %+v, want %+v", setting, got, want)
		}
		for _, volume := range pod.Spec.Volumes {
			volumes = append(volumes, volume.Name)
		}
		if diff := cmp.Diff(slices.Sorted(maps.Keys(mounted)), slices.Sorted(slices.Values(volumes))); diff != "" {
			t.Errorf("%s (-mounts +volumes):\n%s", setting, diff)
		}
	}
}

func TestAScannerGetsNothingOfTheAgents(t *testing.T) {
	pod := agentPod(t, sensors, "--set=agent.securityContext.privileged=true,findings.secrets={siem},sensors.malware.clamd.signatures=null").Spec
	scanners := slices.Concat(pod.InitContainers, pod.Containers[1:])
	if len(scanners) != 4 {
		t.Fatalf("the scanners are %v", scanners)
	}
	for _, c := range scanners {
		if s := c.SecurityContext; s.Privileged != nil || len(s.Capabilities.Add) > 0 || *s.RunAsUser == 0 || c.Resources.Limits.Memory().IsZero() {
			t.Errorf("%s has %v and %v", c.Name, s, c.Resources)
		}
		for _, mount := range c.VolumeMounts {
			volume := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
			if volume.EmptyDir == nil && volume.Name != "clamav-config" {
				t.Errorf("%s mounts %v", c.Name, volume)
			}
		}
	}
}

func TestNewSettingsForClamAVReplaceThePods(t *testing.T) {
	before := agentPod(t, sensors).Annotations
	for _, setting := range []string{"sensors.malware.clamd.config.MaxThreads=8", "sensors.malware.freshclam.mirror=http://other.example.com"} {
		if maps.Equal(before, agentPod(t, sensors, "--set", setting).Annotations) {
			t.Errorf("%s leaves the pods as they are", setting)
		}
	}
}

func TestSensorsThatCannotWorkAreRefused(t *testing.T) {
	for setting, why := range map[string]string{
		"host.enabled=false":                                                   "needs host.enabled",
		"sensors.integrity.folders=null":                                       "nothing would be watched",
		"sensors.integrity.folders={etc}":                                      "folders",
		"sensors.integrity.maxFileSize=1GB":                                    "maxFileSize",
		"sensors.integrity.exclude={ssh/*}":                                    "neither a name nor",
		"sensors.integrity.maxFiles=10000001":                                  "at most 10000000",
		"sensors.malware.queue=16385":                                          "at most 16384",
		"findings.sinks[0].type=reports":                                       "add flow to the kinds",
		"findings.sinks[0].type=json,findings.sinks[0].kinds={flow,integrity}": "add malware to the kinds",
		"sensors.flows.interval=4s":                                            "from 5s to 1h",
		"sensors.flows.interval=1h1s":                                          "from 5s to 1h",
		"sensors.flows.resolver=dns.example.com":                               "resolver",
		"sensors.sbom.keepFreePercent=100":                                     "keepFreePercent",
		"sensors.sbom.syft.image.repository=":                                  "sensors.sbom.syft.image needs a repository",
		"sensors.sbom.syft.resources.limits=null":                              "sensors.sbom.syft.resources.limits.memory must be set",
		"sensors.sbom.syft.user=0":                                             "user",
		"sensors.malware.clamd.user=1000680001":                                "sensors.sbom.syft.user is that of sensors.malware.clamd",
		"sensors.malware.clamd.image.digest=":                                  "a tag or a digest",
		"sensors.malware.clamd.signatures.name=mine":                           "one source of a volume",
		"sensors.malware.clamd.config.AlertExceedsMax=false":                   "clamd.config sets AlertExceedsMax",
		"sensors.malware.clamd.config.LogFile=a\nTCPSocket 1":                  "LogFile",
		"sensors.malware.maxSize=2048Mi":                                       "below 2Gi",
		"sensors.malware.freshclam.mirror=":                                    "mirror must be set",
		"sensors.malware.freshclam.resources=null":                             "freshclam.resources.limits.memory must be set",
		"findings.sinks[0].type=json,findings.sinks[0].kinds={flows}":          "kinds",
	} {
		if _, err := helm(t, "template", chart, sensors, "--set=crds.install=false", "--set", setting); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("%s: got %v, want %q", setting, err, why)
		}
	}
}
