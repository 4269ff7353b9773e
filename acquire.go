package redlock

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redlock/redlock/internal/line"
	"github.com/redlock/redlock/internal/node"
)

// request is one call for a lock. It makes attempts, each under an owner of its own, so that the late
// rollback of one cannot remove the grant of the next.
type request struct {
	terms
	client   *Client
	ctx      context.Context
	name     string
	keys     []node.Key
	oneKey   [1]node.Key
	mode     node.Mode
	slot     int32  // the permit to ask for
	detached string // Resume: the value of the holder to replace
	arrived  time.Time

	attempts int
	rounds   int   // attempts, and second rounds for tokens
	ticket   int64 // the node time of arrival, once the call may queue
	queued   bool  // an earlier operation may have put it in a node's queue
	place    line.Place
	join     *node.Op
	listens  bool // it came to the front behind a holder, so there is no point in trying at once
}

func (c *Client) acquire(ctx context.Context, name string, opts []LockOption, wait bool) (*Lease, error) {
	r, err := c.newRequest(ctx, name, opts)
	if err != nil {
		return nil, err
	}
	if outer := r.carried(); outer != nil {
		if err := r.interruption(nil); err != nil {
			return nil, err
		}
		return r.reenter(outer, wait)
	}
	if wait {
		return r.run((*request).lock)
	}
	return r.run((*request).tryLock)
}

// admitted makes the call, in a way that Close waits for.
func (r *request) admitted(how func(*request) (*Lease, error)) (*Lease, error) {
	if !r.client.begin() {
		return nil, clientClosed(r.name)
	}
	defer r.client.running.Done()
	if err := r.interruption(nil); err != nil {
		return nil, err
	}
	return how(r)
}

func (c *Client) newRequest(ctx context.Context, name string, opts []LockOption) (*request, error) {
	if ctx == nil {
		return nil, invalid(name, "the context is nil")
	}
	r := &request{terms: c.defaults, client: c, ctx: ctx, name: name, arrived: c.now()}
	for _, opt := range opts {
		if opt == nil {
			return nil, invalid(name, "an option is nil")
		}
		opt.adjust(&r.terms)
	}
	r.place.Call, r.place.Waiter = c.calls.Add(1), r
	if err := r.resolve(); err != nil {
		return nil, err
	}
	return r, c.checkTerms(name, &r.terms)
}

// interruption returns the error to give up with if the context has ended or the client is closing.
func (r *request) interruption(reason *Error) error {
	if err := r.ctx.Err(); err != nil {
		if reason == nil {
			reason = &Error{Name: r.name}
		}
		if cause := context.Cause(r.ctx); cause != err { //nolint:errorlint // the same value, or a cause of its own
			return reason.interrupted(err, cause)
		}
		return reason.interrupted(err)
	}
	if r.client.open.Err() != nil {
		return clientClosed(r.name)
	}
	return nil
}

// refusal is an attempt that gave no lease. The caller must withdraw or requeue it.
type refusal struct {
	round  *round // nil if no node was asked for the lock
	reason *Error
	busy   bool
}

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

func (r *request) bid(decided rule, patience time.Duration, queue bool) (*Lease, refusal) {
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
	asked := c.quorum.start(&round{rule: decided, patience: patience, op: node.Op{
		Kind:   node.Acquire,
		Claim:  node.NewClaim(r.keys),
		Value:  holder.Value(),
		Slot:   holder.Slot,
		TTL:    millis(max(r.ttl, c.covering(r.minHold))),
		Token:  holder.Token,
		Ticket: r.ticket,
		From:   r.detached,
	}}).wait(r.ctx)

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
