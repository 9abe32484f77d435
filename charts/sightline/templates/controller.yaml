{{- $id := list . "controller" }}
{{- $controller := .Values.controller }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "sightline.metadata" $id | nindent 2 }}
spec:
  replicas: {{ int $controller.replicas }}
  selector:
    matchLabels: {{- include "sightline.selectorLabels" $id | nindent 6 }}
  template:
    metadata: {{- include "sightline.podMetadata" (append $id $controller) | nindent 6 }}
    spec:
      {{- include "sightline.podSpec" (list . $controller) | nindent 6 }}
      {{- if not $controller.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "sightline.selectorLabels" $id | nindent 20 }}
      {{- end }}
      serviceAccountName: {{ include "sightline.name" $id }}
      containers:
        - name: controller
          {{- include "sightline.containerImage" . | nindent 10 }}
          command: [/usr/local/bin/sightline-controller]
          args:
            - --agent-daemonset={{ include "sightline.name" (list . "agent") }}
            - --gap-retention={{ $controller.history.retention }}
            - --max-gaps={{ int $controller.history.maxGaps }}
            - --baseline-retention={{ .Values.baselines.retention }}
            - --max-baselines={{ int .Values.baselines.max }}
            - --log-level={{ $controller.logLevel }}
            {{- if $controller.pprof.enabled }}
            - --pprof-addr=127.0.0.1:{{ int $controller.pprof.port }}
            {{- end }}
            {{- range $controller.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- with include "sightline.telemetryEnv" $id }}{{ . | nindent 12 }}{{ end }}
            {{- include "sightline.env" $controller | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9464}
            - {name: health, containerPort: 9465}
          {{- include "sightline.probes" . | nindent 10 }}
          resources: {{- toYaml $controller.resources | nindent 12 }}
          securityContext: {{- toYaml $controller.securityContext | nindent 12 }}
          {{- with include "sightline.otlpMounts" $id }}
          volumeMounts: {{- . | nindent 12 }}
          {{- end }}
      {{- with include "sightline.otlpVolumes" $id }}
      volumes: {{- . | nindent 8 }}
      {{- end }}
{{- if and $controller.podDisruptionBudget.enabled (gt (int $controller.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "sightline.metadata" $id | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "sightline.selectorLabels" $id | nindent 6 }}
{{- end }}
