//go:build apiserver

package controller_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/controller"
	"github.com/sightline-runtime/sightline/internal/merger"
)

// The merger is tested here, where there is an API server with the controller's permissions.

const learningPeriod = time.Hour

func web() v1alpha1.BaselineSubject {
	return v1alpha1.BaselineSubject{
		Kind: v1alpha1.SubjectContainer, Namespace: "shop", OwnerKind: "Deployment", OwnerName: "web", Container: "main", ImageDigest: "sha256:01",
	}
}

func final(share *v1alpha1.BaselineShare) { share.Status.Final = true }
func idle(share *v1alpha1.BaselineShare)  { share.Status.Idle = true }

// share writes what a node has learned, changed by edit if that is given.
func (c *cluster) share(node string, subject v1alpha1.BaselineSubject, edit func(*v1alpha1.BaselineShare), syscalls ...string) *v1alpha1.BaselineShare {
	c.t.Helper()
	name := baseline.Name(subject)
	share := &v1alpha1.BaselineShare{ObjectMeta: metav1.ObjectMeta{Name: baseline.ShareName(name, node)}}
	share.Status.Start, share.Status.Until = metav1.NewTime(c.now()), &metav1.Time{Time: c.now().Add(learningPeriod)}
	c.must(client.IgnoreNotFound(c.Get(c.t.Context(), client.ObjectKeyFromObject(share), share)))
	share.Spec, share.Status.Content.Syscalls = v1alpha1.BaselineShareSpec{Node: node, Baseline: name, Subject: subject}, syscalls
	if edit != nil {
		edit(share)
	}
	if share.UID == "" {
		c.create(share)
	} else {
		c.must(c.Update(c.t.Context(), share))
	}
	return share
}

func (c *cluster) baseline(name string) *v1alpha1.Baseline {
	var object v1alpha1.Baseline
	c.must(client.IgnoreNotFound(c.Get(c.t.Context(), client.ObjectKey{Name: name}, &object)))
	return &object
}

// learned gives a baseline as "PHASE COMPLETENESS SYSCALLS" and then each gap, or "none".
func (c *cluster) learned(name string) string {
	object := c.baseline(name)
	if object.UID == "" {
		return "none"
	}
	words := []string{string(object.Status.Phase), string(object.Status.Completeness), fmt.Sprint(object.Status.Content.Syscalls)}
	for _, gap := range object.Status.Gaps {
		words = append(words, gap.Node+"="+string(gap.Reason))
	}
	return strings.Join(words, " ")
}

// merging drives a merger pass by pass, on the cluster's clock.
type merging struct {
	*cluster
	merger *merger.Merger
	users  map[string][]string
}

func newMerging(t *testing.T) *merging {
	m := &merging{cluster: newCluster(t), users: map[string][]string{}}
	m.takeOver()
	return m
}

func (m *merging) takeOver() {
	limited, err := controller.NewClient(m.as(account))
	m.must(err)
	m.merger = merger.New(merger.Options{
		Limits: merger.Limits{Retention: 24 * time.Hour, Max: 2}, Client: limited, Logger: slog.New(slog.DiscardHandler),
	})
}

// survey has the nodes a, b and c.
func (m *merging) survey() merger.Survey {
	var baselines v1alpha1.BaselineList
	var shares v1alpha1.BaselineShareList
	m.must(m.List(m.t.Context(), &baselines))
	m.must(m.List(m.t.Context(), &shares))
	node := merger.Node{Silence: coverage.ReportStale}
	survey := merger.Survey{Baselines: map[string]*v1alpha1.Baseline{}, Users: m.users, Nodes: map[string]merger.Node{"a": node, "b": node, "c": node}}
	for i := range baselines.Items {
		survey.Baselines[baselines.Items[i].Name] = &baselines.Items[i]
	}
	for i := range shares.Items {
		survey.Shares = append(survey.Shares, &shares.Items[i])
	}
	return survey
}

// after moves the clock on, and then lets the merger come to rest.
func (m *merging) after(d time.Duration, name, want string) {
	m.t.Helper()
	m.ahead.Add(int64(d))
	for range 4 {
		m.ahead.Add(int64(3 * time.Second))
		m.must(m.merger.Pass(m.t.Context(), m.survey(), m.now()))
	}
	if got := m.learned(name); got != want {
		m.t.Fatalf("got  %s\nwant %s", got, want)
	}
}

