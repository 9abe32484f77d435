package controller

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/telemetry"
)

// inventory is the cluster as the watches tell it, sorted by node, with a note of what has changed.
// The objects in it are shared with the cache, and are never changed.
type inventory struct {
	now       func() time.Time
	telemetry *telemetry.Provider

	mu sync.Mutex
	// sites has the pods with no node under "".
	sites      map[string]*site
	namespaces map[string]labels.Set
	policies   map[policyKey]knownPolicy
	// baselines and shares lack their content.
	baselines map[string]*v1alpha1.Baseline
	shares    map[string]*v1alpha1.BaselineShare
	daemonSet *appsv1.DaemonSet
	// removed holds when nodes, or the agent pods that they left, were deleted, for as long as the
	// DaemonSet's status may still count them.
	removed []time.Time

	// leading is set once changes are taken. Until then none that would pile up is noted.
	leading bool
	pending changes
}

// changes is what has happened since the last pass, besides that to single sites.
type changes struct {
	// everything means that every node must be judged again, and status that only the sums must.
	everything, status bool
	namespaces         map[string]bool
	deletedGaps        []*metav1.ObjectMeta
}

// site is all that goes by one node's name. The node itself need not exist.
type site struct {
	node   *corev1.Node
	pods   map[types.UID]*judge.Pod
	report *v1alpha1.NodeReport
	// baselines names those that the report uses.
	baselines []string
	lease     watchedLease
	// departed holds deleted pods, as finished ones, until a pass has seen how they ended.
	departed []*judge.Pod
	// dirty is set by any change but a renewal of the Lease, which sets renewed.
	dirty, renewed bool
}

func newInventory(now func() time.Time) *inventory {
	return &inventory{
		now: now, sites: map[string]*site{}, namespaces: map[string]labels.Set{}, policies: map[policyKey]knownPolicy{},
		baselines: map[string]*v1alpha1.Baseline{}, shares: map[string]*v1alpha1.BaselineShare{},
	}
}

// edit changes a site, and forgets one that is left with nothing.
func (inv *inventory) edit(name string, change func(*site)) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	s := inv.sites[name]
	if s == nil {
		s = &site{pods: map[types.UID]*judge.Pod{}}
		inv.sites[name] = s
	}
	change(s)
	if s.node == nil && len(s.pods) == 0 && s.report == nil && !s.lease.exists {
		delete(inv.sites, name)
	}
}

func (inv *inventory) podChanged(c change[cachedPod]) {
	if c.before != nil && (c.after == nil || c.after.pod.UID != c.before.pod.UID || c.after.pod.Node != c.before.pod.Node) {
		pod := c.before.pod
		inv.edit(pod.Node, func(s *site) {
			delete(s.pods, pod.UID)
			if inv.leading && s.node == nil && inv.daemonSet != nil && pod.DaemonSet == inv.daemonSet.Name {
				inv.removed = append(inv.removed, inv.now())
			}
			if s.dirty = true; inv.leading && s.node != nil && !pod.Started.IsZero() {
				s.departed = append(s.departed, finished(pod, inv.now()))
			}
		})
	}
	if c.after != nil {
		pod := c.after.pod
		inv.edit(pod.Node, func(s *site) {
			s.dirty = s.dirty || !reflect.DeepEqual(s.pods[pod.UID], pod)
			s.pods[pod.UID] = pod
		})
	}
}

// finished returns a deleted pod as it would be had its status told of its end.
func finished(pod *judge.Pod, now time.Time) *judge.Pod {
	over := *pod
	over.Phase, over.DaemonSet, over.Containers = corev1.PodSucceeded, "", slices.Clone(pod.Containers)
	for i := range over.Containers {
		if c := &over.Containers[i]; c.Running {
			c.Running, c.Finished = false, now
		}
	}
	return &over
}

func (inv *inventory) nodeChanged(c change[corev1.Node]) {
	inv.edit(c.last().Name, func(s *site) {
		same := c.before != nil && c.after != nil && c.before.UID == c.after.UID &&
			maps.Equal(c.before.Labels, c.after.Labels) && reflect.DeepEqual(c.before.Spec.Taints, c.after.Spec.Taints)
		s.node, s.dirty = c.after, s.dirty || !same
		if c.after == nil && inv.leading {
			inv.removed = append(inv.removed, inv.now())
		}
	})
}

func (inv *inventory) reportChanged(c change[v1alpha1.NodeCoverage]) {
	inv.edit(c.last().Name, func(s *site) {
		if s.report, s.baselines, s.dirty = nil, nil, true; c.after != nil {
			s.report, s.baselines = &c.after.Status, baselinesIn(&c.after.Status)
		}
	})
}

func (inv *inventory) namespaceChanged(c change[metav1.PartialObjectMetadata]) {
	if c.before != nil && c.after != nil && maps.Equal(c.before.Labels, c.after.Labels) {
		return
	}
	inv.mu.Lock()
	defer inv.mu.Unlock()
	name := c.last().Name
	if delete(inv.namespaces, name); c.after != nil {
		inv.namespaces[name] = c.after.Labels
	}
	if inv.leading {
		inv.pending.namespaces[name] = true
	}
}

func (inv *inventory) daemonSetChanged(c change[appsv1.DaemonSet]) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	inv.daemonSet = c.after
	if c.before == nil || c.after == nil || c.before.UID != c.after.UID || c.before.Generation != c.after.Generation {
		inv.pending.everything = true
	}
}

func (inv *inventory) gapChanged(c change[metav1.PartialObjectMetadata]) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if inv.leading && c.before != nil && (c.after == nil || c.after.UID != c.before.UID) {
		inv.pending.deletedGaps = append(inv.pending.deletedGaps, &c.before.ObjectMeta)
	}
}
