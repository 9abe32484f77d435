# `make generate` writes values.schema.json and docs/values.md from this file. Every key needs a
# comment, and a @type line unless its default shows the type.

# The prefix of every object's name. A cluster holds one release, so it need not be the release's.
# @type name
namePrefix: sightline
# Labels for every object and pod.
# @type labels
commonLabels: {}
# Secrets in the release's namespace to pull the image with.
# @type []LocalObjectReference
imagePullSecrets: []
# The DNS suffix of the cluster's Services.
# @type domain
clusterDomain: cluster.local

# One image holds the agent and the controller.
image:
  # The default is the name under which the archive of `make image` is imported.
  # @type repository
  repository: sightline
  # Empty means the chart's `appVersion`.
  # @type tag
  tag: ""
  # If set, this pins the image whatever the tag.
  # @type digest
  digest: ""
  # When the kubelet pulls it.
  # @type Always|IfNotPresent|Never
  pullPolicy: IfNotPresent

# The DaemonSet. A selected pod on a node that it does not reach is `AgentMissing`.
agent:
  # The least level that is logged. Findings are not logs, and are always written.
  # @type debug|info|warn|error
  logLevel: info
  nri:
    # Arm containers before their first instruction. Without NRI each start has an `AttachedLate` gap.
    enabled: true
    # The runtime's NRI socket on the node. Its folder is mounted.
    # @type path
    socket: /var/run/nri/nri.sock
  # The only backends to try for `open` and `exec`. Empty tries them all.
  # @type []lsm|fmod-ret|tracepoint
  backends: []
  # Words that mark a RuntimeClass, in its name or handler, as one whose pods the host's kernel
  # cannot see into.
  # @type []string
  sandboxedRuntimes: [gvisor, runsc, kata, firecracker]
  fetch:
    # The time over which the nodes spread what a policy fetches. No `evaluationInterval` is shorter.
    # @type duration
    spread: 5s
    # Let `http.get` reach link-local addresses, where clouds serve a node's credentials.
    allowLinkLocal: false
    # The objects that `resource.get` may read: `{apiGroup, resource, namespace, names}`, with no
    # namespace for a kind that has none. Whoever can write a policy can then read them.
    # @type []readable objects
    resources: []
  hostPaths:
    # Where the node mounts its cgroups.
    # @type path
    cgroup: /sys/fs/cgroup
    # Where the node mounts bpffs. The pins are in its folder `sightline`.
    # @type path
    bpffs: /sys/fs/bpf
    # A folder for the journal and the off switch, which is made if it is missing.
    # @type path
    state: /var/lib/sightline
  # The container's privileges, which docs/security.md explains. `privileged: true` grants all.
  # @type SecurityContext
  securityContext:
    privileged: false
    capabilities:
      drop: [ALL]
      add: [BPF, DAC_READ_SEARCH, NET_ADMIN, PERFMON, SYS_ADMIN, SYS_CHROOT, SYS_PTRACE]
    runAsUser: 0
    runAsGroup: 0
    readOnlyRootFilesystem: true
    appArmorProfile: {type: Unconfined}
    seLinuxOptions: {type: spc_t}
    seccompProfile: {type: RuntimeDefault}
  # BPF maps count as the container's memory. A CPU limit would delay the start of other pods.
  # @type ResourceRequirements
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  # The default keeps the agent from being evicted, and lets it onto a full node.
  priorityClassName: system-node-critical
  # How many nodes a rollout updates at once. Each has an observation gap meanwhile.
  # @type count or percentage
  maxUnavailable: 10%
  # How many seconds a new agent must stay ready before the rollout goes on.
  minReadySeconds: 0
  # Labels that a node must have.
  # @type map of strings
  nodeSelector: {}
  # The default leaves out only Windows nodes.
  # @type Affinity
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: kubernetes.io/os, operator: NotIn, values: [windows]}
  # The default tolerates every taint.
  # @type []Toleration
  tolerations:
    - operator: Exists
  pprof:
    # Serve Go's profiles on the pod's loopback address, for `kubectl port-forward`.
    enabled: false
    # Their port.
    # @type port
    port: 6060
  # More arguments for `sightline agent`.
  # @type []string
  extraArgs: []
  # More environment variables.
  # @type []EnvVar
  extraEnv: []
  # More labels for the pods.
  # @type labels
  podLabels: {}
  # More annotations for the pods.
  # @type map of strings
  podAnnotations: {}

