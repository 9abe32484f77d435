{{- $id := list . "agent" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "sightline.metadata" $id | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "sightline.clusterMetadata" $id | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods, services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces, nodes], verbs: [get, list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [sightline.dev], resources: [detectionrules, runtimepolicies], verbs: [list, watch]}
  - {apiGroups: [sightline.dev], resources: [baselines], verbs: [get, list, watch]}
  - {apiGroups: [sightline.dev], resources: [baselineshares], verbs: [get, create, patch]}
  - {apiGroups: [sightline.dev], resources: [nodecoverages], verbs: [get, create, patch]}
  {{- if .Values.sensors.sbom.enabled }}
  - {apiGroups: [sightline.dev], resources: [imagesboms], verbs: [get, create, update]}
  - {apiGroups: [sightline.dev], resources: [sbomparts], verbs: [create]}
  {{- end }}
  {{- if include "sightline.writesReports" . }}
  - {apiGroups: [openreports.io], resources: [reports], verbs: [get, create, update]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "sightline.clusterMetadata" $id | nindent 2 }}
{{ include "sightline.binding" (append $id "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "sightline.metadata" $id | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "sightline.metadata" $id | nindent 2 }}
{{ include "sightline.binding" (append $id "Role") }}
{{- /* What resource.get may read: a role for each namespace, and one for the objects that have none. */}}
{{- $rules := dict }}
{{- range .Values.agent.fetch.resources }}
  {{- $namespace := .namespace | default "" }}
  {{- $rule := dict "apiGroups" (list (.apiGroup | default "")) "resources" (list .resource) "resourceNames" .names "verbs" (list "get") }}
  {{- $_ := set $rules $namespace (append (get $rules $namespace | default list) $rule) }}
{{- end }}
{{- range $namespace, $granted := $rules }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $name := include "sightline.name" (list $ "fetch") }}
{{- $metadata := include "sightline.clusterMetadata" (list $ "fetch") | fromYaml }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml $granted | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "sightline.name" $id }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
