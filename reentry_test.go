package redlock_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
)

func TestReentrySendsNothingAndLeavesTheOuterLeaseAlone(t *testing.T) {
	simulate(t, func(r *rig) {
		c := r.warm()
		outer := r.lock(c, "x", redlock.And("y"))
		c.Settle()
		requests, until := c.Requests(0), outer.Until()
		require.NoError(r, c.Do(outer.Context(), "x", func(ctx context.Context, inner *redlock.Lease) error {
			assert.Equal(r, outer.Token(), inner.Token())
			assert.Equal(r, until, inner.Until())
			assert.ErrorIs(r, outer.Downgrade(ctx), redlock.ErrInvalid)
			_, err := inner.Detach()
			assert.ErrorIs(r, err, redlock.ErrInvalid)
			_, err = c.TryLock(outer.Context(), "x", redlock.Reentrant())
			assert.ErrorIs(r, err, redlock.ErrBusy)
			return c.Do(ctx, "y", func(context.Context, *redlock.Lease) error { return nil }, redlock.Reentrant(), shared)
		}, redlock.Reentrant(), redlock.WithTTL(10*time.Millisecond)))
		assert.Equal(r, until, outer.Until())
		assert.Equal(r, requests, c.Requests(0))

		for cause, opts := range map[string][]redlock.LockOption{
			"pass Reentrant()":       nil,
			"only some of the names": {redlock.Reentrant(), redlock.And("z")},
			"of another kind":        {redlock.Reentrant(), redlock.Permits(2)},
		} {
			_, err := c.Lock(outer.Context(), "x", opts...)
			assert.ErrorIs(r, err, redlock.ErrInvalid)
			assert.ErrorContains(r, err, cause)
		}
		_, err := r.client().TryLock(outer.Context(), "x", redlock.Reentrant())
		assert.ErrorIs(r, err, redlock.ErrBusy, "another client's lease is not this one's to enter")

		inner, err := c.Lock(outer.Context(), "x", redlock.Reentrant())
		require.NoError(r, err)
		r.unlock(outer)
		assert.ErrorIs(r, context.Cause(inner.Context()), redlock.ErrLost)
		assert.ErrorIs(r, inner.Unlock(r.Context()), redlock.ErrLost)
	})
}

func TestGoroutinesThatReenterOneLeaseExcludeEachOther(t *testing.T) {
	simulate(t, func(r *rig) {
		c := r.client()
		outer, start := r.lock(c, "x"), time.Now()
		var wg sync.WaitGroup
		for range 5 {
			wg.Go(func() {
				assert.NoError(r, c.Do(outer.Context(), "x", func(context.Context, *redlock.Lease) error {
					time.Sleep(time.Second)
					return nil
				}, redlock.Reentrant()))
			})
		}
		wg.Wait()
		assert.Equal(r, 5*time.Second, time.Since(start))
	})
}
