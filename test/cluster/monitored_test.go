//go:build cluster

package cluster

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tools "github.com/sightline-runtime/sightline/internal/lab"
	lab "github.com/sightline-runtime/sightline/internal/lab/cluster"
)

// One Prometheus has the metrics by two routes. Each has its own cluster label, by which the rules keep
// them apart, so every fault tests both.
const (
	direct    = "direct"
	collected = "collected"
)

func routes() []string { return []string{direct, collected} }

// The waits are as short as an emulated node allows. A false page takes one that gets no CPU for 30 s,
// which is twice what fails the other tests: a source is down 15 s after its last canary, an export
// fails after 10 s, and a process is dead after freshness. The last three should never come: one
// would be a second page for a broken source, and two a page for a scale-down.
const monitoringValues = `
controller:
  nodeSelector: {kubernetes.io/hostname: node1}
collector:
  enabled: true
  image: {repository: localhost/otelcol, tag: "1"}
  nodeSelector: {kubernetes.io/hostname: node1}
telemetry:
  intervalSeconds: 5
  otlp:
    endpoint: https://` + backendAddress + `
    signals: [traces, logs]
    headersSecret: ` + backendSecret + `
    headers: {Authorization: token}
    caSecret: ` + backendSecret + `
    clientSecret: ` + backendSecret + `
podMonitor: {intervalSeconds: 5}
dashboards: {enabled: true}
alerts:
  interval: 2s
  freshness: 25s
  keepFiringFor: 0s
  sourceDown: {for: 20s}
  attachFailures: {for: 25s, window: 15s}
  exportFailing: {for: 25s, window: 15s}
  reportStale: {for: 10s}
  controllerAbsent: {for: 20s}
  pipelineSilent: {for: 15s}
  gapOpen: {for: 30s}
  agentMissing: {for: 20s}
  agentDown: {for: 30s}
`

// monitored is a release with the Collector, watched by Prometheus and Alertmanager.
type monitored struct {
	*site
	// idle has the controller and the Collector, and never a pod that a policy selects. Faults are
	// done to busy, which has pod.
	idle, busy lab.Node
	pod        *corev1.Pod
	// name is that of pod's namespace, and of the policy that is enforced there.
	name   string
	values string

	prometheus prometheus
	pager      *pager
	backend    *backend
	reported   *reportedGaps

	// began is when pod was first covered, and died is when an agent stopped working.
	began, died time.Time
}

func testMonitoring(t *testing.T, s *site) {
	m := &monitored{site: s, idle: s.Nodes[0], busy: s.Nodes[1], values: filepath.Join(t.TempDir(), "values.yaml")}
	must(t, os.WriteFile(m.values, []byte(monitoringValues), 0o644))
	m.loadCollector(t)
	m.backend = s.startBackend(t)
	s.install(t, "--values", m.values)
	stop, err := s.Expose(t.Context(), home, "sightline-collector")
	must(t, err)
	t.Cleanup(func() { must(t, stop()) })
	m.reported = s.watchReports(t)
	m.favourPods(t)

	m.name = s.enforce(t, denyAll)
	m.pod = newPod(m.name, "app", m.busy)
	s.start(t, m.pod)
	m.awaitHealthy(t)
	m.began = time.Now()
	await(t, patience, "all to reach the Collector", func() error { return m.exporting(t, 1) })
	m.prometheus = m.startPrometheus(t, map[string]string{direct: "pods", collected: "auto"})
	// To a new Prometheus the pipeline is silent, for longer than these rules wait.
	m.prometheus.await(t, "count(cluster_instance:sightline_leader:last_pass) == 2 unless on () ALERTS")
	m.pager = s.startPager(t)

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"at-rest", m.testAtRest},
		{"frozen-agent", m.testFrozenAgent},
		{"broken-source", m.testBrokenSource},
		{"failed-attach", m.testFailedAttach},
		{"dead-agent-lowers-the-ratio", m.testRatio},
		{"stalled-collector", m.testStalledCollector},
		{"stopped-collector", m.testStoppedCollector},
		{"same-series", m.testSameSeries},
		{"stopped-controller", m.testStoppedController},
		{"learning", m.testLearning},
		{"queries", func(t *testing.T) { m.testQueries(t, false) }},
		{"scale-down", m.testScaleDown},
	} {
		t.Run(step.name, func(t *testing.T) {
			s.watch(t)
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("the alerts were:\n%s", m.prometheus.history(t, m.began))
				}
			})
			step.run(t)
		})
	}
}

func (m *monitored) loadCollector(t *testing.T) {
	program, err := tools.Tool("otelcol")
	must(t, err)
	image, err := lab.ProgramImage(t.Context(), "localhost/otelcol:1", program)
	must(t, err)
	must(t, m.idle.LoadImage(t.Context(), image))
}

// favourPods makes the kubelet and containerd the first to go short when the machine is busy. They
// have more than twice the weight of all the pods, and the tests can wait for them.
func (m *monitored) favourPods(t *testing.T) {
	for _, node := range m.Nodes {
		const weight = "/sys/fs/cgroup/system.slice/cpu.weight"
		usual := m.shell(t, node, "cat "+weight+"; echo 15 >"+weight)
		t.Cleanup(func() { m.shell(t, node, "echo "+usual+" >"+weight) })
	}
}

func (m *monitored) awaitHealthy(t *testing.T) {
	t.Helper()
	m.awaitStatus(t, m.name, is("Ready=True"), nodes("2/2"), pods("1/1"))
}

// render returns one of the chart's templates, with more settings.
func (m *monitored) render(t *testing.T, template string, settings ...string) []byte {
	return []byte(m.succeed(t, "", "helm", "template", release, m.chart, "--namespace", home, "--values", m.values,
		"--show-only", "templates/"+template, "--set", strings.Join(settings, ",")))
}

// components returns the release's pods of these kinds, but for those that are ending.
func (s *site) components(t *testing.T, names ...string) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	must(t, s.api.List(t.Context(), &list, client.InNamespace(home)))
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !slices.Contains(names, pod.Labels["app.kubernetes.io/component"])
	})
}

// exporting checks what each process says, by scrape, of its export of metrics.
func (m *monitored) exporting(t *testing.T, want float64) error {
	senders := m.components(t, "agent", "controller")
	for _, pod := range senders {
		samples, err := m.endpoint(&pod, metricsPort).series(t, "sightline_sink_available", metricsSink)
		if err != nil {
			return err
		}
		for name, value := range samples {
			if err := equal(name, value, want); err != nil {
				return err
			}
		}
	}
	return equal("the number of processes", len(senders), 3)
}

const metricsSink = `sink="telemetry-metrics"`

// scaleToZero returns a function that brings the Deployment back, as the end of the test does too.
func (s *site) scaleToZero(t *testing.T, component string) (restore func()) {
	scale := func(replicas string) {
		s.kubectl(t, "scale", "--namespace", home, "deployment/sightline-"+component, "--replicas", replicas)
	}
	restore = func() { scale("1") }
	t.Cleanup(restore)
	s.watch(t)
	scale("0")
	return restore
}
