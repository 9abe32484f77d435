//go:build apiserver

package controller_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
)

func TestRulesWaitForTheirBaselines(t *testing.T) {
	c, _ := healthy(t, "a")
	c.create(judgetest.Rule("p", judgetest.PodRule, c.now()))
	c.create(judgetest.Rule("hosts", judgetest.HostRule, c.now()))
	name := c.share("a", web(), nil, "read").Spec.Baseline
	c.report("a", func(report *v1alpha1.NodeReport) {
		learning := v1alpha1.GapReport{Reason: coverage.BaselineLearning, Start: metav1.NewMicroTime(c.now()), Unobserved: []coverage.Behavior{coverage.Baseline}}
		judgetest.Fail(report, learning)
		judgetest.FailHost(report, learning)
		report.Pods[0].Containers[0].Baseline = name
	})
	c.awaitRule("p", "False 0/1 0/1 BaselineLearning a=BaselineLearning")
	c.awaitRule("hosts", "False 0/1 - BaselineLearning a=BaselineLearning")
	c.await("p", "True 1/1 1/1 Enforcing")
	c.awaitGaps("BaselineLearning shop/web-a and the host observation open")
	c.eventually("Learning Full [read]", func() string { return c.learned(name) })
	c.awaitScraped("[2 2]", "sightline_rule_state")
	c.awaitScraped("[1]", "sightline_baselines", "Container", "Learning")

	c.share("a", web(), final, "read", "write")
	c.eventually("Completed Full [read write]", func() string {
		c.ahead.Add(int64(200 * time.Millisecond))
		c.renew("a")
		return c.learned(name)
	})
	c.report("a", nil)
	c.awaitRule("p", "True 1/1 1/1 Monitoring")
	c.awaitRule("hosts", "True 1/1 - Monitoring")
	c.shows("^No resources found", "get", "events", "--namespace", "shop")

	c.patch(&v1alpha1.DetectionRule{}, "", "p", `{"spec": {"condition": "event.nothing"}}`)
	c.awaitRule("p", "False 0/1 0/1 CompileFailed a=ReportStale")
	c.shows("generation 1 stays in force", "get", "drule", "p", "--output", "wide")
}
