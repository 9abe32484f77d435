{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "sightline.metadata" (list . "rules" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- include "sightline.ruleGroups" .Values.alerts | nindent 2 }}
{{- end }}
