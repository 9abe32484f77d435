package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// dialect is a way to write the one rule group: as a plain file, or as a template of the chart.
type dialect struct {
	// value writes a setting. The alert's key is empty for a shared one.
	value func(key string, s setting) string
	// literal protects Prometheus's own templates.
	literal func(string) string
	labels  func(alert) string
	// optional wraps an alert in its switch.
	optional func(a alert, rule string) string
}

func plainRules() string {
	return "# " + generated + "\n" + dialect{
		value:    func(_ string, s setting) string { return s.preset },
		literal:  func(text string) string { return text },
		labels:   func(a alert) string { return "{severity: " + a.severity + "}" },
		optional: func(_ alert, rule string) string { return rule },
	}.groups()
}

func chartRules() string {
	return "{{/* " + generated + " */}}\n" + `
{{/* Takes the labels of one alert, then those of all. An alert's own win. */}}
{{- define "sightline.alertLabels" -}}
{{- $labels := merge dict (index . 0 | default dict) (index . 1 | default dict) }}
{{- range $name := list "alertname" "alertstate" "cluster" "k8s_node_name" "reason" "source" "sink" "map" "policy" "rule" "sightline_component" }}
{{- if hasKey $labels $name }}
{{- fail (printf "alerts: the label %q comes from the series, and an alert cannot set it" $name) }}
{{- end }}
{{- end }}
{{- toJson $labels }}
{{- end }}

{{/* Takes .Values.alerts. */}}
{{- define "sightline.ruleGroups" -}}
` + dialect{
		value: func(key string, s setting) string {
			if key != "" {
				return "{{ ." + key + "." + s.name + " }}"
			}
			if s.name == "runbookURL" {
				return `{{ .runbookURL | trimSuffix "/" | trim }}`
			}
			return "{{ ." + s.name + " }}"
		},
		literal: strings.NewReplacer("{{", `{{ "{{" }}`).Replace,
		labels: func(a alert) string {
			return `{{ include "sightline.alertLabels" (list .` + a.key() + ".labels .labels) }}"
		},
		optional: func(a alert, rule string) string {
			return "{{- if ." + a.key() + ".enabled }}\n" + rule + "\n{{- end }}"
		},
	}.groups() + "{{- end }}\n"
}

// groups writes a single group, because only the rules of one group see each other's results from
// the same evaluation.
func (d dialect) groups() string {
	var rules []string
	for _, r := range records() {
		rules = append(rules, d.expand(alert{}, fmt.Sprintf("# %s\n- record: %s\n  expr: |-\n%s", r.help, r.name, indent(4, r.expr))))
	}
	for _, a := range alerts() {
		rule := d.expand(a, fmt.Sprintf(`- alert: %s
  expr: |-
%s
  for: ${for}
  keep_firing_for: ${keepFiringFor}
  annotations:
    summary: %s
    description: >-
      %s
    runbook_url: >-
      ${runbookURL}/%s`, a.name, indent(4, a.expr), a.summary, a.description, a.runbook()))
		rules = append(rules, d.optional(a, rule+"\n  labels: "+d.labels(a)))
	}
	return d.expand(alert{}, "groups:\n  - name: sightline\n    interval: ${interval}\n    rules:\n") +
		indent(6, strings.Join(rules, "\n")) + "\n"
}

// expand replaces each ${NAME}. One that names no setting stays, for the check to refuse.
func (d dialect) expand(a alert, text string) string {
	return placeholders().ReplaceAllStringFunc(d.literal(text), func(found string) string {
		named := func(s setting) bool { return found == "${"+s.name+"}" }
		if i := slices.IndexFunc(a.settings, named); i >= 0 {
			return d.value(a.key(), a.settings[i])
		}
		if i := slices.IndexFunc(sharedSettings(), named); i >= 0 {
			return d.value("", sharedSettings()[i])
		}
		return found
	})
}

func placeholders() *regexp.Regexp { return regexp.MustCompile(`\$\{\w+\}`) }

// key is the alert's name in the chart's values.
func (a alert) key() string {
	name := strings.TrimPrefix(a.name, "Sightline")
	return strings.ToLower(name[:1]) + name[1:]
}

// runbook is the name of its file in docs/runbooks.
func (a alert) runbook() string {
	return strings.ToLower(regexp.MustCompile(`[A-Z]`).ReplaceAllString(a.key(), "-$0")) + ".md"
}

func indent(spaces int, text string) string {
	margin := strings.Repeat(" ", spaces)
	return margin + strings.ReplaceAll(text, "\n", "\n"+margin)
}
