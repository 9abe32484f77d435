package main

func pipelineBoard() board {
	here := node().filter()
	events := func(stage string) string { return rate("sightline_events_"+stage+"_total", here) }
	sinks := series("node_sink:sightline_sink_available:current", here)
	bySink := func(title, about, name string, trouble bool) panel {
		expr := sumBy("sink", rate(name, here))
		if trouble {
			expr += " > 0"
		}
		return panel{kind: graph, title: title, about: about, unit: perSecond, trouble: trouble, targets: []target{{expr, "{{sink}}"}}}
	}
	return board{
		uid: pipelineUID, title: "Event pipeline", variables: []variable{node()},
		about: "From the kernel to each destination: what was observed, what arrived, and where the rest was lost.",
		sections: []section{{"Events", [][]panel{{unheardTile(), {
			kind: tile, title: "Observed", about: "Operations that matched a rule.",
			targets: query1("sum(" + events("observed") + ")"), unit: perSecond, steps: neutral(),
		}, {
			kind: tile, title: "Dropped", about: "Those whose details were lost.",
			targets: query1("sum(" + events("dropped") + ")"), unit: perSecond, steps: []step{{0, blue}, {1e-9, red}},
		}, {
			kind: tile, title: "Sinks failing", about: "Counted once for each node, and once for the controllers.",
			targets: query1("sum(1 - " + sinks + ")"), unit: count, steps: noneIs(blue),
		}}, {{
			kind: graph, title: "Conservation", about: "Observed is delivered plus dropped, apart from what is on its way.", unit: perSecond,
			targets: []target{
				{"sum(" + events("observed") + ")", "observed"},
				{"sum(" + events("delivered") + ")", "delivered"},
				{"sum(" + events("dropped") + ")", "dropped"},
			},
		}, {
			kind: graph, title: "Observed by source", about: "Canaries are not counted, so an idle source is at zero.", unit: perSecond,
			targets: []target{{sumBy("source", events("observed")), "{{source}}"}},
		}, {
			kind: graph, title: "Busiest nodes", about: "The ten that observe the most.", unit: perSecond, opens: toNode(),
			targets: []target{{"topk(10, " + sumBy("cluster, k8s_node_name", events("observed")) + ")", nodeLegend}},
		}}, {dropsGraph(), {
			kind: graph, title: "Drops by node", about: "The ten that drop the most.", unit: perSecond, trouble: true, opens: toNode(),
			targets: []target{{"topk(10, " + sumBy("cluster, k8s_node_name", events("dropped")) + " > 0)", nodeLegend}},
		}}}}, {"Sinks", [][]panel{{{
			kind: timeline, title: "State of sinks", about: "Failing if it fails on any chosen node. The loss of telemetry itself shows only if Prometheus scrapes the pods.",
			targets: []target{{"min by (cluster, sink) (" + worstState(sinks, lastKnown(sinks, "cluster", heard()), "-1") + ")", "{{cluster}} {{sink}}"}},
			unit:    plain, states: either("Working", "Failing"),
		}, {
			kind: list, title: "Failing sinks", about: "`kubectl sightline status` has the error.", trouble: true, opens: toNode(),
			targets: query1(milliseconds(series("node_sink:sightline_sink_failing:since", here))), column: "since", unit: date,
		}}, {
			bySink("Sent", "What the destinations took.", "sightline_sink_sent_total", false),
			{
				kind: graph, title: "Queued", about: "A queue that only grows will overflow.", unit: count,
				targets: []target{{sumBy("sink", gauge("sightline_sink_queued", here)), "{{sink}}"}},
			},
			bySink("Suppressed", "What a rate limit held back on purpose.", "sightline_sink_suppressed_total", true),
			bySink("Lost", "What will never arrive.", "sightline_sink_dropped_total", true),
		}}}},
	}
}

func dropsGraph() panel {
	return panel{
		kind: graph, title: "Drops by cause", about: "Dropped events were still counted and, under an enforce policy, refused.", unit: perSecond, trouble: true,
		targets: []target{{sumBy("source, reason", rate("sightline_events_dropped_total", node().filter())) + " > 0", "{{source}} {{reason}}"}},
	}
}
