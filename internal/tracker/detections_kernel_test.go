//go:build kernel

package tracker

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/workload"
)

// detect adds or changes a rule for the pods, or the hosts, that are labelled selected.
func (n *node) detect(name string, spec v1alpha1.DetectionRuleSpec) {
	meta := metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now()}
	if old := n.rules[name]; old != nil {
		meta = old.ObjectMeta
	}
	meta.Generation++
	if selector := (&metav1.LabelSelector{MatchLabels: map[string]string{"selected": "true"}}); spec.Scope == v1alpha1.ScopeHost {
		spec.NodeSelector = selector
	} else {
		spec.PodSelector = selector
	}
	n.rules[name] = &v1alpha1.DetectionRule{ObjectMeta: meta, Spec: spec}
}

// files makes some that a shell can read with no other open.
func files(t *testing.T, names ...string) (dir string) {
	dir = t.TempDir()
	for _, name := range names {
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	return dir
}

func (s *shell) read(dir string, names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.do("true <" + filepath.Join(dir, name))
	}
}

// wantFindings waits for the last of some findings, as "pod rule file", and takes all that there are.
func (n *node) wantFindings(want ...string) {
	n.t.Helper()
	var got []string
	for deadline := time.Now().Add(30 * time.Second); !slices.Contains(got, want[len(want)-1]) && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
		for _, v := range n.take() {
			for _, verdict := range v.Verdicts {
				w := n.Workload(v.Subject)
				got = append(got, w.Pod+w.HostGeneration+" "+verdict.Policy+" "+filepath.Base(v.Target))
			}
		}
	}
	if !slices.Equal(got, want) {
		n.t.Fatalf("findings = %q, want %q", got, want)
	}
}

func (n *node) take() (violations []finding.Violation) {
	n.mu.Lock()
	defer n.mu.Unlock()
	violations, n.violations = n.violations, nil
	return violations
}

func covered(r *v1alpha1.NodeReport) bool { return r.State == coverage.Covered }

func open(gaps []v1alpha1.GapReport) []v1alpha1.GapReport {
	return slices.DeleteFunc(gaps, func(g v1alpha1.GapReport) bool { return g.End != nil })
}

// finalShare hurries the rounds until the node has stopped learning a baseline.
func (n *node) finalShare(name string) v1alpha1.BaselineShareStatus {
	n.t.Helper()
	for deadline := time.Now().Add(time.Minute); !n.shelf.Share(name, "here").Status.Final; n.sync() {
		if time.Now().After(deadline) {
			n.t.Fatalf("the share of %q is %+v, with the report %+v", name, n.shelf.Share(name, "here"), n.sync())
		}
		must(n.t, n.opts.Engine.Round(n.t.Context()))
	}
	return n.shelf.Share(name, "here").Status
}

func TestDetectionRulesOutlastBadEditsAndRestarts(t *testing.T) {
	n, dir := newNode(t), files(t, "secret", "plain", "odd")
	n.startAgent()
	chosen, other := n.launch("chosen", true), n.launch("other", false)
	n.detect("secret", v1alpha1.DetectionRuleSpec{Event: coverage.Open, Targets: []string{dir + "/secret"}})
	report := n.sync()
	if gap := wantOne(t, gapsOf(report, "chosen", coverage.AttachedLate)); !slices.Contains(gap.Unobserved, coverage.Open) {
		t.Errorf("before the rule was in force, the gap is %+v", gap)
	}
	if len(report.Pods) != 1 || !slices.Equal(report.Pods[0].Rules, []string{"secret"}) || report.Host != nil || report.Pods[0].Containers[0].Baseline != "" {
		t.Errorf("report = %+v", report)
	}
	other.read(dir, "secret")
	chosen.read(dir, "plain", "secret")
	n.wantFindings("chosen secret secret")

	n.detect("secret", v1alpha1.DetectionRuleSpec{Event: coverage.Open, Condition: "event.nothing"})
	n.detect("failing", v1alpha1.DetectionRuleSpec{Event: coverage.Open, Targets: []string{dir + "/odd"}, Condition: "int(event.open.path) > 0"})
	n.sync()
	chosen.read(dir, "odd")
	report = n.await("the failure", func(r *v1alpha1.NodeReport) bool { return len(gapsOf(r, "chosen", coverage.RuleError)) > 0 })
	if failing, secret := report.Rules[0], report.Rules[1]; len(failing.Unusable) != 1 || len(secret.Unusable) > 0 || secret.Generation != 2 || secret.InForce != 1 {
		t.Errorf("rules = %+v", report.Rules)
	}

	n.stop()
	n.startAgent()
	chosen.read(dir, "secret")
	n.wantFindings("chosen secret secret")
	if gap := wantOne(t, gapsOf(n.sync(), "chosen", coverage.AgentDown)); !slices.Equal(gap.Unobserved, []coverage.Behavior{coverage.Open}) {
		t.Errorf("while the agent was away, the gap is %+v", gap)
	}
}

