//go:build kernel

package tracker

import (
	"slices"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

func TestARuleRemovedWhileNoAgentRunsIsAGapInEnforcement(t *testing.T) {
	n := newNode(t)
	n.startAgent()
	n.deny("a", "127.0.0.1:1")
	pod := n.launch("pod", true)
	n.record()
	n.stop()

	rules, err := ebpf.LoadPinnedMap(n.pins+"/v4/1/maps/address_rules", nil)
	must(t, err)
	defer rules.Close()
	for {
		key, err := rules.NextKeyBytes(nil)
		if must(t, err); key == nil {
			break
		}
		must(t, rules.Delete(key))
	}
	pod.wantRefused()

	n.startAgent()
	gaps := gapsOf(n.sync(), "pod", coverage.AgentDown)
	if !slices.ContainsFunc(gaps, func(g v1alpha1.GapReport) bool { return slices.Contains(g.Unenforced, coverage.Network) }) {
		t.Errorf("the gaps are %+v", gaps)
	}
	pod.wantRefused(1)
}
