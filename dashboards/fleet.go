package main

import "github.com/sightline-runtime/sightline/internal/query"

const nodeLegend = "{{cluster}} {{k8s_node_name}}"

func fleetBoard() board {
	firing := series("ALERTS", `alertname=~"Sightline.+"`, `alertstate="firing"`)
	return board{
		uid: fleetUID, title: "Fleet coverage", variables: []variable{node()},
		about: "Start here: is everything covered, what is not, and since when?",
		sections: []section{{"Now", [][]panel{{
			telemetryTile(), controllerTile(), {
				kind: tile, title: "Nodes not covered", about: "Expected nodes that the controller finds Degraded, Blind or Unknown.",
				targets: query1(judged("sum(" + expectedStates() + " < bool 3)")), unit: count, steps: noneIs(green),
			}, policiesNotReadyTile(), {
				kind: tile, title: "Covered lately", about: "The covered share of two minutes that ended a minute ago, in the worst cluster.",
				targets: query1(judged("min(" + coveredShare("cluster", "cluster", "2m") + ")")), unit: share, steps: fullyCovered(),
			}, {
				kind: tile, title: "Alerts firing", about: "Sightline's alerts, before Alertmanager groups or silences them.",
				targets: query1("count(" + firing + ") or count(" + heard() + ") * 0"), unit: count, steps: noneIs(blue),
			},
		}, {{
			kind: list, title: "Firing alerts", about: "Each has a runbook, which its notification links to.", trouble: true,
			targets: query1("group by (cluster, severity, alertname, k8s_node_name) (" + firing + ")"), opens: toNode(),
		}, {
			kind: list, title: "Nodes that are not covered", about: "The controller's verdict.", trouble: true,
			targets: query1(expectedStates() + " < 3"), column: "state", unit: plain, states: nodeStates(), opens: toNode(),
		}}, {openGapsList(toNode()), {
			kind: list, title: "Silent nodes", about: "Why a node is not heard, and when it last was. Its own gaps are not known meanwhile.", trouble: true,
			targets: query1(milliseconds(silentSince())), column: "last report", unit: date, states: []state{{0, "never", grey}}, opens: toNode(),
		}}, {nodeTimeline(toNode())}}}, objectiveSection()},
	}
}

func objectiveSection() section {
	objective := series("cluster:sightline_coverage_objective:ratio")
	burn := func(window string) string {
		return "(1 - (" + coveredShare("cluster", "cluster", window) + "))\n/ (1 - " + objective + ")"
	}
	return section{"Objective", [][]panel{{{
		kind: tile, title: "Objective", about: "The share of expected time that should be covered, as the rules have it.",
		targets: query1("max(" + objective + ")"), unit: share, steps: neutral(),
	}, {
		kind: tile, title: "Covered in this range", about: "Of the time on record, in the worst cluster.",
		targets: query1("min(" + coveredShare("cluster", "cluster", "$__range") + ")"), unit: share, steps: neutral(),
	}, {
		kind: tile, title: "Error budget left, 30 days", about: "Of the time on record, in the worst cluster. Below zero the objective is missed.",
		targets: query1(judged("clamp_min(min(1 - " + burn("30d") + "), -1000)")), unit: share,
		steps: []step{{-1000, red}, {0, orange}, {0.25, green}},
	}, {
		kind: tile, title: "On record, 30 days", unit: share, steps: []step{{0, orange}, {0.99, blue}},
		about:   "The share of the 30 days for which Prometheus has a controller's figures. A controller's downtime is charged to the budget afterwards; the rest is not in it.",
		targets: query1("min(count_over_time(group by (cluster) (" + leaders() + ")[30d:5m])) / (30 * 24 * 12)"),
	}}, {{
		kind: graph, title: "Time not covered", about: "The share of expected time that was lost, against what the objective allows.", unit: share,
		targets: []target{
			{"1 - (" + coveredShare("cluster", "cluster", "$__interval") + ")", "{{cluster}} lost"},
			{"1 - " + objective, "{{cluster}} allowed"},
		},
	}, {
		kind: graph, title: "Burn rate", about: "Loss as a multiple of what the objective allows. At 1 the budget lasts exactly 30 days.", unit: plain,
		targets: []target{{burn("5m"), "{{cluster}} 5m"}, {burn("1h"), "{{cluster}} 1h"}, {burn("6h"), "{{cluster}} 6h"}},
	}, {
		kind: graph, title: "Loss by namespace", about: "How many pods were uncovered, counting each behavior, in the ten worst namespaces.", unit: count, trouble: true,
		targets: []target{{
			"topk(10, " + sumBy("workload_namespace", "avg_over_time("+series("namespace_behavior:sightline_coverage_lost:rate", query.InObjective())+"[$__interval])") + " > 0)",
			"{{workload_namespace}}",
		}},
		opens: toNamespace(),
	}}}}
}

