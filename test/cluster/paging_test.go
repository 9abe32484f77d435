//go:build cluster

package cluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
)

// page is the alert that is due on each route.
type page map[string]string

func everywhere(alert string) page { return page{direct: alert, collected: alert} }

// episode is a fault, and the page that it must raise and nothing else.
type episode struct {
	page page
	// node is the one that the alerts name, if they should name just one.
	node string
	// inflict does the harm, and returns what undoes it.
	inflict func() (mend func())
	// meanwhile runs once the page has come.
	meanwhile func()
}

func (m *monitored) play(t *testing.T, e episode) {
	began := time.Now()
	mend := e.inflict()
	m.awaitPages(t, began, e.page, "firing")
	if e.meanwhile != nil {
		e.meanwhile()
	}
	began = time.Now()
	mend()
	m.awaitPages(t, began, e.page, "resolved")
	m.awaitHealthy(t)
	// An alert that was inhibited could still page, now that its cause has gone.
	m.prometheus.await(t, `absent(ALERTS{alertstate="firing"})`)
	m.judge(t, e)
}

// awaitPages waits until the last word on each route's alert is this.
func (m *monitored) awaitPages(t *testing.T, began time.Time, want page, status string) {
	t.Helper()
	waiting := maps.Clone(want)
	await(t, patience, "pages that are "+status, func() error {
		last := map[string]string{}
		for _, n := range m.pager.all()[m.pager.judged:] {
			if labels := n.Alerts[0].Labels; want[labels["cluster"]] == labels["alertname"] {
				last[labels["cluster"]] = n.Status
			}
		}
		for route, alert := range waiting {
			if last[route] == status {
				t.Logf("%s: %s was %s after %s", route, alert, status, since(began))
				delete(waiting, route)
			}
		}
		return equal(fmt.Sprintf("the number of those missing, %v,", waiting), len(waiting), 0)
	})
}

// judge fails the test unless each route has had one page, and the one that is due. A page may gain
// alerts while it is open.
func (m *monitored) judge(t *testing.T, e episode) {
	t.Helper()
	fresh := m.pager.all()[m.pager.judged:]
	m.pager.judged += len(fresh)
	opened, open := map[string]int{}, map[string]bool{}
	for _, n := range fresh {
		if n.Status == "firing" && !open[n.GroupKey] {
			opened[n.Alerts[0].Labels["cluster"]]++
		}
		open[n.GroupKey] = n.Status == "firing"
		for _, alert := range n.Alerts {
			if alert.Labels["alertname"] != e.page[alert.Labels["cluster"]] || e.node != "" && alert.Labels["k8s_node_name"] != e.node {
				t.Errorf("the webhook got %s %v, want only %v %s", alert.Status, alert.Labels, e.page, e.node)
			}
			for _, name := range []string{"summary", "description", "runbook_url"} {
				if text := alert.Annotations[name]; text == "" || strings.Contains(text, "<no value>") || strings.Contains(text, "<error") {
					t.Errorf("the %s of %s is %q", name, alert.Labels["alertname"], text)
				}
			}
		}
	}
	for route := range e.page {
		if opened[route] != 1 {
			t.Errorf("%s had %d pages, want 1: %+v", route, opened[route], fresh)
		}
	}
}

// testAtRest gives the coverage counters some covered time. The idle node stays idle through all the
// other tests, and none of them allows a page about it.
func (m *monitored) testAtRest(t *testing.T) {
	must(t, m.probe(m.pod).finds(t, refused, openShadow, execTrue, connectSelf))
	for _, route := range routes() {
		m.prometheus.await(t, `count(sightline_node_state{cluster=%q} == 3) == 2`, route)
	}
	time.Sleep(45*time.Second - time.Since(m.began))
	m.judge(t, episode{})
}

func (m *monitored) testFrozenAgent(t *testing.T) {
	m.died = time.Now()
	m.play(t, episode{page: everywhere("SightlineReportStale"), node: m.busy.Name, inflict: func() func() {
		pid := m.agentPID(t, m.busy)
		thaw := func() { m.shell(t, m.busy, "kill -CONT "+pid) }
		t.Cleanup(thaw)
		m.shell(t, m.busy, "kill -STOP "+pid)
		return thaw
	}})
	m.awaitSpans(t, coverage.ReportStale, m.died)
}

