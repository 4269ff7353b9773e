package node

import (
	"errors"
	"runtime"

	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

const (
	ampleBatch  = 64 // operations; beside them the request itself costs little
	maxYields   = 8
	crowdMemory = 4 // batches
)

// room returns how many bytes a new batch may have, and 0 if none may leave now. A node that is down gets
// one batch for each probe.
func (n *Node) room() int {
	limit := n.flow.Limit(n.queue.len() >= ampleBatch)
	if n.down != nil {
		limit.Requests = 1
	}
	if n.stopped || n.down != nil && !n.probing || len(n.flying.batches) >= min(limit.Requests, n.pool.share) {
		return 0
	}
	return max(limit.Bytes-n.flying.bytes, 0)
}

// summon gets a sender for the queue, unless one is coming or will come when its batch is back.
func (n *Node) summon() {
	if n.summoned || n.queue.len() == 0 || n.room() == 0 {
		return
	}
	n.summoned = true
	if n.idle > 0 {
		n.work.Signal()
	} else {
		n.config.Go(n.send)
	}
}

// send is a sender's life: it carries one batch after another until Stop.
func (n *Node) send() error {
	var b batch
	n.mu.Lock()
	defer n.mu.Unlock()
	n.summoned = false
	for n.gather(); !n.stopped; n.gather() { // gather lets go of the mutex, so it comes before the check
		if n.depart(&b); len(b.ops) == 0 && len(b.dropped) == 0 {
			n.idle++
			n.work.Wait()
			n.idle--
			n.summoned = false
			continue
		}
		examine := n.state != Ready
		n.mu.Unlock()
		n.fail(b.dropped, errEnded)
		if len(b.ops) > 0 {
			n.carry(&b, examine)
		}
		n.mu.Lock()
		n.land(&b)
	}
	return nil
}

// gather lets callers that are ready to run add to the queue, for as long as that makes it longer. A
// request costs as much as ten operations, and callers woken by one reply come back together. A lone
// caller is not kept waiting.
func (n *Node) gather() {
	if n.crowded == 0 || n.room() == 0 {
		return
	}
	n.summoned = true
	for range maxYields {
		queued := n.queue.len()
		if queued == 0 || queued >= 2*ampleBatch {
			break
		}
		n.mu.Unlock()
		runtime.Gosched()
		n.mu.Lock()
		if n.queue.len() == queued {
			break
		}
	}
	n.summoned = false
}

// depart fills b, and counts it as in flight unless it is empty.
func (n *Node) depart(b *batch) {
	room := n.room()
	if room == 0 || n.queue.len() == 0 {
		return
	}
	if n.fill(b, room); len(b.ops) == 0 {
		return
	}
	n.flying.add(b)
	n.probing, n.crowded = false, max(n.crowded-1, 0)
	if len(b.ops) > 2 {
		n.crowded = crowdMemory
	}
	if b.full(room, 1) {
		n.summon()
	}
}

func (n *Node) land(b *batch) {
	for _, op := range b.ops {
		if op.Verb.Holds() {
			n.trace(op).flying--
		}
	}
	n.flying.remove(b)
	b.reset()
	if n.flushing {
		n.landed.Broadcast()
	}
}

// carry runs b on the node and delivers every reply.
func (n *Node) carry(b *batch, examine bool) {
	result, err := n.exchange(b, examine)
	if errors.Is(err, errRetry) {
		n.putBack(b)
		return
	}
	var woken []uint64
	if err == nil {
		b.replies, woken, err = b.request.Decode(result, n.ID, b.replies)
	}
	if err != nil {
		n.batchFailed(b, n.requestFault(err))
		return
	}
	fault := fitnessFault(result, n.config.Guard)
	for i, op := range b.ops {
		judge(op, &b.replies[i], fault, b.repeats[i])
	}
	n.batchRan(b, result.Fitness != wire.Unexamined, fault)
	for i, op := range b.ops {
		op.deliver(&b.replies[i])
	}
	for _, call := range woken {
		n.config.Woken(n.ID, call)
	}
}

// putBack returns b's operations to the front of the queue, from which they leave in batches that fit.
func (n *Node) putBack(b *batch) {
	n.mu.Lock()
	stopped := n.stopped
	if n.probing = true; !stopped {
		n.queue.addFirst(b.ops)
	}
	n.mu.Unlock()
	if stopped {
		n.fail(b.ops, errStopped)
	}
}

// judge turns the script's reply into the node's vote. fault is the node's own, if it has one.
func judge(op *Op, reply *wire.Reply, fault *Fault, repeated bool) {
	if refusal, refused := reply.Cause.(wire.Refusal); refused { //nolint:errorlint // wire does not wrap it
		reply.Cause = refusalFault(string(refusal), nil)
	}
	switch {
	case fault == errReplica && op.Verb.Releases():
		reply.Answer, reply.Cause = protocol.Failed, fault // the keys are on its master
	case op.Verb.Releases():
		// A key missing after a loss of data, or on a second try, says nothing about the lease.
		if reply.Answer == protocol.Gone && (fault != nil || repeated) {
			reply.Answer = protocol.Done
		}
	case fault == nil || reply.Answer == protocol.Revoked:
	case op.Verb.Holds() || fault.State != Guarded && (op.Verb == wire.Survey || fault.State == Unfit):
		reply.Answer, reply.Obstacle, reply.Cause = protocol.Failed, nil, fault
	case op.Verb == wire.Examine && reply.Answer == protocol.Done:
		reply.Cause = fault
	}
}
