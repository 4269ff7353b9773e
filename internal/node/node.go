// Package node does the I/O for one Redis node: it queues operations by urgency, sends them in batches,
// heals the connection, keeps track of the node's health and clock, and listens for wake-ups. It knows
// nothing of majorities.
//
// A node's mutex is the last to be taken. No Receiver or callback runs under it, and none runs in the
// goroutine of a caller that submits.
package node

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

// Config is what all the nodes of one client share.
type Config struct {
	ClientID string
	Guard    time.Duration
	Timeout  time.Duration
	Now      func() protocol.Time
	Go       func(func() error)                    // starts a goroutine that Close will wait for
	Woken    func(by protocol.NodeID, call uint64) // a waiter's turn has come; call 0 means perhaps any
	Changed  func(*Node)                           // the node's state changed
}

// Node is one Redis master.
type Node struct {
	ID     protocol.NodeID
	config *Config
	ctx    context.Context // ends with Stop
	cancel context.CancelFunc
	pool   pool
	clock  clock
	wakeups

	mu       sync.Mutex
	work     sync.Cond // wakes an idle sender
	landed   sync.Cond // wakes Flush
	queue    queue
	flow     protocol.Flow
	flying   flights
	idle     int  // senders waiting for work
	summoned bool // a sender is on its way to the queue
	crowded  int  // above 0 if a recent batch was more than one caller's work
	stopped  bool
	health
}

// New returns the node that rdb leads to. It does no I/O and leaves rdb as it is.
func New(id protocol.NodeID, rdb *redis.Client, config *Config) *Node {
	n := &Node{ID: id, config: config, flow: protocol.NewFlow(config.Timeout)}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.pool.init(n.ctx, rdb, config.Timeout)
	n.work.L, n.landed.L = &n.mu, &n.mu
	return n
}

// Submit queues op and returns at once. The answer goes to op.To, unless it is known already: then it is
// returned, in a vote that is not Pending. A node that is down answers Skipped, unless insist is set;
// it keeps releases and scheduled renewals for when it is back.
func (n *Node) Submit(op *Op, insist bool) protocol.Vote {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.admit(op, insist)
}

// SubmitPair queues a release and a Paired bid for the same keys, so that no other client's can run between them.
func (n *Node) SubmitPair(release, bid *Op) (_, _ protocol.Vote) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.admit(release, false), n.admit(bid, false)
}

func (n *Node) admit(op *Op, insist bool) protocol.Vote {
	answer := func(answer protocol.Answer, cause *Fault) protocol.Vote {
		return protocol.Vote{Node: n.ID, Answer: answer, Cause: cause}
	}
	switch {
	case n.stopped:
		return answer(protocol.Failed, errStopped)
	case op.Verb.Releases() && !n.reached(op) && (!op.Queued || n.down != nil || len(n.queue.urgent) >= maxQueued):
		// The claim has ended, so nothing of it will ever reach this node. A place in a queue lapses.
		if n.down != nil {
			return answer(protocol.Failed, n.down)
		}
		return answer(protocol.Gone, errEnded)
	case op.Due != 0: // it is never turned away
	case n.down != nil && !insist:
		if op.Verb.Releases() && len(n.queue.urgent) < maxKept {
			n.queue.urgent = appendRetry(n.queue.urgent, op)
		}
		return answer(protocol.Skipped, n.down)
	case !op.Verb.Releases() && n.queue.full(op, n.obsolete):
		return answer(protocol.Failed, errOverloaded)
	}
	if op.Verb == wire.Renew || op.Verb == wire.Restore {
		n.trace(op).renewed = true
	}
	n.probing = n.probing || insist
	n.queue.add(op)
	n.summon()
	return protocol.Vote{}
}

// fail answers operations that will not be sent, or not again.
func (n *Node) fail(ops []*Op, cause *Fault) {
	if len(ops) == 0 {
		return
	}
	reply := wire.Reply{Vote: protocol.Vote{Node: n.ID, Answer: protocol.Failed, Cause: cause}}
	for _, op := range ops {
		op.deliver(&reply)
	}
}

// Stop fails what is queued and lets the node's goroutines end. One that is waiting for a reply ends
// with the node timeout, or when the redis.Client is closed.
func (n *Node) Stop() {
	n.mu.Lock()
	n.stopped = true
	queued := n.queue.drain()
	if n.timer != nil {
		n.timer.Stop()
	}
	n.work.Broadcast()
	n.mu.Unlock()
	n.cancel()
	n.fail(queued, errStopped)
}
