package judge_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
)

func TestAScannerBesideTheAgentDoesNotSpeakForIt(t *testing.T) {
	running := func(name string, started int) corev1.ContainerStatus {
		return judgetest.Running("agent-a", name, second(started))
	}
	noImage := func(name string) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: name, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}
	}
	crashed := func(name string) corev1.ContainerStatus { return terminated(running(name, 0), second(1000)) }
	const well = "1/1 1/1"
	down, missing := "0/1 0/1 "+silent(coverage.AgentDown), "0/1 0/1 "+silent(coverage.AgentMissing)

	for name, tc := range map[string]struct {
		phase          corev1.PodPhase
		agent, scanner corev1.ContainerStatus
		want           string
	}{
		"the scanner has no image":     {corev1.PodPending, running("agent", 0), noImage("clamd"), well},
		"the scanner has crashed":      {corev1.PodRunning, running("agent", 0), crashed("clamd"), well},
		"the scanner has restarted":    {corev1.PodRunning, running("agent", 0), running("clamd", 995), well},
		"the agent has no image":       {corev1.PodPending, noImage("agent"), running("clamd", 0), missing},
		"the agent has crashed":        {corev1.PodRunning, crashed("agent"), running("clamd", 0), down},
		"it has crashed while Pending": {corev1.PodPending, crashed("agent"), noImage("clamd"), down},
		"the agent has restarted":      {corev1.PodRunning, running("agent", 995), running("clamd", 0), down},
	} {
		w := newWorld([]string{"a"}, judgetest.Enforce)
		w.Leases[0].Spec.RenewTime.Time = second(990)
		w.pods[1].Spec.Containers = []corev1.Container{{Name: "clamd"}, {Name: "agent"}}
		w.pods[1].Status = corev1.PodStatus{Phase: tc.phase, ContainerStatuses: []corev1.ContainerStatus{tc.agent, tc.scanner}}
		if got := troubles(w.judge().Policies[0].Status); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tc.want)
		}
	}
}
