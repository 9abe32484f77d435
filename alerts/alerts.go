package main

import (
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/coverage"
)

// The alerts.
const (
	sourceDown          = "SightlineSourceDown"
	sourceFlapping      = "SightlineSourceFlapping"
	attachFailures      = "SightlineAttachFailures"
	gapOpen             = "SightlineGapOpen"
	eventsDropped       = "SightlineEventsDropped"
	mapNearlyFull       = "SightlineMapNearlyFull"
	exportFailing       = "SightlineExportFailing"
	reportStale         = "SightlineReportStale"
	agentDown           = "SightlineAgentDown"
	agentMissing        = "SightlineAgentMissing"
	controllerAbsent    = "SightlineControllerAbsent"
	pipelineSilent      = "SightlinePipelineSilent"
	nodeTelemetrySilent = "SightlineNodeTelemetrySilent"
	budgetBurn          = "SightlineBudgetBurn"
	policyNotReady      = "SightlinePolicyNotReady"
	ruleNotReady        = "SightlineRuleNotReady"
	learningStuck       = "SightlineLearningStuck"
	baselinePartial     = "SightlineBaselinePartial"
	sensorDown          = "SightlineSensorDown"
	sensorGap           = "SightlineSensorGap"
	scansSkipped        = "SightlineScansSkipped"
)

// The severities.
const (
	critical = "critical"
	warning  = "warning"
)

// alert is an alerting rule. Its expression and description may hold ${NAME} for one of its own
// settings or of the shared ones.
type alert struct {
	name, severity       string
	settings             []setting
	summary, description string
	expr                 string
}

// setting is a value that the chart lets its user change.
type setting struct {
	name, preset string
}

func sharedSettings() []setting {
	return []setting{
		{"runbookURL", "https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks"},
		{"interval", "30s"},
		{"freshness", "90s"},
		{"keepFiringFor", "2m"},
		{"objective", "0.995"},
	}
}

// Pieces of descriptions. An alert's value is a time where one is known, and otherwise 0.
const (
	node = "{{ $labels.k8s_node_name }}"
	when = "{{ $value | humanizeTimestamp }}"
)

func whenOr(known, unknown string) string {
	return "{{ if $value }}" + known + " " + when + "{{ else }}" + unknown + "{{ end }}"
}

func alerts() []alert {
	return slices.Concat(nodeAlerts(), silenceAlerts(), clusterAlerts(), detectionAlerts(), sensorAlerts())
}

// pagesForLoss names the critical alerts that say why coverage is being lost.
func pagesForLoss() []string {
	return []string{
		sourceDown, sourceFlapping, attachFailures, gapOpen,
		reportStale, agentDown, agentMissing, controllerAbsent, pipelineSilent,
	}
}

func firing(names ...string) string {
	return `ALERTS{alertstate="firing", alertname=~"` + strings.Join(names, "|") + `"}`
}

func reasonIn(reasons ...coverage.Reason) string {
	var names []string
	for _, r := range reasons {
		names = append(names, string(r))
	}
	return `{reason=~"` + strings.Join(names, "|") + `"}`
}

func attachReasons() []coverage.Reason {
	return []coverage.Reason{coverage.AttachFailed, coverage.CapacityExceeded}
}

// otherBlindReasons comes from the catalogue, so that a new way to go blind pages from its first day.
// Learning a baseline is blind by design.
func otherBlindReasons() []coverage.Reason {
	return slices.DeleteFunc(coverage.Reasons(), func(r coverage.Reason) bool {
		return r.State() != coverage.Blind || r == coverage.BaselineLearning || slices.Contains(attachReasons(), r)
	})
}

// gapsSince is the time since which nodes have had open gaps for any of the reasons, unless only sensors have.
func gapsSince(reasons []coverage.Reason) string {
	return "node_reason:sightline_gaps_open:since\nand node_reason:sightline_gaps_open:current" + reasonIn(reasons...) + " > 0\n" +
		"unless on (cluster, k8s_node_name, reason) node_behavior_reason:sightline_sensor_gap:current"
}

func failingAttaches(window string) string {
	return "max by (cluster, k8s_node_name, reason) (\n  increase(sightline_attach_failures_total" + ofPolicies() + "[" + window + "])\n  " + fromAgent + "\n) > 0"
}

// unlessExcused looks back as far as the counter that it guards, which outlasts its cause by as much.
const unlessExcused = "unless on (cluster, k8s_node_name) max_over_time(node:sightline_node_excused:bool[${window}]) == 1"

