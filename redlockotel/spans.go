package redlockotel

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/redlock/redlock"
)

// spans adds to the trace of the call that asked for a lock. An event arrives when what it describes is
// over, so each span is started in the past and ended at once.
type spans struct {
	tracer trace.Tracer
	common []attribute.KeyValue
}

func (s *spans) record(ctx context.Context, event *redlock.Event, result outcome) {
	// A sampled span stops recording when it ends, and a lease may well outlive it.
	caller := trace.SpanFromContext(ctx)
	if result == renewed || !caller.IsRecording() && !caller.SpanContext().IsSampled() {
		return
	}
	attrs := with(s.common, nameKey.String(validText(event.Name)), kindKey.String(string(event.Kind)))
	if event.Token != 0 {
		attrs = append(attrs, tokenKey.Int64(event.Token))
	}
	var name string
	switch event.Type {
	case redlock.EventLongWait:
		caller.AddEvent("redlock.long_wait", trace.WithTimestamp(event.Time), trace.WithAttributes(attrs...))
		return
	case redlock.EventLongHold:
		caller.AddEvent("redlock.long_hold", trace.WithTimestamp(event.Time), trace.WithAttributes(attrs...))
		return
	case redlock.EventAcquire:
		name, attrs = "redlock.acquire", append(attrs, roundsKey.Int(event.Rounds))
	case redlock.EventRenew:
		name = "redlock.renew"
	default:
		name = "redlock.hold"
	}
	attrs = append(attrs, outcomeKey.String(outcomeLabels[result]))
	end := event.Time
	_, span := s.tracer.Start(ctx, name, trace.WithTimestamp(end.Add(-event.Duration)), trace.WithAttributes(attrs...))
	if event.Err != nil && result != busy && result != canceled { // those two are answers that the caller asked for
		span.SetStatus(codes.Error, validText(event.Err.Error()))
	}
	span.End(trace.WithTimestamp(end))
}
