package redlock

import (
	"fmt"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// attempt asks all nodes for the lock once. It queues where it is refused if queue is set.
func (r *request) attempt(decided rule, patience time.Duration, queue bool) (*Lease, refusal) {
	c := r.client
	if !r.takeTurn() {
		return nil, refusal{reason: newError(r.name, ErrNoQuorum, "%d other calls of this client were waiting for the nodes", maxAttempts)}
	}
	defer func() { <-c.attempts }()
	if !c.clock.known() {
		// Tokens and tickets are in node time, which a new client has yet to learn.
		if hello := c.survey(r.ctx, untilHeard); !hello.tally.heard() {
			return nil, refusal{reason: hello.noQuorum(r.name)}
		}
	}
	lease, refused := r.bid(decided, patience, queue)
	if lease == nil && !refused.busy && c.skipGuard(r.ctx, refused.round) {
		r.queued = r.queued || queue
		r.withdraw(refused)
		return r.bid(decided, patience, queue)
	}
	return lease, refused
}

// maxAttempts bounds the attempts in progress. More wait their turn here, where they cost nothing and
// delay no renewal, and not in the nodes' queues.
const maxAttempts = 8192

// takeTurn returns false if the call is interrupted first.
func (r *request) takeTurn() bool {
	select {
	case r.client.attempts <- struct{}{}:
		return true
	default:
	}
	select {
	case r.client.attempts <- struct{}{}:
		return true
	case <-r.ctx.Done():
	case <-r.client.open.Done():
	}
	return false
}

func (r *request) holder() node.Holder {
	return node.Holder{Owner: node.NewOwner(r.client.id, r.place.Call, r.attempts), Mode: r.mode, Slot: r.slot, Label: r.label}
}

// bid is one round that asks for the lock.
type bid struct {
	round  *round
	holder node.Holder
	start  time.Time
}

func (r *request) bid(decided rule, patience time.Duration, queue bool) (*Lease, refusal) {
	b := r.newBid(decided, patience, queue)
	r.client.quorum.start(b.round)
	return r.conclude(b)
}

func (r *request) newBid(decided rule, patience time.Duration, queue bool) bid {
	c := r.client
	r.attempts++
	r.rounds++
	start := c.now()
	holder := r.holder()
	holder.Token = c.clock.propose(c.clock.at(start))
	if queue && r.ticket == 0 {
		r.ticket = holder.Token
		if start.Sub(r.arrived) > time.Millisecond {
			r.ticket = c.clock.at(r.arrived)
		}
	}
	return bid{holder: holder, start: start, round: &round{rule: decided, patience: patience, op: node.Op{
		Kind:   node.Acquire,
		Claim:  node.NewClaim(r.keys),
		Value:  holder.Value(),
		Slot:   holder.Slot,
		TTL:    millis(max(r.ttl, c.covering(r.minHold))),
		Token:  holder.Token,
		Ticket: r.ticket,
		From:   r.detached,
	}}}
}

// conclude waits for a bid that has been sent.
func (r *request) conclude(b bid) (*Lease, refusal) {
	c, holder, start := r.client, b.holder, b.start
	asked := b.round.wait(r.ctx)
	switch {
	case !asked.tally.heard():
		return nil, refusal{round: asked, reason: asked.noQuorum(r.name)}
	case !asked.tally.won():
		r.leapfrog(asked)
		refused := refusal{round: asked, reason: asked.failure(r.name, ErrBusy, ""), busy: true}
		if len(r.also) > 1 {
			refused.reason.detail = fmt.Sprintf("%.200q is taken", r.also[refused.blockedKey()])
		}
		return nil, refused
	}
	holder.Slot = asked.tally.slot
	if reason := r.settleToken(asked, &holder); reason != nil {
		return nil, refusal{round: asked, reason: reason}
	}
	now := c.now()
	if r.ctx.Err() != nil || timeLeft(now, start.Add(c.of(r.ttl))) <= 0 {
		return nil, refusal{round: asked, reason: newError(r.name, ErrNoQuorum,
			"the nodes took %v to grant a lease that is valid for %v", now.Sub(start), c.of(r.ttl))}
	}
	lease := r.newLease(&asked.op, holder, start, now)
	asked.follow(lease)
	r.lookBehind(asked)
	return lease, refusal{}
}

// leapfrog moves on to the furthest slot that any node offered. Each node offers its first free slot
// from the one asked for, so this finds one that is free on all of them if there is any.
func (r *request) leapfrog(asked *round) {
	permits, furthest := r.mode.Permits, int32(0)
	if permits == 0 {
		return
	}
	for i := range asked.replies {
		if reply := &asked.replies[i]; granted(reply) {
			furthest = max(furthest, (reply.Slot-r.slot+permits)%permits)
		}
	}
	r.slot = (r.slot + furthest) % permits
}

// settleToken makes sure that the holder's token is stored on a majority and is above the marks of
// the majority that granted. That takes a second round only if the proposal did not stand.
func (r *request) settleToken(asked *round, holder *node.Holder) *Error {
	stamped, highest := 0, int64(0)
	for i := range asked.replies {
		switch reply := &asked.replies[i]; {
		case !granted(reply) || reply.Slot != holder.Slot:
		case reply.Status == node.Done:
			stamped, highest = stamped+1, max(highest, holder.Token)
		default:
			highest = max(highest, reply.Mark)
		}
	}
	if stamped >= asked.tally.majority {
		return nil
	}
	r.rounds++
	holder.Token = highest + 1
	second := r.client.quorum.start(&round{rule: untilWonOrLost, op: node.Op{
		Kind: node.Renew, Claim: asked.op.Claim, Value: holder.Value(), TTL: 1, Token: holder.Token,
	}}).wait(r.ctx)
	if !second.tally.won() {
		return second.failure(r.name, ErrNoQuorum, "the lock was granted, but its token could not be stored on a majority")
	}
	return nil
}