// nodeAlerts are those that an agent's own telemetry raises.
func nodeAlerts() []alert {
	return []alert{{
		name: sourceDown, severity: critical, settings: []setting{{"for", "2m"}},
		summary:     "A source of events is down",
		description: "{{ $labels.source }} on " + node + " has been down since " + when + ". What it watches goes unreported, and may go unrefused.",
		expr: `node_source:sightline_source_down:since` + ofEngine() + `
unless on (cluster, k8s_node_name) node:sightline_node_gone:bool == 1`,
	}, {
		name: sourceFlapping, severity: critical, settings: []setting{{"for", "0s"}, {"window", "15m"}, {"threshold", "4"}},
		summary:     "A source of events keeps failing and recovering",
		description: "{{ $labels.source }} on " + node + " has failed and recovered {{ $value }} times in the last ${window}. Each time is a gap.",
		expr: `sum_over_time(node_source:sightline_source_recovered:bool` + ofEngine() + `[${window}]) >= ${threshold}
unless on (cluster, k8s_node_name) node:sightline_node_gone:bool == 1
unless on (cluster, k8s_node_name) max_over_time(` + firing(sourceDown, reportStale, agentDown) + `[${window}])`,
	}, {
		name: attachFailures, severity: critical, settings: []setting{{"for", "3m"}, {"window", "2m"}},
		summary: "Workloads cannot be armed",
		description: "Links or rules could not be put in place on " + node + " ({{ $labels.reason }}), " +
			whenOr("since", "again and again for ${for} or more") + ". The workloads concerned run without their policies.",
		expr: "(\n" + indent(2, gapsSince(attachReasons())+"\nor ("+failingAttaches("${window}")+") * 0") + "\n)\n" + unlessExcused,
	}, {
		name: gapOpen, severity: critical, settings: []setting{{"for", "5m"}},
		summary:     "A gap in coverage does not close",
		description: node + " has had an open {{ $labels.reason }} gap since " + when + ", though its sources work.",
		expr: gapsSince(otherBlindReasons()) + `
unless on (cluster, k8s_node_name) node:sightline_node_excused:bool == 1
unless ` + failingAttaches("${freshness}") + `
unless (
  node_reason:sightline_gaps_open:current` + reasonIn(coverage.DiscoveryLost) + `
  unless on (cluster) cluster_instance:sightline_leader:last_pass
)`,
	}, {
		name: eventsDropped, severity: warning, settings: []setting{{"for", "2m"}, {"window", "5m"}, {"threshold", "0"}},
		summary:     "The details of events are being lost",
		description: "{{ $labels.source }} on " + node + ` has dropped about {{ $value | printf "%.0f" }} events in the last ${window} ({{ $labels.reason }}). They were counted, but are in no finding.`,
		expr: `max by (cluster, k8s_node_name, source, reason) (
  increase(sightline_events_dropped_total[${window}])
  ` + fromAgent + `
) > ${threshold}
` + unlessExcused,
	}, {
		name: mapNearlyFull, severity: warning, settings: []setting{{"for", "10m"}, {"threshold", "0.9"}},
		summary:     "A kernel map is nearly full",
		description: "{{ $labels.map }} on " + node + " is {{ $value | humanizePercentage }} full, and has been nearly full for ${for} or more. What does not fit will not be covered.",
		expr:        "node_map:sightline_map_fill:ratio > ${threshold}",
	}, {
		name: exportFailing, severity: warning, settings: []setting{{"for", "5m"}, {"window", "2m"}},
		summary: "Findings or telemetry do not reach a destination",
		description: "The sink {{ $labels.sink }} of the {{ $labels.sightline_component }}{{ with $labels.k8s_node_name }} on {{ . }}{{ end }} has been " +
			whenOr("failing since", "dropping for ${for} or more") + ".",
		expr: `node_sink:sightline_sink_failing:since
or (max by (cluster, sightline_component, k8s_node_name, sink) (
  increase(sightline_sink_dropped_total[${window}])
  ` + fromLiving + `
) > 0) * 0`,
	}}
}

// silenceAlerts repeat the controller's verdict on a node, which a dead agent could not give.
func silenceAlerts() []alert {
	const verdicts = "node_reason:sightline_node_silent:current"
	// An agent that is evicted or killed over and over has no one reason for long enough.
	const looping = `
  or (
    max by (cluster, k8s_node_name) (` + verdicts + `) == 1
    and min_over_time(node:sightline_node_gone:bool[10m]) == 1
    and sum by (cluster, k8s_node_name) (changes(` + verdicts + `[10m])) >= 4
  )`
	silent := func(name string, reason coverage.Reason, wait, summary, otherwise string) alert {
		return alert{
			name: name, severity: critical, settings: []setting{{"for", wait}}, summary: summary,
			description: node + " has not reported " + whenOr("since", "to this controller") + ", so its coverage is Unknown. " + reason.Remedy(),
			expr: `max by (cluster, k8s_node_name) (
  node:sightline_node_last_report:current or node:sightline_node_gone:bool * 0
)
and on (cluster, k8s_node_name) (
  ` + verdicts + `{reason="` + string(reason) + `"} == 1` + otherwise + "\n)",
		}
	}
	return []alert{
		silent(reportStale, coverage.ReportStale, "3m", "An agent has stopped reporting", ""),
		silent(agentDown, coverage.AgentDown, "3m", "An agent has exited and is not back", looping),
		silent(agentMissing, coverage.AgentMissing, "5m", "A node that needs an agent has none", ""),
	}
}

