package engine

import "github.com/sightline-runtime/sightline/telemetry"

// Fill returns the maps for the metrics. If the last audit could not count them there are none, and
// that audit's gap says why.
func (e *Engine) Fill() (maps []telemetry.Map) {
	fills, err := e.Maps()
	if err != nil {
		return nil
	}
	for _, fill := range fills {
		maps = append(maps, telemetry.Map(fill))
	}
	return maps
}
