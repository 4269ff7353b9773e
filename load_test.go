package redlock_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
)

// Long names on a slow link let a few hundred leases weigh as much as a hundred thousand.
const (
	slowLink = 200_000 // bytes a second
	many     = 300     // leases, whose renewals take half of slowLink
)

func longName(i int) string { return fmt.Sprintf("%01000d", i) }

// lockMany takes n long names at once, so that their renewals fall due together.
func (r *rig) lockMany(p peer, n int, opts ...redlock.LockOption) []*redlock.Lease {
	r.Helper()
	waits := make([]<-chan outcome, n)
	for i := range waits {
		waits[i] = r.lockLater(r.Context(), p, longName(i), opts...)
	}
	leases := make([]*redlock.Lease, n)
	for i, wait := range waits {
		leases[i] = r.granted(wait).lease
	}
	return leases
}

func countLost(leases []*redlock.Lease) (lost int) {
	for _, lease := range leases {
		if lease.Err() != nil {
			lost++
		}
	}
	return lost
}

func TestContextsEndInTimeHoweverManyLeasesEndTogether(t *testing.T) {
	simulateOn(t, 3, func(r *rig) {
		slowLog := redlock.WithLogger(slog.New(handlerFunc(func(record slog.Record) {
			if strings.Contains(record.Message, string(redlock.EventLoss)) {
				time.Sleep(2 * time.Millisecond)
			}
		})))
		a, b := r.warm(slowLog), r.warm()
		leases := r.lockMany(a, many)
		a.Cut()
		var wg sync.WaitGroup
		late, overlaps := make([]bool, many), make([]bool, many)
		for i, lease := range leases {
			ended, until := lease.Context().Done(), lease.Until()
			wg.Go(func() {
				time.Sleep(time.Until(until) - time.Second)
				rival := r.lockLater(r.Context(), b, lease.Name())
				<-ended
				late[i], overlaps[i] = time.Now().After(until), len(rival) > 0
				assert.NoError(r, (<-rival).err)
			})
		}
		wg.Wait()
		assert.False(r, slices.Contains(late, true), "a context outlived Until")
		assert.False(r, slices.Contains(overlaps, true), "a context outlived its lock")
	})
}

func TestLeasesThatALinkCanCarryAreKept(t *testing.T) {
	simulateOn(t, 3, func(r *rig) {
		c := r.warm()
		leases := r.lockMany(c, many)
		c.Throttle(slowLink)
		time.Sleep(3 * r.guard)
		assert.Zero(r, countLost(leases))
	})
}

func TestABacklogDrainsAfterAStall(t *testing.T) {
	simulateOn(t, 3, func(r *rig) {
		c := r.warm()
		c.Throttle(slowLink)
		var leases []*redlock.Lease
		for i := range many {
			leases = append(leases, r.lock(c, longName(i)))
			time.Sleep(4 * time.Millisecond) // spreads the renewals evenly
		}
		time.Sleep(r.guard / 2)
		require.Zero(r, countLost(leases), "before the stall")
		r.each(r.Freeze, 0, 1, 2)
		time.Sleep(3 * time.Second)
		r.each(r.Thaw, 0, 1, 2)
		time.Sleep(r.guard * 3 / 2)
		assert.Zero(r, countLost(leases))
	})
}

func TestRenewalsAndReleasesGoBeforePolls(t *testing.T) {
	simulateOn(t, 3, func(r *rig) {
		c := r.warm()
		leases := r.lockMany(c, many/6)
		for i := range many {
			name := longName(many + i)
			r.each(r.do("SET", name, "theirs", "PX", 3600000), 0, 1, 2)
			r.lockLater(r.Context(), c, name)
		}
		c.Throttle(slowLink)
		time.Sleep(r.guard * 3 / 2)
		require.Zero(r, countLost(leases))
		start := time.Now()
		r.unlock(leases[0])
		assert.Less(r, time.Since(start), time.Second)
	})
}

func TestPollsStayWithinABudgetAndAFreeNameIsStillTakenAtOnce(t *testing.T) {
	const names, budget, period = 2000, 4000, 1500 * time.Millisecond
	simulateOn(t, 1, func(r *rig) {
		var rec recorder
		a, b := r.warm(), r.warm(redlock.WithObserver(&rec))
		ctx, cancel := context.WithCancel(r.Context())
		leases, waits := make([]*redlock.Lease, names), make([]<-chan outcome, names)
		var wg sync.WaitGroup
		for i := range leases {
			wg.Go(func() { leases[i] = r.lock(a, fmt.Sprint(i)) })
		}
		wg.Wait()
		for i, lease := range leases {
			waits[i] = r.lockLater(ctx, b, lease.Name())
		}
		time.Sleep(period)
		for i := 0; i < names; i += names / 5 {
			released := time.Now()
			r.unlock(leases[i])
			assert.Less(r, r.granted(waits[i]).at.Sub(released), 2*prompt)
		}
		cancel()
		polls := -2 * names // each call bids once, and once more when it has subscribed
		for _, call := range rec.of(redlock.EventAcquire) {
			polls += call.Rounds
		}
		assert.Less(r, float64(polls)/period.Seconds(), budget*1.1)
	})
}

