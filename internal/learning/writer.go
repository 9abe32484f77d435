package learning

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/instant"
)

// writer is the state of a courier's one goroutine that writes.
type writer struct {
	*courier
	cluster Cluster
	pauses  *backoff.ExponentialBackOff

	share, saved, stored *v1alpha1.BaselineShare // the latest, the disk's and the cluster's
	stage                stage                   // that of share
	merged, checked      time.Time
}

func (w *writer) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-w.wake:
		case <-ctx.Done():
			continue
		}
		unsaved := w.save(false)
		busy, unshared := w.send(ctx)
		w.note(func(n *news) { n.unsaved, n.unshared = unsaved, unshared })
		switch {
		case unsaved != nil || unshared != nil:
			instant.Sleep(ctx, w.pauses.NextBackOff())
			signal(w.wake)
		case busy:
			w.pauses.Reset()
			instant.Sleep(ctx, minInterval)
		}
	}
	if err := w.save(true); err != nil {
		w.school.opts.Log.Warn("the latest learning is lost, which the next agent records as a gap", "baseline", w.name, "error", err)
	}
}

// save comes before send, so that the cluster has no share that the next agent would not know of.
func (w *writer) save(last bool) error {
	w.mu.Lock()
	d, completed, s := w.draft, w.unsaved, w.known.sighting
	w.mu.Unlock()
	disk := folder(w.school.opts.Dir)
	if completed != nil {
		err := disk.save(w.name, record{Baseline: completed})
		w.note(func(*news) {
			if err == nil && w.unsaved == completed {
				w.unsaved = nil
			}
		})
		w.share, w.saved, w.stored = nil, nil, nil
		return err
	}
	if d == nil || s != nil && s.completed {
		w.share = nil
		return nil
	}

	if last || w.share == nil || d.stage != w.stage || !d.final && time.Since(w.merged) >= w.interval {
		w.stage, w.merged = d.stage, time.Now()
		if share := d.share(); !equality.Semantic.DeepEqual(share, w.share) {
			w.share = share
		}
	}
	if w.saved == w.share && !last {
		return nil
	}
	err := disk.save(w.name, record{Saved: w.merged, Share: w.share})
	if err == nil {
		w.saved = w.share
	}
	return err
}

// send writes only while the share is known to be for the Baseline that the cluster has, or lacks.
func (w *writer) send(ctx context.Context) (busy bool, _ error) {
	s := w.news().sighting
	if w.share == nil || s == nil || s.completed || s.uid != w.share.Spec.BaselineUID {
		return false, nil
	}
	if time.Since(w.checked) > checkInterval {
		created, err := w.cluster.ShareCreated(ctx, w.share.Name)
		if err != nil {
			return true, err
		}
		if created.IsZero() {
			w.stored = nil
		} else if w.checked.IsZero() && s.uid != "" {
			w.note(func(n *news) { n.shared = created })
		}
		w.checked = time.Now()
	}
	if w.stored == w.share || !w.news().shared.IsZero() && !w.stage.continuous {
		return false, nil
	}
	err := w.cluster.StoreShare(ctx, w.share)
	if err == nil {
		w.stored = w.share
	}
	return true, err
}