func (m *monitored) testBrokenSource(t *testing.T) {
	began := time.Now()
	m.play(t, episode{page: everywhere("SightlineSourceDown"), node: m.busy.Name, inflict: func() func() {
		const offSwitch = "/var/lib/sightline/off"
		mend := func() { m.shell(t, m.busy, "rm -f "+offSwitch) }
		t.Cleanup(mend)
		m.shell(t, m.busy, "touch "+offSwitch)
		return mend
	}})
	m.awaitSpans(t, coverage.SwitchedOff, began)
	m.awaitExemplars(t, "sightline_source_failures_total")
}

// Another tool holds a hook of the container's cgroup when a policy comes to need it.
func (m *monitored) testFailedAttach(t *testing.T) {
	name := m.namespace(t, uniqueName(t), nil)
	pod := newPod(name, "blocked", m.busy)
	m.start(t, pod)
	cgroup, began := m.cgroup(t, pod), time.Now()
	m.play(t, episode{
		page: everywhere("SightlineAttachFailures"), node: m.busy.Name,
		inflict: func() func() {
			m.shell(t, m.busy, "probe occupy "+cgroup)
			m.policy(t, name, enforcing(name, denyConnect))
			return func() { m.shell(t, m.busy, "probe vacate "+cgroup) }
		},
		meanwhile: func() {
			for _, route := range routes() {
				m.prometheus.await(t, `sightline_workload_gap{cluster=%q, k8s_node_name=%q, workload_namespace=%q, workload_pod="blocked"}`, route, m.busy.Name, name)
			}
			m.awaitSameSeries(t, `__name__="sightline_workload_gap", workload_pod="blocked", reason="AttachFailed"`)
		},
	})
	m.awaitSpans(t, coverage.AttachFailed, began)
	m.awaitExemplars(t, "sightline_attach_failures_total")
}

// Where the pods are scraped, they tell of their loss. Behind the Collector there is only silence.
func withoutCollector() page {
	return page{direct: "SightlineExportFailing", collected: "SightlinePipelineSilent"}
}

func (m *monitored) testStoppedCollector(t *testing.T) {
	m.play(t, episode{page: withoutCollector(), inflict: func() func() { return m.scaleToZero(t, "collector") }})
}

// A frozen Collector accepts connections and never answers.
func (m *monitored) testStalledCollector(t *testing.T) {
	began := time.Now()
	m.play(t, episode{
		page: withoutCollector(),
		inflict: func() func() {
			thaw := func() { m.shell(t, m.idle, "kill -CONT $(pidof otelcol)") }
			t.Cleanup(thaw)
			m.shell(t, m.idle, "kill -STOP $(pidof otelcol)")
			await(t, patience, "the exports to fail", func() error { return m.exporting(t, 0) })
			m.wantNothingSlowed(t)
			return thaw
		},
		meanwhile: func() {
			m.prometheus.await(t, `count(increase(sightline_sink_dropped_total{cluster=%q, %s}[%ds]) > 0) == 3`, direct, metricsSink, seconds(began))
			m.wantNoGapSince(t, began)
		},
	})
}

// wantNothingSlowed holds the agent and the controller to the times that they promise.
func (m *monitored) wantNothingSlowed(t *testing.T) {
	name := m.policy(t, uniqueName(t), monitoring(m.name, watchAccounts))
	promptly(t, time.Now(), faultShows, "applying a policy", m.says(t, name, is("Ready=True"), nodes("2/2"), pods("1/1")))
	must(t, m.probe(m.pod).finds(t, allowed, "open:/etc/passwd"))
	began := time.Now()
	promptly(t, began, faultShows, "reporting a finding", func() error {
		return equal("whether there is one", len(m.findings(t, m.busy, name)) > 0, true)
	})
	m.restart(t, m.pod)
	must(t, m.probe(m.pod).armedFromTheStart(t))
}

