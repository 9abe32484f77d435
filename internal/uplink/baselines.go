package uplink

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

const (
	baselines = "baselines"
	shares    = "baselineshares"
	// A watch of a baseline is renewed after one to two times watchTime, which ends one on a dead connection.
	watchTime = 5 * time.Minute
)

// WatchBaseline tells of one baseline, nil if there is none, and then of each change, until it fails.
// It begins with a consistent read, so a lagging API server cannot make a baseline seem deleted.
func (u *Uplink) WatchBaseline(ctx context.Context, name string, heard func(*v1alpha1.Baseline)) error {
	options := metav1.ListOptions{FieldSelector: named(name).String()}
	var list v1alpha1.BaselineList
	if err := u.learning.Get().Resource(baselines).VersionedParams(&options, metav1.ParameterCodec).Timeout(requestTimeout).Do(ctx).Into(&list); err != nil {
		return fmt.Errorf("list baselines: %w", err)
	}
	if len(list.Items) == 0 {
		heard(nil)
	} else {
		heard(&list.Items[0])
	}

	options.Watch, options.AllowWatchBookmarks, options.ResourceVersion = true, true, list.ResourceVersion
	for {
		if err := u.followBaseline(ctx, &options, heard); err != nil {
			return fmt.Errorf("watch baselines: %w", err)
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

// followBaseline runs one watch, and moves the options on to where it ended.
func (u *Uplink) followBaseline(ctx context.Context, options *metav1.ListOptions, heard func(*v1alpha1.Baseline)) error {
	lifetime := watchTime + rand.N(watchTime)
	options.TimeoutSeconds = new(int64(lifetime / time.Second))
	ctx, cancel := context.WithTimeout(ctx, lifetime+requestTimeout)
	defer cancel()
	w, err := u.learning.Get().Resource(baselines).VersionedParams(options, metav1.ParameterCodec).Watch(ctx)
	if err != nil {
		return err
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		b, ok := event.Object.(*v1alpha1.Baseline)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		if options.ResourceVersion = b.ResourceVersion; event.Type == watch.Deleted {
			heard(nil)
		} else if event.Type != watch.Bookmark {
			heard(b)
		}
	}
	return ctx.Err()
}

// StoreShare writes this node's share of a baseline, whatever was there.
func (u *Uplink) StoreShare(ctx context.Context, share *v1alpha1.BaselineShare) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	patch, err := json.Marshal([]operation[any]{{"add", "/spec", share.Spec}, {"add", "/status", share.Status}})
	if err == nil {
		_, err = metadataOf(ctx, u.learning.Patch(types.JSONPatchType).Resource(shares).Name(share.Name).Body(patch))
	}
	if apierrors.IsNotFound(err) {
		_, err = metadataOf(ctx, u.learning.Post().Resource(shares).Body(share.DeepCopy())) // encoding sets its kind
	}
	if err != nil {
		return fmt.Errorf("write share: %w", err)
	}
	return nil
}

// ShareCreated returns when a share was made, or zero if there is none.
func (u *Uplink) ShareCreated(ctx context.Context, name string) (time.Time, error) {
	meta, err := metadataOf(ctx, u.learning.Get().Resource(shares).Name(name).Timeout(requestTimeout))
	if err != nil && !apierrors.IsNotFound(err) {
		return time.Time{}, fmt.Errorf("read share: %w", err)
	}
	return meta.CreationTimestamp.Time, nil
}
