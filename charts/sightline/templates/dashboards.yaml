{{- if .Values.dashboards.enabled }}
{{- $dashboards := .Values.dashboards }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
{{- $name := base $path | trimSuffix ".json" | trimPrefix "sightline-" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sightline.name" (list $ (printf "dashboard-%s" $name)) }}
  namespace: {{ $dashboards.namespace | default $.Release.Namespace | quote }}
  labels: {{- include "sightline.labels" (list $ "dashboard" $dashboards.labels) | nindent 4 }}
  {{- with $dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- /* The sidecar puts the files of all charts in one folder. */}}
  sightline-{{ $name }}.json: {{ $.Files.Get $path | toJson }}
{{- end }}
{{- end }}