func TestBaselineIsLearnedUsedAndLearnedAgain(t *testing.T) {
	n, dir := newNode(t), files(t, "early", "late", "unseen")
	n.period = 2 * time.Second
	n.startAgent()
	n.detect("new-file", v1alpha1.DetectionRuleSpec{
		Event: coverage.Open, Baseline: v1alpha1.BaselineRequired, Targets: []string{dir + "/**"}, Condition: "!baseline.opened(event.open.path)",
	})
	n.deny("a", "127.0.0.1:1")
	s := n.launch("s", true)
	s.do("true")
	report := n.await("all but the baseline", func(*v1alpha1.NodeReport) bool { return len(open(slices.Clone(n.sync().Gaps))) == 1 })
	if gap := wantOne(t, open(gapsOf(n.sync(), "s", coverage.IdentityPending))); !slices.Equal(gap.Unobserved, []coverage.Behavior{coverage.Baseline}) {
		t.Errorf("with no digest, the gap is %+v in %+v", gap, report)
	}
	s.read(dir, "early")

	s.pod.Containers = slices.Clone(s.pod.Containers)
	s.pod.Containers[0].Digest = "sha256:aa"
	n.pods["s"] = s.pod
	s.read(dir, "late")
	report = n.sync()
	wantOne(t, open(gapsOf(report, "s", coverage.BaselineLearning)))
	container := report.Pods[0].Containers[0]
	if !slices.Contains(container.Enforced, coverage.Network) || slices.Contains(container.Observed, coverage.Baseline) {
		t.Errorf("while it is learned, the container is %+v", container)
	}
	// A rule that comes late has a gap of its own, which takes nothing from the learning.
	n.detect("another", v1alpha1.DetectionRuleSpec{Event: coverage.Open, Targets: []string{"/absent"}})
	n.rules["another"].CreationTimestamp.Time = time.Now().Add(-time.Second)
	if share := n.finalShare(container.Baseline); len(share.Gaps) > 0 || share.StartupSeen || !slices.Contains(share.Content.Syscalls, "openat") {
		t.Fatalf("share = %+v", share)
	}

	n.shelf.Merge(container.Baseline, v1alpha1.PhaseCompleted)
	writes := n.shelf.Writes()
	n.await("the baseline in use", covered)
	s.read(dir, "early", "late", "unseen")
	n.wantFindings("s new-file unseen")

	n.stop()
	n.shelf.Fail(errors.New("connection refused"))
	n.startAgent()
	s.read(dir, "early", "late", "unseen")
	n.wantFindings("s new-file unseen")
	n.shelf.Fail(nil)
	if n.sync(); n.shelf.Writes() != writes {
		t.Errorf("the Completed baseline caused %d writes", n.shelf.Writes()-writes)
	}

	// A replica that came and went unseen in the window makes the new one Partial.
	n.shelf.Delete(container.Baseline)
	n.await("learning again", func(r *v1alpha1.NodeReport) bool { return len(open(gapsOf(r, "s", coverage.BaselineLearning))) > 0 })
	s.read(dir, "unseen")
	brief := s.pod
	brief.Containers = []workload.Container{{ID: strings.Repeat("b", 64), Name: "app", Started: time.Now(), Ended: time.Now(), Image: s.pod.Containers[0].Image}}
	brief.UID, brief.APIUID = "brief", "brief"
	n.pods["brief"] = brief
	n.sync()
	share := n.finalShare(container.Baseline)
	if len(share.Gaps) != 1 || share.Gaps[0].Reason != coverage.AttachedLate || len(n.take()) > 0 {
		t.Errorf("share = %+v", share)
	}
	if len(share.Content.Opens) != 1 || !slices.Contains(share.Content.Syscalls, "openat") {
		t.Errorf("the second time, it learned %+v", share.Content)
	}
}

