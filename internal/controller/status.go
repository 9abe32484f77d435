package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// The API server tells every agent of each write, so those that change no condition are spaced out.
const (
	// countsEvery is the least time between those that change only counts of pods, and messages.
	countsEvery = 2 * time.Second
	// perWatchEvent holds them all to 4,000 events a second: 50 policies on 1,000 nodes each wait 12.5 s at most.
	perWatchEvent = time.Second / 4000
)

// writeStatuses reports whether every policy now says what it should, but for details that will follow.
func (l *leader) writeStatuses(ctx context.Context, policies []knownPolicy, now time.Time) (current bool, err error) {
	if !l.outdated {
		return true, nil
	}
	perWrite := time.Duration(len(l.fleet.Nodes)) * perWatchEvent
	longest := max(countsEvery, time.Duration(len(policies))*perWrite)
	maps.DeleteFunc(l.written, func(_ types.UID, t time.Time) bool { return now.Sub(t) >= longest })
	spacing := time.Duration(len(l.written)) * perWrite
	current, l.outdated = true, false
	const patience = 3
	var failures []error
	for i, known := range policies {
		object := known.object
		status := l.scope.Status(i, l.fleet, object.Status.Conditions, now)
		age := now.Sub(l.written[object.UID])
		switch {
		case equality.Semantic.DeepEqual(&status, &object.Status):
		case l.undecided && !urgent(&object.Status, &status), len(failures) >= patience:
			current = false
		case mayWait(&object.Status, &status, age, spacing):
			l.outdated = true
		default:
			began := time.Now()
			stored, err := writeStatus(ctx, l.client, object, status)
			l.telemetry.Reported(object.kind+"/"+object.Name, began, err)
			if err == nil {
				l.written[object.UID] = now
				l.inventory.statusWritten(object, stored)
				continue
			}
			// The watch is about to bring the edit or the deletion that got there first.
			if current = false; !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
				failures = append(failures, err)
			}
		}
	}
	l.outdated = l.outdated || !current
	return current, errors.Join(failures...)
}

// urgent reports whether a status must be written although some nodes are undecided, and so are
// counted as Unknown. Any other waits, or each new leader would make every policy flap.
func urgent(old, next *v1alpha1.RuntimePolicyStatus) bool {
	return old.ObservedGeneration != next.ObservedGeneration || slices.ContainsFunc(next.Conditions, func(c metav1.Condition) bool {
		return c.Status == metav1.ConditionFalse && !meta.IsStatusConditionFalse(old.Conditions, c.Type)
	})
}

// mayWait reports whether a status is too young to be replaced by one that differs only in detail.
func mayWait(old, next *v1alpha1.RuntimePolicyStatus, age, spacing time.Duration) bool {
	condition := func(a, b metav1.Condition) bool {
		return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason
	}
	if old.ObservedGeneration != next.ObservedGeneration || !slices.EqualFunc(old.Conditions, next.Conditions, condition) {
		return false
	}
	unhealthy := func(a, b v1alpha1.Unhealthy) bool { return a.Name == b.Name && a.Reason == b.Reason }
	sameTroubles := old.Nodes == next.Nodes &&
		slices.EqualFunc(old.UnhealthyNodes, next.UnhealthyNodes, unhealthy) && slices.EqualFunc(old.UnhealthyPods, next.UnhealthyPods, unhealthy)
	return age < spacing || sameTroubles && age < countsEvery
}

// writeStatus fails with a conflict if the policy has changed since it was read. It sends no spec,
// which can be large and which the API server would ignore.
func writeStatus(ctx context.Context, c client.Client, object *statusHolder, status v1alpha1.RuntimePolicyStatus) (stored *statusHolder, err error) {
	identity := metav1.ObjectMeta{Name: object.Name, UID: object.UID, ResourceVersion: object.ResourceVersion}
	if object.kind == v1alpha1.DetectionRuleKind {
		update := &v1alpha1.DetectionRule{ObjectMeta: identity, Status: *status.DeepCopy()}
		err = c.Status().Update(ctx, update)
		stored = ruleHolder(update)
	} else {
		update := &v1alpha1.RuntimePolicy{ObjectMeta: identity, Status: *status.DeepCopy()}
		err = c.Status().Update(ctx, update)
		stored = policyHolder(update)
	}
	if err != nil {
		return nil, fmt.Errorf("write status of %s %s: %w", object.kind, object.Name, err)
	}
	return stored, nil
}
