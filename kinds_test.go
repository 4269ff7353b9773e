package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
)

var shared = redlock.Shared()

func TestKindsConflictWithoutDisturbingTheHolder(t *testing.T) {
	onBoth(t, func(r *rig) {
		kinds := []redlock.LockOption{longTTL, shared, redlock.Permits(3), redlock.Permits(4)}
		a, b := r.warm(), r.warm()
		for i, held := range kinds {
			leases := []*redlock.Lease{r.lock(a, "x", held)}
			a.Settle()
			for range 2 { // once against a lone holder, and once against a group
				for j, asked := range kinds {
					if i != j || i == 0 {
						r.refused(redlock.ErrBusy, b, "x", asked)
					}
				}
				assert.False(r, r.Node(0).SetNX(r.Context(), "x", "foreign", time.Minute).Val())
				if i > 0 {
					leases = append(leases, r.lock(b, "x", held))
				}
			}
			for _, lease := range leases {
				require.NoError(r, lease.Extend(r.Context(), time.Minute))
				r.unlock(lease)
			}
		}
		r.awaitClean()
	})
}

func TestNeitherReadersNorWritersStarve(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b, c := r.warm(arrivals), r.warm(arrivals), r.warm(arrivals)
		first := r.lock(a, "x", shared)
		writer := r.arrive(r.Context(), b)
		r.awaitWaiters("x", 1)
		r.refused(redlock.ErrBusy, a, "x", shared)
		var readers []<-chan outcome
		for i := range 20 {
			readers = append(readers, r.arrive(r.Context(), []peer{a, c}[i%2], shared))
		}
		r.awaitWaiters("x", 3)
		lastWriter := r.arrive(r.Context(), b)

		r.unlock(first)
		written := r.granted(writer).lease
		assert.Greater(r, written.Token(), first.Token())
		r.unlock(written)
		var reading []*redlock.Lease
		for _, reader := range readers {
			reading = append(reading, r.granted(reader).lease)
		}
		for _, lease := range reading {
			assert.Empty(r, lastWriter)
			assert.Greater(r, lease.Token(), written.Token())
			r.unlock(lease)
		}
		r.unlock(r.granted(lastWriter).lease)
		r.awaitClean()
	})
}

func TestADowngradeLetsReadersInAndKeepsWritersOut(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		ttl := r.guard * 2 / 3
		lease := r.lock(a, "x", redlock.WithTTL(ttl))
		reader := r.lockLater(r.Context(), b, "x", shared)
		r.awaitWaiters("x", 1)
		require.NoError(r, lease.Downgrade(r.Context()))
		r.unlock(r.granted(reader).lease)
		assert.ErrorIs(r, lease.Downgrade(r.Context()), redlock.ErrInvalid)

		_, err := b.Lock(r.within(3*ttl), "x")
		assert.ErrorIs(r, err, redlock.ErrBusy)
		r.unlock(lease)
		r.awaitClean()
	})
}

func TestADowngradeWithoutRepliesLeavesTheLeaseShared(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.warm()
		lease := r.lock(a, "x")
		a.Settle()
		a.CutReplies()
		assert.ErrorIs(r, lease.Downgrade(r.Context()), redlock.ErrNoQuorum)
		_, err := a.Lock(lease.Context(), "x", redlock.Reentrant())
		assert.ErrorContains(r, err, "carries a read lease")
	})
}

func TestPermitsAreAllUsedAndNeverExceeded(t *testing.T) {
	onBoth(t, func(r *rig) {
		const permits = 11
		var inside atomic.Int64
		var full atomic.Bool
		var wg sync.WaitGroup
		for range 4 {
			c := r.client()
			for range 6 {
				wg.Go(func() {
					for range 5 {
						assert.NoError(r, c.Do(r.Context(), "x", func(context.Context, *redlock.Lease) error {
							n := inside.Add(1)
							assert.LessOrEqual(r, n, int64(permits))
							full.CompareAndSwap(false, n == permits)
							time.Sleep(100 * time.Millisecond)
							inside.Add(-1)
							return nil
						}, redlock.Permits(permits)))
					}
				})
			}
		}
		wg.Wait()
		assert.True(r, full.Load(), "some permit was never used")
		r.awaitClean()
	})
}