func TestReplicasMergeWithNoLostUpdate(t *testing.T) {
	m, name := newMerging(t), baseline.Name(web())
	m.users[name] = []string{"a", "b"}
	m.share("a", web(), nil, "read")
	m.after(0, name, "Learning Full [read]")
	m.share("b", web(), nil, "write")
	m.share("c", web(), idle, "close")
	stale := m.survey()
	m.share("a", web(), nil, "mmap", "read")
	m.ahead.Add(int64(time.Minute))
	m.must(m.merger.Pass(t.Context(), stale, m.now()))
	m.takeOver()
	m.after(0, name, "Learning Full [close mmap read write]")

	// The window is over, but one node has yet to say that it has sent all.
	m.share("a", web(), final, "mmap", "read")
	m.after(time.Minute, name, "Learning Full [close mmap read write]")
	m.share("b", web(), final, "ptrace", "write")
	m.after(0, name, "Completed Full [close mmap ptrace read write]")
	done := m.baseline(name)
	if _, err := baseline.NewIndex(done); err != nil || done.Status.End == nil || done.Labels[v1alpha1.NamespaceLabel] != "shop" {
		t.Errorf("%v: %+v", err, done)
	}

	m.share("late", web(), nil, "unshare")
	m.takeOver()
	m.after(48*time.Hour, name, "Completed Full [close mmap ptrace read write]")
	if left := m.survey().Shares; len(left) > 0 || m.baseline(name).ResourceVersion != done.ResourceVersion {
		t.Errorf("%d shares are left, or the baseline was written again", len(left))
	}
}

func TestWhatANodeNeverSendsIsAGap(t *testing.T) {
	m, name := newMerging(t), baseline.Name(web())
	m.users[name] = []string{"a", "b", "c"}
	m.share("a", web(), nil, "read")
	m.share("b", web(), nil, "write")
	m.share("gone", web(), nil, "close")
	m.after(0, name, "Learning Full [close read write]")
	m.share("a", web(), final, "read")
	m.after(learningPeriod, name, "Learning Full [close read write]")
	m.users[name] = append(m.users[name], "since")
	m.after(merger.Grace, name, "Completed Partial [close read write] b=ReportStale c=ReportStale gone=AgentMissing")
}

func TestAWorkloadThatHasEndedIsLearnedForTheWholeWindow(t *testing.T) {
	m, name := newMerging(t), baseline.Name(web())
	m.share("a", web(), func(share *v1alpha1.BaselineShare) {
		// The node's clock is a day behind.
		share.Status.Start.Time, share.Status.Until.Time = share.Status.Start.Add(-24*time.Hour), share.Status.Until.Add(-24*time.Hour)
		share.Status.Idle, share.Status.Content.Overflowed = true, []coverage.Behavior{coverage.Open}
	}, "read")
	m.after(learningPeriod/2, name, "Learning Partial [read]")
	m.after(learningPeriod/2, name, "Completed Partial [read]")
}

func TestADeletedBaselineIsLearnedAgain(t *testing.T) {
	m, name := newMerging(t), baseline.Name(web())
	m.share("a", web(), idle, "read")
	m.after(0, name, "Learning Full [read]")
	old := m.baseline(name)
	m.share("b", web(), func(share *v1alpha1.BaselineShare) { share.Spec.BaselineUID = old.UID }, "write")
	m.remove(old, "", name)
	m.after(0, name, "none")
	m.share("b", web(), nil, "close")
	m.after(0, name, "Learning Full [close]")
}

func TestAShareThatDoesNotFitIsRefused(t *testing.T) {
	m := newMerging(t)
	host := v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectHost, HostGeneration: "01", Node: "a"}
	name := baseline.Name(host)
	m.share("a", host, nil, "read")
	m.after(0, name, "Learning Full [read]")
	for _, edit := range []func(*v1alpha1.BaselineShare){
		func(share *v1alpha1.BaselineShare) { share.Spec.Subject.Node = "b" },
		func(share *v1alpha1.BaselineShare) { share.Spec.Subject = web() },
		func(share *v1alpha1.BaselineShare) { share.Spec.Node = "a" },
	} {
		m.share("b", host, func(share *v1alpha1.BaselineShare) { final(share); edit(share) }, "ptrace")
		m.after(merger.Grace, name, "Learning Full [read]")
	}
	if shares := m.survey().Shares; len(shares) != 1 {
		t.Errorf("%d shares are left", len(shares))
	}
}

func TestBaselinesOutOfUseAreDropped(t *testing.T) {
	m, names := newMerging(t), map[string]string{}
	for _, owner := range []string{"first", "second", "third", "used"} {
		subject := web()
		subject.OwnerName = owner
		object := baseline.New(subject, v1alpha1.PhaseCompleted, v1alpha1.Learned{Start: metav1.Now()})
		m.create(object)
		names[owner], m.users[object.Name] = object.Name, []string{"a"}
	}
	left := func(d time.Duration, want string) {
		t.Helper()
		m.after(d, names["used"], "Completed Full []")
		var owners []string
		for _, owner := range []string{"first", "second", "third"} {
			if m.learned(names[owner]) != "none" {
				owners = append(owners, owner)
			}
		}
		if got := strings.Join(owners, " "); got != want {
			t.Errorf("%q are left, want %q", got, want)
		}
	}
	for _, owner := range []string{"second", "first", "third"} {
		left(time.Minute, "first second third")
		delete(m.users, names[owner])
	}
	left(time.Hour, "third")
	left(22*time.Hour, "third")
	left(time.Hour, "")
}
