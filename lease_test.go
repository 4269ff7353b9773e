package redlock_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/seam"
)

// skewed returns an option for a client whose clock is off by whatever skew holds.
func skewed(skew *atomic.Int64) redlock.Option {
	return seam.WithClock(func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }).(redlock.Option)
}

func TestValidityCountsFromBeforeTheRequestLessDrift(t *testing.T) {
	simulate(t, func(r *rig) {
		c := r.warm()
		c.Delay(100 * time.Millisecond)
		for ttl, valid := range map[time.Duration]time.Duration{
			time.Second: 988 * time.Millisecond,
			time.Hour:   9898 * time.Millisecond, // capped at the guard
		} {
			start := time.Now()
			assert.Equal(r, start.Add(valid), r.try(c, ttl.String(), redlock.WithTTL(ttl)).Until())
		}
		err := r.refusal(redlock.ErrNoQuorum, c, "slow", redlock.WithTTL(50*time.Millisecond))
		assert.ErrorContains(r, err, "to grant a lease that is valid for")
	})
}

func TestAPausedHolderKnowsAtOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		var skew atomic.Int64
		lease := r.lock(r.client(skewed(&skew)), "x")
		ctx := lease.Context()
		skew.Store(int64(r.guard)) // the clock has moved on, and no timer has fired
		assert.ErrorIs(r, lease.Err(), redlock.ErrLost)
		assert.ErrorIs(r, context.Cause(ctx), redlock.ErrLost)
		skew.Store(0)
		assert.ErrorIs(r, lease.Extend(r.Context(), time.Minute), redlock.ErrLost, "loss is final")
		assert.Greater(r, r.lock(r.client(), "x").Token(), lease.Token())
	})
}

func TestAPausedHoldersContextKnowsAtOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		var skew atomic.Int64
		ctx := r.lock(r.client(skewed(&skew)), "x").Context()
		skew.Store(int64(r.guard))
		assert.Error(r, ctx.Err())
		assert.ErrorIs(r, context.Cause(ctx), redlock.ErrLost)
	})
}

// epoch has a monotonic reading, which times from inside a bubble lack.
var epoch = time.Now()

// steppable returns a clock for virtual time whose wall reading alone is ahead by whatever step holds.
func steppable(step *atomic.Int64) func() time.Time {
	start := time.Now()
	return func() time.Time {
		ahead := time.Duration(step.Load())
		return redlock.Suspended(epoch.Add(time.Since(start)+ahead), ahead)
	}
}

func TestAStepOfTheWallClockEndsTheContextUnasked(t *testing.T) {
	simulate(t, func(r *rig) {
		var step atomic.Int64
		ctx := r.lock(r.warm(seam.WithClock(steppable(&step)).(redlock.Option)), "x").Context()
		time.Sleep(time.Second)
		step.Store(int64(r.guard))
		stepped := time.Now()
		<-ctx.Done()
		assert.LessOrEqual(r, time.Since(stepped), 100*time.Millisecond)
	})
}

func TestALostLeaseIsReleasedOnlyAtUnlockOrAtTheUntilItGave(t *testing.T) {
	for name, lose := range map[string]func(*rig, *atomic.Int64){
		"wall clock stepped":    func(r *rig, step *atomic.Int64) { step.Store(int64(r.guard)) },
		"deleted on a majority": func(r *rig, _ *atomic.Int64) { r.each(r.do("DEL", "x"), 0, 1, 2) },
	} {
		for when, unlocks := range map[string]bool{"Until": false, "Unlock": true} {
			t.Run(name+"/"+when, func(t *testing.T) {
				simulate(t, func(r *rig) {
					var step atomic.Int64
					clock := steppable(&step)
					a := r.warm(seam.WithClock(clock).(redlock.Option))
					lease := r.lock(a, "x", longTTL)
					a.Settle()
					free := time.Now().Add(lease.Until().Sub(clock()))
					lose(r, &step)
					<-lease.Context().Done()
					if unlocks {
						free = time.Now().Add(time.Second)
					}
					time.Sleep(time.Until(free) - prompt)
					assert.Equal(r, 2, r.copies("x", 3, 4), "released too soon")
					if unlocks {
						assert.ErrorIs(r, lease.Unlock(r.Context()), redlock.ErrLost)
					}
					time.Sleep(2 * prompt)
					assert.Zero(r, r.copies("x"))
				})
			})
		}
	}
}

