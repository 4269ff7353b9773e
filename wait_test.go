package redlock_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/chaos"
)

// prompt is far below the poll interval, so only a message can meet it.
const prompt = 5 * time.Millisecond

func TestWaitersAreServedInOrderOfArrival(t *testing.T) {
	onBoth(t, func(r *rig) {
		var ahead atomic.Int64
		ahead.Store(int64(time.Hour))
		clients := []peer{r.warm(arrivals), r.warm(arrivals, skewed(&ahead)), r.warm(arrivals)}
		holder := r.lock(clients[0], "x")
		var waits []<-chan outcome
		for _, i := range []int{1, 1, 2, 0, 1, 2, 2, 0, 0, 1} {
			waits = append(waits, r.arrive(r.Context(), clients[i]))
		}
		r.awaitWaiters("x", len(clients))
		time.Sleep(r.guard * 3 / 2) // however long they wait
		for _, wait := range waits {
			r.unlock(holder)
			holder = r.granted(wait).lease
		}
		r.unlock(holder)
		r.awaitClean()
	})
}

func TestAReleaseWakesOnlyTheNextWaiterAndAtOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		a, b, c := r.warm(), r.warm(), r.warm()
		holder := r.lock(a, "x")
		next := r.lockLater(r.Context(), b, "x")
		r.awaitWaiters("x", 1)
		r.lockLater(r.Context(), c, "x")
		r.awaitWaiters("x", 2)
		time.Sleep(2 * time.Second) // past the quick polls of a new waiter
		requests, released := c.Requests(0), time.Now()
		r.unlock(holder)
		assert.Less(r, r.granted(next).at.Sub(released), prompt)
		assert.Equal(r, requests, c.Requests(0))
		b.Settle()
		assert.EqualValues(r, 1, r.Node(0).ZCard(r.Context(), "__redlock:queue:x").Val(), "the new holder has left the queue")
	})
}

func TestWaitersAreWokenHoweverManyNamesHaveThem(t *testing.T) {
	simulate(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		waits := map[*redlock.Lease]<-chan outcome{}
		for i := range 40 {
			name := strconv.Itoa(i)
			lease := r.lock(a, name)
			waits[lease] = r.lockLater(r.Context(), b, name)
		}
		time.Sleep(time.Second)
		for lease, wait := range waits {
			released := time.Now()
			r.unlock(lease)
			assert.Less(r, r.granted(wait).at.Sub(released), prompt)
		}
	})
}

func TestIdleWaitersSendLittle(t *testing.T) {
	simulate(t, func(r *rig) {
		r.lock(r.client(), "x")
		c := r.client()
		for range 500 {
			r.lockLater(r.Context(), c, "x")
		}
		time.Sleep(time.Second)
		before := c.Requests(0)
		time.Sleep(30 * time.Second)
		assert.LessOrEqual(r, c.Requests(0)-before, 4*30)
	})
}

func TestAWaiterDoesNotSpinAgainstAHolderWithABareMajority(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.warm()
		a.Cut(3, 4)
		r.lock(a, "x")
		b, c := r.client(), r.client()
		r.lockLater(r.Context(), b, "x")
		r.lockLater(r.Context(), c, "x")
		time.Sleep(time.Second)
		before := b.Requests(3)
		time.Sleep(10 * time.Second)
		assert.LessOrEqual(r, b.Requests(3)-before, 20*10)
	})
}

func TestAWaiterThatCannotWinDoesNotBlockAFreeName(t *testing.T) {
	simulate(t, func(r *rig) {
		cutOff, b := r.warm(), r.warm()
		r.each(r.Kill, 4)
		cutOff.Cut(2, 3)
		r.lockLater(r.Context(), cutOff, "x")
		time.Sleep(3 * time.Second)
		_, err := b.Lock(r.within(time.Second), "x")
		assert.NoError(r, err)
	})
}

func TestACancelledWaiterLeavesAtOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		holder := r.lock(a, "x")
		ctx, cancel := context.WithCancel(r.Context())
		first := r.lockLater(ctx, b, "x")
		r.awaitWaiters("x", 1)
		second := r.lockLater(ctx, b, "x")
		synctest.Wait()
		third := r.lockLater(r.Context(), r.warm(), "x")
		r.awaitWaiters("x", 2)
		time.Sleep(time.Second) // past the quick polls of a new waiter
		cancel()
		for _, wait := range []<-chan outcome{first, second} {
			err := (<-wait).err
			assert.ErrorIs(r, err, context.Canceled)
			assert.ErrorIs(r, err, redlock.ErrBusy)
		}
		released := time.Now()
		r.unlock(holder)
		assert.Less(r, r.granted(third).at.Sub(released), prompt)
	})
}

func TestKilledWaitersDelayTheNextByUnderHalfASecond(t *testing.T) {
	for _, killed := range []int{1, 50} {
		simulate(t, func(r *rig) {
			holder := r.lock(r.warm(), "x")
			var dead []peer
			for range killed {
				dead = append(dead, r.client())
				r.lockLater(r.Context(), dead[len(dead)-1], "x")
			}
			r.awaitWaiters("x", killed)
			live := r.client()
			next := r.lockLater(r.Context(), live, "x")
			r.awaitWaiters("x", killed+1)
			for _, c := range dead {
				c.Cut()
			}
			released := time.Now()
			r.unlock(holder)
			r.refused(redlock.ErrBusy, live, "x") // TryLock does not jump the queue
			got := r.granted(next)
			assert.Less(r, got.at.Sub(released), 500*time.Millisecond)
			r.unlock(got.lease)
			r.awaitClean()
		})
	}
}

func TestAWaiterFollowsACrashedHolderAtItsExpiry(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.warm()
		start := time.Now()
		r.lock(a, "x", redlock.WithTTL(time.Second))
		time.Sleep(time.Millisecond)
		a.Cut()
		r.lock(r.client(), "x")
		assert.InDelta(r, time.Second, time.Since(start), float64(2*prompt))
	})
}

func TestWaitersGetOnWithoutWakeUps(t *testing.T) {
	t.Run("foreign holder", func(t *testing.T) {
		onBoth(t, func(r *rig) {
			r.each(r.do("SET", "x", "theirs", "PX", 3600000), all...)
			waiting := r.lockLater(r.Context(), r.client(), "x")
			r.awaitWaiters("x", 1)
			r.each(r.do("DEL", "x"), all...)
			r.granted(waiting)
		})
	})
	t.Run("dropped subscription", func(t *testing.T) {
		simulate(t, func(r *rig) {
			a, b := r.warm(), r.warm()
			for _, c := range []struct{ pause, limit time.Duration }{{0, 300 * time.Millisecond}, {2 * time.Second, prompt}} {
				holder := r.lock(a, "x")
				waiting := r.lockLater(r.Context(), b, "x")
				time.Sleep(time.Second)
				b.Reset()
				time.Sleep(c.pause)
				released := time.Now()
				r.unlock(holder)
				got := r.granted(waiting)
				assert.Less(r, got.at.Sub(released), c.limit)
				r.unlock(got.lease)
			}
		})
	})
	t.Run("channels denied", func(t *testing.T) {
		onReal(t, func(r *rig) {
			r.each(r.do("ACL", "SETUSER", "app", "on", ">pw", "~*", "resetchannels", "+@all"), all...)
			urls := r.urls("redis://app:pw@")
			holder := r.lock(r.open(urls), "x", longTTL)
			waiting := r.lockLater(r.Context(), r.open(urls), "x")
			r.awaitWaiters("x", 1)
			r.unlock(holder)
			r.granted(waiting)
		})
	})
}

