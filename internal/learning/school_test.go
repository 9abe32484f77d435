package learning

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/lab/shelf"
)

const period = time.Minute

func web() v1alpha1.BaselineSubject {
	return v1alpha1.BaselineSubject{
		Kind: v1alpha1.SubjectContainer, Namespace: "shop", OwnerKind: "Deployment", OwnerName: "web", Container: "app", ImageDigest: "sha256:aa",
	}
}

func webName() string { return baseline.Name(web()) }

// node plays the tracker, with a pass each second.
type node struct {
	*testing.T
	*School
	name, dir string
	cluster   *shelf.Shelf
	gaps      []coverage.Gap // the ledger's
	frozen    time.Time      // the last round, if no more are finished
	stop      func()
}

func inBubble(t *testing.T, test func(*node)) {
	synctest.Test(t, func(t *testing.T) { test(newNode(t, "one", shelf.New())) })
}

func newNode(t *testing.T, name string, cluster *shelf.Shelf) *node {
	n := &node{T: t, name: name, dir: filepath.Join(t.TempDir(), "baselines"), cluster: cluster}
	n.boot()
	return n
}

func (n *node) boot() {
	n.School = Open(Options{Dir: n.dir, Node: n.name, Period: period, HostPeriod: period, Log: slog.New(slog.DiscardHandler)})
	ctx, cancel := context.WithCancel(n.Context())
	var running sync.WaitGroup
	running.Go(func() { n.School.Run(ctx, n.cluster) })
	n.stop = func() {
		cancel()
		running.Wait()
	}
	n.Cleanup(n.stop)
}

func (n *node) pass(d time.Duration, others ...*node) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second) {
		for _, each := range append(others, n) {
			each.Hear()
			if each.frozen.IsZero() {
				each.Closing(time.Now())
			} else {
				each.Closing(each.frozen)
			}
			each.Account(each.gaps)
		}
	}
	synctest.Wait()
}

// start is for a container that its runtime holds.
func (n *node) start(name string, subject v1alpha1.BaselineSubject) *Member {
	m := n.Join(name, time.Now())
	m.Begin(time.Now(), true)
	m.Describe(subject)
	return m
}

func (n *node) share() v1alpha1.BaselineShareStatus { return n.cluster.Share(webName(), n.name).Status }

func (n *node) want(syscalls string, reasons ...coverage.Reason) {
	n.Helper()
	var got []coverage.Reason
	for _, g := range n.share().Gaps {
		got = append(got, g.Reason)
	}
	if learned := strings.Join(n.share().Content.Syscalls, " "); learned != syscalls || !slices.Equal(got, reasons) {
		n.Fatalf("the share of %s has %q and the gaps %+v; want %q and %v", n.name, learned, n.share().Gaps, syscalls, reasons)
	}
}

func (n *node) complete() {
	n.Helper()
	if n.pass(period + 3*time.Second); !n.share().Final {
		n.Fatalf("the share is not final: %+v", n.share())
	}
	n.cluster.Merge(webName(), v1alpha1.PhaseCompleted)
	n.pass(2 * time.Second)
}

func call(m *Member, syscall string) {
	m.Standing().Learner.See(finding.Violation{Behavior: coverage.Syscall, Target: syscall, Count: 1, Process: &finding.Process{}})
}

func gap(subject string, reason coverage.Reason, start, end time.Time) coverage.Gap {
	key := coverage.Key{Subject: subject, Behavior: coverage.Open, Kind: coverage.Observation}
	return coverage.Gap{Key: key, Cause: coverage.Cause{Reason: reason}, Start: start, End: end}
}

