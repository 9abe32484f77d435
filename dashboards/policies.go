package main

func policiesBoard() board {
	chosen, within := policy().filter(), namespace().filter()
	ready := series("policy:sightline_policy_ready:current", chosen)
	pods := func(state string) string {
		return sumBy("cluster, policy", gauge("sightline_policy_pods", chosen, `state="`+state+`"`))
	}
	uncovered := pods("selected") + "\n- " + pods("covered")
	return board{
		uid: policiesUID, title: "Policies and workloads", variables: []variable{policy(), namespace()},
		about: "Which policies and rules hold, what they find, and which namespaces and pods lose coverage.",
		sections: []section{{"Policies", [][]panel{{controllerTile(), policiesNotReadyTile(chosen), {
			kind: tile, title: "Pods selected", about: "A pod counts once for each policy that selects it.",
			targets: query1(judged("sum(" + pods("selected") + ")")), unit: count, steps: neutral(),
		}, {
			kind: tile, title: "Pods not covered", about: "Those of them that are failing or unknown.",
			targets: query1(judged("sum(" + uncovered + ")")), unit: count, steps: noneIs(green),
		}}, {{
			kind: timeline, title: "Ready", about: "The worst of each policy's Ready condition in each step.",
			targets: []target{{worstState(ready, lastKnown(ready, "cluster", leaders()), "-1"), "{{cluster}} {{policy}}"}},
			unit:    plain, states: either("Ready", "Not Ready"), opens: toPolicy(),
		}, {
			kind: list, title: "Pods not covered, by policy", about: "`kubectl describe rpol NAME` names them.",
			targets: query1(uncovered), column: "pods", descending: true, unit: count, steps: noneIs(green), opens: toPolicy(),
		}}, {{
			kind: graph, title: "Findings", about: "In all namespaces. No findings means that nothing happened only while the policy is Ready.", unit: perSecond,
			targets: []target{{sumBy("policy, behavior, action", rate("sightline_findings_total", chosen)), "{{policy}} {{behavior}} {{action}}"}},
			opens:   toPolicy(),
		}, {
			kind: graph, title: "Findings by node", about: "The ten nodes with the most.", unit: perSecond,
			targets: []target{{"topk(10, " + sumBy("cluster, k8s_node_name", rate("sightline_findings_total", chosen)) + ")", nodeLegend}},
			opens:   toNode(),
		}}}}, detectionSection(within), {"Workloads", [][]panel{{{
			kind: list, title: "Covered in this range", about: "Of the time on record, under any policy, rule or sensor. `kubectl sightline attest` accounts for the rest too.",
			targets: query1(coveredShare("cluster, workload_namespace, behavior", "namespace_behavior", "$__range", within)),
			column:  "covered", unit: share, steps: []step{{0, red}, {0.9, orange}, {0.999995, blue}}, opens: toNamespace(),
		}, workloadGapsList(within, toNode())}, {{
			kind: graph, title: "Time not covered, by behavior", about: "The share of the chosen namespaces' expected time that was lost.", unit: share,
			targets: []target{{"1 - (" + coveredShare("behavior", "namespace_behavior", "$__interval", within) + ")", "{{behavior}}"}},
		}}}}},
	}
}
