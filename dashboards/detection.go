package main

import "github.com/sightline-runtime/sightline/coverage"

func ruleStates() []state {
	return []state{{0, unknown, grey}, {1, "Failing", red}, {2, "Learning", blue}, {3, "Partial baseline", orange}, {4, "Ready", green}}
}

func detectionSection(within string) section {
	state := series("rule:sightline_rule_state:current")
	baselines := func(state string) string {
		return judged("sum(" + gauge("sightline_baselines", `state="`+state+`"`) + ")")
	}
	waiting := gauge("sightline_workload_gap", within,
		`reason=~"`+string(coverage.BaselineLearning+"|"+coverage.BaselinePartial+"|"+coverage.IdentityPending)+`"`)
	return section{"Rules and baselines", [][]panel{{{
		kind: tile, title: "Rules that cannot run", about: "Detection rules that are failing or Unknown. It is Unknown too if there is no rule.",
		targets: query1(judged("sum(" + state + " < bool 2)")), unit: count, steps: noneIs(green),
	}, {
		kind: tile, title: "Baselines being learned", about: "The rules that require one of them do not run yet.",
		targets: query1(baselines("Learning")), unit: count, steps: neutral(),
	}, {
		kind: tile, title: "Full baselines", about: "Completed, with no gap in the learning window.",
		targets: query1(baselines("Full")), unit: count, steps: neutral(),
	}, {
		kind: tile, title: "Partial baselines", about: "Completed across a gap. `kubectl describe baseline NAME` lists the gaps.",
		targets: query1(baselines("Partial")), unit: count, steps: []step{{0, blue}, {1, orange}},
	}}, {{
		kind: timeline, title: "State of rules", about: "The worst state of each detection rule in each step.",
		targets: []target{{worstState(state, lastKnown(state, "cluster", leaders()), "0"), "{{cluster}} {{rule}}"}},
		unit:    plain, states: ruleStates(),
	}, {
		kind: list, title: "Without a full baseline", about: "Containers whose baseline is being learned, is Partial or cannot be chosen. A row with no pod is a host.", trouble: true,
		targets: query1("group by (cluster, k8s_node_name, workload_namespace, workload_pod, workload_container, reason) (" + waiting + ")"), opens: toNode(),
	}}}}
}
