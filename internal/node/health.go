package node

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

const (
	firstRetryDelay = 20 * time.Millisecond
	maxRetryDelay   = 500 * time.Millisecond
)

// health is the part of a Node that deals with failure. Node.mu guards it.
type health struct {
	state      State
	fault      atomic.Pointer[Fault] // why the state is not Ready
	down       *Fault                // set while bids skip the node
	probing    bool                  // a batch may leave although the node is down
	retryDelay time.Duration         // grows while the node, or its writes, keep failing
	postponed  []*Op                 // releases that it refused
	repeats    []*Op                 // releases that it took, to send again after doubtUntil
	doubtUntil protocol.Time         // until then, a request that was given up on may still run
	timer      *time.Timer
	tendAt     protocol.Time
	flushing   bool
	gaveUp     bool // the node has failed the last try that Flush gave it
}

// Fault returns why the node could not vote when it was last heard from, or nil. It takes no mutex.
func (n *Node) Fault() *Fault { return n.fault.Load() }

// ProbeSoon tries a node that is down sooner than it would be, because a lease needs it.
func (n *Node) ProbeSoon() {
	if n.Fault() == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.down != nil {
		n.arm(firstRetryDelay)
	}
}

func (n *Node) isProbing() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.down != nil && n.probing
}

// doubt notes that b may yet run, until its deadline. The estimate behind that deadline can be ahead
// by as much as a round trip, hence the second timeout.
func (n *Node) doubt(b *batch, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if isTimeout(err) {
		n.flow.TimedOut()
	}
	for _, op := range b.ops {
		if op.Verb.Holds() {
			n.trace(op).doubted = true
			n.doubtUntil = max(n.doubtUntil, b.sent.Add(2*b.timeout(n.config.Timeout)))
		}
	}
}

// batchRan records the outcome of b. examined says whether the script judged the node's fitness.
func (n *Node) batchRan(b *batch, examined bool, fault *Fault) {
	n.mu.Lock()
	refused := false
	for i, op := range b.ops {
		if op.Claim == nil {
			continue
		}
		switch t, reply := n.trace(op), &b.replies[i]; {
		case op.Verb == wire.Acquire:
			t.refused, t.denied = reply.Answer == protocol.Busy, reply.Answer == protocol.Failed && IsDenied(reply.Cause)
		case !n.worthKeeping(op, b.sent) || t.denied || len(n.postponed) >= maxKept:
		case reply.Answer == protocol.Failed:
			n.postponed, refused = appendRetry(n.postponed, op), true
		case t.doubted && b.sent < n.doubtUntil:
			n.repeats = appendRetry(n.repeats, op) // what it undoes may still arrive
			n.arm(n.doubtUntil.Sub(b.sent))
		}
	}
	changed := examined && n.become(fault)
	n.probing = n.probing || len(n.queue.bids) > 0 // an unfit node still answers those who wait for it
	if refused {
		n.backOff()
	} else if n.down == nil && len(n.postponed) == 0 {
		n.retryDelay = 0
	}
	n.mu.Unlock()
	if changed {
		n.config.Changed(n)
	}
}

// batchFailed marks the node down. The callers that wait for it get their answer, while releases and
// scheduled renewals keep their places for when it is back.
func (n *Node) batchFailed(b *batch, fault *Fault) {
	n.mu.Lock()
	q, now := &n.queue, n.config.Now()
	waiting := slices.Concat(b.ops, q.urgent, q.bids)
	q.urgent, q.bids = nil, nil
	failed := waiting[:0]
	for _, op := range waiting {
		if op.Due != 0 && !n.stopped {
			q.add(op)
			continue
		}
		if n.worthKeeping(op, now) && len(q.urgent) < maxKept {
			q.urgent = appendRetry(q.urgent, op)
		}
		failed = append(failed, op)
	}
	if n.flushing && n.down == nil && !b.load.Light() {
		n.probing = true // it may only have been sent too much at once, so Flush gives it one more try
	}
	changed := n.become(fault)
	n.mu.Unlock()
	if changed {
		n.config.Changed(n)
	}
	n.fail(failed, fault)
}

// become sets the node's state, and reports whether that changed it.
func (n *Node) become(fault *Fault) bool {
	from := n.state
	n.fault.Store(fault)
	if n.state, n.down = Ready, nil; fault != nil {
		n.state = fault.State
	}
	switch n.state {
	case Down, Unfit:
		n.down, n.gaveUp = fault, n.gaveUp || n.flushing && !n.probing
		n.backOff()
	case Guarded:
		n.arm(fault.Left) // so that an idle client, too, learns that the guard has ended
	}
	return n.state != from && !n.stopped
}

func (n *Node) backOff() {
	n.retryDelay = min(max(2*n.retryDelay, firstRetryDelay), maxRetryDelay)
	n.arm(n.retryDelay)
}

// arm has tend run after delay, unless it will run sooner.
func (n *Node) arm(delay time.Duration) {
	at := n.config.Now().Add(delay)
	if n.stopped || n.flushing || n.timer != nil && at >= n.tendAt {
		return
	}
	if n.timer != nil {
		n.timer.Stop()
	}
	n.timer, n.tendAt = time.AfterFunc(delay, n.tend), at
}

// tend probes a node that is not ready, and sends postponed releases again.
func (n *Node) tend() {
	n.mu.Lock()
	n.timer = nil
	overdue, fault := n.queue.overdue(n.config.Now()), n.Fault()
	if fault != nil && !n.stopped {
		n.queue.add(&Op{Op: wire.Op{Verb: wire.Look}})
	}
	n.retry()
	n.mu.Unlock()
	if fault == nil {
		fault = errOverloaded
	}
	n.fail(overdue, fault)
}

func (n *Node) retry() {
	if doubt := n.doubtUntil.Sub(n.config.Now()); doubt <= 0 {
		n.postponed, n.repeats = append(n.postponed, n.repeats...), nil
	} else if len(n.repeats) > 0 {
		n.arm(doubt)
	}
	if len(n.postponed) > 0 {
		n.queue.urgent, n.postponed = append(n.postponed, n.queue.urgent...), nil
	}
	n.probing = true
	n.summon()
}
