//go:build apiserver

package main

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
)

func TestRulesAndHosts(t *testing.T) {
	w := newWorld(t)
	w.payments()
	report := w.agent("node1", w.pod("shop", "api", "node1", "pay"))
	for name, spec := range map[string]string{"new-file": "podSelector: {matchLabels: {app: pay}}", "host-new-file": "scope: Host"} {
		rule := &v1alpha1.DetectionRule{}
		w.create(rule, `{metadata: {name: %s}, spec: {%s, event: open, baseline: Required, condition: "!baseline.opened(event.open.path)"}}`, name, spec)
		report.Status.Rules = append(report.Status.Rules, v1alpha1.PolicyReport{Name: name, UID: rule.UID, Generation: 1, InForce: 1})
	}
	container := &report.Status.Pods[0].Containers[0]
	report.Status.Pods[0].Rules, container.Baseline = []string{"new-file"}, "shop-api-main-0123"
	container.Observed = append(container.Observed, coverage.Baseline)
	w.must(admin.Update(w.Context(), report))
	w.expect(1, "why --host node1", "host node1 is Blind", "HostUnwatched", "host.enabled")
	w.expect(0, "status -n shop", "new-file")

	report.Status.Host = &v1alpha1.HostReport{
		Generation: "4567", Baseline: "host-4567", Rules: []string{"host-new-file"}, Observed: []coverage.Behavior{coverage.Baseline, coverage.Open},
	}
	w.must(admin.Update(w.Context(), report))
	w.expect(0, "why --host node1 -o json", "host node1 is covered", `"generation": "4567"`)
	w.expect(0, "status")

	learning := v1alpha1.GapReport{
		Reason: coverage.BaselineLearning, Start: metav1.NewMicroTime(time.Now().Add(-time.Hour)), Unobserved: []coverage.Behavior{coverage.Baseline},
	}
	judgetest.Fail(&report.Status, learning)
	judgetest.FailHost(&report.Status, learning)
	w.must(admin.Update(w.Context(), report))
	w.gap("dropped", coverage.EventsDropped, fmt.Sprintf(`{node: node1, witness: Agent, host: true, message: %+q, start: 3T00:00, unobserved: [open]}`, hostile))
	w.golden("status-learning.txt", 1, "status")
	w.expect(1, "why shop/api", "rules     new-file", "baseline  shop-api-main-0123, of container main", "BaselineLearning")
	w.expect(1, "why --host node1", "baseline    host-4567", "BaselineLearning", "Its gaps on record", "EventsDropped")
	w.expect(1, "gaps", "the host")
	w.expect(0, "gaps -n shop")
	w.expect(2, "why --host node2", "there is no node node2")
	w.expect(2, "why --host a/b", "is not the name of a node")
	w.silence("node1", time.Now().Add(-heartbeat.StaleAfter-time.Second))
	w.expect(2, "why --host node1", "no fresh evidence")
}

func TestAttestShowsLearningApart(t *testing.T) {
	w := newWorld(t)
	w.selected("shop", "{start: 2T00:00}")
	w.gap("learning", coverage.BaselineLearning,
		`{node: node1, witness: Agent, start: 3T00:00, end: 3T01:00, unobserved: [baseline], containers: [{namespace: shop, pod: api, container: main}]}`)
	const command = "attest -n shop --since 2020-01-03 --until 2020-01-04"
	w.expect(0, command, "covered for 100% of the period (leaving aside 1 gap", "BaselineLearning")
	w.expect(0, command+" -o html", "Without a full baseline (1)", "shop/api/main")
}
