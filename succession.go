package redlock

import (
	"github.com/redlock/redlock/internal/line"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

// The call that is next in a client's line has no use for the nodes while another of that client holds the
// lock. So the holder acts for it, in the request that releases. If the call is likely to be first in the
// nodes' queues, that is a bid, which halves the hand-off. Otherwise it is only a place in the queues. Either
// way the nodes decide by the tickets, so a wrong guess costs only time.

// succession is what the call ahead does to a waiter, under the lines' mutex, while the waiter sleeps.
type succession struct {
	join         *node.Op // takes its place in the nodes' queues
	early        *bid     // was sent for it
	behindHolder bool     // there is no point in a bid until it is woken
}

// AtFront gives the waiter its ticket.
func (w *waiter) AtFront(behindHolder bool) (canJoin bool) {
	if w.bids > 0 || len(w.keys) > 1 {
		return false // it is about to bid anyway, and only that tells which key to queue on
	}
	if w.ticket = w.client.quorum.timeAt(w.arrived); w.ticket == 0 {
		return false
	}
	holder, place := w.holder(), w.placeFor(w.arrived, 0)
	w.join = new(w.client.quorum.claim(w.keys).Op(wire.Op{Verb: wire.Join, Value: holder.Value(), Place: &place}))
	w.queued, w.behindHolder = true, behindHolder
	return true
}

// Join takes the waiter's place in the nodes' queues.
func (w *waiter) Join() { w.client.quorum.tell(w.join) }

// takeOver ends the holder's right to bid for the waiter, and returns the bid if it has made one. Only a
// waiter that has just come to the front can have one.
func (w *waiter) takeOver(wasAtFront bool) (early *bid) {
	if !wasAtFront {
		w.client.lines.Resume(&w.place)
		early, w.early = w.early, nil
	}
	return early
}

// abandonEarlyBid undoes a bid that was sent for a waiter as it gave up. The waiter must have left its line.
func (w *waiter) abandonEarlyBid() {
	if b := w.early; b != nil {
		b.op.Claim.End()
		w.client.quorum.tell(new(b.op.Claim.Op(wire.Op{Verb: wire.Release, Queued: true, Value: b.op.Value})))
		w.queued = false
	}
}

// successor is the next call in the client's line, until it has joined the nodes' queues.
type successor struct {
	place      *line.Place
	unrivalled bool // it is likely to be first there
}

// precede makes next the grant's successor. rival is the first ticket that the grant left waiting, or 0.
func (g *grant) precede(next *line.Place, rival int64) {
	g.lock()
	defer g.mu.Unlock()
	g.successor = successor{next, rival == 0 || g.client.quorum.timeAt(next.Waiter.(*waiter).arrived) < rival}
	if g.root.ended != nil {
		g.admitSuccessor()
	}
}

// admitSuccessor has the successor join the nodes' queues. It must precede the release.
func (g *grant) admitSuccessor() {
	if g.successor.place != nil {
		g.client.lines.Join(g.successor.place)
		g.successor = successor{}
	}
}

// handOver asks for the release, and with it for the successor's bid if that is worth making.
func (g *grant) handOver(release *round) {
	client, next := g.client, g.successor
	if next.unrivalled && release.op.Lifetime == (protocol.Lifetime{}) && client.lines.Promote(next.place, client.quorum.ids, func() {
		w := next.place.Waiter.(*waiter)
		w.early, w.queued = w.newBid(protocol.UntilWonOrLost, 0), false
		w.early.asked = true
		client.quorum.askPair(release, &w.early.round)
	}) {
		g.successor = successor{}
		return
	}
	g.admitSuccessor()
	client.quorum.ask(release)
}