func TestLearnsFromTheStartAndThenWritesNoMore(t *testing.T) {
	inBubble(t, func(n *node) {
		vague := web()
		vague.ImageDigest = ""
		m := n.start("a", vague)
		call(m, "bind")
		if n.pass(3 * time.Second); m.Standing().Cause.Reason != coverage.IdentityPending || n.cluster.Writes() > 0 {
			n.Fatalf("with no digest it has %+v, after %d writes", m.Standing(), n.cluster.Writes())
		}
		m.Describe(web())
		call(m, "read")
		n.pass(period / 2)
		n.want("bind read")
		if s := m.Standing(); s.Cause.Reason != coverage.BaselineLearning || s.Index != nil || n.cluster.Writes() != 1 || !n.share().StartupSeen {
			n.Fatalf("while it learns nothing new it has %+v, after %d writes", s, n.cluster.Writes())
		}

		n.complete()
		writes := n.cluster.Writes()
		n.stop()
		n.cluster.Fail(errors.New("connection refused"))
		n.boot()
		m = n.start("a", web())
		s := m.Standing()
		if s.Index == nil || !s.Index.UsedSyscall("bind") || s.Index.UsedSyscall("ptrace") || s.Learner != nil || s.Cause != (coverage.Cause{}) {
			n.Fatalf("from the disk alone it has %+v", s)
		}
		n.cluster.Fail(nil)
		if n.pass(3 * period); m.Standing() != s || n.cluster.Writes() != writes {
			n.Errorf("once Completed, it changed to %+v, with %d more writes", m.Standing(), n.cluster.Writes()-writes)
		}

		newer := web()
		newer.ImageDigest = "sha256:bb"
		if s := n.start("b", newer).Standing(); s.Index != nil || s.Name == webName() {
			n.Errorf("another image has %+v", s)
		}
	})
}

func TestConstantChangeIsFewWrites(t *testing.T) {
	inBubble(t, func(n *node) {
		m := n.start("a", web())
		for i := range int(period / time.Second) {
			call(m, fmt.Sprint("call", i))
			n.pass(time.Second)
		}
		n.pass(3 * time.Second)
		if got := n.share(); !got.Final || len(got.Content.Syscalls) != 60 || n.cluster.Writes() > writesPerWindow+2 {
			n.Errorf("after %d writes the share is %+v", n.cluster.Writes(), got)
		}
	})
}

func TestRestartResumesAndIsAGap(t *testing.T) {
	for name, learned := range map[string]string{"with its disk": "bind read", "without": "read"} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(n *node) {
				began, m := time.Now(), n.start("a", web())
				n.pass(3 * time.Second)
				n.cluster.Merge(webName(), v1alpha1.PhaseLearning)
				call(m, "bind")
				n.pass(time.Second)
				n.stop()
				if name == "without" {
					_ = os.RemoveAll(n.dir)
				}
				time.Sleep(10 * time.Second)
				n.boot()
				m = n.Join("a", began)
				m.Describe(web())
				call(m, "read")
				n.pass(period - 10*time.Second)
				if n.want(learned, coverage.AgentDown); !n.share().Final || !n.share().End.Time.Equal(began.Add(period)) {
					n.Fatalf("the window that began at %v is now %+v", began, n.share())
				}
				if n.complete(); m.Standing().Index == nil || m.Standing().Cause.Reason != coverage.BaselinePartial {
					n.Errorf("it has %+v", m.Standing())
				}
			})
		})
	}
}

func TestOnlyGapsInTheWindowCount(t *testing.T) {
	inBubble(t, func(n *node) {
		m := n.Join("old", time.Now().Add(-time.Hour))
		m.Describe(web())
		n.gaps = []coverage.Gap{gap("old", coverage.AttachedLate, time.Now().Add(-time.Minute), time.Time{})}
		n.pass(5 * time.Second)
		covered := time.Now()
		n.gaps[0].End = covered.Add(-time.Millisecond)
		n.gaps = append(n.gaps, gap("stranger", coverage.EventsDropped, covered, time.Time{}))
		n.pass(10 * time.Second)
		if n.want(""); !n.share().Start.Time.Equal(covered) || n.share().StartupSeen {
			n.Fatalf("covered from %v, it has the share %+v", covered, n.share())
		}

		// A replica that starts in the window answers for all of its time.
		late := n.Join("late", time.Now().Add(-2*time.Second))
		late.Describe(web())
		call(late, "read")
		n.Retire(gap("late", coverage.AttachedLate, time.Now().Add(-2*time.Second), time.Now().Add(-time.Second)))
		late.Leave()

		// A missed canary is dated back, so the window stays open until a round has ended after it.
		n.frozen = time.Now()
		if n.pass(period); n.share().Final {
			n.Fatal("the share is final with no round after its window")
		}
		n.gaps, n.frozen = append(n.gaps, gap("old", coverage.CanaryMissed, n.frozen, time.Time{})), time.Time{}
		n.pass(3 * time.Second)
		if n.want("read", coverage.AttachedLate, coverage.CanaryMissed); !n.share().Final {
			n.Error("the share is not final")
		}
	})
}

