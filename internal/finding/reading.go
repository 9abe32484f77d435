package finding

import (
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// Reading is what a sensor adds to a violation. It must not be changed.
type Reading struct {
	Severity v1alpha1.Severity
	// Message is one line for people. It may hold any bytes.
	Message string
	// First is when what it sums up began, or zero if that is the violation's time.
	First time.Time
	Particulars
}

// Particulars has at most one field set, whose text is already as [text.Exact] gives it.
type Particulars struct {
	File    *FileChange `json:"file,omitempty"`
	Traffic *Traffic    `json:"traffic,omitempty"`
	SBOM    *Inventory  `json:"sbom,omitempty"`
	Malware *Infection  `json:"malware,omitempty"`
}
