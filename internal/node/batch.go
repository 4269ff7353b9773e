package node

import (
	"slices"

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
	keys    int
	bytes   int
	ordered int           // operations that are not scheduled renewals
	load    protocol.Load // in flight when it left, itself included
	indexed bool          // its keys are in flights.keys
	sent    protocol.Time // of its last sending

	dropped []*Op // became obsolete while they waited
	request wire.Request
	replies []wire.Reply
}

func (b *batch) reset() {
	clear(b.ops)
	clear(b.wireOps)
	clear(b.dropped)
	clear(b.replies)
	b.request.Reset()
	*b = batch{ops: b.ops[:0], wireOps: b.wireOps[:0], repeats: b.repeats[:0], dropped: b.dropped[:0], request: b.request, replies: b.replies[:0]}
}

// full reports whether the batch has used one part in so many of its room.
func (b *batch) full(room, parts int) bool {
	return b.bytes*parts >= room || b.keys*parts >= wire.MaxKeys || b.ordered*parts >= maxOrdered
}

// fill moves what may leave now from the queue to b, up to room bytes. Releases and renewals share the
// batch, so that neither starves the other, and bids get what both leave over.
func (n *Node) fill(b *batch, room int) {
	q, parts, passedOver := &n.queue, 2, 0
	var waiting keySet // of the operations that were passed
	n.flying.index()
	inOrder := func(op *Op) verdict {
		switch {
		case b.full(room, parts) && !op.Paired || passedOver >= maxOrdered:
			return ended
		case !n.obsolete(op) && (n.flying.keys.hasAny(op) || waiting.hasAny(op) || op.Verb.Releases() && n.trace(op).flying > 0):
			waiting.add(op)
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
		clear(waiting)
		passedOver = 0
	}
	if parts = 1; offer(&q.urgent, inOrder) && len(q.renewals) == 0 {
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
	case op.Verb.Releases():
		t := n.trace(op)
		repeat, t.released = t.released, true
	}
	if op.Due == 0 {
		b.ordered++
	}
	b.ops, b.wireOps, b.repeats = append(b.ops, op), append(b.wireOps, &op.Op), append(b.repeats, repeat)
	b.keys += len(op.Keys)
	b.bytes += op.Size()
}

// flights is the batches in flight. They use different connections and may overtake each other, so no two
// have operations on one key whose order matters.
type flights struct {
	batches []*batch
	bytes   int
	keys    keySet // filled only while batches overlap
}

func (f *flights) add(b *batch) {
	f.batches, f.bytes = append(f.batches, b), f.bytes+b.bytes
	b.load = protocol.Load{Bytes: f.bytes, Requests: len(f.batches)}
}

func (f *flights) index() {
	for _, b := range f.batches {
		if !b.indexed {
			b.indexed = true
			b.eachOrdered(f.keys.add)
		}
	}
}

func (f *flights) remove(b *batch) {
	if b.indexed {
		b.eachOrdered(f.keys.remove)
	}
	f.batches, f.bytes = slices.DeleteFunc(f.batches, func(other *batch) bool { return other == b }), f.bytes-b.bytes
}

func (b *batch) eachOrdered(do func(*Op)) {
	for _, op := range b.ops {
		if op.Due == 0 {
			do(op)
		}
	}
}

// keySet holds the hashes of keys. The zero value is empty.
type keySet map[uint64]struct{}

func (s *keySet) add(op *Op) {
	if *s == nil {
		*s = keySet{}
	}
	for _, key := range op.Keys {
		(*s)[key.Hash()] = struct{}{}
	}
}

func (s *keySet) remove(op *Op) {
	for _, key := range op.Keys {
		delete(*s, key.Hash())
	}
}

func (s *keySet) hasAny(op *Op) bool {
	return len(*s) > 0 && slices.ContainsFunc(op.Keys, func(key wire.Key) bool {
		_, found := (*s)[key.Hash()]
		return found
	})
}
