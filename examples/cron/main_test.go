package main

import (
	"context"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/testenv"
)

func TestTwoHostsRunTheJobOnceATick(t *testing.T) {
	for _, lag := range []time.Duration{0, 200 * time.Millisecond} {
		t.Run(lag.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster, start := testenv.Simulated(t, 5), time.Now()
				time.Sleep(500 * time.Millisecond)
				ctx, cancel := context.WithTimeout(t.Context(), 6*time.Second)
				defer cancel()
				firstCtx, stopFirst := context.WithTimeout(ctx, 3*time.Second)
				defer stopFirst()

				ticks := make(chan time.Duration, 100)
				var hosts sync.WaitGroup
				host := func(ctx context.Context, lag time.Duration) {
					locks, err := redlock.New(cluster.NewLink().Clients())
					require.NoError(t, err)
					hosts.Go(func() {
						defer locks.Close()
						now := func() time.Time { return time.Now().Add(-lag) }
						schedule(ctx, locks, time.Second, now, func(_ context.Context, tick time.Time) {
							time.Sleep(10 * time.Millisecond)
							ticks <- tick.Sub(start)
						})
					})
				}
				host(firstCtx, 0) // stops half way, and the other takes over
				host(ctx, lag)
				hosts.Wait()

				close(ticks)
				var seconds []int
				for tick := range ticks {
					seconds = append(seconds, int(tick.Seconds()))
				}
				assert.Equal(t, []int{1, 2, 3, 4, 5, 6}, seconds)
			})
		})
	}
}

type firstLine struct {
	strings.Builder
	stop func()
}

func (w *firstLine) Write(p []byte) (int, error) {
	w.stop()
	return w.Builder.Write(p)
}

func TestRunTakesItsNodesFromTheEnvironment(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	t.Setenv("REDLOCK_NODES", "")
	require.ErrorContains(t, run(ctx, io.Discard, time.Second), "REDLOCK_NODES")
	require.ErrorContains(t, run(ctx, io.Discard, 0), "-every")

	t.Setenv("REDLOCK_NODES", strings.Join(testenv.Embedded(t, 3).Addrs(), ","))
	out := &firstLine{stop: cancel}
	require.NoError(t, run(ctx, out, time.Second))
	assert.Contains(t, out.String(), "running the job for ")
}
