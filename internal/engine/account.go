package engine

import (
	"fmt"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/text"
)

// account is a subject's side of "observed = delivered + dropped".
type account struct {
	added time.Time
	// tally is the kernel's count as the ledger last heard it, and posted is when that was read.
	tally  bpf.Tally
	posted time.Time
	// received counts the kernel's observations that have reached user space.
	received [bpf.Streams]uint64
	fresh    [bpf.Streams]counts
	// shown is the rules whose watchers have seen the notes in tally.
	shown *ruleset
}

// counts is what user space has counted since the last posting.
type counts struct {
	observed, delivered, noRoom, unresolved uint64
	// late counts execs whose arguments came after a watcher had seen them.
	late uint64
	// slipped counts operations that an enforce policy denies and that were let through.
	slipped       uint64
	slippedTarget string
}

func sourceOfStream(stream bpf.Stream) coverage.Source {
	if stream == bpf.StreamArgs {
		return coverage.ExecTrace
	}
	return behaviorOf(stream).Source()
}

// behind reports whether the kernel has observed anything that has not arrived.
func (b *books) behind(s *Subject, tally bpf.Tally) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for stream, received := range s.received {
		if tally.Observed[stream] > received+tally.Dropped[stream] {
			return true
		}
	}
	return false
}

// post gives the ledger what has been counted since the last time, with a gap for each kind of loss.
// The tally was read no earlier than read.
func (b *books) post(s *Subject, tally bpf.Tally, read time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()

	last, since := s.tally, s.posted
	s.tally, s.posted = tally, read
	if tally == last && s.fresh == [bpf.Streams]counts{} && s.shown == s.inForce {
		return
	}
	lose := func(key coverage.Key, reason coverage.Reason, n uint64, what string) {
		if n == 0 {
			return
		}
		for _, key := range s.rules.sharing(key) {
			b.ledger.Record(key, coverage.Cause{Reason: reason, Message: what}, since, time.Time{})
		}
	}

	b.showNotes(s, tally, last)
	for stream := range bpf.Streams {
		fresh, ringFull := s.fresh[stream], tally.Dropped[stream]-last.Dropped[stream]
		s.fresh[stream] = counts{}
		if fresh == (counts{}) && tally.Observed[stream] == last.Observed[stream] && isOptional(sourceOfStream(stream)) {
			continue // a count would make the ledger expect the source
		}
		b.ledger.Count(sourceOfStream(stream), coverage.Events{
			Observed:  tally.Observed[stream] - last.Observed[stream] + fresh.observed,
			Delivered: fresh.delivered,
			Malformed: tally.Malformed[stream] - last.Malformed[stream],
			Dropped:   map[coverage.DropReason]uint64{coverage.RingFull: ringFull, coverage.FindingsFull: fresh.noRoom},
		})

		observation, enforcement := s.key(behaviorOf(stream), coverage.Observation), s.key(behaviorOf(stream), coverage.Enforcement)
		lose(observation, coverage.EventsDropped, ringFull, "the ring of "+string(sourceOfStream(stream))+" was full")
		lose(observation, coverage.EventsDropped, fresh.noRoom, "there was no room for more findings")
		lose(observation, coverage.EventsDropped, fresh.late, "a program's arguments came too late for detection rules and learning")
		lose(enforcement, coverage.UnobservedRoute, fresh.slipped, text.Safe(fresh.slippedTarget)+" was reached, and could not be refused")
		lose(observation, coverage.UnobservedRoute, fresh.unresolved, unresolvedPath)
		lose(enforcement, coverage.UnobservedRoute, fresh.unresolved, unresolvedPath)
	}
	for _, kind := range []coverage.Kind{coverage.Observation, coverage.Enforcement} {
		eachLoss(&tally, &last, s.rules.rests(s.key(coverage.Network, kind), coverage.DNSQuery),
			func(behavior coverage.Behavior, reason coverage.Reason, n uint64, what string) {
				lose(s.key(behavior, kind), reason, n, what)
			})
	}

	// Nothing tells when such a process ends, so the gap stays open.
	if tally.Escapes > last.Escapes {
		for _, key := range s.rules.keys {
			b.ledger.Raise(key, Escape(), since)
		}
	}
}

