package node

import (
	"sync"
	"sync/atomic"
	"time"
)

// clock estimates a node's time and distance from its replies. It reads only the differences of local
// times, so the client's wall clock never matters.
type clock struct {
	epoch     time.Time
	offset    atomic.Int64 // node time in µs at epoch; 0 until the first reply
	roundTrip atomic.Int64

	mu       sync.Mutex
	shortest time.Duration // of the round trips since periodAt
	periodAt time.Time
}

// roundTripPeriod is how long a shortest round trip is remembered, at least.
const roundTripPeriod = 5 * time.Second

// observe takes a reading that the node made between sent and received.
func (c *clock) observe(sent, received time.Time, nodeTime int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Each reading bounds the offset. Moving it no further than the bounds demand keeps what a fast
	// exchange taught through any number of slow ones.
	low, high := nodeTime-received.Sub(c.epoch).Microseconds(), nodeTime-sent.Sub(c.epoch).Microseconds()
	c.offset.Store(min(max(c.offset.Load(), low), high))

	took := max(received.Sub(sent), 1)
	if c.shortest == 0 || took < c.shortest {
		c.shortest = took
	}
	if known := time.Duration(c.roundTrip.Load()); known == 0 || took < known {
		c.roundTrip.Store(int64(took))
	}
	if received.Sub(c.periodAt) > roundTripPeriod {
		c.roundTrip.Store(int64(c.shortest))
		c.shortest, c.periodAt = 0, received
	}
}

// TimeAt estimates the node's clock, in µs, at a local time. It is unknown until the node has answered.
func (n *Node) TimeAt(local time.Time) (micros int64, known bool) {
	offset := n.clock.offset.Load()
	return offset + local.Sub(n.clock.epoch).Microseconds(), offset != 0
}

// RoundTrip is the shortest recent time for a request, or 0 until the node has answered.
func (n *Node) RoundTrip() time.Duration { return time.Duration(n.clock.roundTrip.Load()) }
