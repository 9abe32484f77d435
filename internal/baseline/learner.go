package baseline

import (
	"sync"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
)

// slack is how many bytes a learner takes in before it collapses and trims what it has.
const slack = 256 << 10

// LearnerOptions configures a Learner. The zero value is usable.
type LearnerOptions struct {
	// Resume is what was learned earlier.
	Resume v1alpha1.BaselineContent
	// Stable holds paths that were there before the subject, and so are not temporary whatever their names.
	Stable map[string]bool
}

// Learner gathers what a subject does. It is safe for concurrent use, and its size is bounded.
type Learner struct {
	stable map[string]bool

	mu  sync.Mutex
	set *set
	// unsettled counts the bytes that were added since the set was settled.
	unsettled int
	// content is nil if something was added since it was made.
	content *v1alpha1.BaselineContent
}

// NewLearner returns a learner that has seen nothing but what it resumes from.
func NewLearner(opts LearnerOptions) *Learner {
	return &Learner{stable: opts.Stable, set: newSet(opts.Resume)}
}

// Watches returns what the learner has to be shown.
func (l *Learner) Watches() (watches []watch.Watch) {
	for _, behavior := range Behaviors() {
		watches = append(watches, watch.Watch{
			Watcher: l, Behavior: behavior, Domains: behavior == coverage.Network,
			Bitmap: behavior == coverage.Syscall || behavior == coverage.Capability,
		})
	}
	return watches
}

// See learns an operation, which is never a finding.
func (l *Learner) See(v finding.Violation) (finding.Verdict, bool) {
	var line string
	if v.Behavior == coverage.Exec {
		line = commandLine(v.Process.Args)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.add(v, line) {
		l.content = nil
		if l.unsettled += len(v.Target) + len(v.Flow.Domain) + len(line) + entryCost; l.unsettled > slack {
			l.settle()
		}
	}
	return finding.Verdict{}, false
}

// add reports whether the operation was new. What could not be resolved is never learned, since it
// would stand for every such path.
func (l *Learner) add(v finding.Violation, line string) bool {
	s := l.set
	if v.Target == finding.Unresolved || v.Target == "" {
		return false
	}
	switch v.Behavior {
	case coverage.Open:
		if s.opened(v.Target, v.Flags) {
			return false
		}
		addFlags(s.opens, place{text: v.Target}, v.Flags)
		return true
	case coverage.Exec:
		applet := appletOf(v.Target, policy.Invoked(v.Target, v.Process.Args))
		if s.ran(v.Target, func(p program) bool {
			return p[applet] != nil && (line == "" || p[applet].more || p[applet].lines[line])
		}) {
			return false
		}
		if r := programAt(s.execs, place{text: v.Target}).runsAs(applet); line != "" {
			r.lines[line] = true
		}
		return true
	case coverage.Network:
		return v.Flow.Peer.IsValid() && insert(s.peers, peerOf(v.Flow))
	default:
		return s.words[v.Behavior] != nil && insert(s.words[v.Behavior], text.Exact(v.Target))
	}
}

func insert[K comparable](keys map[K]bool, key K) (isNew bool) {
	isNew, keys[key] = !keys[key], true
	return isNew
}

func (l *Learner) settle() {
	l.set.settle(l.stable)
	l.unsettled = 0
}

// Content returns what has been learned, which must not be changed. It costs nothing while nothing is new.
func (l *Learner) Content() v1alpha1.BaselineContent {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.content == nil {
		l.settle()
		l.content = new(l.set.content())
	}
	return *l.content
}
