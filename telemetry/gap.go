package telemetry

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/trace"

	"github.com/sightline-runtime/sightline/coverage"
)

const (
	maxNamedWorkloads = 20
	// rounding is how much later than in the ledger a gap may end in a report.
	rounding = time.Microsecond
)

// Gap is a gap as people are shown it: one interval and cause, which workloads and behaviors may share.
type Gap struct {
	Cause coverage.Cause
	// End is zero while it is open.
	Start, End             time.Time
	Unobserved, Unenforced []coverage.Behavior
	// Workloads is empty for a gap of the node's own.
	Workloads []Workload
}

func (g *Gap) open() bool { return g.End.IsZero() }

// needs reports whether something that the gap lacks depends on a source.
func (g *Gap) needs(source coverage.Source) bool {
	needs := func(kind coverage.Kind) func(coverage.Behavior) bool {
		return func(b coverage.Behavior) bool { return slices.Contains(b.Needs(kind), source) }
	}
	return slices.ContainsFunc(g.Unobserved, needs(coverage.Observation)) || slices.ContainsFunc(g.Unenforced, needs(coverage.Enforcement))
}

// continues reports whether g can be what has become of an open gap. Its start may have been moved,
// and it may have gained or lost members.
func (g *Gap) continues(old *followed) bool {
	return g.Cause.Reason == old.Cause.Reason && !g.Start.After(old.seen) && (g.open() || !g.End.Before(old.Start)) &&
		meet(g.Workloads, old.Workloads) && (meet(g.Unobserved, old.Unobserved) && len(g.Unobserved) > 0 || meet(g.Unenforced, old.Unenforced) &&
		(len(g.Unenforced) > 0 || len(g.Unobserved)+len(old.Unobserved) == 0))
}

// meet reports whether two lists share an item, or are both empty.
func meet[T comparable](a, b []T) bool {
	return len(a)+len(b) == 0 || slices.ContainsFunc(a, func(item T) bool { return slices.Contains(b, item) })
}

type digest [sha256.Size]byte

// digest stands for all of a gap but its message, or for all but its end too.
func (g *Gap) digest(node string, withEnd bool) digest {
	var end int64
	if withEnd && !g.open() {
		end = g.End.UnixNano()
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q %s %d %d %s %s %q", node, g.Cause.Reason, g.Start.UnixNano(), end, g.Unobserved, g.Unenforced, g.Workloads))
}

// followed is a gap that has been announced.
type followed struct {
	Gap
	state digest
	span  trace.SpanContext
	// seen is when the gaps were read that first had it, and seenClosed those that first had its end.
	seen, seenClosed time.Time
}

// Gaps takes a node's gaps as they were at the given time: all that are open, and those that have
// closed since the last call. A closed one may be given again. Each gap gets a log record when it
// opens, and a span and another record when it closes. The caller must not change them afterwards.
func (p *Provider) Gaps(node string, read time.Time, gaps []Gap) {
	if !p.Tracing() {
		return
	}
	t := p.tracer
	t.mu.Lock()
	defer t.mu.Unlock()

	if now := t.follow(node, read, gaps); len(now) > 0 {
		t.gaps[node] = now
	} else {
		delete(t.gaps, node)
	}
	t.release(read)
}

func (t *tracer) follow(node string, read time.Time, gaps []Gap) (now []*followed) {
	before, taken := map[digest]*followed{}, map[trace.SpanID]bool{}
	for _, old := range t.gaps[node] {
		before[old.state], taken[old.span.SpanID()] = old, true
	}
	var changed []*followed
	for _, g := range gaps {
		state := g.digest(node, true)
		if old := before[state]; old != nil {
			old.Cause = g.Cause
			now = append(now, old)
			delete(before, state)
		} else {
			changed = append(changed, &followed{Gap: g, state: state, seen: read})
		}
	}
	left := slices.DeleteFunc(t.gaps[node], func(old *followed) bool { return !old.open() || before[old.state] != old })

	// When some members of a gap recover, those that do not keep its identity.
	for _, open := range []bool{true, false} {
		for _, g := range changed {
			if g.open() != open {
				continue
			}
			if i := slices.IndexFunc(left, g.continues); i >= 0 {
				g.span, g.seen = left[i].span, left[i].seen
				left = slices.Delete(left, i, i+1)
			} else {
				g.span = g.identify(node, taken)
				t.announce(node, g, eventGapOpened, g.Start)
			}
			t.note(node, g, read)
		}
	}
	for _, old := range left {
		t.announce(node, old, eventGapClosed, read, attribute.Bool(withdrawnKey, true))
	}
	return append(now, changed...)
}

// identify derives a new gap's ids from the gap, so that an agent which restarts, and finds it in
// its journal, gives it the same ones.
func (g *Gap) identify(node string, taken map[trace.SpanID]bool) trace.SpanContext {
	sum := g.digest(node, false)
	for taken[trace.SpanID(sum[16:24])] {
		whole := g.digest(node, true)
		sum = sha256.Sum256(append(sum[:], whole[:]...))
	}
	taken[trace.SpanID(sum[16:24])] = true
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID(sum[:16]), SpanID: trace.SpanID(sum[16:24]), TraceFlags: trace.FlagsSampled})
}

