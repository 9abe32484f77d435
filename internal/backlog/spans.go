package backlog

import (
	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/workload"
	"github.com/sightline-runtime/sightline/telemetry"
)

// Spans returns the gaps of a report as telemetry takes them, with the very same times.
func Spans(reports []v1alpha1.GapReport) []telemetry.Gap {
	gaps := make([]telemetry.Gap, len(reports))
	for i, g := range reports {
		gaps[i] = telemetry.Gap{
			Cause: coverage.Cause{Reason: g.Reason, Message: g.Message}, Start: g.Start.Time, Unobserved: g.Unobserved, Unenforced: g.Unenforced,
		}
		if g.End != nil {
			gaps[i].End = g.End.Time
		}
		if g.Host {
			gaps[i].Workloads = []telemetry.Workload{Workload(workload.Host)}
		}
		for _, ref := range g.Containers {
			gaps[i].Workloads = append(gaps[i].Workloads, telemetry.Workload(ref))
		}
	}
	return gaps
}

// Workload returns what telemetry says of a subject. It is zero for a part of the node itself.
func Workload(name string) telemetry.Workload {
	if name == workload.Host {
		return telemetry.Workload{Container: "host"}
	}
	subject := workload.ParseSubject(name)
	return telemetry.Workload{Namespace: subject.Namespace, Pod: subject.Pod, Container: subject.Container}
}
