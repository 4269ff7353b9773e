package redlock

import (
	"fmt"
	"time"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

// bid is one round that asks for the lock. Each has an owner of its own, so that the late rollback of one
// cannot remove the grant of the next.
type bid struct {
	round
	holder    wire.Holder
	place     wire.Place
	roundTrip time.Duration // of a majority, when it was made
	asked     bool          // by the holder ahead; see succession.go
}

// outcome is what came of an attempt: a lease, or a refusal that has been undone on the nodes.
type outcome struct {
	lease   *Lease
	refusal *Error
	ballot  *protocol.Ballot // nil if no bid was made
}

// maxAttempts bounds the attempts in progress. More wait their turn, where they cost nothing.
const maxAttempts = 8192

// attempt bids once, when the client has room for that.
func (c *call) attempt(rule protocol.Rule, splits int) outcome {
	client := c.client
	if refusal := c.takeTurn(); refusal != nil {
		return outcome{refusal: refusal}
	}
	defer func() { <-client.attempts }()
	if !client.quorum.knowsTime() {
		// Tokens and tickets are in node time, which a new client has yet to learn.
		if hello := client.survey(c.ctx, protocol.UntilHeard); !hello.ballot.Heard() {
			return outcome{refusal: hello.noQuorum(c.name)}
		}
	}
	first := c.conclude(c.newBid(rule, splits))
	if first.lease == nil && !first.ballot.Heard() && client.skipGuard(c.ctx, first.ballot) {
		return c.conclude(c.newBid(rule, splits))
	}
	return first
}

// takeTurn waits for room among the attempts, and for renewals that are overdue to be sent. The nodes'
// queues then keep the bid behind those.
func (c *call) takeTurn() *Error {
	client := c.client
	if caughtUp := client.keeper.renewals.Behind(); caughtUp != nil && !c.await(nil, caughtUp) {
		return newError(c.name, ErrNoQuorum, "the client was behind with the renewal of its %d leases", client.keeper.count())
	}
	select {
	case client.attempts <- struct{}{}:
		return nil
	default:
	}
	select {
	case client.attempts <- struct{}{}:
		return nil
	case <-c.ctx.Done():
	case <-client.open.Done():
	}
	return newError(c.name, ErrNoQuorum, "%d other calls of this client were waiting for the nodes", maxAttempts)
}

func (c *call) holder() wire.Holder {
	return wire.Holder{Owner: wire.NewOwner(c.client.id, c.waiter.place.Call, c.bids), Mode: c.mode, Slot: c.slot, Label: c.label}
}

func (c *call) newBid(rule protocol.Rule, splits int) *bid {
	client, conditions := c.client, c.conditions()
	c.bids++
	c.rounds++
	b := &bid{holder: c.holder(), roundTrip: conditions.RoundTrip}
	b.holder.Token = client.quorum.proposeToken(conditions.Now)
	b.rule, b.patience = rule, conditions.Patience(splits)
	b.op = client.quorum.claim(c.keys).Op(wire.Op{
		Verb: wire.Acquire, Value: b.holder.Value(), Slot: c.slot, Lifetime: client.validity.Bid(c.Terms), Token: b.holder.Token,
	})
	switch c.manner {
	case waits, runs:
		b.place = c.waiter.placeFor(conditions.Now, b.holder.Token)
		b.op.Place = &b.place
	case resumes:
		b.op.Other = string(c.detached.Value)
	}
	return b
}

func (c *call) conclude(b *bid) outcome {
	lease, refusal := c.acquire(b)
	c.slot = b.ballot.NextSlot(c.slot, c.mode.Permits)
	return outcome{lease: lease, refusal: refusal, ballot: &b.ballot}
}

// refusal explains a decided bid, and is nil if it was won.
func (c *call) refusal(b *bid) *Error {
	switch votes := &b.ballot; {
	case votes.Won():
		return nil
	case c.manner == resumes && c.race.Spent(votes):
		return b.failure(c.name, ErrLost, "the ticket has been used, or its lock has expired or was revoked")
	case c.manner == resumes || !votes.Heard():
		return b.noQuorum(c.name)
	case len(c.also) > 1:
		return b.failure(c.name, ErrBusy, fmt.Sprintf("%.200q is taken", c.also[votes.BlockedKey()]))
	}
	return b.failure(c.name, ErrBusy, "")
}

// storeToken gives a won bid's holder its slot and token, and makes sure that the token is on a majority.
// That takes a second round only if the proposal did not stand.
func (c *call) storeToken(b *bid) *Error {
	token, stored := b.ballot.Token(b.holder.Token)
	b.holder.Token, b.holder.Slot = token, b.ballot.Slot()
	if stored {
		return nil
	}
	c.rounds++
	second := &round{rule: protocol.UntilWonOrLost, op: b.op.Claim.Op(wire.Op{Verb: wire.Stamp, Value: b.holder.Value(), Token: token})}
	if !c.client.quorum.ask(second).wait(c.ctx).ballot.Won() {
		return second.failure(c.name, ErrNoQuorum, "the lock was granted, but its token could not be stored on a majority")
	}
	return nil
}

// undo returns the operation that gives back whatever a failed bid was granted. A call that waits for a
// holder keeps its place in the queues. One that cannot win must not hold up others, and keeps only its ticket.
func (c *call) undo(b *bid) *node.Op {
	b.op.Claim.End()
	op := b.op.Claim.Op(wire.Op{Verb: wire.Rollback, Value: b.op.Value})
	switch {
	case b.op.Place != nil && b.ballot.Busy():
		place := b.place
		place.Key = b.ballot.BlockedKey()
		op.Verb, op.Place, op.Queued, c.waiter.queued = wire.Requeue, &place, c.waiter.queued, true
	case b.op.Place != nil:
		op.Verb, op.Queued, c.waiter.queued = wire.Release, c.waiter.queued, false
	case c.manner == resumes && !c.race.Spent(&b.ballot):
		// A plain rollback would give away the lock that the ticket stands for.
		now := c.client.clock.now()
		left := time.Duration(c.detached.Expires-c.client.quorum.timeAt(now)) * time.Microsecond
		op.Other, op.Lifetime = b.op.Other, protocol.Restoring(now, min(left, maxDuration))
	}
	return &op
}
