package query_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sightline-runtime/sightline/internal/query"
)

const rules = `
groups:
- rules:
  - {record: "node:down", expr: "min by (cluster, k8s_node_name) (node:down or sightline_source_available)"}
  - {alert: Down, expr: "node:down == 0", annotations: {description: "{{ $labels.k8s_node_name }}"}}
`

func schema(t *testing.T) *query.Schema {
	s, err := query.NewSchema([]byte(rules))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestCheckGivesTheResultsLabels(t *testing.T) {
	s := schema(t)
	for q, want := range map[string]string{
		`node:down * 2`: "cluster k8s_node_name",
		`sum(rate(sightline_attach_failures_total{reason=~"AttachFailed|CapacityExceeded"}[5m]))`: "",
		`sum without (job, instance) (sightline_source_available)`:                                "cluster k8s_node_name source",
		`topk by (cluster) (1, node:down)`:                                                        "cluster k8s_node_name",
		`histogram_quantile(0.9, sum by (le, source) (sightline_canary_duration_seconds_bucket))`: "source",
		`node:down * on (k8s_node_name) group_left (source) sightline_source_available`:           "cluster k8s_node_name source",
		`sightline_source_available * on (k8s_node_name) group_right (source) node:down`:          "cluster k8s_node_name source",
		`node:down / on (cluster) node:down`:                                                      "cluster",
		`node:down unless on (cluster) ALERTS{alertname="Down"}`:                                  "cluster k8s_node_name",
		`absent(node:down)`: "",
	} {
		if got, err := s.Check(q); err != nil || !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s: got %v, %v; want %s", q, got, err, want)
		}
	}
}

func TestCheckRefusesWhatWouldMatchNothing(t *testing.T) {
	s := schema(t)
	for q, want := range map[string]string{
		`rate(sightline_source_failures[5m])`:                                "no series sightline_source_failures",
		`sightline_canary_duration_seconds`:                                  "no series",
		`{job="sightline"}`:                                                  "does not name one series",
		`sightline_source_available{node="a"}`:                               "no label node",
		`sum by (source) (node:down)`:                                        "no label source",
		`sum by (job) (sum by (source) (sightline_source_available))`:        "no label job",
		`sightline_source_available and on (source) node:down`:               "no label source",
		`node:down and on (source) sightline_source_available`:               "no label source",
		`node:down and ignoring (pod) node:down`:                             "no label pod",
		`node:down * on (cluster) group_left (sink) node:down`:               "no label sink",
		`sightline_source_available unless node:down`:                        "never match",
		`histogram_quantile(0.9, sum(sightline_attach_delay_seconds_count))`: "no label le",
		`sightline_gaps_open{reason=~"AttachFailed|AttachFailure"}`:          `no reason "AttachFailure"`,
		`ALERTS{alertname="Up"}`:                                             `no alertname "Up"`,
		`sum by (b) (label_replace(node:down, "a", "x", "", ""))`:            "no label b",
		`label_replace(node:down, "a", "$1", "b", "(.*)")`:                   "cannot be checked",
		`sum(node:down`: "unparsed",
	} {
		if _, err := s.Check(q); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", q, err, want)
		}
	}
}

func TestNewSchemaRefusesBadRules(t *testing.T) {
	for rule, want := range map[string]string{
		`{alert: A, expr: "node:down", annotations: {summary: "{{ $labels.source }}"}}`: "rule A: summary: the alert has no label source",
		`{record: a, expr: b}` + "\n  - {record: b, expr: 'vector(1)'}":                 "rule a: there is no series b",
		`{record: "node:down", expr: "vector(1)"}`:                                      "exists already",
		`[`: "read rules",
	} {
		if _, err := query.NewSchema([]byte(rules + "  - " + rule)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rule, err, want)
		}
	}
}
