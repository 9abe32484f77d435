---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: coveragegaps.sightline.dev
spec:
  group: sightline.dev
  names:
    categories:
    - sightline
    kind: CoverageGap
    listKind: CoverageGapList
    plural: coveragegaps
    shortNames:
    - cgap
    singular: coveragegap
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.summary.nodes
      name: Nodes
      type: string
    - jsonPath: .status.summary.pods
      name: Pods
      type: string
    - jsonPath: .status.summary.lost
      name: Lost
      type: string
    - jsonPath: .status.start
      name: Started
      type: date
    - jsonPath: .status.summary.duration
      name: Duration
      type: string
    - jsonPath: .status.intervals[0].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          CoverageGap is the record of one incident: the intervals without coverage
          that had one reason and began at about the same time. Only the controller
          writes it.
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
            description: Status is the record.
            properties:
              end:
                description: End is that of the last interval. It is absent while
                  any is open.
                format: date-time
                type: string
              intervals:
                description: Intervals says exactly what was not covered, and when,
                  in order of start.
                items:
                  description: GapInterval is one interval and cause, shared by some
                    containers on a node.
                  properties:
                    anyPod:
                      description: |-
                        AnyPod is set if nobody can say who had the gap: it may have been any
                        behavior of any pod on the node or, with no node, in the cluster.
                      type: boolean
                    armed:
                      description: |-
                        Armed is set during an agent's silence if its last report had the pods'
                        current rules in force. Should it come back with its pins intact, the
                        interval closes without Unenforced.
                      type: boolean
                    containers:
                      description: |-
                        Containers holds those that had the gap. With none, and without AnyPod
                        or Host, the interval is the node's own, and its pods are in other intervals.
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
                      description: End is absent while the interval is open.
                      format: date-time
                      type: string
                    host:
                      description: 'Host is set if the node''s host had the gap: what
                        runs outside its pods.'
                      type: boolean
                    message:
                      description: Message is the underlying error.
                      type: string
                    node:
                      description: Node is absent for a gap of the whole cluster,
                        as ControllerDown is.
                      type: string
                    start:
                      description: Start is when coverage was last known to hold.
                      format: date-time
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
                    witness:
                      description: Witness is Agent or Controller. Start and End are
                        on its clock.
                      type: string
                  required:
                  - start
                  - witness
                  type: object
                type: array
              open:
                description: Open is set while any interval is.
                type: boolean
              reason:
                description: Reason is from the reason catalogue.
                type: string
              start:
                description: Start is that of the first interval.
                format: date-time
                type: string
              state:
                description: State is the reason's.
                type: string
              summary:
                description: Summary is for people to read.
                properties:
                  duration:
                    description: Duration is the time that lies in any interval, or
                      "open".
                    type: string
                  lost:
                    description: Lost is observation, enforcement, both or, if no
                      pod is named, certainty.
                    type: string
                  nodes:
                    description: Nodes names the node, or counts them.
                    type: string
                  pods:
                    description: Pods names the pod, or counts them, and says if hosts
                      had the gap.
                    type: string
                required:
                - duration
                - lost
                - nodes
                - pods
                type: object
            required:
            - intervals
            - open
            - reason
            - start
            - state
            - summary
            type: object
        required:
        - status
        type: object
    selectableFields:
    - jsonPath: .status.reason
    - jsonPath: .status.open
    served: true
    storage: true
    subresources: {}