func TestNewBidsWaitRatherThanCostGrantedLeases(t *testing.T) {
	for kind, ask := range map[string]func(*rig, peer, int) <-chan outcome{
		"names": func(r *rig, c peer, i int) <-chan outcome { return r.lockLater(r.Context(), c, longName(i)) },
		"permits": func(r *rig, c peer, _ int) <-chan outcome {
			return r.lockLater(r.Context(), c, longName(0), redlock.Permits(100_000))
		},
	} {
		t.Run(kind, func(t *testing.T) {
			simulateOn(t, 3, func(r *rig) {
				c := r.warm()
				c.Throttle(slowLink / 4)
				var waits []<-chan outcome
				for i := range 2 * many {
					waits = append(waits, ask(r, c, i))
					time.Sleep(25 * time.Millisecond)
				}
				time.Sleep(2 * r.guard)
				var leases []*redlock.Lease
				for _, wait := range waits {
					if len(wait) > 0 {
						leases = append(leases, r.granted(wait).lease)
					}
				}
				assert.Greater(r, len(leases), many/4, "the link can carry more")
				for _, lease := range leases {
					assert.NoError(r, lease.Err())
				}
			})
		})
	}
}

// A client with this many waiters polls seldom, so the nodes keep its places for seconds.
func TestTheDeadWaitersOfACrowdDelayTheNextByUnderASecond(t *testing.T) {
	const crowd = 2400
	simulateOn(t, 1, func(r *rig) {
		holder, dead, next := r.warm(), r.warm(), r.warm()
		released := r.lock(holder, "released")
		for i := range crowd {
			r.each(r.do("SET", i, "theirs"), 0)
			r.lockLater(r.Context(), dead, fmt.Sprint(i))
		}
		time.Sleep(50 * time.Millisecond)
		r.each(r.do("SET", "expired", "theirs", "PX", 100), 0)
		for _, name := range []string{"released", "expired"} {
			r.lockLater(r.Context(), dead, name)
			r.awaitWaiters(name, 1)
		}
		dead.Cut()
		start := time.Now()
		r.unlock(released)
		time.Sleep(450 * time.Millisecond)
		r.try(next, "released")
		assert.Less(r, r.granted(r.lockLater(r.Context(), next, "expired")).at.Sub(start), time.Second)
	})
}

func TestShortLeasesAreNotLostToTheClientsOwnBids(t *testing.T) {
	const ttl = 500 * time.Millisecond
	simulateOn(t, 3, func(r *rig) {
		c := r.warm(redlock.WithTTL(ttl))
		c.Throttle(slowLink)
		var waits []<-chan outcome
		for i := range many {
			waits = append(waits, r.lockLater(r.within(6*ttl), c, longName(i)))
		}
		var leases []*redlock.Lease
		for _, wait := range waits {
			if got := <-wait; got.err == nil {
				leases = append(leases, got.lease)
			}
		}
		assert.NotEmpty(r, leases)
		assert.Zero(r, countLost(leases))
	})
}

func TestCallsThatGiveUpBeforeTheyAreSentLeaveNoBacklog(t *testing.T) {
	simulateOn(t, 3, func(r *rig) {
		c := r.warm()
		c.Throttle(slowLink)
		for range 10 {
			ctx := r.within(100 * time.Millisecond)
			for i := range 2 * many {
				r.lockLater(ctx, c, longName(i/2))
			}
			<-ctx.Done()
		}
		start := time.Now()
		r.lock(c, "x")
		assert.Less(r, time.Since(start), nodeTimeout)
	})
}

func TestTheLargestLeaseFitsASlowLink(t *testing.T) {
	simulateOn(t, 3, func(r *rig) {
		c := r.warm()
		c.Throttle(slowLink)
		var names []string
		for i := range 255 {
			names = append(names, longName(i))
		}
		leases := []*redlock.Lease{r.lock(c, "small"), r.try(c, "large", redlock.And(names...))}
		time.Sleep(2 * r.guard)
		for _, lease := range leases {
			r.unlock(lease)
		}
	})
}
