package standalone

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/stored"
	"github.com/sightline-runtime/sightline/internal/text"
)

// saveInterval is the most of a baseline's learning that a crash can lose.
const saveInterval = 10 * time.Second

// learning is the host's baseline, from its first window to its use. Its file is the truth: a new
// one is taken up, and without one the host is learned again.
type learning struct {
	path    string
	subject v1alpha1.BaselineSubject
	period  time.Duration

	sentinel sentinel
	// Exactly one of learner and index is set.
	learner *baseline.Learner
	index   *baseline.Index
	// earlier is what other runs have learned. since is when this one began to, or zero until it has.
	earlier      v1alpha1.Learned
	since, until time.Time
	// current is nil until the window has begun. stored is set if the file holds it.
	current *v1alpha1.Baseline
	stored  bool
	tried   time.Time
	// warning tells of a file that was set aside, and failure of the last write. Both are safe to print.
	warning, failure string
}

// load takes up what the file holds.
func (l *learning) load() {
	b, err := l.read()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		l.warning = "the host is learned again: " + text.Safe(stored.SetAside("its baseline", l.path, err).Error())
	}
	l.sentinel.take(signFile(l.path))
	l.current, l.stored, l.since, l.earlier, l.learner = b, b != nil, time.Time{}, v1alpha1.Learned{}, nil
	if l.index != nil {
		return
	}
	if b != nil {
		l.earlier = b.Status.Learned
	}
	l.learner = baseline.NewLearner(baseline.LearnerOptions{Resume: l.earlier.Content})
	l.earlier.Content = v1alpha1.BaselineContent{}
}

func (l *learning) read() (b *v1alpha1.Baseline, err error) {
	l.index = nil
	if b, err = baseline.Read(l.path); err != nil {
		return nil, err
	}
	if b.Spec.Kind != v1alpha1.SubjectHost || b.Spec.HostGeneration != l.subject.HostGeneration {
		return nil, fmt.Errorf("baseline %s is not of this host's generation, %s", text.Safe(l.path), l.subject.HostGeneration)
	}
	if b.Status.Phase == v1alpha1.PhaseCompleted {
		if l.index, err = baseline.NewIndex(b); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// poll loads the file if someone else has changed or removed it.
func (l *learning) poll() {
	if l.sentinel.changed(signFile(l.path)) {
		l.warning = ""
		l.load()
	}
}

// waiting reports whether there is a learner whose window has not begun.
func (l *learning) waiting() bool { return l.learner != nil && l.since.IsZero() }

// begin opens this run's part of the window, once the learner is being shown what the host does. The
// time since an earlier run paused it is a gap, and does not count towards the period.
func (l *learning) begin(now, paused time.Time) {
	l.since, l.until = now, now.Add(l.period)
	if l.earlier.Until == nil {
		return
	}
	start := l.earlier.Start.Time
	paused = instant.Earliest(instant.Latest(paused, start), now)
	l.until = now.Add(l.earlier.Until.Sub(paused))

	ended := new(metav1.NewMicroTime(paused.UTC().Truncate(time.Microsecond)))
	for i, g := range l.earlier.Gaps {
		if g.End == nil {
			if l.earlier.Gaps[i].End = ended; ended.Before(&g.Start) {
				l.earlier.Gaps[i].End = new(g.Start)
			}
		}
	}
	down := coverage.Gap{
		Cause: coverage.Cause{Reason: coverage.AgentDown, Message: "the agent was restarted"},
		Start: instant.Latest(start, paused.Add(-saveInterval)), End: now,
	}
	l.earlier.Until = nil
	l.earlier = baseline.Merge(l.earlier, baseline.Missed(l.subject.Node, []coverage.Gap{down}, start, time.Time{}))
}

// due reports whether the window is over.
func (l *learning) due(now time.Time) bool {
	return l.learner != nil && !l.since.IsZero() && !now.Before(l.until)
}

// spoiled reports whether gaps have come that make Partial of a baseline which still reads as Full.
func (l *learning) spoiled(gaps []coverage.Gap) bool {
	return l.learner != nil && l.current != nil && l.current.Status.Completeness == v1alpha1.Full &&
		len(baseline.Missed(l.subject.Node, gaps, l.since, time.Time{}).Gaps) > 0
}

// note brings the baseline up to date with the learner and the host's gaps. With an end, it completes it.
func (l *learning) note(gaps []coverage.Gap, end time.Time) {
	if l.learner == nil || l.since.IsZero() {
		return
	}
	learned := baseline.Merge(l.earlier, baseline.Missed(l.subject.Node, gaps, l.since, end))
	learned.Content, learned.Until = l.learner.Content(), new(metav1.NewTime(l.until.UTC().Truncate(time.Second)))
	phase := v1alpha1.PhaseLearning
	if !end.IsZero() {
		phase = v1alpha1.PhaseCompleted
	}
	b := baseline.New(l.subject, phase, learned)
	l.stored = l.stored && equality.Semantic.DeepEqual(b, l.current)
	l.current = b
	if end.IsZero() {
		return
	}
	if index, err := baseline.NewIndex(b); err != nil {
		l.warning, l.learner, l.since = "the host is learned again: "+err.Error(), baseline.NewLearner(baseline.LearnerOptions{}), time.Time{}
		l.current, l.earlier = nil, v1alpha1.Learned{}
	} else {
		l.index, l.learner = index, nil
	}
}

// save writes the baseline unless the file holds it, or has just been changed by someone else.
func (l *learning) save() {
	l.tried = time.Now()
	if l.stored || l.current == nil || signFile(l.path) != l.sentinel.taken {
		return
	}
	err := os.MkdirAll(filepath.Dir(l.path), 0o700)
	if err == nil {
		err = baseline.Write(l.path, l.current)
	}
	if l.stored, l.failure = err == nil, ""; err != nil {
		l.failure = "the baseline is not stored: " + text.Safe(err.Error())
	}
	l.sentinel.take(signFile(l.path))
}

// cause says why there is no index.
func (l *learning) cause() coverage.Cause {
	if l.index != nil {
		return coverage.Cause{}
	}
	return coverage.Cause{Reason: coverage.BaselineLearning, Message: "the host's baseline is being learned"}
}
