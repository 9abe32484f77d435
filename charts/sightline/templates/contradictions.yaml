{{- /* Values that the schema admits one by one, but that cannot work together. Nothing is rendered. */}}
{{- $telemetry := .Values.telemetry }}
{{- $otlp := $telemetry.otlp }}
{{- $collector := .Values.collector }}

{{- range list "headersSecret" "headers" "caSecret" "clientSecret" }}
  {{- if and (get $otlp .) (not $otlp.endpoint) }}
    {{- fail (printf "telemetry.otlp.%s is of no use without telemetry.otlp.endpoint" .) }}
  {{- end }}
{{- end }}
{{- range list "caSecret" "clientSecret" }}
  {{- if and (get $otlp .) (hasPrefix "http://" $otlp.endpoint) }}
    {{- fail (printf "telemetry.otlp.%s needs TLS, but telemetry.otlp.endpoint begins with http://" .) }}
  {{- end }}
{{- end }}
{{- if ne (empty $otlp.headers) (empty $otlp.headersSecret) }}
  {{- fail "telemetry.otlp.headers names keys of telemetry.otlp.headersSecret: set both or neither" }}
{{- end }}
{{- if and $otlp.endpoint (not $otlp.signals) }}
  {{- fail "telemetry.otlp.signals is empty, so nothing would be sent to telemetry.otlp.endpoint" }}
{{- end }}
{{- if and $otlp.endpoint (eq $otlp.protocol "grpc") (not (regexMatch "^https?://[^/]+:[0-9]+/?$" $otlp.endpoint)) }}
  {{- fail "for gRPC, telemetry.otlp.endpoint must have a port and no path" }}
{{- end }}
{{- if regexMatch "/v1/(metrics|traces|logs)/?$" $otlp.endpoint }}
  {{- fail "telemetry.otlp.endpoint is a base URL: /v1/metrics, /v1/traces and /v1/logs are added to it" }}
{{- end }}
{{- range $key, $_ := $telemetry.resourceAttributes }}
  {{- if not (regexMatch "^[-./\\w]+$" $key) }}
    {{- fail (printf "telemetry.resourceAttributes: the name %q may hold only letters, digits and - . / _" $key) }}
  {{- else if eq $key "k8s.cluster.name" }}
    {{- fail "telemetry.resourceAttributes: set k8s.cluster.name with telemetry.clusterName" }}
  {{- else if eq $key "service.instance.id" }}
    {{- fail "telemetry.resourceAttributes: with one service.instance.id, the processes' series would overwrite each other" }}
  {{- end }}
{{- end }}

{{- if $collector.enabled }}
  {{- if not (dig "limits" "memory" "" ($collector.resources | default dict)) }}
    {{- fail "collector.resources.limits.memory must be set: the memory limiter takes a share of it" }}
  {{- end }}
  {{- if lt (int $collector.expirySeconds) (mul 2 $telemetry.intervalSeconds) }}
    {{- fail "collector.expirySeconds must be at least twice telemetry.intervalSeconds, or series would vanish between exports" }}
  {{- end }}
{{- end }}

{{- if .Values.podMonitor.enabled }}
  {{- if eq (include "sightline.scrapeTarget" .) "pods" }}
    {{- range $component := list "agent" "controller" }}
      {{- range (get $.Values $component).extraArgs }}
        {{- if hasPrefix "--metrics-addr" . }}
          {{- fail (printf "the PodMonitor scrapes port 9464, but %s.extraArgs sets --metrics-addr" $component) }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- else if not $collector.enabled }}
    {{- fail "podMonitor.target is collector, but collector.enabled is false" }}
  {{- end }}
{{- end }}

{{- if .Values.prometheusRule.enabled }}
  {{- $alerts := .Values.alerts }}
  {{- $freshness := include "sightline.seconds" $alerts.freshness | int }}
  {{- $scrape := ternary .Values.podMonitor.intervalSeconds 0 .Values.podMonitor.enabled }}
  {{- $export := ternary $telemetry.intervalSeconds 0 (eq (include "sightline.scrapeTarget" .) "collector") }}
  {{- $least := max 25 (mul 3 $scrape) (mul 3 $export) }}
  {{- if lt $freshness $least }}
    {{- fail (printf "alerts.freshness must be at least %ds, for three scrapes, three exports and two passes of the controller: living processes would count as dead" $least) }}
  {{- end }}
  {{- if gt (mul 3 (include "sightline.seconds" $alerts.interval)) $freshness }}
    {{- fail "alerts.freshness must be at least three times alerts.interval, or a rule could not compare its evaluations" }}
  {{- end }}
  {{- range list "attachFailures" "eventsDropped" "exportFailing" }}
    {{- if lt (include "sightline.seconds" (get $alerts .).window | int) (mul 2 (max $scrape $export)) }}
      {{- fail (printf "alerts.%s.window must hold two scrapes and two exports, or no increase would ever be seen" .) }}
    {{- end }}
  {{- end }}
  {{- if ge (float64 $alerts.objective) 1.0 }}
    {{- fail "alerts.objective is a share below 1, such as 0.995" }}
  {{- end }}
{{- end }}

