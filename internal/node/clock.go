package node

import (
	"sync/atomic"
	"time"

	"github.com/redlock/redlock/internal/protocol"
)

// clock is what a node's replies tell of its time and distance. It is written under Node.mu.
type clock struct {
	offset    atomic.Int64 // node time less client time, in µs; 0 until the first reply
	roundTrip atomic.Int64
}

// observe takes a reading of the node's clock, made while b was in flight.
func (n *Node) observe(b *batch, received protocol.Time, nodeTime int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	// Each reading bounds the offset. Moving it no further than the bounds demand keeps what a fast
	// exchange taught through any number of slow ones.
	n.clock.offset.Store(min(max(n.clock.offset.Load(), nodeTime-micros(received)), nodeTime-micros(b.sent)))
	n.flow.Answered(b.sent, received, b.load)
	n.clock.roundTrip.Store(int64(n.flow.RoundTrip()))
}

func micros(t protocol.Time) int64 { return time.Duration(t).Microseconds() }

// TimeAt estimates the node's clock, in µs, at a time of the client's. It is unknown until the node has answered.
func (n *Node) TimeAt(t protocol.Time) (nodeTime int64, known bool) {
	offset := n.clock.offset.Load()
	return offset + micros(t), offset != 0
}

// RoundTrip is the shortest recent time for a request, or 0 until the node has answered.
func (n *Node) RoundTrip() time.Duration { return time.Duration(n.clock.roundTrip.Load()) }
