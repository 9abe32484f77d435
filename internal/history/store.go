package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// pageSize keeps a list of the largest objects within a few MiB.
const pageSize = 50

// Options say whose history a [Store] holds.
type Options struct {
	Limits
	// Client must not read from a cache.
	Client client.Client
	// Namespace and DaemonSet say where Sightline is installed.
	Namespace, DaemonSet string
	// LastBeat is the last renewal of the previous controller's Lease, or zero if there is none.
	LastBeat time.Time
}

// Store is a [Book] that is kept in the API server. It must be the only writer.
type Store struct {
	*Book
	client client.Client
}

// Open reads the history, and adds the time since the previous controller as a gap. It writes nothing.
func Open(ctx context.Context, o Options, now time.Time) (*Store, error) {
	cluster := v1alpha1.ClusterCoverage{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterCoverageName}}
	err := o.Client.Get(ctx, client.ObjectKeyFromObject(&cluster), &cluster)
	first := apierrors.IsNotFound(err)
	if err != nil && !first {
		return nil, fmt.Errorf("read ClusterCoverage: %w", err)
	}
	before := cluster.Status
	unwatched, message := before.KnownUp.Time, "no controller was running"
	if o.LastBeat.After(unwatched) {
		unwatched = o.LastBeat
	}
	if before.Uninstalled != nil {
		message = "Sightline was uninstalled"
	}
	if first {
		before.HistoryStart = at(now).time()
	}
	cluster.Status = v1alpha1.ClusterRecord{
		Namespace: o.Namespace, DaemonSet: o.DaemonSet, HistoryStart: before.HistoryStart, DroppedBefore: before.DroppedBefore,
		SensorsDroppedBefore: before.SensorsDroppedBefore,
		Retention:            metav1.Duration{Duration: o.Retention}, KnownUp: before.KnownUp,
	}
	if first {
		cluster.Status.KnownUp = before.HistoryStart
	}
	s := &Store{newBook(o.Limits, cluster, unwatched, now), o.Client}
	if err := s.read(ctx); err != nil {
		return nil, err
	}
	if !first {
		s.RecordDowntime(unwatched, now, message)
	}
	return s, nil
}

func (s *Store) read(ctx context.Context) error {
	for next, more := "", true; more; more = next != "" {
		var list v1alpha1.CoverageGapList
		if err := s.client.List(ctx, &list, client.Limit(pageSize), client.Continue(next)); err != nil {
			return fmt.Errorf("list CoverageGaps: %w", err)
		}
		for i := range list.Items {
			s.readGap(&list.Items[i])
		}
		next = list.Continue
	}
	for next, more := "", true; more; more = next != "" {
		var list v1alpha1.NamespaceCoverageList
		if err := s.client.List(ctx, &list, client.Limit(pageSize), client.Continue(next)); err != nil {
			return fmt.Errorf("list NamespaceCoverages: %w", err)
		}
		for i := range list.Items {
			s.readNamespace(&list.Items[i])
		}
		next = list.Continue
	}
	return nil
}

// Flush writes what has changed, and leaves what it could not for the next call. Nothing is deleted
// until all else is stored, so that a crash loses no gap without the record saying so.
func (s *Store) Flush(ctx context.Context) error {
	var failures []error
	// One object that is refused must not hold up the rest, but an outage is not worth a request for each.
	const patience = 3
	try := func(dirty *bool, write func() error) {
		if !*dirty || len(failures) >= patience {
			return
		}
		err := write()
		if *dirty = err != nil; *dirty {
			failures = append(failures, err)
		}
	}
	try(&s.clusterDirty, func() error { return s.putCluster(ctx) })
	for _, in := range s.incidents {
		if len(in.pieces) > 0 {
			try(&in.dirty, func() error { return s.putGap(ctx, in) })
		}
	}
	for _, n := range s.namespaces {
		if len(n.spans) > 0 {
			try(&n.dirty, func() error { return s.putNamespace(ctx, n) })
		}
	}
	if len(failures) > 0 {
		return errors.Join(failures...)
	}
	return s.sweep(ctx)
}