// clusterAlerts watch the watchers, and catch the loss that no alert above names.
func clusterAlerts() []alert {
	return []alert{{
		name: controllerAbsent, severity: critical, settings: []setting{{"for", "2m"}},
		summary: "No controller is judging the agents",
		description: "No controller has finished a pass " + whenOr("since", "in the last day") +
			", though other telemetry arrives. Policy status is frozen, and a silent agent would go unnoticed.",
		expr: `(
  max by (cluster) (max_over_time(cluster_instance:sightline_leader:last_pass[1d]))
  or cluster:sightline_process:heartbeat * 0
)
and cluster:sightline_process:heartbeat
unless on (cluster) cluster_instance:sightline_leader:last_pass`,
	}, {
		name: pipelineSilent, severity: critical, settings: []setting{{"for", "3m"}},
		summary: "No telemetry arrives from Sightline",
		description: "Nothing has been heard from any agent or controller " + whenOr("since", "in the last day") +
			". No other Sightline alert can fire.",
		expr: `(max_over_time(cluster:sightline_process:heartbeat[1d]) unless cluster:sightline_process:heartbeat)
or absent_over_time(cluster:sightline_process:heartbeat[1d]) * 0`,
	}, {
		name: nodeTelemetrySilent, severity: warning, settings: []setting{{"for", "10m"}},
		summary: "No telemetry arrives from a working agent",
		description: "The agent on " + node + " reports to the controller, but none of its telemetry has arrived " +
			whenOr("since", "in the last hour") + ". Alerts about its sources cannot fire.",
		expr: `(
  max by (cluster, k8s_node_name) (max_over_time(node_instance:sightline_agent:heartbeat[1h]))
  or node:sightline_node_gone:bool * 0
)
and node:sightline_node_gone:bool == 0
unless on (cluster, k8s_node_name) node_instance:sightline_agent:heartbeat`,
	}, {
		name: budgetBurn, severity: critical,
		settings: []setting{
			{"for", "5m"},
			{"fastWindow", "1h"}, {"fastShortWindow", "5m"}, {"fastFactor", "14.4"},
			{"slowWindow", "6h"}, {"slowShortWindow", "30m"}, {"slowFactor", "6"},
		},
		summary: "Gaps are spending the coverage budget",
		description: "Lately {{ $value | humanizePercentage }} of the expected time has not been covered, and no other page explains it. " +
			"The loss over the last ${fastWindow} or ${slowWindow} is far more than an objective of ${objective} allows.",
		expr: burning("fast") + "\nor\n" + burning("slow"),
	}, {
		name: policyNotReady, severity: warning, settings: []setting{{"for", "15m"}},
		summary:     "A policy is not Ready",
		description: "Ready has been {{ if $value }}Unknown{{ else }}False{{ end }} for the policy {{ $labels.policy }} for ${for} or more, and no page explains it.",
		expr: `policy:sightline_policy_ready:current < 1
unless on (cluster) cluster:sightline_loss_explained:bool == 1`,
	}}
}

// burning compares a pair of windows with the objective. The long one's loss is divided by all of its
// evaluations, not those with data, or a new Prometheus would take one bad minute for a bad hour.
func burning(speed string) string {
	return strings.NewReplacer(
		"LONG", "${"+speed+"Window}",
		"SHORT", "${"+speed+"ShortWindow}",
		"LIMIT", "${"+speed+"Factor} * (1 - ${objective})",
	).Replace(`(
  sum_over_time(cluster:sightline_coverage_lost:rate[SHORT])
    / sum_over_time(cluster:sightline_coverage_expected:rate[SHORT])
    > LIMIT
  and sum_over_time(cluster:sightline_coverage_lost:rate[LONG])
    / avg_over_time(cluster:sightline_coverage_expected:rate[LONG])
    / scalar(count_over_time(vector(1)[LONG:${interval}]))
    > LIMIT
  unless max_over_time(cluster:sightline_loss_explained:bool[SHORT]) == 1
)`)
}
