package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/judge"
)

func staticMapper(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mapper(), nil }

func cacheOptions(namespace, daemonSet string) cache.Options {
	home := map[string]cache.Config{namespace: {}}
	return cache.Options{
		SyncPeriod:       new(time.Duration(0)),
		DefaultTransform: trim,
		ByObject: map[client.Object]cache.ByObject{
			&coordinationv1.Lease{}: {Namespaces: home},
			&appsv1.DaemonSet{}:     {Namespaces: home, Field: fields.OneTermEqualSelector("metadata.name", daemonSet)},
		},
	}
}

// cachedPod stands for a pod in the cache. Even an empty corev1.Pod takes several times as much.
type cachedPod struct {
	metav1.ObjectMeta
	pod *judge.Pod
}

// trim keeps of an object what the controller reads. It may be given its own result.
func trim(object any) (any, error) {
	identity := func(m *metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion,
			Generation: m.Generation, CreationTimestamp: m.CreationTimestamp, Labels: m.Labels,
		}
	}
	switch o := object.(type) {
	case *corev1.Pod:
		return &cachedPod{identity(&o.ObjectMeta), judge.NewPod(o)}, nil
	case *corev1.Node:
		return &corev1.Node{ObjectMeta: identity(&o.ObjectMeta), Spec: corev1.NodeSpec{Taints: o.Spec.Taints}}, nil
	case *coordinationv1.Lease:
		o.ManagedFields, o.OwnerReferences = nil, nil
	case *appsv1.DaemonSet:
		o.ObjectMeta = identity(&o.ObjectMeta)
	case *v1alpha1.RuntimePolicy:
		o.ObjectMeta = identity(&o.ObjectMeta)
	case *v1alpha1.DetectionRule:
		o.ObjectMeta = identity(&o.ObjectMeta)
	case *v1alpha1.Baseline:
		o.ObjectMeta, o.Status.Content, o.Status.Gaps = identity(&o.ObjectMeta), v1alpha1.BaselineContent{}, nil
	case *v1alpha1.BaselineShare:
		o.ObjectMeta, o.Status.Content, o.Status.Gaps = identity(&o.ObjectMeta), v1alpha1.BaselineContent{}, nil
	case *v1alpha1.NodeCoverage:
		o.ObjectMeta = identity(&o.ObjectMeta)
	case *metav1.PartialObjectMetadata:
		o.ObjectMeta = identity(&o.ObjectMeta)
	}
	return object, nil
}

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
