package redlock

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/schedule"
	"github.com/redlock/redlock/internal/wire"
)

// grant is a lease as the nodes know it, from the bid that won it until its release has been sent.
// protocol.Lease decides how long it is valid and when it is renewed; see renew.go.
//
// A lease that ends without Unlock is not released at once. Its holder may still be using the time that
// Until gave it, so the release waits for that, or for Unlock.
type grant struct {
	root      Lease // the one that the call returned; any others are re-entries
	client    *Client
	claim     *node.Claim
	inherited *node.Op // removes the detached holder that it has replaced, if any
	token     int64
	granted   protocol.Time
	asked     protocol.Mode
	queued    bool // its call may still stand in a node's queue
	debug     bool // the logger takes its routine events
	observed  bool // the observers got the event of its grant, and so are owed the one of its end

	mu        sync.Mutex // guards all below, and the leases
	released  bool
	closing   bool  // the client is; only running functions keep the lock now
	running   int32 // functions of Do and Lead, under the root or a re-entry
	validity  protocol.Lease
	value     string        // what the nodes store
	promised  protocol.Time // the latest Until, as the monotonic clock counts
	trouble   *[]*NodeError // with the renewal that is unfinished
	successor successor
	longHold  *time.Timer
	expiry    schedule.Entry[*grant]
	renewal   schedule.Entry[*grant] // or, once it has ended, its release
}

func newGrant(c *call, won *bid, validity protocol.Lease, now protocol.Time) *Lease {
	g := &grant{
		client: c.client, claim: won.op.Claim, token: won.holder.Token, granted: now, asked: c.mode,
		queued: c.waiter.queued, debug: c.debug, validity: validity, value: won.op.Value,
	}
	g.root = Lease{grant: g, name: c.name, values: c.ctx, mode: c.mode, runs: c.manner == runs}
	if won.holder.Token != won.op.Token || won.holder.Slot != won.op.Slot {
		g.value = won.holder.Value()
	}
	if g.root.runs {
		g.running = 1
	}
	if c.manner == resumes {
		g.inherited = new(node.Inherited(c.keys, c.client.quorum.nodes).Op(wire.Op{Verb: wire.Rollback, Value: won.op.Other}))
		g.clearInherited()
	}
	g.observed = c.report(now, g.token, nil)
	g.mu.Lock()
	if c.longHold > 0 {
		g.longHold = time.AfterFunc(c.longHold, func() { g.client.reporter.warn(g.root.values, g.event(EventLongHold, now, nil)) })
	}
	c.client.keeper.add(g)
	g.mu.Unlock()
	won.follow(g)
	return &g.root
}

// clearInherited removes the detached holder from nodes that missed the swap, or on which a Resume that
// failed has put it back since.
func (g *grant) clearInherited() {
	if g.inherited != nil {
		g.client.quorum.tell(g.inherited)
	}
}

// lock takes the mutex, ends the lease if its time is up, and returns the time.
func (g *grant) lock() protocol.Time {
	g.mu.Lock()
	now := g.client.clock.now()
	if loss := g.validity.Expired(now); loss != protocol.NotLost && g.root.ended == nil {
		g.lose(now, loss)
	}
	return now
}

var lossDetails = [...]string{
	protocol.LostTTL:     "its TTL ran out",
	protocol.LostMaxHold: "it reached its maximum hold",
	protocol.LostRenewal: "it was not renewed in time: no majority confirmed it, or this process was paused",
	protocol.LostKey:     "a majority of nodes no longer had its key",
	protocol.LostRevoked: "it was revoked",
}

// lose ends the lease, and leaves its release to the schedule of renewals: this may run for many
// leases in a row, and waits for no node's mutex.
func (g *grant) lose(now protocol.Time, loss protocol.Loss) {
	cause := &Error{Name: g.root.name, kinds: lostKinds, detail: lossDetails[loss]}
	if loss != protocol.LostTTL && loss != protocol.LostMaxHold {
		cause.Nodes = g.troubledNodes()
	}
	g.end(now, cause)
	g.client.keeper.renewals.Set(&g.renewal, now)
	g.reportEnd(EventLoss, cause)
}

var lostKinds = []error{ErrLost}

func (g *grant) end(now protocol.Time, cause error) {
	g.root.end(now, cause)
	g.claim.End()
	g.client.keeper.expiries.Remove(&g.expiry)
	if g.trouble = nil; g.longHold != nil {
		g.longHold.Stop()
	}
}

// releaseWhenDue releases a lease that has ended, once the time that it was promised is over.
func (g *grant) releaseWhenDue(now protocol.Time) {
	if due := g.promised.Add(g.client.clock.stepped()); now < due && !g.released {
		g.admitSuccessor()
		g.client.keeper.renewals.Set(&g.renewal, due)
		return
	}
	g.release(now)
}

// release sends the release of a lease that has ended, unless that is done, and waits for no answer.
func (g *grant) release(now protocol.Time) {
	if !g.released {
		g.admitSuccessor()
		g.clearInherited()
		g.client.quorum.tell(new(g.releaseOp(now)))
		g.client.keeper.remove(g)
	}
}

func (g *grant) releaseOp(now protocol.Time) node.Op {
	return g.claim.Op(wire.Op{Verb: wire.Release, Queued: g.queued, Value: g.value, Lifetime: g.validity.Release(now)})
}

// unlock ends one of the grant's leases. For the root, it releases the lock.
func (g *grant) unlock(l *Lease) (err error) {
	now := g.lock()
	valid := l.ended == nil
	if errors.Is(l.ended, ErrLost) {
		err = l.ended
	}
	if l.runs {
		g.running--
	}
	if l != &g.root && valid {
		l.end(now, (*unlockedError)(l))
	}
	if l != &g.root || !valid {
		if l == &g.root || g.closing && g.running == 0 {
			g.release(now)
		}
		g.mu.Unlock()
		return err
	}
	g.end(now, (*unlockedError)(l))
	released := &round{rule: protocol.UntilReleased, op: g.releaseOp(now)}
	until := g.validity.Until()
	g.clearInherited()
	g.handOver(released)
	g.client.keeper.remove(g) // only now, so that Close cannot miss both the lease and its release
	g.mu.Unlock()

	outcome := EventRelease
	switch votes := &released.wait(context.Background()).ballot; {
	case votes.Denied() && g.client.clock.now() < until: // or else the keys may just have expired
		outcome, err = EventLoss, released.failure(l.name, ErrLost, "its key had been removed or revoked")
	case !votes.Heard():
		err = released.noQuorum(l.name)
	}
	g.reportEnd(outcome, err)
	return err
}

// close ends the lease because its client is closing. It releases the lock unless a function is running under it.
func (g *grant) close() {
	now := g.lock()
	defer g.mu.Unlock()
	if g.root.ended == nil {
		g.end(now, newError(g.root.name, ErrClosed, "the client was closed while it held the lock").interrupted(ErrLost))
		g.reportEnd(EventRelease, nil)
	}
	if g.closing = true; g.running > 0 {
		g.releaseWhenDue(now)
	} else {
		g.release(now)
	}
}

func (g *grant) event(eventType EventType, since protocol.Time, err error) Event {
	return Event{Type: eventType, Name: g.root.name, Kind: kindOf(g.asked), Token: g.token, Duration: g.client.clock.now().Sub(since), Err: err}
}

// reportEnd sends the one event that ends the lease.
func (g *grant) reportEnd(eventType EventType, err error) {
	if reporter := &g.client.reporter; eventType == EventLoss || reporter.wants(g.debug) {
		reporter.ended(g.root.values, g.debug, g.observed, g.event(eventType, g.granted, err))
	}
}
