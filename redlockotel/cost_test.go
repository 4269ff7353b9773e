package redlockotel_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testenv"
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

// BenchmarkThroughput gives the share of throughput that the observer costs on five real servers. A
// client with it and one without take short turns, so that both meet the same noise.
func BenchmarkThroughput(b *testing.B) {
	const callers, pairsPerCaller = 256, 10
	addrs := testenv.Real(b, 5).Addrs()
	var clients [2]*redlock.Client
	for i, opts := range [][]redlock.Option{nil, {redlock.WithObserver(newTelemetry(b, byPrefix))}} {
		client, err := redlock.Open(addrs, append(opts, redlock.WithPrefix(strconv.Itoa(i)), silent)...)
		require.NoError(b, err)
		b.Cleanup(func() { assert.NoError(b, client.Close()) })
		clients[i] = client
	}
	turn := func(client *redlock.Client) float64 {
		start := time.Now()
		group, ctx := errgroup.WithContext(b.Context())
		for caller := range callers {
			group.Go(func() error { return lockRepeatedly(ctx, client, "order:"+strconv.Itoa(caller), pairsPerCaller) })
		}
		require.NoError(b, group.Wait())
		return callers * pairsPerCaller / time.Since(start).Seconds()
	}
	turn(clients[0]) // waits out the restart guard
	turn(clients[1])
	var plain, observed, cost []float64
	for b.Loop() {
		var rates [2]float64
		first := len(cost) % 2
		rates[first] = turn(clients[first])
		rates[1-first] = turn(clients[1-first])
		plain, observed, cost = append(plain, rates[0]), append(observed, rates[1]), append(cost, 100*(1-rates[1]/rates[0]))
	}
	for unit, values := range map[string][]float64{"plain-pairs/s": plain, "observed-pairs/s": observed, "%cost": cost} {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], unit)
	}
}

func lockRepeatedly(ctx context.Context, client *redlock.Client, name string, times int) error {
	for range times {
		lease, err := client.Lock(ctx, name)
		if err != nil {
			return err
		}
		if err := lease.Unlock(ctx); err != nil {
			return err
		}
	}
	return nil
}
