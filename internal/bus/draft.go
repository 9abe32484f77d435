package bus

import (
	"crypto/sha256"
	"encoding/hex"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/text"
)

// draft is a record without the parts that cost time, which are left to the first sink that needs
// them. All sinks share it.
type draft struct {
	subject string
	since   time.Time // no operation that it stands for is older
	record  finding.Record
	actor   func() finding.Actor
	once    sync.Once
}

func (b *Bus) draft(v finding.Violation, verdict finding.Verdict) *draft {
	at := v.Time.UTC()
	d := &draft{subject: v.Subject, since: instant.First(v.Since, v.Time), actor: b.command.actor, record: finding.Record{
		Kind: finding.KindViolation, Policy: verdict.Policy, Generation: verdict.Generation, Action: verdict.Action,
		Behavior: v.Behavior, Target: text.Exact(v.Target), Count: v.Count, Time: at, First: at, Last: at,
		Domain: text.Exact(v.Flow.Domain), Protocol: v.Flow.Protocol, ALPN: text.Exact(v.Flow.ALPN),
		Coverage: b.opts.Ledger.State(v.Subject, v.Behavior),
	}}
	if rule := verdict.Detection; rule != nil {
		d.record.Kind, d.record.Severity, d.record.MITRE, d.record.Message = finding.KindDetection, rule.Severity, rule.MITRE, text.Exact(rule.Message)
	}
	if r := v.Reading; r != nil {
		d.record.Kind, d.record.Severity, d.record.Message = finding.Kind(v.Behavior), r.Severity, text.Exact(r.Message)
		d.record.First, d.record.Particulars = instant.First(r.First, at).UTC(), r.Particulars
	}
	if v.Flow.Peer.IsValid() {
		d.record.Peer = v.Flow.Peer.String()
	}
	if b.opts.Workload != nil {
		d.record.Workload = b.opts.Workload(v.Subject)
	}
	return d
}

func (d *draft) add(v finding.Violation) {
	r, at := &d.record, v.Time.UTC()
	r.Count += v.Count
	if at.Before(r.First) {
		r.First = at
	}
	if at.After(r.Last) {
		r.Time, r.Last = at, at
	}
}

func earlier(a, b *draft) int { return a.record.First.Compare(b.record.First) }

func (d *draft) finish() *finding.Record {
	r := &d.record
	d.once.Do(func() {
		// Receivers keep fingerprints, so this must stay what %q makes of a []string.
		quoted := append(make([]byte, 0, 512), '[')
		for _, part := range []string{r.Node, d.subject + r.HostGeneration, string(r.Kind), r.Policy, string(r.Behavior), r.Target, string(r.Action)} {
			quoted = append(strconv.AppendQuote(quoted, part), ' ')
		}
		quoted[len(quoted)-1] = ']'
		sum := sha256.Sum256(quoted)
		r.Fingerprint, r.Process = hex.EncodeToString(sum[:16]), d.actor()
	})
	return r
}

// command remembers the latest process, since most findings have the same as the one before.
type command struct {
	process *finding.Process
	hash    uint64
	actor   func() finding.Actor
	hasher  maphash.Hash
}

func (c *command) become(p *finding.Process) {
	if p == c.process {
		return
	}
	c.hasher.Reset()
	maphash.WriteComparable(&c.hasher, p.UID)
	for _, part := range slices.Concat([]string{p.Path}, p.Args) {
		_, _ = c.hasher.WriteString(part) // neither can fail
		_ = c.hasher.WriteByte(0)
	}
	c.process, c.hash, c.actor = p, c.hasher.Sum64(), sync.OnceValue(p.Actor)
}

// maxRepeats is the most findings whose repeats are summed. Those of others go one by one.
const maxRepeats = 4096

// repeats holds the findings that were passed on lately, each with the sum of its repeats since, or nil.
type repeats map[repeatKey]*draft

// repeatKey has the command line, so that another use of a program is not taken for a repeat.
type repeatKey struct {
	subject, policy, target string
	// message and detected tell a rule's findings from each other, and from a policy's.
	message    string
	detected   bool
	generation int64
	action     finding.Action
	behavior   coverage.Behavior
	flow       finding.Flow
	command    uint64
}

func keyOf(v finding.Violation, verdict finding.Verdict, command uint64) repeatKey {
	key := repeatKey{v.Subject, verdict.Policy, v.Target, "", false, verdict.Generation, verdict.Action, v.Behavior, v.Flow, command}
	if verdict.Detection != nil {
		key.message, key.detected = verdict.Detection.Message, true
	}
	return key
}

// collect takes the sums, earliest first, and forgets the findings that have not been repeated.
func (r repeats) collect() []*draft {
	maps.DeleteFunc(r, func(_ repeatKey, sum *draft) bool { return sum == nil })
	sums := slices.SortedFunc(maps.Values(r), earlier)
	for key := range r {
		r[key] = nil
	}
	return sums
}
