//go:build cluster

package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	record "github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/lab/clamd"
)

const (
	watchedFolder = "/var/lib/watched"
	// Each is the text of a signature, and a comment in the script of that name in a pod's /tmp.
	knownScript = "sightline-test-known"
	laterScript = "sightline-test-later"
)

// ClamAV's own databases are signed, so the mirror has one under another name. A node has 2 GB, and would
// take minutes to hash its own programs. The probe is below both sizes.
const sensorValues = `
host: {enabled: true}
podMonitor: {intervalSeconds: 5}
dashboards: {enabled: true}
alerts:
  interval: 2s
  freshness: 25s
  keepFiringFor: 0s
  sensorDown: {for: 0s}
sensors:
  facts: {enabled: true}
  integrity: {enabled: true, folders: [` + watchedFolder + `]}
  flows: {enabled: true, interval: 5s, resolver: none}
  sbom:
    enabled: true
    keepFreePercent: 0
    maxSize: 16Mi
    syft: {image: {repository: localhost/syft, tag: "1"}, path: syft}
  malware:
    enabled: true
    maxSize: 8Mi
    clamd:
      image: {repository: localhost/clamav, tag: "1"}
      resources: {requests: {memory: 64Mi}}
    freshclam:
      enabled: true
      mirror: http://` + mirrorAddress + `
      config:
        ExcludeDatabase: [main, daily, bytecode]
        DatabaseCustomURL: http://` + mirrorAddress + `/` + clamd.DatabaseName + `
        MaxAttempts: 1
        ReceiveTimeout: 0
`

// sensed is a release with every sensor, watched by Prometheus, and a pod on each node that no policy selects.
type sensed struct {
	*monitored
	mirror   *mirror
	pods     []*corev1.Pod
	readings inbox[record.Record]
}

func testSensors(t *testing.T, s *site) {
	m := &sensed{
		monitored: &monitored{site: s, busy: s.Nodes[1], values: filepath.Join(t.TempDir(), "values.yaml")},
		mirror:    s.startMirror(t),
	}
	must(t, os.WriteFile(m.values, []byte(sensorValues), 0o644))
	m.loadScanners(t)
	for _, node := range s.Nodes {
		s.shell(t, node, "mkdir -p "+watchedFolder)
	}
	s.install(t, "--values", m.values)
	m.began = time.Now()
	m.prometheus = m.startPrometheus(t, map[string]string{direct: "pods"})
	m.startPods(t)
	m.favourPods(t)
	m.followReadings(t)

	// The steps of a stage share the time that they spend waiting.
	for _, stage := range []map[string]func(*testing.T){
		{"no-signatures": m.testNoSignatures, "facts": m.testFacts, "isolation": m.testIsolation},
		{"malware": m.testMalware, "integrity": m.testIntegrity, "flows": m.testFlows, "sbom": m.testSBOM},
		{"too-large": m.testTooLarge, "off-switch": m.testOffSwitch},
		{"covered": m.testCovered, "queries": func(t *testing.T) { m.testQueries(t, true) }},
	} {
		var steps sync.WaitGroup
		for name, run := range stage {
			steps.Go(func() { t.Run(name, run) })
		}
		if steps.Wait(); t.Failed() {
			return
		}
	}
}

// loadScanners packs the real programs.
func (m *sensed) loadScanners(t *testing.T) {
	began := time.Now()
	must(t, m.LoadTools(t.Context(), "localhost/clamav:1", "clamd", "freshclam"))
	must(t, m.LoadTools(t.Context(), "localhost/syft:1", "syft"))
	t.Logf("loading the scanners took %s", since(began))
}

func script(name string) string { return "#!/bin/sh\n# " + name + "\n" }

func (m *sensed) startPods(t *testing.T) {
	m.name = m.namespace(t, uniqueName(t), nil)
	for _, node := range m.Nodes {
		pod := newPod(m.name, "on-"+node.Name, node)
		pod.Spec.Containers = []corev1.Container{container("app", "sh", "-ec", fmt.Sprintf(
			`cd /tmp; printf '%s' >%s; printf '%s' >%s; chmod +x *; exec probe serve %d`,
			script(knownScript), knownScript, script(laterScript), laterScript, probePort))}
		m.pods = append(m.pods, pod)
	}
	m.start(t, m.pods...)
}

