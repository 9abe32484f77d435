{{- /*
Pins outlive the agent by design, so something must visit each node once the agents are gone. Helm
waits for no DaemonSet that is a hook: the Job does.
*/}}
{{- if .Values.uninstall.enabled }}
{{- $id := list . "cleanup" }}
{{- $agent := .Values.agent }}
{{- $placement := dict "priorityClassName" $agent.priorityClassName "affinity" .Values.uninstall.affinity "tolerations" (list (dict "operator" "Exists")) }}
{{- /* Removing root's files takes no capability, only the agent's way past AppArmor and SELinux. */}}
{{- $security := merge
  (pick ($agent.securityContext | default dict) "appArmorProfile" "seLinuxOptions" "seccompProfile")
  (dict "runAsUser" 0 "runAsGroup" 0 "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL"))) }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "sightline.metadata" $id | nindent 2 }}
  {{- include "sightline.uninstallHook" 1 | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "sightline.selectorLabels" $id | nindent 6 }}
  template:
    metadata: {{- include "sightline.podMetadata" (append $id $agent) | nindent 6 }}
    spec:
      {{- include "sightline.podSpec" (list . $placement) | nindent 6 }}
      serviceAccountName: {{ include "sightline.name" (list . "uninstall") }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 2
      {{- /* So a pod is ready only once its node is clean. */}}
      initContainers:
        - name: clean
          {{- include "sightline.containerImage" . | nindent 10 }}
          command: [/usr/local/bin/sightline, agent, uninstall]
          {{- include "sightline.uninstallResources" . | nindent 10 }}
          securityContext: {{- toYaml $security | nindent 12 }}
          volumeMounts: {{- include "sightline.stateMounts" . | nindent 12 }}
      containers:
        - name: wait
          {{- include "sightline.containerImage" . | nindent 10 }}
          command: [/usr/local/bin/sightline, agent, uninstall, --then-wait]
          {{- include "sightline.uninstallResources" . | nindent 10 }}
          securityContext: {{- toYaml $security | nindent 12 }}
          volumeMounts: {{- include "sightline.stateMounts" . | nindent 12 }}
      volumes: {{- include "sightline.stateVolumes" . | nindent 8 }}
---
{{- $id = list . "uninstall" }}
{{- $args := list "uninstall"
  (print "--cleanup-daemonset=" (include "sightline.name" (list . "cleanup")))
  (print "--timeout=" .Values.uninstall.timeout) }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "sightline.metadata" $id | nindent 2 }}
  {{- include "sightline.uninstallHook" 2 | nindent 2 }}
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec: {{- include "sightline.controllerJob" (dict "id" $id "account" "uninstall" "container" "uninstall" "args" $args) | nindent 2 }}
{{- if .Values.priorityQuota.enabled }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "sightline.metadata" $id | nindent 2 }}
  {{- include "sightline.uninstallHook" 0 | nindent 2 }}
spec: {{- include "sightline.quotaSpec" . | nindent 2 }}
{{- end }}
{{- end }}
