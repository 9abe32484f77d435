//go:build cluster

package cluster

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metricsql"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/coverage"
)

// panel is also a row, or a whole dashboard.
type panel struct {
	Targets    []struct{ Expr string }
	Panels     []panel
	Templating struct {
		List []struct{ Type, Query string }
	}
}

func (p panel) queries() (all []string) {
	for _, target := range p.Targets {
		all = append(all, target.Expr)
	}
	for _, variable := range p.Templating.List {
		if variable.Type == "query" {
			all = append(all, regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).ReplaceAllString(variable.Query, "group by ($2) ($1)"))
		}
	}
	for _, inner := range p.Panels {
		all = append(all, inner.queries()...)
	}
	return all
}

// panelQueries reads the dashboards where Grafana's sidecar would.
func (m *monitored) panelQueries(t *testing.T) (all []string) {
	var list corev1.ConfigMapList
	must(t, m.api.List(t.Context(), &list, client.MatchingLabels{"grafana_dashboard": "1"}))
	plain, err := filepath.Glob(moduleRoot + "/dashboards/*.json")
	must(t, err)
	must(t, equal("the number of dashboards", len(list.Items), max(len(plain), 1)))
	for _, item := range list.Items {
		for name, content := range item.Data {
			var dashboard panel
			must(t, json.Unmarshal([]byte(content), &dashboard))
			must(t, equal("whether "+name+" has queries", len(dashboard.queries()) > 0, true))
			all = append(all, dashboard.queries()...)
		}
	}
	return all
}

// ruleQueries also checks that Prometheus has had no trouble with them.
func (m *monitored) ruleQueries(t *testing.T) (all []string) {
	loaded, err := m.prometheus.Rules(t.Context(), nil)
	must(t, err)
	for _, group := range loaded.Groups {
		for _, rule := range group.Rules {
			switch r := rule.(type) {
			case promv1.RecordingRule:
				all = append(all, r.Query)
			case promv1.AlertingRule:
				all = append(all, r.Query)
			}
		}
	}
	must(t, equal("whether there are rules", len(all) > 0, true))
	failures, err := endpoint{m.web, prometheusAddress}.series(t, "prometheus_rule_evaluation_failures_total", "")
	must(t, err)
	for name, count := range failures {
		must(t, equal(name, count, 0))
	}
	return all
}

// testQueries runs every query over the whole time so far, and wants each selector to have matched
// something: those of the sensors if they are on, and else all the others.
func (m *monitored) testQueries(t *testing.T, sensors bool) {
	labels, _, _, err := m.prometheus.LabelNames(t.Context(), nil, time.Time{}, time.Time{})
	must(t, err)
	variables := strings.NewReplacer(
		"$__rate_interval", "20s", "$__interval", "10s", "$__range", "1h", "${cluster:regex}", strings.Join(routes(), "|"),
		"${node:regex}", m.busy.Name, "${namespace:regex}", ".*", "${policy:regex}", m.name)
	queries, selectors := slices.Concat(m.ruleQueries(t), m.panelQueries(t)), map[string]bool{}
	for _, query := range queries {
		query = variables.Replace(query)
		if _, _, _, err := m.prometheus.QueryRange(t.Context(), query, promv1.Range{Start: m.began, End: time.Now(), Step: 10 * time.Second}); err != nil {
			t.Errorf("%s: %v", query, err)
			continue
		}
		parsed, err := metricsql.Parse(query)
		must(t, err)
		var used []string
		ofSensors := false
		metricsql.VisitAll(parsed, func(part metricsql.Expr) {
			if selector, ok := part.(*metricsql.MetricExpr); ok {
				needs := needsSensor(selector)
				if ofSensors = ofSensors || needs; needs == sensors {
					selectors[string(selector.AppendString(nil))] = true
				}
			}
			used = append(used, named(part)...)
		})
		for _, label := range used {
			if ofSensors == sensors && !slices.Contains(labels, model.LabelName(label)) {
				t.Errorf("no series has the label %s of %s", label, query)
			}
		}
	}
	must(t, equal("whether there are selectors", len(selectors) > 0, true))
	// The counters of coverage are a minute behind.
	unmatched := slices.Sorted(maps.Keys(selectors))
	await(t, 90*time.Second, "every selector to match", func() error {
		unmatched = slices.DeleteFunc(unmatched, func(selector string) bool { return len(m.prometheus.seen(t, selector)) > 0 })
		return equal("what nothing has ever matched", strings.Join(unmatched, "\n"), "")
	})
	t.Logf("%d queries, with %d selectors", len(queries), len(selectors))
}

// needsSensor reports whether only an agent with a sensor has series that a selector matches.
func needsSensor(selector *metricsql.MetricExpr) bool {
	ofOthers := func(value string) bool {
		return !slices.ContainsFunc(coverage.Sensors(), func(b coverage.Behavior) bool { return value == string(b) || value == string(b.Source()) })
	}
	return slices.ContainsFunc(slices.Concat(selector.LabelFilterss...), func(filter metricsql.LabelFilter) bool {
		return !filter.IsNegative && (strings.Contains(filter.Value, "sightline_sensor_") || !slices.ContainsFunc(strings.Split(filter.Value, "|"), ofOthers))
	})
}

// named returns the labels by which a part of a query filters, groups or joins.
func named(part metricsql.Expr) (labels []string) {
	switch e := part.(type) {
	case *metricsql.MetricExpr:
		for _, filter := range slices.Concat(e.LabelFilterss...) {
			labels = append(labels, filter.Label)
		}
	case *metricsql.AggrFuncExpr:
		labels = e.Modifier.Args
	case *metricsql.BinaryOpExpr:
		labels = slices.Concat(e.GroupModifier.Args, e.JoinModifier.Args)
	}
	return labels
}
