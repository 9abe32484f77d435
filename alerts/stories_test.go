package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sightline-runtime/sightline/coverage"
)

// story is something that happens to a cluster, and every alert that it may raise. Each must fire
// once and have resolved by the end. Inhibition plays no part: these are Prometheus's alerts.
type story struct {
	name    string
	minutes int
	play    func(m *moment, n *nodeCondition) // n is node0
	want    []string                          // NAME, or NAME/NODE
}

func faultStories() []story {
	return []story{{
		"a dead source, with every symptom, then the burn that it leaves", 55,
		func(m *moment, n *nodeCondition) {
			if m.during(3, 18) {
				n.sourceDown, n.attachFailing, n.gap = true, true, coverage.InitFailed
			}
			n.dropping = m.during(2.5, 3.5) || m.during(18, 19)
		}, []string{sourceDown + "/node0"},
	}, {
		"a dead source on a node whose clock is an hour behind", 12,
		func(m *moment, n *nodeCondition) { n.clock, n.sourceDown = -time.Hour, m.during(3, 7) },
		[]string{sourceDown + "/node0"},
	}, {
		"a dead source, a missed scrape, a restart of its agent and a change of leader", 25,
		func(m *moment, n *nodeCondition) {
			n.sourceDown, m.noTelemetry = m.during(3, 18), m.during(4, 4.5) || m.during(8, 8.5)
			restart(m, n, 10)
			changeLeader(m, 14)
		}, []string{sourceDown + "/node0"},
	}, {
		"a restart mends a source, and a collector remembers the old agent", 12,
		func(m *moment, n *nodeCondition) {
			n.sourceDown = m.during(3, 4.5)
			restart(m, n, 4.5)
		}, nil,
	}, {
		"a source that fails and recovers between scrapes", 30,
		func(m *moment, n *nodeCondition) { n.retrying = m.during(3, 11) && m.at%(2*time.Minute) == 0 },
		[]string{sourceFlapping + "/node0"},
	}, {
		"one short outage of a source, with many retries", 12,
		func(m *moment, n *nodeCondition) { n.sourceDown, n.retrying = m.during(3, 4.5), m.during(3, 5) }, nil,
	}, {
		"a pod that cannot be attached", 28,
		func(m *moment, n *nodeCondition) {
			if m.during(3, 18) {
				n.attachFailing, n.gap = true, coverage.AttachFailed
			}
		}, []string{attachFailures + "/node0"},
	}, {
		"a frozen agent, which drops events meanwhile", 28,
		func(m *moment, n *nodeCondition) {
			n.noAgent, n.dropping = m.during(3, 18), m.during(18, 18.5)
			n.silent = only(m.during(4, 18), coverage.ReportStale)
		}, []string{reportStale + "/node0"},
	}, {
		"a silent agent outlasts a change of leader", 20,
		func(m *moment, n *nodeCondition) {
			n.noAgent = m.during(3, 15)
			// A new leader waits for each Lease before it judges.
			n.silent = only(m.during(4, 9) || m.during(10.5, 15), coverage.ReportStale)
			changeLeader(m, 9)
		}, []string{reportStale + "/node0"},
	}, {
		"an agent whose last words are that its sources are down", 15,
		func(m *moment, n *nodeCondition) {
			n.sourceDown, n.noAgent = m.during(3, 4.5), m.during(4.5, 10)
			n.silent = only(n.noAgent, coverage.AgentDown)
		}, []string{agentDown + "/node0"},
	}, {
		"an agent that is evicted whenever it starts", 26,
		func(m *moment, n *nodeCondition) {
			n.noAgent = m.during(3, 20)
			n.silent = only(n.noAgent, []coverage.Reason{coverage.AgentDown, coverage.AgentMissing}[m.at/time.Minute%2])
		}, []string{agentDown + "/node0"},
	}, {
		"an agent that is cut off from the API server", 20,
		func(m *moment, n *nodeCondition) {
			n.gap, n.silent = only(m.during(3, 14), coverage.DiscoveryLost), only(m.during(4, 14), coverage.ReportStale)
		}, []string{reportStale + "/node0"},
	}, {
		"an agent that can report, but not watch", 20,
		func(m *moment, n *nodeCondition) { n.gap = only(m.during(3, 14), coverage.DiscoveryLost) },
		[]string{gapOpen + "/node0"},
	}, {
		"every node lacks its agent", 20,
		func(m *moment, _ *nodeCondition) {
			for i := range m.nodes {
				m.nodes[i].noAgent, m.nodes[i].silent = m.during(3, 14), only(m.during(3, 14), coverage.AgentMissing)
			}
		}, []string{agentMissing + "/node0", agentMissing + "/node1"},
	}, {
		"the controller stops for less time than a collector remembers it", 18,
		func(m *moment, _ *nodeCondition) { m.noLeader, m.leader = m.during(3, 7.5), int(one(m.after(7.5))) },
		[]string{controllerAbsent},
	}, {
		"the controller is away for long, and its successor charges that to the budget", 60,
		func(m *moment, _ *nodeCondition) { m.noLeader, m.leader = m.during(3, 20), int(one(m.after(20))) },
		[]string{controllerAbsent},
	}, {
		"the API server is away", 25,
		func(m *moment, _ *nodeCondition) {
			m.noPass = m.during(3, 13)
			for i := range m.nodes {
				m.nodes[i].gap = only(m.during(3, 13.5), coverage.DiscoveryLost)
			}
		}, []string{controllerAbsent},
	}, {
		"the pipeline stops, and the agents are back before the controller", 25,
		func(m *moment, n *nodeCondition) {
			m.noTelemetry, n.sinkDown, m.noLeader = m.during(3, 13), m.during(3, 13.5), m.during(13, 14)
		}, []string{pipelineSilent},
	}, {
		"one agent's telemetry does not arrive", 22,
		func(m *moment, n *nodeCondition) { n.noTelemetry = m.during(3, 17) },
		[]string{nodeTelemetrySilent + "/node0"},
	}, {
		"separate troubles are separate alerts", 25,
		func(m *moment, n *nodeCondition) {
			n.sourceDown, n.mapFull, n.sinkDown = m.during(3, 7), m.during(3, 15), m.during(3, 10)
			m.nodes[1].dropping = m.during(3, 4)
		}, []string{sourceDown + "/node0", mapNearlyFull + "/node0", exportFailing + "/node0", eventsDropped + "/node1"},
	}, {
		"a dead sensor neither pages nor hides a pod that cannot be attached", 28,
		func(m *moment, n *nodeCondition) {
			n.sensorUp, n.sensorDown = true, m.during(2, 22)
			n.attachFailing, n.gap = m.during(5, 12), only(m.during(5, 12), coverage.AttachFailed)
		}, []string{sensorDown + "/node0", attachFailures + "/node0"},
	}, {
		"loss with no named cause, across a change of leader", 35,
		func(m *moment, _ *nodeCondition) {
			m.lost = 0.5 * one(m.during(3, 17))
			changeLeader(m, 8)
		}, []string{budgetBurn},
	}, {
		"a policy that does not compile", 25,
		func(m *moment, _ *nodeCondition) { m.unready = m.during(3, 20) }, []string{policyNotReady},
	}}
}