func TestAFullSemaphoreWastesFewRounds(t *testing.T) {
	for _, load := range []struct {
		clients, callers, permits int
		rounds                    float64
	}{
		{clients: 1, callers: 12, permits: 2, rounds: 3},
		{clients: 4, callers: 6, permits: 11, rounds: 10},
	} {
		simulate(t, func(r *rig) {
			var rec recorder
			var wg sync.WaitGroup
			for range load.clients {
				c := r.client(redlock.WithObserver(&rec))
				for range load.callers {
					wg.Go(func() {
						for range 3 {
							lease := r.lock(c, "x", redlock.Permits(load.permits))
							time.Sleep(100 * time.Millisecond)
							r.unlock(lease)
						}
					})
				}
			}
			wg.Wait()
			grants, rounds := rec.of(redlock.EventAcquire), 0
			for _, grant := range grants {
				rounds += grant.Rounds
			}
			assert.Less(r, float64(rounds)/float64(len(grants)), load.rounds)
		})
	}
}

func TestTheNextInLineGetsAPermitWhenItsMinimumHoldEnds(t *testing.T) {
	simulate(t, func(r *rig) {
		two := redlock.Permits(2)
		other, c := r.warm(), r.warm(arrivals)
		r.unlock(r.lock(other, "x", two, redlock.WithMinHold(100*time.Millisecond)))
		free := time.Now().Add(100 * time.Millisecond)
		held := r.lock(other, "x", two)
		first := r.arrive(r.Context(), c, two)
		second := r.arrive(r.Context(), c, two)
		r.unlock(held)
		r.granted(first)
		assert.Less(r, r.granted(second).at.Sub(free), 4*prompt)
	})
}

// Four nodes have a free slot, but no slot is free on a majority, so the waiter's votes keep scattering.
func TestAWaiterWhoseVotesScatterStillHearsARelease(t *testing.T) {
	for i := range 4 {
		simulate(t, func(r *rig) {
			two := redlock.Permits(2)
			a, b, c := r.warm(), r.warm(), r.warm()
			a.Cut(3, 4)
			b.Cut(0, 1)
			held := r.lock(a, "x", two)
			r.lock(b, "x", two)
			next := r.lockLater(r.Context(), c, "x", two)
			time.Sleep(time.Second + time.Duration(i)*70*time.Millisecond)
			released := time.Now()
			r.unlock(held)
			assert.Less(r, r.granted(next).at.Sub(released), 5*prompt)
		})
	}
}

// Each node sees only two of the three holders, so counting on each node would admit them all.
func TestAPermitIsTheSameSlotOnAMajority(t *testing.T) {
	for range 8 {
		simulate(t, func(r *rig) {
			two, holders := redlock.Permits(2), 0
			for _, cut := range [][]int{{3, 4}, {0, 1}, {2}} {
				c := r.warm()
				c.Cut(cut...)
				if _, err := c.TryLock(r.Context(), "x", two); err == nil {
					holders++
				}
			}
			assert.Equal(r, 2, holders)
		})
	}
}

func TestAKilledHoldersPermitAloneComesBack(t *testing.T) {
	onBoth(t, func(r *rig) {
		two := redlock.Permits(2)
		dead, live, next := r.warm(), r.warm(), r.warm()
		r.lock(dead, "x", two)
		kept := r.lock(live, "x", two)
		r.refused(redlock.ErrBusy, next, "x", two)
		dead.Cut()
		_, err := next.Lock(r.within(r.guard*3/2), "x", two)
		require.NoError(r, err)
		r.refused(redlock.ErrBusy, next, "x", two)
		assert.NoError(r, kept.Err())
	})
}

func TestSeveralNamesAreTakenAllOrNone(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		y := r.lock(b, "y")
		b.Settle()
		_, err := a.Lock(r.within(300*time.Millisecond), "x", redlock.And("y"))
		assert.ErrorContains(r, err, `"y" is taken`)
		r.unlock(r.try(b, "x"))
		r.unlock(y)

		both := r.lock(a, "y", redlock.And("x", "y", "x"))
		assert.Greater(r, both.Token(), y.Token())
		assert.Equal(r, "y", both.Name())
		r.refused(redlock.ErrBusy, b, "x")
		r.refused(redlock.ErrBusy, b, "y")
		r.unlock(both)
		r.awaitClean()
	})
}