{{- $findings := .Values.findings }}
{{- if not $findings.sinks }}
  {{- fail "findings.sinks is empty, so findings would go nowhere" }}
{{- end }}
{{- $ownLogs := false }}
{{- range concat ($telemetry.extraEnv | default list) (.Values.agent.extraEnv | default list) }}
  {{- $ownLogs = or $ownLogs (regexMatch "^OTEL_EXPORTER_OTLP_(LOGS_)?ENDPOINT$" .name) }}
{{- end }}
{{- range $i, $sink := $findings.sinks }}
  {{- $name := printf "findings.sinks[%d]" $i }}
  {{- if and (eq .type "otlp") (not $ownLogs) (not (and $otlp.endpoint (has "logs" $otlp.signals))) }}
    {{- fail (printf "%s needs telemetry.otlp.endpoint, with logs among telemetry.otlp.signals" $name) }}
  {{- end }}
  {{- with .path }}
    {{- if not (and $findings.hostDir (hasPrefix "/var/log/sightline/" (clean .))) }}
      {{- fail (printf "%s.path must be in /var/log/sightline, with findings.hostDir set: the agent's own files are read-only" $name) }}
    {{- end }}
  {{- end }}
  {{- range concat (list .headersDir) (values (.tls | default dict)) }}
    {{- with regexFind "^/etc/sightline/secrets/[^/]+" (toString .) }}
      {{- if not (has (base .) ($findings.secrets | default list)) }}
        {{- fail (printf "%s reads the Secret %s, which is not in findings.secrets" $name (base .)) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $sensors := .Values.sensors }}
{{- if $sensors.integrity.enabled }}
  {{- if not .Values.host.enabled }}
    {{- fail "sensors.integrity watches the node's own files, so it needs host.enabled" }}
  {{- else if not $sensors.integrity.folders }}
    {{- fail "sensors.integrity.folders is empty, so nothing would be watched" }}
  {{- else if gt (int $sensors.integrity.maxFiles) 10000000 }}
    {{- fail "sensors.integrity.maxFiles must be at most 10000000" }}
  {{- end }}
  {{- range $sensors.integrity.exclude }}
    {{- if or (contains "**" .) (ne . (clean .)) (and (contains "/" .) (not (isAbs .))) }}
      {{- fail (printf "sensors.integrity.exclude: %q is neither a name nor a clean absolute path, or has **" .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $carried := list }}
{{- range $findings.sinks }}
  {{- $flows := ternary list (list "flow") (has .type (list "alertmanager" "reports")) }}
  {{- $carried = concat $carried (.kinds | default (concat $flows (list "integrity" "malware"))) }}
{{- end }}
{{- range $name, $kind := dict "flows" "flow" "integrity" "integrity" "malware" "malware" }}
  {{- if and (get $sensors $name).enabled (not (has $kind $carried)) }}
    {{- fail (printf "no sink takes the findings of sensors.%s: add %s to the kinds of one of findings.sinks" $name $kind) }}
  {{- end }}
{{- end }}
{{- $interval := include "sightline.seconds" $sensors.flows.interval | int }}
{{- if or (lt $interval 5) (gt $interval 3600) }}
  {{- fail "sensors.flows.interval must be from 5s to 1h" }}
{{- end }}
{{- $scanners := dict }}
{{- if $sensors.sbom.enabled }}{{ $_ := set $scanners "sensors.sbom.syft" $sensors.sbom.syft }}{{ end }}
{{- with $sensors.malware }}{{ if .enabled }}
  {{- $_ := set $scanners "sensors.malware.clamd" .clamd }}
  {{- if ge (include "sightline.kibibytes" .maxSize | int) 2097152 }}
    {{- fail "sensors.malware.maxSize must be below 2Gi, which is the most that clamd scans" }}
  {{- end }}
  {{- if gt (int .queue) 16384 }}
    {{- fail "sensors.malware.queue must be at most 16384" }}
  {{- end }}
  {{- if gt (len (.clamd.signatures | default dict)) 1 }}
    {{- fail "sensors.malware.clamd.signatures is one source of a volume, such as {hostPath: {path: /var/lib/clamav}}" }}
  {{- end }}
  {{- if .freshclam.enabled }}
    {{- $_ := set $scanners "sensors.malware.freshclam" .freshclam }}
    {{- if not (or .freshclam.mirror (hasKey (.freshclam.config | default dict) "DatabaseMirror")) }}
      {{- fail "sensors.malware.freshclam.mirror must be set: every node fetches the signatures from there" }}
    {{- end }}
  {{- end }}
{{- end }}{{ end }}
{{- $users := dict }}
{{- range $name, $scanner := $scanners }}
  {{- with .image }}
    {{- if not (and .repository (or .tag .digest)) }}
      {{- fail (printf "%s.image needs a repository, and a tag or a digest: Sightline's image does not hold that program" $name) }}
    {{- end }}
  {{- end }}
  {{- if not (dig "limits" "memory" "" (.resources | default dict)) }}
    {{- fail (printf "%s.resources.limits.memory must be set: what a workload gives a scanner must not exhaust the node" $name) }}
  {{- end }}
  {{- with get $users (print (int .user)) }}
    {{- fail (printf "%s.user is that of %s, so each could read and end the other" $name .) }}
  {{- end }}
  {{- $_ := set $users (print (int .user)) $name }}
{{- end }}
