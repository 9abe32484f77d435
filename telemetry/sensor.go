package telemetry

import "github.com/sightline-runtime/sightline/coverage"

// SensorWork is what an opt-in sensor has done since the agent started.
type SensorWork struct {
	Source coverage.Source
	// Done counts finished items by outcome, of which each sensor has a fixed few.
	Done map[string]uint64
	// Queued is how many items wait.
	Queued uint64
}
