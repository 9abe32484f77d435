//go:build kernel

package tracker

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
)

// guardedPod starts an agent and a pod in which it refuses port 1.
func (n *node) guardedPod() *shell {
	n.t.Helper()
	n.startAgent()
	n.deny("a", "127.0.0.1:1")
	pod := n.launch("pod", true)
	n.record()
	return pod
}

// removeRules empties the first agent's table of addresses.
func (s *shell) removeRules() {
	t := s.t
	t.Helper()
	rules, err := ebpf.LoadPinnedMap(s.pins+"/v4/1/maps/address_rules", nil)
	must(t, err)
	defer rules.Close()
	for {
		key, err := rules.NextKeyBytes(nil)
		if must(t, err); key == nil {
			return
		}
		must(t, rules.Delete(key))
	}
}

// switchOffAndOn calls meanwhile once the agent has let go of the pod.
func (s *shell) switchOffAndOn(meanwhile func()) {
	s.t.Helper()
	s.opts.Engine.SwitchOff(&coverage.Cause{Reason: coverage.SwitchedOff})
	must(s.t, s.opts.Engine.Round(s.t.Context()))
	s.await("the switch", func(r *v1alpha1.NodeReport) bool { return r.Reason == coverage.SwitchedOff && !s.refused(1) })
	meanwhile()
	s.opts.Engine.SwitchOff(nil)
	s.await("that all is well", func(r *v1alpha1.NodeReport) bool { return r.State == coverage.Covered })
}

// wantUnenforcedDowntime starts the next agent, and checks what it says of the time without one.
func (s *shell) wantUnenforcedDowntime(want bool) {
	s.t.Helper()
	s.startAgent()
	s.wantRefused(1) // from the journal alone
	gaps := gapsOf(s.sync(), "pod", coverage.AgentDown)
	got := slices.ContainsFunc(gaps, func(g v1alpha1.GapReport) bool { return slices.Contains(g.Unenforced, coverage.Network) })
	if len(gaps) == 0 || got != want {
		s.t.Errorf("unenforced = %t, want %t; the gaps are %+v", got, want, gaps)
	}
	s.wantRefused(1)
}

func TestARuleRemovedWhileNoAgentRunsIsAGapInEnforcement(t *testing.T) {
	pod := newNode(t).guardedPod()
	pod.stop()
	pod.removeRules()
	pod.wantRefused()
	pod.wantUnenforcedDowntime(true)
}

func TestMendedPinsAreCreditedOnlyIfTheJournalHasTheirGap(t *testing.T) {
	for name, lapse := range map[string]func(*shell){
		"rules removed": func(s *shell) {
			s.removeRules()
			must(s.t, s.opts.Engine.Round(s.t.Context()))
			must(s.t, s.opts.Engine.Round(s.t.Context()))
		},
		"switched off": func(s *shell) { s.switchOffAndOn(func() {}) },
		"pins removed": func(s *shell) { s.switchOffAndOn(func() { must(s.t, bpf.RemovePins(s.pins)) }) },
	} {
		t.Run(name+", and findings from before wait to be sent", func(t *testing.T) {
			n := newNode(t)
			waiting := time.Now()
			n.volatile = func() time.Time { return waiting }
			pod := n.guardedPod()
			lapse(pod)
			n.stop()
			pod.wantUnenforcedDowntime(false)
		})
		t.Run(name+", and the journal cannot be written", func(t *testing.T) {
			n := newNode(t)
			pod := n.guardedPod()
			before := n.copyJournal()
			lapse(pod)
			n.stop()
			n.state = before
			pod.wantUnenforcedDowntime(true)
		})
	}
}

// copyJournal returns a folder with the journal as it is once it has all that has been reported.
func (n *node) copyJournal() string {
	n.t.Helper()
	folder, reported := n.t.TempDir(), time.Now()
	n.await("a journal that has caught up", func(*v1alpha1.NodeReport) bool {
		stamp, err := os.Stat(n.state + "/alive")
		return err == nil && stamp.ModTime().After(reported.Add(time.Second))
	})
	must(n.t, os.CopyFS(folder, os.DirFS(n.state)))
	return folder
}

func TestRemovingThePinsOfAnAgentThatIsOffIsNoFault(t *testing.T) {
	pod := newNode(t).guardedPod()
	pod.switchOffAndOn(func() { must(t, bpf.RemovePins(pod.pins)) })
	report := pod.sync()
	if len(gapsOf(report, "pod", coverage.SwitchedOff)) == 0 || len(gapsOf(report, "pod", coverage.AttachFailed)) > 0 {
		t.Errorf("the gaps are %+v", report.Gaps)
	}
	pod.wantRefused(1)
}
