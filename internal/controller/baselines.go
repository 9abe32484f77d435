package controller

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/merger"
)

// mergeEvery is the time between passes over the baselines.
const mergeEvery = time.Second

// mergeBaselines runs beside the passes that judge, so that large objects delay no status. While it
// fails, the baselines stay Learning, and the rules that need them say so.
func (l *leader) mergeBaselines(ctx context.Context) {
	m := merger.New(merger.Options{Limits: l.Baselines, Client: l.client, Logger: l.Logger})
	for ; ctx.Err() == nil; instant.Sleep(ctx, mergeEvery) {
		if err := m.Pass(ctx, l.inventory.survey(), l.Now()); err != nil && ctx.Err() == nil {
			l.Logger.Error("merging failed", "error", err)
		}
	}
}

func (inv *inventory) baselineChanged(c change[v1alpha1.Baseline]) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if delete(inv.baselines, c.last().Name); c.after != nil {
		inv.baselines[c.after.Name] = c.after
	}
}

func (inv *inventory) shareChanged(c change[v1alpha1.BaselineShare]) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if delete(inv.shares, c.last().Name); c.after != nil {
		inv.shares[c.after.Name] = c.after
	}
}

func (inv *inventory) survey() merger.Survey {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	survey := merger.Survey{
		Baselines: maps.Clone(inv.baselines), Shares: slices.Collect(maps.Values(inv.shares)),
		Users: map[string][]string{}, Nodes: map[string]merger.Node{},
	}
	for name, s := range inv.sites {
		if s.node == nil {
			continue
		}
		node := merger.Node{Heard: s.lease.Stamped, Silence: coverage.ReportStale}
		if s.lease.Stopped {
			node.Silence = coverage.AgentDown
		}
		survey.Nodes[name] = node
		for _, used := range s.baselines {
			survey.Users[used] = append(survey.Users[used], name)
		}
	}
	return survey
}

// baselinesIn returns those that a report gives for its running subjects, each once.
func baselinesIn(report *v1alpha1.NodeReport) []string {
	var names []string
	if report.Host != nil && report.Host.Baseline != "" {
		names = append(names, report.Host.Baseline)
	}
	for _, pod := range report.Pods {
		for _, c := range pod.Containers {
			if c.Baseline != "" && c.Ended == nil && !pod.Gone {
				names = append(names, c.Baseline)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
