package redlockotel_test

import (
	"context"
	"log/slog"
	"math"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/internal/testenv"
	"github.com/redlock/redlock/redlockotel"
)

// longUp spares a test the restart guard.
var longUp = chaos.WithUptime(math.MaxInt64)

var silent = redlock.WithLogger(slog.New(slog.DiscardHandler))

var grant = redlock.Event{Type: redlock.EventAcquire, Name: "order:1", Kind: redlock.KindWrite, Token: 1, Rounds: 1, Duration: time.Millisecond}

// telemetry is an observer on the real SDKs.
type telemetry struct {
	*redlockotel.Observer
	reader  *sdkmetric.ManualReader
	tracers *sdktrace.TracerProvider
	spans   *tracetest.SpanRecorder
}

func newTelemetry(tb testing.TB, opts ...redlockotel.Option) *telemetry {
	tb.Helper()
	tel := &telemetry{reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	tel.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(tel.spans))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(tel.reader))
	var err error
	tel.Observer, err = redlockotel.New(append(opts, redlockotel.WithMeterProvider(meters), redlockotel.WithTracerProvider(tel.tracers))...)
	require.NoError(tb, err)
	return tel
}

// collect gives each series by its name and its attributes' values; a histogram gives its sum.
func collect(t *testing.T, reader sdkmetric.Reader) map[string]float64 {
	t.Helper()
	var all metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &all))
	values := map[string]float64{}
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			put := func(attrs attribute.Set, value float64) {
				key := strings.TrimPrefix(m.Name, "redlock.")
				for _, attr := range attrs.ToSlice() {
					key += " " + attr.Value.AsString()
				}
				values[key] = value
			}
			var points []metricdata.DataPoint[int64]
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				points = data.DataPoints
			case metricdata.Gauge[int64]:
				points = data.DataPoints
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					put(p.Attributes, p.Sum)
				}
			}
			for _, p := range points {
				put(p.Attributes, float64(p.Value))
			}
		}
	}
	return values
}

// expect checks some series, allowing durations a few round trips.
func (tel *telemetry) expect(t *testing.T, want map[string]float64) {
	t.Helper()
	got := collect(t, tel.reader)
	for key, value := range want {
		if assert.Contains(t, got, key) {
			assert.InDelta(t, value, got[key], 0.05, key)
		}
	}
}

// simulated returns an observed client of three nodes, for a test in virtual time.
func simulated(t *testing.T) (*telemetry, *redlock.Client, *chaos.Cluster) {
	t.Helper()
	tel, cluster := newTelemetry(t), testenv.Simulated(t, 3, longUp)
	client, err := redlock.New(cluster.NewLink().Clients(), redlock.WithObserver(tel), silent)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() }) // some tests leave it no majority
	return tel, client, cluster
}

func lockWithin(ctx context.Context, client *redlock.Client, wait time.Duration, opts ...redlock.LockOption) error {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	_, err := client.Lock(ctx, "x", opts...)
	return err
}

func TestCallsAndLeasesAreMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tel, client, _ := simulated(t)
		thresholds := redlock.WithThresholds(time.Second, time.Second)
		lease, err := client.Lock(t.Context(), "x", redlock.Shared(), thresholds)
		require.NoError(t, err)
		_, err = client.TryLock(t.Context(), "x")
		require.ErrorIs(t, err, redlock.ErrBusy)
		err = lockWithin(t.Context(), client, 3*time.Second, thresholds)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err = client.Lock(ctx, "x")
		require.ErrorIs(t, err, context.Canceled)
		synctest.Wait()
		tel.expect(t, map[string]float64{
			"acquisitions read granted": 1, "acquisitions write granted": 0, "acquisitions write busy": 1,
			"acquisitions write timeout": 1, "acquisitions write canceled": 1, "wait.duration write timeout": 3,
			"long_waits write": 1, "long_waits read": 0, "long_holds read": 1, "leases.held read": 1, "renewals read renewed": 1,
		})
		assert.Positive(t, collect(t, tel.reader)["rounds read"])

		require.NoError(t, lease.Unlock(t.Context()))
		_, err = client.Lock(t.Context(), "y", redlock.Permits(2), redlock.WithMaxHold(time.Second))
		require.NoError(t, err)
		time.Sleep(2 * time.Second)
		require.NoError(t, client.Close())
		_, err = client.Lock(t.Context(), "x")
		require.ErrorIs(t, err, redlock.ErrClosed)
		synctest.Wait()
		tel.expect(t, map[string]float64{
			"leases.ended read released": 1, "hold.duration read released": 4, "leases.held read": 0,
			"leases.ended permit lost": 1, "hold.duration permit lost": 1, "leases.held permit": 0, "acquisitions write error": 1,
		})
	})
}

func TestAnOutageIsMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tel, client, cluster := simulated(t)
		assert.NotContains(t, collect(t, tel.reader), "quorum.spare", "nothing is known yet")
		lease, err := client.Lock(t.Context(), "held")
		require.NoError(t, err)
		time.Sleep(time.Second)
		first := "node.state " + cluster.Addrs()[0]
		synctest.Wait()
		tel.expect(t, map[string]float64{"quorum.spare": 1, first + " ready": 1, first + " down": 0})

		require.NoError(t, cluster.Kill(0))
		time.Sleep(4 * time.Second) // a renewal finds out
		synctest.Wait()
		tel.expect(t, map[string]float64{"quorum.spare": 0, first + " ready": 0, first + " down": 1})

		require.NoError(t, cluster.Kill(1))
		err = lockWithin(t.Context(), client, 4*time.Second)
		require.ErrorIs(t, err, redlock.ErrNoQuorum)
		require.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrNoQuorum)
		synctest.Wait()
		tel.expect(t, map[string]float64{
			"quorum.spare": -1, "acquisitions write no_quorum": 1, "leases.ended write unconfirmed": 1, "leases.held write": 0,
		})
		assert.Positive(t, collect(t, tel.reader)["renewals write failed"])

		require.NoError(t, tel.Close())
		require.NoError(t, tel.Close())
		assert.NotContains(t, collect(t, tel.reader), "quorum.spare")
	})
}

// lateGlobals makes an observer and only then sets the global providers, which works once in a process.
var lateGlobals = sync.OnceValues(func() (*telemetry, error) {
	observer, err := redlockotel.New()
	tel := &telemetry{Observer: observer, reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(tel.reader)))
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(tel.spans)))
	return tel, err
})

func TestCountersStartAtZeroEvenOnAGlobalProviderSetLater(t *testing.T) {
	tel, err := lateGlobals()
	require.NoError(t, err)
	tel.expect(t, map[string]float64{"leases.ended write lost": 0, "acquisitions read no_quorum": 0, "long_holds permit": 0})
	ctx, _ := otel.Tracer("test").Start(t.Context(), "request")
	tel.Observe(ctx, grant)
	assert.Contains(t, collect(t, tel.reader), "wait.duration write granted")
	assert.NotEmpty(t, tel.spans.Ended())
}

func TestNamesStayOutOfMetricsByDefault(t *testing.T) {
	tel := newTelemetry(t)
	tel.Observe(t.Context(), grant)
	tel.expect(t, map[string]float64{"acquisitions write granted": 1})
	for key := range collect(t, tel.reader) {
		assert.NotContains(t, key, "order")
	}
}

func TestGroupsAreValidTextAndBounded(t *testing.T) {
	tel := newTelemetry(t, redlockotel.WithNameGroups(func(name string) string { return strings.TrimPrefix(name, "plain") }))
	observe := func(name string) {
		event := grant
		event.Name = name
		tel.Observe(t.Context(), event)
	}
	observe("plain")
	observe("a\xff")
	observe("a\xfe")
	var callers sync.WaitGroup
	for i := range 299 {
		callers.Go(func() { observe(strconv.Itoa(i)) })
	}
	callers.Wait()
	observe("a\xff")
	tel.expect(t, map[string]float64{
		"acquisitions write granted": 1, "acquisitions a\uFFFD write granted": 3, "leases.ended a\uFFFD write lost": 0,
		"acquisitions other write granted": 200,
	})
}

func TestNilOptionsAreRefused(t *testing.T) {
	for _, opt := range []redlockotel.Option{nil, redlockotel.WithMeterProvider(nil), redlockotel.WithTracerProvider(nil)} {
		_, err := redlockotel.New(opt)
		assert.ErrorIs(t, err, redlock.ErrInvalid)
	}
}
