{{- /*
A new CRD is not served at once: an API server that has peers holds it back for five seconds. Helm
waits for no CRD in a template, but it does wait for a Job that is a hook.
*/}}
{{- if include "sightline.packIsHooks" . }}
{{- $id := list . "await-rules" }}
{{- $controller := .Values.controller }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "sightline.metadata" $id | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
  template:
    metadata: {{- include "sightline.podMetadata" (append $id $controller) | nindent 6 }}
    spec:
      {{- include "sightline.podSpec" (list . $controller) | nindent 6 }}
      serviceAccountName: {{ include "sightline.name" (list . "controller") }}
      restartPolicy: Never
      containers:
        - name: await
          {{- include "sightline.containerImage" . | nindent 10 }}
          command: [/usr/local/bin/sightline-controller]
          args: [await-rules]
          env:
            {{- include "sightline.env" $controller | nindent 12 }}
          resources: {{- toYaml $controller.resources | nindent 12 }}
          securityContext: {{- toYaml $controller.securityContext | nindent 12 }}
{{- end }}