func telemetryTile() panel {
	return panel{
		kind: tile, title: "Telemetry", about: "Whether anything arrives from each chosen cluster that was heard in the last day.",
		targets: query1("min(" + heard() + " * 0 + 1 or " + knownClusters() + " * 0)"), unit: plain, states: either("Arriving", "Silent"),
	}
}

func controllerTile() panel {
	return panel{
		kind: tile, title: "Controller", about: "Whether each of them has a controller that finishes its passes. Without one, nobody notices a silent agent.",
		targets: query1("min(group by (cluster) (" + leaders() + ") or " + heard() + " * 0 or " + knownClusters() + " * 0 - 1)"),
		unit:    plain, states: either("Judging", "Absent"),
	}
}

// unheardTile says how far the figures that come from agents can be trusted.
func unheardTile() panel {
	return panel{
		kind: tile, title: "Agents not heard", about: "Expected nodes whose telemetry does not arrive. The other panels leave them out.",
		targets: query1(judged("sum((" + expectedNodes() + " == 1 unless on (cluster, k8s_node_name) " + agents() + ") or " + expectedNodes() + " * 0)")),
		unit:    count, steps: noneIs(green),
	}
}

func policiesNotReadyTile(filters ...string) panel {
	return panel{
		kind: tile, title: "Policies not Ready", about: "Policies whose Ready condition is False or Unknown. It is Unknown too if there is no policy.",
		targets: query1(judged("sum(" + series("policy:sightline_policy_ready:current", filters...) + " < bool 1)")), unit: count, steps: noneIs(green),
	}
}

func expectedNodes() string { return series("node:sightline_node_expected:current", node().filter()) }

func nodeState() string { return series("node:sightline_node_state:current", node().filter()) }

func expectedStates() string { return "(" + nodeState() + " and " + expectedNodes() + " == 1)" }

func lastReport() string { return series("node:sightline_node_last_report:current", node().filter()) }

func silentSince() string {
	return "(" + series("node_reason:sightline_node_silent:current", node().filter()) + " == 1)\n" +
		"* on (cluster, k8s_node_name) group_left () (" + lastReport() + " or " + expectedNodes() + " * 0)"
}

func nodeTimeline(opens *drillDown) panel {
	return panel{
		kind: timeline, title: "State of nodes", unit: plain, states: nodeStates(), opens: opens,
		about:   "The worst state in each step. While no controller is heard, every node is Unknown.",
		targets: []target{{worstState(nodeState(), lastKnown(expectedNodes(), "cluster", leaders())+" == 1", "0"), nodeLegend}},
	}
}

func openGapsList(opens *drillDown) panel {
	return panel{
		kind: list, title: "Open gaps", about: "Since when a node has had an open gap for a reason. `kubectl sightline gaps` has the exact times and the errors.",
		targets: query1(milliseconds(series("node_reason:sightline_gaps_open:since", node().filter()))),
		column:  "since", unit: date, trouble: true, opens: opens,
	}
}
