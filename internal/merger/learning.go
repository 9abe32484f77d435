package merger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/text"
)

const (
	// writeEvery spaces the writes to a baseline that learns. Each wakes the agents that have its subject.
	writeEvery = 5 * time.Second
	// sharesPerPass keeps a workload that is on every node from holding up the others.
	sharesPerPass = 100
)

// learning follows one baseline for as long as it learns or has shares.
type learning struct {
	*Options
	name string
	// uid is that of the object that the rest is about. It is empty until there is one.
	uid types.UID
	// folded holds, by the share's name, the version of it that the object includes.
	folded map[string]string
	window
	written, retry time.Time
	backoff        time.Duration
}

func (l *learning) advance(ctx context.Context, survey *Survey, shares []*v1alpha1.BaselineShare, now time.Time) error {
	seen := survey.Baselines[l.name]
	if seen != nil && seen.UID == l.uid && !completed(seen) {
		l.observe(seen, shares, survey.Users[l.name], now)
		due := (now.Sub(l.written) >= writeEvery || l.over()) && slices.ContainsFunc(shares, l.isNew)
		if !due && !l.ripe(shares, now) {
			return nil
		}
	}

	// The watch may be behind, and the share of a new baseline must not pass for that of a deleted one.
	stored := &v1alpha1.Baseline{}
	if err := l.Client.Get(ctx, client.ObjectKey{Name: l.name}, stored); apierrors.IsNotFound(err) {
		stored = nil
	} else if err != nil {
		return fmt.Errorf("read it: %w", err)
	}
	if completed(stored) {
		return l.discard(ctx, shares)
	}
	shares, spent := l.sort(stored, shares)
	if err := l.discard(ctx, spent); err != nil {
		return err
	}
	if stored == nil || stored.UID != l.uid {
		l.uid, l.folded, l.window = "", map[string]string{}, window{}
	}
	return l.fold(ctx, survey, stored, shares, now)
}

func (l *learning) isNew(share *v1alpha1.BaselineShare) bool {
	return l.folded[share.Name] != share.ResourceVersion
}

// sort tells the shares of a baseline, which is nil if there is none yet, from those that are of an
// earlier one of its name, or of none.
func (l *learning) sort(stored *v1alpha1.Baseline, shares []*v1alpha1.BaselineShare) (own, spent []*v1alpha1.BaselineShare) {
	var uid types.UID
	if stored != nil {
		uid = stored.UID
	}
	for _, share := range shares {
		switch err := check(share, stored); {
		case err != nil:
			l.Logger.Warn("a share is refused", "share", share.Name, "error", err)
			spent = append(spent, share)
		case share.Spec.BaselineUID != "" && share.Spec.BaselineUID != uid, l.uid != uid && !l.isNew(share):
			spent = append(spent, share)
		default:
			own = append(own, share)
		}
	}
	return own, spent
}

// check returns why a share cannot be part of the baseline that it names.
func check(share *v1alpha1.BaselineShare, stored *v1alpha1.Baseline) error {
	spec, host := &share.Spec, share.Spec.Subject.Node
	if stored != nil {
		host = stored.Spec.Node
	}
	switch {
	case baseline.Name(spec.Subject) != spec.Baseline:
		return fmt.Errorf("its subject is not that of baseline %s", text.Safe(spec.Baseline))
	case baseline.ShareName(spec.Baseline, spec.Node) != share.Name:
		return errors.New("its name is not that of its baseline and node")
	case spec.Subject.Kind == v1alpha1.SubjectHost && spec.Node != host:
		return fmt.Errorf("node %s has no part in the baseline of host %s", text.Safe(spec.Node), text.Safe(host))
	case share.Status.Until == nil && !share.Status.Final:
		return errors.New("it does not say when learning is due to end")
	}
	return nil
}

// fold writes the baseline with the shares that are new to it, as Completed if no more are to come.
func (l *learning) fold(ctx context.Context, survey *Survey, stored *v1alpha1.Baseline, shares []*v1alpha1.BaselineShare, now time.Time) error {
	next, read := stored, map[string]string{}
	for _, seen := range shares {
		if !l.isNew(seen) || len(read) == sharesPerPass {
			continue
		}
		var share v1alpha1.BaselineShare
		if err := l.Client.Get(ctx, client.ObjectKey{Name: seen.Name}, &share); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("read share %s: %w", seen.Name, err)
		} else if err != nil || !equality.Semantic.DeepEqual(share.Spec, seen.Spec) {
			continue // the watch is about to say so
		}
		// What is read includes the version that was seen, since a share only grows.
		read[seen.Name] = seen.ResourceVersion
		subject, parts := share.Spec.Subject, []v1alpha1.Learned{share.Status.Learned}
		if next != nil {
			subject, parts = next.Spec, append(parts, next.Status.Learned)
		}
		next = baseline.New(subject, v1alpha1.PhaseLearning, baseline.Merge(parts...))
	}
	if next == nil {
		return nil
	}
	behind := slices.ContainsFunc(shares, func(s *v1alpha1.BaselineShare) bool { return l.isNew(s) && read[s.Name] == "" })
	if stored != nil && !behind && l.ripe(shares, now) {
		next = baseline.New(next.Spec, v1alpha1.PhaseCompleted, l.close(next.Status.Learned, shares, survey.Nodes, now))
	}
	if err := l.write(ctx, stored, next, now); err != nil {
		return err
	}
	maps.Copy(l.folded, read)
	return nil
}

// write keeps the labels and annotations that others have added.
func (l *learning) write(ctx context.Context, stored, next *v1alpha1.Baseline, now time.Time) (err error) {
	switch {
	case stored == nil:
		stored, l.written = next, now
		err = l.Client.Create(ctx, stored)
	case !equality.Semantic.DeepEqual(&stored.Status, &next.Status):
		stored.Status, l.written = next.Status, now
		err = l.Client.Update(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("write it: %w", err)
	}
	if l.uid = stored.UID; completed(stored) {
		l.Logger.Info("a baseline is completed", "baseline", l.name, "completeness", stored.Status.Completeness, "entries", stored.Status.Entries)
	}
	return nil
}

func (l *learning) discard(ctx context.Context, shares []*v1alpha1.BaselineShare) error {
	for _, share := range shares[:min(len(shares), sharesPerPass)] {
		if err := remove(ctx, l.Client, &v1alpha1.BaselineShare{ObjectMeta: identity(share)}); err != nil {
			return fmt.Errorf("delete share %s: %w", share.Name, err)
		}
	}
	return nil
}

// remove deletes an object unless it has changed since it was seen, which the watch is about to say.
func remove(ctx context.Context, c client.Client, object client.Object) error {
	err := c.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())})
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}