func quietStories() []story {
	return []story{{
		"an idle cluster", 20, func(*moment, *nodeCondition) {}, nil,
	}, {
		"a scale-down, in which the machine goes two minutes before its Node", 20,
		func(m *moment, n *nodeCondition) {
			n.sourceDown, n.noAgent, n.left = m.during(3, 3.5), m.after(3.5), m.after(5.5)
			n.silent = only(n.noAgent, coverage.AgentDown)
		}, nil,
	}, {
		"a rolling upgrade", 25,
		func(m *moment, _ *nodeCondition) {
			restart(m, &m.nodes[0], 3)
			restart(m, &m.nodes[1], 5)
			changeLeader(m, 3)
		}, nil,
	}, {
		"a controller is away for a little less than would page", 20,
		func(m *moment, _ *nodeCondition) { m.noLeader, m.leader = m.during(3, 5.5), int(one(m.after(5.5))) }, nil,
	}, {
		"a collector remembers the old leader's verdict", 15,
		func(m *moment, n *nodeCondition) {
			n.silent = only(m.during(3, 4), coverage.ReportStale)
			changeLeader(m, 4)
		}, nil,
	}, {
		"Prometheus starts before it has found its targets, during a bad minute", 15,
		func(m *moment, _ *nodeCondition) {
			m.noTelemetry, m.lost = m.during(0, 1.5), one(m.during(0, 2.5))
		}, nil,
	}}
}

func only(condition bool, r coverage.Reason) coverage.Reason {
	if condition {
		return r
	}
	return ""
}

// restart takes a minute and a half, in the last third of which the new agent's source is not up yet.
func restart(m *moment, n *nodeCondition, minute float64) {
	if m.during(minute, minute+1) {
		n.noAgent, n.silent = true, coverage.AgentDown
	}
	n.sourceDown = n.sourceDown || m.during(minute+1, minute+1.5)
	n.agent += int(one(m.after(minute)))
}

