package tracker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/feed"
	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/selection"
	"github.com/sightline-runtime/sightline/policy"
)

// catalogue holds every policy in the cluster, by name.
type catalogue []entry

type entry struct {
	journal.Policy
	*generation // nil if none has compiled
}

// generation is one that has compiled.
type generation struct {
	live       *feed.Policy
	stop       func() // nil until it is followed
	selector   selection.Selector
	exceptions map[string]selection.Selector
	// first is set if no earlier generation was known. Then it cannot have applied before it was
	// created, and was not applied at any time since.
	first bool

	// variants holds what compiled is for the pods that have the same exceptions, by their names.
	compiled *policy.Policy
	variants map[string]*rules
}

// rules is a policy as some pods have it for some time. Its address stands for it.
type rules struct {
	policy  policy.Policy
	created time.Time
	of      *generation
}

func (t *Tracker) compile(stored journal.Policy) (g *generation, err error) {
	began := time.Now()
	defer func() { t.opts.Telemetry.Compiled(stored.Name, stored.InForce, began, err) }()

	g = &generation{exceptions: map[string]selection.Selector{}, variants: map[string]*rules{}}
	object := &v1alpha1.RuntimePolicy{ObjectMeta: metav1.ObjectMeta{Name: stored.Name, Generation: stored.InForce}, Spec: *stored.Spec}
	if g.live, err = feed.New(t.opts.Feeds, object, stored.Inputs); err != nil {
		return nil, err
	}
	if g.selector, err = selection.New(stored.Spec); err != nil {
		return nil, err
	}
	for _, exception := range stored.Spec.Exceptions {
		if g.exceptions[exception.Name], err = selection.OfException(exception); err != nil {
			return nil, err
		}
	}
	g.compiled = g.live.State().Compiled
	return g, nil
}

// updatePolicies takes the cluster's. Only a new generation is compiled, and if that fails, the last
// good one stays. The controller tells the user why.
func (t *Tracker) updatePolicies(policies []*v1alpha1.RuntimePolicy) {
	known := map[types.UID]entry{}
	for _, e := range t.policies {
		known[e.UID] = e
	}
	var updated catalogue
	for _, rp := range policies {
		e := known[rp.UID]
		if rp.Generation > e.Generation {
			e.Name, e.UID, e.Created, e.Generation = rp.Name, rp.UID, rp.CreationTimestamp.Time, rp.Generation
			next := e.Policy
			next.InForce, next.Spec, next.Inputs.New = rp.Generation, &rp.Spec, e.generation == nil
			if compiled, err := t.compile(next); err != nil {
				t.opts.Log.Warn("policy does not compile", "policy", e.Name, "generation", e.Generation, "inForce", e.InForce, "error", err)
			} else {
				t.opts.Log.Info("policy compiled", "policy", e.Name, "generation", e.Generation)
				compiled.first = e.generation == nil
				e = entry{next, compiled}
			}
		}
		updated = append(updated, e)
	}
	slices.SortFunc(updated, func(a, b entry) int { return cmp.Compare(a.Name, b.Name) })
	for _, old := range t.policies {
		kept := slices.ContainsFunc(updated, func(e entry) bool { return e.generation == old.generation })
		if !kept && old.generation != nil && old.stop != nil {
			old.stop()
		}
	}
	t.policies = updated
}

// follow takes up what has been fetched, resolved or has lapsed since the last pass. That work is
// done in a goroutine for each policy.
func (t *Tracker) follow(ctx context.Context) {
	exceptions := map[string][]string{}
	for i := range t.policies {
		e := &t.policies[i]
		if e.generation == nil {
			continue
		}
		if e.stop == nil {
			e.stop = t.keepCurrent(ctx, e.live)
		}
		state := e.live.State()
		if e.Inputs = state.Inputs; state.Compiled != e.compiled {
			e.compiled, e.variants = state.Compiled, map[string]*rules{}
		}
		exceptions[e.Name] = slices.Collect(maps.Keys(e.exceptions))
	}
	t.opts.Screen.Expect(exceptions)
}

func (t *Tracker) keepCurrent(ctx context.Context, live *feed.Policy) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	t.following.Go(func() { live.Run(ctx, func() { signal(t.wake) }) })
	return stop
}

// settlePolicies is called once every container has been through the catalogue.
func (t *Tracker) settlePolicies() {
	used := map[*rules]bool{}
	for _, p := range t.pods {
		for _, r := range p.chosen {
			used[r] = true
		}
	}
	for _, d := range t.detections {
		if d.detector != nil {
			d.detector.first = false
		}
	}
	for _, e := range t.policies {
		if e.generation != nil {
			e.first = false
			maps.DeleteFunc(e.variants, func(_ string, r *rules) bool { return !used[r] })
		}
	}
}

// choose finds the policies, rules and sensors that select a pod.
func (t *Tracker) choose(p *pod) {
	if t.view != nil {
		if labels, ok := t.view.Namespace(p.Namespace); ok {
			p.NamespaceLabels = labels
		}
	}
	namespace := p.NamespaceLabels
	if namespace == nil {
		namespace = map[string]string{"kubernetes.io/metadata.name": p.Namespace}
	}

	var next plan
	if !selection.Excluded(t.opts.Home, p.Namespace, p.Labels) {
		next.chosen = slices.Grow(next.chosen, len(p.chosen))
		for _, e := range t.policies {
			if e.generation != nil && e.selector.Matches(p.Labels, namespace) {
				next.chosen = append(next.chosen, e.rulesFor(p, namespace))
			}
		}
		next.detectors = t.detectors(v1alpha1.ScopeContainer, func(s selection.RuleSelector) bool { return s.Matches(p.Labels, namespace) })
		next.sensors = t.opts.Sensors.Duties(false)
	}
	p.selectBy(next)
	t.coverSandbox(p)
	t.identify(p)
}

// rulesFor gives a pod no exception that goes by the labels of a namespace which is not known yet.
func (e entry) rulesFor(p *pod, namespace labels.Set) *rules {
	var names []string
	for _, exception := range e.Spec.Exceptions {
		if (p.NamespaceLabels != nil || exception.NamespaceSelector == nil) && e.exceptions[exception.Name].Matches(p.Labels, namespace) {
			names = append(names, exception.Name)
		}
	}
	key := strings.Join(names, " ")
	if e.variants[key] == nil {
		e.variants[key] = &rules{policy: e.compiled.Excepting(names), created: e.Created, of: e.generation}
	}
	return e.variants[key]
}

// setOf leaves out the policies that have no effect, and is empty unless one asks for something. An
// enforce policy that only allows asks for nothing, but its lists add to those of the others.
func setOf(chosen []*rules) (set policy.Set) {
	asked := false
	for _, r := range chosen {
		p := r.policy
		asks := len(p.Behaviors()) > 0
		allows := p.Network.AllowAll || p.Protocol.AllowAll || len(p.Network.Allow)+len(p.Protocol.Allow) > 0
		if asked = asked || asks; asks || allows && p.Enforces() {
			set = append(set, p)
		}
	}
	if !asked {
		return nil
	}
	return set
}
