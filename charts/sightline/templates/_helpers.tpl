{{/* Helpers that take a list want the root context first, then a component's name. */}}

{{- define "sightline.name" -}}
{{ (index . 0).Values.namePrefix }}-{{ index . 1 }}
{{- end }}

{{- define "sightline.image" -}}
{{ include "sightline.reference" (merge (dict "tag" (.Values.image.tag | default .Chart.AppVersion)) .Values.image) }}
{{- end }}

{{/* Takes an image's values. */}}
{{- define "sightline.reference" -}}
{{ .repository }}{{ with .tag }}:{{ . }}{{ end }}{{ with .digest }}@{{ . }}{{ end }}
{{- end }}

{{/* The name label is fixed: the agent and the controller know Sightline's own pods by it. */}}
{{- define "sightline.selectorLabels" -}}
app.kubernetes.io/name: sightline
app.kubernetes.io/instance: {{ (index . 0).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{/* An optional third item holds more labels. */}}
{{- define "sightline.labels" -}}
{{- $root := index . 0 }}
{{- $release := dict
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_.") }}
{{- $more := slice . 2 | first | default dict }}
{{- merge (include "sightline.selectorLabels" . | fromYaml) $release $more ($root.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{- define "sightline.clusterMetadata" -}}
name: {{ include "sightline.name" . }}
labels: {{- include "sightline.labels" . | nindent 2 }}
{{- end }}

{{- define "sightline.metadata" -}}
{{ include "sightline.clusterMetadata" . }}
namespace: {{ (index . 0).Release.Namespace | quote }}
{{- end }}

{{/*
The third item is the component's values. Where the runtime requires our NRI plugin,
the annotation lets these pods start without it.
*/}}
{{- define "sightline.podMetadata" -}}
{{- $values := index . 2 -}}
labels: {{- include "sightline.labels" (list (index . 0) (index . 1) $values.podLabels) | nindent 2 }}
annotations: {{- merge dict ($values.podAnnotations | default dict) (dict "sightline.dev/tolerate-missing-nri" "true") | toYaml | nindent 2 }}
{{- end }}

{{/* The fields that all pods have. The second item holds those of them that the user chooses. */}}
{{- define "sightline.podSpec" -}}
{{- $chosen := pick (index . 1) "priorityClassName" "nodeSelector" "affinity" "tolerations" -}}
enableServiceLinks: false
{{- range $field, $value := set $chosen "imagePullSecrets" (index . 0).Values.imagePullSecrets }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "sightline.containerImage" -}}
image: {{ include "sightline.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/*
Takes a component's values. Go does not know a container's memory limit, and would
let garbage grow past it. A fifth is left for the program's text and the BPF maps.
*/}}
{{- define "sightline.env" -}}
- name: POD_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
- name: POD_NAMESPACE
  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
{{- $limit := dig "limits" "memory" 0 (.resources | default dict) | toString }}
{{- $unit := regexFind "[A-Za-z]*$" $limit }}
{{- $scale := get (dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824) $unit | default 0 }}
{{- $mebibytes := divf (mulf (trimSuffix $unit $limit) $scale 0.8) 1048576 | int }}
{{- range .extraEnv }}
{{- if eq .name "GOMEMLIMIT" }}{{ $mebibytes = 0 }}{{ end }}
{{- end }}
{{- with $mebibytes }}
- {name: GOMEMLIMIT, value: {{ . }}MiB}
{{- end }}
{{- with .extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/*
A process that does not answer gets five minutes to start and about two to recover: on a starved
node, a restart would only lengthen the gap.
*/}}
{{- define "sightline.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: health}
  periodSeconds: 2
  timeoutSeconds: 10
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: health}
  periodSeconds: 10
  timeoutSeconds: 10
  failureThreshold: 12
readinessProbe:
  httpGet: {path: /readyz, port: health}
  periodSeconds: 5
  timeoutSeconds: 10
  failureThreshold: 6
{{- end }}

{{/* The node's folders that hold what an agent leaves behind. */}}
{{- define "sightline.stateVolumes" -}}
- name: bpffs
  hostPath: {path: {{ .Values.agent.hostPaths.bpffs | quote }}, type: Directory}
- name: state
  hostPath: {path: {{ .Values.agent.hostPaths.state | quote }}, type: DirectoryOrCreate}
{{- end }}

{{- define "sightline.stateMounts" -}}
- {name: bpffs, mountPath: /sys/fs/bpf}
- {name: state, mountPath: /var/lib/sightline}
{{- end }}

{{/* The body of a binding of a component's role to its account. The third item is the role's kind. */}}
{{- define "sightline.binding" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 2 }}, name: {{ include "sightline.name" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "sightline.name" . }}, namespace: {{ (index . 0).Release.Namespace | quote }}}
{{- end }}

{{- define "sightline.quotaSpec" -}}
hard: {pods: 1G}
scopeSelector:
  matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
{{- end }}

{{/* Helm creates hooks in order of this weight, waits for the Job, then deletes them all. */}}
{{- define "sightline.uninstallHook" -}}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{/*
The spec of a Job that runs one command of the controller's program, with the controller's values.
Takes a dict of id (the root context and a component's name), account, container and args.
*/}}
{{- define "sightline.controllerJob" -}}
{{- $root := first .id }}
{{- $controller := $root.Values.controller -}}
backoffLimit: 0
podFailurePolicy:
  rules:
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
template:
  metadata: {{- include "sightline.podMetadata" (append .id $controller) | nindent 4 }}
  spec:
    {{- include "sightline.podSpec" (list $root $controller) | nindent 4 }}
    serviceAccountName: {{ include "sightline.name" (list $root .account) }}
    restartPolicy: Never
    containers:
      - name: {{ .container }}
        {{- include "sightline.containerImage" $root | nindent 8 }}
        command: [/usr/local/bin/sightline-controller]
        args: {{- toYaml .args | nindent 10 }}
        env:
          {{- include "sightline.env" $controller | nindent 10 }}
        resources: {{- toYaml $controller.resources | nindent 10 }}
        securityContext: {{- toYaml $controller.securityContext | nindent 10 }}
{{- end }}

{{- define "sightline.uninstallResources" -}}
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 128Mi}
{{- end }}

{{/* Takes the root context, and is empty unless a sink writes OpenReports. */}}
{{- define "sightline.writesReports" -}}
{{- range .Values.findings.sinks }}{{ if eq .type "reports" }}true{{ end }}{{ end }}
{{- end }}

{{/* Takes the root context, and is empty unless this release brings both the default rules and their CRD. */}}
{{- define "sightline.packIsHooks" -}}
{{- $served := .Capabilities.APIVersions.Has "sightline.dev/v1alpha1/DetectionRule" }}
{{- if and .Values.defaultRules.enabled .Values.crds.install (not $served) }}true{{ end }}
{{- end }}

{{/* Takes a duration in h, m and s. */}}
{{- define "sightline.seconds" -}}
{{- $seconds := 0 }}
{{- range regexFindAll "[0-9]+[hms]" . -1 }}
  {{- $seconds = add $seconds (mul (regexFind "[0-9]+" . | atoi) (get (dict "h" 3600 "m" 60 "s" 1) (regexFind "[hms]" .))) }}
{{- end }}
{{- $seconds }}
{{- end }}
