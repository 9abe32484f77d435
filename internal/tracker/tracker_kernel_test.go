//go:build kernel

package tracker

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/workload"
)

func wantOne(t *testing.T, gaps []v1alpha1.GapReport) v1alpha1.GapReport {
	t.Helper()
	if len(gaps) != 1 {
		t.Fatalf("gaps = %+v, want one", gaps)
	}
	return gaps[0]
}

func TestRulesFollowPoliciesAndLabels(t *testing.T) {
	n := newNode(t)
	n.startAgent()
	n.deny("a", "127.0.0.1:1")
	chosen, other := n.launch("chosen", true), n.launch("other", false)
	report := n.sync()
	chosen.wantRefused(1)
	other.wantRefused()
	if gap := wantOne(t, gapsOf(report, "chosen", coverage.AttachedLate)); gap.Start.After(chosen.pod.Containers[0].Started) || gap.End == nil {
		t.Errorf("the gap is %v to %v, want a closed one from the container's start", gap.Start, gap.End)
	}
	if report.PodSummary != "1/1" || report.State != coverage.Covered || len(report.Warnings) > 0 {
		t.Errorf("report = %+v", report)
	}

	n.deny("a", "127.0.0.1:2")
	n.deny("b", "127.0.0.1:3")
	n.sync()
	chosen.wantRefused(2, 3)

	n.deny("a", "not an address:x")
	if got := n.sync().Policies[0]; got.Generation != 3 || got.InForce != 2 {
		t.Errorf("after a bad edit, the policy is reported as %+v", got)
	}
	chosen.wantRefused(2, 3)

	n.record()
	relabelled := time.Now()
	chosen.pod.Labels, other.pod.Labels = other.pod.Labels, chosen.pod.Labels
	n.pods["chosen"], n.pods["other"] = chosen.pod, other.pod
	report = n.sync()
	chosen.wantRefused()
	other.wantRefused(2, 3)
	if gap := wantOne(t, gapsOf(report, "other", coverage.AttachedLate)); gap.Start.Time.Before(relabelled) || !report.Pods[0].Gone {
		t.Errorf("the gap starts %v before the pod was relabelled; the pods are %+v", relabelled.Sub(gap.Start.Time), report.Pods)
	}
}

func TestRestartOpensNoHoleAndAccountsForTheTime(t *testing.T) {
	n := newNode(t)
	n.startAgent()
	n.deny("a", "127.0.0.1:1")
	steady, unpinned, ending := n.launch("steady", true), n.launch("unpinned", true), n.launch("ending", true)
	n.record()
	n.stop()
	stopped := time.Now()

	steady.wantRefused(1)
	ending.exit()
	id, err := unpinned.group.ID()
	must(t, err)
	must(t, os.Remove(fmt.Sprintf("%s/v4/1/cgroups/%d/egress", n.pins, id)))
	brief := n.launch("brief", true)
	brief.exit()
	n.deny("b", "127.0.0.1:2")
	created := time.Now()

	// The API server is away while the agent starts.
	quit, slipped := make(chan struct{}), make(chan int)
	go func() {
		for count := 0; ; {
			select {
			case <-quit:
				slipped <- count
				return
			default:
				if !steady.refused(1) {
					count++
				}
			}
		}
	}()
	n.startAgent()
	n.APILost(time.Now(), errors.New("connection refused"))
	report := n.await("the lost API server", func(r *v1alpha1.NodeReport) bool { return r.Reason == coverage.DiscoveryLost })
	close(quit)
	if count := <-slipped; count > 0 {
		t.Errorf("%d connections got through during the handover", count)
	}
	if sets, _ := filepath.Glob(n.pins + "/v4/*"); len(sets) != 1 || report.PodSummary != "2/2" || n.Snapshot().Complete {
		t.Errorf("from its journal alone, the agent has the pins %v and the pods %s", sets, report.PodSummary)
	}

	for name, unenforced := range map[string]int{"steady": 0, "unpinned": 1, "ending": 1} {
		var all v1alpha1.GapReport
		for _, gap := range gapsOf(report, name, coverage.AgentDown) {
			all.Unobserved, all.Unenforced = append(all.Unobserved, gap.Unobserved...), append(all.Unenforced, gap.Unenforced...)
			if early := stopped.Sub(gap.Start.Time); early < 0 || early > 10*time.Second {
				t.Errorf("%s has a gap that starts %s before the agent stopped", name, early)
			}
		}
		if len(all.Unobserved) != 1 || len(all.Unenforced) != unenforced && name != "ending" { // its links go some time after its cgroup
			t.Errorf("%s was unobserved for %v and unenforced for %v", name, all.Unobserved, all.Unenforced)
		}
	}
	wantOne(t, gapsOf(report, "", coverage.AgentDown))

	report = n.sync()
	steady.wantRefused(1, 2)
	if gap := wantOne(t, gapsOf(report, "brief", coverage.AttachedLate)); gap.Start.After(brief.pod.Containers[0].Started) {
		t.Errorf("the container that came and went has a gap only from %v", gap.Start)
	}
	if gaps := gapsOf(report, "steady", coverage.AttachedLate); len(gaps) == 0 || gaps[0].Start.After(created) || report.State != coverage.Covered {
		t.Errorf("for the policy that was made meanwhile, the gaps are %+v, and the node is %s", gaps, report.State)
	}

	n.stop()
	must(t, bpf.RemovePins(n.pins))
	steady.wantRefused()
	if _, err := os.Stat(n.pins); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the pins' folder is left: %v", err)
	}
}

