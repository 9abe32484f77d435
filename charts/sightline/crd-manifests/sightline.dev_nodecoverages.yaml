---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodecoverages.sightline.dev
spec:
  group: sightline.dev
  names:
    categories:
    - sightline
    kind: NodeCoverage
    listKind: NodeCoverageList
    plural: nodecoverages
    shortNames:
    - ncov
    singular: nodecoverage
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - description: The state at the last change. A dead agent cannot lower it.
      jsonPath: .status.state
      name: Reported
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.podSummary
      name: Pods
      type: string
    - jsonPath: .status.sources[?(@.name=="openexec-observe")].backend
      name: Backend
      type: string
    - jsonPath: .status.discovery
      name: Discovery
      type: string
    - jsonPath: .status.changed
      name: Changed
      type: date
    - jsonPath: .status.agent.version
      name: Version
      priority: 1
      type: string
    - jsonPath: .status.agent.kernel
      name: Kernel
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeCoverage is what one node's agent last reported. It has the name of its
          node, and is written only when something changes. It holds only while the
          agent's Lease is fresh, which `kubectl sightline status` checks. Under host
          monitoring it has the label sightline.dev/host-generation.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          status:
            description: Status is the agent's report.
            properties:
              agent:
                description: Agent is the process that wrote the report.
                properties:
                  kernel:
                    description: Kernel is the node's kernel release.
                    type: string
                  run:
                    description: Run is different each time that an agent starts.
                    type: string
                  started:
                    description: Started is when it started, on the node's clock.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$
                    type: string
                  version:
                    description: Version is the agent's.
                    type: string
                required:
                - kernel
                - run
                - started
                - version
                type: object
              changed:
                description: Changed is when this revision was made, on the node's
                  clock.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$
                type: string
              discovery:
                description: Discovery is how the agent learns of new containers.
                type: string
              facts:
                description: Facts is absent while the sensor for host facts is off.
                properties:
                  architecture:
                    description: Architecture is the processor's, as uname gives it.
                    type: string
                  cgroups:
                    description: 'Cgroups is the layout of the host''s cgroups: unified,
                      hybrid, legacy or none.'
                    type: string
                  kernel:
                    description: Kernel is the kernel's release.
                    type: string
                  lockdown:
                    description: |-
                      Lockdown is none, integrity, confidentiality or, on a kernel without
                      that module, unavailable.
                    type: string
                  lsms:
                    description: LSMs holds the active security modules, in the kernel's
                      order.
                    items:
                      type: string
                    type: array
                  os:
                    description: OS is the PRETTY_NAME of the host's os-release.
                    type: string
                  runtime:
                    description: |-
                      Runtime is the container runtime and its version, as the Node gives them.
                      Failing that it names the runtimes that have a socket, or is "none".
                    type: string
                  unreadable:
                    additionalProperties:
                      type: string
                    description: Unreadable holds the error for each fact or variable
                      that could not be read.
                    maxProperties: 144
                    type: object
                  variables:
                    additionalProperties:
                      type: string
                    description: |-
                      Variables holds the kernel variables that bear on security, by their
                      sysctl names. One that this kernel does not have is left out.
                    maxProperties: 128
                    type: object
                type: object
              gaps:
                description: |-
                  Gaps holds every open gap, and the closed ones that the controller has
                  not yet recorded.
                items:
                  description: GapReport is one interval and cause, shared by some
                    containers on a node.
                  properties:
                    containers:
                      description: |-
                        Containers holds those that had the gap. If there are none and Host is
                        not set, the gap is the node's own, as DiscoveryLost is, and lists no
                        behaviors: any container that started or was selected in that time may
                        have been missed.
                      items:
                        description: |-
                          ContainerRef names a container. Where too many were folded into one gap, Pod
                          and Container are empty, and it stands for every one in the namespace.
                        properties:
                          container:
                            description: Container is the container's name. It is
                              empty for all of the pod's.
                            type: string
                          namespace:
                            description: Namespace is the pod's.
                            type: string
                          pod:
                            description: Pod is the pod's name.
                            type: string
                        required:
                        - namespace
                        type: object
                      type: array
                    end:
                      description: End is absent while the gap is open.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$
                      type: string
                    host:
                      description: |-
                        Host is set for a gap of the host as a subject. It lists behaviors and no
                        containers, and concerns no pod and no policy.
                      type: boolean
                    message:
                      description: Message is the underlying error.
                      type: string
                    reason:
                      description: Reason is from the reason catalogue.
                      type: string
                    start:
                      description: Start is on the node's clock.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$
                      type: string
                    unenforced:
                      description: Unenforced holds the behaviors that may have gone
                        unrefused.
                      items:
                        description: Behavior is a class of operations that a policy
                          or a detection rule can name.
                        type: string
                      type: array
                    unobserved:
                      description: Unobserved holds the behaviors that may have gone
                        unreported.
                      items:
                        description: Behavior is a class of operations that a policy
                          or a detection rule can name.
                        type: string
                      type: array
                  required:
                  - reason
                  - start
                  type: object
                type: array
              host:
                description: Host is absent while host monitoring is off.
                properties:
                  baseline:
                    description: Baseline names the host's, whether it is being learned
                      or is in use.
                    type: string
                  generation:
                    description: |-
                      Generation identifies the host. It is empty until it is known, which is
                      an IdentityPending gap.
                    type: string
                  observed:
                    description: Observed holds the behaviors whose observation is
                      Covered.
                    items:
                      description: Behavior is a class of operations that a policy
                        or a detection rule can name.
                      type: string
                    type: array
                  rules:
                    description: Rules names the DetectionRules that select the host.
                    items:
                      type: string
                    type: array
                type: object
              podSummary:
                description: PodSummary gives the covered pods and the selected ones,
                  as in "11/12".
                type: string
              pods:
                description: Pods holds every pod on the node that a policy or a rule
                  selects.
                items:
                  description: PodReport is the coverage of one selected pod.
                  properties:
                    containers:
                      description: |-
                        Containers holds the latest instance of each container that has
                        started, whether it is an init, sidecar, ordinary or ephemeral one.
                      items:
                        description: |-
                          ContainerReport is the coverage of one instance of a container. What is
                          expected of it and is in neither list is not Covered, and a gap says why.
                        properties:
                          baseline:
                            description: |-
                              Baseline names its own, whether that is being learned or is in use. It
                              is empty if no rule needs one, and until the image's digest is known.
                            type: string
                          ended:
                            description: Ended is when it exited. Only its gaps remain.
                            format: date-time
                            type: string
                          enforced:
                            description: Enforced holds the behaviors whose enforcement
                              is Covered.
                            items:
                              description: Behavior is a class of operations that
                                a policy or a detection rule can name.
                              type: string
                            type: array
                          id:
                            description: ID is the first 12 characters of the runtime's
                              id.
                            type: string
                          name:
                            description: Name is the container's, in the pod's spec.
                            type: string
                          observed:
                            description: Observed holds the behaviors whose observation
                              is Covered.
                            items:
                              description: Behavior is a class of operations that
                                a policy or a detection rule can name.
                              type: string
                            type: array
                        required:
                        - id
                        - name
                        type: object
                      type: array
                    gone:
                      description: |-
                        Gone is set for a pod that was deleted or deselected. It stays for at
                        least a minute, so that a short life is accounted for too.
                      type: boolean
                    name:
                      description: Name is the pod's.
                      type: string
                    namespace:
                      description: Namespace is the pod's.
                      type: string
                    policies:
                      description: Policies names the policies that select the pod.
                      items:
                        type: string
                      type: array
                    rules:
                      description: Rules names the DetectionRules that select it.
                      items:
                        type: string
                      type: array
                    uid:
                      description: |-
                        UID is the pod's. For a static pod it is that of the mirror pod, once
                        there is one.
                      type: string
                  required:
                  - name
                  - namespace
                  - uid
                  type: object
                type: array
              policies:
                description: Policies holds every policy that the agent has applied
                  to its pods.
                items:
                  description: |-
                    PolicyReport says which generation of a policy, or of a DetectionRule, the
                    rest of a report reflects.
                  properties:
                    exceptions:
                      description: Exceptions holds those that have had hits. It is
                        up to a minute old.
                      items:
                        description: ExceptionReport counts the use of an exception
                          on one node.
                        properties:
                          hits:
                            description: Hits counts the operations that it has excused
                              since the agent started.
                            format: int64
                            type: integer
                          name:
                            description: Name is the exception's.
                            type: string
                        required:
                        - hits
                        - name
                        type: object
                      type: array
                    generation:
                      description: Generation is the newest that the agent has seen.
                      format: int64
                      type: integer
                    inForce:
                      description: |-
                        InForce is the generation whose rules apply: an older one if the newest
                        does not compile, and 0 if the agent has seen none that does.
                      format: int64
                      type: integer
                    name:
                      description: Name is the policy's.
                      type: string
                    uid:
                      description: UID tells the policy from an earlier one of the
                        same name.
                      type: string
                    unusable:
                      description: |-
                        Unusable tells of fetched lists and Services that are missing, out of
                        date or partly invalid on this node. There are at most 5. For a
                        DetectionRule it holds the first failure of an evaluation.
                      items:
                        type: string
                      type: array
                    warnings:
                      description: |-
                        Warnings tell of values that cover less than they seem to in some
                        container on this node. There are at most 5. A failure of the
                        monitorFilter is among them.
                      items:
                        type: string
                      type: array
                  required:
                  - generation
                  - name
                  - uid
                  type: object
                type: array
              reason:
                description: Reason is the reason behind State, unless that is Covered.
                type: string
              revision:
                description: Revision counts the changes to the report within one
                  run of the agent.
                format: int64
                type: integer
              rules:
                description: Rules holds every DetectionRule that the agent has applied,
                  of either scope.
                items:
                  description: |-
                    PolicyReport says which generation of a policy, or of a DetectionRule, the
                    rest of a report reflects.
                  properties:
                    exceptions:
                      description: Exceptions holds those that have had hits. It is
                        up to a minute old.
                      items:
                        description: ExceptionReport counts the use of an exception
                          on one node.
                        properties:
                          hits:
                            description: Hits counts the operations that it has excused
                              since the agent started.
                            format: int64
                            type: integer
                          name:
                            description: Name is the exception's.
                            type: string
                        required:
                        - hits
                        - name
                        type: object
                      type: array
                    generation:
                      description: Generation is the newest that the agent has seen.
                      format: int64
                      type: integer
                    inForce:
                      description: |-
                        InForce is the generation whose rules apply: an older one if the newest
                        does not compile, and 0 if the agent has seen none that does.
                      format: int64
                      type: integer
                    name:
                      description: Name is the policy's.
                      type: string
                    uid:
                      description: UID tells the policy from an earlier one of the
                        same name.
                      type: string
                    unusable:
                      description: |-
                        Unusable tells of fetched lists and Services that are missing, out of
                        date or partly invalid on this node. There are at most 5. For a
                        DetectionRule it holds the first failure of an evaluation.
                      items:
                        type: string
                      type: array
                    warnings:
                      description: |-
                        Warnings tell of values that cover less than they seem to in some
                        container on this node. There are at most 5. A failure of the
                        monitorFilter is among them.
                      items:
                        type: string
                      type: array
                  required:
                  - generation
                  - name
                  - uid
                  type: object
                type: array
              sources:
                description: Sources holds the state of every source.
                items:
                  description: SourceReport is the state of one source on one node.
                  properties:
                    backend:
                      description: Backend is how the source hooks the kernel. It
                        is set while Covered.
                      type: string
                    message:
                      description: Message is the underlying error.
                      type: string
                    name:
                      description: Name is the source's.
                      type: string
                    reason:
                      description: Reason says why the source is not Covered.
                      type: string
                    since:
                      description: Since is when the source was last known to work,
                        unless it is Covered.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$
                      type: string
                    state:
                      description: State is Covered while the source's canary comes
                        back.
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              state:
                description: State is the worst state of the node's sources and open
                  gaps.
                type: string
              warnings:
                description: |-
                  Warnings tell of troubles that cost no coverage yet, such as links that
                  cannot be pinned.
                items:
                  type: string
                type: array
            required:
            - agent
            - changed
            - discovery
            - podSummary
            - revision
            - state
            type: object
        required:
        - status
        type: object
    served: true
    storage: true
    subresources: {}
