package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
)

func TestWatchedExecHasItsArgumentsOrAGap(t *testing.T) {
	for wait, inTime := range map[time.Duration]bool{2 * execWait: true, watchedExecWait: false} {
		synctest.Test(t, func(t *testing.T) {
			ledger, s := coverage.New(coverage.Options{}), &Subject{name: "app", rules: &ruleset{}, inForce: &ruleset{}}
			ledger.Expect(s.key(coverage.Exec, coverage.Observation))
			var delivered []finding.Violation
			b := newBooks(ledger, func(v finding.Violation) bool {
				delivered = append(delivered, v)
				return true
			})

			exec := finding.Violation{Verdicts: []finding.Verdict{{Watcher: nobody{}}}, Process: &finding.Process{}}
			b.holdExec(heldExec{subject: s, image: 1, violation: violation{Violation: exec}, since: time.Now()})
			time.Sleep(wait)
			b.releaseExecs(time.Now())
			b.describeExecs(s, 1, &finding.Process{Args: []string{"true"}})
			b.post(s, bpf.Tally{}, time.Now())

			if gaps := ledger.Gaps(); len(delivered) != 1 || (delivered[0].Process.Args != nil) != inTime || (len(gaps) == 0) != inTime {
				t.Errorf("after %v, got %+v and the gaps %+v", wait, delivered, gaps)
			}
		})
	}
}

func TestAnExecThatIsDescribedFirstHasItsNewName(t *testing.T) {
	b := newBooks(coverage.New(coverage.Options{}), nil)
	b.processOf(bpf.Event{Process: bpf.Process{Image: 1, Comm: "dash", Described: true}})
	if got := b.processOf(bpf.Event{Process: bpf.Process{Image: 1, Comm: "parent"}, ArgsFollow: true}).Comm; got != "dash" {
		t.Errorf("the exec's process is %q", got)
	}
	if got := b.processOf(bpf.Event{Process: bpf.Process{Image: 1, Comm: "worker"}}).Comm; got != "worker" {
		t.Errorf("a thread is %q", got)
	}
}