func TestLostJournalKeepsThePinsUntilTheAPIServerAnswers(t *testing.T) {
	n := newNode(t)
	n.startAgent()
	n.deny("a", "127.0.0.1:1")
	s := n.launch("s", true)
	unrecorded := wantOne(t, gapsOf(n.sync(), "s", coverage.AttachedLate))
	n.stop()
	must(t, os.Truncate(filepath.Join(n.state, "journal.json"), 40))

	n.startAgent()
	report := n.await("a warning", func(r *v1alpha1.NodeReport) bool { return len(r.Warnings) > 0 })
	s.wantRefused(1)
	if !strings.Contains(report.Warnings[0], "journal could not be read") {
		t.Errorf("warnings = %q", report.Warnings)
	}
	if gap := wantOne(t, gapsOf(report, "", coverage.AgentDown)); gap.Start.After(unrecorded.Start.Time) || !strings.Contains(gap.Message, "journal") {
		t.Errorf("the journal held %+v, and the gap for its loss is %+v", unrecorded, gap)
	}
	delete(n.policies, "a")
	n.sync()
	s.wantRefused()
}

func TestPinsOfALaterLayoutHoldUntilTheyAreReplaced(t *testing.T) {
	n := newNode(t)
	s := n.guardedPod()
	n.stop()
	must(t, os.Rename(n.pins+"/v4", n.pins+"/v99"))
	s.wantRefused(1)

	n.pinWarning = "a later release made"
	s.wantUnenforcedDowntime(true) // what the pins did cannot be read
	delete(n.policies, "a")
	n.sync()
	s.wantRefused()
}

func TestLeavingTheCgroupIsAGapAcrossRestarts(t *testing.T) {
	n := newNode(t)
	n.startAgent()
	n.deny("a", "127.0.0.1:1")
	s := n.launch("s", true)
	child := strings.Fields(s.do("sleep 600 >&- 2>&- & echo -n $! ''"))[0]
	n.record()
	n.stop()

	outside := n.root.Child("outside")
	must(t, outside.Create())
	must(t, os.WriteFile(string(outside.Child("cgroup.procs")), []byte(child), 0o600))
	for range 2 {
		n.startAgent()
		report := n.sync()
		if !slices.ContainsFunc(gapsOf(report, "s", coverage.UnobservedRoute), func(g v1alpha1.GapReport) bool { return g.End == nil }) {
			t.Errorf("gaps = %+v, want an open one for the process that left", report.Gaps)
		}
		n.stop()
	}
}

func TestWhatCannotBeFoundStaysInTheDenominator(t *testing.T) {
	n := newNode(t)
	n.startAgent()
	n.deny("a", "127.0.0.1:1")
	selected := labels.Set{"selected": "true"}
	n.pods["waiting"] = workload.Pod{UID: "waiting", Namespace: "default", Name: "waiting", Labels: selected, Names: []string{"app"}}
	n.pods["sandboxed"] = workload.Pod{UID: "sandboxed", Namespace: "default", Name: "sandboxed", Labels: selected, Names: []string{"app"}, Runtime: "vm (kata-qemu)"}
	n.pods["own"] = workload.Pod{UID: "own", Namespace: "sightline", Name: "own", Labels: labels.Set{"selected": "true", "app.kubernetes.io/name": "sightline"}}
	hidden := n.launch("hidden", true)
	hidden.pod.Containers[0].Started = time.Now().Add(-time.Hour)
	elsewhere := n.root.Child("elsewhere")
	must(t, elsewhere.Create())
	must(t, elsewhere.Add(hidden.cmd.Process.Pid))

	report := n.sync()
	if len(report.Pods) != 3 || report.PodSummary != "0/2" || wantOne(t, gapsOf(report, "sandboxed", coverage.SandboxedRuntime)).End != nil {
		t.Errorf("report = %+v", report)
	}
	report = n.await("a failed attach", func(r *v1alpha1.NodeReport) bool { return len(gapsOf(r, "hidden", coverage.AttachFailed)) > 0 })
	if gap := wantOne(t, gapsOf(report, "hidden", coverage.AttachFailed)); !strings.Contains(gap.Message, string(n.root)) {
		t.Errorf("message = %q, want it to say where the agent looked", gap.Message)
	}

	must(t, hidden.group.Add(hidden.cmd.Process.Pid))
	delete(n.pods, "sandboxed")
	n.sync()
	n.await("that all is well", func(r *v1alpha1.NodeReport) bool { return r.State == coverage.Covered && r.PodSummary == "1/1" })
	hidden.wantRefused(1)
}

