package controller

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/judge"
)

// batch is the work of one pass.
type batch struct {
	changes
	// policies has the rules after the policies, and each sorted by name.
	policies  []knownPolicy
	daemonSet *appsv1.DaemonSet
	// labels is nil unless the scope has changed.
	labels map[string]labels.Set
	// evidence holds the sites to judge again, and gone those that have nothing left to judge.
	evidence map[string]judge.Evidence
	gone     []string
	// desired is the least number of nodes to expect.
	desired int32
}

func (b *batch) touchesNodes() bool { return b.everything || len(b.evidence) > 0 || len(b.gone) > 0 }

// take returns what has changed since the given verdicts, and extends those that a renewal leaves as they are.
func (inv *inventory) take(verdicts map[string]*judge.NodeVerdict, now time.Time) batch {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	b := batch{changes: inv.pending, daemonSet: inv.daemonSet, evidence: map[string]judge.Evidence{}}
	b.everything = b.everything || !inv.leading
	inv.leading, inv.pending = true, changes{namespaces: map[string]bool{}}

	b.policies = slices.SortedFunc(maps.Values(inv.policies), func(a, b knownPolicy) int { return a.compiled.Compare(b.compiled) })
	if b.everything || len(b.namespaces) > 0 {
		b.labels = maps.Clone(inv.namespaces)
	}
	inv.removed = slices.DeleteFunc(inv.removed, func(t time.Time) bool { return now.Sub(t) > judge.Grace })
	if inv.daemonSet != nil {
		b.desired = inv.daemonSet.Status.DesiredNumberScheduled - int32(len(inv.removed))
	}
	for name := range verdicts {
		if s := inv.sites[name]; s == nil || s.idle() {
			b.gone = append(b.gone, name)
		}
	}
	for name, s := range inv.sites {
		if s.idle() || !s.changed(verdicts[name], now) && !b.everything && !s.hasPodIn(b.namespaces) {
			continue
		}
		pods := slices.AppendSeq(make([]*judge.Pod, 0, len(s.pods)+len(s.departed)), maps.Values(s.pods))
		b.evidence[name] = judge.Evidence{Node: s.node, Pods: append(pods, s.departed...), Report: s.report, Lease: s.lease.Lease}
		s.dirty, s.departed = len(s.departed) > 0, nil
	}
	return b
}

func (s *site) idle() bool { return s.node == nil && len(s.pods) == 0 }

func (s *site) changed(verdict *judge.NodeVerdict, now time.Time) bool {
	decided, renewed := s.lease.decide(now), s.renewed
	s.renewed = false
	return s.dirty || decided || verdict == nil || renewed && !verdict.Extend(s.lease.Lease) || verdict.Due(now)
}

func (s *site) hasPodIn(namespaces map[string]bool) bool {
	if len(namespaces) == 0 {
		return false
	}
	for _, pod := range s.pods {
		if namespaces[pod.Namespace] {
			return true
		}
	}
	return false
}

// unacknowledged reports whether a node has a Lease that does not yet say that a revision is recorded.
func (inv *inventory) unacknowledged(node string, revision heartbeat.Revision) bool {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	s := inv.sites[node]
	return s != nil && s.lease.exists && !s.lease.recorded.Includes(revision)
}
