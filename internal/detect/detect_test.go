package detect_test

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/detect"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/watch"
)

func rule(tb testing.TB, event coverage.Behavior, use v1alpha1.BaselineUse, condition string, more ...string) *detect.Rule {
	tb.Helper()
	object := &v1alpha1.DetectionRule{Spec: v1alpha1.DetectionRuleSpec{Event: event, Baseline: use, Condition: condition}}
	object.Name, object.Generation = "r", 2
	if err := yaml.UnmarshalStrict([]byte(strings.Join(more, "\n")), &object.Spec); err != nil {
		tb.Fatal(err)
	}
	r, err := detect.Compile(object)
	if err != nil {
		tb.Fatalf("%s: %v", condition, err)
	}
	return r
}

func did(behavior coverage.Behavior, target string, args ...string) finding.Violation {
	v := finding.Violation{
		Subject: "s", Behavior: behavior, Target: target, Count: 1, Time: time.Now(), Flags: finding.Read,
		Process: &finding.Process{PID: 7, Comm: "app", Path: "/app", Args: args},
	}
	if behavior == coverage.Network {
		v.Flow = finding.Flow{Peer: netip.MustParseAddrPort(target), Domain: "db.test"}
	}
	return v
}

// learned returns a Completed baseline with something of each behavior.
func learned(tb testing.TB, missed v1alpha1.Learned) *baseline.Index {
	learner := baseline.NewLearner(baseline.LearnerOptions{})
	for _, v := range []finding.Violation{
		did(coverage.Exec, "/bin/busybox", "ls", "-l"), did(coverage.Open, "/etc/hosts"), did(coverage.Syscall, "read"), did(coverage.Capability, "CHOWN"),
		did(coverage.Network, "192.0.2.1:5432"), did(coverage.DNS, "db.test"), did(coverage.Ingress, "tcp/80"),
	} {
		learner.See(v)
	}
	missed.Content = learner.Content()
	index, err := baseline.NewIndex(baseline.New(v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectCommand}, v1alpha1.PhaseCompleted, missed))
	if err != nil {
		tb.Fatal(err)
	}
	return index
}

// verdicts shows an operation to each watcher of its behavior.
func verdicts(set watch.Set, v finding.Violation) (found []finding.Verdict) {
	for _, w := range set.Watches {
		if w.Behavior != v.Behavior || w.Watcher == nil {
			continue
		}
		if verdict, ok := w.Watcher.See(v); ok {
			found = append(found, verdict)
		}
	}
	return found
}

// Each false question differs from a true one in a single argument.
func TestNoFunctionIgnoresAnArgument(t *testing.T) {
	index := learned(t, v1alpha1.Learned{})
	for known, others := range map[string][]string{
		"ran('/bin/busybox')":               {"ran('/bin/sh')"},
		"ranAs('/bin/busybox', '/bin/ls')":  {"ranAs('/bin/busybox', 'sh')", "ranAs('/bin/sh', '/bin/ls')"},
		"ran('/bin/busybox', ['ls', '-l'])": {"ran('/bin/busybox', ['ls'])", "ran('/bin/busybox', [])", "ran('/bin/sh', ['ls', '-l'])"},
		"opened('/etc/hosts')":              {"opened('/etc/shadow')"},
		"opened('/etc/hosts', ['read'])":    {"opened('/etc/hosts', ['read', 'write'])", "opened('/etc/shadow', ['read'])"},
		"usedSyscall('read')":               {"usedSyscall('ptrace')", "usedSyscall('CHOWN')"},
		"usedCapability('CHOWN')":           {"usedCapability('KILL')"},
		"reached('::ffff:192.0.2.1')":       {"reached('192.0.2.2')"},
		"reached('192.0.2.1', 5432)":        {"reached('192.0.2.1', 22)", "reached('192.0.2.2', 5432)"},
		"reachedName('DB.test.')":           {"reachedName('other.test')", "reachedName('')"},
		"reachedName('db.test', 5432)":      {"reachedName('db.test', 22)", "reachedName('other.test', 5432)"},
		"asked('db.test')":                  {"asked('test')"},
		"accepted('tcp', 80)":               {"accepted('udp', 80)", "accepted('tcp', 81)"},
		"completed()":                       nil,
	} {
		for _, question := range append(others, known) {
			r := rule(t, coverage.Open, v1alpha1.BaselineOptional, "baseline."+question)
			answer := func(index *baseline.Index) bool {
				return len(verdicts(detect.Watches(detect.Subject{Rules: []*detect.Rule{r}, Index: index}), did(coverage.Open, "/a"))) == 1
			}
			if with, without := answer(index), answer(nil); with != (question == known) || without {
				t.Errorf("%s is %t, and %t with no baseline", question, with, without)
			}
		}
	}
}