# The Deployment that judges the agents' reports, and writes status, history and baselines.
controller:
  # One leads and the rest stand by. With none, `kubectl sightline` answers "could not tell".
  replicas: 1
  podDisruptionBudget:
    # With more than one replica, let a drain evict only one at a time.
    enabled: true
  # The least level that is logged.
  # @type debug|info|warn|error
  logLevel: info
  history:
    # How long a closed CoverageGap is kept, in `h`, `m` and `s`.
    # @type duration
    retention: 720h
    # The most CoverageGap objects to keep. The oldest go first, and their time reads as dropped.
    # @type positive integer
    maxGaps: 5000
  # The container's privileges. The default meets the `restricted` Pod Security Standard.
  # @type SecurityContext
  securityContext:
    allowPrivilegeEscalation: false
    capabilities:
      drop: [ALL]
    runAsNonRoot: true
    readOnlyRootFilesystem: true
    seccompProfile: {type: RuntimeDefault}
  # Memory grows with the cluster's pods and nodes.
  # @type ResourceRequirements
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}
  # The default keeps the controller from being evicted.
  priorityClassName: system-cluster-critical
  # Labels that a node must have.
  # @type map of strings
  nodeSelector:
    kubernetes.io/os: linux
  # Empty prefers a different node for each replica.
  # @type Affinity
  affinity: {}
  # Taints to tolerate.
  # @type []Toleration
  tolerations: []
  pprof:
    # Serve Go's profiles on the pod's loopback address, for `kubectl port-forward`.
    enabled: false
    # Their port.
    # @type port
    port: 6060
  # More arguments for `sightline-controller`.
  # @type []string
  extraArgs: []
  # More environment variables.
  # @type []EnvVar
  extraEnv: []
  # More labels for the pods.
  # @type labels
  podLabels: {}
  # More annotations for the pods.
  # @type map of strings
  podAnnotations: {}

# The nodes themselves as subjects: all that runs outside pods. See [Hosts](hosts.md).
host:
  # Learn each node's baseline, and apply the rules whose scope is `Host`.
  enabled: false
  # The node's machine-id. Its folder is mounted, so that an agent starts on a node that has none.
  # @type path
  machineID: /etc/machine-id
  # How long a host's baseline learns. Zero means `baselines.learningPeriod`.
  # @type duration or zero
  learningPeriod: 0s

# What is learned of containers and hosts. See [Baselines](baselines.md).
baselines:
  # How long a baseline learns, from the first sight of its subject on any node.
  # @type duration
  learningPeriod: 1h
  # How long a baseline is kept once nothing that runs has it.
  # @type duration
  retention: 720h
  # The most baselines to keep. Those that are longest out of use go first, and none that is in use.
  # @type positive integer
  max: 2000

# The pack of [detection rules](rules.md) in the chart's folder `rules`.
defaultRules:
  # Install it. The containers that it selects have their baselines learned. Its rules for hosts need `host.enabled`.
  enabled: false
  # The names of rules to leave out.
  # @type []object name
  exclude: []
  # The pods that it selects. Empty selects all.
  # @type LabelSelector
  podSelector: {}
  # The namespaces of those pods.
  # @type LabelSelector
  namespaceSelector: {}
  # The hosts that it selects. One that no agent reaches is `AgentMissing`.
  # @type LabelSelector
  nodeSelector:
    matchExpressions:
      - {key: kubernetes.io/os, operator: NotIn, values: [windows]}

