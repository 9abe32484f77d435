{{- if .Values.sensors.malware.enabled }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "sightline.metadata" (list . "clamav") | nindent 2 }}
data: {{- include "sightline.clamavFiles" . | nindent 2 }}
{{- end }}

{{- define "sightline.clamavFiles" -}}
{{- $malware := .Values.sensors.malware }}
{{- $freshclam := $malware.freshclam }}
{{- $size := include "sightline.kibibytes" $malware.maxSize | int }}
{{- /* The agent has no CAP_DAC_OVERRIDE. Without AlertExceedsMax, clamd calls what it has skipped clean. */}}
{{- $fixed := dict
  "Foreground" true "DatabaseDirectory" "/var/lib/clamav" "TemporaryDirectory" "/scratch"
  "LocalSocket" "/run/clamav/clamd.sock" "LocalSocketMode" "666"
  "StreamMaxLength" (print $size "K") "MaxFileSize" (print $size "K") "AlertExceedsMax" true }}
{{- /* A concurrent reload takes twice the memory. */}}
{{- $defaults := dict
  "MaxScanSize" (print (min (mul 4 $size) 4096000) "K") "MaxThreads" 4 "SelfCheck" 600 "ConcurrentDatabaseReload" false "ExitOnOOM" true -}}
clamd.conf: | {{- include "sightline.clamavSettings" (list "clamd" $fixed $defaults $malware.clamd.config) | trim | nindent 2 }}
clamd.sh: |
  # A clamd that was killed leaves the files that it was scanning.
  rm -rf /scratch/*
  {{- if $freshclam.enabled }}
  # It would exit with no signatures, and call files clean with only some.
  [ -e /var/lib/clamav/.complete ] || echo "waiting for freshclam to fetch the signatures"
  until [ -e /var/lib/clamav/.complete ]; do sleep 2; done
  {{- end }}
  exec clamd --config-file=/etc/sightline/clamav/clamd.conf
{{- if $freshclam.enabled }}
{{- $fixed = dict "Foreground" true "DatabaseDirectory" "/var/lib/clamav" "NotifyClamd" "/etc/sightline/clamav/clamd.conf" }}
{{- with $freshclam.mirror }}{{ $_ := set $fixed "PrivateMirror" . }}{{ end }}
freshclam.conf: | {{- include "sightline.clamavSettings" (list "freshclam" $fixed (dict "Checks" 12) $freshclam.config) | trim | nindent 2 }}
freshclam.sh: |
  # It does not exit: a mirror that is down is a gap, and must not hold up the agents' rollout.
  run() { freshclam --config-file=/etc/sightline/clamav/freshclam.conf --stdout "$@"; }
  delay=5
  until run && touch /var/lib/clamav/.complete && run --daemon; do
    sleep $delay
    delay=$((delay < 300 ? delay * 2 : 600))
  done
{{- end }}
{{- end }}

{{/* Takes a program's name, the settings that the agent relies on, the defaults of others, and the user's. */}}
{{- define "sightline.clamavSettings" -}}
{{- $settings := merge dict (index . 1) }}
{{- range $name, $value := index . 2 }}{{ $_ := set $settings $name $value }}{{ end }}
{{- range $name, $value := index . 3 }}
  {{- if hasKey (index $ 1) $name }}
    {{- fail (printf "sensors.malware.%s.config sets %s, which the chart must" (index $ 0) $name) }}
  {{- end }}
  {{- $_ := set $settings $name $value }}
{{- end }}
{{- range $name, $value := $settings }}
{{- range kindIs "slice" $value | ternary $value (list $value) }}
{{ $name }} {{ if kindIs "bool" . }}{{ ternary "yes" "no" . }}{{ else if kindIs "string" . }}{{ . }}{{ else }}{{ int64 . }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
