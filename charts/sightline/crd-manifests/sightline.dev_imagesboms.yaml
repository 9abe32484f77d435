---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: imagesboms.sightline.dev
spec:
  group: sightline.dev
  names:
    categories:
    - sightline
    kind: ImageSBOM
    listKind: ImageSBOMList
    plural: imagesboms
    singular: imagesbom
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.image
      name: Image
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.packages
      name: Packages
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.node
      name: Node
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ImageSBOM is the summary of the packages in one image. The agent that creates
          it scans the image, so no other does. Delete it to have the image scanned again.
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
            description: Spec says which image it is of.
            properties:
              architecture:
                description: |-
                  Architecture is the node's. The digest of an index stands for a
                  different image on each.
                maxLength: 16
                type: string
              digest:
                description: Digest is the one in the status of the pods that run
                  the image.
                maxLength: 135
                type: string
              image:
                description: Image is the image as a pod named it. It is no part of
                  the identity.
                maxLength: 512
                type: string
              lastUsed:
                description: |-
                  LastUsed is renewed every four hours while some node runs the image. The
                  controller deletes the object a day after it.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$
                type: string
            required:
            - architecture
            - digest
            - lastUsed
            type: object
          status:
            description: Status is the state of the scan, and its result.
            properties:
              attempts:
                description: Attempts counts the scans that were begun.
                format: int32
                type: integer
              document:
                description: Document says where the whole SBOM is, once it is Completed.
                properties:
                  format:
                    description: Format is the version of the content, which is 1.
                    format: int32
                    type: integer
                  parts:
                    description: Parts counts them.
                    format: int32
                    maximum: 8
                    minimum: 1
                    type: integer
                  sha256:
                    description: SHA256 is the sum of the parts, joined, in hex.
                    maxLength: 64
                    pattern: ^[0-9a-f]{64}$
                    type: string
                required:
                - format
                - parts
                - sha256
                type: object
              layers:
                description: |-
                  Layers holds those of the image's manifest, base layer first. It is absent
                  if the node has no manifest.
                items:
                  description: ImageLayer is a layer as a manifest describes it.
                  properties:
                    digest:
                      description: Digest is that of the blob, which may be compressed.
                      maxLength: 135
                      type: string
                    size:
                      description: Size is that blob's, in bytes.
                      format: int64
                      type: integer
                  required:
                  - digest
                  - size
                  type: object
                maxItems: 256
                type: array
              maxSize:
                description: |-
                  MaxSize is the limit on unpacked bytes that the attempt had. An agent with
                  a higher one tries again at an image that is TooLarge.
                format: int64
                type: integer
              message:
                description: Message says why it is TooLarge or Failed.
                maxLength: 1024
                type: string
              node:
                description: Node is the one whose agent made the attempt.
                maxLength: 253
                type: string
              os:
                description: OS is the distribution that the image is built on, if
                  it names one.
                maxLength: 128
                type: string
              packages:
                description: Packages counts them all.
                format: int32
                type: integer
              phase:
                description: Phase is Scanning, then Completed, TooLarge or Failed.
                enum:
                - Scanning
                - Completed
                - TooLarge
                - Failed
                type: string
              retryAfter:
                description: |-
                  RetryAfter is when any node may try again: the end of the claim while it
                  is Scanning, and of the backoff once it has Failed.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$
                type: string
              scanner:
                description: Scanner is the program and its version.
                maxLength: 128
                type: string
              size:
                description: Size is the bytes of the layers, unpacked.
                format: int64
                type: integer
              types:
                description: Types counts the packages of each type, the most common
                  first.
                items:
                  description: PackageCount is the number of packages of one type.
                  properties:
                    count:
                      description: Count is of packages.
                      format: int32
                      type: integer
                    type:
                      description: Type is Syft's, such as deb or go-module.
                      maxLength: 128
                      type: string
                  required:
                  - count
                  - type
                  type: object
                maxItems: 32
                type: array
            required:
            - attempts
            - node
            - phase
            type: object
            x-kubernetes-validations:
            - message: a Completed SBOM cannot be changed; delete it to have the image
                scanned again
              rule: oldSelf.phase != 'Completed' || self == oldSelf
        required:
        - spec
        - status
        type: object
        x-kubernetes-validations:
        - message: an ImageSBOM is named after its digest and its architecture
          rule: self.metadata.name == self.spec.digest.replace(':', '-') + '-' + self.spec.architecture
    selectableFields:
    - jsonPath: .spec.digest
    - jsonPath: .status.phase
    served: true
    storage: true
    subresources: {}
