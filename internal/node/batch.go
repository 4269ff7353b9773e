package node

import (
	"slices"
	"time"

	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

// maxOrdered bounds the operations of a batch, but for scheduled renewals. Those are cheaper, and a node
// serves its clients batch by batch, so larger batches get them a larger share of a busy node.
const maxOrdered = 512

// batch is the operations of one call of the script. Each sender reuses one.
type batch struct {
	ops     []*Op
	wireOps []*wire.Op // the same
	repeats []bool     // for each, whether it is a release that has left before
	size
	load protocol.Load // in flight when it left, itself included
	sent protocol.Time // of its last sending

	orderedKeys keyFilter // of the operations that are not scheduled renewals
	passedKeys  keyFilter // of those that fill had to leave in the queue
	dropped     []*Op     // became obsolete while they waited
	request     wire.Request
	replies     []wire.Reply
}

type size struct {
	bytes, keys int
	ordered     int // operations that are not scheduled renewals
	largest     int // of one operation, in bytes
}

// timeout is the node timeout, or more for an operation that is too large for any batch and cannot be split.
func (b *batch) timeout(nodeTimeout time.Duration) time.Duration {
	const bytesPerTimeout = 32 << 10
	return nodeTimeout * time.Duration(1+b.largest/bytesPerTimeout)
}

func (b *batch) reset() {
	clear(b.ops)
	clear(b.wireOps)
	clear(b.dropped)
	clear(b.replies)
	b.request.Reset()
	b.orderedKeys.reset()
	b.ops, b.wireOps, b.repeats, b.dropped, b.replies, b.size = b.ops[:0], b.wireOps[:0], b.repeats[:0], b.dropped[:0], b.replies[:0], size{}
}

// full reports whether the batch has used one part in so many of its room.
func (b *batch) full(room, parts int) bool {
	return b.bytes*parts >= room || b.keys*parts >= wire.MaxKeys || b.ordered*parts >= maxOrdered
}

// fill moves what may leave now from the queue to b, up to room bytes. Releases and renewals share the
// batch, so that neither starves the other, and bids get what both leave over.
func (n *Node) fill(b *batch, room int) {
	q, parts, passedOver := &n.queue, 2, 0
	defer b.passedKeys.reset()
	b.sent = n.config.Now()
	inOrder := func(op *Op) verdict {
		switch {
		case b.full(room, parts) && !op.Paired || passedOver >= maxOrdered:
			return ended
		case (n.mustFollow(op) || b.passedKeys.mayHave(op)) && !n.obsolete(op):
			b.passedKeys.add(op)
			passedOver++
			return passed
		}
		n.take(b, op)
		return taken
	}
	if len(q.renewals) > 0 {
		offer(&q.urgent, inOrder)
		// A renewal needs no order: it shortens nothing, and only its own release must wait for it.
		for len(q.renewals) > 0 && !b.full(room, 1) {
			n.take(b, q.renewals.next())
		}
		b.passedKeys.reset()
		passedOver = 0
	}
	if parts = 1; offer(&q.urgent, inOrder) && len(q.renewals) == 0 {
		room = n.flow.BidBytes() - n.flying.bytes
		offer(&q.bids, inOrder)
	}
}

func (n *Node) take(b *batch, op *Op) {
	if n.obsolete(op) {
		b.dropped = append(b.dropped, op)
		return
	}
	repeat := false
	switch {
	case op.Verb.Holds():
		t := n.trace(op)
		t.sent = true
		t.flying++
		op.Claim.holdUntil(b.sent.Add(op.Lifetime.At(b.sent) + 2*n.config.Timeout))
	case op.Verb == wire.Join:
		n.trace(op).sent = true
	case op.Verb.Releases():
		t := n.trace(op)
		repeat, t.released = t.released, true
	}
	if op.Due == 0 {
		b.ordered++
		b.orderedKeys.add(op)
	} else if span := op.Lifetime.TTL.For; op.Lifetime.TTL.Until == 0 {
		n.flow.Renewing(b.sent, protocol.Validity{Guard: n.config.Guard}.Span(span))
	}
	b.ops, b.wireOps, b.repeats = append(b.ops, op), append(b.wireOps, &op.Op), append(b.repeats, repeat)
	b.keys += len(op.Keys)
	b.bytes += op.Size()
	b.largest = max(b.largest, op.Size())
}

// mustFollow reports whether op has to wait for a batch in flight. Those use different connections, and
// may overtake each other.
func (n *Node) mustFollow(op *Op) bool {
	if len(n.flying.batches) == 0 {
		return false
	}
	return op.Verb.Releases() && n.trace(op).flying > 0 ||
		slices.ContainsFunc(n.flying.batches, func(b *batch) bool { return b.orderedKeys.mayHave(op) })
}

// flights is the batches in flight.
type flights struct {
	batches []*batch
	bytes   int
}

func (f *flights) add(b *batch) {
	f.batches, f.bytes = append(f.batches, b), f.bytes+b.bytes
	b.load = protocol.Load{Bytes: f.bytes, Requests: len(f.batches)}
}

func (f *flights) remove(b *batch) {
	f.batches, f.bytes = slices.DeleteFunc(f.batches, func(other *batch) bool { return other == b }), f.bytes-b.bytes
}

// keyFilter is a Bloom filter of keys. With a full batch in it, it wrongly has about one key in a thousand,
// which then only waits for that batch.
type keyFilter struct {
	words [512]uint64
	used  bool
}

func (f *keyFilter) locate(key wire.Key) (word *uint64, bits uint64) {
	hash := key.Hash()
	return &f.words[hash%uint64(len(f.words))], 1<<(hash>>16%64) | 1<<(hash>>24%64) | 1<<(hash>>32%64)
}

func (f *keyFilter) add(op *Op) {
	f.used = true
	for _, key := range op.Keys {
		word, bits := f.locate(key)
		*word |= bits
	}
}

func (f *keyFilter) mayHave(op *Op) bool {
	return f.used && slices.ContainsFunc(op.Keys, func(key wire.Key) bool {
		word, bits := f.locate(key)
		return *word&bits == bits
	})
}

func (f *keyFilter) reset() {
	if f.used {
		*f = keyFilter{}
	}
}