func TestAWaiterForSeveralNamesReservesNoFreeOne(t *testing.T) {
	onBoth(t, func(r *rig) {
		h, w := r.warm(), r.warm()
		for _, names := range [][2]string{{"x", "y"}, {"y", "x"}} {
			first := r.lock(h, names[0])
			h.Settle()
			waiting := r.lockLater(r.Context(), w, "x", redlock.And("y"))
			r.awaitWaiters(names[0], 1)
			second := r.lock(h, names[1])
			r.unlock(first)
			r.unlock(second)
			r.unlock(r.granted(waiting).lease)
			w.Settle()
		}
	})
}

func TestAMaximumHoldEndsAStuckHolder(t *testing.T) {
	simulate(t, func(r *rig) {
		stuck, start := r.lock(r.client(), "x", redlock.WithMaxHold(25*time.Second)), time.Now()
		require.NoError(r, stuck.Extend(r.Context(), time.Hour))
		r.lock(r.client(), "x")
		assert.InDelta(r, 25*time.Second, time.Since(start), float64(prompt))
		assert.ErrorContains(r, context.Cause(stuck.Context()), "maximum hold")
	})
}

func TestKeysExpireWithTheMaximumHold(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b, hold := r.warm(), r.warm(), 2*r.guard
		leases := r.lockEachKind(a, longTTL, redlock.WithMaxHold(hold))
		end := time.Now().Add(hold*101/100 + 5*time.Millisecond + r.slack)
		check := func(after string) {
			for _, lease := range leases {
				left := time.Until(end)
				assert.LessOrEqual(r, r.timeLeft(b, lease.Name()), left, "%s after %s", lease.Name(), after)
			}
		}
		check("the grant")
		time.Sleep(r.guard / 2)
		check("a renewal")
		for _, lease := range leases {
			require.NoError(r, lease.Extend(r.Context(), 2*time.Hour))
		}
		check("Extend")
		a.Cut()
		r.lockEachKind(b)
	})
}

func TestADelayedReleaseDoesNotLengthenAMinimumHold(t *testing.T) {
	const hold = 20 * time.Second
	for name, delay := range map[string]func(peer, ...int){"resent": peer.CutRequests, "late": peer.HoldRequests} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(r *rig) {
				a, b := r.warm(), r.warm()
				earliest := time.Now().Add(hold)
				leases := r.lockEachKind(a, longTTL, redlock.WithMinHold(hold))
				latest := time.Now().Add(hold*102/100 + nodeTimeout + r.slack) // a request that is later than that is void
				a.Settle()
				delay(a)
				r.unlockUnheard(leases)
				time.Sleep(r.guard)
				a.Heal()
				for _, lease := range leases {
					r.eventually("the release", func() bool { return r.timeLeft(b, lease.Name()) < time.Minute })
					before, left := time.Now(), r.timeLeft(b, lease.Name())
					assert.LessOrEqual(r, left, latest.Sub(before), lease.Name())
					assert.GreaterOrEqual(r, left, time.Until(earliest), lease.Name())
				}
			})
		})
	}
}

func TestAMinimumHoldOutlastsAnUnlockOrACrash(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		hold, start := redlock.WithMinHold(r.guard), time.Now()
		r.unlock(r.lock(a, "unlocked", hold, longTTL))
		r.lock(a, "crashed", hold, redlock.WithTTL(r.guard/3))
		a.Settle()
		a.Cut()
		assert.ErrorContains(r, r.refusal(redlock.ErrBusy, b, "unlocked"), "in a minimum hold")
		for _, wait := range []<-chan outcome{r.lockLater(r.Context(), b, "unlocked"), r.lockLater(r.Context(), b, "crashed")} {
			assert.GreaterOrEqual(r, r.granted(wait).at.Sub(start), r.guard)
		}
	})
}

func TestAWaiterFollowsAMinimumHoldAtItsEnd(t *testing.T) {
	simulate(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		lease, start := r.lock(a, "x", redlock.WithMinHold(60*time.Millisecond)), time.Now()
		waiting := r.lockLater(r.Context(), b, "x")
		r.awaitWaiters("x", 1)
		time.Sleep(time.Until(start.Add(40 * time.Millisecond)))
		r.unlock(lease)
		assert.Less(r, r.granted(waiting).at.Sub(start), 60*time.Millisecond+2*prompt)
	})
}

