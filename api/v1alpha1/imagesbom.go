package v1alpha1

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// ImageSBOMKind is the kind of an [ImageSBOM].
	ImageSBOMKind = "ImageSBOM"
	// SBOMFormat is the version of what the parts of a document hold.
	SBOMFormat = 1
	// SBOMRetention is how long an [ImageSBOM] is kept after its LastUsed.
	SBOMRetention = 24 * time.Hour
)

// ImageSBOM is the summary of the packages in one image. The agent that creates
// it scans the image, so no other does. Delete it to have the image scanned again.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=sightline
// +kubebuilder:selectablefield:JSONPath=`.spec.digest`
// +kubebuilder:selectablefield:JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.spec.image`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Packages",type=integer,JSONPath=`.status.packages`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.status.node`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`,priority=1
// +kubebuilder:validation:XValidation:rule="self.metadata.name == self.spec.digest.replace(':', '-') + '-' + self.spec.architecture",message="an ImageSBOM is named after its digest and its architecture"
type ImageSBOM struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty,omitzero"`

	// Spec says which image it is of.
	Spec ImageSBOMSpec `json:"spec"`
	// Status is the state of the scan, and its result.
	// +kubebuilder:validation:XValidation:rule="oldSelf.phase != 'Completed' || self == oldSelf",message="a Completed SBOM cannot be changed; delete it to have the image scanned again"
	Status ImageSBOMStatus `json:"status"`
}

// ImageSBOMList is a list of [ImageSBOM] objects.
//
// +kubebuilder:object:root=true
type ImageSBOMList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty,omitzero"`

	Items []ImageSBOM `json:"items"`
}

// ImageSBOMName returns the name of an image's [ImageSBOM].
func ImageSBOMName(digest, architecture string) string {
	return strings.Replace(digest, ":", "-", 1) + "-" + architecture
}

// ImageSBOMSpec identifies an image.
type ImageSBOMSpec struct {
	// Digest is the one in the status of the pods that run the image.
	// +kubebuilder:validation:MaxLength=135
	Digest string `json:"digest"`
	// Architecture is the node's. The digest of an index stands for a
	// different image on each.
	// +kubebuilder:validation:MaxLength=16
	Architecture string `json:"architecture"`
	// Image is the image as a pod named it. It is no part of the identity.
	// +kubebuilder:validation:MaxLength=512
	Image string `json:"image,omitempty"`
	// LastUsed is renewed every four hours while some node runs the image. The
	// controller deletes the object a day after it.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$`
	LastUsed metav1.Time `json:"lastUsed"`
}

// SBOMPhase is the state of an image's scan.
type SBOMPhase string

// The phases.
const (
	SBOMScanning  SBOMPhase = "Scanning"
	SBOMCompleted SBOMPhase = "Completed"
	SBOMTooLarge  SBOMPhase = "TooLarge"
	SBOMFailed    SBOMPhase = "Failed"
)

// ImageSBOMStatus is the last attempt at a scan.
type ImageSBOMStatus struct {
	// Phase is Scanning, then Completed, TooLarge or Failed.
	// +kubebuilder:validation:Enum=Scanning;Completed;TooLarge;Failed
	Phase SBOMPhase `json:"phase"`
	// Message says why it is TooLarge or Failed.
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`
	// Node is the one whose agent made the attempt.
	// +kubebuilder:validation:MaxLength=253
	Node string `json:"node"`
	// Attempts counts the scans that were begun.
	Attempts int32 `json:"attempts"`
	// RetryAfter is when any node may try again: the end of the claim while it
	// is Scanning, and of the backoff once it has Failed.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$`
	RetryAfter *metav1.Time `json:"retryAfter,omitempty"`
	// MaxSize is the limit on unpacked bytes that the attempt had. An agent with
	// a higher one tries again at an image that is TooLarge.
	MaxSize int64 `json:"maxSize,omitempty"`

	SBOMSummary `json:",inline"`

	// Document says where the whole SBOM is, once it is Completed.
	Document *SBOMDocument `json:"document,omitempty"`
}

// SBOMSummary is what a scan found, in a size that no image can raise.
type SBOMSummary struct {
	// Scanner is the program and its version.
	// +kubebuilder:validation:MaxLength=128
	Scanner string `json:"scanner,omitempty"`
	// OS is the distribution that the image is built on, if it names one.
	// +kubebuilder:validation:MaxLength=128
	OS string `json:"os,omitempty"`
	// Size is the bytes of the layers, unpacked.
	Size int64 `json:"size,omitempty"`
	// Packages counts them all.
	Packages int32 `json:"packages,omitempty"`
	// Types counts the packages of each type, the most common first.
	// +kubebuilder:validation:MaxItems=32
	Types []PackageCount `json:"types,omitempty"`
	// Layers holds those of the image's manifest, base layer first. It is absent
	// if the node has no manifest.
	// +kubebuilder:validation:MaxItems=256
	Layers []ImageLayer `json:"layers,omitempty"`
}

// PackageCount is the number of packages of one type.
type PackageCount struct {
	// Type is Syft's, such as deb or go-module.
	// +kubebuilder:validation:MaxLength=128
	Type string `json:"type"`
	// Count is of packages.
	Count int32 `json:"count"`
}

// ImageLayer is a layer as a manifest describes it.
type ImageLayer struct {
	// Digest is that of the blob, which may be compressed.
	// +kubebuilder:validation:MaxLength=135
	Digest string `json:"digest"`
	// Size is that blob's, in bytes.
	Size int64 `json:"size"`
}

// SBOMDocument describes the content of some SBOMParts.
type SBOMDocument struct {
	// Format is the version of the content, which is 1.
	Format int32 `json:"format"`
	// SHA256 is the sum of the parts, joined, in hex.
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
	// +kubebuilder:validation:MaxLength=64
	SHA256 string `json:"sha256"`
	// Parts counts them.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=8
	Parts int32 `json:"parts"`
}

// PartName returns the name of an [SBOMPart]. It holds the sum, so two scans never share one.
func (d *SBOMDocument) PartName(index int) string { return fmt.Sprintf("%s-%d", d.SHA256, index) }

// SBOMPart is a piece of the compressed document of an ImageSBOM, which owns it.
// `kubectl sightline sbom` joins them.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
type SBOMPart struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty,omitzero"`

	// Spec is the piece.
	Spec SBOMPartSpec `json:"spec"`
}

// SBOMPartList is a list of [SBOMPart] objects.
//
// +kubebuilder:object:root=true
type SBOMPartList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty,omitzero"`

	Items []SBOMPart `json:"items"`
}

// SBOMPartSpec is a piece of a document, and who wrote it.
type SBOMPartSpec struct {
	// Node is the one whose agent wrote it.
	// +kubebuilder:validation:MaxLength=253
	Node string `json:"node"`
	// Data is at most 512 KiB.
	// +kubebuilder:validation:MaxLength=699052
	Data []byte `json:"data"`
}