func TestWhatARuleWaitsFor(t *testing.T) {
	const condition = "!baseline.usedCapability(event.capability.name)"
	learner, full := baseline.NewLearner(baseline.LearnerOptions{}), learned(t, v1alpha1.Learned{})
	partial := learned(t, v1alpha1.Learned{Gaps: []v1alpha1.BaselineGap{{Reason: coverage.AgentDown}}})
	lacking := learned(t, v1alpha1.Learned{NotLearned: []coverage.Behavior{coverage.Capability}})
	pending, learning := coverage.Cause{Reason: coverage.IdentityPending}, coverage.Cause{Reason: coverage.BaselineLearning}
	const absent, covered = "not expected", ""
	for name, tc := range map[string]struct {
		use      v1alpha1.BaselineUse
		subject  detect.Subject
		baseline coverage.Reason
		reported []string
	}{
		"required, with none":   {v1alpha1.BaselineRequired, detect.Subject{}, coverage.BaselineLearning, nil},
		"required, learning":    {v1alpha1.BaselineRequired, detect.Subject{Learner: learner, Cause: learning}, coverage.BaselineLearning, nil},
		"required, no identity": {v1alpha1.BaselineRequired, detect.Subject{Cause: pending}, coverage.IdentityPending, nil},
		"required, full":        {v1alpha1.BaselineRequired, detect.Subject{Index: full}, covered, []string{"KILL"}},
		"required, partial":     {v1alpha1.BaselineRequired, detect.Subject{Index: partial}, coverage.BaselinePartial, []string{"KILL"}},
		"required, not learned": {v1alpha1.BaselineRequired, detect.Subject{Index: lacking}, coverage.BaselinePartial, nil},
		"optional, learning":    {v1alpha1.BaselineOptional, detect.Subject{Learner: learner, Cause: learning}, absent, []string{"CHOWN", "KILL"}},
		"optional, no identity": {v1alpha1.BaselineOptional, detect.Subject{Cause: pending}, coverage.IdentityPending, []string{"CHOWN", "KILL"}},
		"optional, partial":     {v1alpha1.BaselineOptional, detect.Subject{Index: partial}, absent, []string{"KILL"}},
	} {
		r := rule(t, coverage.Capability, tc.use, condition)
		tc.subject.Rules = []*detect.Rule{r}
		set := detect.Watches(tc.subject)
		var reported []string
		for _, capability := range []string{"CHOWN", "KILL"} {
			if len(verdicts(set, did(coverage.Capability, capability))) > 0 {
				reported = append(reported, capability)
			}
		}
		cause, expected := set.Standing[coverage.Baseline]
		if !expected {
			cause.Reason = absent
		}
		if cause.Reason != tc.baseline || !slices.Equal(reported, tc.reported) {
			t.Errorf("%s: the baseline is %q, and %q are reported", name, cause.Reason, reported)
		}
		for _, behavior := range append(r.Behaviors(), coverage.Rule) {
			if !slices.Contains(set.Behaviors(), behavior) {
				t.Errorf("%s: %s is not expected", name, behavior)
			}
		}
	}
	if set := detect.Watches(detect.Subject{Index: full}); len(set.Behaviors()) > 0 {
		t.Errorf("with no rule, %s are expected", set.Behaviors())
	}
}