func TestAFullSemaphoreDoesNotWaitForAFrozenNode(t *testing.T) {
	simulate(t, func(r *rig) {
		c, two := r.warm(), redlock.Permits(2)
		r.lock(c, "x", two)
		r.lock(c, "x", two)
		r.each(r.Freeze, 0)
		start := time.Now()
		r.refused(redlock.ErrBusy, c, "x", two)
		assert.Less(r, time.Since(start), prompt)
	})
}

// A long batch reads a key's TTL well after it read the clock, and the two must not be added as they are.
func TestASecondReaderDoesNotShortenTheFirst(t *testing.T) {
	onReal(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		var names []string
		for i := range 256 {
			names = append(names, strconv.Itoa(i))
		}
		first := r.lock(a, "0", redlock.And(names...), shared, longTTL)
		a.Settle()
		_, err := first.Detach() // so that no renewal moves the expiry
		require.NoError(r, err)
		const last = "99"
		expiry, err := r.Node(0).Eval(r.Context(),
			`local t = redis.call('TIME') return t[1]*1000 + math.floor(t[2]/1000) + redis.call('PTTL', KEYS[1])`, []string{last}).Float64()
		require.NoError(r, err)
		r.lock(b, "0", redlock.And(names...), shared, redlock.WithTTL(2*time.Hour))
		b.Settle()
		assert.GreaterOrEqual(r, r.Node(0).ZRangeWithScores(r.Context(), "__redlock:expiries:"+last, 0, 0).Val()[0].Score, expiry)
	})
}

func TestALeaderCampaignsAgainAfterALoss(t *testing.T) {
	simulate(t, func(r *rig) {
		c, done := r.client(), errors.New("done")
		var tokens []int64
		err := c.Lead(r.Context(), "x", func(ctx context.Context, lease *redlock.Lease) error {
			if tokens = append(tokens, lease.Token()); len(tokens) == 2 {
				return done
			}
			c.Cut()
			<-ctx.Done()
			c.Heal()
			return ctx.Err()
		})
		assert.Equal(r, done, err)
		assert.Greater(r, tokens[1], tokens[0])

		err = c.Lead(r.within(time.Minute), "x", func(ctx context.Context, _ *redlock.Lease) error {
			<-ctx.Done()
			return nil
		})
		assert.ErrorIs(r, err, context.DeadlineExceeded)
		r.awaitClean()
	})
}

func TestStripesAreStableAndEven(t *testing.T) {
	assert.Equal(t, "sale:576", redlock.Stripe("sale", "stock", 1000))
	counts := map[string]int{}
	for i := range 10000 {
		counts[redlock.Stripe("sale", fmt.Sprint("user-", i), 10)]++
	}
	for i := range 10 {
		assert.InDelta(t, 1000, counts[fmt.Sprint("sale:", i)], 150)
	}
}

func TestKindsThatMakeNoSenseAreInvalid(t *testing.T) {
	simulate(t, func(r *rig) {
		c := r.client(redlock.WithPrefix("p:"))
		var many []string
		for i := range 256 {
			many = append(many, strconv.Itoa(i))
		}
		for cause, opts := range map[string][]redlock.LockOption{
			"Permits(0)":       {redlock.Permits(0)},
			"Permits(100001)":  {redlock.Permits(100_001)},
			"go with Shared":   {redlock.Permits(2), shared},
			"go with And":      {redlock.Permits(2), redlock.And("y")},
			"257 names":        {redlock.And(many...)},
			"empty":            {redlock.And("")},
			"at least one seg": {redlock.And(redlock.Stripe("s", "k", 0))},
			"hold of -1s":      {redlock.WithMinHold(-time.Second)},
			"hold of 5ns":      {redlock.WithMaxHold(5)},
		} {
			assert.ErrorContains(r, r.refusal(redlock.ErrInvalid, c, "x", opts...), cause)
		}
		_, err := redlock.New(c.Clients(), shared)
		assert.ErrorIs(r, err, redlock.ErrInvalid)
		assert.Zero(r, c.Requests(0))
		r.try(c, "0", redlock.And(many...))
	})
}
