package controller

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/instant"
)

// pruneSBOMs deletes those that no agent has used for a day. Their parts go with them, by ownership.
// It holds no watch, so a cluster without the sensor pays one empty list an hour.
func (l *leader) pruneSBOMs(ctx context.Context) {
	for wait := time.Duration(0); instant.Sleep(ctx, wait); {
		if err := l.pruneSBOMsOnce(ctx); err == nil {
			wait = time.Hour
		} else if wait = time.Minute; ctx.Err() == nil {
			l.Logger.Error("pruning SBOMs failed", "error", err, "retryAfter", wait)
		}
	}
}

func (l *leader) pruneSBOMsOnce(ctx context.Context) error {
	for next := ""; ; {
		var page v1alpha1.ImageSBOMList
		if err := l.client.List(ctx, &page, client.Limit(200), client.Continue(next)); err != nil {
			return fmt.Errorf("list ImageSBOMs: %w", err)
		}
		for i := range page.Items {
			object := &page.Items[i]
			if l.Now().Sub(object.Spec.LastUsed.Time) < v1alpha1.SBOMRetention {
				continue
			}
			// A conflict means that an agent has just used it.
			err := l.client.Delete(ctx, object, client.Preconditions{UID: &object.UID, ResourceVersion: &object.ResourceVersion})
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
				return fmt.Errorf("delete ImageSBOM %s: %w", object.Name, err)
			}
		}
		if next = page.Continue; next == "" {
			return nil
		}
	}
}
