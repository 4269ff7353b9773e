package redlock

import (
	"context"
	"slices"
	"time"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

// expire runs when the lease's time may be up.
func (g *grant) expire() {
	g.lock()
	defer g.mu.Unlock()
	if g.root.ended == nil {
		g.client.keeper.expiries.Set(&g.expiry, g.validity.Until())
	}
}

// renew runs when the lease is due to be renewed or, once it has ended, released.
func (g *grant) renew() {
	now := g.lock()
	defer g.mu.Unlock()
	if g.root.ended != nil {
		g.releaseWhenDue(now)
		return
	}
	g.take(now, g.validity.Renew(now))
	g.client.keeper.renewals.Set(&g.renewal, g.validity.Due())
}

// Receive takes a node's answer to a renewal.
func (g *grant) Receive(op *node.Op, reply *wire.Reply) {
	now := g.lock()
	defer g.mu.Unlock()
	if g.root.ended != nil {
		return
	}
	if !reply.Granted() && op.Verb == wire.Renew {
		g.noteTrouble(&reply.Vote)
	}
	step := g.validity.Hear(now, g.client.keeper.count()-1, &reply.Vote, op.Lifetime)
	if g.take(now, step); step.Renewed != 0 {
		g.trouble = nil
		g.client.keeper.renewals.Set(&g.renewal, g.validity.Due())
	}
}

// dissent takes a vote at odds with the round that granted or extended the lease.
func (g *grant) dissent(vote *protocol.Vote) {
	now := g.lock()
	defer g.mu.Unlock()
	if g.root.ended == nil {
		g.take(now, g.validity.Dissent(vote))
	}
}

// take carries out a step of a lease that has not ended.
func (g *grant) take(now protocol.Time, step protocol.Step) {
	if step.Loss != protocol.NotLost {
		g.lose(now, step.Loss)
		return
	}
	g.promise()
	g.ask(now, wire.Renew, step.Renew)
	if len(step.Restore) > 0 {
		g.clearInherited()
		g.ask(now, wire.Restore, step.Restore)
	}
	if step.Late != 0 {
		for _, n := range g.client.quorum.nodes {
			n.ProbeSoon()
		}
	}
	switch reporter := &g.client.reporter; {
	case !reporter.wants(g.debug):
	case step.Renewed != 0:
		reporter.routine(g.root.values, g.debug, g.event(EventRenew, step.Renewed, nil))
	case step.Late != 0:
		late := newError(g.root.name, ErrNoQuorum, "no majority has confirmed the renewal yet")
		late.Nodes = g.troubledNodes()
		reporter.routine(g.root.values, g.debug, g.event(EventRenew, step.Late, late))
	}
}

// promise notes the Until that the holder may now be told.
func (g *grant) promise() {
	g.promised = max(g.promised, g.validity.Until().Add(-g.client.clock.stepped()))
}

func (g *grant) ask(now protocol.Time, verb wire.Verb, nodes protocol.Nodes) {
	if len(nodes) == 0 {
		return
	}
	op := g.renewalOp(now, verb, 0)
	op.Due, op.To = g.validity.Until(), g
	for _, id := range nodes {
		g.client.quorum.node(id).Submit(&op, false) // always queued, unless the client is closed
	}
}

func (g *grant) renewalOp(now protocol.Time, verb wire.Verb, least time.Duration) node.Op {
	return g.claim.Op(wire.Op{Verb: verb, Value: g.value, Token: g.token, Lifetime: g.validity.Lifetime(now, least)})
}

// extend renews the lease now, for at least ttl, and waits for the outcome.
func (g *grant) extend(ctx context.Context, ttl time.Duration) error {
	client, name := g.client, g.root.name
	start := g.lock()
	ended, r := g.root.ended, &round{rule: protocol.UntilKeptOrLost, op: g.renewalOp(start, wire.Renew, ttl)}
	g.mu.Unlock()
	if ended != nil {
		return ended
	}
	client.quorum.ask(r).wait(ctx)
	var failure error
	if !r.ballot.Won() {
		failure = r.noQuorum(name)
	}
	if ended := g.extended(r, start, ttl, failure); ended != nil {
		return ended
	}
	if r.ballot.Heard() {
		r.follow(g)
	}
	if failure != nil && ctx.Err() != nil {
		return r.noQuorum(name).interrupted(ctx.Err())
	}
	return failure
}

// extended applies the decided round of extend, and returns why the lease has ended, if it has.
func (g *grant) extended(r *round, start protocol.Time, ttl time.Duration, failure error) error {
	now := g.lock()
	defer g.mu.Unlock()
	if g.root.ended != nil {
		return g.root.ended
	}
	g.client.reporter.routine(g.root.values, g.debug, g.event(EventRenew, start, failure))
	step := g.validity.Extend(now, g.client.keeper.count()-1, &r.ballot, r.op.Lifetime, ttl)
	if step.Loss == protocol.NotLost {
		g.client.keeper.renewals.Set(&g.renewal, g.validity.Due())
	} else {
		g.trouble = &r.failure(g.root.name, ErrLost, "").Nodes
	}
	g.take(now, step)
	return g.root.ended
}

// noteTrouble keeps a node's last objection, to explain a loss.
func (g *grant) noteTrouble(vote *protocol.Vote) {
	if g.trouble == nil {
		g.trouble = new([]*NodeError)
	}
	problem := nodeError(vote.Node, causeOf(vote))
	*g.trouble = append(slices.DeleteFunc(*g.trouble, func(e *NodeError) bool { return e.Addr == problem.Addr }), problem)
}

func (g *grant) troubledNodes() []*NodeError {
	if g.trouble == nil {
		return g.client.quorum.faults(nil)
	}
	return g.client.quorum.faults(slices.Clone(*g.trouble))
}
