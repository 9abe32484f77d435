---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: baselines.sightline.dev
spec:
  group: sightline.dev
  names:
    categories:
    - sightline
    kind: Baseline
    listKind: BaselineList
    plural: baselines
    singular: baseline
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.kind
      name: Subject
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.completeness
      name: Completeness
      type: string
    - jsonPath: .status.entries
      name: Entries
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.image
      name: Image
      priority: 1
      type: string
    - jsonPath: .status.checksum
      name: Checksum
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Baseline is what one container of a workload, one host or one command was
          seen to do. In a cluster only the controller writes it, and never again once
          it is Completed. Delete it to have it learned again.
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
            description: Spec says whose baseline it is.
            properties:
              command:
                description: Command is what `sightline learn` ran, without its secrets.
                items:
                  type: string
                type: array
              container:
                description: Container is the container's name, in the pod's spec.
                type: string
              hostGeneration:
                description: HostGeneration identifies a host.
                type: string
              image:
                description: Image is the image as a pod named it. It is no part of
                  the identity.
                type: string
              imageDigest:
                description: ImageDigest is that of the container's image.
                type: string
              kind:
                description: Kind is Container, Host or Command.
                enum:
                - Container
                - Host
                - Command
                type: string
              namespace:
                description: Namespace is the container's.
                type: string
              node:
                description: Node is the host's name. It is no part of the identity.
                type: string
              ownerKind:
                description: OwnerKind is that of the pod's controller, or Pod if
                  it has none.
                type: string
              ownerName:
                description: OwnerName is that owner's name.
                type: string
            required:
            - kind
            type: object
          status:
            description: Status is what was learned, and how well.
            properties:
              checksum:
                description: Checksum is the SHA-256 of the content.
                type: string
              completeness:
                description: |-
                  Completeness is Full if there was no gap and no bound was reached, and
                  otherwise Partial.
                enum:
                - Full
                - Partial
                type: string
              content:
                description: Content is what was seen.
                properties:
                  capabilities:
                    description: Capabilities holds those that were used, such as
                      "NET_RAW".
                    items:
                      type: string
                    type: array
                  egress:
                    description: Egress holds the destinations of the flows that the
                      subject started.
                    items:
                      description: BaselinePeer is a destination.
                      properties:
                        address:
                          description: Address is an IPv4 or IPv6 address.
                          type: string
                        name:
                          description: Name is the one that the subject had asked
                            for, if it had.
                          type: string
                        port:
                          description: Port is absent for a protocol that has none,
                            such as ICMP.
                          format: int32
                          maximum: 65535
                          minimum: 0
                          type: integer
                      required:
                      - address
                      type: object
                    type: array
                  execs:
                    description: Execs holds the programs that were run.
                    items:
                      description: BaselineExec is a program, and the ways in which
                        it was run.
                      properties:
                        args:
                          description: Args holds command lines, without their secrets
                            and temporary names.
                          items:
                            items:
                              type: string
                            type: array
                          type: array
                        as:
                          description: As is the name that a multi-call binary, such
                            as busybox, was run by.
                          type: string
                        moreArgs:
                          description: MoreArgs is set if there were more command
                            lines than Args has room for.
                          type: boolean
                        path:
                          description: Path is one resolved path, whatever characters
                            it holds.
                          type: string
                        pattern:
                          description: |-
                            Pattern stands for paths that vary: "<n>" is a number, "?" is a letter,
                            digit or underscore, and a last "/**" is a folder with all below it.
                          type: string
                      type: object
                    type: array
                  ingress:
                    description: Ingress holds the ports on which peers started flows,
                      such as "tcp/8080".
                    items:
                      type: string
                    type: array
                  names:
                    description: Names holds those that were asked of DNS.
                    items:
                      type: string
                    type: array
                  opens:
                    description: Opens holds the files that were opened.
                    items:
                      description: BaselineOpen is a file, and the ways in which it
                        was opened.
                      properties:
                        flags:
                          description: Flags holds some of read, write, create, truncate
                            and append.
                          items:
                            type: string
                          type: array
                        path:
                          description: Path is one resolved path, whatever characters
                            it holds.
                          type: string
                        pattern:
                          description: |-
                            Pattern stands for paths that vary: "<n>" is a number, "?" is a letter,
                            digit or underscore, and a last "/**" is a folder with all below it.
                          type: string
                      type: object
                    type: array
                  overflowed:
                    description: |-
                      Overflowed holds the behaviors that reached their bound, and so lack
                      some of what was seen.
                    items:
                      description: Behavior is a class of operations that a policy
                        or a detection rule can name.
                      type: string
                    type: array
                  syscalls:
                    description: Syscalls holds names such as "openat".
                    items:
                      type: string
                    type: array
                type: object
              end:
                description: End is absent until learning has ended.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$
                type: string
              entries:
                description: Entries counts those of the content.
                format: int32
                type: integer
              format:
                description: Format is the version of the content, which is 1.
                format: int32
                type: integer
              gaps:
                description: Gaps holds the first 50 gaps in the window.
                items:
                  description: |-
                    BaselineGap is an interval of a learning window in which something may have
                    been missed.
                  properties:
                    behaviors:
                      description: Behaviors holds those that were not observed. With
                        none, it may be any.
                      items:
                        description: Behavior is a class of operations that a policy
                          or a detection rule can name.
                        type: string
                      type: array
                    end:
                      description: End is absent while the gap is open.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$
                      type: string
                    message:
                      description: Message is the underlying error.
                      type: string
                    node:
                      description: Node is the one that had the gap.
                      type: string
                    reason:
                      description: Reason is from the reason catalogue.
                      type: string
                    start:
                      description: Start is when coverage was last known to hold.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$
                      type: string
                  required:
                  - reason
                  - start
                  type: object
                type: array
              notLearned:
                description: NotLearned holds the behaviors that a kernel could not
                  give at all.
                items:
                  description: Behavior is a class of operations that a policy or
                    a detection rule can name.
                  type: string
                type: array
              phase:
                description: Phase is Learning, then Completed.
                enum:
                - Learning
                - Completed
                type: string
              start:
                description: Start is when learning began.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$
                type: string
              startupSeen:
                description: |-
                  StartupSeen is set if the subject was watched from its first instruction
                  at least once. If not, what it does only when it starts is missing.
                type: boolean
              until:
                description: Until is when learning is due to end. A Completed baseline
                  has none.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$
                type: string
            required:
            - completeness
            - content
            - entries
            - format
            - phase
            - start
            - startupSeen
            type: object
        required:
        - spec
        - status
        type: object
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .spec.imageDigest
    served: true
    storage: true
    subresources: {}
