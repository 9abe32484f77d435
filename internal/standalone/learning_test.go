package standalone

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/finding"
)

func minute(n int) time.Time { return time.Date(2026, time.January, 1, 0, n, 0, 0, time.UTC) }

func startLearning(state, generation string) *learning {
	l := &learning{
		path: filepath.Join(state, baselineFile), period: time.Hour,
		subject: v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectHost, HostGeneration: generation, Node: "one"},
	}
	l.load()
	return l
}

// learnCall has the host make a syscall, and stores the baseline.
func (l *learning) learnCall(name string, end time.Time, gaps ...coverage.Gap) {
	l.learner.See(finding.Violation{Behavior: coverage.Syscall, Target: name, Process: &finding.Process{}})
	l.note(gaps, end)
	l.save()
}

func completed(t *testing.T) (state string) {
	state = t.TempDir()
	l := startLearning(state, "first")
	l.begin(minute(0), minute(-30))
	before := coverage.Gap{Cause: coverage.Cause{Reason: coverage.AttachedLate}, Start: minute(-1), End: minute(0).Add(-time.Millisecond)}
	l.learnCall("getcwd", minute(60), before)
	return state
}

func TestACompletedBaselineIsNeverWrittenAgain(t *testing.T) {
	state := completed(t)
	signature := signFile(filepath.Join(state, baselineFile))
	l := startLearning(state, "first")
	l.note([]coverage.Gap{{Cause: coverage.Cause{Reason: coverage.EventsDropped}, Start: minute(70)}}, time.Time{})
	l.save()
	if l.learner != nil || l.index == nil || !l.index.UsedSyscall("getcwd") || l.current.Status.Completeness != v1alpha1.Full {
		t.Fatalf("got %+v", l)
	}
	if l.current.Labels[v1alpha1.HostGenerationLabel] != "first" || signFile(l.path) != signature {
		t.Errorf("the file has changed, or lacks its label: %+v", l.current)
	}
}

func TestLearningResumesAndIsPartial(t *testing.T) {
	state := t.TempDir()
	l := startLearning(state, "first")
	l.begin(minute(0), time.Time{})
	open := coverage.Gap{Key: coverage.Key{Behavior: coverage.DNS}, Cause: coverage.Cause{Reason: coverage.CanaryMissed}, Start: minute(10)}
	if l.learnCall("getcwd", time.Time{}); l.spoiled(nil) || !l.spoiled([]coverage.Gap{open}) {
		t.Error("a gap does not call for a save, or no gap does")
	}
	l.learnCall("getcwd", time.Time{}, open)

	l = startLearning(state, "first")
	if !l.waiting() || l.due(minute(500)) {
		t.Fatal("the window goes on before the host is watched")
	}
	l.begin(minute(500), minute(20))
	if l.due(minute(539)) || !l.due(minute(540)) {
		t.Errorf("learning ends at %v, want after the 40 minutes that were left", l.until)
	}
	l.learnCall("uname", minute(540))

	b, err := baseline.Read(l.path)
	must(t, err)
	s := b.Status
	if s.Phase != v1alpha1.PhaseCompleted || s.Completeness != v1alpha1.Partial || strings.Join(s.Content.Syscalls, " ") != "getcwd uname" ||
		!s.Start.Time.Equal(minute(0)) || len(s.Gaps) != 2 {
		t.Fatalf("got %+v", s)
	}
	if g := s.Gaps[0]; g.Reason != coverage.CanaryMissed || g.End == nil || !g.End.Time.Equal(minute(20)) {
		t.Errorf("the gap that was open is now %+v", g)
	}
	if g := s.Gaps[1]; g.Reason != coverage.AgentDown || !g.Start.Time.Equal(minute(20).Add(-saveInterval)) || !g.End.Time.Equal(minute(500)) {
		t.Errorf("the restart is %+v", g)
	}
}

func TestAnotherGenerationsBaselineIsNotUsed(t *testing.T) {
	l := startLearning(completed(t), "second")
	if l.index != nil || !l.waiting() || len(l.learner.Content().Syscalls) > 0 || !strings.Contains(l.warning, "not of this host's generation") {
		t.Errorf("got %+v", l)
	}
	aside, _ := filepath.Glob(l.path + ".2*")
	if b, err := baseline.Read(strings.Join(aside, " ")); err != nil || b.Spec.HostGeneration != "first" {
		t.Errorf("what was set aside is %+v, %v", b, err)
	}
}

func TestTheFileIsFollowed(t *testing.T) {
	l := startLearning(completed(t), "first")
	good, err := os.ReadFile(l.path)
	must(t, err)
	follow := func(err error) {
		must(t, err)
		l.poll()
		l.poll()
	}

	if follow(os.Remove(l.path)); l.index != nil || !l.waiting() || l.warning != "" {
		t.Errorf("without its file: %+v", l)
	}
	l.begin(minute(0), time.Time{})
	must(t, os.WriteFile(l.path, good, 0o600))
	l.learnCall("uname", time.Time{})
	if follow(nil); l.index == nil || l.index.UsedSyscall("uname") {
		t.Errorf("with a file that was put back just before a save: %+v", l)
	}
	if follow(os.WriteFile(l.path, good[:len(good)/2], 0o600)); l.index != nil || !strings.Contains(l.warning, "is now "+l.path+".2") {
		t.Errorf("with half a file: %+v", l)
	}
}

func TestAFailedSaveIsToldAndTriedAgain(t *testing.T) {
	state := filepath.Join(t.TempDir(), "state")
	must(t, os.Symlink("nowhere", state))
	l := startLearning(state, "first")
	l.begin(minute(0), time.Time{})
	if l.learnCall("getcwd", minute(60)); l.index == nil || !strings.Contains(l.failure, "not stored") {
		t.Fatalf("got %+v", l)
	}
	must(t, os.Remove(state))
	if l.save(); l.failure != "" || startLearning(state, "first").index == nil {
		t.Errorf("got %+v", l)
	}
}
