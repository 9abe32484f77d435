//go:build kernel

package tracker

import (
	"syscall"
	"testing"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

func TestAnAgentWithNoDescriptorsLeftDisarmsNoContainer(t *testing.T) {
	n := newNode(t)
	n.startAgent()
	n.deny("a", "127.0.0.1:1")
	pod := n.launch("pod", true)

	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	report := n.sync()
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))

	if ended := report.Pods[0].Containers[0].Ended; ended != nil {
		t.Errorf("the container is said to have ended at %v", ended)
	}
	n.await("the pod as covered", func(r *v1alpha1.NodeReport) bool { return r.PodSummary == "1/1" })
	pod.wantRefused(1)
}
