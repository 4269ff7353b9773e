package redlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
)

// longTTL keeps expiry from passing for a release.
var longTTL = redlock.WithTTL(time.Hour)

func TestUnlockWorksWithACancelledContext(t *testing.T) {
	onBoth(t, func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		lease, err := r.client().Lock(ctx, "x", longTTL)
		require.NoError(r, err)
		cancel()
		require.NoError(r, lease.Unlock(ctx))
		r.unlock(r.try(r.client(), "x"))
		r.awaitClean()
	})
}

func TestALateUnlockLeavesTheNextHoldersKey(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.warm(longTTL), r.warm(longTTL)
		stale := r.lock(a, "x")
		a.Settle()
		r.each(r.do("DEL", "x"), all...)
		r.lock(b, "x")
		b.Settle()
		assert.ErrorIs(r, stale.Unlock(r.Context()), redlock.ErrLost)
		a.Settle()
		assert.Equal(r, 5, r.copies("x"))
	})
}

func TestAReleaseThatArrivesAfterTheNextGrantLeavesIt(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.warm(), r.warm(longTTL)
		stale := r.lockEachKind(a)
		a.Settle()
		a.HoldRequests()
		r.unlockUnheard(stale)
		next := r.lockEachKind(b)
		requests := a.Requests(0)
		a.Deliver()
		r.eventually("the releases", func() bool { return a.Requests(0) > requests })
		a.Settle()
		for _, lease := range next {
			assert.NoError(r, lease.Extend(r.Context(), time.Hour), lease.Name())
		}
	})
}

func TestCancelledAttemptsLeaveNoKey(t *testing.T) {
	onBoth(t, func(r *rig) {
		c, failed := r.warm(), 0
		for i := range 200 {
			lease, err := c.Lock(r.within(time.Duration(i)*3*time.Microsecond), "x", longTTL)
			if err == nil {
				r.unlock(lease)
			} else {
				require.ErrorIs(r, err, context.DeadlineExceeded)
				failed++
			}
		}
		assert.Positive(r, failed)
		r.awaitClean()
	})
}

func TestAnAcquisitionWithoutRepliesIsUndoneEverywhere(t *testing.T) {
	onBoth(t, func(r *rig) {
		a := r.warm()
		a.CutReplies(0, 1, 2)
		r.refused(redlock.ErrNoQuorum, a, "x", longTTL)
		assert.Equal(r, 3, r.copies("x", 0, 1, 2), "the requests ran")
		a.Heal()
		r.unlock(r.lock(a, "x", longTTL))
		r.awaitClean()
	})
}

func TestAResentAcquisitionIsNotBusyAgainstItself(t *testing.T) {
	onBoth(t, func(r *rig) {
		a := r.warm(redlock.WithNodeTimeout(5 * time.Second))
		a.CutReplies()
		done := make(chan outcome)
		go func() {
			lease, err := a.TryLock(r.Context(), "x", longTTL)
			done <- outcome{lease: lease, err: err}
		}()
		r.awaitKey("x", 5)
		a.Heal() // drops the connections, so the batch is sent again
		r.unlock(r.granted(done).lease)
		r.awaitClean()
	})
}

func TestAReleaseWithoutRepliesIsNotALoss(t *testing.T) {
	onBoth(t, func(r *rig) {
		a := r.warm()
		silent, resent := r.lock(a, "silent"), r.lock(a, "resent")
		a.Settle()
		a.CutReplies()
		done := make(chan error)
		go func() { done <- resent.Unlock(r.Context()) }()
		r.awaitKey("resent", 0)
		a.Heal()
		assert.NotErrorIs(r, <-done, redlock.ErrLost)

		a.CutReplies()
		err := silent.Unlock(r.Context())
		assert.ErrorIs(r, err, redlock.ErrNoQuorum)
		assert.NotErrorIs(r, err, redlock.ErrLost)
	})
}

func TestARestartIsNotALossAtUnlock(t *testing.T) {
	simulate(t, func(r *rig) {
		lease := r.lock(r.warm(), "x")
		r.each(r.Restart, 0, 1, 2)
		r.unlock(lease)
	})
}

func TestAReleaseReachesANodeThatComesBack(t *testing.T) {
	onBoth(t, func(r *rig) {
		a := r.warm()
		lease := r.lock(a, "x", longTTL)
		r.awaitKey("x", 5)
		a.Cut(0)
		r.unlock(lease)
		time.Sleep(700 * time.Millisecond)
		require.Equal(r, 1, r.copies("x"))
		a.Heal()
		r.awaitClean()
	})
}

