package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/apiread"
	"github.com/sightline-runtime/sightline/internal/attest"
	"github.com/sightline-runtime/sightline/internal/baseline"
)

const (
	firstLearnPause = 100 * time.Millisecond
	maxLearnPause   = 10 * time.Second
)

// LearnOptions names a pod or a node.
type LearnOptions struct {
	Pod, Container, Node string
	// Timeout is zero for none.
	Timeout time.Duration
	// Progress is told what is being waited for.
	Progress io.Writer
}

// Learn waits for a baseline to be Completed, and prints it. The verdict is Gap if it is Partial.
func (p Plugin) Learn(ctx context.Context, opts LearnOptions) (Verdict, error) {
	name, err := p.baselineOf(ctx, opts)
	if err != nil {
		return CouldNotTell, err
	}
	b, err := p.awaitBaseline(ctx, name, opts)
	if err != nil {
		return CouldNotTell, err
	}
	marshal := baseline.Marshal
	if p.Format == JSON {
		marshal = baseline.MarshalJSON
	}
	data, err := marshal(b)
	if err == nil {
		_, err = p.Stdout.Write(data)
	}
	if err != nil {
		return CouldNotTell, fmt.Errorf("write result: %w", err)
	}
	if shortfall := baseline.Shortfall(b); shortfall != "" {
		fmt.Fprintf(opts.Progress, "The baseline is Partial: %s\n", shortfall)
		return Gap, nil
	}
	return Covered, nil
}

func (p Plugin) awaitBaseline(ctx context.Context, name string, opts LearnOptions) (*v1alpha1.Baseline, error) {
	var timeout <-chan time.Time
	if opts.Timeout != 0 {
		timeout = time.After(opts.Timeout)
	}
	told := ""
	for pause := firstLearnPause; ; pause = min(2*pause, maxLearnPause) {
		b, err := apiread.Get[v1alpha1.Baseline](ctx, p.Client, apiread.Own("baselines"), name)
		state := "is being learned"
		switch {
		case apierrors.IsNotFound(err):
			state = "has not been made by the controller yet"
		case err != nil && (told == "" || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)):
			return nil, err
		case err != nil: // an hour's wait should outlast a restart of the API server
			state = "cannot be read: " + safe(err.Error())
		case b.Status.Phase == v1alpha1.PhaseCompleted:
			return b, nil
		case b.Status.Until != nil:
			state += " until " + attest.Clock(b.Status.Until.Time)
		}
		if state != told {
			fmt.Fprintf(opts.Progress, "Baseline %s %s.\n", safe(name), state)
			told = state
		}
		select {
		case <-time.After(pause):
		case <-timeout:
			return nil, fmt.Errorf("baseline %s was not Completed within %s", safe(name), opts.Timeout)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// baselineOf asks the agent's report, since only the agent knows a container's image and a host's generation.
func (p Plugin) baselineOf(ctx context.Context, opts LearnOptions) (string, error) {
	if opts.Node != "" {
		node, err := apiread.Get[v1alpha1.NodeCoverage](ctx, p.Client, apiread.Own("nodecoverages"), opts.Node)
		if err != nil {
			return "", err
		}
		if node.Status.Host == nil || node.Status.Host.Baseline == "" {
			return "", fmt.Errorf("the host of node %s is not being learned. %s", safe(opts.Node), howToLearn)
		}
		return node.Status.Host.Baseline, nil
	}

	pod, err := p.getPod(ctx, opts.Pod)
	if err != nil {
		return "", err
	}
	if pod.Spec.NodeName == "" {
		return "", fmt.Errorf("pod %s is on no node yet", pod.Name)
	}
	node, err := apiread.Get[v1alpha1.NodeCoverage](ctx, p.Client, apiread.Own("nodecoverages"), pod.Spec.NodeName)
	if err != nil {
		return "", err
	}
	container := opts.Container
	if container == "" && len(pod.Spec.Containers) == 1 {
		container = pod.Spec.Containers[0].Name
	}
	learned := baselinesOf(node.Status.Pods, pod)
	switch {
	case learned[container] != "":
		return learned[container], nil
	case len(learned) == 0:
		return "", fmt.Errorf("no container of pod %s is being learned. %s", pod.Name, howToLearn)
	default:
		return "", fmt.Errorf("choose with -c among the containers of pod %s that have a baseline: %s", pod.Name, strings.Join(slices.Sorted(maps.Keys(learned)), ", "))
	}
}

// baselinesOf returns the names of a pod's baselines, by container.
func baselinesOf(reports []v1alpha1.PodReport, pod *corev1.Pod) map[string]string {
	names := map[string]string{}
	if i := slices.IndexFunc(reports, func(r v1alpha1.PodReport) bool { return r.UID == pod.UID }); i >= 0 {
		for _, c := range reports[i].Containers {
			if c.Baseline != "" {
				names[c.Name] = c.Baseline
			}
		}
	}
	return names
}

// getPod takes NAME or NAMESPACE/NAME.
func (p Plugin) getPod(ctx context.Context, name string) (*corev1.Pod, error) {
	query := apiread.Query{APIVersion: "v1", Resource: "pods", Namespace: p.Namespace}
	if namespace, rest, found := strings.Cut(name, "/"); found {
		query.Namespace, name = namespace, rest
	}
	if query.Namespace == "" {
		return nil, errors.New("name the pod's namespace, with -n or as NAMESPACE/NAME")
	}
	return apiread.Get[corev1.Pod](ctx, p.Client, query, name)
}
