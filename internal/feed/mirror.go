package feed

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

var errWatchEnded = errors.New("the watch has ended")

// mirror is a few objects of one namespace, and the watch that tells of changes to them. A reflector
// would hide some errors by retrying them.
type mirror[O metav1.Object] struct {
	watch.Interface
	objects map[string]O
}

func mirrorOf[O metav1.Object](ctx context.Context, request func() *rest.Request) (*mirror[O], error) {
	list, err := request().Timeout(requestTimeout).Do(ctx).Get()
	if err != nil {
		return nil, err
	}
	m := &mirror[O]{objects: map[string]O{}}
	if err := meta.EachListItem(list, func(item runtime.Object) error { return m.apply(watch.Event{Type: watch.Added, Object: item}) }); err != nil {
		return nil, err
	}
	version, err := meta.NewAccessor().ResourceVersion(list)
	if err != nil {
		return nil, err
	}
	m.Interface, err = request().Param("watch", "true").Param("resourceVersion", version).Watch(ctx)
	return m, err
}

// apply takes the zero event for the end of the watch.
func (m *mirror[O]) apply(event watch.Event) error {
	object, ok := event.Object.(O)
	switch {
	case event.Type == "":
		return errWatchEnded
	case event.Type == watch.Error:
		return apierrors.FromObject(event.Object)
	case !ok:
		return fmt.Errorf("a watch delivered a %T", event.Object)
	case event.Type == watch.Deleted:
		delete(m.objects, object.GetName())
	default:
		m.objects[object.GetName()] = object
	}
	return nil
}
