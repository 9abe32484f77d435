package finding

import "github.com/sightline-runtime/sightline/api/v1alpha1"

// Inventory is the outcome of an image's scan.
type Inventory struct {
	Digest string `json:"digest"`
	// Name is that of the ImageSBOM.
	Name     string             `json:"name"`
	Phase    v1alpha1.SBOMPhase `json:"phase"`
	Packages int                `json:"packages"`
}