// note makes a gap that has changed the exemplar of its failures, and sends it if it has closed.
func (t *tracer) note(node string, g *followed, read time.Time) {
	if t.provider.opts.Ledger != nil {
		for _, behavior := range slices.Concat(g.Unobserved, g.Unenforced) {
			t.provider.exemplars.note(failure{behavior: behavior, reason: g.Cause.Reason}, g.span)
			for _, source := range behavior.Needs(coverage.Observation) {
				t.provider.exemplars.note(failure{source: source, reason: g.Cause.Reason}, g.span)
			}
		}
	}
	if g.open() {
		return
	}
	g.seenClosed = read
	_, span := t.spans.Start(context.WithValue(context.Background(), chosenKey{}, g.span), spanGap,
		trace.WithTimestamp(g.Start), trace.WithAttributes(g.attributes(node)...))
	span.SetStatus(codes.Error, validLabel(g.Cause.Message))
	span.End(trace.WithTimestamp(g.End))
	t.announce(node, g, eventGapClosed, g.End)
}

func (t *tracer) announce(node string, g *followed, event string, at time.Time, more ...attribute.KeyValue) {
	var record log.Record
	severity := log.SeverityInfo
	if event == eventGapOpened {
		severity = log.SeverityWarn
	}
	record.SetEventName(event)
	record.SetTimestamp(at)
	record.SetSeverity(severity)
	record.SetSeverityText(severity.String())
	record.SetBody(attribute.StringValue(validLabel(g.Cause.Message)))
	record.AddAttributes(append(g.attributes(node), more...)...)
	t.logs.Emit(trace.ContextWithSpanContext(context.Background(), g.span), record)
}

func (g *Gap) attributes(node string) []attribute.KeyValue {
	var names []string
	for _, w := range g.Workloads[:min(len(g.Workloads), maxNamedWorkloads)] {
		names = append(names, validLabel(strings.Trim(w.Namespace+"/"+w.Pod+"/"+w.Container, "/")))
	}
	reason := g.Cause.Reason
	attributes := append(texts(nodeKey, node, reasonKey, string(reason), errorKey, string(reason), stateKey, string(reason.State())),
		behaviors(unobservedKey, g.Unobserved), behaviors(unenforcedKey, g.Unenforced),
		attribute.Int(countKey, len(g.Workloads)), attribute.StringSlice(workloadsKey, names))
	if len(g.Workloads) == 1 {
		attributes = append(attributes, g.Workloads[0].attributes()...)
	}
	return attributes
}

func behaviors(key string, list []coverage.Behavior) attribute.KeyValue {
	names := make([]string, len(list))
	for i, behavior := range list {
		names[i] = string(behavior)
	}
	return attribute.StringSlice(key, names)
}
