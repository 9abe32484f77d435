package checker

import (
	"maps"
	"slices"
)

const (
	// Receiver is the name of the sink that sends to whatever records the findings.
	Receiver = "receiver"
	// describer is the source that adds arguments to the events of another.
	describer = "exec-trace"
)

// checkConserved balances each account, and compares each two of one run with what the workload and
// the receiver counted between them.
func (t *trial) checkConserved() {
	last := map[string]Account{}
	for _, a := range t.Accounts {
		i := t.episodeAt(a.At)
		for _, name := range slices.Sorted(maps.Keys(a.Sources)) {
			if e := a.Sources[name]; e.Observed != e.Delivered+e.Dropped {
				t.object(i, Conserved, "the events of %s on %s do not add up: %+v", name, a.Node, e)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(a.Sinks)) {
			if s := a.Sinks[name]; s.Produced != s.Sent+s.Suppressed+s.Dropped+s.Queued {
				t.object(i, Conserved, "the counts of the sink %s on %s do not add up: %+v", name, a.Node, s)
			}
		}
		if _, ok := a.Sinks[Receiver]; !ok || len(a.Sources) == 0 {
			t.object(i, Conserved, "the metrics of %s lack the events or the sink", a.Node)
		}
		if before, ok := last[a.Node]; ok && before.Run == a.Run {
			t.compare(i, before, a)
		}
		last[a.Node] = a
	}
}

func (t *trial) compare(episode int, before, after Account) {
	was, is := before.total(), after.total()
	sent, received := after.Sinks[Receiver].Sent-before.Sinks[Receiver].Sent, after.Records-before.Records
	if sent != received {
		t.object(episode, Conserved, "%s sent %d records, and %d arrived", after.Node, sent, received)
	}
	delivered, counted := is.Delivered-was.Delivered, after.Counted-before.Counted
	if dropped := after.Sinks[Receiver].Dropped > before.Sinks[Receiver].Dropped; counted > delivered || counted < delivered && !dropped {
		t.object(episode, Conserved, "%s delivered %d events, and findings of %d arrived", after.Node, delivered, counted)
	}

	// Where events are only dropped or held up, the kernel has to count every one.
	blinding := func(g Gap) []string {
		if g.Reason == "EventsDropped" || g.Reason == "ExportFailing" {
			return nil
		}
		return g.Unobserved
	}
	var made, hidden int
	for _, op := range t.Operations {
		if t.Nodes[op.Subject] == after.Node && op.overlaps(Span{before.At, after.At}) {
			if made += op.Count; t.inGap(op, blinding) {
				hidden += op.Count
			}
		}
	}
	if observed := is.Observed - was.Observed; observed > made || observed < made-hidden {
		t.object(episode, Conserved, "%s observed %d events of %d operations, of which %d lie in gaps", after.Node, observed, made, hidden)
	}
}

func (a Account) total() (sum Events) {
	for name, e := range a.Sources {
		if name != describer {
			sum.Observed, sum.Delivered = sum.Observed+e.Observed, sum.Delivered+e.Delivered
		}
	}
	return sum
}