# The opt-in [sensors](sensors.md). Each is on for every node that has an agent.
sensors:
  integrity:
    # Report [changes to the node's files](integrity.md). It needs `host.enabled`.
    enabled: false
    # The node's folders to watch, with all that is below them.
    # @type []absolute path
    folders: [/etc]
    # Patterns of files to leave out. One with a slash matches the whole path, and any other the name.
    # @type []string
    exclude: []
    # How often the folders are compared with the index.
    # @type duration
    scanInterval: 10m
    # The most files that the index holds.
    # @type positive integer
    maxFiles: 100000
    # The largest file that is hashed.
    # @type size
    maxFileSize: 256Mi
  flows:
    # Report [who talked to whom](flows.md), for every container and, with `host.enabled`, the node.
    enabled: false
    # How often, from `5s` to `1h`.
    # @type duration
    interval: 1m
    # Where reverse lookups go: `system` for the pod's resolver, `none`, or `ADDRESS:PORT`.
    # @type resolver
    resolver: system
  sbom:
    # Make an [SBOM](sbom.md) of each image that runs, with Syft in a sidecar.
    enabled: false
    # The largest image that is scanned, once unpacked. The node's disk needs room for twice that.
    # @type size
    maxSize: 4Gi
    # How long one scan may take.
    # @type duration
    timeout: 10m
    # The share of the disk, in percent, that a scan leaves free. Keep it above the kubelet's eviction thresholds.
    # @type percent
    keepFreePercent: 15
    # containerd's content store on the node.
    # @type path
    contentStore: /var/lib/containerd/io.containerd.content.v1.content
    syft:
      image:
        # An image that has Syft. It must be set.
        # @type repository or nothing
        repository: ""
        # Its tag.
        # @type tag
        tag: ""
        # If set, this pins the image whatever the tag.
        # @type digest
        digest: ""
        # When the kubelet pulls it.
        # @type Always|IfNotPresent|Never
        pullPolicy: IfNotPresent
      # The program in that image. A bare name is looked up on its `PATH`.
      # @type program
      path: /syft
      # It must have a memory limit. Syft's memory grows with the number of files in an image.
      # @type ResourceRequirements
      resources:
        requests: {cpu: 10m, memory: 64Mi}
        limits: {cpu: 1, memory: 1Gi}
      # Its user and group, which [nothing else on a node](security.md#the-scanners) may have.
      # @type positive integer
      user: 64731
  malware:
    # [Scan what is executed](malware.md), with clamd in a sidecar, in every container and, with `host.enabled`, on the node.
    enabled: false
    # The largest file that is scanned, below `2Gi`.
    # @type size
    maxSize: 100Mi
    # Signatures older than this are a gap. Zero allows any age.
    # @type duration or zero
    maxSignatureAge: 72h
    # How many files may wait for a scan, up to 16384.
    # @type positive integer
    queue: 1024
    clamd:
      image:
        # An image that has `clamd`, `sh` and, if it is on, `freshclam`. It must be set.
        # @type repository or nothing
        repository: ""
        # Its tag.
        # @type tag
        tag: ""
        # If set, this pins the image whatever the tag.
        # @type digest
        digest: ""
        # When the kubelet pulls it.
        # @type Always|IfNotPresent|Never
        pullPolicy: IfNotPresent
      # A volume that holds the signatures, such as `{hostPath: {path: /var/lib/clamav}}`. With neither this nor
      # freshclam, they are those in the image's `/var/lib/clamav`.
      # @type mapping
      signatures: {}
      # More settings for `clamd.conf`. A list repeats a setting.
      # @type ClamAV settings
      config: {}
      # It must have a memory limit. The default is for ClamAV's own signatures, which clamd holds in memory.
      # @type ResourceRequirements
      resources:
        requests: {cpu: 50m, memory: 1536Mi}
        limits: {cpu: 1, memory: 3Gi}
      # Its user and group, which [nothing else on a node](security.md#the-scanners) may have.
      # @type positive integer
      user: 64732
    freshclam:
      # Fetch the signatures, and keep them current. Each new pod fetches them whole.
      enabled: false
      # Your mirror of them. ClamAV's own blocks an address that fetches as much as a cluster does.
      # @type URL
      mirror: ""
      # More settings for `freshclam.conf`. A list repeats a setting.
      # @type ClamAV settings
      config: {}
      # It must have a memory limit. It loads new signatures to test them, unless `config` sets `TestDatabases: false`.
      # @type ResourceRequirements
      resources:
        requests: {cpu: 10m, memory: 64Mi}
        limits: {cpu: 500m, memory: 2Gi}
      # Its user and group, which [nothing else on a node](security.md#the-scanners) may have.
      # @type positive integer
      user: 64733
  facts:
    # Put each node's [kernel, runtime and security settings](facts.md) in its NodeCoverage.
    enabled: false

