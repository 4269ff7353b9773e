// Package node talks to one Redis node: it batches operations into calls of one Lua script, keeps
// track of the node's health and clock, and listens for wake-ups. It knows nothing of majorities.
package node

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// maxQueued bounds the acquisitions that wait for one node. Renewals may queue beyond it, so that
// held leases outlast an overload.
const (
	maxQueued         = 1 << 14
	maxQueuedRenewals = 8 * maxQueued
)

// Config is what all the nodes of one client share.
type Config struct {
	ClientID string
	Nodes    int
	Guard    time.Duration
	Timeout  time.Duration
	Now      func() time.Time
	Go       func(func() error)           // starts a goroutine that Close will wait for
	Woken    func(index int, call uint64) // a waiter's turn has come; call 0 means perhaps any
	Changed  func(index int)              // the node's state changed
}

// Node is one Redis master.
type Node struct {
	Addr   string
	index  int
	config *Config
	rdb    *redis.Client
	ctx    context.Context // ends with Stop
	cancel context.CancelFunc
	limit  atomic.Pointer[timeLimit]
	clock  clock
	wakeups

	mu         sync.Mutex
	work       sync.Cond // wakes an idle sender
	quiet      sync.Cond // wakes Flush
	queue      []*Op
	flying     []*batch
	flyingKeys map[uint64]struct{} // filled only while batches overlap
	idle       int                 // senders waiting for work
	summoned   bool                // a sender is on its way to the queue
	stopped    bool
	crowded    int // above 0 if a recent batch was more than one caller's work
	health
}

// New returns the node that rdb leads to. It does no I/O and leaves rdb as it is.
func New(index int, addr string, rdb *redis.Client, config *Config) *Node {
	n := &Node{Addr: addr, index: index, config: config, rdb: rdb.WithTimeout(config.Timeout), flyingKeys: map[uint64]struct{}{}}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.work.L, n.quiet.L = &n.mu, &n.mu
	n.clock.epoch = config.Now()
	return n
}

// Submit queues op and returns at once. Operations on one key run in the order submitted. A node that
// is down answers Skipped, unless insist is set.
func (n *Node) Submit(op *Op, insist bool) {
	n.mu.Lock()
	reply := n.admit(op, insist)
	n.mu.Unlock()
	if reply.Status != Pending {
		n.deliver(op, reply)
	}
}

// SubmitPair queues two operations on the same keys, so that no other client's can run between them.
func (n *Node) SubmitPair(first, second *Op) {
	n.mu.Lock()
	replies := [...]Reply{n.admit(first, false), n.admit(second, false)}
	n.mu.Unlock()
	for i, op := range [...]*Op{first, second} {
		if replies[i].Status != Pending {
			n.deliver(op, replies[i])
		}
	}
}

func (n *Node) admit(op *Op, insist bool) Reply {
	switch {
	case n.stopped:
		return Reply{Status: Failed, Cause: errStopped}
	case op.Kind.releases() && !n.reached(op) && (!op.Queued || n.down != nil || len(n.queue) >= maxQueued):
		// The claim has ended, so nothing of it will ever reach this node. A place in a queue lapses.
		if n.down != nil {
			return Reply{Status: Failed, Cause: n.down}
		}
		return Reply{Status: Gone, Cause: errEnded}
	case n.down != nil && !insist:
		n.postpone(op)
		return Reply{Status: Skipped, Cause: n.down}
	case len(n.queue) >= maxQueued && !op.Kind.releases() &&
		(op.Kind != Renew && op.Kind != Mend || len(n.queue) >= maxQueuedRenewals):
		return Reply{Status: Failed, Cause: errOverloaded}
	case n.down != nil:
		n.queueBacklog() // first, or a call could find its own earlier attempt in the way
	}
	n.queue = append(n.queue, op)
	n.summon()
	return Reply{}
}

func (n *Node) deliver(op *Op, reply Reply) {
	if op.To != nil {
		op.To.Receive(n.index, reply)
	}
}

func (n *Node) reached(op *Op) bool { return op.Claim.sent.has(n.index) }

// moot reports whether op has been overtaken by events: it plants for a claim that has ended, or
// undoes an attempt that this node refused, and queued if it was asked to.
func (n *Node) moot(op *Op) bool {
	if op.Kind.plants() {
		return op.Claim.ended.Load()
	}
	return (op.Kind == Requeue || op.Kind == Rollback) && n.config.Nodes <= setSize &&
		op.Claim.refused.has(n.index) && !op.Claim.doubted.has(n.index)
}

// lastTry is how long Flush waits for a node that is known to be down, beyond the time to connect.
const lastTry = 20 * time.Millisecond

// Flush gives the releases that the node has not confirmed one last try, and waits for the outcome,
// at most for the node timeout.
func (n *Node) Flush() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.flushing = true
	n.queueBacklog()
	n.summon()
	limit, overdue := n.config.Timeout, false
	if n.down != nil {
		limit = min(limit, lastTry+5*n.RoundTrip())
	}
	defer time.AfterFunc(limit, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		overdue = true
		n.quiet.Broadcast()
	}).Stop()
	for !overdue && n.releasing() {
		n.quiet.Wait()
	}
}

func (n *Node) releasing() bool {
	releasing := func(ops []*Op) bool {
		for _, op := range ops {
			// A place in a queue is not worth waiting for a node that has never answered.
			if op.Kind.releases() && (n.reached(op) || n.state != Unknown) {
				return true
			}
		}
		return false
	}
	for _, b := range n.flying {
		if releasing(b.ops) {
			return true
		}
	}
	return releasing(n.queue)
}

// Stop fails what is queued and lets the node's goroutines end. One that is waiting for a reply ends
// with the node timeout, or when the redis.Client is closed.
func (n *Node) Stop() {
	n.mu.Lock()
	n.stopped = true
	queued := n.queue
	n.queue, n.backlog = nil, nil
	if n.timer != nil {
		n.timer.Stop()
	}
	n.work.Broadcast()
	n.mu.Unlock()
	n.cancel()
	for _, op := range queued {
		n.deliver(op, Reply{Status: Failed, Cause: errStopped})
	}
}
