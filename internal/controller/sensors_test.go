//go:build apiserver

package controller_test

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
)

func TestWhatOnlySensorsCoverIsOnRecord(t *testing.T) {
	c, _ := healthy(t, "a")
	c.run(judgetest.Pod("default", "db", "db", "a", c.now()))
	var pods corev1.PodList
	c.must(c.List(t.Context(), &pods))
	sense := func(report *v1alpha1.NodeReport) {
		judgetest.Sense(report, "a", pods.Items, []coverage.Behavior{coverage.Malware}, []coverage.Behavior{coverage.Integrity})
	}
	c.report("a", sense)
	c.patch(&appsv1.DaemonSet{}, judgetest.Home, judgetest.Agents, fmt.Sprintf(
		`{"spec": {"template": {"metadata": {"annotations": {%q: "malware", %q: "integrity"}}}}}`, judge.ContainerSensorsKey, judge.HostSensorsKey))
	c.eventually("1", func() string {
		return fmt.Sprint(len(c.scraped("first", "coverage_expected", `"integrity"`, `"_host"`)))
	})

	c.report("a", func(report *v1alpha1.NodeReport) {
		sense(report)
		judgetest.Fail(report, v1alpha1.GapReport{Reason: coverage.SignaturesStale, Start: metav1.NewMicroTime(c.now()), Unobserved: []coverage.Behavior{coverage.Malware}})
	})
	c.awaitGaps("SignaturesStale shop/web-a observation open")
	c.await("p", "True 1/1 1/1 Enforcing")
	c.shows("^No resources found", "get", "events", "--namespace", "shop")

	c.advance(200 * time.Second)
	c.eventually("[integrity] [malware]", func() string {
		var host, pod []coverage.Behavior
		for _, i := range c.intervals(coverage.ReportStale) {
			if i.Host {
				host = i.Unobserved
			} else if i.Concerns("default") {
				pod = i.Unobserved
			}
		}
		return fmt.Sprint(host, " ", pod)
	})
	for _, namespace := range []string{`"_host"`, `"default"`} {
		c.eventually("true", func() string {
			covered, expected := c.scraped("first", "coverage_covered", namespace), c.scraped("first", "coverage_expected", namespace)
			return fmt.Sprint(len(expected) == 1 && len(covered) == 1 && expected[0]-covered[0] > 100)
		})
	}
	c.shows(`^\S+/shop\s*$`, "get", "namespacecoverages", "--output", "name")
}
