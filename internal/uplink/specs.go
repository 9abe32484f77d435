package uplink

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// reflectSpecs is [reflectInto] for a kind whose status the controller writes. Each such write reaches
// every agent, so it watches metadata alone, and reads an object when it has a new generation.
func reflectSpecs[O metav1.Object](ctx context.Context, u *Uplink, v *view, resource string, into map[string]O, keep func(O) O) {
	metadata := u.outlines.Resource(v1alpha1.GroupVersion().WithResource(resource))
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return metadata.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return metadata.Watch(ctx, options)
		},
	}
	read := func(selector fields.Selector, version string) ([]runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		// With a version, the API server answers from its cache.
		list, err := u.specs.Get().Resource(resource).VersionedParams(&metav1.ListOptions{
			FieldSelector: selector.String(), ResourceVersion: version, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
		}, metav1.ParameterCodec).Do(ctx).Get()
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", resource, err)
		}
		return meta.ExtractListWithAlloc(list)
	}
	v.reflect(ctx, resource, source, &metav1.PartialObjectMetadata{}, &specStore[O]{&store[O, O]{view: v, kept: into, keep: keep}, read})
}

// specStore is given metadata, and keeps whole objects. What it reads may be ahead of the watch.
type specStore[O metav1.Object] struct {
	*store[O, O]
	read func(selector fields.Selector, notOlderThan string) ([]runtime.Object, error)
}

func (s *specStore[O]) Add(object any) error { return s.Update(object) }

func (s *specStore[O]) Update(object any) error {
	seen, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	if kept, ok := s.get(seen.GetName()); ok && kept.GetUID() == seen.GetUID() && kept.GetGeneration() >= seen.GetGeneration() {
		return nil
	}
	found, err := s.read(named(seen.GetName()), seen.GetResourceVersion())
	if err == nil && len(found) > 0 { // or else its deletion is on the way
		err = s.store.Update(found[0])
	}
	if err != nil {
		s.view.fail(err) // a reflector would only log it
	}
	return err
}

func (s *specStore[O]) Delete(object any) error {
	seen, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	if kept, ok := s.get(seen.GetName()); ok && kept.GetUID() == seen.GetUID() {
		return s.store.Delete(kept)
	}
	return nil
}

func (s *specStore[O]) Replace(_ []any, version string) error {
	found, err := s.read(fields.Everything(), version)
	if err != nil {
		return err
	}
	objects := make([]any, len(found))
	for i, object := range found {
		objects[i] = object
	}
	return s.store.Replace(objects, version)
}

func (s *specStore[O]) get(name string) (O, bool) {
	s.view.mu.Lock()
	defer s.view.mu.Unlock()
	kept, ok := s.kept[name]
	return kept, ok
}
