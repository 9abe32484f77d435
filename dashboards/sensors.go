package main

import (
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/query"
)

const (
	sensorStates = "node_behavior:sightline_sensor_available:current"
	sensorGaps   = "node_behavior_reason:sightline_workload_gap:current"
)

func sensorsBoard() board {
	sensed := `behavior=~"` + query.SensorBehaviors() + `"`
	return board{
		uid: sensorsUID, title: "Sensors", variables: []variable{node()},
		about: "What each opt-in sensor covers and does. The row of one that is off is Unknown.",
		sections: []section{
			{"Now", [][]panel{{telemetryTile(), controllerTile(), unheardTile()}, {{
				kind: list, title: "Sensors that are down", about: "`kubectl sightline status` has the errors.", trouble: true,
				targets: query1(series(sensorStates, node().filter()) + " == 0"), opens: toNode(),
			}, {
				kind: list, title: "Gaps of sensors", about: "The Node dashboard names the workloads, and explains each reason.", trouble: true,
				targets: query1(series(sensorGaps, node().filter(), sensed)), column: "workloads", descending: true, unit: count, opens: toNode(),
			}}}},
			sensorSection("File integrity", coverage.Integrity, "Changes", "changes, files and scans"),
			sensorSection("Network flows", coverage.Flow, "Flows", "flows and lookups of names"),
			sensorSection("SBOMs", coverage.SBOM, "Scans", "images"),
			sensorSection("Malware", coverage.Malware, "Matches", "executions"),
			{"Host facts", [][]panel{sensorTiles(coverage.Facts), {workGraph(coverage.Facts, "readings")}}},
		},
	}
}

// sensorSection takes a title for the sensor's findings, and a name for what it counts.
func sensorSection(title string, b coverage.Behavior, findings, items string) section {
	here, own := node().filter(), `behavior="`+string(b)+`"`
	return section{title, [][]panel{append(sensorTiles(b), panel{
		kind: tile, title: "Open gaps", about: "Containers and hosts in a gap of the sensor, once for each reason.",
		targets: query1("sum(" + series(sensorGaps, here, own) + ") or sum(" + series(sensorStates, here, own) + ") * 0"), unit: count, steps: noneIs(blue),
	}, panel{
		kind: tile, title: "Covered lately", about: "On all nodes, the covered share of two minutes that ended a minute ago. A dead agent lowers it.",
		targets: query1(judged("min(" + coveredShare("cluster", "namespace_behavior", "2m", own) + ")")), unit: share, steps: fullyCovered(),
	}), {workGraph(b, items), {
		kind: graph, title: "Queue", about: "What waits for the sensor, on the ten nodes with the most.", unit: count, opens: toNode(),
		targets: []target{{"topk(10, " + gauge("sightline_sensor_queued", here, `source="`+string(b.Source())+`"`) + ")", nodeLegend}},
	}, {
		kind: graph, title: findings, about: "The sensor's findings, on the ten nodes with the most.", unit: perSecond, opens: toNode(),
		targets: []target{{"topk(10, " + sumBy("cluster, k8s_node_name", rate("sightline_findings_total", here, own)) + ")", nodeLegend}},
	}}}}
}

func sensorTiles(b coverage.Behavior) []panel {
	states := series(sensorStates, node().filter(), `behavior="`+string(b)+`"`)
	return []panel{{
		kind: tile, title: "Nodes where it works", about: "Those on which the sensor has a fresh canary.",
		targets: query1("sum(" + states + ")"), unit: count, steps: neutral(),
	}, {
		kind: tile, title: "Nodes where it does not", about: "Expected nodes on which the sensor is down, is not running or is not heard from.",
		targets: query1(judged("sum(" + expectedNodes() + " unless on (cluster, k8s_node_name) " + states + " == 1 or " + expectedNodes() + " * 0)\n" +
			"and on () count(" + states + ")")),
		unit: count, steps: noneIs(green),
	}}
}

func workGraph(b coverage.Behavior, items string) panel {
	return panel{
		kind: graph, title: "Work", about: "The " + items + " that the sensor has finished with, by outcome.", unit: perSecond,
		targets: []target{{sumBy("outcome", rate("sightline_sensor_items_total", node().filter(), `source="`+string(b.Source())+`"`)), "{{outcome}}"}},
	}
}
