package main

import (
	"fmt"
	"strings"

	"github.com/sightline-runtime/sightline/coverage"
)

func nodeBoard() board {
	here := node().filter()
	sources := series("node_source:sightline_source_available:current", here)
	return board{
		uid: nodeUID, title: "Node", variables: []variable{node()}, single: true,
		about: "One node: which source or workload is in trouble, why, and what to do.",
		sections: []section{{"Now", [][]panel{{{
			kind: tile, title: "State", about: "The controller's verdict.",
			targets: query1("min(" + expectedStates() + ")"), unit: plain, states: nodeStates(),
		}, {
			kind: tile, title: "Last report", about: "When the controller last heard from the agent, which reports every 10 s.",
			targets: query1(milliseconds("min(" + lastReport() + " > 0)")), unit: ago, steps: neutral(),
		}, {
			kind: tile, title: "Agent's telemetry", about: "Whether it arrives. Most panels here depend on it.",
			targets: query1("min(group by (cluster, k8s_node_name) (" + agents() + ") or " + expectedNodes() + " * 0)"),
			unit:    plain, states: either("Arriving", "Silent"),
		}, {
			kind: tile, title: "Sources down", about: "Sources without a fresh canary.",
			targets: query1("sum(1 - " + sources + ")"), unit: count, steps: noneIs(green),
		}, {
			kind: tile, title: "Open gaps", about: "For any reason.",
			targets: query1("sum(" + series("node_reason:sightline_gaps_open:current", here) + ")"), unit: count, steps: noneIs(green),
		}, {
			kind: tile, title: "Version", about: "The agent's.", unit: plain, steps: neutral(),
			targets: []target{{"group by (version) (" + gauge("sightline_build_info", here) + ")", "{{version}}"}},
		}}, {openGapsList(nil), workloadGapsList(here, toNamespace())}, {nodeTimeline(nil), {
			kind: timeline, title: "State of sources", about: "The worst state in each step.", unit: plain, states: either("Working", "Down"),
			targets: []target{{worstState(sources, lastKnown(sources, "cluster, k8s_node_name", agents()), "-1"), "{{source}}"}},
		}}}}, {"Why", [][]panel{{{
			kind: graph, title: "Source failures", about: "Each failed retry counts.", unit: perSecond, trouble: true,
			targets: []target{{sumBy("source, reason", rate("sightline_source_failures_total", here)) + " > 0", "{{source}} {{reason}}"}},
		}, {
			kind: graph, title: "Attach failures", about: "Each failed retry counts.", unit: perSecond, trouble: true,
			targets: []target{{sumBy("behavior, reason", rate("sightline_attach_failures_total", here)) + " > 0", "{{behavior}} {{reason}}"}},
		}, dropsGraph()}, {{
			kind: graph, title: "Containers by state", about: "Those that a policy, a rule or a sensor selects.", unit: count,
			targets: []target{{sumBy("state", gauge("sightline_workloads", here)), "{{state}}"}},
		}, canaryGraph(), attachDelayGraph(), {
			kind: graph, title: "Map fill", about: "What does not fit in a full map is not covered.", unit: share,
			targets: []target{{series("node_map:sightline_map_fill:ratio", here), "{{map}}"}},
		}}}}, {"What to do", [][]panel{{{
			kind: note, title: "Reasons", about: "What each reason means, and its remedy.", content: reasonsTable(),
		}}}}},
	}
}

// workloadGapsList asks the node's count of open gaps too, since a collector keeps a closed gap's series.
func workloadGapsList(filter string, opens *drillDown) panel {
	return panel{
		kind: list, title: "Workloads in a gap", trouble: true, opens: opens,
		about: "Through a Collector, a workload may stay listed for five minutes if its node has another gap with that reason.",
		targets: query1(gauge("sightline_workload_gap", filter) +
			"\nand on (cluster, k8s_node_name, reason) " + series("node_reason:sightline_gaps_open:current") + " > 0"),
	}
}

func canaryGraph() panel {
	return panel{
		kind: graph, title: "Canary time, 99th percentile", about: "It rises when the agent is short of CPU, before canaries are missed.", unit: seconds,
		targets: []target{{quantile("0.99", "source", "sightline_canary_duration_seconds_bucket"), "{{source}}"}},
	}
}

func attachDelayGraph() panel {
	const buckets = "sightline_attach_delay_seconds_bucket"
	return panel{
		kind: graph, title: "From start to covered", about: "It has a value only while containers start.", unit: seconds,
		targets: []target{{quantile("0.5", "", buckets), "median"}, {quantile("0.99", "", buckets), "99th percentile"}},
	}
}

func reasonsTable() string {
	var table strings.Builder
	table.WriteString("| Reason | State | Meaning | Remedy |\n| --- | --- | --- | --- |\n")
	for _, r := range coverage.Reasons() {
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s |\n", r, r.State(), r.Meaning(), r.Remedy())
	}
	return table.String()
}
