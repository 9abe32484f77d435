package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
)

const (
	tick            = 30 * time.Second // between scrapes, and between evaluations
	collectorMemory = 5 * time.Minute  // for how long a collector serves a series that no longer comes
	coverageLag     = time.Minute
	pods            = 10
)

// moment is the condition of a cluster of two nodes at one scrape. The zero value is healthy.
type moment struct {
	at    time.Duration
	nodes [2]nodeCondition

	leader      int  // counts the changes of leader
	noLeader    bool // no controller runs
	noPass      bool // it runs, but its passes fail
	noTelemetry bool // the scrapes fail, or the collector is down
	unready     bool // the policy is not Ready, though nothing is lost
	lost        float64
}

type nodeCondition struct {
	agent       int  // counts its restarts
	noAgent     bool // it is not running, or is frozen
	noTelemetry bool
	clock       time.Duration // how far off it is
	silent      coverage.Reason
	left        bool

	sourceDown, retrying, attachFailing, dropping, mapFull, sinkDown bool
	// A sensor is on if either is set. One that is down has a gap for a reason that policies can have too.
	sensorUp, sensorDown bool
	gap                  coverage.Reason
}

// during reports whether the moment is within these minutes.
func (m *moment) during(from, until float64) bool {
	return m.at.Minutes() >= from && m.at.Minutes() < until
}

func (m *moment) after(minute float64) bool { return m.at.Minutes() >= minute }

// uncovered is the share of the expected time that is being lost.
func (m *moment) uncovered() float64 {
	lost := m.lost
	for _, n := range m.nodes {
		if !n.left && (n.noAgent || n.sourceDown || n.silent != "" || n.gap != "") {
			lost += 1 / float64(len(m.nodes))
		}
	}
	if m.noLeader || m.noPass {
		return 1
	}
	return min(lost, 1)
}

// sample names a series of one process. Its labels are in PromQL's form.
type sample struct{ process, name, labels string }

// fleet turns moments into what the processes of one cluster export.
type fleet struct {
	past       []moment
	totals     map[sample]float64
	lastReport [2]float64
	leader     string
	elected    time.Duration
	counted    int // how many past moments are in the coverage counters
	exported   map[sample]float64
}

func (f *fleet) step(m moment) map[sample]float64 {
	f.past, f.exported = append(f.past, m), map[sample]float64{}
	now := 1.8e9 + m.at.Seconds()
	for i, n := range m.nodes {
		if n.noAgent {
			continue
		}
		if n.silent == "" {
			f.lastReport[i] = now
		}
		if !n.noTelemetry {
			f.agent(fmt.Sprintf("agent%d-%d", i, n.agent), nodeLabel(i), n, now+n.clock.Seconds())
		}
	}
	if !m.noLeader {
		f.controller("controller-"+strconv.Itoa(m.leader), m, now)
	}
	return f.exported
}

func nodeLabel(i int) string { return fmt.Sprintf(`k8s_node_name="node%d"`, i) }

func (f *fleet) set(process, name string, value float64, labels ...string) {
	f.exported[sample{process, "sightline_" + name, strings.Join(labels, ",")}] = value
}

func (f *fleet) add(process, name string, delta float64, labels ...string) {
	s := sample{process, "sightline_" + name, strings.Join(labels, ",")}
	f.totals[s] += delta
	f.exported[s] = f.totals[s]
}

