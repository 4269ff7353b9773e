package redlock_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/redlock/redlock"
)

// lineUp returns a lease of c's that was granted with another of its calls in line, and that call.
func (r *rig) lineUp(ctx context.Context, c peer, meanwhile func()) (*redlock.Lease, <-chan outcome) {
	holder := r.lock(c, "x")
	first := r.arrive(r.Context(), c)
	r.awaitWaiters("x", 1)
	meanwhile()
	second := r.arrive(ctx, c)
	r.unlock(holder)
	return r.granted(first).lease, second
}

func TestALockPassesWithinAClientInOneRoundTrip(t *testing.T) {
	const trip = 10 * time.Millisecond
	simulate(t, func(r *rig) {
		c, later := r.warm(arrivals), r.warm(arrivals)
		c.Delay(trip)
		lease, next := r.lineUp(r.Context(), c, func() {})
		last := r.arrive(r.Context(), later)
		requests, released := c.Requests(0), time.Now()
		r.unlock(lease)
		got := r.granted(next)
		assert.Less(r, got.at.Sub(released), trip*3/2)
		assert.Equal(r, requests+1, c.Requests(0))
		assert.Greater(r, got.lease.Token(), lease.Token())
		assert.False(r, got.lease.Until().After(released.Add(r.guard)))
		r.unlock(got.lease)
		r.unlock(r.granted(last).lease)
		r.awaitClean()
	})
}

func TestASuccessorDoesNotBidAgainstAKnownRival(t *testing.T) {
	simulate(t, func(r *rig) {
		var rec recorder
		c, other := r.warm(arrivals, redlock.WithObserver(&rec)), r.warm(arrivals)
		var rival <-chan outcome
		lease, next := r.lineUp(r.Context(), c, func() { rival = r.arrive(r.Context(), other) })
		r.unlock(lease)
		r.unlock(r.granted(rival).lease)
		r.unlock(r.granted(next).lease)
		acquired := rec.of(redlock.EventAcquire)
		assert.Equal(r, 1, acquired[len(acquired)-1].Rounds)
	})
}

func TestASuccessorDoesNotOvertakeARivalItHadNotHeardOf(t *testing.T) {
	onBoth(t, func(r *rig) {
		c, other := r.warm(arrivals), r.warm(arrivals)
		var rival <-chan outcome
		lease, next := r.lineUp(r.Context(), c, func() {
			other.HoldRequests()
			rival = r.arrive(r.Context(), other)
		})
		other.Deliver()
		c.Settle() // a node that is behind may still have the first call in its queue
		r.awaitWaiters("x", 1)
		r.unlock(lease)
		select {
		case got := <-rival:
			r.unlock(got.lease)
		case <-next:
			r.Fatal("the later call was served first")
		}
		r.unlock(r.granted(next).lease)
		r.awaitClean()
	})
}

func TestASuccessorCancelledDuringTheHandOffLeavesNothing(t *testing.T) {
	for i := range 12 {
		simulate(t, func(r *rig) {
			c := r.warm(arrivals)
			c.Delay(10 * time.Millisecond)
			ctx, cancel := context.WithCancel(r.Context())
			lease, next := r.lineUp(ctx, c, func() {})
			synctest.Wait()
			if i == 0 {
				time.AfterFunc(7*time.Millisecond, cancel) // granted on the nodes, unknown to the client
			} else {
				cancel() // it may wake before or after the holder bids for it
			}
			r.unlock(lease)
			assert.ErrorIs(r, (<-next).err, context.Canceled)
			r.awaitClean()
		})
	}
}