func TestARequestThatArrivesAfterItsReleaseLeavesNoKey(t *testing.T) {
	for name, send := range map[string]func(*rig, peer) *redlock.Lease{
		"acquisition": func(r *rig, a peer) *redlock.Lease {
			a.HoldRequests(0)
			return r.lock(a, "x", longTTL)
		},
		"renewal": func(r *rig, a peer) *redlock.Lease {
			lease := r.lock(a, "x", longTTL)
			a.Settle()
			a.HoldRequests(0)
			require.NoError(r, lease.Extend(r.Context(), time.Hour))
			return lease
		},
	} {
		for when, delay := range map[string]time.Duration{"soon": 50 * time.Millisecond, "late": 1500 * time.Millisecond} {
			t.Run(name+"/"+when, func(t *testing.T) {
				simulate(t, func(r *rig) {
					a := r.warm()
					lease := send(r, a)
					a.PassNew(0)
					a.Reset(0)
					r.unlock(lease)
					time.Sleep(delay)
					a.Deliver(0)
					time.Sleep(10 * time.Millisecond)
					r.awaitClean()
				})
			})
		}
	}
}

func TestAFrozenOrDeadMinorityAddsNoLatency(t *testing.T) {
	simulate(t, func(r *rig) {
		warm := r.warm()
		held := r.lock(warm, "held")
		r.each(r.Freeze, 0)
		r.each(r.Kill, 1)
		for _, c := range []peer{warm, r.client()} {
			for range 30 {
				start := time.Now()
				lease := r.lock(c, "x")
				require.NoError(r, lease.Extend(r.Context(), time.Minute))
				r.refused(redlock.ErrBusy, c, "held")
				r.unlock(lease)
				require.Less(r, time.Since(start), 10*time.Millisecond)
				time.Sleep(100 * time.Millisecond)
			}
		}
		time.Sleep(2 * r.guard)
		r.unlock(held)
	})
}

func TestALeaseSurvivesKilledAndStoppedServers(t *testing.T) {
	onReal(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		lease := r.lock(a, "x")
		r.awaitKey("x", 5)
		r.each(r.Kill, 0)
		r.each(r.Freeze, 1)
		time.Sleep(r.guard * 3 / 2)
		assert.NoError(r, lease.Err())
		r.refused(redlock.ErrBusy, b, "x")
		r.each(r.Freeze, 2)
		<-lease.Context().Done()
		r.each(r.Thaw, 1, 2)
		assert.Greater(r, r.lock(b, "x").Token(), lease.Token())
	})
}

func TestNodesThatAreBackAreUsedAtOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.warm()
		a.Cut(0, 1)
		r.unlock(r.lock(a, "x"))
		time.Sleep(5*time.Second + 200*time.Millisecond)
		a.Heal()
		r.each(r.Kill, 3, 4)
		r.try(a, "x")
	})
}

func TestDistantNodesCostOneRoundTrip(t *testing.T) {
	simulate(t, func(r *rig) {
		const trip = 100 * time.Millisecond
		a := r.client()
		a.Delay(trip)
		waves := func() (slowest time.Duration) {
			took := make(chan time.Duration)
			for i := range 8 {
				time.AfterFunc(time.Duration(i)*trip/8, func() {
					start := time.Now()
					_, err := a.TryLock(r.Context(), start.String())
					assert.NoError(r, err)
					took <- time.Since(start)
				})
			}
			for range 8 {
				slowest = max(slowest, <-took)
			}
			return slowest
		}
		for range 3 {
			waves() // opens the connections
		}
		assert.Less(r, waves(), trip*11/10)
	})
}

// A call that has queued releases by another path than one that was granted at once.
func TestALateUnlockAfterAWaitLeavesTheNextHoldersKey(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		first := r.lock(b, "x")
		wait := r.lockLater(r.Context(), a, "x")
		r.awaitWaiters("x", 1)
		r.unlock(first)
		stale := r.granted(wait).lease
		r.awaitKey("x", len(all))
		r.each(r.do("SET", "x", "the next holder"), all...)
		assert.ErrorIs(r, stale.Unlock(r.Context()), redlock.ErrLost)
		a.Settle()
		assert.Equal(r, len(all), r.copies("x"))
	})
}

func TestARefusedReleaseIsRepeatedUntilTheNodesAcceptIt(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.warm(longTTL), r.warm()
		unlockRefused := func(lease *redlock.Lease) {
			a.Settle()
			r.each(r.RefuseWrites, all...)
			assert.ErrorIs(r, lease.Unlock(r.Context()), redlock.ErrNoQuorum, lease.Name())
			r.each(r.AcceptWrites, all...)
			r.awaitKey(lease.Name(), 0)
		}
		first := r.lock(b, "queued")
		wait := r.lockLater(r.Context(), a, "queued")
		r.awaitWaiters("queued", 1)
		r.unlock(first)
		unlockRefused(r.granted(wait).lease)
		unlockRefused(r.lock(a, "minimum hold", redlock.WithMinHold(r.guard/5)))
		for _, lease := range r.lockEachKind(a) {
			unlockRefused(lease)
		}
		r.awaitClean()
	})
}

func TestAKeyThatExpiresWhileItsReleaseWaitsIsNotALoss(t *testing.T) {
	simulate(t, func(r *rig) {
		lease := r.lock(r.warm(), "x", redlock.WithTTL(nodeTimeout/2))
		r.each(r.Freeze, all...)
		time.AfterFunc(nodeTimeout*3/4, func() { r.each(r.Thaw, all...) })
		r.unlock(lease)
	})
}
