package redlock

import (
	"errors"
	"math/bits"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// firstPoll is the first pause of a waiter that nobody will wake. It doubles up to node.PollInterval.
const firstPoll = 2 * time.Millisecond

// lock waits in this client's line, and at the front of that in the nodes' queues.
func (r *request) lock() (*Lease, error) {
	lines := &r.client.lines
	lease, last, err := r.wait(lines.Enter(&r.place))
	// The next in line joins the nodes' queues before this call's release can reach them.
	next, lineReason := lines.Leave(&r.place, lease != nil, r.spare)
	if lease != nil {
		if next != nil {
			r.precede(lease, next)
		}
		if r.client.stalling.Load() {
			r.client.stalling.Store(false)
		}
		return lease, nil
	}
	if r.early != nil {
		last.round = r.early.round // only now that it has left can no holder bid for it
	}
	r.withdraw(last)
	if err != nil {
		return nil, err
	}
	reason := last.reason
	if reason == nil {
		reason, _ = errors.AsType[*Error](lineReason)
	}
	if reason == nil {
		reason = newError(r.name, ErrBusy, "another call of this client was ahead")
	}
	return nil, r.interruption(reason)
}

// wait returns a lease, or the refusal still to be withdrawn. Its error is nil if it was interrupted.
func (r *request) wait(active bool) (*Lease, refusal, error) {
	c := r.client
	var reason *Error
	for splits, polls := 0, 0; ; polls++ {
		var early bid
		if !active {
			if !r.awaitFront() {
				return nil, refusal{reason: reason}, nil
			}
			early = r.takeOver()
		}
		var lease *Lease
		var refused refusal
		if early.round != nil {
			lease, refused = r.conclude(early)
		} else {
			lease, refused = r.attempt(untilWonOrLost, c.patience(splits), true)
		}
		switch {
		case lease != nil:
			return lease, refusal{}, nil
		case r.interrupted():
			if reason != nil && !refused.busy {
				refused.reason = reason // an attempt that was cut short tells nothing new
			}
			return nil, refused, nil
		case refused.reason.futile(len(c.quorum.nodes)):
			return nil, refused, refused.reason
		case !refused.busy:
			c.logStall(r.ctx, refused.reason)
		}
		reason = refused.reason

		if active = c.lines.Refused(&r.place, reason); !active {
			if refused.round != nil {
				r.withdraw(refused)
			}
			continue
		}
		if refused.busy {
			r.requeue(refused)
		} else if refused.round != nil {
			r.withdraw(refused) // a call that cannot win must not hold up those that can; it keeps its ticket
		}
		scattered := c.enough(refused.grants()) && refused.busy // a majority granted permits, but not the same one
		if scattered || refused.busy && refused.round.tally.winnable() {
			// Slow nodes, or another slot, may yet make a majority.
			splits++
		} else {
			splits = 0
		}
		poll := r.nextPoll(refused, splits, polls)
		if scattered {
			// Rivals for a slot give back their votes together, so wake-ups would keep them in step.
			deaf := min(poll, c.backoff(min(splits, 4)))
			r.await(time.After(deaf), nil)
			poll -= deaf
		}
		if !r.awaitTurn(refused.grants(), poll) {
			return nil, refusal{reason: reason}, nil
		}
	}
}

func (c *Client) enough(nodes node.Set) bool {
	return bits.OnesCount64(uint64(nodes)) >= c.quorum.majority()
}

// awaitFront blocks until the call may try. It returns false if the call is interrupted.
func (r *request) awaitFront() bool {
	for {
		active, woken, changed := r.client.lines.Poll(&r.place)
		switch {
		case active && r.listens && woken == 0:
			r.listens = false
			return r.awaitTurn(0, r.nextPoll(refusal{busy: true}, 0, 0))
		case active:
			return !r.interrupted()
		case !r.await(nil, changed):
			return false
		}
	}
}

// awaitTurn blocks until the nodes that are free for this call, having granted or woken it, make a
// majority, or for at most poll. It returns false if the call is interrupted.
func (r *request) awaitTurn(free node.Set, poll time.Duration) bool {
	c := r.client
	timer := time.NewTimer(poll)
	defer timer.Stop()
	for pollAt, hurried := c.now().Add(poll), false; ; {
		_, woken, changed := c.lines.Poll(&r.place)
		if free |= woken; woken != 0 && c.enough(free) {
			break
		}
		if woken != 0 && !hurried {
			// Trying now could overtake the release on the other nodes, but their messages may be lost.
			hurried = true
			timer.Reset(min(c.patience(0), pollAt.Sub(c.now())))
		}
		if !r.await(timer.C, changed) {
			break
		}
	}
	return !r.interrupted()
}

// nextPoll is how long to wait for a wake-up before asking again.
func (r *request) nextPoll(refused refusal, splits, polls int) time.Duration {
	c := r.client
	// All of a client's waiters ask on the same beat, and so share their requests.
	poll := node.PollInterval - c.now().Sub(c.started)%node.PollInterval
	soon := firstPoll << min(polls, 16)
	if !refused.busy {
		return min(poll, soon)
	}
	if splits > 0 {
		poll = min(poll, c.backoff(splits))
	}
	var listening node.Set
	for i, n := range c.quorum.nodes {
		if n.Listen() {
			listening |= node.SetOf(i)
		}
	}
	if listening == 0 {
		poll = min(poll, soon)
	}
	for obstacle := range refused.obstacles {
		if obstacle.Foreign {
			poll = min(poll, soon)
		}
		if obstacle.Left >= 0 {
			poll = min(poll, obstacle.Left+fixedDrift)
		}
	}
	return poll
}
