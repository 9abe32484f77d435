package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/query"
)

// inhibition mutes symptoms while a cause fires. The expressions already keep most of them from
// starting; this covers those that were firing before the cause, and outlast it by keepFiringFor.
type inhibition struct {
	why              string
	causes, symptoms []string
	only             string // a matcher that narrows the causes, if set
	sameNode         bool
}

func silence() []string { return []string{reportStale, agentDown, agentMissing} }

func inhibitions() []inhibition {
	var others []string
	for _, a := range alerts() {
		if a.name != pipelineSilent {
			others = append(others, a.name)
		}
	}
	ofSource := []string{sourceFlapping, attachFailures, gapOpen, eventsDropped, sensorDown, sensorGap, scansSkipped}
	return []inhibition{{
		why:    "With no telemetry, nothing else is known.",
		causes: []string{pipelineSilent}, symptoms: others,
	}, {
		why:    "The controller's last verdicts are out of date.",
		causes: []string{controllerAbsent}, symptoms: append(silence(), nodeTelemetrySilent),
	}, {
		why:    "A silent agent's last words are out of date.",
		causes: silence(), sameNode: true,
		symptoms: slices.Concat([]string{sourceDown}, ofSource, []string{mapNearlyFull, exportFailing, nodeTelemetrySilent, learningStuck}),
	}, {
		why:    "A dead source fails its attaches and loses its events.",
		causes: []string{sourceDown}, symptoms: ofSource, sameNode: true,
	}, {
		why:    "The map is full already.",
		causes: []string{attachFailures}, only: `reason="` + string(coverage.CapacityExceeded) + `"`,
		symptoms: []string{mapNearlyFull}, sameNode: true,
	}, {
		why:    "Lost coverage also keeps policies and rules from being Ready, unless it is a sensor's.",
		causes: []string{eventsDropped, budgetBurn}, only: `source!~"` + query.SensorSources() + `"`,
		symptoms: []string{policyNotReady, ruleNotReady},
	}}
}

func alertmanagerConfig() string {
	var config strings.Builder
	fmt.Fprintf(&config, `# %s
# Give the receiver an integration, or merge the route and the inhibitions into your own
# configuration: see docs/alerts.md.
route:
  receiver: sightline
  # One notification for a failure, however many nodes it takes.
  group_by: [cluster, alertname]
  group_wait: 1m
  group_interval: 5m
  repeat_interval: 4h
  routes:
    # One outage can be each of these in turn, or a different one on each node.
    - matchers: [%s]
      group_by: [cluster]
receivers:
  - name: sightline
inhibit_rules:
`, generated, nameIn(silence()))
	for _, in := range inhibitions() {
		causes, equal := nameIn(in.causes), "cluster"
		if in.only != "" {
			causes += ", '" + in.only + "'"
		}
		if in.sameNode {
			equal += ", k8s_node_name"
		}
		fmt.Fprintf(&config, "  # %s\n  - source_matchers: [%s]\n    target_matchers: [%s]\n    equal: [%s]\n",
			in.why, causes, nameIn(in.symptoms), equal)
	}
	return config.String()
}

func nameIn(names []string) string { return `'alertname=~"` + strings.Join(names, "|") + `"'` }