func (m *monitored) wantNoGapSince(t *testing.T, began time.Time) {
	for _, gap := range m.reported.all() {
		// A new policy always takes a moment to reach a container that runs.
		if gap.Start.After(began) && !strings.Contains(gap.Message, "came to select it") {
			t.Errorf("coverage was lost: %+v", gap)
		}
	}
	window := seconds(began)
	must(t, errors.Join(
		m.prometheus.has(t, `min(min_over_time(sightline_source_available{cluster=%q}[%ds])) == 1`, direct, window)(),
		// A scrape that waited for an export would time out as often as not.
		m.prometheus.has(t, `min(avg_over_time(up{cluster=%q}[%ds])) > 0.75`, direct, window)()))
}

func seconds(since time.Time) int { return int(time.Since(since).Seconds()) }

func (m *monitored) testStoppedController(t *testing.T) {
	m.play(t, episode{page: everywhere("SightlineControllerAbsent"), inflict: func() func() { return m.scaleToZero(t, "controller") }})
}

// A rule that waits for its baseline shows in the metrics, and pages nobody.
func (m *monitored) testLearning(t *testing.T) {
	rule := &v1alpha1.DetectionRule{ObjectMeta: metav1.ObjectMeta{Name: m.name}, Spec: v1alpha1.DetectionRuleSpec{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: m.name}},
		Event:             coverage.Exec, Baseline: v1alpha1.BaselineRequired, Condition: "!baseline.ran(event.exec.filename)",
	}}
	must(t, m.api.Create(t.Context(), rule))
	defer func() {
		must(t, m.api.Delete(t.Context(), rule))
		m.prometheus.await(t, `count(sightline_node_state == 3) == 4`)
		m.judge(t, episode{})
	}()
	for _, route := range routes() {
		m.prometheus.await(t, `rule:sightline_rule_state:current{cluster=%q, rule=%q} == 2`, route, rule.Name)
		m.prometheus.await(t, `sightline_baselines{cluster=%q, scope="Container", state="Learning"} > 0`, route)
		m.prometheus.await(t, `ALERTS{cluster=%q, alertname="SightlineLearningStuck", alertstate="pending", workload_pod=%q}`, route, m.pod.Name)
	}
}

// As an autoscaler does it: the pods go, then the machine, then its Node. The Collector goes on serving
// what that agent sent last.
func (m *monitored) testScaleDown(t *testing.T) {
	must(t, m.api.Delete(t.Context(), m.pod))
	m.awaitStatus(t, m.name, is("PodsMatched=False"))
	agent := m.agent(t, m.busy)
	defer func() {
		m.shell(t, m.busy, "kill -KILL $(pidof kubelet) $("+findAgent+")") // the next kubelet registers the node again
		await(t, patience, "the node's return", func() error {
			found := m.agentPods(t, m.busy)
			return equal("a new agent is ready", slices.ContainsFunc(found, func(pod corev1.Pod) bool { return pod.UID != agent.UID && ready(&pod) }), true)
		})
	}()
	m.shell(t, m.busy, "kill -STOP $(pidof kubelet) $("+findAgent+")")
	gone := time.Now()
	m.kubectl(t, "delete", "node", m.busy.Name)
	m.kubectl(t, "delete", "pod", "--namespace", home, agent.Name, "--force", "--ignore-not-found")

	// Long enough for its report to go stale, and for that to page.
	time.Sleep(heartbeat.StaleAfter + 25*time.Second - time.Since(gone))
	m.judge(t, episode{})
	m.prometheus.await(t, `sightline_source_available{cluster=%q, k8s_node_name=%q}`, collected, m.busy.Name)
	// None is on its way either.
	if pending := m.prometheus.query(t, time.Now(), `ALERTS{k8s_node_name=%q}`, m.busy.Name); len(pending) > 0 {
		t.Errorf("the node that has left has the alerts %v", pending)
	}
	for _, route := range routes() {
		m.prometheus.await(t, `sum(node:sightline_node_expected:current{cluster=%q}) == 1`, route)
	}
}
