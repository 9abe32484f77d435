package engine

import (
	"slices"
	"sync"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
)

// ruleset is a subject's policies and watches at one time. It never changes, so an event can be read by the
// rules that it was judged under.
type ruleset struct {
	rootfs.Armed
	root rootfs.Root
	// keys has those that rest on the kernel, and so not the standing ones.
	keys []coverage.Key
	// needs has the sources of each key.
	needs map[coverage.Key][]coverage.Source
	// excuses has the exceptions of each stream, in the order of their bits.
	excuses [bpf.Streams][]excuse
	watches watch.Set
	// watchers has, for each bit of a stream after those of the exceptions, the position of its watch.
	watchers [bpf.Streams][]int
	// unresolved is why the paths of the watches are as they were written.
	unresolved error
	// guarded has the policies for a guard. judged has the watches too, for scripts and links.
	guarded, judged func() (*bpf.Rules, error)
}

type excuse struct {
	policy int
	name   string
}

func newRuleset(name string, armed rootfs.Armed, watches watch.Set, root rootfs.Root) *ruleset {
	r := &ruleset{
		Armed: armed, root: root, keys: Keys(name, armed.Policies), needs: map[coverage.Key][]coverage.Source{},
		watches: watches,
	}
	r.guarded = sync.OnceValues(func() (*bpf.Rules, error) {
		rules, err := compile(armed.Policies)
		return &rules, err
	})
	r.judged = sync.OnceValues(func() (*bpf.Rules, error) {
		rules, err := r.compile(withKnown)
		if err != nil {
			return r.guarded() // as in the kernel, and the watches have their gap
		}
		return &bpf.Rules{Exec: rules.Exec, Link: rules.Link}, nil
	})
	for i, p := range r.Policies {
		for _, key := range Keys(name, policy.Set{p}) {
			r.need(key, p.Needs(key.Behavior, key.Kind))
		}
		addExcuses(&r.excuses[bpf.StreamOpen], i, p.Open)
		addExcuses(&r.excuses[bpf.StreamExec], i, p.Exec)
		addExcuses(&r.excuses[bpf.StreamNetwork], i, p.Network)
		addExcuses(&r.excuses[bpf.StreamProtocol], i, p.Protocol)
		addExcuses(&r.excuses[bpf.StreamDNS], i, p.DNS)
	}
	for i, w := range watches.Watches {
		r.observe(name, w.Behavior, w.Needs())
		if w.Serves != "" {
			r.observe(name, w.Serves, append(w.Needs(), w.Serves.Source()))
		}
		if bits := bitsOf(w); bits > 0 {
			stream := StreamOf(w.Behavior)
			r.watchers[stream] = append(r.watchers[stream], slices.Repeat([]int{i}, bits)...)
		}
	}
	return r
}

func (r *ruleset) observe(name string, behavior coverage.Behavior, sources []coverage.Source) {
	key := coverage.Key{Subject: name, Behavior: behavior, Kind: coverage.Observation}
	if !slices.Contains(r.keys, key) {
		r.keys = append(r.keys, key)
	}
	r.need(key, sources)
}

// sharing returns a key, and those of the sensors that have a gap whenever it has.
func (r *ruleset) sharing(key coverage.Key) []coverage.Key {
	keys := []coverage.Key{key}
	for _, w := range r.watches.Watches {
		if w.Serves != "" && w.Behavior == key.Behavior && key.Kind == coverage.Observation {
			keys = append(keys, coverage.Key{Subject: key.Subject, Behavior: w.Serves, Kind: key.Kind})
		}
	}
	return keys
}

func (r *ruleset) need(key coverage.Key, sources []coverage.Source) {
	for _, source := range sources {
		if !r.rests(key, source) {
			r.needs[key] = append(r.needs[key], source)
		}
	}
}

func addExcuses[T comparable](to *[]excuse, position int, rules policy.Rules[T]) {
	for _, e := range rules.Except {
		*to = append(*to, excuse{position, e.Name})
	}
}

// rests reports whether a key needs a source.
func (r *ruleset) rests(key coverage.Key, source coverage.Source) bool {
	return slices.Contains(r.needs[key], source)
}

// hookedBy returns the keys that need some programs on the subject's cgroup.
func (r *ruleset) hookedBy(hooks bpf.Hooks) (keys []coverage.Key) {
	behavior := map[bpf.Hooks]coverage.Behavior{
		bpf.Cgroup: coverage.Network, bpf.Protocols: coverage.Protocol, bpf.Ingress: coverage.Ingress, bpf.Traffic: coverage.Flow,
	}[hooks]
	for _, key := range r.keys {
		if key.Behavior == behavior || hooks == bpf.DNS && r.rests(key, coverage.DNSQuery) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Keys returns what policies expect of a subject.
func Keys(subject string, policies policy.Set) (keys []coverage.Key) {
	add := func(behavior coverage.Behavior, kind coverage.Kind) {
		if key := (coverage.Key{Subject: subject, Behavior: behavior, Kind: kind}); !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	for _, p := range policies {
		for _, behavior := range p.Behaviors() {
			add(behavior, coverage.Observation)
			if p.Enforces() {
				add(behavior, coverage.Enforcement)
			}
		}
	}
	return keys
}
