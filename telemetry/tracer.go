package telemetry

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/log"
	lognoop "go.opentelemetry.io/otel/log/noop"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/sightline-runtime/sightline/coverage"
)

// maxWaiting is the most spans that wait for their links. Any more are sent without.
const maxWaiting = 1024

// tracer makes the spans and the log records of gaps. It is nil if nothing receives either.
type tracer struct {
	provider *Provider
	spans    trace.Tracer
	logs     log.Logger

	mu sync.Mutex
	// gaps holds those of the last call for each node, while there are any.
	gaps map[string][]*followed
	// waiting holds the operations whose effect on the gaps is not known yet.
	waiting []operation
	// reported is when the last report began that was written.
	reported time.Time
}

// operation is something that the process did, and that may have opened or closed gaps.
type operation struct {
	name         string
	began, ended time.Time
	cause        coverage.Cause // zero unless it failed
	attributes   []attribute.KeyValue
	// concerns picks the gaps to link to, from those that are open during the operation.
	concerns func(*followed) bool
	// since, if set, picks those that have changed since then instead.
	since *time.Time
	span  trace.Span
}

func newTracer(p *Provider, spans *sdktrace.TracerProvider) *tracer {
	if spans == nil && p.logs == nil {
		return nil
	}
	t := &tracer{provider: p, spans: tracenoop.Tracer{}, logs: lognoop.Logger{}, gaps: map[string][]*followed{}}
	if spans != nil {
		t.spans = spans.Tracer(scope)
	}
	if p.logs != nil {
		t.logs = p.logs.Logger(scope)
	}
	return t
}

// Tracing reports whether spans or logs go anywhere, and so whether [Provider.Gaps] is worth calling.
func (p *Provider) Tracing() bool { return p != nil && p.tracer != nil }

// operate makes an operation's span. On a node it is held until the gaps are next known.
func (t *tracer) operate(op operation) trace.SpanContext {
	if t == nil {
		return trace.SpanContext{}
	}
	opts := &t.provider.opts
	_, op.span = t.spans.Start(context.Background(), op.name, trace.WithTimestamp(op.began), //nolint:spancheck // end does
		trace.WithAttributes(append(texts(nodeKey, opts.Node, errorKey, string(op.cause.Reason)), op.attributes...)...))
	if op.cause.Reason != "" {
		op.span.SetStatus(codes.Error, validLabel(op.cause.Message))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if opts.Ledger != nil && len(t.waiting) < maxWaiting {
		t.waiting = append(t.waiting, op)
	} else {
		op.end(nil)
	}
	return op.span.SpanContext()
}

// release ends the operations that were over when the gaps were read.
func (t *tracer) release(read time.Time) {
	t.waiting = slices.DeleteFunc(t.waiting, func(op operation) bool {
		over := !op.ended.After(read)
		if over {
			op.end(t.gaps[t.provider.opts.Node])
		}
		return over
	})
}

func (t *tracer) close() {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.release(time.Now())
	}
}

func (op operation) end(gaps []*followed) {
	for _, g := range gaps {
		if effect := op.effect(g); effect != "" {
			op.span.AddLink(trace.Link{SpanContext: g.span, Attributes: texts(effectKey, effect, reasonKey, string(g.Cause.Reason))})
		}
	}
	op.span.End(trace.WithTimestamp(op.ended))
}

// effect says what the operation did to a gap, if it has to do with it.
func (op operation) effect(g *followed) string {
	if op.since != nil {
		switch during := func(t time.Time) bool { return t.After(*op.since) && !t.After(op.began) }; {
		case during(g.seenClosed):
			return "closed"
		case during(g.seen):
			return "opened"
		}
		return ""
	}
	switch {
	case !op.concerns(g) || g.Start.After(op.ended) || !g.open() && g.End.Before(op.began):
		return ""
	case op.cause.Reason == "" && !g.open() && !g.End.After(op.ended.Add(rounding)):
		return "closed"
	case g.seen.After(op.began) && op.name != spanSourceRetry:
		return "opened"
	default:
		return "continued"
	}
}

// Compiled records the compilation of a policy, whose generation is 0 outside a cluster.
func (p *Provider) Compiled(policy string, generation int64, began time.Time, err error) {
	if !p.Tracing() {
		return
	}
	op := operation{name: spanCompile, began: began, ended: time.Now(), attributes: texts(policyKey, policy)}
	// A policy that arrives late finds its containers running, and one that is mended ends its errors.
	op.concerns = func(g *followed) bool {
		return g.Cause.Reason == coverage.AttachedLate || g.Cause.Reason == coverage.RuleError
	}
	if generation > 0 {
		op.attributes = append(op.attributes, attribute.Int64(generationKey, generation))
	}
	if err != nil {
		op.cause = coverage.CauseOf(err, coverage.RuleError)
	}
	p.tracer.operate(op)
}

// Reported records a write of what [Provider.Gaps] had been told when it began.
func (p *Provider) Reported(object string, began time.Time, err error) {
	if !p.Tracing() {
		return
	}
	t := p.tracer
	op := operation{name: spanReport, began: began, ended: time.Now(), attributes: texts(objectKey, object)}
	t.mu.Lock()
	if op.since = new(t.reported); err == nil {
		t.reported = began
	} else {
		op.cause = coverage.CauseOf(err, coverage.ReportStale)
	}
	t.mu.Unlock()
	t.operate(op)
}

// ids gives a gap's span the ids that were chosen when it opened, which links and logs already have.
type ids struct{}

type chosenKey struct{}

func (g ids) NewIDs(ctx context.Context) (traceID trace.TraceID, _ trace.SpanID) {
	if chosen, ok := ctx.Value(chosenKey{}).(trace.SpanContext); ok {
		return chosen.TraceID(), chosen.SpanID()
	}
	rand.Read(traceID[:])
	return traceID, g.NewSpanID(ctx, traceID)
}

func (ids) NewSpanID(context.Context, trace.TraceID) (spanID trace.SpanID) {
	rand.Read(spanID[:])
	return spanID
}