func changeLeader(m *moment, minute float64) {
	m.noLeader = m.noLeader || m.during(minute, minute+0.5)
	m.leader += int(one(m.after(minute)))
}

// routes carry one story into one Prometheus three times. The first cluster has no label.
func routes() []route {
	return []route{
		{"", "pods", 0},
		{"collector", "collector", collectorMemory},
		{"both", "pods", 0},
		{"both", "collector", collectorMemory},
	}
}

func clusters() []string { return []string{"", "collector", "both"} }

func TestStories(t *testing.T) {
	for _, s := range append(faultStories(), quietStories()...) {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			length := time.Duration(s.minutes) * time.Minute
			var want []expectedSample
			for _, cluster := range clusters() {
				for _, w := range s.want {
					name, node, _ := strings.Cut(w, "/")
					want = append(want, expectedSample{labelSet("alertname", name, "cluster", cluster, "k8s_node_name", node), 1})
				}
			}
			// A healthy neighbour must neither hide a trouble nor share it.
			series := route{"calm", "pods", 0}.scrape(func(*moment) {}, length)
			for _, r := range routes() {
				series = append(series, r.scrape(func(m *moment) { s.play(m, &m.nodes[0]) }, length)...)
			}
			const fires = `ALERTS{alertstate="firing"}`
			expect(t, series, length, map[string][]expectedSample{
				"count by (cluster, alertname, k8s_node_name) (max_over_time(" + fires + "[1h]))": want,
				fires: nil,
				"changes((ALERTS_FOR_STATE and ignoring (alertstate) " + fires + ")[1h:30s]) > 0": nil,
			})
		})
	}
}

func TestOverlapsAreCountedOnce(t *testing.T) {
	t.Parallel()
	const length = 8 * time.Minute // the collector still serves the old leader and the old agent
	var series []inputSeries
	for _, r := range routes() {
		series = append(series, r.scrape(func(m *moment) {
			m.lost = 0.25
			restart(m, &m.nodes[0], 3.5)
			changeLeader(m, 4)
		}, length)...)
	}
	each := func(value float64) (samples []expectedSample) {
		for _, cluster := range clusters() {
			samples = append(samples, expectedSample{labelSet("cluster", cluster), value})
		}
		return samples
	}
	expect(t, series, length, map[string][]expectedSample{
		"round(cluster:sightline_coverage_expected:rate, 0.5)": each(pods),
		// Seven minutes of each pod, less half of a rate's window.
		"abs(sum_over_time(cluster:sightline_coverage_expected:rate[1h]) * 30 - 3750) < bool 400": each(1),
		"round(cluster:sightline_coverage_lost:rate, 0.5)":                                        each(2.5),
		"count by (cluster) (node_instance:sightline_agent:heartbeat)":                            each(2),
		"count by (cluster) (cluster_instance:sightline_leader:last_pass)":                        each(1),
	})
}

type expectedSample struct {
	Labels string  `yaml:"labels"`
	Value  float64 `yaml:"value"`
}

// labelSet leaves out the pairs whose value is empty.
func labelSet(pairs ...string) string {
	var labels []string
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			labels = append(labels, fmt.Sprintf("%s=%q", pair[0], pair[1]))
		}
	}
	return "{" + strings.Join(labels, ",") + "}"
}

// expect has promtool evaluate the committed rules over the series, and the queries at the end.
func expect(t *testing.T, series []inputSeries, end time.Duration, queries map[string][]expectedSample) {
	t.Helper()
	type queryTest struct {
		Expr    string           `yaml:"expr"`
		At      string           `yaml:"eval_time"`
		Samples []expectedSample `yaml:"exp_samples"`
	}
	var tests []queryTest
	for expr, samples := range queries {
		tests = append(tests, queryTest{expr, end.String(), samples})
	}
	rules, err := filepath.Abs("rules.yaml")
	if err != nil {
		t.Fatal(err)
	}
	content, err := yaml.Marshal(map[string]any{
		"rule_files": []string{rules}, "evaluation_interval": tick.String(),
		"tests": []map[string]any{{"interval": tick.String(), "input_series": series, "promql_expr_test": tests}},
	})
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "story.yaml")
	if err := os.WriteFile(file, content, 0o644); err != nil {
		t.Fatal(err)
	}
	run(t, "promtool", "test", "rules", file)
}
