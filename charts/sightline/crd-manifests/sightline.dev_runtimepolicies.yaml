---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: runtimepolicies.sightline.dev
spec:
  group: sightline.dev
  names:
    categories:
    - sightline
    kind: RuntimePolicy
    listKind: RuntimePolicyList
    plural: runtimepolicies
    shortNames:
    - rpol
    singular: runtimepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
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
          RuntimePolicy says what the workloads it selects may open, execute and
          reach. It is cluster-scoped.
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
            default:
              mode: monitor
            description: Spec holds the rules and says where they apply.
            properties:
              behaviors:
                description: Behaviors holds at most 64 entries. Entries of one kind
                  are merged.
                items:
                  description: Behavior holds the rules for one kind of operation.
                    Exactly one field is set.
                  properties:
                    dns:
                      description: |-
                        DNS reports the names that a workload asks for. It only monitors, and
                        its allow list is the expected set: any other name is reported.
                      properties:
                        allow:
                          description: Allow names the exceptions to a "*" in Deny.
                          properties:
                            expression:
                              description: Expression is CEL that yields more values,
                                as a list(string).
                              maxLength: 65536
                              type: string
                            values:
                              description: Values are literal targets, in the syntax
                                of the behavior.
                              items:
                                type: string
                              maxItems: 20000
                              type: array
                          type: object
                        deny:
                          description: Deny always wins. The value "*" denies whatever
                            Allow does not name.
                          properties:
                            expression:
                              description: Expression is CEL that yields more values,
                                as a list(string).
                              maxLength: 65536
                              type: string
                            values:
                              description: Values are literal targets, in the syntax
                                of the behavior.
                              items:
                                type: string
                              maxItems: 20000
                              type: array
                          type: object
                      type: object
                    exec:
                      description: Exec judges the programs that a workload executes,
                        by path.
                      properties:
                        allow:
                          description: Allow names the exceptions to a "*" in Deny.
                          properties:
                            expression:
                              description: Expression is CEL that yields more values,
                                as a list(string).
                              maxLength: 65536
                              type: string
                            values:
                              description: Values are literal targets, in the syntax
                                of the behavior.
                              items:
                                type: string
                              maxItems: 20000
                              type: array
                          type: object
                        deny:
                          description: Deny always wins. The value "*" denies whatever
                            Allow does not name.
                          properties:
                            expression:
                              description: Expression is CEL that yields more values,
                                as a list(string).
                              maxLength: 65536
                              type: string
                            values:
                              description: Values are literal targets, in the syntax
                                of the behavior.
                              items:
                                type: string
                              maxItems: 20000
                              type: array
                          type: object
                      type: object
                    network:
                      description: Network judges the flows that a workload starts,
                        by destination.
                      properties:
                        allow:
                          description: Allow names the exceptions to a "*" in Deny.
                          properties:
                            expression:
                              description: Expression is CEL that yields more values,
                                as a list(string).
                              maxLength: 65536
                              type: string
                            values:
                              description: Values are literal targets, in the syntax
                                of the behavior.
                              items:
                                type: string
                              maxItems: 20000
                              type: array
                          type: object
                        deny:
                          description: Deny always wins. The value "*" denies whatever
                            Allow does not name.
                          properties:
                            expression:
                              description: Expression is CEL that yields more values,
                                as a list(string).
                              maxLength: 65536
                              type: string
                            values:
                              description: Values are literal targets, in the syntax
                                of the behavior.
                              items:
                                type: string
                              maxItems: 20000
                              type: array
                          type: object
                      type: object
                    open:
                      description: Open judges the files that a workload opens, by
                        path.
                      properties:
                        allow:
                          description: Allow names the exceptions to a "*" in Deny.
                          properties:
                            expression:
                              description: Expression is CEL that yields more values,
                                as a list(string).
                              maxLength: 65536
                              type: string
                            values:
                              description: Values are literal targets, in the syntax
                                of the behavior.
                              items:
                                type: string
                              maxItems: 20000
                              type: array
                          type: object
                        deny:
                          description: Deny always wins. The value "*" denies whatever
                            Allow does not name.
                          properties:
                            expression:
                              description: Expression is CEL that yields more values,
                                as a list(string).
                              maxLength: 65536
                              type: string
                            values:
                              description: Values are literal targets, in the syntax
                                of the behavior.
                              items:
                                type: string
                              maxItems: 20000
                              type: array
                          type: object
                      type: object
                    protocol:
                      description: Protocol judges the flows that a workload starts,
                        by their first data.
                      properties:
                        allow:
                          description: Allow names the exceptions to a "*" in Deny.
                          properties:
                            expression:
                              description: Expression is CEL that yields more values,
                                as a list(string).
                              maxLength: 65536
                              type: string
                            values:
                              description: Values are literal targets, in the syntax
                                of the behavior.
                              items:
                                type: string
                              maxItems: 20000
                              type: array
                          type: object
                        deny:
                          description: Deny always wins. The value "*" denies whatever
                            Allow does not name.
                          properties:
                            expression:
                              description: Expression is CEL that yields more values,
                                as a list(string).
                              maxLength: 65536
                              type: string
                            values:
                              description: Values are literal targets, in the syntax
                                of the behavior.
                              items:
                                type: string
                              maxItems: 20000
                              type: array
                          type: object
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: 'needs exactly one of open, exec, network, protocol or
                      dns; an empty one is written "open: {}"'
                    rule: has(self.open) || has(self.exec) || has(self.network) ||
                      has(self.protocol) || has(self.dns)
                  - message: has several kinds, but an entry takes exactly one kind;
                      give each its own entry
                    rule: '[has(self.open), has(self.exec), has(self.network), has(self.protocol),
                      has(self.dns)].filter(set, set).size() <= 1'
                maxItems: 64
                type: array
              evaluationInterval:
                description: |-
                  EvaluationInterval is how often the expressions that fetch are evaluated
                  again. Without it, or at 0, each agent evaluates them once.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as "30s" or "5m"
                  rule: self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
                    && duration(self) == duration(self)
              exceptions:
                description: Exceptions excuse some of the selected pods from part
                  of the rules, for a time.
                items:
                  description: |-
                    Exception lets through, and keeps out of findings, what the policy would
                    refuse or report. It has no effect on other policies.
                  properties:
                    behavior:
                      description: Behavior is the kind of operation that is excused.
                      enum:
                      - open
                      - exec
                      - network
                      - protocol
                      - dns
                      type: string
                    expires:
                      description: |-
                        Expires is when the exception lapses, by each node's clock, such as
                        "2030-01-31T18:00:00Z".
                      maxLength: 64
                      pattern: ^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)$
                      type: string
                    name:
                      description: Name identifies the exception in metrics and messages.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    namespaceSelector:
                      description: NamespaceSelector chooses among their namespaces,
                        and is ANDed with PodSelector.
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
                      description: PodSelector chooses among the policy's pods. If
                        absent, it chooses all.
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
                    reason:
                      description: Reason says why, for whoever comes across the exception.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    values:
                      description: Values are the targets that are excused, in the
                        syntax of the behavior.
                      items:
                        type: string
                      maxItems: 20000
                      minItems: 1
                      type: array
                  required:
                  - behavior
                  - expires
                  - name
                  - reason
                  - values
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              mode:
                default: monitor
                description: Mode is monitor (the default) or enforce.
                type: string
                x-kubernetes-validations:
                - message: is not a mode; write "monitor" or "enforce", in lower case
                  rule: self in ['', 'monitor', 'enforce']
              monitorFilter:
                description: |-
                  MonitorFilter narrows the findings of a monitor policy. An enforce
                  policy cannot have one.
                properties:
                  expressions:
                    description: |-
                      Expressions holds 1 to 64 conditions on the event, which are ANDed. If
                      one fails to evaluate, the finding is reported.
                    items:
                      description: NamedExpression is a CEL expression with a name.
                      properties:
                        expression:
                          description: Expression is the CEL.
                          maxLength: 65536
                          minLength: 1
                          type: string
                        name:
                          description: Name identifies the expression in messages
                            and, for a variable, in later expressions.
                          maxLength: 63
                          minLength: 1
                          type: string
                      required:
                      - expression
                      - name
                      type: object
                    maxItems: 64
                    minItems: 1
                    type: array
                required:
                - expressions
                type: object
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
                x-kubernetes-validations:
                - fieldPath: .matchExpressions
                  message: has something that is not an operator; write In, NotIn,
                    Exists or DoesNotExist
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    e.operator in [''In'', ''NotIn'', ''Exists'', ''DoesNotExist''])'
                - fieldPath: .matchExpressions
                  message: values must be specified when operator is In or NotIn
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    !(e.operator in [''In'', ''NotIn'']) || has(e.values) && size(e.values)
                    > 0)'
                - fieldPath: .matchExpressions
                  message: values may not be specified when operator is Exists or
                    DoesNotExist
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    !(e.operator in [''Exists'', ''DoesNotExist'']) || !has(e.values)
                    || size(e.values) == 0)'
              podSelector:
                description: |-
                  PodSelector selects pods by their labels. If absent, it selects all. An
                  enforce policy must set it or NamespaceSelector; {} counts.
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
                x-kubernetes-validations:
                - fieldPath: .matchExpressions
                  message: has something that is not an operator; write In, NotIn,
                    Exists or DoesNotExist
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    e.operator in [''In'', ''NotIn'', ''Exists'', ''DoesNotExist''])'
                - fieldPath: .matchExpressions
                  message: values must be specified when operator is In or NotIn
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    !(e.operator in [''In'', ''NotIn'']) || has(e.values) && size(e.values)
                    > 0)'
                - fieldPath: .matchExpressions
                  message: values may not be specified when operator is Exists or
                    DoesNotExist
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    !(e.operator in [''Exists'', ''DoesNotExist'']) || !has(e.values)
                    || size(e.values) == 0)'
              variables:
                description: |-
                  Variables are evaluated in order. Later expressions read each one as
                  variables.<name>.
                items:
                  description: NamedExpression is a CEL expression with a name.
                  properties:
                    expression:
                      description: Expression is the CEL.
                      maxLength: 65536
                      minLength: 1
                      type: string
                    name:
                      description: Name identifies the expression in messages and,
                        for a variable, in later expressions.
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - expression
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .name
                    message: is not a name; write up to 63 letters, digits and "_",
                      and no digit first
                    rule: self.name.matches('^[A-Za-z_][A-Za-z0-9_]{0,62}$')
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
            x-kubernetes-validations:
            - fieldPath: .podSelector
              message: 'an enforce policy needs podSelector or namespaceSelector;
                write "podSelector: {}" to select every pod'
              reason: FieldValueRequired
              rule: self.mode != 'enforce' || has(self.podSelector) || has(self.namespaceSelector)
            - fieldPath: .monitorFilter
              message: an enforce policy reports every refusal; remove monitorFilter
              reason: FieldValueForbidden
              rule: self.mode != 'enforce' || !has(self.monitorFilter)
            - fieldPath: .behaviors
              message: dns only monitors, so an enforce policy cannot have it; use
                network to refuse a destination
              reason: FieldValueForbidden
              rule: self.mode != 'enforce' || !has(self.behaviors) || !self.behaviors.exists(b,
                has(b.dns))
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: No controller has seen this policy yet.
                reason: NotJudged
                status: Unknown
                type: Ready
            description: Status is the controller's judgement. It is Unknown until
              there is one.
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
        type: object
    served: true
    storage: true
    subresources:
      status: {}
