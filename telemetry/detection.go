package telemetry

import "github.com/sightline-runtime/sightline/coverage"

// Rule is the status of a DetectionRule.
type Rule struct {
	Name string
	// Ready is the status of that condition: True, False or Unknown.
	Ready string
	// Waiting is BaselineLearning or BaselinePartial if nothing worse keeps it from being Ready.
	Waiting coverage.Reason
}

// Baseline is the status of one.
type Baseline struct {
	Host, Completed, Partial bool
}

func detectionMetrics() []instrument {
	return []instrument{{Metric: Metric{
		Name: "sightline.rule.state", Prometheus: "sightline_rule_state", Type: Gauge, Unit: "{state}",
		Labels: []Label{label("rule", "The DetectionRule.")},
		Help:   "The rule's worst state: 0 Unknown, 1 failing, 2 waiting for a baseline, 3 running on a Partial baseline, 4 Ready.",
	}, points: func(snap *snapshot, emit emit) {
		for _, r := range snap.cluster.Rules {
			emit(r.state(), r.Name)
		}
	}}, {Metric: Metric{
		Name: "sightline.baselines", Prometheus: "sightline_baselines", Type: Gauge, Unit: "{baseline}",
		Labels: []Label{label("scope", "`Container` or `Host`."), label("state", "`Learning` or, once Completed, `Full` or `Partial`.")},
		Help:   "The cluster's baselines.",
	}, points: baselineCounts}}
}

func (r Rule) state() float64 {
	switch {
	case r.Ready == "True":
		return 4
	case r.Ready != "False":
		return 0
	case r.Waiting == coverage.BaselinePartial:
		return 3
	case r.Waiting == coverage.BaselineLearning:
		return 2
	default:
		return 1
	}
}

func baselineCounts(snap *snapshot, emit emit) {
	if snap.cluster.LastPass.IsZero() {
		return // a replica that does not lead knows of none
	}
	counts := map[Baseline]int{}
	for _, b := range snap.cluster.Baselines {
		b.Partial = b.Partial && b.Completed
		counts[b]++
	}
	for scope, host := range map[string]bool{"Container": false, "Host": true} {
		emit(float64(counts[Baseline{Host: host}]), scope, "Learning")
		emit(float64(counts[Baseline{Host: host, Completed: true}]), scope, "Full")
		emit(float64(counts[Baseline{Host: host, Completed: true, Partial: true}]), scope, "Partial")
	}
}
