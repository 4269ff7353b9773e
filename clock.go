package redlock

import (
	"sync/atomic"
	"time"

	"github.com/redlock/redlock/internal/protocol"
)

// A lease is valid for its TTL, less the time that it took to get, less clock drift:
//
//	until = start + span - drift     span = min(TTL, guard)     drift = span * factor + 2 ms
//
// start is read from this clock before a request leaves. protocol.Validity has the arithmetic, and
// protocol.Lease applies it to each node's vote and takes what a majority reaches.

// Two readings of one instant differ by a little, so the wall clock has moved only beyond these.
const (
	leastStepForward = time.Millisecond
	leastStepBack    = 50 * time.Millisecond
)

// clock is the client's time. It runs with the monotonic clock, and also follows each step forward of the
// wall clock, since only that shows the time for which the machine was suspended. A step may so end a lease
// early, and none can prolong one.
type clock struct {
	read func() time.Time
	base atomic.Pointer[reading]
}

// reading ties the client's time to the machine's, since the wall clock last stepped.
type reading struct {
	machine time.Time
	client  protocol.Time
	stepped time.Duration // all the steps forward so far
}

func (c *clock) start(read func() time.Time) {
	c.read = read
	c.base.Store(&reading{machine: read(), client: 1})
}

func (c *clock) now() protocol.Time {
	for {
		base := c.base.Load() // before the machine's clock, or one step could be counted twice
		machine := c.read()
		elapsed := machine.Sub(base.machine)
		step := time.Duration(machine.UnixNano()-base.machine.UnixNano()) - elapsed
		if step < leastStepForward && step > -leastStepBack {
			return base.client.Add(elapsed)
		}
		step = max(step, 0)
		next := &reading{machine: machine, client: base.client.Add(elapsed + step), stepped: base.stepped + step}
		if c.base.CompareAndSwap(base, next) {
			return next.client
		}
	}
}

// machineTime converts a time for the user.
func (c *clock) machineTime(t protocol.Time) time.Time {
	base := c.base.Load()
	return base.machine.Add(t.Sub(base.client))
}

// stepped is how far the client's time has got ahead of the monotonic clock.
func (c *clock) stepped() time.Duration { return c.base.Load().stepped }
