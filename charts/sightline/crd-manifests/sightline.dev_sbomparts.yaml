---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: sbomparts.sightline.dev
spec:
  group: sightline.dev
  names:
    kind: SBOMPart
    listKind: SBOMPartList
    plural: sbomparts
    singular: sbompart
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          SBOMPart is a piece of the compressed document of an ImageSBOM, which owns it.
          `kubectl sightline sbom` joins them.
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
            description: Spec is the piece.
            properties:
              data:
                description: Data is at most 512 KiB.
                format: byte
                maxLength: 699052
                type: string
              node:
                description: Node is the one whose agent wrote it.
                maxLength: 253
                type: string
            required:
            - data
            - node
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
