package redlock

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// refusal is an attempt that gave no lease. The caller must withdraw or requeue it.
type refusal struct {
	round  *round // nil if no node was asked for the lock
	reason *Error
	busy   bool
}

// undo returns an operation that releases whatever a refused attempt was granted, on every node,
// including those that have not answered. For Resume it puts the detached holder back: a release would
// give away the lock that the ticket stands for.
func (r *request) undo(kind node.Kind, refused refusal) *node.Op {
	op := &node.Op{Kind: kind, Queued: r.queued, From: r.detached}
	if refused.round != nil {
		op.Claim, op.Value = refused.round.op.Claim, refused.round.op.Value
	} else {
		holder := r.holder()
		op.Claim, op.Value = node.NewClaim(r.keys), holder.Value()
	}
	op.Claim.End()
	return op
}

// withdraw undoes a refused attempt and leaves the nodes' queues.
func (r *request) withdraw(refused refusal) {
	switch {
	case r.queued || refused.round != nil && r.ticket != 0:
		r.client.quorum.send(r.undo(node.Release, refused))
	case refused.round != nil:
		r.client.quorum.send(r.undo(node.Rollback, refused))
	}
}

// requeue undoes a refused attempt, but stays in the queue of the key that blocked it.
func (r *request) requeue(refused refusal) {
	r.queued = true
	op := r.undo(node.Requeue, refused)
	op.Ticket, op.From = r.ticket, strconv.Itoa(refused.blockedKey()+1)
	r.client.quorum.send(op)
}

// obstacles yields what blocked the attempt, for each node that answered busy.
func (f refusal) obstacles(yield func(*node.Obstacle) bool) {
	if f.round == nil {
		return
	}
	for i := range f.round.replies {
		if obstacle := obstacleIn(&f.round.replies[i]); obstacle != nil && !yield(obstacle) {
			return
		}
	}
}

func (f refusal) blockedKey() int {
	for obstacle := range f.obstacles {
		return obstacle.Key
	}
	return 0
}

// grants returns the nodes that granted the attempt.
func (f refusal) grants() (nodes node.Set) {
	if f.round != nil {
		for i := range f.round.replies {
			if granted(&f.round.replies[i]) {
				nodes |= node.SetOf(i)
			}
		}
	}
	return nodes
}

// patience is how long an attempt waits for the last nodes when those that have voted disagree. It
// starts short, since one of them may be frozen, and grows, since it may only be slow.
func (c *Client) patience(splits int) time.Duration {
	return min((2*time.Millisecond+c.quorum.roundTrip())<<min(splits, 16), c.nodeTimeout)
}

// backoff is a random pause that grows with each split vote, so that rivals fall out of step.
func (c *Client) backoff(splits int) time.Duration {
	return rand.N(min((500*time.Microsecond+c.quorum.roundTrip())<<min(splits, 16), node.PollInterval))
}
