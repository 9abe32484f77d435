{{- if .Values.podMonitor.enabled }}
{{- $collector := eq (include "sightline.scrapeTarget" .) "collector" }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "sightline.metadata" (list . "metrics" .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- omit (include "sightline.selectorLabels" (list . "metrics") | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: {{ ternary "[collector]" "[agent, controller]" $collector }}}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ int .Values.podMonitor.intervalSeconds }}s
      {{- /* The Collector's job and instance labels are all that tells the processes apart. */}}
      honorLabels: {{ $collector }}
      {{- if or $collector .Values.telemetry.clusterName }}
      relabelings:
        {{- if $collector }}
        {{- /* They would name the Collector, and begin every series anew when it is replaced. */}}
        - {action: labeldrop, regex: pod|container}
        {{- end }}
        {{- with .Values.telemetry.clusterName }}
        - {action: replace, targetLabel: cluster, replacement: {{ replace "$" "$$" . | quote }}}
        {{- end }}
      {{- end }}
{{- end }}
