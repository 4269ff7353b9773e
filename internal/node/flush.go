package node

import (
	"errors"
	"slices"
	"time"
)

// lastTry is how long Flush waits for a node that is known to be down, beyond the time to connect.
const lastTry = 20 * time.Millisecond

// Flush sends the releases that the node has not confirmed, and waits for as long as it makes progress.
// If any are left, it returns why.
func (n *Node) Flush() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.flushing = true
	n.retry()
	if n.down != nil {
		defer time.AfterFunc(min(n.config.Timeout, lastTry+5*n.RoundTrip()), func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.gaveUp = n.gaveUp || n.down != nil
			n.landed.Broadcast()
		}).Stop()
	}
	// A place in a queue is not worth waiting for a node that has never answered.
	worthWaiting := func(op *Op) bool { return op.Verb.Releases() && (n.reached(op) || n.state != Unknown) }
	for !n.gaveUp {
		if n.anyUnconfirmed(worthWaiting) {
			n.landed.Wait()
			continue
		}
		if len(n.repeats) == 0 || n.down != nil {
			break
		}
		// A request that was given up on could still take a key, and nobody would be left to release it.
		doubt := n.doubtUntil.Sub(n.config.Now())
		n.mu.Unlock()
		time.Sleep(doubt)
		n.mu.Lock()
		n.retry()
	}
	switch now := n.config.Now(); {
	case len(n.postponed) > 0 && n.down == nil:
		return errors.New("refused the release")
	case len(n.postponed) > 0 || n.anyUnconfirmed(func(op *Op) bool { return n.worthKeeping(op, now) && !n.obsolete(op) }):
		if n.down == nil {
			return errStopped
		}
		return n.down
	}
	return nil
}

func (n *Node) anyUnconfirmed(matches func(*Op) bool) bool {
	return slices.ContainsFunc(n.queue.urgent, matches) ||
		slices.ContainsFunc(n.flying.batches, func(b *batch) bool { return slices.ContainsFunc(b.ops, matches) })
}
