package redlock

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// fixedDrift covers Redis's expiry resolution of 1 ms, and the rounding of a TTL.
const fixedDrift = 2 * time.Millisecond

// validity is the arithmetic of how long a grant can be trusted.
type validity struct {
	guard       time.Duration
	driftFactor float64
}

// span is how long nodes vouch for a key set with the given TTL. It is capped at the guard because a
// node that has lost the key votes again after that long.
func (v validity) span(ttl time.Duration) time.Duration {
	if v.guard > 0 {
		return min(ttl, v.guard)
	}
	return ttl
}

// drift is how much sooner than the client's a node's clock may get through d.
func (v validity) drift(d time.Duration) time.Duration {
	return time.Duration(float64(d)*v.driftFactor) + fixedDrift
}

// of is how long a lease is exclusive, counted from before its round's first request left.
func (v validity) of(ttl time.Duration) time.Duration {
	span := v.span(ttl)
	return span - v.drift(span)
}

// covering is a TTL that keeps a key for at least d of the client's time.
func (v validity) covering(d time.Duration) time.Duration {
	if d <= 0 {
		return 0
	}
	return time.Duration(float64(d+fixedDrift) / (1 - v.driftFactor))
}

// timeLeft is how long there is from now until a deadline, by whichever of the monotonic and the wall
// clock says less. The monotonic one stands still while the machine is suspended; the wall clock can
// be set back. Either may end a lease early, and neither can prolong it.
func timeLeft(now, deadline time.Time) time.Duration {
	return min(deadline.Sub(now), deadline.Round(0).Sub(now.Round(0)))
}

// millis converts a TTL for Redis, rounding up.
func millis(d time.Duration) int64 {
	return int64((d + time.Millisecond - 1) / time.Millisecond)
}

// nodeClock tells the time of the nodes, in µs, for tokens and tickets. The client's own wall clock
// plays no part.
type nodeClock struct {
	nodes []*node.Node
	last  atomic.Int64 // the last token proposed
}

func (c *nodeClock) known() bool {
	return slices.ContainsFunc(c.nodes, func(n *node.Node) bool { return n.RoundTrip() > 0 })
}

// at is the median of the clocks of the nodes that have answered, and 0 until one has.
func (c *nodeClock) at(local time.Time) int64 {
	times := make([]int64, 0, 8)
	for _, n := range c.nodes {
		if micros, known := n.TimeAt(local); known {
			times = append(times, micros)
		}
	}
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[len(times)/2]
}

// propose returns a token that the nodes will most likely accept: their time, or just above the last
// proposal. Safety never rests on it. A last proposal far ahead means that the clocks went back.
func (c *nodeClock) propose(nodeTime int64) int64 {
	const maxLead = 100_000
	for {
		last, next := c.last.Load(), nodeTime
		if last >= next && last-next < maxLead {
			next = last + 1
		}
		if c.last.CompareAndSwap(last, next) {
			return next
		}
	}
}
