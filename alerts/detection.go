package main

import "github.com/sightline-runtime/sightline/coverage"

// detectionAlerts are about rules and their baselines. None pages, since no policy is affected.
func detectionAlerts() []alert {
	return []alert{{
		name: ruleNotReady, severity: warning, settings: []setting{{"for", "15m"}},
		summary:     "A detection rule cannot run",
		description: "The rule {{ $labels.rule }} has been {{ if $value }}failing{{ else }}Unknown{{ end }} for ${for} or more, and no page explains it.",
		expr: `rule:sightline_rule_state:current < 2
unless on (cluster) cluster:sightline_loss_explained:bool == 1`,
	}, {
		// A busy node always has some workload that is learning, so each is timed by itself.
		name: learningStuck, severity: warning, settings: []setting{{"for", "6h"}},
		summary: "A baseline does not complete",
		description: "{{ with $labels.workload_pod }}The pod {{ $labels.workload_namespace }}/{{ . }} on{{ else }}The host{{ end }} " + node +
			" has waited ${for} or more for its baseline. The rules that require one do not run there.",
		expr: current("k8s_node_name, workload_namespace, workload_pod", "sightline_workload_gap"+reasonIn(coverage.BaselineLearning), fromAgent),
	}, {
		name: baselinePartial, severity: warning, settings: []setting{{"for", "15m"}},
		summary:     "Rules go by a Partial baseline",
		description: "The baseline of {{ $value }} containers or hosts was learned across a gap. Their rules may report what is normal.",
		expr:        "sum by (cluster) (node_reason:sightline_gaps_open:current" + reasonIn(coverage.BaselinePartial) + ") > 0",
	}}
}