# Where the agents send findings.
findings:
  # The cluster's name in a finding. Empty means `telemetry.clusterName`, or else the UID of `kube-system`.
  cluster: ""
  # The sinks, as [Findings](findings.md) describes them. The default writes to the standard output.
  # @type []sink
  sinks: [{type: json}]
  # Secrets for the sinks' headers and certificates. Each is mounted at `/etc/sightline/secrets/NAME`.
  # @type []object name
  secrets: []
  # A folder of the node's for sinks that write files. It is mounted at `/var/log/sightline`.
  # @type path or nothing
  hostDir: ""

# What the agents and the controller send by OTLP. [Monitoring](monitoring.md) has examples. They can be
# scraped whatever is set here.
telemetry:
  # The resource attribute `k8s.cluster.name`, and the `cluster` label of what the PodMonitor scrapes.
  clusterName: ""
  # More resource attributes.
  # @type map of strings
  resourceAttributes: {}
  # How often metrics are sent.
  # @type positive integer
  intervalSeconds: 15
  otlp:
    # A receiver of your own, such as `https://otel.example.com:4318`; `http://` means no TLS. With
    # `collector.enabled`, it is the chart's Collector that sends there.
    # @type URL
    endpoint: ""
    # What the receiver speaks.
    # @type http/protobuf|grpc
    protocol: http/protobuf
    # What it is sent.
    # @type []metrics|traces|logs
    signals: [metrics, traces, logs]
    # A Secret that holds the values of headers.
    # @type object name
    headersSecret: ""
    # The name of each header, and the key of its value in that Secret.
    # @type headers
    headers: {}
    # A Secret whose `ca.crt` verifies the receiver.
    # @type object name
    caSecret: ""
    # A Secret whose `tls.crt` and `tls.key` are the client's certificate and key.
    # @type object name
    clientSecret: ""
  # More `OTEL_*` variables, for the agents and the controller alike.
  # @type []EnvVar
  extraEnv: []

# An OpenTelemetry Collector. It serves the metrics of all the pods to Prometheus at one address, and
# passes on to `telemetry.otlp.endpoint` what that is to be sent.
collector:
  # Run it, and send it the telemetry.
  enabled: false
  image:
    # Any distribution with the components that [Monitoring](monitoring.md#the-collector) lists.
    # @type repository
    repository: otel/opentelemetry-collector
    # The default is the release that is tested.
    # @type tag
    tag: 0.165.0
    # If set, this pins the image whatever the tag.
    # @type digest
    digest: ""
    # When the kubelet pulls it.
    # @type Always|IfNotPresent|Never
    pullPolicy: IfNotPresent
  # How long it serves a series that is no longer sent.
  # @type positive integer
  expirySeconds: 300
  networkPolicy:
    # Let only Sightline's pods send to it. Otherwise any pod can forge its metrics.
    enabled: true
  # Settings to merge into its configuration. A list replaces the chart's.
  # @type mapping
  config: {}
  # The container's privileges. The default meets the `restricted` Pod Security Standard.
  # @type SecurityContext
  securityContext:
    allowPrivilegeEscalation: false
    capabilities:
      drop: [ALL]
    runAsNonRoot: true
    readOnlyRootFilesystem: true
    seccompProfile: {type: RuntimeDefault}
  # Memory grows with the nodes. Near its limit, which it must have, the Collector refuses data.
  # @type ResourceRequirements
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  # The default keeps the Collector from being evicted.
  priorityClassName: system-cluster-critical
  # Labels that a node must have.
  # @type map of strings
  nodeSelector:
    kubernetes.io/os: linux
  # Where it may run.
  # @type Affinity
  affinity: {}
  # Taints to tolerate.
  # @type []Toleration
  tolerations: []
  # More environment variables, which `config` can name.
  # @type []EnvVar
  extraEnv: []
  # More labels for the pod.
  # @type labels
  podLabels: {}
  # More annotations for the pod.
  # @type map of strings
  podAnnotations: {}

# A PodMonitor, for the Prometheus Operator.
podMonitor:
  # Create it.
  enabled: false
  # What is scraped: the agents and the controller, or the Collector. `auto` is the Collector if there is one.
  # @type auto|pods|collector
  target: auto
  # How often.
  # @type positive integer
  intervalSeconds: 15
  # More labels for the object, such as those that your Prometheus selects by.
  # @type labels
  labels: {}