func TestReplicaThatIsNeverCoveredIsAGap(t *testing.T) {
	for _, left := range []time.Duration{patience / 2, period} {
		inBubble(t, func(n *node) {
			n.start("a", web())
			n.pass(period - left)
			n.Join("blind", time.Now().Add(-time.Hour)).Describe(web())
			n.gaps = []coverage.Gap{gap("blind", coverage.AttachFailed, time.Now(), time.Time{})}
			n.pass(left + 3*time.Second)
			n.want("", coverage.AttachFailed)
		})
	}
}

func TestBaselineThatIsSetBackToLearningIsLearnedAgain(t *testing.T) {
	inBubble(t, func(n *node) {
		m := n.start("a", web())
		n.complete()
		n.cluster.Put(baseline.New(web(), v1alpha1.PhaseLearning, v1alpha1.Learned{}))
		n.pass(2 * time.Second)
		call(m, "read")
		n.pass(period + 3*time.Second)
		n.want("read")
	})
}

func TestReplicasShareOneWindow(t *testing.T) {
	inBubble(t, func(one *node) {
		first := one.start("a", web())
		call(first, "bind")
		one.pass(period / 2)
		one.cluster.Merge(webName(), v1alpha1.PhaseLearning)
		if first.End(); one.share().Idle {
			one.Fatal("the share was idle while its container ran")
		}

		two := newNode(one.T, "two", one.cluster)
		second := two.start("b", web())
		call(second, "read")
		if one.pass(3*time.Second, two); !one.share().Idle || two.share().Idle {
			one.Fatalf("the shares are %+v and %+v", one.share(), two.share())
		}
		if one.pass(period/2, two); !one.share().Final || !two.share().Final || second.Standing().Learner != nil {
			one.Fatalf("after the first node's period, the shares are %+v and %+v", one.share(), two.share())
		}
		one.cluster.Merge(webName(), v1alpha1.PhaseCompleted)
		two.pass(2 * time.Second)
		if s := second.Standing(); s.Cause.Reason != "" || !s.Index.UsedSyscall("bind") || !s.Index.UsedSyscall("read") {
			one.Errorf("the second node has %+v", s)
		}
	})
}

func TestDeletedBaselineIsLearnedAgain(t *testing.T) {
	inBubble(t, func(n *node) {
		m := n.start("a", web())
		call(m, "bind")
		n.complete()
		n.cluster.Delete(webName())
		if n.pass(2 * time.Second); m.Standing().Index != nil || m.Standing().Cause.Reason != coverage.BaselineLearning {
			n.Fatalf("it has %+v", m.Standing())
		}
		call(m, "read")
		n.pass(10 * time.Second)
		if n.want("read"); n.share().Final || n.share().StartupSeen || n.cluster.Share(webName(), n.name).Spec.BaselineUID != "" {
			n.Errorf("the share is %+v", n.cluster.Share(webName(), n.name))
		}
	})
}

func TestOutageLosesNothing(t *testing.T) {
	inBubble(t, func(n *node) {
		n.cluster.Fail(errors.New("connection refused"))
		m := n.start("a", web())
		call(m, "bind")
		if n.pass(2 * period); !strings.Contains(m.Standing().Cause.Message, "connection refused") {
			n.Fatalf("it has %+v", m.Standing())
		}
		n.stop()
		n.boot()
		n.cluster.Fail(nil)
		n.pass(2 * maxBackoff)
		if n.want("bind"); !n.share().Final {
			n.Error("the share is not final")
		}
	})
}

