{{- $id := list . "controller" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "sightline.metadata" $id | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "sightline.clusterMetadata" $id | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces, nodes, pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [sightline.dev], resources: [detectionrules, nodecoverages, runtimepolicies], verbs: [list, watch]}
  - {apiGroups: [sightline.dev], resources: [detectionrules/status, runtimepolicies/status], verbs: [update]}
  - {apiGroups: [sightline.dev], resources: [baselines], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [sightline.dev], resources: [baselineshares], verbs: [get, list, watch, delete]}
  {{- /* With the sensor off too, so that what it has left expires. */}}
  - {apiGroups: [sightline.dev], resources: [imagesboms], verbs: [list, delete]}
  - {apiGroups: [sightline.dev], resources: [coveragegaps], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [sightline.dev], resources: [namespacecoverages], verbs: [list, create, update, delete]}
  - {apiGroups: [sightline.dev], resources: [clustercoverages], verbs: [get, create, update]}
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
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "sightline.metadata" $id | nindent 2 }}
{{ include "sightline.binding" (append $id "Role") }}
