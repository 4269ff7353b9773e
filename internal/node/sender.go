package node

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// A node near by gets one batch at a time while they are small, as a second would only halve them. For
// a distant one, each windowStep of round trip allows one more, so that a call need not wait for
// the previous batch to come back.
const (
	windowStep = 400 * time.Microsecond
	maxWindow  = 16
)

const (
	ampleBatch  = 64 // operations; beside them the request itself costs little
	maxYields   = 8
	crowdMemory = 4 // batches
)

func (n *Node) window() int {
	if n.down != nil {
		return 1
	}
	window := int(n.RoundTrip() / windowStep)
	if len(n.queue) >= ampleBatch {
		window = max(window, 2) // the node works on one while the client deals with the other
	}
	// go-redis must never have to wait for a connection, and its owner needs some too.
	return max(1, min(window, maxWindow, n.rdb.Options().PoolSize-2))
}

// summon gets a sender for the queue, unless one is coming or will come when its batch is back.
func (n *Node) summon() {
	if n.summoned || n.stopped || len(n.queue) == 0 || len(n.flying) >= n.window() {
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
	var spent []*Op
	n.mu.Lock()
	defer n.mu.Unlock()
	n.summoned = false
	for n.gather(); !n.stopped; n.gather() { // gather lets go of the lock, so it comes before the check
		spent = n.fill(&b, spent[:0])
		if len(b.ops) == 0 && len(spent) == 0 {
			n.idle++
			n.work.Wait()
			n.idle--
			n.summoned = false
			continue
		}
		examine := n.state != Ready
		n.mu.Unlock()
		for _, op := range spent {
			n.deliver(op, Reply{Status: Failed, Cause: errEnded})
		}
		clear(spent)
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
	if n.crowded == 0 || len(n.flying) >= n.window() {
		return
	}
	n.summoned = true
	for range maxYields {
		queued := len(n.queue)
		if queued == 0 || queued >= 2*ampleBatch {
			break
		}
		n.mu.Unlock()
		runtime.Gosched()
		n.mu.Lock()
		if len(n.queue) == queued {
			break
		}
	}
	n.summoned = false
}

// fill moves what may leave now from the queue to b. It appends to spent the operations that
// became moot while they waited.
func (n *Node) fill(b *batch, spent []*Op) []*Op {
	if len(n.queue) == 0 || len(n.flying) >= n.window() {
		return spent
	}
	n.indexFlying()
	var heldBack map[uint64]struct{}
	kept := n.queue[:0]
	for i, op := range n.queue {
		if b.full() && !op.Paired {
			kept = append(kept, n.queue[i:]...)
			break
		}
		switch {
		case n.moot(op):
			spent = append(spent, op)
		case touches(op, n.flyingKeys) || touches(op, heldBack):
			if heldBack == nil {
				heldBack = map[uint64]struct{}{}
			}
			index(op, heldBack)
			kept = append(kept, op)
		default:
			if op.Kind.plants() {
				op.Claim.sent.add(n.index)
			}
			b.add(op)
		}
	}
	clear(n.queue[len(kept):])
	n.queue = kept
	if len(kept) == 0 && cap(kept) > 4*maxBatchOps {
		n.queue = nil // give back the memory of a burst
	}
	if len(b.ops) > 0 {
		n.flying = append(n.flying, b)
		n.crowded = max(n.crowded-1, 0)
		if len(b.ops) > 2 {
			n.crowded = crowdMemory
		}
	}
	if b.full() {
		n.summon()
	}
	return spent
}

// Batches in flight use different connections and may overtake each other, so no two hold one key.
func (n *Node) indexFlying() {
	for _, b := range n.flying {
		if !b.indexed {
			b.indexed = true
			for _, op := range b.ops {
				index(op, n.flyingKeys)
			}
		}
	}
}

func index(op *Op, keys map[uint64]struct{}) {
	for _, key := range op.keys() {
		keys[key.hash] = struct{}{}
	}
}

func touches(op *Op, keys map[uint64]struct{}) bool {
	return len(keys) > 0 && slices.ContainsFunc(op.keys(), func(key Key) bool {
		_, found := keys[key.hash]
		return found
	})
}

func (n *Node) land(b *batch) {
	if b.indexed {
		for _, op := range b.ops {
			for _, key := range op.keys() {
				delete(n.flyingKeys, key.hash)
			}
		}
	}
	n.flying = slices.DeleteFunc(n.flying, func(other *batch) bool { return other == b })
	b.reset()
	if n.flushing {
		n.quiet.Broadcast()
	}
}

// carry runs b on the node and delivers every reply.
func (n *Node) carry(b *batch, examine bool) {
	b.encode(n.config, examine, WaiterLife+2*n.RoundTrip())
	res, err := n.exchange(b)
	var fault *Fault
	if err == nil {
		fault = fitnessFault(res.fitness, res.number, n.config.Guard)
		err = b.decode(res, n.serverID(res.runID), fault)
	}
	if err != nil {
		fault = requestFault(err, n.config.Timeout)
		if isTimeout(err) && n.RoundTrip() == 0 && n.rdb.Options().TLSConfig != nil {
			fault.text += "; check that its port speaks TLS"
		}
		n.fail(b, fault)
		return
	}
	n.succeed(b, res.fitness != "unknown", fault)
	for i, op := range b.ops {
		if b.replies[i].Status == Busy {
			op.Claim.refused.add(n.index)
		}
		n.deliver(op, b.replies[i])
	}
	for _, call := range b.woken {
		n.config.Woken(n.index, call)
	}
}

// sendOnce is a command that go-redis does not resend: only exchange knows what a repeat means.
type sendOnce struct{ *redis.Cmd }

func (sendOnce) NoRetry() bool { return true }

// exchange sends b until the script has run it, or the node has had its chance.
func (n *Node) exchange(b *batch) (result, error) {
	source, digest := script()
	b.args[commandArg], b.args[scriptArg] = "evalsha", digest
	for loaded, late := false, 0; ; {
		res, err := n.request(b)
		switch {
		case err == nil && res.fitness == "late":
			// Nothing ran. The estimate of the node's clock was missing or stale, and is now neither.
			if late++; late > 2 {
				return res, errLate
			}
		case err == nil:
			return res, nil
		case !loaded && redis.HasErrorPrefix(err, "NOSCRIPT"):
			loaded = true
			b.args[commandArg], b.args[scriptArg] = "eval", source
		case isRefusal(err) || errors.Is(err, redis.ErrClosed):
			return res, err
		default:
			n.doubt(b)
			// A connection that was dropped while idle deserves one more try; a silent node does not.
			if b.repeated || isTimeout(err) || isDialFailure(err) || n.ctx.Err() != nil {
				return res, err
			}
			b.repeated = true
		}
	}
}

func (n *Node) request(b *batch) (result, error) {
	b.sentAt = n.config.Now()
	ctx := n.bound(b.sentAt)
	b.deadline = n.deadline(b)
	cmd := redis.NewCmd(ctx, b.args...)
	if err := n.rdb.Process(ctx, sendOnce{cmd}); err != nil {
		return result{}, err
	}
	res, err := parseResult(cmd.Val())
	if err == nil {
		n.clock.observe(b.sentAt, n.config.Now(), res.nodeTime)
	}
	return res, err
}

// timeLimit is a context that ends a little over a node timeout after it was made.
type timeLimit struct {
	ctx       context.Context
	cancel    context.CancelFunc // never needed: the context ends by itself, or with the node's
	goodUntil time.Time
}

// bound returns a context that limits the wait for a connection, which go-redis's own timeouts do not.
// Requests that start close together share one, to spare each a timer.
func (n *Node) bound(now time.Time) context.Context {
	limit := n.limit.Load()
	if limit == nil || !now.Before(limit.goodUntil) || limit.ctx.Err() != nil {
		slack := n.config.Timeout / 16
		limit = &timeLimit{goodUntil: now.Add(slack)}
		limit.ctx, limit.cancel = context.WithTimeout(n.ctx, n.config.Timeout+slack)
		n.limit.Store(limit)
	}
	return limit.ctx
}

// deadline is the node time after which b must not run. It turns a request that was given up on, and
// arrives after the release that followed it, into nothing.
func (n *Node) deadline(b *batch) int64 {
	if !b.plants {
		return 0
	}
	nodeTime, known := n.TimeAt(b.sentAt)
	if !known {
		return 1
	}
	return nodeTime + n.config.Timeout.Microseconds()
}
