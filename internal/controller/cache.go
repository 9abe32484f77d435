package controller

import (
	"context"
	"slices"
	"time"
	"unique"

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
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge"
)

// listPage is how many objects are held whole at a time.
const listPage = 200

func cacheOptions(namespace, daemonSet string) cache.Options {
	home := map[string]cache.Config{namespace: {}}
	return cache.Options{
		SyncPeriod:       new(time.Duration(0)),
		DefaultTransform: trim,
		NewInformer:      newInformer,
		ByObject: map[client.Object]cache.ByObject{
			&coordinationv1.Lease{}: {Namespaces: home},
			&appsv1.DaemonSet{}:     {Namespaces: home, Field: fields.OneTermEqualSelector("metadata.name", daemonSet)},
		},
	}
}

// newInformer makes one that trims each page of a list. Where the API server does not stream lists, any
// other would hold every pod whole before it trimmed the first. It has no index, since nothing reads the cache.
func newInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, _ toolscache.Indexers) toolscache.SharedIndexInformer {
	whole := toolscache.ToListerWatcherWithContext(source)
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			return listTrimmed(ctx, whole)
		},
		WatchFuncWithContext: whole.WatchWithContext,
	}, kind, resync, toolscache.Indexers{})
}

// listTrimmed asks for the newest version: for any other, the API server may ignore the limit.
func listTrimmed(ctx context.Context, source toolscache.ListerWithContext) (runtime.Object, error) {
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
			all.Items = append(all.Items, trimmed(object))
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
	metav1.ObjectMeta
	pod *judge.Pod
}

func (*cachedPod) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject shares the pod, which is never changed.
func (c *cachedPod) DeepCopyObject() runtime.Object { return &cachedPod{*c.DeepCopy(), c.pod} }

func trim(untyped any) (any, error) {
	if object, ok := untyped.(runtime.Object); ok {
		return trimmed(object), nil
	}
	return untyped, nil
}

// trimmed keeps of an object what the controller reads. It may be given its own result.
func trimmed(object runtime.Object) runtime.Object {
	identity := func(m *metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion,
			Generation: m.Generation, CreationTimestamp: m.CreationTimestamp, Labels: m.Labels,
		}
	}
	switch o := object.(type) {
	case *corev1.Pod:
		compactPod(o)
		return &cachedPod{identity(&o.ObjectMeta), judge.NewPod(o)}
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

// intern makes a string share its bytes with those equal to it that were seen lately.
func intern[S ~string](s *S) { *s = S(unique.Make(string(*s)).Value()) }

func compactPod(pod *corev1.Pod) {
	intern(&pod.Namespace)
	intern(&pod.Spec.NodeName)
	labels := make(map[string]string, len(pod.Labels))
	for key, value := range pod.Labels {
		intern(&key)
		intern(&value)
		labels[key] = value
	}
	pod.Labels = labels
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
	var names lists[string]
	var behaviors lists[coverage.Behavior]
	for i := range report.Pods {
		pod := &report.Pods[i]
		intern(&pod.Namespace)
		pod.Policies, pod.Rules = names.share(pod.Policies), names.share(pod.Rules)
		for j := range pod.Containers {
			c := &pod.Containers[j]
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
