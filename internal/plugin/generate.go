package plugin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/apiread"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/review"
)

// Generate prints an enforce policy for the pods that use some baselines.
func (p Plugin) Generate(ctx context.Context, opts review.GenerateOptions, names []string) (Verdict, error) {
	if p.Format != Text && p.Format != YAML {
		return CouldNotTell, errors.New("generate prints YAML only, since its notes are comments")
	}
	var baselines []*v1alpha1.Baseline
	for _, name := range names {
		b, err := p.getBaseline(ctx, name)
		if err != nil {
			return CouldNotTell, err
		}
		baselines = append(baselines, b)
	}
	if baselines[0].Spec.Kind == v1alpha1.SubjectContainer {
		var err error
		if baselines, err = p.fitToPods(ctx, &opts, baselines); err != nil {
			return CouldNotTell, err
		}
	}
	return Covered, review.Generate(p.Stdout, opts, baselines...)
}

// fitToPods chooses a selector if there is none, and adds the baselines of the other containers in the
// pods that use some, since a policy holds for a whole pod.
func (p Plugin) fitToPods(ctx context.Context, opts *review.GenerateOptions, baselines []*v1alpha1.Baseline) ([]*v1alpha1.Baseline, error) {
	namespace := baselines[0].Spec.Namespace
	pods, err := apiread.List[corev1.Pod](ctx, p.Client, apiread.Query{APIVersion: "v1", Resource: "pods", Namespace: namespace})
	if err != nil {
		return nil, err
	}
	var reports []v1alpha1.PodReport
	if _, err := apiread.Each(ctx, p.Client, apiread.Own("nodecoverages"), func(node *v1alpha1.NodeCoverage) bool {
		reports = append(reports, slices.DeleteFunc(node.Status.Pods, func(r v1alpha1.PodReport) bool { return r.Namespace != namespace })...)
		return true
	}); err != nil {
		return nil, err
	}

	given := func(name string) bool {
		return slices.ContainsFunc(baselines, func(b *v1alpha1.Baseline) bool { return baseline.Name(b.Spec) == name })
	}
	var users, others []corev1.Pod
	var siblings []string
	for _, pod := range pods {
		learned := baselinesOf(reports, &pod)
		if !slices.ContainsFunc(slices.Collect(maps.Values(learned)), given) {
			if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
				others = append(others, pod)
			}
			continue
		}
		users = append(users, pod)
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			if learned[c.Name] != "" {
				siblings = append(siblings, learned[c.Name])
			} else if !opts.AllowPartial {
				return nil, fmt.Errorf("container %s of pod %s has no baseline, so the policy may keep it from running; learn it, or give --allow-partial", c.Name, pod.Name)
			}
		}
	}
	slices.Sort(siblings)
	for _, name := range siblings {
		if !given(name) {
			b, err := apiread.Get[v1alpha1.Baseline](ctx, p.Client, apiread.Own("baselines"), name)
			if err != nil {
				return nil, err
			}
			baselines = append(baselines, b)
		}
	}

	if shared := sharedLabels(users); opts.Selector == "" && len(shared) > 0 {
		if i := slices.IndexFunc(others, func(pod corev1.Pod) bool { return shared.AsSelector().Matches(labels.Set(pod.Labels)) }); i >= 0 {
			return nil, fmt.Errorf("the labels of these pods, %s, are also those of pod %s, which does not use the same baselines; name its baseline too, or give --selector",
				shared, others[i].Name)
		}
		opts.Selector = shared.String()
	}
	return baselines, nil
}

// sharedLabels leaves out those that the next rollout or run would change.
func sharedLabels(pods []corev1.Pod) labels.Set {
	if len(pods) == 0 {
		return nil
	}
	passing := []string{
		appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey, appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel,
		batchv1.ControllerUidLabel, batchv1.JobNameLabel, batchv1.JobCompletionIndexAnnotation, "controller-uid", "job-name", "pod-template-generation",
		corev1.LabelTopologyZone, corev1.LabelTopologyRegion, "app.kubernetes.io/version", "helm.sh/chart",
	}
	shared := maps.Clone(pods[0].Labels)
	maps.DeleteFunc(shared, func(key, value string) bool {
		return slices.Contains(passing, key) || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !labels.Set(pod.Labels).Has(key) || pod.Labels[key] != value })
	})
	return shared
}
