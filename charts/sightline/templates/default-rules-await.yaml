{{- /*
A new CRD is not served at once: an API server that has peers holds it back for five seconds. Helm
waits for no CRD in a template, but it does wait for a Job that is a hook.
*/}}
{{- if include "sightline.packIsHooks" . }}
{{- $id := list . "await-rules" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "sightline.metadata" $id | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
    helm.sh/hook-output-log-policy: hook-failed
spec: {{- include "sightline.controllerJob" (dict "id" $id "account" "controller" "container" "await" "args" (list "await-rules")) | nindent 2 }}
{{- end }}
