package tracker

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/container"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/selection"
	"github.com/sightline-runtime/sightline/internal/workload"
)

const (
	// linger is how long a pod that has gone stays known, and in reports.
	linger = time.Minute
	// maxLingering is the most such pods.
	maxLingering = 250
	// keptInstances is how many ended instances of a container are remembered. A pod's status names two.
	keptInstances = 3
)

// pod is in the inventory from its first sighting, before anything is attached and whatever comes of that.
type pod struct {
	journal.Pod // its Containers are unused
	containers  []*instance

	plan
	// selectedBy outlasts the plan: it names what last selected the pod, until it lingers no more.
	selectedBy *selectors
	// deselected and departed are when it lost its last policy, and when it and its containers had gone.
	deselected, departed time.Time

	sandboxKeys   []coverage.Key
	sandboxJudged bool
}

type selectors struct{ policies, rules []string }

// instance is one run of a container.
type instance struct {
	journal.Container
	name        string // as a subject, once that has been asked for
	cgroupsPath string
	seen        time.Time
	// exited is when it is said to have ended. One that has been found ends only when its cgroup is
	// empty, so that no mistake of another program can disarm it.
	exited time.Time

	found      *container.Instance
	retry      retry
	resolution *resolution
	covering
	// guessed is set while it is taken to have started when the agent heard of it.
	guessed bool
	// missed is set if it has ended without being found, and the gap for its run is yet to be recorded.
	missed bool
}

func (p *pod) container(id string) *instance {
	if i := slices.IndexFunc(p.containers, func(c *instance) bool { return c.ID == id }); i >= 0 {
		return p.containers[i]
	}
	return nil
}

func (p *pod) subject(c *instance) string {
	if c.name == "" {
		c.name = workload.Subject{Namespace: p.Namespace, Pod: p.Name, Container: c.Name, ID: selection.ShortID(c.ID)}.String()
	}
	return c.name
}

func (p *pod) running() bool {
	return slices.ContainsFunc(p.containers, func(c *instance) bool { return c.Ended.IsZero() })
}

func (p *pod) selectBy(next plan) {
	if !next.empty() && !next.equal(p.plan) {
		p.selectedBy, p.deselected = &selectors{rules: next.ruleNames()}, time.Time{}
		for _, r := range next.chosen {
			p.selectedBy.policies = append(p.selectedBy.policies, r.policy.Name)
		}
	} else if next.empty() && !p.empty() {
		p.deselected = time.Now()
	}
	p.plan = next
}

func (t *Tracker) sortedPods() []*pod {
	return slices.SortedFunc(maps.Values(t.pods), func(a, b *pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
}

// merge takes the API server's word for the policies and rules, and for which pods there are.
func (t *Tracker) merge(cluster workload.Cluster) {
	t.hearOfNode(cluster.Node)
	t.view = &cluster
	t.updatePolicies(cluster.Policies)
	t.updateDetections(cluster.Rules)
	listed := map[*pod]bool{}
	for _, sighting := range cluster.Pods {
		p := t.see(sighting)
		p.APIUID, p.Labels, p.Names, p.Over = sighting.APIUID, sighting.Labels, sighting.Names, sighting.Over
		p.Details, p.Listed, listed[p] = sighting.Details, true, true
	}
	for _, p := range t.pods {
		p.Listed = listed[p]
	}
}

// see adds what is new in a sighting. The runtime knows a pod's labels only as they were at its start.
func (t *Tracker) see(sighting workload.Pod) *pod {
	p := t.pods[sighting.UID]
	if p == nil {
		p = &pod{Pod: journal.Pod{UID: sighting.UID, Namespace: sighting.Namespace, Name: sighting.Name, Labels: sighting.Labels}}
		t.pods[p.UID] = p
	}
	p.Created = cmp.Or(p.Created, sighting.Created)
	if slices.ContainsFunc(t.opts.Sandboxes, func(word string) bool { return strings.Contains(sighting.Runtime, word) }) {
		p.Sandbox = cmp.Or(p.Sandbox, sighting.Runtime)
	}

	for _, seen := range sighting.Containers {
		c := p.container(seen.ID)
		if c == nil {
			c = &instance{Container: journal.Container{ID: seen.ID, Name: seen.Name, Started: cmp.Or(seen.Started, time.Now())}, seen: time.Now()}
			c.guessed, c.Judged, p.containers = seen.Started.IsZero(), seen.Failed, append(p.containers, c)
		}
		if c.guessed && !seen.Started.IsZero() {
			c.guessed, c.missed, c.Started = false, c.missed || c.Cgroup == 0 && !c.Ended.IsZero() && !seen.Failed, instant.Earliest(c.Started, seen.Started)
		}
		c.cgroupsPath, c.exited = cmp.Or(c.cgroupsPath, seen.CgroupsPath), cmp.Or(c.exited, seen.Ended)
		c.Digest, c.RuntimeImage = cmp.Or(c.Digest, seen.Digest), cmp.Or(c.RuntimeImage, seen.RuntimeImage)
	}
	return p
}

// prune forgets what nobody will mention again.
func (t *Tracker) prune() {
	var lingering []*pod
	for _, p := range t.pods {
		p.pruneInstances()
		if !p.deselected.IsZero() && time.Since(p.deselected) > linger {
			p.selectedBy, p.deselected = nil, time.Time{}
		}
		if p.Listed || p.running() {
			p.departed = time.Time{}
			continue
		}
		p.departed = cmp.Or(p.departed, time.Now())
		lingering = append(lingering, p)
	}
	slices.SortFunc(lingering, func(a, b *pod) int { return b.departed.Compare(a.departed) })
	for i, p := range lingering {
		if i >= maxLingering || time.Since(p.departed) > linger {
			for _, c := range p.containers {
				c.member.Leave()
			}
			delete(t.pods, p.UID)
		}
	}
}

func (p *pod) pruneInstances() {
	slices.SortStableFunc(p.containers, func(a, b *instance) int { return a.Started.Compare(b.Started) })
	later := map[string]int{}
	for _, c := range p.containers {
		later[c.Name]++
	}
	p.containers = slices.DeleteFunc(p.containers, func(c *instance) bool {
		later[c.Name]--
		old := !c.Ended.IsZero() && later[c.Name] >= keptInstances
		if old {
			c.member.Leave()
		}
		return old
	})
}

func (t *Tracker) closeContainers() {
	for _, p := range t.pods {
		for _, c := range p.containers {
			c.release()
		}
	}
}
