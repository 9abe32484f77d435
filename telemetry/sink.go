package telemetry

// Sink is the account of one destination. Produced is the sum of the four counts after it.
type Sink struct {
	Name                                        string
	Produced, Sent, Suppressed, Dropped, Queued uint64
	Available                                   bool
}

func sinkMetrics() []instrument {
	labels := []Label{label("sink", "A sink of findings or, for OTLP, `telemetry-metrics`, `telemetry-spans` or `telemetry-logs`.")}
	declare := func(name, prometheus string, kind Type, unit, help string, value func(Sink) float64) instrument {
		return instrument{
			Metric: Metric{Name: name, Prometheus: prometheus, Type: kind, Unit: unit, Labels: labels, Help: help},
			points: func(snap *snapshot, emit emit) {
				for _, s := range snap.sinks {
					emit(value(s), s.Name)
				}
			},
		}
	}
	return []instrument{
		declare("sightline.sink.available", "sightline_sink_available", Gauge, "{sink}",
			"0 while the sink is failing, 1 otherwise.", func(s Sink) float64 { return truth(s.Available) }),
		declare("sightline.sink.produced", "sightline_sink_produced_total", Counter, "{item}",
			"Findings, spans, log records or collections of metrics that were meant for the sink: the sum of those sent, suppressed, dropped and queued.",
			func(s Sink) float64 { return float64(s.Produced) }),
		declare("sightline.sink.sent", "sightline_sink_sent_total", Counter, "{item}",
			"Items that the sink took.", func(s Sink) float64 { return float64(s.Sent) }),
		declare("sightline.sink.suppressed", "sightline_sink_suppressed_total", Counter, "{item}",
			"Items that the rate limit held back.", func(s Sink) float64 { return float64(s.Suppressed) }),
		declare("sightline.sink.dropped", "sightline_sink_dropped_total", Counter, "{item}",
			"Items that were lost, for want of room or because the sink refused them.", func(s Sink) float64 { return float64(s.Dropped) }),
		declare("sightline.sink.queued", "sightline_sink_queued", Gauge, "{item}",
			"Items that are waiting to be sent.", func(s Sink) float64 { return float64(s.Queued) }),
	}
}
