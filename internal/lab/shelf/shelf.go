// Package shelf keeps baselines and shares in memory, for the tests of a node's learning that fake
// the clock or play the controller. The uplink's tests do the same with a real API server.
package shelf

import (
	"context"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/baseline"
)

// Shelf is safe for concurrent use. What it returns must not be changed.
type Shelf struct {
	mu        sync.Mutex
	baselines map[string]*v1alpha1.Baseline
	shares    map[string]*v1alpha1.BaselineShare
	version   int
	writes    int
	away      error
	changed   chan struct{} // closed at each change to a baseline, or to away
}

// New returns an empty shelf.
func New() *Shelf {
	return &Shelf{baselines: map[string]*v1alpha1.Baseline{}, shares: map[string]*v1alpha1.BaselineShare{}, changed: make(chan struct{})}
}

func (s *Shelf) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version++
	apply()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Fail has every request fail with an error, until it is called with nil.
func (s *Shelf) Fail(err error) { s.change(func() { s.away = err }) }

// Put stores a baseline. One that takes the place of another has its UID.
func (s *Shelf) Put(b *v1alpha1.Baseline) { s.change(func() { s.put(b) }) }

func (s *Shelf) put(b *v1alpha1.Baseline) {
	b.ResourceVersion = strconv.Itoa(s.version)
	if b.UID = types.UID(b.ResourceVersion); s.baselines[b.Name] != nil {
		b.UID = s.baselines[b.Name].UID
	}
	s.baselines[b.Name] = b
}

// Delete removes a baseline.
func (s *Shelf) Delete(name string) { s.change(func() { delete(s.baselines, name) }) }

// Merge makes a baseline of its shares, of which there must be one. With PhaseCompleted it removes them.
func (s *Shelf) Merge(name string, phase v1alpha1.BaselinePhase) (b *v1alpha1.Baseline) {
	s.change(func() {
		var subject v1alpha1.BaselineSubject
		var parts []v1alpha1.Learned
		for key, share := range s.shares {
			if share.Spec.Baseline == name {
				if subject, parts = share.Spec.Subject, append(parts, share.Status.Learned); phase == v1alpha1.PhaseCompleted {
					delete(s.shares, key)
				}
			}
		}
		b = baseline.New(subject, phase, baseline.Merge(parts...))
		s.put(b)
	})
	return b
}

// Share returns a node's share of a baseline, or an empty one.
func (s *Shelf) Share(name, node string) *v1alpha1.BaselineShare {
	s.mu.Lock()
	defer s.mu.Unlock()
	if share := s.shares[baseline.ShareName(name, node)]; share != nil {
		return share
	}
	return &v1alpha1.BaselineShare{}
}

// Writes counts those of shares.
func (s *Shelf) Writes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writes
}

// WatchBaseline is that of learning.Cluster.
func (s *Shelf) WatchBaseline(ctx context.Context, name string, heard func(*v1alpha1.Baseline)) error {
	for {
		s.mu.Lock()
		b, away, changed := s.baselines[name], s.away, s.changed
		s.mu.Unlock()
		if away != nil {
			return away
		}
		heard(b)
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// StoreShare is that of learning.Cluster.
func (s *Shelf) StoreShare(_ context.Context, share *v1alpha1.BaselineShare) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.away != nil {
		return s.away
	}
	share = share.DeepCopy()
	if share.CreationTimestamp = metav1.Now(); s.shares[share.Name] != nil {
		share.CreationTimestamp = s.shares[share.Name].CreationTimestamp
	}
	s.shares[share.Name], s.writes = share, s.writes+1
	return nil
}

// ShareCreated is that of learning.Cluster.
func (s *Shelf) ShareCreated(_ context.Context, name string) (created time.Time, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if share := s.shares[name]; share != nil {
		created = share.CreationTimestamp.Time
	}
	return created, s.away
}
