{{/* These take the root context, unless they say otherwise. */}}

{{- define "sightline.sensorArgs" -}}
{{- $args := list }}
{{- with .Values.sensors.integrity }}{{ if .enabled }}
  {{- range .folders }}{{ $args = append $args (print "--integrity=" .) }}{{ end }}
  {{- range .exclude }}{{ $args = append $args (print "--integrity-exclude=" .) }}{{ end }}
  {{- $args = concat $args (list
    (print "--integrity-scan-interval=" .scanInterval)
    (print "--integrity-max-files=" (int .maxFiles))
    (print "--integrity-max-file-size=" .maxFileSize)) }}
{{- end }}{{ end }}
{{- with .Values.sensors.flows }}{{ if .enabled }}
  {{- $args = concat $args (list "--flows" (print "--flows-interval=" .interval) (print "--flows-resolver=" .resolver)) }}
{{- end }}{{ end }}
{{- with .Values.sensors.sbom }}{{ if .enabled }}
  {{- $args = concat $args (list
    "--sbom-socket=/run/sightline-sbom/scanner.sock"
    (print "--sbom-max-size=" .maxSize)
    (print "--sbom-timeout=" .timeout)
    (print "--sbom-content-store=" .contentStore)) }}
{{- end }}{{ end }}
{{- with .Values.sensors.malware }}{{ if .enabled }}
  {{- $args = concat $args (list
    "--malware-socket=/run/clamav/clamd.sock"
    (print "--malware-max-size=" .maxSize)
    (print "--malware-max-signature-age=" .maxSignatureAge)
    (print "--malware-queue=" (int .queue))) }}
{{- end }}{{ end }}
{{- if .Values.sensors.facts.enabled }}{{ $args = append $args "--facts" }}{{ end }}
{{- /* The kubelet would put a variable's value in place of $(NAME). */}}
{{- with $args }}{{ toYaml . | replace "$" "$$" }}{{ end }}
{{- end }}

{{/* The controller and the plugin learn from the first two what to expect of an agent that says nothing. */}}
{{- define "sightline.sensorAnnotations" -}}
{{- $sensors := .Values.sensors }}
{{- $flow := ternary "flow" "" $sensors.flows.enabled }}
{{- $malware := ternary "malware" "" $sensors.malware.enabled }}
{{- with compact (list $flow $malware (ternary "sbom" "" $sensors.sbom.enabled)) }}
sightline.dev/container-sensors: {{ join "," . }}
{{- end }}
{{- if .Values.host.enabled }}
{{- with compact (list $flow (ternary "integrity" "" $sensors.integrity.enabled) $malware) }}
sightline.dev/host-sensors: {{ join "," . }}
{{- end }}
{{- end }}
{{- if or $sensors.malware.enabled $sensors.sbom.enabled }}
kubectl.kubernetes.io/default-container: agent
{{- end }}
{{- if $sensors.malware.enabled }}
sightline.dev/clamav-config: {{ include "sightline.clamavFiles" . | sha256sum | quote }}
{{- end }}
{{- end }}

{{/* Takes a size in Ki, Mi or Gi. */}}
{{- define "sightline.kibibytes" -}}
{{ mul (regexFind "[0-9]+" . | atoi) (get (dict "Ki" 1 "Mi" 1024 "Gi" 1048576) (regexFind "[KMG]i" .)) }}
{{- end }}

