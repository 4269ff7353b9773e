package redlock_test

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/chaos"
	"github.com/redlock/redlock/internal/testenv"
)

// loseOneVote has A win nodes 0-2 only, and node 2 then forget it. It returns B, which reaches nodes 2-4.
func loseOneVote(r *rig, prepare, forget func(int) error, opts ...redlock.Option) (*redlock.Lease, peer) {
	if prepare != nil {
		r.each(prepare, 2)
	}
	a, b := r.warm(opts...), r.warm(opts...)
	a.Cut(3, 4)
	b.Cut(0, 1)
	lease := r.lock(a, "x", redlock.WithTTL(time.Hour))
	a.Cut()
	r.each(forget, 2)
	require.Zero(r, r.copies("x", 2))
	return lease, b
}

func TestANodeThatLostALockDoesNotVoteUntilItsLeaseIsOver(t *testing.T) {
	for name, fault := range map[string]func(*rig) (prepare, forget func(int) error){
		"restart":        func(r *rig) (_, _ func(int) error) { return nil, r.Restart },
		"stale snapshot": func(r *rig) (_, _ func(int) error) { return r.Snapshot, r.RestartStale },
		"flush":          func(r *rig) (_, _ func(int) error) { return nil, r.Flush },
		"eviction":       func(r *rig) (_, _ func(int) error) { return nil, r.Evict },
		"failover":       func(r *rig) (_, _ func(int) error) { return r.LagReplica, r.Failover },
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(r *rig) {
				prepare, forget := fault(r)
				first, b := loseOneVote(r, prepare, forget)
				second := r.lock(b, "x")
				assert.ErrorIs(r, first.Err(), redlock.ErrLost)
				assert.Greater(r, second.Token(), first.Token())
			})
		})
	}
}

func TestWithoutTheGuardARestartGivesTwoHolders(t *testing.T) {
	simulate(t, func(r *rig) {
		first, b := loseOneVote(r, nil, r.Restart, redlock.WithRestartGuard(0))
		r.lock(b, "x")
		assert.NoError(r, first.Err())
	})
}

func TestFailingOverAndBackStartsTheGuard(t *testing.T) {
	onReal(t, func(r *rig) {
		c := r.warm()
		r.each(r.do("REPLICAOF", "127.0.0.1", strings.Split(r.Addrs()[4], ":")[1]), 0, 1, 2)
		r.each(r.do("REPLICAOF", "NO", "ONE"), 0, 1, 2)
		assert.ErrorContains(r, r.refusal(redlock.ErrNoQuorum, c, "x"), "restart guard ends in")
	})
}

func TestAHolderOutlivesARollingRestart(t *testing.T) {
	simulate(t, func(r *rig) {
		a, b := r.client(), r.client()
		lease := r.lock(a, "x")
		for i := range 5 {
			r.each(r.Restart, i)
			time.Sleep(r.guard + time.Second)
			r.refused(redlock.ErrBusy, b, "x")
		}
		r.unlock(lease)
		assert.Greater(r, r.lock(b, "x").Token(), lease.Token())
	})
}

func TestTokensRiseAfterEveryNodeLosesItsData(t *testing.T) {
	simulate(t, func(r *rig) {
		r.each(func(i int) error { return r.StepClock(i, 4*time.Second) }, all...)
		first := r.lock(r.client(), "x")
		r.unlock(first)
		r.each(r.Restart, all...)
		r.each(func(i int) error { return r.StepClock(i, -4*time.Second) }, all...)
		assert.Greater(r, r.lock(r.client(), "x").Token(), first.Token())
	})
}

// Node 2 is all that the two majorities share, and the second client's idea of the time is far lower.
func TestARecoveredNodeStartsItsMarksFromItsClock(t *testing.T) {
	simulate(t, func(r *rig) {
		r.each(func(i int) error { return r.StepClock(i, time.Hour) }, 0, 1, 2)
		a, b := r.warm(), r.client()
		a.Cut(3, 4)
		b.Cut(0, 1)
		first := r.lock(a, "x")
		r.unlock(first)
		r.each(r.Restart, 2)
		assert.Greater(r, r.lock(b, "x").Token(), first.Token())
	})
}

