{{/*
One kind of pod sends to telemetry.otlp.endpoint, and only that kind gets its credentials: the Collector
if there is one, and else the agents and the controller. This is "true" for them.
*/}}
{{- define "sightline.sendsToEndpoint" -}}
{{- $values := (index . 0).Values }}
{{- if and $values.telemetry.otlp.endpoint (eq $values.collector.enabled (eq (index . 1) "collector")) }}true{{ end }}
{{- end }}

{{/* The variables of the OpenTelemetry SDK, for the agent or the controller. */}}
{{- define "sightline.telemetryEnv" -}}
{{- $root := index . 0 }}
{{- $telemetry := $root.Values.telemetry }}
{{- $otlp := $telemetry.otlp }}
{{- $env := dict }}
{{- $signals := ternary ($otlp.signals | default list) list (not (empty $otlp.endpoint)) }}
{{- if $root.Values.collector.enabled }}
  {{- $signals = append $signals "metrics" }}
  {{- $host := printf "%s.%s.svc.%s" (include "sightline.name" (list $root "collector")) $root.Release.Namespace $root.Values.clusterDomain }}
  {{- /* The last dot spares the resolver its search list. */}}
  {{- $_ := set $env "OTEL_EXPORTER_OTLP_ENDPOINT" (printf "http://%s.:4318" $host) }}
  {{- $_ = set $env "OTEL_EXPORTER_OTLP_PROTOCOL" "http/protobuf" }}
{{- else if $otlp.endpoint }}
  {{- $_ := set $env "OTEL_EXPORTER_OTLP_ENDPOINT" $otlp.endpoint }}
  {{- $_ = set $env "OTEL_EXPORTER_OTLP_PROTOCOL" $otlp.protocol }}
  {{- $headers := list }}
  {{- range $i, $name := keys ($otlp.headers | default dict) | sortAlpha }}
    {{- $headers = append $headers (printf "%s=$(OTLP_HEADER_%d)" $name $i) }}
  {{- end }}
  {{- with $headers }}{{ $_ = set $env "OTEL_EXPORTER_OTLP_HEADERS" (join "," .) }}{{ end }}
  {{- if $otlp.caSecret }}{{ $_ = set $env "OTEL_EXPORTER_OTLP_CERTIFICATE" "/etc/otlp/ca/ca.crt" }}{{ end }}
  {{- if $otlp.clientSecret }}
    {{- $_ = set $env "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE" "/etc/otlp/client/tls.crt" }}
    {{- $_ = set $env "OTEL_EXPORTER_OTLP_CLIENT_KEY" "/etc/otlp/client/tls.key" }}
  {{- end }}
{{- end }}
{{- if $env }}
  {{- $_ := set $env "OTEL_METRIC_EXPORT_INTERVAL" (mul $telemetry.intervalSeconds 1000 | toString) }}
  {{- range list "metrics" "traces" "logs" }}
    {{- if not (has . $signals) }}{{ $_ = set $env (printf "OTEL_%s_EXPORTER" (upper .)) "none" }}{{ end }}
  {{- end }}
{{- end }}
{{- $attributes := list }}
{{- range $key, $value := merge (dict "k8s.cluster.name" $telemetry.clusterName) ($telemetry.resourceAttributes | default dict) }}
  {{- with $value }}{{ $attributes = append $attributes (printf "%s=%s" $key (urlquery . | replace "+" "%20")) }}{{ end }}
{{- end }}
{{- with $attributes }}{{ $_ := set $env "OTEL_RESOURCE_ATTRIBUTES" (join "," .) }}{{ end }}

{{- /* The kubelet expands $(NAME) only if NAME comes earlier. */}}
{{- $list := include "sightline.otlpHeaderEnv" . | fromYamlArray }}
{{- range $name, $value := $env }}
  {{- $list = append $list (dict "name" $name "value" $value) }}
{{- end }}
{{- $extra := $telemetry.extraEnv | default list }}
{{- range concat $extra ((get $root.Values (index . 1)).extraEnv | default list) }}
  {{- if hasKey $env .name }}
    {{- fail (printf "an extraEnv sets %s, which the chart already sets from the values under telemetry and collector" .name) }}
  {{- end }}
{{- end }}
{{- with concat $list $extra }}{{ toYaml . }}{{ end }}
{{- end }}

