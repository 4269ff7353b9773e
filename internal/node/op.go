package node

import (
	"slices"
	"sync/atomic"

	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

// Op is one operation, shared by all nodes and never changed once submitted.
type Op struct {
	wire.Op
	// Claim is set if the operation holds or releases keys, or takes a place in a queue.
	Claim *Claim
	// Due marks a renewal that no caller waits for, and is when its lease ends without it.
	Due protocol.Time
	// Paired keeps the operation in the batch of the one before it; see SubmitPair.
	Paired bool
	To     Receiver // nil if no reply is wanted
}

// Receiver takes one reply for each operation that was queued, but for a bid whose claim has ended. It
// must not block, or keep the reply's memory.
type Receiver interface {
	Receive(op *Op, reply *wire.Reply)
}

func (op *Op) deliver(reply *wire.Reply) {
	if op.To != nil {
		op.To.Receive(op, reply)
	}
}

// appendRetry adds a release to those to send again later, when nobody waits for it. It is one operation for
// each key, so that it fits any link.
func appendRetry(ops []*Op, op *Op) []*Op {
	if op.To == nil && op.Verb != wire.Requeue && len(op.Keys) == 1 {
		return append(ops, op)
	}
	for i := range op.Keys {
		retry := &Op{Op: op.Op, Claim: op.Claim}
		if retry.Keys = op.Keys[i : i+1]; op.Verb == wire.Requeue {
			retry.Verb, retry.Place = wire.Rollback, nil // by then the call may have stopped waiting
		}
		ops = append(ops, retry)
	}
	return ops
}

// Claim tracks where one owner may have left keys, so that its release goes wherever it could matter,
// and nothing holds them after it.
type Claim struct {
	Keys []wire.Key

	nodes  []*Node
	traces []trace      // one for each of nodes
	expiry atomic.Int64 // the protocol.Time by which its keys are gone from every node
	ended  atomic.Bool
	inline [5]trace
	oneKey [1]wire.Key
}

// trace is what has become of a claim on one node, whose mutex guards it.
type trace struct {
	flying   uint16 // operations in flight that hold its keys
	sent     bool   // one of those has left
	doubted  bool   // one was given up on, and may still arrive
	refused  bool   // the node answered its bid busy, and so granted nothing
	denied   bool   // the node's ACL forbids its keys
	renewed  bool   // a renewal was submitted, which replaces a bid that has not left
	released bool   // a release has left
}

// NewClaim returns a claim on keys that has left nothing on any of the nodes.
func NewClaim(keys []wire.Key, nodes []*Node) *Claim {
	c := &Claim{nodes: nodes}
	c.Keys, c.traces = append(c.oneKey[:0], keys...), append(c.inline[:0], make([]trace, len(nodes))...)
	return c
}

// Inherited returns an ended claim on keys that another client may have left on any of the nodes.
func Inherited(keys []wire.Key, nodes []*Node) *Claim {
	c := NewClaim(keys, nodes)
	for i := range c.traces {
		c.traces[i].sent = true
	}
	c.holdUntil(protocol.Never)
	c.End()
	return c
}

// Op returns an operation on the claim's keys.
func (c *Claim) Op(op wire.Op) Op {
	op.Keys = c.Keys
	return Op{Op: op, Claim: c}
}

// End drops the operations that would hold the claim's keys and have not left yet. It must precede the release.
func (c *Claim) End() { c.ended.Store(true) }

func (c *Claim) holdUntil(t protocol.Time) {
	for old := c.expiry.Load(); old < int64(t) && !c.expiry.CompareAndSwap(old, int64(t)); {
		old = c.expiry.Load()
	}
}

func (n *Node) trace(op *Op) *trace { return &op.Claim.traces[slices.Index(op.Claim.nodes, n)] }

// reached reports whether the keys that a release is for may be on this node.
func (n *Node) reached(op *Op) bool { return n.trace(op).sent }

// worthKeeping reports whether op releases keys that may still be on this node.
func (n *Node) worthKeeping(op *Op, now protocol.Time) bool {
	return op.Verb.Releases() && n.reached(op) && now < protocol.Time(op.Claim.expiry.Load())
}

// obsolete reports whether op has been overtaken by events: it holds keys or a place for a claim that has ended, is a bid
// whose lease is already being renewed, or undoes a bid that this node refused, and queued if it was asked to.
func (n *Node) obsolete(op *Op) bool {
	switch op.Verb {
	case wire.Acquire:
		return op.Claim.ended.Load() || n.trace(op).renewed
	case wire.Requeue, wire.Rollback:
		t := n.trace(op)
		return t.refused && !t.doubted
	}
	return (op.Verb.Holds() || op.Verb == wire.Join) && op.Claim.ended.Load()
}