// The host here is a cgroup of the test's. What makes a real one is the engine's, and is tested in guests.
func TestHostWaitsForItsGenerationWhilePodsAreServed(t *testing.T) {
	n, dir := newNode(t), files(t, "known", "unseen")
	machine := n.launch("machine", false)
	machine.do("true")
	delete(n.pods, "machine")
	n.period, n.labels = 2*time.Second, labels.Set{"selected": "true"}
	n.host = func() engine.SubjectOptions {
		return engine.SubjectOptions{Name: workload.Host, Cgroup: machine.group, Root: "/"}
	}
	n.startAgent()
	n.detect("new-file", v1alpha1.DetectionRuleSpec{
		Scope: v1alpha1.ScopeHost, Event: coverage.Open, Baseline: v1alpha1.BaselineRequired, Targets: []string{dir + "/**"}, Condition: "!baseline.opened(event.open.path)",
	})
	n.deny("a", "127.0.0.1:1")
	pod := n.launch("pod", true)
	n.HostPending(coverage.Cause{Reason: coverage.IdentityPending, Message: "there is no machine-id"})
	report := n.sync()
	pod.wantRefused(1)
	n.wantFindings("pod a 127.0.0.1:1")
	for _, gap := range open(slices.Clone(report.Gaps)) {
		if !gap.Host || gap.Reason != coverage.IdentityPending || gap.Message != "there is no machine-id" {
			t.Errorf("with no generation, there is the gap %+v", gap)
		}
	}
	if h := report.Host; h.Generation != "" || len(h.Observed) > 0 || len(h.Rules) != 1 || report.Reason != coverage.IdentityPending || report.PodSummary != "1/1" {
		t.Errorf("with no generation, the host is %+v in %+v", h, report)
	}
	if node := <-n.NodeChanged(); node.UID != "here" {
		t.Errorf("the Node is %+v", node)
	}

	n.HostIdentified("one")
	first := n.sync().Host.Baseline
	machine.read(dir, "known")
	if share := n.finalShare(first); len(share.Gaps) > 0 {
		t.Fatalf("share = %+v", share)
	}
	n.shelf.Merge(first, v1alpha1.PhaseCompleted)
	n.await("the baseline in use", covered)
	machine.read(dir, "known", "unseen")
	n.wantFindings("one new-file unseen")

	n.stop()
	n.startAgent()
	n.HostIdentified("two")
	report = n.sync()
	if h := report.Host; h.Generation != "two" || h.Baseline == first || slices.Contains(h.Observed, coverage.Baseline) {
		t.Errorf("with a new generation, the host is %+v", h)
	}
	if !slices.ContainsFunc(report.Gaps, func(g v1alpha1.GapReport) bool { return g.Host && g.Reason == coverage.AgentDown }) {
		t.Errorf("the host has no gap for the restart: %+v", report.Gaps)
	}
	if n.labels = nil; len(n.sync().Host.Rules) > 0 {
		t.Error("the rule still selects the relabelled node")
	}
}