{{- define "sightline.otlpHeaderEnv" -}}
{{- $otlp := (index . 0).Values.telemetry.otlp }}
{{- $list := list }}
{{- if include "sightline.sendsToEndpoint" . }}
  {{- range $i, $name := keys ($otlp.headers | default dict) | sortAlpha }}
    {{- $from := dict "secretKeyRef" (dict "name" $otlp.headersSecret "key" (get $otlp.headers $name)) }}
    {{- $list = append $list (dict "name" (printf "OTLP_HEADER_%d" $i) "valueFrom" $from) }}
  {{- end }}
{{- end }}
{{- with $list }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* Only the keys that are needed: the Secret of a CA may hold its private key too. */}}
{{- define "sightline.otlpVolumes" -}}
{{- $otlp := (index . 0).Values.telemetry.otlp }}
{{- $list := list }}
{{- if include "sightline.sendsToEndpoint" . }}
  {{- range list (list "otlp-ca" $otlp.caSecret "ca.crt") (list "otlp-client" $otlp.clientSecret "tls.crt" "tls.key") }}
    {{- $items := list }}
    {{- range slice . 2 }}{{ $items = append $items (dict "key" . "path" .) }}{{ end }}
    {{- if index . 1 }}
      {{- $list = append $list (dict "name" (first .) "secret" (dict "secretName" (index . 1) "items" $items)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- with $list }}{{ toYaml . }}{{ end }}
{{- end }}

{{- define "sightline.otlpMounts" -}}
{{- $list := list }}
{{- range include "sightline.otlpVolumes" . | fromYamlArray }}
  {{- $list = append $list (dict "name" .name "mountPath" (printf "/etc/%s" (replace "-" "/" .name)) "readOnly" true) }}
{{- end }}
{{- with $list }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* Takes the root context. It is "pods" or "collector". */}}
{{- define "sightline.scrapeTarget" -}}
{{- $target := .Values.podMonitor.target }}
{{- ternary (ternary "collector" "pods" .Values.collector.enabled) $target (eq $target "auto") }}
{{- end }}

{{/*
The Collector's configuration, before collector.config. There is no batch processor, and a retry never
gives up: what the Collector cannot keep it refuses, so that the sender counts the loss.
*/}}
{{- define "sightline.collectorConfig" -}}
{{- $otlp := .Values.telemetry.otlp }}
{{- $onward := ternary "otlp_grpc" "otlp_http" (eq $otlp.protocol "grpc") }}
{{- $signals := ternary ($otlp.signals | default list) list (not (empty $otlp.endpoint)) -}}
receivers:
  otlp:
    protocols:
      http: {endpoint: ":4318"}
processors:
  memory_limiter: {check_interval: 1s, limit_percentage: 85, spike_limit_percentage: 15}
exporters:
  prometheus:
    endpoint: ":9464"
    metric_expiration: {{ int .Values.collector.expirySeconds }}s
    {{- /* These three give the names, labels and exemplars of a direct scrape. */}}
    translation_strategy: UnderscoreEscapingWithSuffixes
    without_scope_info: true
    enable_open_metrics: true
  {{- if $otlp.endpoint }}
  {{ $onward }}:
    endpoint: {{ trimSuffix "/" $otlp.endpoint | quote }}
    retry_on_failure: {max_elapsed_time: 0s}
    {{- with $otlp.headers }}
    headers:
      {{- range $i, $name := keys . | sortAlpha }}
      {{ quote $name }}: ${env:OTLP_HEADER_{{ $i }}}
      {{- end }}
    {{- end }}
    tls:
      insecure: {{ hasPrefix "http://" $otlp.endpoint }}
      {{- if $otlp.caSecret }}
      ca_file: /etc/otlp/ca/ca.crt
      {{- end }}
      {{- if $otlp.clientSecret }}
      cert_file: /etc/otlp/client/tls.crt
      key_file: /etc/otlp/client/tls.key
      reload_interval: 1h
      {{- end }}
  {{- end }}
service:
  pipelines:
    {{- range append $signals "metrics" | uniq }}
    {{ . }}:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: {{ compact (list (ternary "prometheus" "" (eq . "metrics")) (ternary $onward "" (has . $signals))) | toJson }}
    {{- end }}
{{- end }}