func TestExactlyOneOfRacingTryLocksWins(t *testing.T) {
	race := func(r *rig, frozen ...int) {
		var clients []peer
		for range 5 {
			clients = append(clients, r.warm())
		}
		r.each(r.Freeze, frozen...)
		for range 20 {
			winners := make(chan *redlock.Lease, len(clients))
			var wg sync.WaitGroup
			for _, c := range clients {
				wg.Go(func() {
					if lease, err := c.TryLock(r.Context(), "tick"); err == nil {
						winners <- lease
					} else {
						assert.ErrorIs(r, err, redlock.ErrBusy)
					}
				})
			}
			wg.Wait()
			require.Len(r, winners, 1)
			r.unlock(<-winners)
			for _, c := range clients {
				c.Settle() // a loser's bid may still be on its way
			}
			r.awaitKey("tick", 0, all[len(frozen):]...)
		}
	}
	for frozen := range 3 {
		simulate(t, func(r *rig) { race(r, all[:frozen]...) }, chaos.WithSeed(uint64(frozen)))
	}
	t.Run("real", func(t *testing.T) { onReal(t, func(r *rig) { race(r) }) })
}

func TestTryLockDoesNotWaitForAHolderWhoseThirdNodeIsDead(t *testing.T) {
	simulate(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		a.Cut(3, 4)
		r.lock(a, "x")
		r.each(r.Freeze, 0)
		// The first call takes a node timeout to learn that the deciding node is down.
		for _, limit := range []time.Duration{600 * time.Millisecond, 120 * time.Millisecond} {
			start := time.Now()
			r.refused(redlock.ErrBusy, b, "x")
			assert.Less(r, time.Since(start), limit)
		}
	})
}

func TestASlowNodeStillCountsWhenItsVoteDecides(t *testing.T) {
	simulate(t, func(r *rig) {
		c := r.warm()
		r.each(r.do("SET", "x", "orphan"), 0, 1)
		c.Delay(200*time.Millisecond, 4)
		r.unlock(r.lock(c, "x"))
		r.unlock(r.try(c, "x"))
	})
}

func TestContentionIsAsFastWithAFrozenMinority(t *testing.T) {
	sections := func(frozen ...int) (count int64) {
		simulate(t, func(r *rig) {
			var clients []peer
			for range 8 {
				clients = append(clients, r.warm())
			}
			r.each(r.Freeze, frozen...)
			ctx := r.within(700 * time.Millisecond)
			var done atomic.Int64
			var wg sync.WaitGroup
			for i := range 32 {
				wg.Go(func() {
					for ctx.Err() == nil {
						_ = clients[i%8].Do(ctx, "x", func(context.Context, *redlock.Lease) error {
							done.Add(1)
							time.Sleep(4 * time.Millisecond)
							return nil
						})
					}
				})
			}
			wg.Wait()
			count = done.Load()
		})
		return count
	}
	healthy := sections()
	assert.Greater(t, healthy, int64(130))
	assert.Greater(t, sections(0), healthy*9/10)
	assert.Greater(t, sections(0, 1), healthy*9/10)
}

func TestCallsThatTimeOutBehindAHolderAreBusy(t *testing.T) {
	for name, apart := range map[string]time.Duration{"together": 0, "one after another": time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				c := r.warm()
				c.Delay(10 * time.Millisecond)
				for _, holder := range []peer{r.warm(), c} {
					lease := r.lock(holder, "x")
					var waits []<-chan outcome
					for i := range 100 {
						waits = append(waits, r.lockLater(r.within(time.Second+time.Duration(i)*apart), c, "x"))
						synctest.Wait()
					}
					for _, wait := range waits {
						err := (<-wait).err
						require.ErrorIs(r, err, redlock.ErrBusy)
						require.ErrorIs(r, err, context.DeadlineExceeded)
						require.NotErrorIs(r, err, redlock.ErrNoQuorum)
					}
					r.unlock(lease)
				}
			})
		})
	}
}