func TestOnlyWhatARuleSparesStaysInTheKernel(t *testing.T) {
	set := detect.Watches(detect.Subject{Index: learned(t, v1alpha1.Learned{}), Rules: []*detect.Rule{
		rule(t, coverage.Open, v1alpha1.BaselineRequired, "!baseline.opened(event.open.path)", "targets: [/etc/**]"),
		rule(t, coverage.Open, v1alpha1.BaselineRequired, "!baseline.opened(event.open.path) || event.uid == 0"),
		rule(t, coverage.Ingress, v1alpha1.BaselineNone, "event.ingress.peerIP != '::1'"),
	}})
	var got []string
	for _, w := range set.Watches {
		got = append(got, fmt.Sprint(w.Only.Paths, w.Known.Paths, w.ByProcess, w.ByPeer))
	}
	if diff := cmp.Diff([]string{"[/etc/**] [/etc/hosts] false false", "[] [] true false", "[] [] false true"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAFailureIsAGapThatNamesTheRule(t *testing.T) {
	ledger := coverage.New(coverage.Options{})
	failing, sound := rule(t, coverage.Exec, "", "event.exec.argv[1] == '-c'"), rule(t, coverage.Exec, "", "true")
	set := detect.Watches(detect.Subject{Name: "s", Ledger: ledger, Rules: []*detect.Rule{failing, sound}})
	for _, key := range set.Keys("s") {
		ledger.Expect(key)
		ledger.Confirm(key, time.Now())
	}
	ledger.Start("s", time.Now())
	if found := verdicts(set, did(coverage.Exec, "/bin/sh", "sh", "-c")); len(found) != 2 || len(ledger.Gaps()) > 0 {
		t.Fatalf("got %v and the gaps %v", found, ledger.Gaps())
	}

	var seeing sync.WaitGroup
	for range 4 {
		seeing.Go(func() {
			if found := verdicts(set, did(coverage.Exec, "/bin/sh", "sh")); len(found) != 1 {
				t.Errorf("got %v, want the other rule's finding alone", found)
			}
		})
	}
	seeing.Wait()
	states := map[coverage.Behavior]coverage.State{}
	for _, status := range ledger.Status() {
		states[status.Key.Behavior] = status.State
	}
	gaps := ledger.Gaps()
	if !maps.Equal(states, map[coverage.Behavior]coverage.State{coverage.Exec: coverage.Covered, coverage.Rule: coverage.Degraded}) ||
		len(gaps) != 1 || gaps[0].Cause.Reason != coverage.RuleError || !strings.HasPrefix(gaps[0].Cause.Message, "rule r: spec.condition: failed") {
		t.Errorf("got %v and the gaps %v", states, gaps)
	}
	if failing.Failure() == nil || sound.Failure() != nil {
		t.Errorf("the rules' failures are %v and %v", failing.Failure(), sound.Failure())
	}
}

func TestAFailureTellsNoSecret(t *testing.T) {
	for _, condition := range []string{"{'a': true}[event.exec.argv[1]]", "{'--token=REDACTED': true}[event.exec.argv[1]]", "baseline.reached(event.exec.invoked)"} {
		r := rule(t, coverage.Exec, v1alpha1.BaselineOptional, condition)
		set := detect.Watches(detect.Subject{Ledger: coverage.New(coverage.Options{}), Rules: []*detect.Rule{r}})
		found := verdicts(set, did(coverage.Exec, "/app", "db://me:hunter2@host", "--token=hunter2"))
		if err := r.Failure(); len(found) > 0 || err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v and the failure %v", condition, found, err)
		}
	}
}

func TestMessage(t *testing.T) {
	r := rule(t, coverage.Exec, "", "'--password=hunter2' in event.exec.argv", "message: event.exec.argv[2] + event.exec.argv[1]",
		"severity: High", "mitre: [T1059]", "cooldown: 1m")
	set := detect.Watches(detect.Subject{Rules: []*detect.Rule{r}})
	for more, message := range map[string]string{
		"\xff":                    "\xff--password=REDACTED",
		strings.Repeat("é", 1000): strings.Repeat("é", 512),
	} {
		want := []finding.Verdict{{Policy: "r", Generation: 2, Action: finding.Reported, Detection: &finding.Detection{
			Severity: v1alpha1.SeverityHigh, MITRE: []string{"T1059"}, Message: message, Cooldown: time.Minute,
		}}}
		if diff := cmp.Diff(want, verdicts(set, did(coverage.Exec, "/app", "app", "--password=hunter2", more))); diff != "" || r.Failure() != nil {
			t.Errorf("%v\n%s", r.Failure(), diff)
		}
	}
	found := verdicts(set, did(coverage.Exec, "/app", "app", "--password=hunter2"))
	if len(found) != 1 || found[0].Detection.Message != "" || r.Failure() == nil {
		t.Errorf("a message that fails gives %v, and the failure %v", found, r.Failure())
	}
}

func BenchmarkSee(b *testing.B) {
	r := rule(b, coverage.Open, v1alpha1.BaselineRequired, "!baseline.opened(event.open.path)", `message: "event.open.path + ' was opened'"`)
	watcher := detect.Watches(detect.Subject{Rules: []*detect.Rule{r}, Index: learned(b, v1alpha1.Learned{})}).Watches[0].Watcher
	for name, path := range map[string]string{"known": "/etc/hosts", "reported": "/etc/shadow"} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for v := did(coverage.Open, path); b.Loop(); {
				if _, found := watcher.See(v); found != (name == "reported") {
					b.Fatal("the verdict is wrong")
				}
			}
		})
	}
}
