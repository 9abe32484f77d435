package controller

import (
	"slices"
	"strings"
	"unique"

	lru "github.com/hashicorp/golang-lru/v2"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge"
)

// sharedLabels is how many sets are remembered. A list gives the pods of one owner together, so it need not hold them all.
const sharedLabels = 1024

// trimmer makes objects small before they are cached. It is safe for concurrent use.
type trimmer struct {
	labels *lru.Cache[string, labels.Set]
}

func newTrimmer() trimmer {
	sets, _ := lru.New[string, labels.Set](sharedLabels) // it fails only for a size below 1
	return trimmer{sets}
}

// intern makes a string share its bytes with those equal to it that were seen lately.
func intern[S ~string](s *S) { *s = S(unique.Make(string(*s)).Value()) }

// compactPod changes no value. The pods of one owner come to share their labels.
func (t trimmer) compactPod(pod *judge.Pod) *judge.Pod {
	intern(&pod.Namespace)
	intern(&pod.Node)
	for i := range pod.Containers {
		c := &pod.Containers[i]
		intern(&c.Name)
		c.ID = strings.Clone(c.ID) // it is a small part of the runtime's
	}
	key := pod.Labels.String() // no valid label has a comma or an equals sign
	shared, known := t.labels.Get(key)
	if !known {
		shared = make(labels.Set, len(pod.Labels))
		for name, value := range pod.Labels {
			intern(&name)
			intern(&value)
			shared[name] = value
		}
		t.labels.Add(key, shared)
	}
	pod.Labels = shared
	return pod
}

// compactReport changes no value. Most of a report is the same few names, over and over.
func compactReport(report *v1alpha1.NodeReport) {
	report.Policies, report.Rules, report.Pods = slices.Clone(report.Policies), slices.Clone(report.Rules), slices.Clone(report.Pods)
	for _, entries := range [][]v1alpha1.PolicyReport{report.Policies, report.Rules} {
		for i := range entries {
			intern(&entries[i].Name)
			intern(&entries[i].UID)
		}
	}
	for _, gap := range report.Gaps {
		for i := range gap.Containers {
			ref := &gap.Containers[i]
			intern(&ref.Namespace)
			intern(&ref.Pod)
			intern(&ref.Container)
		}
	}
	var names lists[string]
	var behaviors lists[coverage.Behavior]
	for i := range report.Pods {
		pod := &report.Pods[i]
		intern(&pod.Namespace)
		pod.Policies, pod.Rules = names.share(pod.Policies), names.share(pod.Rules)
		for j := range pod.Containers {
			c := &pod.Containers[j]
			intern(&c.Name)
			intern(&c.Baseline)
			c.Observed, c.Enforced = behaviors.share(c.Observed), behaviors.share(c.Enforced)
		}
	}
}

// lists holds the first few distinct ones of a report.
type lists[S ~string] [][]S

func (l *lists[S]) share(list []S) []S {
	const remembered = 32
	if len(list) == 0 {
		return list
	}
	if i := slices.IndexFunc(*l, func(known []S) bool { return slices.Equal(known, list) }); i >= 0 {
		return (*l)[i]
	}
	list = slices.Clip(slices.Clone(list))
	for i := range list {
		intern(&list[i])
	}
	if len(*l) < remembered {
		*l = append(*l, list)
	}
	return list
}