// The agents have rolled out, although clamd has nothing to start with.
func (m *sensed) testNoSignatures(t *testing.T) {
	const reason = string(coverage.ScannerUnavailable)
	defer m.mirror.publish(t, time.Now().Add(-2*time.Hour), map[string]string{"Test.Known": knownScript})
	pod := m.pods[1]
	m.awaitKubectl(t, "sightline status", 1, reason)
	m.awaitKubectl(t, "sightline why "+m.name+"/"+pod.Name, 1, reason, string(coverage.Malware))
	m.prometheus.await(t, `sightline_workload_gap{workload_pod=%q, behavior=%q, reason=%q}`, pod.Name, coverage.Malware, reason)
	m.prometheus.await(t, `ALERTS{alertname="SightlineSensorDown", alertstate="firing", k8s_node_name=%q}`, m.busy.Name)
}

func (m *sensed) testFacts(t *testing.T) {
	for _, node := range m.Nodes {
		var facts *v1alpha1.HostFacts
		await(t, patience, "the facts of "+node.Name, func() error {
			facts = m.report(t, node).Facts
			return equal("whether they have the runtime", facts != nil && strings.HasPrefix(facts.Runtime, "containerd://"), true)
		})
		// A pod has its own value of the last.
		own := strings.Fields(m.shell(t, node, "uname -r; cat /sys/kernel/security/lsm; echo; sysctl -n kernel.kptr_restrict net.ipv4.ip_forward"))
		must(t, errors.Join(
			equal("the facts", fmt.Sprint([]string{
				facts.Kernel, strings.Join(facts.LSMs, ","), facts.Variables["kernel.kptr_restrict"], facts.Variables["net.ipv4.ip_forward"],
			}), fmt.Sprint(own)),
			equal("the cgroups", facts.Cgroups, "unified"), equal("what is unreadable", fmt.Sprint(facts.Unreadable), "map[]")))
	}
}

// Seen from the node, only the agent of its pod's containers has a token or a capability.
func (m *sensed) testIsolation(t *testing.T) {
	node := m.Nodes[0]
	statuses := m.agent(t, node).Status.ContainerStatuses
	must(t, equal("the number of containers", len(statuses), 4))
	for _, status := range statuses {
		got := m.shell(t, node, `
			pid=$(head -n 1 "$(find /sys/fs/cgroup -type d -name '*`+strings.TrimPrefix(status.ContainerID, "containerd://")+`*')/cgroup.procs")
			grep -q '^CapBnd:.0*$' /proc/$pid/status || echo capabilities
			[ ! -e /proc/$pid/root/var/run/secrets/kubernetes.io/serviceaccount/token ] || echo token`)
		must(t, equal("what "+status.Name+" has", got, map[string]string{"agent": "capabilities\ntoken"}[status.Name]))
	}
}

func (m *sensed) testOffSwitch(t *testing.T) {
	const offSwitch = "/var/lib/sightline/off"
	m.shell(t, m.busy, "touch "+offSwitch)
	defer m.shell(t, m.busy, "rm "+offSwitch)
	for _, behavior := range []coverage.Behavior{coverage.Integrity, coverage.Flow, coverage.SBOM, coverage.Malware} {
		m.prometheus.await(t, `node_behavior_reason:sightline_workload_gap:current{behavior=%q, reason=%q}`, behavior, coverage.SwitchedOff)
	}
}

func (m *sensed) testCovered(t *testing.T) {
	for _, pod := range m.pods {
		m.awaitKubectl(t, "sightline why "+m.name+"/"+pod.Name, 0, string(coverage.Flow), string(coverage.Malware), string(coverage.SBOM))
	}
	m.awaitKubectl(t, "sightline status", 0)
	m.awaitGap(t, gap{reason: coverage.ScannerUnavailable, namespace: m.name, closed: true})
	m.prometheus.await(t, `absent(ALERTS{alertname="SightlineSensorDown"})`)
	for _, source := range []coverage.Source{coverage.FileIntegrity, coverage.NetworkFlows, coverage.ImageScan, coverage.MalwareScan} {
		m.prometheus.await(t, `sightline_sensor_items_total{source=%q} > 0`, source)
	}
}
