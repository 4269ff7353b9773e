package redlock_test

import (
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
