{{- if .Values.flowControl.enabled }}
{{- $id := list . "agent" }}
{{- /*
An edit makes every agent write its report at once. Taken all together, those writes would
all time out, and take Leases and the rest of the cluster's requests with them.
*/}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {{- include "sightline.clusterMetadata" $id | nindent 2 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ int .Values.flowControl.shares }}
    borrowingLimitPercent: 0
    limitResponse:
      type: Queue
      {{- /* A request waits for a quarter of its timeout at most, which is 2 s. */}}
      queuing: {queues: 1, handSize: 1, queueLengthLimit: 1000}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {{- include "sightline.clusterMetadata" $id | nindent 2 }}
spec:
  {{- /* Kubernetes' own schema for service accounts has 9000. */}}
  matchingPrecedence: 8000
  priorityLevelConfiguration: {name: {{ include "sightline.name" $id }}}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ include "sightline.name" $id }}, namespace: {{ quote .Release.Namespace }}}
      resourceRules:
        - {apiGroups: [sightline.dev], resources: [nodecoverages], verbs: [create, patch], clusterScope: true}
{{- end }}
