package detect

import (
	"cmp"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/policy"
)

const (
	// maxMessage is the most bytes of a message that a finding has.
	maxMessage = 1024
	// repeatDelay is how late the repeats that the kernel counts are dated.
	repeatDelay = time.Second
)

// watcher is one rule at work on one subject.
type watcher struct {
	rule    *Rule
	subject string
	pod     func() *policy.Pod
	known   policy.Baseline // nil unless it is Completed
	ledger  *coverage.Ledger
}

// See implements [finding.Watcher].
func (w *watcher) See(v finding.Violation) (finding.Verdict, bool) {
	r, pod := w.rule, &policy.Pod{}
	if w.pod != nil {
		pod = w.pod()
	}
	event := v.Event(pod)
	holds, err := r.Holds(event, w.known)
	if !holds && err == nil {
		return finding.Verdict{}, false
	}
	// The condition judges the real arguments, but a message or an error leaves the node.
	if r.ReadsArguments() && len(v.Process.Args) > 0 {
		args := finding.Redact(v.Process.Args)
		if event.Invoked = policy.Invoked(v.Target, args); event.Argv != nil {
			event.Argv = args
		}
		if err != nil {
			_, err = r.Holds(event, w.known)
			err = cmp.Or[error](err, policy.FieldError{Field: "spec.condition", Message: "failed on a secret in the arguments, so an operation was not judged"})
		}
	}
	if err != nil {
		w.fail(err, v.Time)
		return finding.Verdict{}, false
	}

	message, err := r.Says(event, w.known)
	if err != nil {
		r.unsaid.CompareAndSwap(nil, new(err))
	}
	return finding.Verdict{
		Policy: r.Name, Generation: r.Generation, Action: finding.Reported,
		Detection: &finding.Detection{Severity: r.Severity, MITRE: r.MITRE, Message: text.Head(message, maxMessage), Cooldown: r.Cooldown},
	}, true
}

func (w *watcher) fail(err error, at time.Time) {
	w.rule.unjudged.CompareAndSwap(nil, &err)
	key := coverage.Key{Subject: w.subject, Behavior: coverage.Rule, Kind: coverage.Observation}
	cause := coverage.Cause{Reason: coverage.RuleError, Message: "rule " + w.rule.Name + ": " + err.Error()}
	w.ledger.Record(key, cause, at.Add(-repeatDelay), time.Time{})
}

// lookups is an index as expressions ask it.
type lookups struct{ *baseline.Index }

func (l lookups) OpenedWith(path string, names []string) bool {
	flags, err := finding.ParseOpenFlags(names)
	return err == nil && l.Index.OpenedWith(path, flags)
}
