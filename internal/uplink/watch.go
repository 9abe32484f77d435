package uplink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/workload"
)

const listTimeout = 2 * time.Minute

// watch lists everything afresh after any trouble, so that it knows just when it is current again.
func (u *Uplink) watch(ctx context.Context) {
	var retries backoff
	for {
		began := time.Now()
		err := u.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > maxBackoff {
			retries = backoff{}
		}
		u.opts.Log.Warn("lost the API server", "error", err)
		u.opts.Node.APILost(*u.heard.Load(), err)
		select {
		case <-time.After(retries.next()):
		case <-ctx.Done():
			return
		}
	}
}

// view is one set of watches, and what they have delivered.
type view struct {
	node    Node
	fail    context.CancelCauseFunc
	running sync.WaitGroup

	mu         sync.Mutex
	unlisted   int // how many watches have yet to deliver their first list
	listed     chan struct{}
	pods       map[string]pod
	namespaces map[string]labels.Set
	handlers   map[string]string // by RuntimeClass
	policies   map[string]*v1alpha1.RuntimePolicy
	rules      map[string]*v1alpha1.DetectionRule
	nodes      map[string]workload.Node // at most the agent's own
}

// follow returns with the first error of any watch.
func (u *Uplink) follow(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	v := &view{
		node: u.opts.Node, fail: fail, unlisted: 6, listed: make(chan struct{}),
		pods: map[string]pod{}, namespaces: map[string]labels.Set{}, handlers: map[string]string{}, policies: map[string]*v1alpha1.RuntimePolicy{},
		rules: map[string]*v1alpha1.DetectionRule{}, nodes: map[string]workload.Node{},
	}
	defer v.running.Wait()
	defer fail(nil)

	all := fields.Everything()
	reflectInto(ctx, v, u.core, "pods", fields.OneTermEqualSelector("spec.nodeName", u.opts.Name), v.pods, newPod)
	reflectInto(ctx, v, u.core, "namespaces", all, v.namespaces, func(n *corev1.Namespace) labels.Set { return labels.Merge(n.Labels, nil) })
	reflectInto(ctx, v, u.nodes, "runtimeclasses", all, v.handlers, func(c *nodev1.RuntimeClass) string { return c.Handler })
	reflectSpecs(ctx, u, v, "runtimepolicies", v.policies, func(rp *v1alpha1.RuntimePolicy) *v1alpha1.RuntimePolicy {
		return &v1alpha1.RuntimePolicy{ObjectMeta: lasting(rp.ObjectMeta), Spec: rp.Spec}
	})
	reflectSpecs(ctx, u, v, "detectionrules", v.rules, func(r *v1alpha1.DetectionRule) *v1alpha1.DetectionRule {
		return &v1alpha1.DetectionRule{ObjectMeta: lasting(r.ObjectMeta), Spec: r.Spec}
	})
	reflectInto(ctx, v, u.core, "nodes", named(u.opts.Name), v.nodes, func(n *corev1.Node) workload.Node {
		return workload.Node{UID: n.UID, Labels: labels.Merge(n.Labels, nil), MachineID: n.Status.NodeInfo.MachineID}
	})

	select {
	case <-v.listed:
		u.heard.Store(new(time.Now()))
		u.opts.Log.Info("watching the API server")
	case <-time.After(listTimeout):
		return fmt.Errorf("the API server has not listed what the agent watches in %s", listTimeout)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case <-u.unreachable: // from before the lists
	default:
	}
	select {
	case err := <-u.unreachable:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// lasting keeps so little that a change of status is no change.
func lasting(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: meta.Name, UID: meta.UID, Generation: meta.Generation, CreationTimestamp: meta.CreationTimestamp}
}

func named(name string) fields.Selector { return fields.OneTermEqualSelector("metadata.name", name) }

func (v *view) read() workload.Cluster {
	v.mu.Lock()
	defer v.mu.Unlock()
	cluster := workload.Cluster{Namespace: v.namespace, Policies: slices.Collect(maps.Values(v.policies)), Rules: slices.Collect(maps.Values(v.rules))}
	for _, p := range v.pods {
		cluster.Pods = append(cluster.Pods, p.sighting(v.handlers))
	}
	for _, own := range v.nodes {
		cluster.Node = own
	}
	return cluster
}

func (v *view) namespace(name string) (labels.Set, bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	set, ok := v.namespaces[name]
	return set, ok
}

type object[T any] interface {
	*T
	runtime.Object
	metav1.Object
}

// reflectInto keeps in a map what the agent needs of each object of a resource.
func reflectInto[T any, O object[T], Kept any](
	ctx context.Context, v *view, client rest.Interface, resource string, selector fields.Selector, into map[string]Kept, keep func(O) Kept,
) {
	source := cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, selector)
	v.reflect(ctx, resource, source, O(new(T)), &store[O, Kept]{view: v, kept: into, keep: keep})
}

func (v *view) reflect(ctx context.Context, resource string, source *cache.ListWatch, kind runtime.Object, into cache.ReflectorStore) {
	// A reflector retries some errors by itself, for ever and in silence.
	open := source.WatchFuncWithContext
	source.WatchFuncWithContext = func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		w, err := open(ctx, options)
		if err != nil && (!answered(err) || apierrors.IsForbidden(err)) {
			v.fail(fmt.Errorf("watch %s: %w", resource, err))
		}
		return w, err
	}
	reflector := cache.NewReflectorWithOptions(source, kind, into, cache.ReflectorOptions{Name: resource})
	v.running.Go(func() {
		// It also returns, for a new list, when the server no longer has the version that it is at.
		for ctx.Err() == nil {
			err := reflector.ListAndWatchWithContext(ctx)
			if err != nil && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) && !errors.Is(err, io.EOF) {
				v.fail(fmt.Errorf("watch %s: %w", resource, err))
			}
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		}
	})
}

// answered reports whether an error is the API server's own verdict on a request.
func answered(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && status.Status().Code < 500 && !apierrors.IsUnauthorized(err)
}
