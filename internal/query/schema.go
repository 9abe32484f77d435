// Package query checks PromQL against the catalogues of metrics and reasons. Prometheus answers a
// misspelt name with an empty result, which in an alert looks like good health.
package query

import (
	"fmt"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/telemetry"
)

// Schema knows the series that a query may name, and their labels.
type Schema struct {
	series map[string][]string // their labels
	values map[string][]string // of the labels that have a closed set of them
}

type rule struct {
	Record, Alert, Expr string
	Labels, Annotations map[string]string
}

// NewSchema returns the metric catalogue's series and those that a Prometheus rule file records. It
// fails if one of the rules does not pass Check, or has an annotation that names a label that its
// alert lacks.
func NewSchema(ruleFile []byte) (*Schema, error) {
	var file struct {
		Groups []struct{ Rules []rule }
	}
	if err := yaml.Unmarshal(ruleFile, &file); err != nil {
		return nil, fmt.Errorf("read rules: %w", err)
	}
	s := &Schema{
		series: map[string][]string{"ALERTS": {"alertname", "alertstate", "severity"}},
		values: map[string][]string{"alertstate": {"pending", "firing"}},
	}
	for _, r := range coverage.Reasons() {
		s.values["reason"] = append(s.values["reason"], string(r))
	}
	for _, m := range telemetry.Metrics() {
		s.addMetric(m)
	}
	var rules []rule
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	for _, r := range rules {
		if r.Alert != "" {
			s.values["alertname"] = append(s.values["alertname"], r.Alert)
		}
	}
	for _, r := range rules {
		if err := s.addRule(r); err != nil {
			return nil, fmt.Errorf("rule %s%s: %w", r.Record, r.Alert, err)
		}
	}
	return s, nil
}

func (s *Schema) addMetric(m telemetry.Metric) {
	labels := []string{"cluster", "job", "instance"} // from the scrape
	for _, l := range m.Labels {
		labels = append(labels, l.Name)
	}
	s.series["ALERTS"] = union(s.series["ALERTS"], labels)
	if m.Type != telemetry.Histogram {
		s.series[m.Prometheus] = labels
		return
	}
	s.series[m.Prometheus+"_bucket"] = union(labels, []string{"le"})
	s.series[m.Prometheus+"_sum"] = labels
	s.series[m.Prometheus+"_count"] = labels
}

func (s *Schema) addRule(r rule) error {
	if r.Record != "" {
		if _, ok := s.series[r.Record]; ok {
			return fmt.Errorf("%s exists already", r.Record)
		}
		s.series[r.Record] = nil // a rule may read its own last result
	}
	labels, err := s.Check(r.Expr)
	if err != nil {
		return err
	}
	if r.Record != "" {
		s.series[r.Record] = labels
	}
	reference := regexp.MustCompile(`\$labels\.(\w+)`)
	for name, text := range r.Annotations {
		for _, found := range reference.FindAllStringSubmatch(text, -1) {
			if !slices.Contains(labels, found[1]) {
				return fmt.Errorf("%s: the alert has no label %s", name, found[1])
			}
		}
	}
	return nil
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