const unresolvedPath = "a file's path could not be resolved"

// eachLoss counts, by cause, the operations between two tallies that the kernel could neither report nor refuse.
// If named is set, network rules go by what DNS teaches.
func eachLoss(now, last *bpf.Tally, named bool, lose func(_ coverage.Behavior, _ coverage.Reason, count uint64, what string)) {
	const busy, unreadQuestion = "too many operations were being judged at once", "a DNS question could not be followed"
	unresolved := func(stream bpf.Stream) uint64 { return now.Unresolved[stream] - last.Unresolved[stream] }
	unjudged := func(stream bpf.Stream) uint64 { return now.Unjudged[stream] - last.Unjudged[stream] }
	lose(coverage.Open, coverage.UnobservedRoute, unresolved(bpf.StreamOpen), unresolvedPath)
	lose(coverage.Open, coverage.UnobservedRoute, now.RingOpens-last.RingOpens, "a file was opened through io_uring, which the tracepoint backend cannot see")
	lose(coverage.Exec, coverage.UnobservedRoute, unresolved(bpf.StreamExec), unresolvedPath)
	lose(coverage.Link, coverage.UnobservedRoute, unresolved(bpf.StreamLink), unresolvedPath)
	lose(coverage.Protocol, coverage.UnobservedRoute, unresolved(bpf.StreamProtocol), "a TLS ClientHello had no ALPN within the bytes that are inspected")
	lose(coverage.Protocol, coverage.UnobservedRoute, now.Older-last.Older, "a connection that is older than the rules sent data, and what it speaks is unknown")
	lose(coverage.DNS, coverage.UnobservedRoute, unresolved(bpf.StreamDNS), unreadQuestion)
	for stream := range bpf.Streams {
		lose(behaviorOf(stream), coverage.CapacityExceeded, unjudged(stream), busy)
	}
	if named {
		lose(coverage.Network, coverage.UnobservedRoute, unresolved(bpf.StreamNetwork), "a DNS answer could not be followed, so its names were not learned")
		lose(coverage.Network, coverage.CapacityExceeded, now.Unlearned-last.Unlearned, "there was no room to keep every name that a rule has for an address")
		lose(coverage.Network, coverage.UnobservedRoute, unresolved(bpf.StreamDNS), unreadQuestion)
		lose(coverage.Network, coverage.CapacityExceeded, unjudged(bpf.StreamDNS), busy)
	}
}

// Escape is the cause of the gap that a subject has once a process has left its cgroup.
func Escape() coverage.Cause {
	return coverage.Cause{Reason: coverage.UnobservedRoute, Message: "a process left the cgroup"}
}

// balance accounts for what the kernel observed and nothing received. The final tally must be posted.
func (b *books) balance(s *Subject) {
	b.mu.Lock()
	defer b.mu.Unlock()

	for stream := range bpf.Streams {
		source := sourceOfStream(stream)
		observed := s.tally.Observed[stream]
		missing := observed - min(observed, s.received[stream]+s.tally.Dropped[stream])
		explained := min(missing, b.undecodable[source])
		b.undecodable[source] -= explained
		if missing -= explained; missing == 0 {
			continue
		}
		b.ledger.Count(source, coverage.Events{Dropped: map[coverage.DropReason]uint64{coverage.Unaccounted: missing}})
		cause := coverage.Cause{Reason: coverage.EventsDropped, Message: fmt.Sprintf("%d events of %s never arrived", missing, source)}
		for _, key := range s.rules.sharing(s.key(behaviorOf(stream), coverage.Observation)) {
			b.ledger.Record(key, cause, s.added, time.Time{})
		}
	}
}
