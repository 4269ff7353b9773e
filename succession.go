package redlock

import (
	"math"

	"github.com/redlock/redlock/internal/line"
	"github.com/redlock/redlock/internal/node"
)

// The call that is next in a client's line has no use for the nodes while another of that client holds the
// lock. The holder speaks for it, in the request that releases: it asks for the lock if the call is likely
// to be first, which halves the hand-off, and otherwise for a place in the queue. Either way the nodes
// decide by the tickets, so a wrong guess costs only time.

// AtFront gives the call its ticket. Its own goroutine is asleep in awaitFront, or on its way there.
func (r *request) AtFront(behindHolder bool) (canJoin bool) {
	if r.attempts > 0 || len(r.keys) > 1 {
		return false // it is about to try anyway, and only that tells which key to queue on
	}
	if r.ticket = r.client.clock.at(r.arrived); r.ticket == 0 {
		return false
	}
	holder := r.holder()
	r.join = &node.Op{Kind: node.Join, Claim: node.NewClaim(r.keys), Value: holder.Value(), Ticket: r.ticket}
	r.queued, r.listens = true, behindHolder
	return true
}

// Join takes the call's place in the nodes' queues, under the ticket of its arrival.
func (r *request) Join() { r.client.quorum.send(r.join) }

// precede makes next the successor of the call's lease.
func (r *request) precede(l *Lease, next *line.Place) {
	l.enter()
	defer l.exit()
	l.successor, l.unrivalled = next, r.rival == 0 || r.client.clock.at(next.Waiter.(*request).arrived) < r.rival
	if l.ended != nil {
		l.admitSuccessor()
	}
}

// lookBehind notes what the nodes that granted the lock said of those who come next.
func (r *request) lookBehind(won *round) {
	r.spare = max(int(r.mode.Permits)-1, 0)
	if r.mode.Shared {
		r.spare = math.MaxInt
	}
	for i := range won.replies {
		reply := &won.replies[i]
		if reply.Rival != 0 && (r.rival == 0 || reply.Rival < r.rival) {
			r.rival = reply.Rival
		}
		if granted(reply) {
			r.spare = min(r.spare, int(reply.Spare))
		}
	}
}

// admitSuccessor has the successor join the nodes' queues. It must precede the lease's release.
func (l *Lease) admitSuccessor() {
	if l.successor != nil {
		l.client.lines.Join(l.successor)
		l.successor = nil
	}
}

// handOver starts the round that releases the lease, and with it the successor's bid if it is worth making.
func (l *Lease) handOver(release *round, successor *line.Place) {
	c := l.client
	if successor != nil {
		if l.unrivalled && release.op.TTL == 0 && c.lines.Promote(successor, func() {
			next := successor.Waiter.(*request)
			next.early, next.queued = new(next.newBid(untilWonOrLost, c.patience(0), true)), false
			c.quorum.startPair(release, next.early.round)
		}) {
			return
		}
		c.lines.Join(successor)
	}
	c.quorum.start(release)
}

// takeOver ends the holder's right to bid for the call, and returns the bid if it has made one.
func (r *request) takeOver() (early bid) {
	r.client.lines.Resume(&r.place)
	if r.early != nil {
		early, r.early = *r.early, nil
	}
	return early
}
