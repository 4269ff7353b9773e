package node

import (
	"container/heap"
	"slices"

	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

const (
	// maxQueued bounds the operations that callers have waiting for one node. Releases and scheduled
	// renewals go beyond it, since there are only as many as there are leases.
	maxQueued = 1 << 14
	// maxKept bounds the releases kept for a node that is down. Any more are left to their TTL.
	maxKept = 1 << 17
	// idleCapacity is the memory, in operations, that an empty queue may keep.
	idleCapacity = 2048
)

// queue is the operations that wait for one node. Whatever keeps or ends a lease goes before whatever
// asks for a new one, so under load it is the bids that wait.
type queue struct {
	urgent   []*Op    // releases, changes of place and renewals that a caller waits for, in order
	renewals renewals // scheduled renewals, by when they are due
	bids     []*Op    // bids, polls and the operator's questions, in order
}

func (q *queue) len() int { return len(q.urgent) + len(q.renewals) + len(q.bids) }

// lineOf returns where an operation waits that is not a scheduled renewal.
func (q *queue) lineOf(op *Op) *[]*Op {
	if op.Verb.Releases() || op.Verb == wire.Join || op.Verb == wire.Renew || op.Paired {
		return &q.urgent
	}
	return &q.bids
}

func (q *queue) add(op *Op) {
	if op.Due != 0 {
		q.renewals.add(op)
		return
	}
	line := q.lineOf(op)
	*line = append(*line, op)
}

// addFirst puts operations that had left before all others.
func (q *queue) addFirst(ops []*Op) {
	urgent, bids := q.urgent, q.bids
	q.urgent, q.bids = nil, nil
	for _, op := range ops {
		q.add(op)
	}
	q.urgent, q.bids = append(q.urgent, urgent...), append(q.bids, bids...)
}

// full reports whether there is no room for op, even without the bids at the front that nobody wants any more.
func (q *queue) full(op *Op, obsolete func(*Op) bool) bool {
	line := q.lineOf(op)
	for len(*line) >= maxQueued && (*line)[0].Verb == wire.Acquire && obsolete((*line)[0]) {
		(*line)[0], *line = nil, (*line)[1:]
	}
	return len(*line) >= maxQueued
}

// overdue removes the scheduled renewals that are too late to be of use.
func (q *queue) overdue(now protocol.Time) (ops []*Op) {
	for len(q.renewals) > 0 && q.renewals[0].due <= now {
		ops = append(ops, q.renewals.next())
	}
	return ops
}

func (q *queue) drain() []*Op {
	ops := slices.Concat(q.urgent, q.bids)
	for _, r := range q.renewals {
		ops = append(ops, r.op)
	}
	*q = queue{}
	return ops
}

// verdict is what becomes of an operation that is offered to a batch.
type verdict uint8

const (
	taken  verdict = iota // it has left the queue
	passed                // it must wait, and later ones may go ahead
	ended                 // it and all later ones must wait
)

// offer shows the line's operations to take, in order, and reports whether it came to the end.
func offer(line *[]*Op, take func(*Op) verdict) (whole bool) {
	ops, kept, seen := *line, 0, 0
	for ; seen < len(ops); seen++ {
		v := take(ops[seen])
		if v == ended {
			break
		}
		if v == passed {
			ops[kept], kept = ops[seen], kept+1
		}
	}
	if seen == len(ops) {
		clear(ops[kept:])
		if *line = ops[:kept]; kept == 0 && cap(ops) > idleCapacity {
			*line = nil
		}
		return true
	}
	// Moving the few that were passed, and not the rest, keeps a long line from costing its length each time.
	copy(ops[seen-kept:], ops[:kept])
	clear(ops[:seen-kept])
	*line = ops[seen-kept:]
	return false
}

// renewals is a heap. It keeps each time beside its operation, so that sorting follows no pointer.
type renewals []renewal

type renewal struct {
	due protocol.Time
	op  *Op
}

func (r *renewals) add(op *Op) {
	*r = append(*r, renewal{op.Due, op}) // heap.Push would allocate
	heap.Fix(r, len(*r)-1)
}

func (r *renewals) next() *Op { return heap.Pop(r).(*Op) }

func (r renewals) Len() int           { return len(r) }
func (r renewals) Less(i, j int) bool { return r[i].due < r[j].due }
func (r renewals) Swap(i, j int)      { r[i], r[j] = r[j], r[i] }
func (r *renewals) Push(op any)       { r.add(op.(*Op)) }

func (r *renewals) Pop() any {
	last := len(*r) - 1
	op := (*r)[last].op
	if (*r)[last], *r = (renewal{}), (*r)[:last]; last == 0 && cap(*r) > idleCapacity {
		*r = nil
	}
	return op
}
