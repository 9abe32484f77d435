{{- /* Hooks too: the release's own accounts are gone by the time that the Job runs. */}}
{{- if .Values.uninstall.enabled }}
{{- $id := list . "uninstall" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "sightline.metadata" $id | nindent 2 }}
  {{- include "sightline.uninstallHook" 0 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sightline.clusterMetadata" $id | nindent 2 }}
  {{- include "sightline.uninstallHook" 0 | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [sightline.dev], resources: [detectionrules, runtimepolicies], verbs: [list]}
  - {apiGroups: [sightline.dev], resources: [detectionrules/status, runtimepolicies/status], verbs: [update]}
  - {apiGroups: [sightline.dev], resources: [nodecoverages], verbs: [deletecollection]}
  - {apiGroups: [sightline.dev], resources: [clustercoverages], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sightline.metadata" $id | nindent 2 }}
  {{- include "sightline.uninstallHook" 0 | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "sightline.clusterMetadata" $id | nindent 2 }}
  {{- include "sightline.uninstallHook" 1 | nindent 2 }}
{{ include "sightline.binding" (append $id "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "sightline.metadata" $id | nindent 2 }}
  {{- include "sightline.uninstallHook" 1 | nindent 2 }}
{{ include "sightline.binding" (append $id "Role") }}
{{- end }}