{{/*
Takes a scanner's values. A scanner parses what workloads supply, in a pod that has the node's process
ids, so nothing but its user can be changed.
*/}}
{{- define "sightline.scannerSecurity" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ int .user }}
  runAsGroup: {{ int .user }}
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: true
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Kubernetes gives the agent's token to every container of the pod that has nothing mounted here. */}}
{{- define "sightline.noToken" -}}
- {name: no-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
{{- end }}

{{/*
Takes an image's values and a scanner's. It has no probe: one that does not answer is a gap, and must not
hold up the agents' rollout. Its first mount is here, and more may follow.
*/}}
{{- define "sightline.scanner" -}}
{{- $image := index . 0 -}}
image: {{ include "sightline.reference" $image | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{- toYaml (index . 1).resources | nindent 2 }}
{{ include "sightline.scannerSecurity" (index . 1) }}
volumeMounts:
  {{ include "sightline.noToken" . }}
{{- end }}

{{/* Puts our program where the image of Syft can run it. */}}
{{- define "sightline.scannerSetup" -}}
{{- if .Values.sensors.sbom.enabled -}}
initContainers:
  - name: syft-setup
    {{- include "sightline.containerImage" . | nindent 4 }}
    command: [/usr/local/bin/sightline, sbom-scanner, install, /opt/sightline]
    resources: {{- toYaml .Values.sensors.sbom.syft.resources | nindent 6 }}
    {{- include "sightline.scannerSecurity" .Values.sensors.sbom.syft | nindent 4 }}
    volumeMounts:
      {{ include "sightline.noToken" . }}
      - {name: syft-program, mountPath: /opt/sightline}
{{- end }}
{{- end }}

{{/* Plain containers: as init containers, an image that cannot be pulled would keep the agent from starting. */}}
{{- define "sightline.scanners" -}}
{{- with .Values.sensors.malware }}{{ if .enabled }}
- name: clamd
  command: [sh, /etc/sightline/clamav/clamd.sh]
  {{- include "sightline.scanner" (list .clamd.image .clamd) | nindent 2 }}
    - {name: clamav-config, mountPath: /etc/sightline/clamav, readOnly: true}
    - {name: clamd-socket, mountPath: /run/clamav}
    - {name: clamd-scratch, mountPath: /scratch}
    {{- if or .freshclam.enabled .clamd.signatures }}
    - {name: signatures, mountPath: /var/lib/clamav, readOnly: true}
    {{- end }}
{{- if .freshclam.enabled }}
- name: freshclam
  command: [sh, /etc/sightline/clamav/freshclam.sh]
  {{- include "sightline.scanner" (list .clamd.image .freshclam) | nindent 2 }}
    - {name: clamav-config, mountPath: /etc/sightline/clamav, readOnly: true}
    - {name: clamd-socket, mountPath: /run/clamav, readOnly: true}
    - {name: freshclam-scratch, mountPath: /tmp}
    - {name: signatures, mountPath: /var/lib/clamav}
{{- end }}
{{- end }}{{ end }}
{{- with .Values.sensors.sbom }}{{ if .enabled }}
- name: syft
  command: [/opt/sightline/sightline]
  args:
    - sbom-scanner
    - --socket=/run/sightline-sbom/scanner.sock
    - {{ print "--syft=" .syft.path | quote }}
    - --scratch=/scratch
    - --keep-free={{ int .keepFreePercent }}
  env: {{- include "sightline.env" .syft | nindent 4 }}
  {{- include "sightline.scanner" (list .syft.image .syft) | nindent 2 }}
    - {name: syft-program, mountPath: /opt/sightline, readOnly: true}
    - {name: syft-socket, mountPath: /run/sightline-sbom}
    - {name: syft-scratch, mountPath: /scratch}
{{- end }}{{ end }}
{{- end }}

{{/* None has a sizeLimit, which a kubelet enforces by evicting the pod, agent and all. */}}
{{- define "sightline.scannerVolumes" -}}
{{- $empty := list }}
{{- with .Values.sensors.malware }}{{ if .enabled }}
{{- $empty = list "clamd-socket" "clamd-scratch" }}
- name: clamav-config
  configMap: {name: {{ include "sightline.name" (list $ "clamav") }}}
{{- if .clamd.signatures }}
- {{ merge (dict "name" "signatures") .clamd.signatures | toYaml | indent 2 | trim }}
{{- else if .freshclam.enabled }}
{{- $empty = append $empty "signatures" }}
{{- end }}
{{- if .freshclam.enabled }}{{ $empty = append $empty "freshclam-scratch" }}{{ end }}
{{- end }}{{ end }}
{{- if .Values.sensors.sbom.enabled }}{{ $empty = concat $empty (list "syft-program" "syft-socket" "syft-scratch") }}{{ end }}
{{- if $empty }}{{ $empty = append $empty "no-token" }}{{ end }}
{{- range $empty }}
- {name: {{ . }}, emptyDir: {}}
{{- end }}
{{- end }}