# A PrometheusRule with the recording rules and the [alerts](alerts.md), for the Prometheus Operator.
prometheusRule:
  # Create it. The dashboards need its recording rules.
  enabled: false
  # More labels for the object, such as those that your Prometheus selects by.
  # @type labels
  labels: {}

# The alerting rules, which docs/alerts.md explains. The defaults are those of `alerts/rules.yaml`.
alerts:
  # More labels for every alert. Give `cluster` to the scraped series instead: the rules join on it.
  # @type map of strings
  labels: {}
  # The folder that holds the runbooks.
  runbookURL: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks
  # How often the rules are evaluated.
  # @type duration
  interval: 30s
  # A process whose heartbeat has not moved for this long is dead. Allow at least three scrapes, three
  # OTLP exports, and 25 s.
  # @type duration
  freshness: 90s
  # How long an alert outlasts its cause, so that a restart in the middle of a fault is no second page.
  # @type duration or zero
  keepFiringFor: 2m
  # The share of expected time that should be covered.
  # @type number
  objective: 0.995
  # A source is down on a node.
  sourceDown:
    # Evaluate `SightlineSourceDown`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 2m
    # Its labels.
    # @type map of strings
    labels: {severity: critical}
  # A source keeps failing and recovering.
  sourceFlapping:
    # Evaluate `SightlineSourceFlapping`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 0s
    # The time in which recoveries are counted.
    # @type duration
    window: 15m
    # How many are too many.
    # @type number
    threshold: 4
    # Its labels.
    # @type map of strings
    labels: {severity: critical}
  # A workload's links or rules cannot be put in place.
  attachFailures:
    # Evaluate `SightlineAttachFailures`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 3m
    # Failures count as continuing while they are at most this far apart. Keep it below `for`.
    # @type duration
    window: 2m
    # Its labels.
    # @type map of strings
    labels: {severity: critical}
  # Workloads are Blind for a reason that has no alert of its own.
  gapOpen:
    # Evaluate `SightlineGapOpen`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 5m
    # Its labels.
    # @type map of strings
    labels: {severity: critical}
  # A source has lost the details of events.
  eventsDropped:
    # Evaluate `SightlineEventsDropped`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 2m
    # The time in which drops are counted.
    # @type duration
    window: 5m
    # How many are tolerated.
    # @type number
    threshold: 0
    # Its labels.
    # @type map of strings
    labels: {severity: warning}
  # A kernel map is running out of room.
  mapNearlyFull:
    # Evaluate `SightlineMapNearlyFull`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 10m
    # The share of its capacity that is tolerated.
    # @type number
    threshold: 0.9
    # Its labels.
    # @type map of strings
    labels: {severity: warning}
  # Findings or telemetry do not reach a destination.
  exportFailing:
    # Evaluate `SightlineExportFailing`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 5m
    # Drops count as continuing while they are at most this far apart. Keep it below `for`.
    # @type duration
    window: 2m
    # Its labels.
    # @type map of strings
    labels: {severity: warning}
  # An agent has stopped reporting.
  reportStale:
    # Evaluate `SightlineReportStale`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 3m
    # Its labels.
    # @type map of strings
    labels: {severity: critical}
  # An agent has exited and is not back.
  agentDown:
    # Evaluate `SightlineAgentDown`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 3m
    # Its labels.
    # @type map of strings
    labels: {severity: critical}
  # A node that needs an agent has none.
  agentMissing:
    # Evaluate `SightlineAgentMissing`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 5m
    # Its labels.
    # @type map of strings
    labels: {severity: critical}
  # No controller is judging the agents.
  controllerAbsent:
    # Evaluate `SightlineControllerAbsent`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 2m
    # Its labels.
    # @type map of strings
    labels: {severity: critical}
  # No telemetry arrives from a cluster.
  pipelineSilent:
    # Evaluate `SightlinePipelineSilent`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 3m
    # Its labels.
    # @type map of strings
    labels: {severity: critical}
  # No telemetry arrives from an agent that reports to the controller.
  nodeTelemetrySilent:
    # Evaluate `SightlineNodeTelemetrySilent`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 10m
    # Its labels.
    # @type map of strings
    labels: {severity: warning}
  # Gaps that no other page explains are spending the error budget.
  budgetBurn:
    # Evaluate `SightlineBudgetBurn`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 5m
    # The long window of the fast burn.
    # @type duration
    fastWindow: 1h
    # Its short window.
    # @type duration
    fastShortWindow: 5m
    # Its rate, as a multiple of what the objective allows.
    # @type number
    fastFactor: 14.4
    # The long window of the slow burn.
    # @type duration
    slowWindow: 6h
    # Its short window.
    # @type duration
    slowShortWindow: 30m
    # Its rate.
    # @type number
    slowFactor: 6
    # Its labels.
    # @type map of strings
    labels: {severity: critical}
  # A policy is not Ready, and no page explains why.
  policyNotReady:
    # Evaluate `SightlinePolicyNotReady`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 15m
    # Its labels.
    # @type map of strings
    labels: {severity: warning}
  # A detection rule cannot run, and neither a page nor a baseline explains why.
  ruleNotReady:
    # Evaluate `SightlineRuleNotReady`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 15m
    # Its labels.
    # @type map of strings
    labels: {severity: warning}
  # A workload or a host has waited too long for its baseline.
  learningStuck:
    # Evaluate `SightlineLearningStuck`.
    enabled: true
    # How long it may wait. Keep this well above the learning period.
    # @type duration or zero
    for: 6h
    # Its labels.
    # @type map of strings
    labels: {severity: warning}
  # Rules go by a baseline that was learned across a gap.
  baselinePartial:
    # Evaluate `SightlineBaselinePartial`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 15m
    # Its labels.
    # @type map of strings
    labels: {severity: warning}
  # A sensor is down on a node, or keeps failing and recovering.
  sensorDown:
    # Evaluate `SightlineSensorDown`.
    enabled: true
    # How long the trouble must last. Allow for the time that clamd takes to load its signatures.
    # @type duration or zero
    for: 5m
    # The time in which recoveries are counted.
    # @type duration
    window: 15m
    # How many are too many.
    # @type number
    threshold: 4
    # Its labels.
    # @type map of strings
    labels: {severity: warning}
  # A sensor works, but has a gap that does not close.
  sensorGap:
    # Evaluate `SightlineSensorGap`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 15m
    # Its labels.
    # @type map of strings
    labels: {severity: warning}
  # A sensor has skipped files or images, or failed to scan them.
  scansSkipped:
    # Evaluate `SightlineScansSkipped`.
    enabled: true
    # How long the trouble must last.
    # @type duration or zero
    for: 2m
    # The time in which they are counted.
    # @type duration
    window: 15m
    # How many may go unscanned in that time.
    # @type number
    threshold: 0
    # Its labels.
    # @type map of strings
    labels: {severity: warning}