func (s *Store) sweep(ctx context.Context) error {
	for name := range s.discarded {
		if err := s.client.Delete(ctx, &v1alpha1.CoverageGap{ObjectMeta: metav1.ObjectMeta{Name: name}}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete CoverageGap %s: %w", name, err)
		}
		delete(s.discarded, name)
	}
	for name, n := range s.namespaces {
		if len(n.spans) > 0 || n.nodes > 0 {
			continue
		}
		if err := s.client.Delete(ctx, &v1alpha1.NamespaceCoverage{ObjectMeta: metav1.ObjectMeta{Name: name}}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete NamespaceCoverage %s: %w", name, err)
		}
		delete(s.namespaces, name)
	}
	return nil
}

// Confirm notes that the downtime before this book is stored, and restores ClusterCoverage if it was
// deleted or edited. Call it after a Flush that succeeded.
func (s *Store) Confirm(ctx context.Context) error {
	var stored v1alpha1.ClusterCoverage
	if err := s.client.Get(ctx, client.ObjectKeyFromObject(&s.cluster), &stored); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("read ClusterCoverage: %w", err)
	}
	if stored.ResourceVersion == s.cluster.ResourceVersion && from(&stored.Status.KnownUp) == s.opened {
		return nil
	}
	s.cluster.Status.KnownUp = s.opened.time()
	return s.putCluster(ctx)
}

func (s *Store) putCluster(ctx context.Context) error {
	object := s.cluster.DeepCopy()
	err := s.put(ctx, object, &object.ObjectMeta, func() (metav1.ObjectMeta, error) {
		var stored v1alpha1.ClusterCoverage
		err := s.client.Get(ctx, client.ObjectKeyFromObject(object), &stored)
		return stored.ObjectMeta, err
	})
	if err != nil {
		return fmt.Errorf("write ClusterCoverage: %w", err)
	}
	s.cluster.ObjectMeta = slim(object.ObjectMeta)
	return nil
}

func (s *Store) putGap(ctx context.Context, in *incident) error {
	object := in.object()
	if err := s.put(ctx, object, &object.ObjectMeta, s.lookUp(ctx, "CoverageGap", object.Name)); err != nil {
		return fmt.Errorf("write CoverageGap %s: %w", object.Name, err)
	}
	in.meta = slim(object.ObjectMeta)
	return nil
}

func (s *Store) putNamespace(ctx context.Context, n *namespace) error {
	object := n.object()
	if err := s.put(ctx, object, &object.ObjectMeta, s.lookUp(ctx, "NamespaceCoverage", object.Name)); err != nil {
		return fmt.Errorf("write NamespaceCoverage %s: %w", object.Name, err)
	}
	n.meta = slim(object.ObjectMeta)
	return nil
}

// put stores an object whatever is there: the book is the truth, and an earlier write may have
// succeeded without saying so. Labels and annotations that others have added are kept.
func (s *Store) put(ctx context.Context, object client.Object, meta *metav1.ObjectMeta, stored func() (metav1.ObjectMeta, error)) error {
	write := func() error {
		if meta.ResourceVersion == "" {
			return s.client.Create(ctx, object)
		}
		return s.client.Update(ctx, object)
	}
	err := write()
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
		return err
	}
	current, err := stored()
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	current.Name = meta.Name
	*meta = slim(current)
	return write()
}

// lookUp reads one object's metadata by a list, which the controller may do anyway. It is empty if there is none.
func (s *Store) lookUp(ctx context.Context, kind, name string) func() (metav1.ObjectMeta, error) {
	return func() (metav1.ObjectMeta, error) {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(schema.FromAPIVersionAndKind(v1alpha1.APIVersion, kind+"List"))
		if err := s.client.List(ctx, &list, client.MatchingFields{"metadata.name": name}); err != nil || len(list.Items) == 0 {
			return metav1.ObjectMeta{}, err
		}
		return list.Items[0].ObjectMeta, nil
	}
}
