{{- if .Values.collector.enabled }}
{{- $id := list . "collector" }}
{{- $collector := .Values.collector }}
{{- $config := mergeOverwrite (include "sightline.collectorConfig" . | fromYaml) ($collector.config | default dict) | toYaml }}
{{- $annotations := merge (dict "sightline.dev/config" (sha256sum $config)) ($collector.podAnnotations | default dict) }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "sightline.metadata" $id | nindent 2 }}
data:
  config.yaml: | {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "sightline.metadata" $id | nindent 2 }}
spec:
  {{- /* Never two at once: each would serve its own old copy of a series. */}}
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "sightline.selectorLabels" $id | nindent 6 }}
  template:
    metadata: {{- include "sightline.podMetadata" (append $id (dict "podLabels" $collector.podLabels "podAnnotations" $annotations)) | nindent 6 }}
    spec:
      {{- include "sightline.podSpec" (list . $collector) | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 15
      containers:
        - name: collector
          image: {{ include "sightline.reference" $collector.image | quote }}
          imagePullPolicy: {{ $collector.image.pullPolicy }}
          terminationMessagePolicy: FallbackToLogsOnError
          args: [--config=/etc/collector/config.yaml]
          env:
            {{- with include "sightline.otlpHeaderEnv" $id }}{{ . | nindent 12 }}{{ end }}
            {{- include "sightline.env" $collector | nindent 12 }}
          ports:
            - {name: otlp-http, containerPort: 4318}
            - {name: metrics, containerPort: 9464}
          startupProbe:
            tcpSocket: {port: otlp-http}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          {{- /* A request, since the kernel accepts connections for a process that hangs. */}}
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 60
            timeoutSeconds: 30
            failureThreshold: 4
          resources: {{- toYaml $collector.resources | nindent 12 }}
          securityContext: {{- toYaml $collector.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/collector, readOnly: true}
            {{- with include "sightline.otlpMounts" $id }}{{ . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: {name: {{ include "sightline.name" $id }}}
        {{- with include "sightline.otlpVolumes" $id }}{{ . | nindent 8 }}{{ end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "sightline.metadata" $id | nindent 2 }}
spec:
  selector: {{- include "sightline.selectorLabels" $id | nindent 4 }}
  ports:
    - {name: otlp-http, port: 4318, targetPort: otlp-http}
    - {name: metrics, port: 9464, targetPort: metrics}
{{- if $collector.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "sightline.metadata" $id | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "sightline.selectorLabels" $id | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9464}]
    - ports: [{port: 4318}]
      from:
        {{- range list "agent" "controller" }}
        - podSelector:
            matchLabels: {{- include "sightline.selectorLabels" (list $ .) | nindent 14 }}
        {{- end }}
{{- end }}
{{- end }}
