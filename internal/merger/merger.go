// Package merger is the only writer of Baselines. Each agent writes a share of its own, so no two
// race for an object and no update is lost. The merger folds the shares, decides when learning is
// over, and removes what is no longer needed.
package merger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

const (
	// rest is how long a baseline must be out of use before the cap takes it. A restart of its
	// container, or of the agent, is shorter.
	rest = 10 * time.Minute
	// maxBackoff spaces the attempts at a baseline that cannot be written.
	maxBackoff = 30 * time.Second
	// patience is how many failures end a pass: an outage is not worth a request for each baseline.
	patience = 3
)

// Limits say which Completed baselines are kept. One that is in use always is.
type Limits struct {
	// Retention is how long one is kept out of use.
	Retention time.Duration
	// Max is the most Baseline objects.
	Max int
}

// Options configure a [Merger].
type Options struct {
	Limits
	// Client must not read from a cache.
	Client client.Client
	Logger *slog.Logger
}

// Survey is the cluster as the watches tell it. Its objects need no content, and are not changed.
type Survey struct {
	Baselines map[string]*v1alpha1.Baseline
	Shares    []*v1alpha1.BaselineShare
	// Users holds, by baseline, the nodes whose last report has it for a running subject.
	Users map[string][]string
	// Nodes holds those that exist.
	Nodes map[string]Node
}

// Node is what explains a share that does not come.
type Node struct {
	// Heard is the last renewal of its agent's Lease, or zero.
	Heard time.Time
	// Silence is AgentDown or ReportStale.
	Silence coverage.Reason
}

// Merger is not safe for concurrent use. All that it must not lose is in the API server, so another
// can take over at any time.
type Merger struct {
	Options
	learning map[string]*learning
	// used holds when each baseline was last in use, or first seen.
	used map[string]time.Time
}

// New makes no request.
func New(options Options) *Merger {
	return &Merger{Options: options, learning: map[string]*learning{}, used: map[string]time.Time{}}
}

// Pass brings the baselines up to date. With nothing to change it makes no request.
func (m *Merger) Pass(ctx context.Context, survey Survey, now time.Time) error {
	shares := map[string][]*v1alpha1.BaselineShare{}
	for _, share := range survey.Shares {
		shares[share.Spec.Baseline] = append(shares[share.Spec.Baseline], share)
	}
	for name, object := range survey.Baselines {
		if _, shared := shares[name]; !shared && !completed(object) {
			shares[name] = nil
		}
	}
	maps.DeleteFunc(m.learning, func(name string, _ *learning) bool {
		_, needed := shares[name]
		return !needed
	})

	var failures []error
	for _, name := range slices.Sorted(maps.Keys(shares)) {
		l := m.learning[name]
		if l == nil {
			l = &learning{Options: &m.Options, name: name}
			m.learning[name] = l
		}
		if now.Before(l.retry) {
			continue
		}
		err := l.advance(ctx, &survey, shares[name], now)
		if err == nil {
			l.backoff = 0
			continue
		}
		l.backoff = min(max(2*l.backoff, time.Second), maxBackoff)
		l.retry = now.Add(l.backoff)
		if failures = append(failures, fmt.Errorf("baseline %s: %w", name, err)); len(failures) == patience {
			break
		}
	}
	return errors.Join(append(failures, m.prune(ctx, &survey, now))...)
}

func completed(object *v1alpha1.Baseline) bool {
	return object != nil && object.Status.Phase == v1alpha1.PhaseCompleted
}

// prune deletes the baselines that are past the limits. When one was last used is not written to
// it, so a new leader counts from its own start.
func (m *Merger) prune(ctx context.Context, survey *Survey, now time.Time) error {
	maps.DeleteFunc(m.used, func(name string, _ time.Time) bool { return survey.Baselines[name] == nil })
	var unused []*v1alpha1.Baseline
	for name, object := range survey.Baselines {
		if _, seen := m.used[name]; !seen || len(survey.Users[name]) > 0 || !completed(object) {
			m.used[name] = now
		} else if now.Sub(m.used[name]) >= min(rest, m.Retention) {
			unused = append(unused, object)
		}
	}
	slices.SortFunc(unused, func(a, b *v1alpha1.Baseline) int {
		return cmp.Or(m.used[a.Name].Compare(m.used[b.Name]), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for i, object := range unused {
		idle := now.Sub(m.used[object.Name])
		if idle < m.Retention && len(survey.Baselines)-i <= m.Max {
			break
		}
		if err := remove(ctx, m.Client, &v1alpha1.Baseline{ObjectMeta: identity(object)}); err != nil {
			return fmt.Errorf("delete Baseline %s: %w", object.Name, err)
		}
		m.Logger.Info("deleted a baseline that is out of use", "baseline", object.Name, "for", idle.Round(time.Second))
	}
	return nil
}

func identity(object client.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: object.GetName(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion()}
}
