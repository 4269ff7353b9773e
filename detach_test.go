package redlock_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redlock/redlock"
)

func TestATicketPassesALockOnOnce(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.warm(redlock.WithPrefix("p:")), r.warm(redlock.WithPrefix("p:"))
		for _, kind := range []redlock.LockOption{longTTL, shared, redlock.Permits(1), redlock.And("\xff")} {
			first := r.lock(a, "x", kind)
			a.Settle()
			ticket, err := first.Detach()
			require.NoError(r, err)
			assert.ErrorIs(r, first.Err(), redlock.ErrClosed)
			r.unlock(first)
			r.refused(redlock.ErrBusy, b, "x")

			second, err := b.Resume(r.Context(), ticket+"\n")
			require.NoError(r, err)
			assert.Greater(r, second.Token(), first.Token())
			_, err = a.Resume(r.Context(), ticket)
			assert.ErrorIs(r, err, redlock.ErrLost)
			require.NoError(r, second.Extend(r.Context(), time.Minute))
			r.unlock(second)
			r.awaitClean()
		}
	})
}

func TestATicketSurvivesAFailedResume(t *testing.T) {
	simulate(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		lease := r.lock(a, "x")
		a.Settle()
		ticket, err := lease.Detach()
		require.NoError(r, err)
		b.Cut(0, 1, 2)
		_, err = b.Resume(r.Context(), ticket)
		assert.ErrorIs(r, err, redlock.ErrNoQuorum)
		time.Sleep(prompt)
		a.Cut(0, 1)
		_, err = a.Resume(r.Context(), ticket)
		assert.NoError(r, err)
	})
}

func TestATicketSurvivesAResumeWithoutReplies(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		lease := r.lock(a, "x", longTTL)
		a.Settle()
		ticket, err := lease.Detach()
		require.NoError(r, err)
		b.CutReplies(0, 1, 2)
		_, err = b.Resume(r.Context(), ticket)
		require.ErrorIs(r, err, redlock.ErrNoQuorum)
		b.Heal()
		b.Settle()
		_, err = b.Resume(r.Context(), ticket)
		assert.NoError(r, err)
	})
}

func TestResumeClearsTheOldOwnerFromNodesThatMissedTheSwap(t *testing.T) {
	simulate(t, func(r *rig) {
		a, b := r.warm(), r.client()
		lease := r.lock(a, "x", longTTL)
		a.Settle()
		ticket, err := lease.Detach()
		require.NoError(r, err)
		b.Delay(20*time.Millisecond, 3, 4)
		lease, err = b.Resume(r.Context(), ticket)
		require.NoError(r, err)
		r.unlock(lease)
		r.awaitClean()
	})
}

// detach returns the ticket of a lease that was extended to an hour.
func (r *rig) detach(p peer, lease *redlock.Lease) string {
	r.Helper()
	require.NoError(r, lease.Extend(r.Context(), time.Hour))
	p.Settle()
	ticket, err := lease.Detach()
	require.NoError(r, err)
	return ticket
}

func TestAResumedLockOutlivesACrashOnlyByItsOwnTTL(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		for _, lease := range r.lockEachKind(a) {
			_, err := b.Resume(r.Context(), r.detach(a, lease))
			require.NoError(r, err)
			b.Settle()
			assert.LessOrEqual(r, r.timeLeft(a, lease.Name()), r.guard+prompt, lease.Name())
		}
		b.Cut()
		r.lockEachKind(a)
	})
}

func TestAResumedLockKeepsItsMinimumHold(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		_, err := b.Resume(r.Context(), r.detach(a, r.lock(a, "x", redlock.WithMinHold(10*time.Minute))))
		require.NoError(r, err)
		b.Settle()
		assert.InDelta(r, 10*time.Minute, r.timeLeft(a, "x"), float64(time.Minute))
	})
}

func TestAFailedResumeLeavesTheLockItsTime(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, b := r.warm(), r.warm()
		ticket := r.detach(a, r.lock(a, "x"))
		b.CutReplies(0, 1, 2)
		_, err := b.Resume(r.Context(), ticket, redlock.WithTTL(time.Minute))
		require.ErrorIs(r, err, redlock.ErrNoQuorum)
		b.Heal()
		for i := range all {
			r.eventually("the detached lock's time", func() bool { return r.Node(i).PTTL(r.Context(), "x").Val() > 59*time.Minute })
		}
		assert.InDelta(r, time.Hour, r.timeLeft(a, "x"), float64(time.Minute))
	})
}

func TestExactlyOneOfRacingResumesWins(t *testing.T) {
	onBoth(t, func(r *rig) {
		a, racers := r.warm(), []peer{r.warm(), r.warm(), r.warm()}
		race := func() {
			ticket := r.detach(a, r.lock(a, "x"))
			winners := make(chan *redlock.Lease, len(racers))
			var wg sync.WaitGroup
			for _, c := range racers {
				wg.Go(func() {
					if lease, err := c.Resume(r.Context(), ticket); err == nil {
						winners <- lease
					} else {
						assert.ErrorIs(r, err, redlock.ErrLost)
					}
				})
			}
			wg.Wait()
			require.Len(r, winners, 1)
			r.unlock(<-winners)
			r.awaitClean()
		}
		for range 10 {
			race()
		}
		// Each is now nearest to a minority, so the first votes always split.
		for i, far := range [][]int{{2, 3, 4}, {0, 1, 4}, {0, 1, 2, 3}} {
			racers[i].Delay(20*time.Millisecond, far...)
		}
		for range 3 {
			race()
		}
	})
}

func TestTicketFormatOne(t *testing.T) {
	simulate(t, func(r *rig) {
		c := r.warm()
		r.each(r.do("SET", "x", "redlock1 AAAAAAAAAAAAAAAA00000001001 +w 1 old", "PX", 60000), all...)
		const ticket = "redlock1._67BxnsibmFtZSI6ImVBPT0iLCJuYW1lcyI6WyJlQT09Il0sInZhbHVlIjoiY21Wa2JHOWphekVnUVVGQlFVRkJRVUZCUVVGQlFVRkJRVEF3TURBd01EQXhNREF4SUN0M0lERWdiMnhrIn0"
		for _, damaged := range []string{"", "nonsense", ticket[:len(ticket)-2], ticket[:30] + "A" + ticket[31:], "redlock1."} {
			_, err := c.Resume(r.Context(), damaged)
			assert.ErrorIs(r, err, redlock.ErrInvalid)
		}
		_, err := c.Resume(r.Context(), ticket, shared)
		assert.ErrorIs(r, err, redlock.ErrInvalid)
		lease, err := c.Resume(r.Context(), ticket)
		require.NoError(r, err)
		assert.Equal(r, "x", lease.Name())
	})
}

func TestAFailedResumeDoesNotBringTheOldOwnerBack(t *testing.T) {
	simulate(t, func(r *rig) {
		a, loser, winner := r.warm(), r.warm(), r.warm()
		lease := r.lock(a, "x", longTTL)
		a.Settle()
		ticket, err := lease.Detach()
		require.NoError(r, err)
		loser.Cut(0, 1, 2)
		failed := make(chan error)
		go func() {
			_, err := loser.Resume(r.Context(), ticket)
			failed <- err
		}()
		time.Sleep(prompt)
		lease, err = winner.Resume(r.Context(), ticket)
		require.NoError(r, err)
		require.ErrorIs(r, <-failed, redlock.ErrNoQuorum)
		time.Sleep(prompt)
		r.unlock(lease)
		r.awaitClean()
	})
}