func TestASuspendDuringTheGrantCounts(t *testing.T) {
	onReal(t, func(r *rig) {
		var asleep atomic.Pointer[time.Time]
		clock := func() time.Time {
			if at := asleep.Load(); at != nil {
				return redlock.Suspended(time.Now(), min(time.Since(*at), 600*time.Millisecond))
			}
			return time.Now()
		}
		a, b := r.warm(seam.WithClock(clock).(redlock.Option), redlock.WithNodeTimeout(5*time.Second)), r.warm()
		a.Delay(600 * time.Millisecond)
		asleep.Store(new(time.Now()))
		first := r.try(a, "x", redlock.WithTTL(1400*time.Millisecond), redlock.WithoutRenewal())
		r.lock(b, "x")
		assert.ErrorIs(r, first.Err(), redlock.ErrLost)
	})
}

func TestTheLeaseKeepsTheContextsValuesButNotItsDeadline(t *testing.T) {
	simulate(t, func(r *rig) {
		type key struct{}
		lease, err := r.client().Lock(context.WithValue(r.within(time.Second), key{}, "v"), "x")
		require.NoError(r, err)
		time.Sleep(2 * time.Second)
		assert.Equal(r, "v", lease.Context().Value(key{}))
		assert.NoError(r, lease.Context().Err())

		r.unlock(lease)
		assert.ErrorIs(r, context.Cause(lease.Context()), redlock.ErrClosed)
		assert.NotErrorIs(r, lease.Err(), redlock.ErrLost)
		assert.False(r, lease.Until().After(time.Now()))
		r.unlock(lease)
	})
}

func TestALongJobKeepsOthersOut(t *testing.T) {
	onBoth(t, func(r *rig) {
		ttl := r.guard * 2 / 3
		lease := r.lock(r.client(), "x", redlock.WithTTL(ttl))
		_, err := r.client().Lock(r.within(5*ttl), "x")
		assert.ErrorIs(r, err, redlock.ErrBusy)
		assert.ErrorIs(r, err, context.DeadlineExceeded)
		r.unlock(lease)
	})
}

func TestAKeyDeletedOnAMajorityEndsTheLease(t *testing.T) {
	onBoth(t, func(r *rig) {
		c := r.client()
		renewed, unlocked := r.lock(c, "x"), r.lock(c, "y")
		r.awaitKey("x", 5)
		r.awaitKey("y", 5)
		r.each(r.do("DEL", "x", "y"), 0, 1, 2)
		assert.ErrorIs(r, unlocked.Unlock(r.Context()), redlock.ErrLost)
		assert.ErrorIs(r, unlocked.Unlock(r.Context()), redlock.ErrLost, "a repeat gives the same result")
		<-renewed.Context().Done()
		assert.ErrorContains(r, renewed.Unlock(r.Context()), "no longer had its key")
		r.awaitClean()
	})
}

func TestADeletedLeaseDoesNotComeBackThroughLostReplies(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.warm()
		lease := r.lock(a, "x")
		a.Settle()
		r.each(r.do("DEL", "x"), all...)
		a.CutReplies()
		time.Sleep(r.guard / 2)
		a.Heal()
		time.Sleep(r.guard / 4)
		assert.ErrorContains(r, lease.Err(), "no longer had its key")
	})
}

func TestACutOffHolderEndsBeforeItsKeyCanExpire(t *testing.T) {
	simulate(t, func(r *rig) {
		r.each(func(i int) error { return r.DriftClock(i, 1.009) }, all...)
		a := r.client()
		lease := r.lock(a, "x")
		time.Sleep(r.guard / 2)
		a.Cut()
		<-lease.Context().Done()
		assert.Equal(r, 5, r.copies("x"))
		assert.ErrorIs(r, lease.Err(), redlock.ErrLost)
		assert.ErrorContains(r, lease.Err(), "no answer within")

		a.Heal()
		again := r.lock(a, "x")
		time.Sleep(3 * r.guard)
		assert.NoError(r, again.Err(), "a new lease renews normally")
	})
}

func TestRenewalRidesOutAShortOutage(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.client()
		lease := r.lock(a, "x")
		a.Cut()
		time.Sleep(r.guard * 3 / 4)
		a.Heal()
		time.Sleep(2 * r.guard)
		assert.NoError(r, lease.Err())
	})
}

func TestRenewalRidesOutRefusedWrites(t *testing.T) {
	simulate(t, func(r *rig) {
		leases := r.lockEachKind(r.warm())
		r.each(r.RefuseWrites, all...)
		time.Sleep(r.guard * 3 / 4)
		r.each(r.AcceptWrites, all...)
		time.Sleep(2 * r.guard)
		assert.Zero(r, countLost(leases))
	})
}

