{{- $id := list . "agent" }}
{{- $agent := .Values.agent }}
{{- $host := .Values.host }}
{{- $findings := .Values.findings }}
{{- $sinks := dict "sinks" $findings.sinks }}
{{- with $findings.cluster | default .Values.telemetry.clusterName }}{{ $_ := set $sinks "cluster" . }}{{ end }}
{{- $annotations := merge (dict "sightline.dev/config" (toYaml $sinks | sha256sum)) (include "sightline.sensorAnnotations" . | fromYaml) ($agent.podAnnotations | default dict) }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "sightline.metadata" $id | nindent 2 }}
data:
  sinks.yaml: | {{- toYaml $sinks | nindent 4 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "sightline.metadata" $id | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "sightline.selectorLabels" $id | nindent 6 }}
  minReadySeconds: {{ int $agent.minReadySeconds }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ toJson $agent.maxUnavailable }}
      {{- /* A new agent could not become ready while the old one held the state folder's lock. */}}
      maxSurge: 0
  template:
    metadata: {{- include "sightline.podMetadata" (append $id (dict "podLabels" $agent.podLabels "podAnnotations" $annotations)) | nindent 6 }}
    spec:
      {{- include "sightline.podSpec" (list . $agent) | nindent 6 }}
      serviceAccountName: {{ include "sightline.name" $id }}
      hostPID: true
      terminationGracePeriodSeconds: 15
      {{- with include "sightline.scannerSetup" . }}{{ . | nindent 6 }}{{ end }}
      containers:
        {{- /* First, so that it starts before a scanner's image is pulled. */}}
        - name: agent
          {{- include "sightline.containerImage" . | nindent 10 }}
          command: [/usr/local/bin/sightline]
          args:
            - agent
            - --cgroup-root=/host/sys/fs/cgroup
            - {{ printf "--nri-socket=%s" (ternary (printf "/var/run/nri/%s" (base $agent.nri.socket)) "" $agent.nri.enabled) | quote }}
            - {{ printf "--sandboxed-runtimes=%s" (join "," $agent.sandboxedRuntimes) | quote }}
            - --sinks=/etc/sightline/sinks/sinks.yaml
            - --cluster-domain={{ .Values.clusterDomain }}
            - --fetch-spread={{ $agent.fetch.spread }}
            {{- if $agent.fetch.allowLinkLocal }}
            - --allow-link-local
            {{- end }}
            - --learning-period={{ .Values.baselines.learningPeriod }}
            {{- if $host.enabled }}
            - --host
            {{- if include "sightline.seconds" $host.learningPeriod | int }}
            - --host-learning-period={{ $host.learningPeriod }}
            {{- end }}
            - {{ printf "--machine-id=/host/etc/%s" (base $host.machineID) | quote }}
            {{- end }}
            {{- with include "sightline.sensorArgs" . }}{{ . | nindent 12 }}{{ end }}
            - --log-level={{ $agent.logLevel }}
            {{- range $agent.backends }}
            - {{ printf "--backend=%s" . | quote }}
            {{- end }}
            {{- if $agent.pprof.enabled }}
            - --pprof-addr=127.0.0.1:{{ int $agent.pprof.port }}
            {{- end }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- with include "sightline.telemetryEnv" $id }}{{ . | nindent 12 }}{{ end }}
            {{- include "sightline.env" $agent | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9464}
            - {name: health, containerPort: 9465}
          {{- include "sightline.probes" . | nindent 10 }}
          resources: {{- toYaml $agent.resources | nindent 12 }}
          securityContext: {{- toYaml $agent.securityContext | nindent 12 }}
          volumeMounts:
            {{- include "sightline.stateMounts" . | nindent 12 }}
            - {name: cgroup, mountPath: /host/sys/fs/cgroup}
            {{- if $agent.nri.enabled }}
            - {name: nri, mountPath: /var/run/nri, readOnly: true}
            {{- end }}
            {{- if $host.enabled }}
            - {name: machine-id, mountPath: /host/etc, readOnly: true}
            {{- end }}
            - {name: sinks, mountPath: /etc/sightline/sinks, readOnly: true}
            {{- range $i, $name := $findings.secrets }}
            - {name: secret-{{ $i }}, mountPath: /etc/sightline/secrets/{{ $name }}, readOnly: true}
            {{- end }}
            {{- if $findings.hostDir }}
            - {name: findings, mountPath: /var/log/sightline}
            {{- end }}
            {{- with include "sightline.otlpMounts" $id }}{{ . | nindent 12 }}{{ end }}
            {{- if .Values.sensors.malware.enabled }}
            - {name: clamd-socket, mountPath: /run/clamav, readOnly: true}
            {{- end }}
            {{- if .Values.sensors.sbom.enabled }}
            - {name: syft-socket, mountPath: /run/sightline-sbom, readOnly: true}
            {{- end }}
        {{- with include "sightline.scanners" . | trim }}{{ . | nindent 8 }}{{ end }}
      volumes:
        {{- include "sightline.stateVolumes" . | nindent 8 }}
        - name: cgroup
          hostPath: {path: {{ quote $agent.hostPaths.cgroup }}, type: Directory}
        {{- if $agent.nri.enabled }}
        {{- /* The folder, since the runtime makes a new socket each time that it starts. */}}
        - name: nri
          hostPath: {path: {{ dir $agent.nri.socket | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $host.enabled }}
        {{- /* The folder: a mount of a file that is missing would keep the agent from the node's pods too. */}}
        - name: machine-id
          hostPath: {path: {{ dir $host.machineID | quote }}, type: Directory}
        {{- end }}
        - name: sinks
          configMap: {name: {{ include "sightline.name" $id }}}
        {{- range $i, $name := $findings.secrets }}
        - name: secret-{{ $i }}
          secret: {secretName: {{ quote $name }}}
        {{- end }}
        {{- with $findings.hostDir }}
        - name: findings
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with include "sightline.otlpVolumes" $id }}{{ . | nindent 8 }}{{ end }}
        {{- with include "sightline.scannerVolumes" . | trim }}{{ . | nindent 8 }}{{ end }}
