# Every value differs from its default, but for those that remove an object and those of monitoring.yaml.
namePrefix: watch
commonLabels: {team: security, tier: common}
imagePullSecrets: [{name: pull}]
image:
  repository: registry.example:5000/security/sightline
  tag: "1.10"
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
  pullPolicy: Always
agent:
  logLevel: debug
  nri: {socket: /run/runtime/plugins.sock}
  backends: [fmod-ret, tracepoint]
  sandboxedRuntimes: [kata]
  fetch:
    spread: 1m
    allowLinkLocal: true
    resources:
      - {resource: configmaps, namespace: default, names: [paths, hosts]}
      - {apiGroup: apps, resource: deployments, namespace: default, names: [web]}
      - {apiGroup: storage.k8s.io, resource: storageclasses, names: [fast]}
  hostPaths: {cgroup: /sys/fs/cgroup/unified, bpffs: /run/bpf, state: "/mnt/state: it's odd"}
  securityContext: {privileged: true, capabilities: null, seLinuxOptions: {type: super_t}}
  resources: {requests: {cpu: 1, memory: 1Gi}, limits: null}
  priorityClassName: ""
  maxUnavailable: 3
  minReadySeconds: 30
  nodeSelector: {pool: watched}
  affinity: null
  tolerations: [{key: gpu, operator: Exists, effect: NoSchedule}]
  pprof: {enabled: true, port: 7070}
  extraArgs: ["--metrics-addr="]
  extraEnv: [{name: NOTE, value: "a: {{ b }} # c"}]
  podLabels: {tier: node}
  podAnnotations: {example.com/scrape: "true"}
controller:
  replicas: 2
  logLevel: warn
  history: {retention: 2160h, maxGaps: 2000000}
  securityContext: {runAsUser: 1000680000}
  resources: {limits: {memory: 2Gi}}
  priorityClassName: system-node-critical
  nodeSelector: {node-role.kubernetes.io/control-plane: ""}
  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, preference: {matchExpressions: [{key: spot, operator: DoesNotExist}]}}
  tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
  pprof: {enabled: true, port: 7071}
  extraArgs: ["--health-addr=:9465"]
  extraEnv: [{name: GOGC, value: "50"}]
  podLabels: {tier: control}
  podAnnotations: {example.com/owner: security}
host: {enabled: true, machineID: /var/lib/dbus/machine-id, learningPeriod: 24h}
baselines: {learningPeriod: 10m, retention: 48h, max: 2000000}
findings:
  cluster: north
  secrets: [siem]
  hostDir: /var/log/findings
  sinks:
    - {type: csv, path: /var/log/sightline/findings.csv}
    - {type: http, name: siem, url: "https://siem.example.com", headersDir: /etc/sightline/secrets/siem, queueSize: 1000000}
    - {type: reports}
priorityQuota: {enabled: true}
uninstall:
  timeout: 1m30s
  affinity: null
