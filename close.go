package redlock

import (
	"context"
	"sync"

	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/protocol"
)

// Close ends every wait with [ErrClosed], and ends and releases every lease. The lock of a function that
// [Client.Do] or [Client.Lead] is running is kept until that returns, or its lease would have run out, and
// Close waits for that. It then waits for the releases for as long as the nodes make progress. The error is
// an [ErrNoQuorum] if some lock may stay taken until its TTL.
//
// No goroutine of the client outlives Close, unless it is stuck in an observer or the logger: those get a
// second to finish. A repeat gives the same result.
func (c *Client) Close() error {
	c.closeOnce.Do(func() {
		c.closing.Lock()
		c.beginClose()
		c.closing.Unlock()
		c.keeper.endAll() // first, since bids wait behind renewals
		c.running.Wait()
		c.keeper.close()
		c.closeErr = c.flush()
		for _, n := range c.quorum.nodes {
			n.Stop()
		}
		c.disconnect()
		_ = c.quorum.group.Wait() // its goroutines report through replies, and return nil
		c.reporter.drain()
	})
	return c.closeErr
}

// flush waits until every node has confirmed or failed the releases sent to it.
func (c *Client) flush() error {
	unreleased := newError("", ErrNoQuorum, "the client is closed, but some locks could not be released and will expire with their TTL")
	var mu sync.Mutex
	c.quorum.each(func(n *node.Node) {
		if err := n.Flush(); err != nil {
			mu.Lock()
			defer mu.Unlock()
			unreleased.Nodes = append(unreleased.Nodes, nodeError(n.ID, err))
		}
	})
	if nodes := len(c.quorum.nodes); protocol.Enough(nodes-len(unreleased.Nodes), nodes) {
		return nil
	}
	return unreleased
}

// admit lets in a call that Close must wait for, unless Close has begun. The call ends with running.Done.
func (c *Client) admit() bool {
	c.closing.RLock()
	defer c.closing.RUnlock()
	if c.open.Err() != nil {
		return false
	}
	c.running.Add(1)
	return true
}

// usable refuses an operator's call that cannot be made.
func (c *Client) usable(ctx context.Context, name string) error {
	switch {
	case ctx == nil:
		return nilContext(name)
	case c.open.Err() != nil:
		return clientClosed(name)
	}
	return nil
}
