package controller

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/judge"
)

// listPage is how many objects are held whole at a time.
const listPage = 200

func cacheOptions(namespace, daemonSet string) cache.Options {
	t := newTrimmer()
	home := map[string]cache.Config{namespace: {}}
	return cache.Options{
		SyncPeriod:       new(time.Duration(0)),
		DefaultTransform: t.trim,
		NewInformer:      t.newInformer,
		ByObject: map[client.Object]cache.ByObject{
			&coordinationv1.Lease{}: {Namespaces: home},
			&appsv1.DaemonSet{}:     {Namespaces: home, Field: fields.OneTermEqualSelector("metadata.name", daemonSet)},
		},
	}
}

// newInformer makes one that trims each page of a list. Where the API server does not stream lists, any
// other would hold every pod whole before it trimmed the first. It has no index, since nothing reads the cache.
func (t trimmer) newInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, _ toolscache.Indexers) toolscache.SharedIndexInformer {
	whole := toolscache.ToListerWatcherWithContext(source)
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			return t.listTrimmed(ctx, whole)
		},
		WatchFuncWithContext: whole.WatchWithContext,
	}, kind, resync, toolscache.Indexers{})
}

// listTrimmed asks for the newest version: for any other, the API server may ignore the limit.
func (t trimmer) listTrimmed(ctx context.Context, source toolscache.ListerWithContext) (runtime.Object, error) {
	all := &metainternal.List{}
	for options := (metav1.ListOptions{Limit: listPage}); ; {
		page, err := source.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		position, err := meta.ListAccessor(page)
		if err != nil {
			return nil, err
		}
		if err := meta.EachListItemWithAlloc(page, func(object runtime.Object) error {
			all.Items = append(all.Items, t.trimmed(object))
			return nil
		}); err != nil {
			return nil, err
		}
		if all.ResourceVersion, options.Continue = position.GetResourceVersion(), position.GetContinue(); options.Continue == "" {
			return all, nil
		}
	}
}

// cachedPod stands for a pod in the cache. Even an empty corev1.Pod takes several times as much.
type cachedPod struct {
	version string
	pod     *judge.Pod
}

// GetObjectMeta gives an informer what it files the pod by.
func (c *cachedPod) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: c.pod.Namespace, Name: c.pod.Name, UID: c.pod.UID, ResourceVersion: c.version}
}

func (*cachedPod) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject shares the pod, which is never changed.
func (c *cachedPod) DeepCopyObject() runtime.Object { return new(*c) }

func (t trimmer) trim(untyped any) (any, error) {
	if object, ok := untyped.(runtime.Object); ok {
		return t.trimmed(object), nil
	}
	return untyped, nil
}

// trimmed keeps of an object what the controller reads. It may be given its own result.
func (t trimmer) trimmed(object runtime.Object) runtime.Object {
	identity := func(m *metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion,
			Generation: m.Generation, CreationTimestamp: m.CreationTimestamp, Labels: m.Labels,
		}
	}
	switch o := object.(type) {
	case *corev1.Pod:
		return &cachedPod{o.ResourceVersion, t.compactPod(judge.NewPod(o))}
	case *corev1.Node:
		return &corev1.Node{ObjectMeta: identity(&o.ObjectMeta), Spec: corev1.NodeSpec{Taints: o.Spec.Taints}}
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
		compactReport(&o.Status)
	case *metav1.PartialObjectMetadata:
		o.ObjectMeta = identity(&o.ObjectMeta)
	}
	return object
}
