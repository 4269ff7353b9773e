package netfault

import (
	"slices"
	"time"
)

// turnsPerSecond bounds how long one connection has a throttled route to itself.
const turnsPerSecond = 100

// throttle returns how long the route's rate still keeps back the first message. One that
// is too long for a turn is split first. The caller holds mu.
func (f *flow) throttle() time.Duration {
	rate, first := f.route.rate, f.queue[0]
	if rate <= 0 || first.data == nil || f.gap {
		return 0
	}
	if first.carried.IsZero() {
		if turn := max(rate/turnsPerSecond, 1); len(first.data) > turn {
			f.queue = slices.Insert(f.queue, 1, message{data: first.data[turn:], due: first.due, rest: true})
			first.data = first.data[:turn]
		}
		backlog := max(time.Until(f.path.busyUntil), 0)
		first.carried = time.Now().Add(backlog + time.Duration(len(first.data))*time.Second/time.Duration(rate))
		f.queue[0], f.path.busyUntil = first, first.carried
	}
	return time.Until(first.carried)
}