// B's vote from before node 2's restart and A's key from after it must not both count.
func TestAKeyPutBackOnAGuardedNodeDoesNotCount(t *testing.T) {
	simulate(t, func(r *rig) {
		a, b := r.warm(), r.warm(redlock.WithNodeTimeout(5*time.Second))
		a.Cut(2, 4)
		b.Cut(1, 3)
		first := r.lock(a, "x", redlock.WithTTL(150*time.Millisecond))
		b.HoldRequests(0)
		waiting := r.lockLater(r.Context(), b, "x")
		r.awaitKey("x", 5)
		r.each(r.Restart, 2)
		a.Heal(2)
		a.Cut(0)
		r.awaitKey("x", 1, 2)
		r.awaitKey("x", 0, 0)
		b.Deliver(0)
		r.granted(waiting)
		assert.ErrorIs(r, first.Err(), redlock.ErrLost)
	})
}

func TestFirstUseOfRunningServersDoesNotWait(t *testing.T) {
	race := func(r *rig) {
		var wg sync.WaitGroup
		for i := range 6 {
			c := r.client()
			wg.Go(func() {
				time.Sleep(time.Duration(i) * 200 * time.Microsecond)
				_, err := c.TryLock(r.Context(), string(rune('a'+i)))
				assert.NoError(r, err)
			})
		}
		wg.Wait()
	}
	for seed := range uint64(10) {
		simulate(t, race, chaos.WithSeed(seed))
	}
	t.Run("real", func(t *testing.T) {
		t.Parallel()
		r := &rig{T: t, Cluster: testenv.Real(t, 5), opts: []redlock.Option{redlock.WithRestartGuard(900 * time.Millisecond)}}
		time.Sleep(2100 * time.Millisecond) // uptime comes in whole seconds, and one is distrusted
		race(r)
	})
}

func TestFirstUseWaitsUnlessEveryNodeIsFresh(t *testing.T) {
	for name, spoil := range map[string]func(*rig) error{
		"down":     func(r *rig) error { return r.Kill(0) },
		"young":    func(r *rig) error { return r.Restart(0) },
		"flushed":  func(r *rig) error { return r.Flush(0) },
		"evicting": func(r *rig) error { return r.Evict(0) },
		"promoted": func(r *rig) error {
			require.NoError(r, r.LagReplica(0))
			defer time.Sleep(2 * r.guard)
			return r.Failover(0)
		},
		"in use": func(r *rig) error {
			r.unlock(r.lock(r.client(), "x"))
			r.each(r.Restart, 0, 1, 2)
			time.Sleep(2 * r.guard)
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				require.NoError(r, spoil(r))
				r.refused(redlock.ErrNoQuorum, r.client(), "x")
			})
		})
	}
}

func TestFreshlyStartedServersWaitOnceAndSaySo(t *testing.T) {
	simulate(t, func(r *rig) {
		var log strings.Builder
		c, start := r.client(redlock.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))), time.Now()
		err := r.refusal(redlock.ErrNoQuorum, c, "x")
		assert.ErrorContains(r, err, "restart guard ends in 10s")
		assert.ErrorContains(r, err, "WithRestartGuard(0)")
		r.lock(c, "x")
		assert.InDelta(r, r.guard, time.Since(start), float64(300*time.Millisecond))
		require.NoError(r, c.Close())
		assert.Equal(r, 5, strings.Count(log.String(), "node is guarded"), "once for each node")
		assert.Equal(r, 1, strings.Count(log.String(), "waiting for a majority"))
	}, chaos.WithUptime(0))
}

func TestClientsMustAgreeOnTheGuard(t *testing.T) {
	onBoth(t, func(r *rig) {
		lease := r.lock(r.warm(), "x")
		other := r.client(redlock.WithRestartGuard(r.guard / 2))
		time.Sleep(r.guard * 5 / 4)
		assert.ErrorContains(r, r.refusal(redlock.ErrNoQuorum, other, "y"), "in use with a restart guard of "+r.guard.String())
		r.unlock(lease)
		r.lock(other, "y")
	})
}

func TestAClockSetBackDoesNotProlongTheGuard(t *testing.T) {
	simulate(t, func(r *rig) {
		c, start := r.client(), time.Now()
		r.refused(redlock.ErrNoQuorum, c, "x")
		r.each(func(i int) error { return r.StepClock(i, -time.Hour) }, all...)
		r.lock(c, "x")
		assert.Less(r, time.Since(start), 2*r.guard)
	}, chaos.WithUptime(0))
}
