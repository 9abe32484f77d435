package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

func staticMapper(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mapper(), nil }

// watcher subscribes to the informers of one cache.
type watcher struct {
	informers cache.Informers
	synced    []toolscache.InformerSynced
	err       error
}

// watch makes a cache feed an inventory, and returns once that has all that was first listed.
func watch(ctx context.Context, informers cache.Informers, inv *inventory) error {
	namespace, gap := &metav1.PartialObjectMetadata{}, &metav1.PartialObjectMetadata{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	gap.SetGroupVersionKind(v1alpha1.GroupVersion().WithKind("CoverageGap"))

	w := &watcher{informers: informers}
	subscribe(ctx, w, &corev1.Pod{}, inv.podChanged)
	subscribe(ctx, w, &corev1.Node{}, inv.nodeChanged)
	subscribe(ctx, w, namespace, inv.namespaceChanged)
	subscribe(ctx, w, &appsv1.DaemonSet{}, inv.daemonSetChanged)
	subscribe(ctx, w, &coordinationv1.Lease{}, inv.leaseChanged)
	subscribe(ctx, w, &v1alpha1.RuntimePolicy{}, inv.policyChanged)
	subscribe(ctx, w, &v1alpha1.NodeCoverage{}, inv.reportChanged)
	subscribe(ctx, w, &v1alpha1.DetectionRule{}, inv.ruleChanged)
	subscribe(ctx, w, &v1alpha1.Baseline{}, inv.baselineChanged)
	subscribe(ctx, w, &v1alpha1.BaselineShare{}, inv.shareChanged)
	subscribe(ctx, w, gap, inv.gapChanged)
	if w.err == nil && !toolscache.WaitForCacheSync(ctx.Done(), w.synced...) {
		return ctx.Err()
	}
	return w.err
}

// change is one event. Before is nil for an object that is new, and after for one that was deleted.
type change[T any] struct {
	before, after *T
	// listed is set for an object that was there before the watch began.
	listed bool
}

// last returns the newest state of the object.
func (c change[T]) last() *T {
	if c.after != nil {
		return c.after
	}
	return c.before
}

func subscribe[T any](ctx context.Context, w *watcher, kind client.Object, handle func(change[T])) {
	typed := func(object any) *T {
		if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		t, _ := object.(*T) // nil only for a tombstone of something that was never stored
		return t
	}
	informer, err := w.informers.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		w.err = errors.Join(w.err, fmt.Errorf("watch %T: %w", kind, err))
		return
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(object any, listed bool) { handle(change[T]{after: typed(object), listed: listed}) },
		UpdateFunc: func(before, after any) { handle(change[T]{before: typed(before), after: typed(after)}) },
		DeleteFunc: func(object any) {
			if before := typed(object); before != nil {
				handle(change[T]{before: before})
			}
		},
	})
	if err != nil {
		w.err = errors.Join(w.err, fmt.Errorf("watch %T: %w", kind, err))
		return
	}
	w.synced = append(w.synced, registration.HasSynced)
}