# A ConfigMap for each [dashboard](dashboards.md), for Grafana's sidecar.
dashboards:
  # Create them.
  enabled: false
  # The namespace that the sidecar watches. Empty means the release's.
  # @type object name
  namespace: ""
  # The labels that it looks for.
  # @type labels
  labels: {grafana_dashboard: "1"}
  # Their annotations, such as the one that names a folder.
  # @type map of strings
  annotations: {}

# The CustomResourceDefinitions. They are never deleted, so policies and history outlive the release.
crds:
  # Install and upgrade them with the release. Otherwise apply the chart's `crd-manifests` first.
  install: true

# The ValidatingAdmissionPolicy that confines each agent to its own node's NodeCoverage, Lease and BaselineShares.
admissionPolicy:
  # Without it, one node's agent can forge another's report.
  enabled: true

# A priority level in the API server for the agents' reports, which all come at once when a policy is edited.
flowControl:
  # Without it, such a burst can overload a small control plane.
  enabled: true
  # Its share of the API server's concurrency. Kubernetes' own levels have 245 in all.
  # @type positive integer
  shares: 5

# Some clusters, such as GKE's, admit the `system-` priority classes only into a namespace that has
# a ResourceQuota for them.
priorityQuota:
  # Create that quota.
  enabled: false

# The hooks that run after `helm uninstall`. Their pods take their labels, annotations and the like
# from the agent's values and the controller's.
uninstall:
  # Remove the pins from the nodes. Otherwise running containers keep their rules until they end.
  enabled: true
  # How long to wait for the nodes. Keep it below Helm's `--timeout`.
  # @type duration
  timeout: 3m
  # The nodes to clean. The default includes those that an agent has left.
  # @type Affinity
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: kubernetes.io/os, operator: NotIn, values: [windows]}
