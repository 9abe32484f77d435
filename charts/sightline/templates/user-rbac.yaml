{{- /* For users of the kubectl plugin. They are bound to nobody, and allow no write. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "sightline.clusterMetadata" (list . "auditor") | nindent 2 }}
rules:
  - {apiGroups: [sightline.dev], resources: [clustercoverages, coveragegaps, namespacecoverages], verbs: [get, list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [controller.sightline.dev], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "sightline.clusterMetadata" (list . "viewer") | nindent 2 }}
rules:
  - apiGroups: [sightline.dev]
    resources: [baselines, baselineshares, clustercoverages, coveragegaps, detectionrules, imagesboms, namespacecoverages, nodecoverages, runtimepolicies]
    verbs: [get, list, watch]
  - {apiGroups: [sightline.dev], resources: [sbomparts], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces, nodes, pods], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch]}
---
{{- /* To be bound in the release's namespace alone, or it opens every pod's log. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "sightline.clusterMetadata" (list . "support") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
