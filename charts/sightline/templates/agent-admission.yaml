{{- if .Values.admissionPolicy.enabled }}
{{- $id := list . "agent" }}
{{- /* RBAC cannot tell one agent from another, but the API server knows which node a token is for. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "sightline.clusterMetadata" $id | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- /* Keeps the kubelets' Leases out of it. Cluster-scoped objects match any namespace selector. */}}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
    resourceRules:
      - {apiGroups: [sightline.dev], apiVersions: ["*"], resources: [nodecoverages], operations: [CREATE, UPDATE]}
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], resources: [leases], operations: [CREATE, UPDATE]}
  {{- include "sightline.fromAnAgent" . | nindent 2 }}
    - expression: object.metadata.name == variables.node
      reason: Forbidden
      messageExpression: "'the agent of node ' + variables.node + ' may write only the NodeCoverage and Lease of that name'"
    - expression: "!(object.metadata.name in ['controller.sightline.dev', 'leader.sightline.dev'])"
      reason: Forbidden
      message: an agent may not write the controller's Leases, whatever its node is called
{{ include "sightline.admissionBinding" $id }}
{{- $id = list . "shares" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "sightline.clusterMetadata" $id | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [sightline.dev], apiVersions: ["*"], resources: [baselineshares], operations: [CREATE, UPDATE]}
  {{- include "sightline.fromAnAgent" . | nindent 2 }}
    - expression: "[object, oldObject].all(share, share == null || share.spec.node == variables.node)"
      reason: Forbidden
      messageExpression: "'the agent of node ' + variables.node + ' may write only the shares of that node'"
    {{- /* Or it could take the name that another's share needs. A node's name that would be too long is cut, and ends in a hash. */}}
    - expression: >-
        !object.spec.baseline.contains('.') && (
        size(variables.node) <= 189 ? object.metadata.name == object.spec.baseline + '.' + variables.node :
        object.metadata.name.startsWith(object.spec.baseline + '.' + variables.node.substring(0, 150)))
      reason: Forbidden
      message: a share must be named after its baseline and its node
{{ include "sightline.admissionBinding" $id }}
{{- if .Values.sensors.sbom.enabled }}
{{- $id = list . "sboms" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "sightline.clusterMetadata" $id | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [sightline.dev], apiVersions: ["*"], resources: [imagesboms, sbomparts], operations: [CREATE, UPDATE]}
  {{- include "sightline.fromAnAgent" . | nindent 2 }}
    {{- /* Any agent may note that an image is still in use, which is in the spec. */}}
    - expression: >-
        request.resource.resource == 'sbomparts' ? object.spec.node == variables.node :
        object.?status.?node.orValue('') == variables.node || oldObject != null && object.?status == oldObject.?status
      reason: Forbidden
      messageExpression: "'the agent of node ' + variables.node + ' may write an SBOM only in the name of that node'"
{{ include "sightline.admissionBinding" $id }}
{{- end }}
{{- if include "sightline.writesReports" . }}
{{- $id = list . "reports" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "sightline.clusterMetadata" $id | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [openreports.io], apiVersions: ["*"], resources: [reports], operations: [CREATE, UPDATE]}
  {{- include "sightline.fromAnAgent" . | nindent 2 }}
    {{- /* A name that would be too long is cut, and ends in a hash. */}}
    - expression: >-
        size(variables.node) <= 243 ? object.metadata.name == 'sightline-' + variables.node :
        object.metadata.name.startsWith('sightline-' + variables.node.substring(0, 200))
      reason: Forbidden
      messageExpression: "'the agent of node ' + variables.node + ' may write only the Reports that are named after it'"
{{ include "sightline.admissionBinding" $id }}
{{- end }}
{{- end }}

{{/* The part of a policy that finds an agent's node. More validations may follow it. */}}
{{- define "sightline.fromAnAgent" -}}
matchConditions:
  - name: from-an-agent
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "sightline.name" (list . "agent") }}'
variables:
  - name: node
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
validations:
  - expression: variables.node != ''
    reason: Forbidden
    message: an agent's token must be bound to a node, or to a pod on one
{{- end }}

{{- define "sightline.admissionBinding" -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "sightline.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ include "sightline.name" . }}
  validationActions: [Deny]
{{- end }}
