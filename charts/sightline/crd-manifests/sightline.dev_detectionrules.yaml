---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: detectionrules.sightline.dev
spec:
  group: sightline.dev
  names:
    categories:
    - sightline
    kind: DetectionRule
    listKind: DetectionRuleList
    plural: detectionrules
    shortNames:
    - drule
    singular: detectionrule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scope
      name: Scope
      type: string
    - jsonPath: .spec.event
      name: Event
      type: string
    - jsonPath: .spec.severity
      name: Severity
      type: string
    - jsonPath: .spec.baseline
      name: Baseline
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - description: Healthy nodes, of those expected.
      jsonPath: .status.nodes.summary
      name: Nodes
      type: string
    - description: Covered pods, of those selected.
      jsonPath: .status.pods.summary
      name: Pods
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          DetectionRule reports the operations of containers, or of hosts, that meet a
          condition. It refuses nothing. It is cluster-scoped.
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
          spec:
            description: Spec says what is reported, and where.
            properties:
              baseline:
                default: None
                description: |-
                  Baseline is Required, Optional or None (the default). The first two have a
                  baseline learned for each selected container, which expressions read as baseline.
                enum:
                - Required
                - Optional
                - None
                type: string
              condition:
                description: |-
                  Condition is CEL that yields true for an operation to be reported. A rule
                  with Targets may leave it out, and then reports them all.
                maxLength: 65536
                type: string
              cooldown:
                description: |-
                  Cooldown is how long after a finding its repeats are held back. They are then
                  exported as one record, with their count. It is at most 24h.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as "30s" or "5m"
                  rule: self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
                    && duration(self) == duration(self)
              description:
                description: Description says what the rule detects, for people.
                maxLength: 1024
                type: string
              event:
                description: Event is the kind of operation that the rule sees.
                enum:
                - open
                - exec
                - network
                - ingress
                - dns
                - syscall
                - capability
                - link
                type: string
              message:
                description: Message is CEL that yields the finding's message, as
                  a string.
                maxLength: 65536
                type: string
              mitre:
                description: MITRE holds ids of ATT&CK tactics and techniques, such
                  as TA0002, T1059 and T1059.004.
                items:
                  pattern: ^(TA\d{4}|T\d{4}(\.\d{3})?)$
                  type: string
                maxItems: 16
                type: array
              namespaceSelector:
                description: |-
                  NamespaceSelector selects pods by the labels of their namespace, and is
                  ANDed with PodSelector. If absent, it selects all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              nodeSelector:
                description: NodeSelector selects the nodes of a Host rule by their
                  labels. If absent, it selects all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              podSelector:
                description: PodSelector selects pods by their labels. If absent,
                  it selects all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              scope:
                default: Container
                description: Scope is Container (the default) or Host.
                enum:
                - Container
                - Host
                type: string
              severity:
                default: Medium
                description: Severity is Info, Low, Medium (the default), High or
                  Critical.
                enum:
                - Info
                - Low
                - Medium
                - High
                - Critical
                type: string
              targets:
                description: |-
                  Targets narrows the operations, in the kernel, to those of these paths,
                  destinations, names, syscalls, capabilities or ports. If absent, the rule sees all.
                items:
                  type: string
                maxItems: 20000
                type: array
            required:
            - event
            type: object
            x-kubernetes-validations:
            - fieldPath: .scope
              message: a Host rule selects no pods; use nodeSelector instead of podSelector
                and namespaceSelector
              rule: self.scope != 'Host' || !has(self.podSelector) && !has(self.namespaceSelector)
            - fieldPath: .nodeSelector
              message: 'only a Host rule selects nodes; write "scope: Host", or remove
                nodeSelector'
              reason: FieldValueForbidden
              rule: self.scope == 'Host' || !has(self.nodeSelector)
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: No controller has seen this rule yet.
                reason: NotJudged
                status: Unknown
                type: Ready
            description: Status is the controller's judgement, as of a monitor policy.
              It is Unknown until there is one.
            properties:
              conditions:
                description: Conditions holds at most one condition of each type.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              inForce:
                description: |-
                  InForce describes the last generation that compiled, which is what the
                  counts are about. It is absent if none has.
                properties:
                  behaviors:
                    description: Behaviors holds those that have rules.
                    items:
                      description: Behavior is a class of operations that a policy
                        or a detection rule can name.
                      type: string
                    type: array
                  generation:
                    description: Generation is the policy's.
                    format: int64
                    type: integer
                  host:
                    description: Host is set for a detection rule whose subjects are
                      hosts.
                    type: boolean
                  mode:
                    description: Mode is that generation's.
                    type: string
                  names:
                    description: |-
                      Names is set if the network rules have a domain or a Service, or an
                      expression that may yield one.
                    type: boolean
                  namespaceSelector:
                    description: NamespaceSelector is that generation's.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  nodeSelector:
                    description: NodeSelector is that generation's.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  podSelector:
                    description: PodSelector is that generation's.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - generation
                - mode
                type: object
              nodes:
                description: |-
                  Nodes counts the nodes that should have an agent. For a rule on hosts,
                  it counts those of them that the rule selects.
                properties:
                  expected:
                    description: Expected is the number of nodes that the agents'
                      DaemonSet should run on.
                    format: int32
                    type: integer
                  failing:
                    description: Failing nodes report a fault.
                    format: int32
                    type: integer
                  healthy:
                    description: Healthy nodes have a fresh report of this generation,
                      with no fault.
                    format: int32
                    type: integer
                  summary:
                    description: Summary gives the healthy nodes and the expected
                      ones, as in "498/500".
                    type: string
                  unknown:
                    description: Unknown nodes have given no fresh evidence.
                    format: int32
                    type: integer
                  unreached:
                    description: Unreached nodes are not expected, but hold a selected
                      pod that is not covered.
                    format: int32
                    type: integer
                required:
                - expected
                - healthy
                - summary
                type: object
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  the status describes.
                format: int64
                type: integer
              pods:
                description: Pods counts the pods that the policy selects.
                properties:
                  covered:
                    description: Covered pods have every running container covered.
                    format: int32
                    type: integer
                  excluded:
                    description: Excluded pods match, but are Sightline's own, to
                      which no policy applies.
                    format: int32
                    type: integer
                  failing:
                    description: Failing pods have a container that is Blind or Degraded.
                    format: int32
                    type: integer
                  finished:
                    description: Finished pods match, but have succeeded or failed.
                    format: int32
                    type: integer
                  pending:
                    description: Pending pods have no running container, or one that
                      started a moment ago.
                    format: int32
                    type: integer
                  selected:
                    description: Selected is the sum of covered, failing, unknown
                      and pending.
                    format: int32
                    type: integer
                  summary:
                    description: Summary gives the covered pods and the selected ones,
                      as in "11/12".
                    type: string
                  unknown:
                    description: Unknown pods have a container for which there is
                      no fresh evidence.
                    format: int32
                    type: integer
                required:
                - covered
                - selected
                - summary
                type: object
              unhealthyNodes:
                description: |-
                  UnhealthyNodes holds the first 20 nodes that are not healthy: the failing
                  ones before the silent ones, and then by name.
                items:
                  description: Unhealthy is a node or a pod that is not Covered.
                  properties:
                    message:
                      description: Message is the underlying error. A long one is
                        cut.
                      type: string
                    name:
                      description: Name is the node's, or namespace/name for a pod.
                      type: string
                    reason:
                      description: Reason is from the reason catalogue.
                      type: string
                    since:
                      description: Since is when it was last known to be covered.
                      format: date-time
                      type: string
                    state:
                      description: State is Blind, Degraded or Unknown.
                      type: string
                  required:
                  - name
                  - reason
                  - state
                  type: object
                maxItems: 20
                type: array
              unhealthyPods:
                description: UnhealthyPods holds the first 5 such pods, in the same
                  order.
                items:
                  description: Unhealthy is a node or a pod that is not Covered.
                  properties:
                    message:
                      description: Message is the underlying error. A long one is
                        cut.
                      type: string
                    name:
                      description: Name is the node's, or namespace/name for a pod.
                      type: string
                    reason:
                      description: Reason is from the reason catalogue.
                      type: string
                    since:
                      description: Since is when it was last known to be covered.
                      format: date-time
                      type: string
                    state:
                      description: State is Blind, Degraded or Unknown.
                      type: string
                  required:
                  - name
                  - reason
                  - state
                  type: object
                maxItems: 5
                type: array
              warnings:
                description: Warnings tell of values that work, but may cover less
                  than they seem to.
                items:
                  type: string
                maxItems: 5
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
