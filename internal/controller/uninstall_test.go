//go:build apiserver

package controller_test

import (
	"slices"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/controller"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
)

func TestUninstallLeavesNothingGreen(t *testing.T) {
	c, stop := healthy(t, "clean", "lost", "slow")
	c.create(judgetest.Rule("r", judgetest.HostRule, c.now()))
	stop()
	lastBeat := c.lease(heartbeat.Controller).Spec.RenewTime
	for _, name := range []string{"clean", "slow"} {
		node := judgetest.Node(name, c.now())
		node.UID, node.Status.Conditions = "", []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		c.must(c.Status().Update(t.Context(), node))
	}
	cleanup := judgetest.DaemonSet(c.now())
	cleanup.Name = "cleanup"
	c.create(cleanup)
	cleaned := func(node string) {
		pod := judgetest.Agent(cleanup, node, c.now())
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		c.run(pod)
	}
	limited, err := controller.NewClient(c.as("sightline-uninstall"))
	c.must(err)
	uninstall := func(timeout time.Duration, want ...controller.Uncleaned) {
		t.Helper()
		got, err := controller.Uninstall{Client: limited, Namespace: home, Cleanup: "cleanup", Timeout: timeout}.Run(t.Context())
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("uncleaned: %v, %v; want %v", got, err, want)
		}
	}

	cleaned("clean")
	uninstall(100*time.Millisecond, controller.Uncleaned{Node: "lost"}, controller.Uncleaned{Node: "slow", Ready: true})
	for _, condition := range c.policy("p").Status.Conditions {
		if condition.Status != metav1.ConditionUnknown || condition.Reason != string(coverage.AgentMissing) {
			t.Errorf("left %+v", condition)
		}
	}
	c.shows(`r Host .* Unknown AgentMissing`, "get", "drule")
	c.shows("^No resources found", "get", "nodecoverage")
	if c.lease("clean").UID != "" || c.record().Uninstalled == nil {
		t.Errorf("left the Lease %q, and %+v", c.lease("clean").Name, c.record())
	}
	cleaned("slow")
	uninstall(time.Hour, controller.Uncleaned{Node: "lost"})

	// The namespace goes too, and with it the heartbeat.
	c.remove(&coordinationv1.Lease{}, home, heartbeat.Controller)
	c.start("second")
	if down := c.intervals(coverage.ControllerDown); len(down) != 1 || !down[0].Start.Equal(lastBeat) || c.record().Uninstalled != nil {
		t.Errorf("last up at %v, but down %+v, and %+v", lastBeat, down, c.record())
	}
}
