package main

import (
	"slices"

	"github.com/sightline-runtime/sightline/internal/query"
)

// record is a recording rule. Only these read what a process exports and decide whether to believe
// it, so that alerts and dashboards agree.
type record struct {
	name, help, expr string
}

// The joins that keep a series only if it comes from the process that speaks for its node or cluster.
const (
	fromAgent  = "and on (cluster, job, instance, k8s_node_name) node_instance:sightline_agent:heartbeat"
	fromLeader = "and on (cluster, job, instance) cluster_instance:sightline_leader:last_pass"
	fromLiving = "and on (cluster, job, instance) instance:sightline_process:heartbeat"
)

// records returns the recording rules. Each may read those before it, from the same evaluation.
func records() []record { return slices.Concat(coreRecords(), sensorRecords()) }

func coreRecords() []record {
	inObjective := "{" + query.InObjective() + "}"
	return []record{{
		"instance:sightline_process:heartbeat",
		"The heartbeat of each agent and controller that is alive.",
		"max by (cluster, job, instance, sightline_component, k8s_node_name) (\n" +
			indent(2, moving(`sightline_heartbeat_timestamp_seconds{sightline_component=~"agent|controller"}`)) + "\n)",
	}, {
		"cluster:sightline_process:heartbeat",
		"The newest of those. Absent while nothing arrives from the cluster.",
		"max by (cluster) (instance:sightline_process:heartbeat)",
	}, {
		"node_instance:sightline_agent:heartbeat",
		"The one agent, by one route, that speaks for each node: the one heard from last.",
		`topk by (cluster, k8s_node_name) (1, instance:sightline_process:heartbeat{sightline_component="agent"})`,
	}, {
		"cluster_instance:sightline_leader:last_pass",
		"The one controller, by one route, that speaks for the cluster: the one that finished a pass last.",
		"topk by (cluster) (1, max by (cluster, job, instance) (\n" +
			indent(2, moving("sightline_controller_last_pass_timestamp_seconds")) + "\n))",
	}, {
		"node:sightline_node_expected:current",
		"1 for a node that should have an agent, and 0 for one that has just left.",
		current("k8s_node_name", "sightline_node_expected", fromLeader),
	}, {
		"node:sightline_node_state:current",
		"The controller's verdict: 0 Unknown, 1 Blind, 2 Degraded, 3 Covered.",
		current("k8s_node_name", "sightline_node_state", fromLeader),
	}, {
		"node:sightline_node_last_report:current",
		"When the node last reported, by the controller's clock.",
		current("k8s_node_name", "sightline_node_last_report_timestamp_seconds", fromLeader),
	}, {
		"node_reason:sightline_node_silent:current",
		"1 if the controller finds the node silent for the reason.",
		current("k8s_node_name, reason", "sightline_node_silent", fromLeader),
	}, {
		"policy:sightline_policy_ready:current",
		"The policy's `Ready` condition: 1 True, 0 False, -1 Unknown.",
		current("policy", "sightline_policy_ready", fromLeader),
	}, {
		"rule:sightline_rule_state:current",
		"The detection rule's state: 0 Unknown, 1 failing, 2 waiting for a baseline, 3 on a Partial one, 4 Ready.",
		current("rule", "sightline_rule_state", fromLeader),
	}, {
		"node_source:sightline_source_available:current",
		"1 while the source works.",
		current("k8s_node_name, source", "sightline_source_available", fromAgent),
	}, {
		"node_source:sightline_source_retries:current",
		"The agent's attempts to bring the source back.",
		current("k8s_node_name, source", "sightline_source_retries_total", fromAgent),
	}, {
		"node_source:sightline_source_recovered:bool",
		"1 at the evaluation that finds the source working again, even if no scrape saw it down.",
		`(
  node_source:sightline_source_available:current == 1
  and (
    idelta(node_source:sightline_source_retries:current[${freshness}]) > 0
    or idelta(node_source:sightline_source_available:current[${freshness}]) > 0
  )
)
or node_source:sightline_source_available:current * 0`,
	}, since(
		"node_source:sightline_source_down:since",
		"When a source that is down was first seen so.",
		"k8s_node_name, source", "node_source:sightline_source_available:current == 0",
	), {
		"node_reason:sightline_gaps_open:current",
		"The node's open gaps.",
		current("k8s_node_name, reason", "sightline_gaps_open", fromAgent),
	}, since(
		"node_reason:sightline_gaps_open:since",
		"Since when the node has had an open gap for the reason.",
		"k8s_node_name, reason", "node_reason:sightline_gaps_open:current > 0",
	), {
		"node_map:sightline_map_fill:ratio",
		"The share of a kernel map that is in use.",
		current("k8s_node_name, map", "sightline_map_entries", fromAgent) + "\n/\n" +
			current("k8s_node_name, map", "sightline_map_capacity", fromAgent),
	}, {
		"node_sink:sightline_sink_available:current",
		"1 while the sink works for every living process of the node, or for every controller.",
		"min by (cluster, sightline_component, k8s_node_name, sink) (\n" +
			"  last_over_time(sightline_sink_available[${freshness}])\n  " + fromLiving + "\n)",
	}, since(
		"node_sink:sightline_sink_failing:since",
		"When a sink that is failing was first seen so.",
		"sightline_component, k8s_node_name, sink", "node_sink:sightline_sink_available:current == 0",
	), {
		"node:sightline_node_gone:bool",
		"1 for a node that is silent or has just left. What its agent last said no longer counts.",
		`max by (cluster, k8s_node_name) (
  node_reason:sightline_node_silent:current or 1 - node:sightline_node_expected:current
)`,
	}, {
		"node:sightline_node_excused:bool",
		"1 for such a node, or one with a source down that is not a sensor's. Its other troubles are symptoms.",
		`max by (cluster, k8s_node_name) (
  node:sightline_node_gone:bool or 1 - node_source:sightline_source_available:current` + ofEngine() + `
)`,
	}, {
		"namespace_behavior:sightline_coverage_expected:rate",
		"Seconds a second that should have been covered.",
		leaderRate("sightline_coverage_expected_seconds_total"),
	}, {
		"namespace_behavior:sightline_coverage_lost:rate",
		"Those of them that were not.",
		"clamp_min(\n  namespace_behavior:sightline_coverage_expected:rate\n  -\n" +
			indent(2, leaderRate("sightline_coverage_covered_seconds_total")) + ",\n  0\n)",
	}, {
		"cluster:sightline_coverage_expected:rate",
		"The expected seconds of the whole cluster that the objective is about.",
		"sum by (cluster) (namespace_behavior:sightline_coverage_expected:rate" + inObjective + ")",
	}, {
		"cluster:sightline_coverage_lost:rate",
		"Those of them that were lost.",
		"sum by (cluster) (namespace_behavior:sightline_coverage_lost:rate" + inObjective + ")",
	}, {
		"cluster:sightline_coverage_objective:ratio",
		"The objective, for the dashboards.",
		"cluster:sightline_process:heartbeat * 0 + ${objective}",
	}, {
		"cluster:sightline_loss_explained:bool",
		"1 while a page of less than a day's standing explains lost coverage, and for 3 minutes more, since the coverage counters lag.",
		`group by (cluster) (
  max_over_time(` + firing(pagesForLoss()...) + `[3m])
  unless ` + firing(pagesForLoss()...) + ` offset 1d
)
or cluster:sightline_process:heartbeat * 0`,
	}}
}

// moving keeps the timestamps that still advance. A collector goes on serving a dead process's last
// one, and comparing it with the time would trust a node's clock.
func moving(timestamp string) string {
	return "last_over_time(" + timestamp + "[${freshness}])\nand changes(" + timestamp + "[${freshness}]) > 0"
}

// current is the latest value of a series, which a missed scrape does not take away.
func current(labels, series, from string) string {
	return "max by (cluster, " + labels + ") (\n  last_over_time(" + series + "[${freshness}])\n  " + from + "\n)"
}

// leaderRate is taken over a short window, which longer ones add up. Over a long one, a leader and
// its successor would have to be summed, but two routes from one leader must not be.
func leaderRate(counter string) string {
	return "max by (cluster, workload_namespace, behavior) (\n  rate(" + counter + "[${freshness}])\n  " + fromLeader + "\n)"
}

// since records the time at which trouble began, by copying its own last value while that lasts.
func since(name, help, labels, trouble string) record {
	return record{name, help, "min by (cluster, " + labels + ") (\n  " +
		name + " or (" + trouble + ") * 0 + time()\n)\nand " + trouble}
}
