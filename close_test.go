package redlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
)

func TestCloseReleasesForAsLongAsTheNodesMakeProgress(t *testing.T) {
	simulateOn(t, 3, func(r *rig) {
		c := r.warm()
		leases := r.lockMany(c, 2*many, longTTL)
		c.Throttle(slowLink)
		require.NoError(r, c.Close())
		left := 0
		for _, lease := range leases {
			if r.copies(lease.Name()) > 1 {
				left++
			}
		}
		assert.Zero(r, left, "names still on a majority")
	})
}

func TestCloseFailsOnlyIfAMajorityDidNotConfirmARelease(t *testing.T) {
	for name, c := range map[string]struct {
		holds bool
		fault func(*rig, peer)
		want  error
	}{
		"minority cut":    {true, func(_ *rig, p peer) { p.Cut(0, 1) }, nil},
		"majority cut":    {true, func(_ *rig, p peer) { p.Cut(0, 1, 2) }, redlock.ErrNoQuorum},
		"writes refused":  {true, func(r *rig, _ peer) { r.each(r.RefuseWrites, all...) }, redlock.ErrNoQuorum},
		"nothing is held": {false, func(_ *rig, p peer) { p.Cut() }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				p := r.warm()
				if c.holds {
					r.lock(p, "x", longTTL)
				}
				p.Settle()
				c.fault(r, p)
				start := time.Now()
				assert.ErrorIs(r, p.Close(), c.want)
				assert.Less(r, time.Since(start), r.guard/2)
			})
		})
	}
}

type lockedFunc = func(context.Context, *redlock.Lease) error

// whileRunning has Do, and then Lead, run a function on x that takes windDown to return once its context ends.
func whileRunning(t *testing.T, windDown time.Duration, test func(r *rig, c peer, lease *redlock.Lease, returned <-chan error)) {
	t.Helper()
	for name, run := range map[string]func(*redlock.Client, context.Context, string, lockedFunc, ...redlock.LockOption) error{
		"Do": (*redlock.Client).Do, "Lead": (*redlock.Client).Lead,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				c, running, returned := r.warm(), make(chan *redlock.Lease), make(chan error, 1)
				go func() {
					returned <- run(c.Client, r.Context(), "x", func(ctx context.Context, lease *redlock.Lease) error {
						running <- lease
						<-ctx.Done()
						<-r.within(windDown).Done()
						return context.Cause(ctx)
					}, longTTL)
				}()
				test(r, c, <-running, returned)
			})
		})
	}
}

func TestCloseKeepsTheLockUntilItsFunctionReturns(t *testing.T) {
	const windDown = 2 * time.Second
	whileRunning(t, windDown, func(r *rig, c peer, _ *redlock.Lease, returned <-chan error) {
		r.lock(c, "y")
		rival := r.warm()
		x, y := r.lockLater(r.Context(), rival, "x"), r.lockLater(r.Context(), rival, "y")
		time.Sleep(time.Second) // until the rival listens
		start := time.Now()
		end := start.Add(windDown)
		require.NoError(r, c.Close())
		assert.WithinRange(r, time.Now(), end, end.Add(prompt), "Close returned")
		assert.WithinRange(r, r.granted(x).at, end, end.Add(prompt), "the successor began")
		assert.Less(r, r.granted(y).at.Sub(start), prompt, "a lease without a function is released at once")
		assert.ErrorIs(r, <-returned, redlock.ErrClosed)
	})
}

func TestCloseWaitsForAStuckFunctionOnlyUntilItsLeaseRunsOut(t *testing.T) {
	whileRunning(t, time.Hour, func(r *rig, c peer, lease *redlock.Lease, _ <-chan error) {
		next, until := r.lockLater(r.Context(), r.warm(), "x"), lease.Until()
		require.NoError(r, c.Close())
		assert.WithinRange(r, time.Now(), until, until.Add(prompt), "Close returned")
		assert.WithinRange(r, r.granted(next).at, until, until.Add(prompt), "the successor began")
	})
}

func TestAFunctionMayCloseItsOwnClient(t *testing.T) {
	simulate(t, func(r *rig) {
		c := r.warm()
		err := c.Do(r.Context(), "x", func(context.Context, *redlock.Lease) error { return c.Close() }, longTTL)
		assert.ErrorIs(r, err, redlock.ErrLost)
		r.awaitClean()
	})
}

func TestCloseOutwaitsABidThatMayStillArrive(t *testing.T) {
	simulate(t, func(r *rig) {
		c := r.warm()
		c.HoldRequests()
		resent := r.lockLater(r.Context(), c, "x", longTTL)
		time.Sleep(prompt)
		c.PassNew()
		c.Reset()
		r.unlock(r.granted(resent).lease)
		time.AfterFunc(nodeTimeout/2, func() { c.Deliver() })
		require.NoError(r, c.Close())
		time.Sleep(nodeTimeout)
		r.awaitClean()
	})
}

func TestCloseIsNoErrorOnceTheKeysHaveExpired(t *testing.T) {
	simulate(t, func(r *rig) {
		c := r.warm()
		r.lock(c, "x")
		c.Cut()
		time.Sleep(3 * r.guard)
		assert.NoError(r, c.Close())
	})
}
