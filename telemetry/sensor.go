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

func sensorMetrics() []instrument {
	source := label("source", "The sensor's source.")
	return []instrument{{Metric: Metric{
		Name: "sightline.sensor.items", Prometheus: "sightline_sensor_items_total", Type: Counter, Unit: "{item}", From: []Component{Agent},
		Labels: []Label{source, label("outcome", "What became of the item. Each sensor's page lists its outcomes.")},
		Help:   "Changes, flows, images, files or readings that the sensor has finished with. A sensor that is off has no series.",
	}, points: func(snap *snapshot, emit emit) {
		for _, s := range snap.sensors {
			for outcome, n := range s.Done {
				emit(float64(n), string(s.Source), outcome)
			}
		}
	}}, {Metric: Metric{
		Name: "sightline.sensor.queued", Prometheus: "sightline_sensor_queued", Type: Gauge, Unit: "{item}", From: []Component{Agent},
		Labels: []Label{source},
		Help:   "Items that wait for the sensor.",
	}, points: func(snap *snapshot, emit emit) {
		for _, s := range snap.sensors {
			emit(float64(s.Queued), string(s.Source))
		}
	}}}
}
