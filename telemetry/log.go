package telemetry

import (
	"context"
	"log/slog"

	"go.opentelemetry.io/contrib/bridges/otelslog"
)

// Logger returns a logger that also sends over OTLP whatever the given one writes.
func (p *Provider) Logger(local *slog.Logger) *slog.Logger {
	if p == nil || p.logs == nil {
		return local
	}
	remote := otelslog.NewHandler(scope, otelslog.WithLoggerProvider(p.logs))
	return slog.New(slog.NewMultiHandler(local.Handler(), bridge{remote, local.Handler()}))
}

// bridge keeps to the level of the local log, and makes text UTF-8: one bad byte would have a whole batch refused.
type bridge struct{ remote, local slog.Handler }

func (b bridge) Enabled(ctx context.Context, level slog.Level) bool {
	return b.local.Enabled(ctx, level)
}

func (b bridge) Handle(ctx context.Context, record slog.Record) error {
	valid := slog.NewRecord(record.Time, record.Level, validLabel(record.Message), record.PC)
	record.Attrs(func(a slog.Attr) bool {
		valid.AddAttrs(validAttr(a))
		return true
	})
	return b.remote.Handle(ctx, valid)
}

func (b bridge) WithAttrs(attrs []slog.Attr) slog.Handler {
	valid := make([]slog.Attr, len(attrs))
	for i, a := range attrs {
		valid[i] = validAttr(a)
	}
	return bridge{b.remote.WithAttrs(valid), b.local}
}

func (b bridge) WithGroup(name string) slog.Handler { return bridge{b.remote.WithGroup(name), b.local} }

func validAttr(a slog.Attr) slog.Attr {
	if value := a.Value.Resolve(); value.Kind() == slog.KindString || value.Kind() == slog.KindAny || value.Kind() == slog.KindGroup {
		return slog.String(a.Key, validLabel(value.String()))
	}
	return a
}
