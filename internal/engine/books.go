package engine

import (
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/host"
)

const rememberedProcesses = 2048

// books turns events into violations, and keeps count of where each went.
type books struct {
	ledger  *coverage.Ledger
	deliver func(finding.Violation) bool

	mu        sync.Mutex
	bindings  map[bpf.Binding]*binding
	processes *simplelru.LRU[uint64, *finding.Process] // by image
	execs     []heldExec
	// undescribed holds the images of execs that a watcher has seen without their arguments.
	undescribed *simplelru.LRU[uint64, struct{}]
	sightings   []sighting
	// undecodable counts records, by source, that no subject's balance has claimed yet.
	undecodable map[coverage.Source]uint64
}

// binding holds what is needed to make sense of repeats. The kernel's budget bounds it.
type binding struct {
	subject *Subject
	rules   *ruleset
	counted map[bpf.Operation]*counted
}

type counted struct {
	violation violation
	repeats   uint64
}

func newBooks(ledger *coverage.Ledger, deliver func(finding.Violation) bool) *books {
	processes, _ := simplelru.NewLRU[uint64, *finding.Process](rememberedProcesses, nil) // fails only for a size below 1
	undescribed, _ := simplelru.NewLRU[uint64, struct{}](rememberedProcesses, nil)
	return &books{
		ledger: ledger, deliver: deliver, processes: processes, undescribed: undescribed,
		bindings: map[bpf.Binding]*binding{}, undecodable: map[coverage.Source]uint64{},
	}
}

func (b *books) open(id bpf.Binding, s *Subject, rules *ruleset) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bindings[id] = &binding{s, rules, map[bpf.Operation]*counted{}}
}

func (b *books) shut(id bpf.Binding) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.bindings, id)
}

func (b *books) binding(id bpf.Binding) *binding {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bindings[id]
}

func (b *books) handle(source coverage.Source, event bpf.Event, err error) {
	if err != nil {
		b.loseRecord(source, err)
		return
	}
	bound := b.binding(event.Operation.Binding())
	if bound == nil {
		return // its subject's books are closed, and counted it as unaccounted
	}
	s, stream := bound.subject, event.Operation.Stream()
	if s.isCanary {
		b.noteCanary(event)
		return
	}
	at, violated, resolved := bound.rules.verdict(event)

	b.mu.Lock()
	defer b.mu.Unlock()
	process := b.processOf(event)
	if stream == bpf.StreamArgs {
		s.received[stream]++
		s.fresh[stream].delivered++
		b.describeExecs(s, event.Process.Image, process)
		return
	}

	if !resolved {
		s.fresh[stream].unresolved++
	}
	switch {
	case !event.Script && stream != bpf.StreamLink:
		s.received[stream]++
	case violated == bpf.Mask{}:
		return
	default:
		s.fresh[stream].observed++
	}

	v := bound.rules.violation(s, stream, at, violated, event.Refused, process)
	v.Time = v.Time.Add(event.Boot - host.Uptime())
	if event.Counted && bound.counted[event.Operation] == nil {
		bound.counted[event.Operation] = &counted{violation: v}
	}
	if event.ArgsFollow && !b.processes.Contains(event.Process.Image) {
		b.holdExec(heldExec{subject: s, image: event.Process.Image, violation: v, since: time.Now()})
		return
	}
	b.pass(s, stream, v)
}

// judged takes an operation that was refused in user space, which the kernel has not counted.
func (b *books) judged(s *Subject, rules *ruleset, stream bpf.Stream, file string, violated bpf.Mask, process *finding.Process) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.fresh[stream].observed++
	b.pass(s, stream, rules.violation(s, stream, target{text: file}, violated, true, process))
}

// repeat takes the kernel's count for an operation. If its event is still in the ring, a later count will do.
func (b *books) repeat(op bpf.Operation, repeats uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()

	bound := b.bindings[op.Binding()]
	if bound == nil {
		return
	}
	if c := bound.counted[op]; c != nil && repeats > c.repeats {
		v := c.violation
		v.Count, v.Since, v.Time, c.repeats = repeats-c.repeats, bound.subject.posted, time.Now(), repeats
		bound.subject.received[op.Stream()] += v.Count
		b.pass(bound.subject, op.Stream(), v)
	}
}

func (b *books) pass(s *Subject, stream bpf.Stream, v violation) {
	if b.deliver(v.Violation) {
		s.fresh[stream].delivered += v.Count
	} else {
		s.fresh[stream].noRoom += v.Count
	}
	if v.slipped {
		s.fresh[stream].slipped += v.Count
		s.fresh[stream].slippedTarget = v.Target
	}
}

// processOf returns the fullest description that is known.
func (b *books) processOf(event bpf.Event) *finding.Process {
	from := event.Process
	if known, ok := b.processes.Get(from.Image); ok && !from.Described {
		// An exec's own record has the name that the process had before.
		if known.Comm == from.Comm || event.ArgsFollow {
			return known
		}
		thread := *known
		thread.Comm = from.Comm
		return &thread
	}
	process := newProcess(from)
	if event.Operation.Stream() == bpf.StreamExec {
		process.Path = event.Path
	} else if from.Described {
		b.processes.Add(from.Image, process)
	}
	return process
}

func newProcess(from bpf.Process) *finding.Process {
	process := &finding.Process{PID: from.PID, UID: from.UID, Comm: from.Comm, Path: from.Program, Args: from.Args, ArgsCut: from.ArgsCut}
	for _, parent := range from.Parents {
		process.Parents = append(process.Parents, finding.Parent(parent))
	}
	return process
}

func (b *books) loseRecord(source coverage.Source, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.undecodable[source]++
	b.ledger.Count(source, coverage.Events{Dropped: map[coverage.DropReason]uint64{coverage.Undecodable: 1}})
	cause := coverage.CauseOf(fmt.Errorf("decode event: %w", err), coverage.EventsDropped)
	for _, bound := range b.bindings {
		for _, key := range bound.rules.keys {
			if !bound.subject.isCanary && key.Kind == coverage.Observation && bound.rules.rests(key, source) {
				b.record(key, cause)
			}
		}
	}
}

// record adds a gap that reaches back to the last good audit.
func (b *books) record(key coverage.Key, cause coverage.Cause) {
	b.ledger.Record(key, cause, time.Time{}, time.Time{})
}

func (b *books) recordObserved(s *Subject, cause coverage.Cause) {
	for _, key := range s.rules.keys {
		if key.Kind == coverage.Observation {
			b.record(key, cause)
		}
	}
}

func (b *books) recordAll(s *Subject, cause coverage.Cause) {
	for _, key := range s.rules.keys {
		b.record(key, cause)
	}
}
