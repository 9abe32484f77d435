package main

func costBoard() board {
	const agent, controller = `sightline_component="agent"`, `sightline_component="controller"`
	here := node().filter()
	cpu := sumBy("cluster, k8s_node_name", rate("process_cpu_time_seconds_total", agent, here))
	memory := gauge("process_memory_usage_bytes", agent, here)
	writes := rate("sightline_api_writes_total", here)
	return board{
		uid: costUID, title: "Agent cost", variables: []variable{node()},
		about: "What Sightline's own processes use: CPU, memory, kernel maps and writes to the API server.",
		sections: []section{{"Agents", [][]panel{{unheardTile(), {
			kind: tile, title: "CPU, all agents", about: "The sum over the chosen nodes.",
			targets: query1("sum(" + cpu + ")"), unit: cores, steps: neutral(),
		}, {
			kind: tile, title: "Memory, largest agent", about: "Its container is also charged for the BPF maps.",
			targets: query1("max(" + memory + ")"), unit: bytes, steps: neutral(),
		}, {
			kind: tile, title: "API writes", about: "By the chosen nodes' agents and, with all nodes chosen, the controller.",
			targets: query1("sum(" + writes + ")"), unit: perSecond, steps: neutral(),
		}}, {{
			kind: graph, title: "CPU", about: "The ten busiest agents.", unit: cores, opens: toNode(),
			targets: []target{{"topk(10, " + cpu + ")", nodeLegend}},
		}, {
			kind: graph, title: "Memory", about: "The ten largest agents.", unit: bytes, opens: toNode(),
			targets: []target{{"topk(10, " + memory + ")", nodeLegend}},
		}, {
			kind: graph, title: "Fullest maps", about: "The ten that are nearest to their capacity.", unit: share, opens: toNode(),
			targets: []target{{"topk(10, " + series("node_map:sightline_map_fill:ratio", here) + ")", nodeLegend + " {{map}}"}},
		}}, {canaryGraph(), attachDelayGraph(), {
			kind: list, title: "Versions", about: "More than one version is a rollout, or one that is stuck.", column: "nodes", descending: true, unit: count,
			targets: query1("count by (cluster, version) (" + gauge("sightline_build_info", agent, here) + ")"),
		}}}}, {"Control plane", [][]panel{{{
			kind: graph, title: "API writes by resource", about: "An idle agent only renews its Lease.", unit: perSecond,
			targets: []target{{sumBy("sightline_component, resource, outcome", writes), "{{sightline_component}} {{resource}} {{outcome}}"}},
		}, {
			kind: graph, title: "Controller's CPU", about: "Of the busiest replica.", unit: cores,
			targets: []target{{sumBy("cluster", rate("process_cpu_time_seconds_total", controller)), "{{cluster}} controller"}},
		}, {
			kind: graph, title: "Controller's memory", about: "Of the largest replica. It grows with the cluster's pods and nodes.", unit: bytes,
			targets: []target{{gauge("process_memory_usage_bytes", controller), "{{cluster}} controller"}},
		}}}}},
	}
}
