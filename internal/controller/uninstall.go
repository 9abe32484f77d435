package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/internal/placement"
)

// Uninstall is the last step of removing Sightline from a cluster.
type Uninstall struct {
	Client    client.Client
	Namespace string
	// Cleanup is the DaemonSet whose pod is Ready once its node has no pins left.
	Cleanup string
	// Timeout is how long to wait for those pods, and for the controller's to end.
	Timeout time.Duration
}

// Uncleaned is a node that may still enforce the last policies, until it reboots.
type Uncleaned struct {
	Node string
	// Ready is the node's condition. One that is not Ready is not waited for.
	Ready bool
}

// Run waits for the nodes to be cleaned, and returns those that were not. Whatever comes of that, it
// leaves no status, report or Lease that says that anything is covered. The history stays.
func (u Uninstall) Run(ctx context.Context) ([]Uncleaned, error) {
	var uncleaned []Uncleaned
	waitErr := poll(ctx, u.Timeout, func() (done bool, err error) {
		found, err := u.uncleaned(ctx)
		if err != nil {
			return false, err
		}
		uncleaned = found
		if err := u.controllerGone(ctx); err != nil {
			return false, err
		}
		return !slices.ContainsFunc(found, func(n Uncleaned) bool { return n.Ready }), nil
	})
	const writeTimeout = 20 * time.Second
	writeErr := poll(ctx, writeTimeout, func() (bool, error) {
		err := errors.Join(u.withdrawStatuses(ctx), u.withdrawReports(ctx), u.markCluster(ctx))
		return err == nil, err
	})
	return uncleaned, errors.Join(waitErr, writeErr)
}

func (u Uninstall) uncleaned(ctx context.Context) ([]Uncleaned, error) {
	var set appsv1.DaemonSet
	if err := u.Client.Get(ctx, client.ObjectKey{Namespace: u.Namespace, Name: u.Cleanup}, &set); err != nil {
		return nil, fmt.Errorf("read DaemonSet %s: %w", u.Cleanup, err)
	}
	cleaned := map[string]bool{}
	err := eachPage(ctx, u.Client, func(list *corev1.PodList) {
		for i := range list.Items {
			if pod := &list.Items[i]; metav1.IsControlledBy(pod, &set) && slices.ContainsFunc(pod.Status.Conditions, podReady) {
				cleaned[pod.Spec.NodeName] = true
			}
		}
	}, client.InNamespace(u.Namespace))
	if err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	var uncleaned []Uncleaned
	reach := placement.New(&set)
	err = eachPage(ctx, u.Client, func(list *corev1.NodeList) {
		for i := range list.Items {
			if node := &list.Items[i]; !cleaned[node.Name] && reach.Obstacle(node, false) == "" {
				uncleaned = append(uncleaned, Uncleaned{node.Name, slices.ContainsFunc(node.Status.Conditions, nodeReady)})
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	return uncleaned, nil
}

func podReady(c corev1.PodCondition) bool {
	return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
}

func nodeReady(c corev1.NodeCondition) bool {
	return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
}

// eachPage lists a little at a time, so that a large cluster fits in a small Job.
func eachPage[T any, List interface {
	*T
	client.ObjectList
}](ctx context.Context, c client.Client, use func(List), options ...client.ListOption) error {
	for next, more := "", true; more; more = next != "" {
		list := List(new(T))
		if err := c.List(ctx, list, append(slices.Clip(options), client.Limit(100), client.Continue(next))...); err != nil {
			return err
		}
		use(list)
		next = list.GetContinue()
	}
	return nil
}

// controllerGone fails while a controller could still write over what is written here. A pod on a
// lost node never ends, so one that is past its time to terminate is not waited for.
func (u Uninstall) controllerGone(ctx context.Context) error {
	var pods corev1.PodList
	if err := u.Client.List(ctx, &pods, client.InNamespace(u.Namespace), client.MatchingLabels(ownLabels(controllerComponent))); err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	for _, pod := range pods.Items {
		if overdue := pod.DeletionTimestamp != nil && pod.DeletionTimestamp.Time.Before(time.Now()); pod.Status.Phase == corev1.PodRunning && !overdue {
			return fmt.Errorf("controller pod %s is still running", pod.Name)
		}
	}
	return nil
}

func (u Uninstall) withdrawStatuses(ctx context.Context) error {
	var failures []error
	withdraw := func(object *statusHolder) {
		status := judge.Unjudged(object.Generation, &object.Status, coverage.AgentMissing, "Sightline was uninstalled", time.Now())
		if _, err := writeStatus(ctx, u.Client, object, status); client.IgnoreNotFound(err) != nil {
			failures = append(failures, err)
		}
	}
	policiesErr := eachPage(ctx, u.Client, func(list *v1alpha1.RuntimePolicyList) {
		for i := range list.Items {
			withdraw(policyHolder(&list.Items[i]))
		}
	})
	rulesErr := eachPage(ctx, u.Client, func(list *v1alpha1.DetectionRuleList) {
		for i := range list.Items {
			withdraw(ruleHolder(&list.Items[i]))
		}
	})
	if err := errors.Join(client.IgnoreNotFound(policiesErr), client.IgnoreNotFound(rulesErr)); err != nil {
		failures = append(failures, fmt.Errorf("list policies and rules: %w", err))
	}
	return errors.Join(failures...)
}

func (u Uninstall) withdrawReports(ctx context.Context) error {
	agents := client.MatchingLabels(ownLabels(heartbeat.AgentComponent))
	if err := u.Client.DeleteAllOf(ctx, &coordinationv1.Lease{}, client.InNamespace(u.Namespace), agents); err != nil {
		return fmt.Errorf("delete Leases: %w", err)
	}
	if err := u.Client.DeleteAllOf(ctx, &v1alpha1.NodeCoverage{}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete NodeCoverages: %w", err)
	}
	return nil
}

// markCluster copies the last heartbeat too, since its Lease may go with the namespace.
func (u Uninstall) markCluster(ctx context.Context) error {
	var cluster v1alpha1.ClusterCoverage
	if err := u.Client.Get(ctx, client.ObjectKey{Name: v1alpha1.ClusterCoverageName}, &cluster); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("read ClusterCoverage: %w", err))
	}
	beat, err := readBeat(ctx, u.Client, u.Namespace)
	if err != nil {
		return err
	}
	if beat.After(cluster.Status.KnownUp.Time) {
		cluster.Status.KnownUp = metav1.NewMicroTime(beat)
	}
	cluster.Status.Uninstalled = new(metav1.Now())
	if err := u.Client.Update(ctx, &cluster); err != nil {
		return fmt.Errorf("write ClusterCoverage: %w", err)
	}
	return nil
}
