package finding

import (
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// Detection is what a rule adds to its verdict. It must not be changed.
type Detection struct {
	Severity v1alpha1.Severity
	MITRE    []string
	// Message may be empty. It may hold any bytes, but no secret from the arguments.
	Message string
	// Cooldown is how long after a record its repeats are held back.
	Cooldown time.Duration
}
