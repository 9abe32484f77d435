//go:build apiserver

package main

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
)

func TestSensors(t *testing.T) {
	w := newWorld(t)
	w.payments()
	api, web := w.pod("shop", "api", "node1", "pay"), w.pod("blog", "web", "node1", "web")
	report := w.agent("node1", api)
	w.patch(w.daemonSet, fmt.Sprintf(`{spec: {template: {metadata: {annotations: {%s: "flow,malware", %s: "integrity,malware"}}}}}`,
		judge.ContainerSensorsKey, judge.HostSensorsKey))
	w.expect(2, "status", "3 sensors", "the agent does not run sensor")

	judgetest.Sense(&report.Status, report.Name, []corev1.Pod{*api, *web},
		[]coverage.Behavior{coverage.Flow, coverage.Malware}, []coverage.Behavior{coverage.Integrity, coverage.Malware})
	w.must(admin.Update(w.Context(), report))
	w.expect(0, "status")
	w.expect(0, "why blog/web", "is covered by sensors alone", "sensors   flow, malware")
	w.expect(0, "why --host node1", "sensors     integrity, malware")
	w.expect(0, "status -n default", "nothing is watched")

	gap := func(reason coverage.Reason, behavior coverage.Behavior) v1alpha1.GapReport {
		return v1alpha1.GapReport{Reason: reason, Message: hostile, Start: metav1.NewMicroTime(time.Now().Add(-time.Hour)), Unobserved: []coverage.Behavior{behavior}}
	}
	judgetest.Fail(&report.Status, gap(coverage.SignaturesStale, coverage.Malware))
	judgetest.FailHost(&report.Status, gap(coverage.FolderMissing, coverage.Integrity))
	w.must(admin.Update(w.Context(), report))
	w.golden("status-sensors.txt", 1, "status")
	w.expect(0, "status -n blog")
	w.expect(1, "why shop/api", "SignaturesStale")
	w.expect(1, "why --host node1", "FolderMissing")

	w.silence("node1", time.Now().Add(-heartbeat.StaleAfter-time.Second))
	w.expect(2, "why blog/web", "no fresh evidence")
	w.expect(2, "status -n blog", "no fresh evidence")
}

func TestAttestShowsSensorsApart(t *testing.T) {
	w := newWorld(t)
	w.selected("shop", "{start: 2T00:00}")
	const interval = `{node: node1, witness: Agent, start: 3T00:00, end: 3T06:00, unobserved: [%s], containers: [{namespace: %s, pod: api, container: main}]}`
	w.gap("skipped", coverage.ScanSkipped, fmt.Sprintf(interval+", "+interval, "sbom", "shop", "sbom", "blog"))
	const period = " --since 2020-01-03 --until 2020-01-04"
	w.expect(0, "attest -n shop"+period, "covered for 100% of the period (leaving aside 1 gap of sensors)", "ScanSkipped")
	w.expect(0, "attest -n shop -o html"+period, "Gaps of sensors (1)")
	w.expect(2, "attest -n blog"+period, "covered for 0% of the period", "ScanSkipped")
	w.patch(&v1alpha1.ClusterCoverage{ObjectMeta: named("", "cluster")}, micro(`{status: {sensorsDroppedBefore: 5T00:00}}`))
	w.expect(0, "attest -n shop"+period, "covered for 100% of the period")
	w.expect(2, "gaps --since 2020-01-04", "history was dropped before 2020-01-05")
	w.gap("down", coverage.AgentDown, fmt.Sprintf(interval, "flow, open", "shop"))
	w.expect(1, "attest -n shop"+period, "covered for 75% of the period")
}
