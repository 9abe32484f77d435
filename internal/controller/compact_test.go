package controller

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
)

func TestACompactReportSaysTheSame(t *testing.T) {
	now := time.Now()
	var policies []v1alpha1.RuntimePolicy
	var pods []corev1.Pod
	// There are more distinct lists of policies than are remembered, and each comes twice.
	for i := range 80 {
		app := fmt.Sprint("app-", i%40)
		pods = append(pods, *judgetest.Pod("shop", fmt.Sprint("pod-", i), app, "node", now))
		if i < 40 {
			behavior := []string{"open", "exec"}[i%2]
			policies = append(policies, *judgetest.Policy(app, "{podSelector: {matchLabels: {app: "+app+"}}, behaviors: [{"+behavior+": {deny: {values: [/a]}}}]}", now))
		}
	}
	want := judgetest.Report("node", policies, pods, now).Status
	got := want.DeepCopy()
	if compactReport(got); !reflect.DeepEqual(*got, want) {
		t.Errorf("got  %+v\nwant %+v", *got, want)
	}
	if first, again := got.Pods[0], got.Pods[1]; &first.Policies[0] != &again.Policies[0] || &first.Containers[0].Observed[0] != &again.Containers[0].Observed[0] {
		t.Error("two pods with the same policies share no list")
	}
}

func TestPodsShareOnlyEqualLabels(t *testing.T) {
	trimmer := newTrimmer()
	var sets []labels.Set
	for _, app := range []string{"web", "db", "web"} {
		pod := judgetest.Pod("shop", "pod", app, "node", time.Now())
		want := judge.NewPod(pod.DeepCopy())
		got := trimmer.compactPod(judge.NewPod(pod))
		if sets = append(sets, got.Labels); !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
	if reflect.ValueOf(sets[0]).Pointer() != reflect.ValueOf(sets[2]).Pointer() {
		t.Error("two pods with the same labels have a copy each")
	}
}
