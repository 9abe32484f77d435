package query

import (
	"strings"

	"github.com/sightline-runtime/sightline/coverage"
)

// SensorSources returns a pattern for the label source that matches those of the sensors.
func SensorSources() string {
	var names []string
	for _, b := range coverage.Sensors() {
		names = append(names, string(b.Source()))
	}
	return strings.Join(names, "|")
}

// SensorBehaviors does the same for the label behavior.
func SensorBehaviors() string {
	var names []string
	for _, b := range coverage.Sensors() {
		names = append(names, string(b))
	}
	return strings.Join(names, "|")
}

// InObjective is the filter for the behaviors that the coverage objective is about. Every new image has to
// wait for a baseline, and sensors, which cover every pod, would dilute the loss of those that policies select.
func InObjective() string {
	return `behavior!~"` + string(coverage.Baseline) + "|" + SensorBehaviors() + `"`
}
