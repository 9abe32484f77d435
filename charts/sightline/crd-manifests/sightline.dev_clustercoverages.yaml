---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clustercoverages.sightline.dev
spec:
  group: sightline.dev
  names:
    categories:
    - sightline
    kind: ClusterCoverage
    listKind: ClusterCoverageList
    plural: clustercoverages
    shortNames:
    - ccov
    singular: clustercoverage
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.namespace
      name: Installed-In
      type: string
    - jsonPath: .status.daemonSet
      name: DaemonSet
      type: string
    - jsonPath: .status.historyStart
      name: History
      type: date
    - jsonPath: .status.droppedBefore
      name: Dropped-Before
      type: date
    - jsonPath: .status.retention
      name: Retention
      type: string
    - jsonPath: .status.uninstalled
      name: Uninstalled
      priority: 1
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ClusterCoverage says where Sightline is installed and how far back its
          history goes. There is one, named "cluster". Only the controller writes it.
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
              daemonSet:
                description: DaemonSet is the name of the agents' DaemonSet in that
                  namespace.
                type: string
              droppedBefore:
                description: |-
                  DroppedBefore is set once a gap has been deleted, by retention, the cap or
                  hand. The time before it may have had gaps that are no longer on record.
                format: date-time
                type: string
              historyStart:
                description: HistoryStart is when a controller first ran. Nothing
                  is known of the time before.
                format: date-time
                type: string
              knownUp:
                description: |-
                  KnownUp is a time at which a controller was running. If its Lease is
                  lost, the next controller dates its downtime from here.
                format: date-time
                type: string
              namespace:
                description: Namespace holds Sightline's pods and Leases. A Lease
                  elsewhere vouches for nothing.
                type: string
              retention:
                description: Retention is how long a gap is kept after it ends.
                type: string
              sensorsDroppedBefore:
                description: |-
                  SensorsDroppedBefore is set in its place when the gap cost only sensors
                  their coverage.
                format: date-time
                type: string
              uninstalled:
                description: Uninstalled is when Sightline was removed. The next installation
                  clears it.
                format: date-time
                type: string
            required:
            - daemonSet
            - historyStart
            - knownUp
            - namespace
            - retention
            type: object
        required:
        - status
        type: object
        x-kubernetes-validations:
        - message: there is one ClusterCoverage, and its name is "cluster"
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true
    subresources: {}
