package redlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/redlock/redlock"
)

// arrive starts a Lock of x, and gives it time to take its place.
func (r *rig) arrive(ctx context.Context, p peer, opts ...redlock.LockOption) <-chan outcome {
	defer time.Sleep(20 * time.Millisecond)
	return r.lockLater(ctx, p, "x", opts...)
}

// lineUp returns a lease of c's that was granted with another of its calls in line, and that call.
func (r *rig) lineUp(ctx context.Context, c peer, meanwhile func()) (*redlock.Lease, <-chan outcome) {
	holder := r.lock(c, "x")
	first := r.arrive(r.Context(), c)
	meanwhile()
	second := r.arrive(ctx, c)
	r.unlock(holder)
	return r.granted(first).lease, second
}

func TestALockPassesWithinAClientInOneRoundTrip(t *testing.T) {
	const trip = 10 * time.Millisecond
	simulate(t, func(r *rig) {
		c, later := r.warm(), r.warm()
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
		c, other := r.warm(redlock.WithObserver(&rec)), r.warm()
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
		c, other := r.warm(), r.warm()
		var rival <-chan outcome
		lease, next := r.lineUp(r.Context(), c, func() {
			other.HoldRequests()
			rival = r.arrive(r.Context(), other)
		})
		other.Deliver()
		r.eventually("the rival in every queue", func() bool { return r.copies("__redlock:queue:x") == len(all) })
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
			c := r.warm()
			c.Delay(10 * time.Millisecond)
			ctx, cancel := context.WithCancel(r.Context())
			lease, next := r.lineUp(ctx, c, func() {})
			time.Sleep(prompt) // until it sleeps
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
