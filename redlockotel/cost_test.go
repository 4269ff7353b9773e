package redlockotel_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/redlockotel"
	"github.com/redlock/redlock/redlocktest"
)

var byPrefix = redlockotel.WithNameGroups(func(name string) string {
	group, _, _ := strings.Cut(name, ":")
	return group
})

func TestMetricsAllocateNothing(t *testing.T) {
	for _, tel := range []*telemetry{newTelemetry(t), newTelemetry(t, byPrefix, redlockotel.WithClientName("shop"))} {
		ctx, event := t.Context(), grant
		for _, event.Type = range []redlock.EventType{
			redlock.EventAcquire, redlock.EventRenew, redlock.EventRelease, redlock.EventLoss,
			redlock.EventLongWait, redlock.EventLongHold, redlock.EventNode,
		} {
			assert.Zero(t, testing.AllocsPerRun(100, func() { tel.Observe(ctx, event) }), event.Type)
		}
	}
}

// BenchmarkObserve times the two events of a Lock and an Unlock.
func BenchmarkObserve(b *testing.B) {
	release := grant
	release.Type = redlock.EventRelease
	run := func(ctx context.Context, name string, observer redlock.Observer) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				observer.Observe(ctx, grant)
				observer.Observe(ctx, release)
			}
		})
	}
	run(b.Context(), "metrics", newTelemetry(b))
	run(b.Context(), "groups", newTelemetry(b, byPrefix))
	traced := newTelemetry(b)
	traced.tracers.UnregisterSpanProcessor(traced.spans) // it would keep every span
	ctx, _ := sdktrace.NewTracerProvider().Tracer("test").Start(b.Context(), "request")
	run(ctx, "spans", traced)
}

// BenchmarkObserveBusy times the event of a refused TryLock, whose error has to be classified.
func BenchmarkObserveBusy(b *testing.B) {
	client, tel, event := redlocktest.New(b), newTelemetry(b), grant
	_, err := client.Lock(b.Context(), "x")
	require.NoError(b, err)
	_, event.Err = client.TryLock(b.Context(), "x")
	require.ErrorIs(b, event.Err, redlock.ErrBusy)
	b.ReportAllocs()
	for b.Loop() {
		tel.Observe(b.Context(), event)
	}
}