func one(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (f *fleet) agent(id, node string, n nodeCondition, now float64) {
	const component, source, sink = `sightline_component="agent"`, `source="egress-observe"`, `sink="stdout"`
	f.set(id, "heartbeat_timestamp_seconds", now, node, component)
	f.set(id, "source_available", one(!n.sourceDown), node, source)
	f.add(id, "source_retries_total", 3*one(n.sourceDown || n.retrying), node, source)
	f.add(id, "attach_failures_total", 3*one(n.attachFailing), node, `behavior="network"`, `reason="AttachFailed"`)
	f.add(id, "events_dropped_total", 100*one(n.dropping), node, source, `reason="RingFull"`)
	f.set(id, "map_entries", 10+85*one(n.mapFull), node, `map="subjects"`)
	f.set(id, "map_capacity", 100, node, `map="subjects"`)
	f.set(id, "sink_available", one(!n.sinkDown), node, component, sink)
	f.add(id, "sink_dropped_total", one(n.sinkDown), node, component, sink)
	for _, r := range []coverage.Reason{coverage.AttachFailed, coverage.InitFailed, coverage.DiscoveryLost} {
		f.set(id, "gaps_open", one(n.gap == r)+one(n.sensorDown && r == coverage.InitFailed), node, `reason="`+string(r)+`"`)
	}
	if n.sensorUp || n.sensorDown {
		f.set(id, "source_available", one(!n.sensorDown), node, `source="network-flows"`)
	}
	if n.sensorDown {
		f.set(id, "workload_gap", 1, node, `behavior="flow"`, `reason="InitFailed"`)
	}
}

func (f *fleet) controller(id string, m moment, now float64) {
	f.set(id, "heartbeat_timestamp_seconds", now, `sightline_component="controller"`)
	if m.noPass {
		return
	}
	f.set(id, "controller_last_pass_timestamp_seconds", now)
	f.set(id, "policy_ready", one(!m.unready && m.uncovered() == 0), `policy="payments"`)
	for i, n := range m.nodes {
		f.set(id, "node_expected", one(!n.left), nodeLabel(i))
		f.set(id, "node_last_report_timestamp_seconds", f.lastReport[i]*one(!n.left), nodeLabel(i))
		for _, r := range []coverage.Reason{coverage.AgentMissing, coverage.AgentDown, coverage.ReportStale} {
			f.set(id, "node_silent", one(n.silent == r && !n.left), nodeLabel(i), `reason="`+string(r)+`"`)
		}
	}
	const labels = `workload_namespace="shop",behavior="network"`
	if id != f.leader {
		f.leader, f.elected = id, m.at
	}
	// Once it has led for as long as the lag, a leader counts in one step all that no other has.
	var expected, covered float64
	for ; m.at >= f.elected+coverageLag && f.past[f.counted].at < m.at-coverageLag; f.counted++ {
		expected += pods * tick.Seconds()
		covered += pods * tick.Seconds() * (1 - f.past[f.counted].uncovered())
	}
	f.add(id, "coverage_expected_seconds_total", expected, labels)
	f.add(id, "coverage_covered_seconds_total", covered, labels)
}

// route is a way for exports to reach Prometheus.
type route struct {
	cluster, job string
	memory       time.Duration
}

// inputSeries is promtool's form of a series.
type inputSeries struct {
	Series string `yaml:"series"`
	Values string `yaml:"values"`
}

// scrape plays a story and returns what Prometheus stores of it.
func (r route) scrape(story func(*moment), length time.Duration) []inputSeries {
	type held struct {
		value float64
		at    time.Duration
	}
	f := fleet{totals: map[sample]float64{}}
	served, values := map[sample]held{}, map[sample][]string{}
	for i := range int(length/tick) + 1 {
		m := moment{at: time.Duration(i) * tick}
		story(&m)
		for s, value := range f.step(m) {
			served[s] = held{value, m.at}
			if values[s] == nil {
				values[s] = slices.Repeat([]string{"_"}, i)
			}
		}
		maps.DeleteFunc(served, func(_ sample, h held) bool { return m.noTelemetry || m.at-h.at > r.memory })
		for s := range values {
			value := "stale"
			if h, ok := served[s]; ok {
				value = strconv.FormatFloat(h.value, 'f', -1, 64)
			}
			values[s] = append(values[s], value)
		}
	}
	var all []inputSeries
	for s, v := range values {
		all = append(all, inputSeries{
			fmt.Sprintf("%s{cluster=%q,job=%q,instance=%q,%s}", s.name, r.cluster, r.job, s.process, s.labels),
			strings.Join(v, " "),
		})
	}
	return all
}