func TestRenewalDoesNotWaitForASilentNode(t *testing.T) {
	simulate(t, func(r *rig) {
		lease := r.lock(r.warm(), "x", redlock.WithTTL(300*time.Millisecond))
		r.awaitKey("x", 5)
		r.each(r.do("DEL", "x"), 0, 1)
		r.each(r.Freeze, 2)
		time.Sleep(2 * time.Second)
		assert.NoError(r, lease.Err())
	})
}

func TestATTLBeyondTheGuardIsConfirmedUntilItRunsOut(t *testing.T) {
	simulate(t, func(r *rig) {
		lease := r.lock(r.client(), "x", redlock.WithTTL(time.Minute), redlock.WithoutRenewal())
		time.Sleep(59 * time.Second)
		assert.NoError(r, lease.Err())
		time.Sleep(time.Second)
		assert.ErrorContains(r, lease.Err(), "its TTL ran out")
	})
}

func TestExtendNeverShortens(t *testing.T) {
	onBoth(t, func(r *rig) {
		a := r.warm()
		lease := r.lock(a, "x", redlock.WithTTL(r.guard/2), redlock.WithoutRenewal())
		first := lease.Until()
		require.NoError(r, lease.Extend(r.Context(), time.Minute))
		until := lease.Until()
		assert.True(r, until.After(first.Add(r.guard/3)))
		require.NoError(r, lease.Extend(r.Context(), 10*time.Millisecond))
		assert.False(r, lease.Until().Before(until))
		assert.ErrorIs(r, lease.Extend(r.Context(), 0), redlock.ErrInvalid)

		time.Sleep(r.guard * 3 / 2)
		assert.NoError(r, lease.Err(), "the extension is confirmed past the guard")
		assert.Greater(r, r.Node(0).PTTL(r.Context(), "x").Val(), 30*time.Second)
	})
}

func TestAnExtendWithoutRepliesClaimsNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.warm()
		lease := r.lock(a, "x", redlock.WithTTL(5*time.Second), redlock.WithoutRenewal())
		until := lease.Until()
		a.Settle()
		a.CutReplies()
		assert.ErrorIs(r, lease.Extend(r.Context(), 100*time.Millisecond), redlock.ErrNoQuorum)
		assert.ErrorIs(r, lease.Extend(r.Context(), time.Minute), redlock.ErrNoQuorum)
		assert.Equal(r, until, lease.Until())
		<-lease.Context().Done()
		assert.Equal(r, 5, r.copies("x"))
	})
}

func TestARenewalThatArrivesLateDoesNotShortenTheKey(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.warm()
		lease := r.lock(a, "x", redlock.WithTTL(time.Second), redlock.WithoutRenewal())
		a.Settle()
		a.HoldRequests(0)
		require.NoError(r, lease.Extend(r.Context(), time.Second))
		a.PassNew(0)
		a.Reset(0)
		require.NoError(r, lease.Extend(r.Context(), 9*time.Second))
		a.Settle()
		a.Deliver(0)
		time.Sleep(prompt)
		assert.Greater(r, r.Node(0).PTTL(r.Context(), "x").Val(), 8*time.Second)
	})
}

func TestTokensIgnoreClientClocks(t *testing.T) {
	onBoth(t, func(r *rig) {
		var ahead, behind atomic.Int64
		ahead.Store(int64(time.Hour))
		behind.Store(-int64(time.Hour))
		clients := []peer{r.client(skewed(&ahead)), r.client(skewed(&behind)), r.client()}
		var last int64
		for i := range 9 {
			lease := r.lock(clients[i%3], "x")
			r.refused(redlock.ErrBusy, clients[(i+1)%3], "x")
			assert.Greater(r, lease.Token(), last)
			assert.InDelta(r, time.Now().UnixMicro(), lease.Token(), float64(time.Minute.Microseconds()))
			last = lease.Token()
			r.unlock(lease)
		}
	})
}

// The largest of per-node counters would fall here: the second majority shares only node 2 with the first.
func TestATokenIsStoredOnAMajorityBeforeItIsReturned(t *testing.T) {
	simulate(t, func(r *rig) {
		require.NoError(r, r.StepClock(0, time.Hour))
		a, b := r.warm(), r.warm()
		a.Cut(3, 4)
		b.Cut(0, 1)
		first := r.lock(a, "x")
		assert.Greater(r, first.Token(), time.Now().Add(59*time.Minute).UnixMicro())
		r.unlock(first)
		assert.Greater(r, r.lock(b, "x").Token(), first.Token())
	})
}
