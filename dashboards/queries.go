package main

import (
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/telemetry"
)

// variable is a dashboard variable that filters by a label.
type variable struct {
	name, title, label string
	// series offers its values.
	series string
}

func cluster() variable {
	return variable{"cluster", "Cluster", "cluster", "cluster:sightline_process:heartbeat"}
}

func node() variable {
	return variable{"node", "Node", "k8s_node_name", "node:sightline_node_excused:bool"}
}

func namespace() variable {
	return variable{"namespace", "Namespace", "workload_namespace", "namespace_behavior:sightline_coverage_expected:rate"}
}

func policy() variable {
	return variable{"policy", "Policy", "policy", "policy:sightline_policy_ready:current"}
}

// filter uses a raw string, because Grafana escapes a value for a regular expression but, depending
// on its version, not for the quotes around it.
func (v variable) filter() string { return v.label + "=~`${" + v.name + ":regex}`" }

// series selects from the chosen clusters.
func series(name string, filters ...string) string {
	return name + "{" + strings.Join(append([]string{cluster().filter()}, filters...), ", ") + "}"
}

// Whose word counts: the recording rules decide that, for alerts and dashboards alike.
func leaders() string { return series("cluster_instance:sightline_leader:last_pass") }
func agents() string  { return series("node_instance:sightline_agent:heartbeat", node().filter()) }
func living() string  { return series("instance:sightline_process:heartbeat") }
func heard() string   { return series("cluster:sightline_process:heartbeat") }

// knownClusters are those that were heard in the last day.
func knownClusters() string { return "max_over_time(" + heard() + "[1d])" }

// judged empties a figure if any chosen cluster has no controller, for then it would leave that one out.
func judged(figure string) string {
	return "(" + figure + ")\nunless on () (" + knownClusters() + " unless on (cluster) " + leaders() + ")"
}

// gauge is the current value of a metric of the catalogue.
func gauge(name string, filters ...string) string {
	return once(name, series(name, filters...))
}

func rate(name string, filters ...string) string {
	return once(name, "rate("+series(name, filters...)+"[$__rate_interval])")
}

// once drops the series of dead processes, and the second copy of one that arrives by two routes.
func once(name, expr string) string {
	m := metric(name)
	labels, speakers := []string{"cluster"}, living()
	for _, l := range m.Labels {
		labels = append(labels, l.Name)
	}
	if m.Type == telemetry.Histogram {
		labels = append(labels, "le")
	}
	switch {
	case !slices.Contains(m.From, telemetry.Agent):
		speakers = leaders()
	case !slices.Contains(m.From, telemetry.Controller):
		speakers = series("node_instance:sightline_agent:heartbeat")
	}
	return "max by (" + strings.Join(labels, ", ") + ") (\n  " + expr + "\n  and on (cluster, job, instance) " + speakers + "\n)"
}

// metric finds a series in the catalogue. An unknown one is left for the check of the query to name.
func metric(name string) telemetry.Metric {
	for _, m := range telemetry.Metrics() {
		if m.Prometheus == strings.TrimSuffix(name, "_bucket") {
			return m
		}
	}
	return telemetry.Metric{}
}

func sumBy(labels, expr string) string { return "sum by (" + labels + ") (" + expr + ")" }

func quantile(q, labels, buckets string) string {
	return "histogram_quantile(" + q + ", " + sumBy(strings.TrimSuffix("le, "+labels, ", "), rate(buckets, node().filter())) + ")"
}

// worstState is the lowest value of each step, so that zooming out hides no outage. For as long as a
// row is wanted but has no value, it has the one that stands for Unknown.
func worstState(state, wanted, unknown string) string {
	return "(min_over_time(" + state + "[$__interval]) and " + wanted + ")\nor (" + wanted + ") * 0 + " + unknown
}

// lastKnown holds a series' last value for a day while whoever should export it is not heard.
func lastKnown(recorded, on, speakers string) string {
	return "(" + recorded + " or (last_over_time(" + recorded + "[1d]) unless on (" + on + ") " + speakers + "))"
}

// milliseconds turns a Unix time into what Grafana's date units take.
func milliseconds(seconds string) string { return "(" + seconds + ") * 1000" }

// coveredShare is the share of the expected time that was covered in a window.
func coveredShare(labels, level, window string, filters ...string) string {
	total := func(kind string) string {
		return sumBy(labels, "sum_over_time("+series(level+":sightline_coverage_"+kind+":rate", filters...)+"["+window+"])")
	}
	return "1 - " + total("lost") + "\n  / " + total("expected")
}
