package main

import (
	"fmt"
	"strings"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/query"
)

func ofSensors() string  { return `{behavior=~"` + query.SensorBehaviors() + `"}` }
func ofPolicies() string { return `{behavior!~"` + query.SensorBehaviors() + `"}` }
func ofEngine() string   { return `{source!~"` + query.SensorSources() + `"}` }

// bySensor keeps the series of the sensors' sources, and labels each with its behavior, as gaps are.
func bySensor(series string) string {
	var each []string
	for _, b := range coverage.Sensors() {
		each = append(each, fmt.Sprintf(`label_replace(%s{source=%q}, "behavior", %q, "", "")`, series, b.Source(), b))
	}
	return strings.Join(each, "\nor ")
}

// sensorRecords may read the records of sources and of open gaps.
func sensorRecords() []record {
	const gaps = "node_behavior_reason:sightline_workload_gap:current"
	return []record{{
		"node_behavior:sightline_sensor_available:current",
		"1 while the sensor works. One that is off has no series.",
		bySensor("node_source:sightline_source_available:current"),
	}, {
		gaps,
		"The node's workloads in a gap. The count of open gaps is asked too, since a Collector keeps a closed gap's series.",
		"sum by (cluster, k8s_node_name, behavior, reason) (\n  last_over_time(sightline_workload_gap[${freshness}])\n  " + fromAgent + "\n)\n" +
			"and on (cluster, k8s_node_name, reason) node_reason:sightline_gaps_open:current > 0",
	}, {
		"node_behavior_reason:sightline_sensor_gap:current",
		"Those of sensors, for the reasons that no policy or rule on the node has too.",
		gaps + ofSensors() + "\nunless on (cluster, k8s_node_name, reason) " + gaps + ofPolicies(),
	}}
}

// sensorAlerts do not page, and explain no other alert, since no policy depends on a sensor.
func sensorAlerts() []alert {
	const (
		available = "node_behavior:sightline_sensor_available:current"
		gaps      = "node_behavior_reason:sightline_sensor_gap:current"
		excused   = "unless on (cluster, k8s_node_name) node:sightline_node_excused:bool == 1"
	)
	return []alert{{
		name: sensorDown, severity: warning, settings: []setting{{"for", "5m"}, {"window", "15m"}, {"threshold", "4"}},
		summary: "A sensor is down",
		description: "{{ $labels.source }} on " + node + " has " + whenOr("been down since", "failed and recovered ${threshold} times or more in the last ${window}") +
			". What it watches goes unreported.",
		expr: `(
  node_source:sightline_source_down:since
  or (sum_over_time(node_source:sightline_source_recovered:bool[${window}]) >= ${threshold}) * 0
)
and on (cluster, k8s_node_name, source) ` + available + "\n" + excused,
	}, {
		name: sensorGap, severity: warning, settings: []setting{{"for", "15m"}},
		summary:     "A sensor works, but has a gap that does not close",
		description: "The sensor for {{ $labels.behavior }} on " + node + " has had a {{ $labels.reason }} gap for ${for} or more, now in {{ $value }} containers or hosts.",
		expr: gaps + `{reason!="` + string(coverage.ExportFailing) + `"}
unless on (cluster, k8s_node_name, behavior) ` + available + " == 0\n" + excused,
	}, {
		// The gap of a single file is over before a scrape is likely to see it.
		name: scansSkipped, severity: warning, settings: []setting{{"for", "2m"}, {"window", "15m"}, {"threshold", "0"}},
		summary:     "Files or images go unscanned",
		description: "{{ $labels.source }} on " + node + ` has skipped, or failed to scan, about {{ $value | printf "%.0f" }} files or images in the last ${window}.`,
		expr: `sum by (cluster, k8s_node_name, source) (
  increase(sightline_sensor_items_total{outcome=~"skipped|failed|too_large"}[${window}])
  ` + fromAgent + `
) > ${threshold}
unless on (cluster, k8s_node_name, source) (
  min_over_time(` + available + `[${window}]) == 0
  or (` + available + ` and on (cluster, k8s_node_name, behavior) ` + gaps + reasonIn(coverage.ScanSkipped, coverage.ScanFailed) + `)
)
` + unlessExcused,
	}}
}
