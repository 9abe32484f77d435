package merger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
)

const (
	// settle is how long after the end of a window the last reports and shares may take to come.
	settle = 3 * time.Second
	// Grace is how long after it a node is waited for, before what it has not sent is a gap.
	Grace = 2 * time.Minute
)

// window decides when a baseline has all that it will get. It compares no node's clock with its own.
type window struct {
	// ended is when the window was first seen to be over.
	ended time.Time
	// learners holds the nodes that had the subject at that time, and have it still.
	learners []string
}

func (w *window) over() bool { return !w.ended.IsZero() }

// observe ends the window once a node says so, or its length has passed since the baseline was made.
func (w *window) observe(object *v1alpha1.Baseline, shares []*v1alpha1.BaselineShare, users []string, now time.Time) {
	if w.over() {
		w.learners = slices.DeleteFunc(w.learners, func(node string) bool { return !slices.Contains(users, node) })
		return
	}
	due := object.CreationTimestamp.Time
	if status := &object.Status; status.Until != nil {
		due = due.Add(status.Until.Sub(status.Start.Time))
	}
	final := func(s *v1alpha1.BaselineShare) bool {
		return s.Status.Final && (s.Spec.BaselineUID == "" || s.Spec.BaselineUID == object.UID) && check(s, object) == nil
	}
	if !now.Before(due) || slices.ContainsFunc(shares, final) {
		w.ended, w.learners = now, slices.Clone(users)
	}
}

// awaited returns the nodes that may have seen more than they have sent, sorted.
func (w *window) awaited(shares []*v1alpha1.BaselineShare) []string {
	nodes := map[string]bool{}
	for _, node := range w.learners {
		nodes[node] = true
	}
	for _, share := range shares {
		if share.Status.Final {
			delete(nodes, share.Spec.Node)
		} else if !share.Status.Idle {
			nodes[share.Spec.Node] = true
		}
	}
	return slices.Sorted(maps.Keys(nodes))
}

// ripe reports whether there is nothing more to wait for.
func (w *window) ripe(shares []*v1alpha1.BaselineShare, now time.Time) bool {
	since := now.Sub(w.ended)
	return w.over() && (since >= Grace || since >= settle && len(w.awaited(shares)) == 0)
}

// close ends what was learned, with a gap for each node that is still awaited.
func (w *window) close(learned v1alpha1.Learned, shares []*v1alpha1.BaselineShare, nodes map[string]Node, now time.Time) v1alpha1.Learned {
	end := cmp.Or(learned.Until, &metav1.Time{Time: now}).Time
	for _, share := range shares {
		if last := share.Status.End; last != nil && last.After(end) {
			end = last.Time
		}
	}
	missed := v1alpha1.Learned{Start: learned.Start}
	for _, name := range w.awaited(shares) {
		gap := v1alpha1.BaselineGap{
			Reason: coverage.AgentMissing, Message: "the node was deleted before it sent all that it had learned", Node: name,
			Start: metav1.NewMicroTime(learned.Start.Time), End: new(metav1.NewMicroTime(end)),
		}
		if node, exists := nodes[name]; exists {
			gap.Reason, gap.Message = node.Silence, "the agent did not send all that it had learned within "+Grace.String()+" of the end"
			if node.Heard.After(gap.Start.Time) && node.Heard.Before(end) {
				gap.Start.Time = node.Heard
			}
		}
		missed.Gaps = append(missed.Gaps, gap)
	}
	learned = baseline.Merge(learned, missed)
	learned.End = &metav1.Time{Time: end}
	for i := range learned.Gaps {
		gap := &learned.Gaps[i]
		gap.End = cmp.Or(gap.End, new(metav1.NewMicroTime(end)))
	}
	return learned
}
