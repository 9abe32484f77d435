package run

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/text"
)

// maxTempEntries bounds how much of a temporary folder is read.
const maxTempEntries = 100_000

// lesson is the learning of one command.
type lesson struct {
	file    string
	subject v1alpha1.BaselineSubject
	learner *baseline.Learner
	// earlier is what the file had, but for its content, which the learner has.
	earlier v1alpha1.Learned
	// spare comes before the file is replaced.
	spare func() error
	// start is zero unless the command was started.
	start time.Time
}

// newLesson fails before the command runs if its baseline could not be written afterwards.
func (r run) newLesson() (*lesson, error) {
	if r.Learn == "" {
		return nil, nil
	}
	l := &lesson{file: r.Learn, subject: v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectCommand, Command: baseline.Arguments(r.Argv)}}
	if r.Merge {
		if earlier, err := baseline.Read(r.Learn); err == nil {
			l.subject, l.earlier = earlier.Spec, earlier.Status.Learned
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	l.learner = baseline.NewLearner(baseline.LearnerOptions{Resume: l.earlier.Content, Stable: stablePaths(r.Argv)})
	l.earlier.Content = v1alpha1.BaselineContent{}
	l.spare = func() error { return r.spare(r.Learn, checkBaseline) }
	return l, baseline.CheckWritable(r.Learn)
}

func checkBaseline(in io.Reader) error {
	_, err := baseline.Decode(in)
	return err
}

// stablePaths returns those that may look temporary, but are there before the command: what is in the
// temporary folders, and the way to its working folder and to the files that it is given. One that
// cannot be read just collapses as it would on a node.
func stablePaths(argv []string) map[string]bool {
	stable := map[string]bool{}
	for _, folder := range []string{"/tmp", "/var/tmp", "/dev/shm", os.TempDir()} {
		folder, _ = filepath.EvalSymlinks(folder)
		if dir, err := os.Open(folder); err == nil {
			names, _ := dir.Readdirnames(maxTempEntries)
			dir.Close()
			for _, name := range names {
				stable[filepath.Join(folder, name)] = true
			}
		}
	}
	for _, arg := range append(slices.Clone(argv), ".") {
		file, err := filepath.Abs(arg)
		if err == nil {
			file, err = filepath.EvalSymlinks(file)
		}
		for ; err == nil && file != "/"; file = filepath.Dir(file) {
			stable[file] = true
		}
	}
	return stable
}

// finish writes the baseline, once the subject's books are closed. It leaves the file alone, and returns
// nil, if there is no lesson or the command was not started. A failure of the run may have cost events.
func (l *lesson) finish(ledger *coverage.Ledger, failure error) (*v1alpha1.Baseline, error) {
	if l == nil || l.start.IsZero() {
		return nil, nil
	}
	gaps, end := ledger.Gaps(), time.Now()
	if failure != nil {
		gaps = append(gaps, coverage.Gap{Cause: coverage.CauseOf(failure, coverage.ReaderFailed), Start: l.start, End: end})
	}
	learned := baseline.Merge(l.earlier, baseline.Missed("", gaps, l.start, end))
	learned.StartupSeen, learned.Content = true, l.learner.Content()
	b := baseline.New(l.subject, v1alpha1.PhaseCompleted, learned)
	if err := l.spare(); err != nil {
		return nil, err
	}
	if err := baseline.Write(l.file, b); err != nil {
		return nil, err
	}
	return b, nil
}

func (r run) tellLearned(b *v1alpha1.Baseline) {
	if b == nil {
		r.say("%s was not written", text.Safe(r.Learn))
		return
	}
	c := b.Status.Content
	r.say("%s", fmt.Sprintf("wrote a %s baseline to %s\n  execs: %d, opens: %d, syscalls: %d, capabilities: %d, egress: %d, ingress: %d, names: %d",
		b.Status.Completeness, text.Safe(r.Learn), len(c.Execs), len(c.Opens), len(c.Syscalls), len(c.Capabilities), len(c.Egress), len(c.Ingress), len(c.Names)))
	if shortfall := baseline.Shortfall(b); shortfall != "" {
		r.say("warning: the baseline is Partial: %s", shortfall)
	}
	for _, behavior := range b.Status.NotLearned {
		r.say("warning: %s was not learned, since the kernel cannot give it", text.Safe(string(behavior)))
	}
}