func TestOffSwitch(t *testing.T) {
	pod := newNode(t).guardedPod()
	pod.switchOffAndOn(func() {})
	pod.stop()
	pod.wantRefused(1)
}

func TestOnlyARuntimesSetUpGoesUnjudged(t *testing.T) {
	n := newNode(t)
	n.startAgent()
	all := &v1alpha1.Rules{Deny: &v1alpha1.Rule{Values: []string{"*"}}}
	n.apply("a", v1alpha1.ModeMonitor, v1alpha1.Behavior{Open: all}, v1alpha1.Behavior{Exec: all})
	s := n.launch("s", true)
	s.do("true")
	n.sync()

	// nsenter is a runtime here: it comes from outside, runs in the cgroup, enters the container and runs the user's command.
	runtime := exec.CommandContext(t.Context(), "nsenter", "--mount", "--target", fmt.Sprint(s.cmd.Process.Pid), "cat", "/proc/version")
	s.enter(runtime, 0, func() { must(t, runtime.Run()) })
	s.do("unshare --mount head -c0 /proc/uptime")
	s.exit()
	n.sync()

	var seen []string
	for _, v := range n.violations {
		seen = append(seen, v.Process.Comm+" "+string(v.Behavior)+" "+filepath.Base(v.Target))
	}
	for _, want := range []string{"cat exec cat", "cat open version", "unshare exec unshare", "head open uptime"} {
		if !slices.Contains(seen, want) {
			t.Errorf("%q was not reported", want)
		}
	}
	if slices.ContainsFunc(seen, func(v string) bool { return strings.Contains(v, "nsenter") }) {
		t.Errorf("the runtime's own work was reported: %q", seen)
	}
}

func TestNewsThatArrivesLateDoesNotShortenAGap(t *testing.T) {
	const slack = 500 * time.Millisecond
	n := newNode(t)
	n.startAgent()
	n.deny("a", "127.0.0.1:1")
	n.sync()

	// The runtime gave up waiting, as it does for a frozen agent, which reads its messages afterwards.
	running, ended := n.launch("running", true), n.launch("ended", true)
	ended.exit()
	time.Sleep(2 * slack)
	for _, s := range []*shell{running, ended} {
		message := s.pod
		message.Containers = []workload.Container{{ID: s.pod.Containers[0].ID, Name: "app", CgroupsPath: s.pod.Containers[0].CgroupsPath}}
		n.Starting(t.Context(), message)
	}
	n.sync()
	report := n.sync()
	for _, s := range []*shell{running, ended} {
		gaps := gapsOf(report, s.pod.Name, coverage.AttachedLate)
		if len(gaps) == 0 || gaps[0].Start.Sub(s.pod.Containers[0].Started) > slack {
			t.Errorf("%s started at %v, and has the gaps %+v", s.pod.Name, s.pod.Containers[0].Started, gaps)
		}
	}
}

func TestRunThatIsDatedAfterItsEndStillHasAGap(t *testing.T) {
	n := newNode(t)
	n.startAgent()
	n.deny("a", "127.0.0.1:1")
	n.sync()

	for _, name := range []string{"first-seen-ended", "first-seen-running"} {
		s := n.launch(name, true)
		s.exit()
		ran := s.pod.Containers[0]
		dated := &s.pod.Containers[0]
		dated.Started = time.Now().Add(time.Millisecond)
		if name == "first-seen-running" {
			dated.Ended = time.Time{}
			n.sync()
			dated.Ended = ran.Ended
		}
		gap := wantOne(t, gapsOf(n.sync(), name, coverage.AttachedLate))
		if gap.Start.After(ran.Started) || gap.End == nil || gap.End.Time.Before(ran.Ended) || len(gap.Unenforced) == 0 {
			t.Errorf("%s ran from %v to %v, and has the gap %+v", name, ran.Started, ran.Ended, gap)
		}
	}
}
