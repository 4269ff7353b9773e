package main

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// patience is shorter than either library's TTL, so expiry cannot pass for progress.
const patience = 5 * time.Second

func connect(t *testing.T, name string) locker {
	t.Helper()
	c, err := find(contestants, name)
	require.NoError(t, err)
	client, err := c.dial(realBed(t).urls[:baseNodes], 4)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

func within(t *testing.T, d time.Duration) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// redsync publishes nothing when it unlocks, so a redlock waiter has to notice by itself.
func TestAWaiterOfOneLibraryFollowsAHolderOfTheOther(t *testing.T) {
	for _, pair := range [][2]string{
		{redsyncDefault, redlockOpen},
		{redsyncRueidis, redlockNew},
		{redlockOpen, redsyncTuned},
		{redlockNew, redsyncRueidisTuned},
	} {
		t.Run(pair[0]+" then "+pair[1], func(t *testing.T) {
			holder, waiter := connect(t, pair[0]), connect(t, pair[1])
			ctx := within(t, patience)
			held, err := holder.Lock(ctx, t.Name())
			require.NoError(t, err)

			served := make(chan error, 1)
			go func() { served <- lockOnce(ctx, waiter, t.Name()) }()
			select {
			case err := <-served:
				require.FailNow(t, "the waiter returned while the name was held", "error: %v", err)
			case <-time.After(200 * time.Millisecond):
			}
			require.NoError(t, release(held), "the waiter must leave the holder's keys alone")
			require.NoError(t, <-served)
		})
	}
}

func TestRedlockAndRedsyncNeverHoldOneNameTogether(t *testing.T) {
	clients := []locker{connect(t, redlockOpen), connect(t, redlockNew), connect(t, redsyncTuned), connect(t, redsyncRueidisTuned)}
	ctx := within(t, patience)
	var (
		group            errgroup.Group
		inside, overlaps atomic.Int32
	)
	for _, client := range clients {
		group.Go(func() error {
			for range 25 {
				held, err := client.Lock(ctx, t.Name())
				if err != nil {
					return err
				}
				if inside.Add(1) > 1 {
					overlaps.Add(1)
				}
				time.Sleep(sectionLength)
				inside.Add(-1)
				if err := release(held); err != nil {
					return err
				}
				time.Sleep(sectionLength) // lets the other library in
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	assert.Zero(t, overlaps.Load())
}