func TestContainerThatIsNeverIdentifiedIsAGap(t *testing.T) {
	inBubble(t, func(n *node) {
		n.start("a", web())
		vague, other := web(), web()
		vague.ImageDigest, other.ImageDigest, other.OwnerName = "", "", "api"
		n.start("other", other).Leave()
		brief := n.start("brief", vague)
		call(brief, "bind")
		brief.End()
		n.start("vague", vague)
		if n.pass(period + 5*time.Second); n.share().Final {
			n.Fatal("the window did not wait for the identities")
		}
		brief.Describe(web())
		n.pass(patience)
		n.want("bind", coverage.IdentityPending)
	})
}

func TestBaselineThatIsNotTheSubjectsIsNotUsed(t *testing.T) {
	for want, spoil := range map[string]func(*v1alpha1.Baseline){
		"checksum":   func(b *v1alpha1.Baseline) { b.Status.Content.Syscalls = []string{"ptrace"} },
		"is that of": func(b *v1alpha1.Baseline) { b.Spec.OwnerName = "api" },
	} {
		inBubble(t, func(n *node) {
			b := baseline.New(web(), v1alpha1.PhaseCompleted, v1alpha1.Learned{})
			spoil(b)
			n.cluster.Put(b)
			m := n.start("a", web())
			n.pass(3 * time.Second)
			if s := m.Standing(); s.Index != nil || s.Cause.Reason.State() != coverage.Blind || !strings.Contains(s.Cause.Message, want) {
				n.Errorf("it has %+v, want a cause with %q", s, want)
			}
		})
	}
}

func TestDiskHoldsOnlyWhatIsUsedAndSound(t *testing.T) {
	inBubble(t, func(n *node) {
		m := n.start("a", web())
		n.complete()
		file := folder(n.dir).file(webName())
		if _, err := os.Stat(file); err != nil {
			n.Fatal(err)
		}
		m.Leave()
		n.pass(keepCompleted + 3*time.Second)
		if _, err := os.Stat(file); err == nil || len(n.courses)+len(n.members) > 0 {
			n.Errorf("with no subject left, there are %d courses, and the file gives %v", len(n.courses), err)
		}

		n.stop()
		if err := errors.Join(os.WriteFile(file, []byte(`{"share":{}}`), 0o600), os.WriteFile(file+".new", nil, 0o600)); err != nil {
			n.Fatal(err)
		}
		n.boot()
		if left, _ := os.ReadDir(n.dir); len(left) != 1 || len(n.courses) > 0 || !strings.Contains(fmt.Sprint(n.Trouble()), "is now "+file) {
			n.Errorf("damaged files give %v and %d courses, and leave %v", n.Trouble(), len(n.courses), left)
		}
	})
}

func TestBoundIsAGap(t *testing.T) {
	s := Open(Options{Dir: t.TempDir()})
	var last Standing
	for i := range maxCourses + 1 {
		subject, m := web(), s.Join(fmt.Sprint(i), time.Now())
		subject.OwnerName = fmt.Sprint(i)
		m.Describe(subject)
		last = m.Standing()
	}
	if last.Cause.Reason != coverage.CapacityExceeded || len(s.courses) != maxCourses {
		t.Errorf("with %d courses, the last subject has %+v", len(s.courses), last)
	}
}

func FuzzRecord(f *testing.F) {
	share := (&draft{spec: v1alpha1.BaselineShareSpec{Subject: web()}, start: time.Unix(1e9, 0), until: time.Unix(2e9, 0)}).share()
	for _, r := range []record{{Share: share}, {Baseline: baseline.New(web(), v1alpha1.PhaseCompleted, share.Status.Learned)}} {
		encoded, _ := json.Marshal(r)
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		r, err := decode(webName(), encoded)
		if err != nil {
			return
		}
		s := Open(Options{})
		s.open(r.subject()).restore(r)
		m := s.Join("a", time.Now())
		m.Describe(web())
		s.Closing(time.Now())
		s.Account(nil)
		if got := m.Standing(); got.Name != webName() || got.Index == nil && got.Cause.Reason == "" {
			t.Errorf("the subject has %+v", got)
		}
	})
}
