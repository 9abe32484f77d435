package standalone

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/detect"
	"github.com/sightline-runtime/sightline/internal/feed"
	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/policyfile"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/policy"
	"github.com/sightline-runtime/sightline/telemetry"
)

// rereadInterval is how often a folder with a problem is read though it has not changed: the cause
// may have been a passing one, such as a lack of descriptors.
const rereadInterval = 30 * time.Second

// folder holds the policies and rules that are in force. A file counts whole or not at all: one with
// a problem keeps what it last held that was good, and does not hold up the others.
type folder struct {
	path      string
	feeds     feed.Options
	telemetry *telemetry.Provider

	sentinel sentinel
	lastRead time.Time
	// policies and rules are by name.
	policies  map[string]*filedPolicy
	rules     map[string]*filedRule
	following sync.WaitGroup
	// problems keep a file from being in force as it is written, and notes do not. They are safe to print.
	problems, notes []string
}

type filedPolicy struct {
	file   string
	object *v1alpha1.RuntimePolicy
	live   *feed.Policy
	stop   func() // nil until it is followed
}

type filedRule struct {
	file   string
	object *v1alpha1.DetectionRule
	*detect.Rule
}

// open reads the folder, given what an earlier run had of it.
func (f *folder) open(stored []journal.File) {
	f.policies, f.rules = map[string]*filedPolicy{}, map[string]*filedRule{}
	// What no longer compiles is left to the folder, which has either mended it or is told of it.
	for _, file := range stored {
		name := text.Original(file.Name)
		for _, p := range file.Policies {
			if live, err := feed.New(f.feeds, p.Object, p.Inputs); err == nil {
				f.policies[p.Object.Name] = &filedPolicy{file: name, object: p.Object, live: live}
			}
		}
		for _, object := range file.Rules {
			if rule, err := detect.Compile(object); err == nil {
				f.rules[object.Name] = &filedRule{name, object, rule}
			}
		}
	}
	f.sentinel.take(signFolder(f.path))
	f.read()
}

// poll reads the folder if that is due, and reports whether it did.
func (f *folder) poll() bool {
	changed := f.sentinel.changed(signFolder(f.path))
	if !changed && (len(f.problems) == 0 || time.Since(f.lastRead) < rereadInterval || f.sentinel.seen != f.sentinel.taken) {
		return false
	}
	f.read()
	return true
}

func (f *folder) read() {
	f.lastRead, f.problems, f.notes = time.Now(), nil, nil
	bundle := policyfile.LoadFolder(f.path)
	bad := map[string]bool{}
	for _, problem := range bundle.Errors {
		bad[problem.File], f.problems = true, append(f.problems, problem.String())
	}
	for _, note := range bundle.Notes {
		f.notes = append(f.notes, note.String())
	}

	policies, rules := map[string]*filedPolicy{}, map[string]*filedRule{}
	for _, source := range bundle.Sources {
		if bad[source.File] {
			continue
		}
		if p, err := f.compile(source); err != nil {
			bad[source.File], f.problems = true, append(f.problems, source.String()+": "+text.Safe(err.Error()))
		} else {
			policies[source.Object.Name] = p
		}
	}
	for i, source := range bundle.RuleSources {
		switch name, rule := source.Object.Name, bundle.Rules[i]; {
		case bad[source.File]:
		case rule.Scope != v1alpha1.ScopeHost:
			f.notes = append(f.notes, source.String()+": skipped: rule "+text.Safe(name)+" does not have the scope Host")
		case f.rules[name] != nil && reflect.DeepEqual(f.rules[name].object, source.Object):
			rules[name] = &filedRule{filepath.Base(source.File), source.Object, f.rules[name].Rule}
		default:
			rules[name] = &filedRule{filepath.Base(source.File), source.Object, rule}
		}
	}

	unusable := func(file string) bool { return bad[f.path] || bad[f.path+"/"+file] }
	for name, p := range f.policies {
		if policies[name] == nil && unusable(p.file) {
			policies[name] = p
		}
		if policies[name] != p && p.stop != nil {
			p.stop()
		}
	}
	for name, r := range f.rules {
		if rules[name] == nil && unusable(r.file) {
			rules[name] = r
		}
	}
	f.policies, f.rules = policies, rules
}

// compile returns the policy that is in force if it has not changed, and otherwise hands its lists on.
func (f *folder) compile(source policyfile.Source) (*filedPolicy, error) {
	file, inputs := filepath.Base(source.File), policy.Inputs{New: true}
	if old := f.policies[source.Object.Name]; old != nil {
		if reflect.DeepEqual(old.object, source.Object) {
			old.file = file
			return old, nil
		}
		inputs = old.live.State().Inputs
	}
	began := time.Now()
	live, err := feed.New(f.feeds, source.Object, inputs)
	f.telemetry.Compiled(source.Object.Name, 0, began, err)
	return &filedPolicy{file: file, object: source.Object, live: live}, err
}

// follow keeps each policy's lists and exceptions current, until the context ends or it is replaced.
func (f *folder) follow(ctx context.Context) {
	for _, p := range f.policies {
		if p.stop == nil {
			p.stop = f.keepCurrent(ctx, p.live)
		}
	}
}

func (f *folder) keepCurrent(ctx context.Context, live *feed.Policy) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	f.following.Go(func() { live.Run(ctx, func() {}) }) // the next pass finds the change
	return stop
}

// inForce returns what applies now, by name. Each address stays the same until there is a change.
func (f *folder) inForce() (policies []*policy.Policy, rules []*detect.Rule) {
	for _, p := range byName(f.policies) {
		policies = append(policies, p.live.State().Compiled)
	}
	for _, r := range byName(f.rules) {
		rules = append(rules, r.Rule)
	}
	return policies, rules
}

// exceptions returns the names of each policy's, lapsed or not.
func (f *folder) exceptions() map[string][]string {
	written := map[string][]string{}
	for name, p := range f.policies {
		written[name] = nil
		for _, exception := range p.object.Spec.Exceptions {
			written[name] = append(written[name], exception.Name)
		}
	}
	return written
}

// stored returns what open takes.
func (f *folder) stored() (stored []journal.File) {
	files := map[string]*journal.File{}
	file := func(name string) *journal.File {
		files[name] = cmp.Or(files[name], &journal.File{Name: text.Exact(name)})
		return files[name]
	}
	for _, p := range byName(f.policies) {
		in := file(p.file)
		in.Policies = append(in.Policies, journal.FilePolicy{Object: p.object, Inputs: p.live.State().Inputs})
	}
	for _, r := range byName(f.rules) {
		in := file(r.file)
		in.Rules = append(in.Rules, r.object)
	}
	for _, file := range byName(files) {
		stored = append(stored, *file)
	}
	return stored
}

func byName[T any](all map[string]T) (values []T) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		values = append(values, all[name])
	}
	return values
}
