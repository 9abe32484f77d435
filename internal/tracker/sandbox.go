package tracker

import (
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/workload"
)

// coverSandbox keeps a gap open for every container of a selected pod that has its own kernel,
// started or not, since starting will not help.
func (t *Tracker) coverSandbox(p *pod) {
	if p.Sandbox == "" {
		return
	}
	var keys []coverage.Key
	for _, name := range p.Names {
		if p.Listed && !p.Over {
			subject := workload.Subject{Namespace: p.Namespace, Pod: p.Name, Container: name, ID: string(p.UID)}
			keys = append(keys, p.keys(subject.String())...)
		}
	}

	ledger := t.opts.Ledger
	for _, key := range p.sandboxKeys {
		if len(keys) == 0 {
			ledger.Stop(key.Subject, time.Now())
			t.backlog.Add(ledger.Forget(key.Subject)...)
		} else if !slices.Contains(keys, key) {
			t.backlog.Add(ledger.Withdraw(key)...)
		}
	}
	since := time.Now()
	for _, d := range p.demands("") {
		since = instant.Earliest(since, t.dueSince(d, p.Created, p.sandboxJudged))
	}
	for _, key := range keys {
		if !slices.Contains(p.sandboxKeys, key) {
			ledger.Expect(key)
			ledger.Raise(key, coverage.Cause{Reason: coverage.SandboxedRuntime, Message: "the pod's runtime, " + p.Sandbox + ", has a kernel of its own"}, since)
		}
	}
	p.sandboxKeys, p.sandboxJudged = keys, p.Listed
}
