//go:build kernel

package tracker

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/workload"
)

func TestAFetchedListIsFollowedAndOutlivesARestart(t *testing.T) {
	var list atomic.Pointer[string]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if body := list.Load(); body != nil {
			_, _ = io.WriteString(w, *body)
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer server.Close()
	n := newNode(t)
	n.startAgent()
	n.apply("feed", v1alpha1.ModeEnforce, v1alpha1.Behavior{Network: &v1alpha1.Rules{Deny: &v1alpha1.Rule{Expression: "http.get('" + server.URL + "').body"}}})
	n.policies["feed"].Spec.EvaluationInterval = &metav1.Duration{Duration: time.Second}
	pod := n.launch("pod", true)
	n.sync()
	unusable := func(part string) {
		t.Helper()
		n.await(part, func(r *v1alpha1.NodeReport) bool {
			return strings.Contains(strings.Join(r.Policies[0].Unusable, ""), part) && r.Reason == coverage.RuleError && r.PodSummary == "0/1"
		})
	}
	unusable("status 502; it denies nothing")

	for i, body := range []string{`["127.0.0.1:1"]`, `["127.0.0.1:2"]`} {
		list.Store(&body)
		n.await(body, func(r *v1alpha1.NodeReport) bool {
			return len(r.Policies[0].Unusable) == 0 && r.State == coverage.Covered && pod.refused(i+1)
		})
		pod.wantRefused(i + 1)
		if late := gapsOf(&n.Snapshot().Report, "pod", coverage.AttachedLate); i > 0 && len(late) > 0 {
			t.Errorf("a refresh has left the gaps %+v", late)
		}
		n.record()
	}

	list.Store(nil)
	n.stop()
	n.startAgent()
	pod.wantRefused(2)
	n.sync()
	unusable("keeps its list of")
	pod.wantRefused(2)
}

func TestAnExceptionIsForItsPodsUntilItLapses(t *testing.T) {
	n := newNode(t)
	n.startAgent()
	excused, other := n.launch("excused", true), n.launch("other", true)
	excused.pod.Labels["job"] = "migrate"
	n.deny("a", "127.0.0.0/8")
	n.sync()
	expires := time.Now().Add(5 * time.Second)
	n.deny("a", "127.0.0.0/8")
	n.policies["a"].Spec.Exceptions = []v1alpha1.Exception{{
		Name: "e", PodSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"job": "migrate"}},
		Behavior: "network", Values: []string{"127.0.0.1:2"}, Reason: "r", Expires: expires.Format(time.RFC3339Nano),
	}}
	n.sync()
	excused.wantRefused(1, 3)
	other.wantRefused(1, 2, 3)

	n.stop()
	excused.wantRefused(1, 3)
	time.Sleep(time.Until(expires) + 100*time.Millisecond)
	excused.wantRefused(1, 2, 3)
}

func TestAPolicyThatOnlyAllowsAddsToAnother(t *testing.T) {
	n := newNode(t)
	n.startAgent()
	pod := n.launch("pod", true)
	n.apply("opening", v1alpha1.ModeEnforce, v1alpha1.Behavior{Network: &v1alpha1.Rules{Allow: &v1alpha1.Rule{Values: []string{"127.0.0.1:2"}}}})
	n.sync()
	pod.wantRefused()
	n.deny("closed", "*")
	n.sync()
	pod.wantRefused(1, 3)
}

func TestASubjectIsKnownByItsPodAfterARestart(t *testing.T) {
	n := newNode(t)
	n.startAgent()
	n.deny("a", "127.0.0.1:1")
	pod := n.launch("pod", true).pod
	pod.Details = workload.Details{OwnerKind: "Deployment", OwnerName: "web", ServiceAccount: "account", Images: map[string]string{"app": "app:1"}}
	n.pods["pod"] = pod
	n.sync()
	n.stop()
	n.startAgent()

	var subject string
	for _, status := range n.ledger.Status() {
		if status.Key.Behavior == coverage.Network {
			subject = status.Key.Subject
		}
	}
	if w, p := n.Workload(subject), n.Pod(subject); w.Image != "app:1" || w.OwnerName != "web" || p == nil || p.ServiceAccount != "account" || p.Partial {
		t.Errorf("%s is %+v, %+v", subject, w, p)
	}
}
