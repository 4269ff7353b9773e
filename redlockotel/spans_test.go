package redlockotel_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/redlock/redlock"
)

func TestSpansJoinTheCallersTraceEvenAfterItsSpanEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tel, client, _ := simulated(t)
		ctx, request := tel.tracers.Tracer("test").Start(t.Context(), "request")
		start := time.Now()
		lease, err := client.Lock(ctx, "x\xff", redlock.WithThresholds(0, time.Second))
		require.NoError(t, err)
		granted := time.Now()
		_, err = client.TryLock(ctx, "x\xff")
		require.ErrorIs(t, err, redlock.ErrBusy)
		time.Sleep(5 * time.Second) // a renewal, which gives no span
		request.End()
		require.NoError(t, lease.Unlock(ctx))

		synctest.Wait()
		spans := tel.spans.Ended()
		require.Len(t, spans, 4)
		acquire, refused, caller, hold := spans[0], spans[1], spans[2], spans[3]
		assert.Equal(t, []string{"redlock.acquire", "redlock.acquire", "redlock.hold"}, []string{acquire.Name(), refused.Name(), hold.Name()})
		assert.Equal(t, []time.Time{start, granted, granted, time.Now()}, []time.Time{acquire.StartTime(), acquire.EndTime(), hold.StartTime(), hold.EndTime()})
		assert.Equal(t, request.SpanContext(), acquire.Parent())
		assert.Equal(t, request.SpanContext(), hold.Parent())
		assert.ElementsMatch(t, []attribute.KeyValue{
			attribute.String("redlock.name", "x\uFFFD"), attribute.String("redlock.kind", "write"),
			attribute.Int64("redlock.token", lease.Token()), attribute.String("redlock.outcome", "released"),
		}, hold.Attributes())
		assert.Contains(t, refused.Attributes(), attribute.String("redlock.outcome", "busy"))
		assert.Equal(t, codes.Unset, refused.Status().Code)
		require.Len(t, caller.Events(), 1)
		assert.Equal(t, "redlock.long_hold", caller.Events()[0].Name)
	})
}

func TestFailedRenewalsAndALossAreErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tel, client, cluster := simulated(t)
		ctx, _ := tel.tracers.Tracer("test").Start(t.Context(), "request")
		lease, err := client.Lock(ctx, "x")
		require.NoError(t, err)
		require.NoError(t, cluster.Kill(0))
		require.NoError(t, cluster.Kill(1))
		time.Sleep(11 * time.Second)

		synctest.Wait()
		spans := tel.spans.Ended()
		require.Greater(t, len(spans), 2)
		renew, hold := spans[1], spans[len(spans)-1]
		assert.Equal(t, "redlock.renew", renew.Name())
		assert.Equal(t, codes.Error, renew.Status().Code)
		assert.Equal(t, codes.Error, hold.Status().Code)
		assert.Equal(t, lease.Err().Error(), hold.Status().Description)
	})
}

func TestNoSpanIsStartedOutsideAKeptTrace(t *testing.T) {
	tel := newTelemetry(t)
	unsampled := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}})
	tel.Observe(t.Context(), grant)
	tel.Observe(trace.ContextWithSpanContext(t.Context(), unsampled), grant)
	assert.Empty(t, tel.spans.Started())
}
