package worker

import (
	"context"
	"sync"
	"time"

	"github.com/redlock/redlock/chaos/internal/history"
)

// watch is a goroutine that waits for a lease's context, as a holder's work does.
type watch struct {
	began time.Duration
	done  chan struct{}
	ended time.Duration // set before done is closed
}

// startWatch watches lease until it or open ends.
func startWatch(open, lease context.Context, clock Clock) *watch {
	w := &watch{began: clock.elapsed(), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		select {
		case <-lease.Done():
		case <-open.Done():
		}
		w.ended = clock.elapsed()
	}()
	return w
}

// liveUntil returns when the context was seen to end, or now if it has not been.
func (w *watch) liveUntil(now time.Duration) time.Duration {
	select {
	case <-w.done:
		return w.ended
	default:
		return now
	}
}

const (
	beatInterval = 5 * time.Millisecond
	leastStall   = 4 * beatInterval
)

// heartbeat finds the times at which this process did not run, because it was stopped or had no core.
type heartbeat struct {
	clock Clock

	mu     sync.Mutex
	last   time.Duration
	stalls []history.Span
}

func startHeartbeat(open context.Context, clock Clock) *heartbeat {
	h := &heartbeat{clock: clock, last: clock.elapsed()}
	go func() {
		for open.Err() == nil {
			time.Sleep(beatInterval)
			h.beat()
		}
	}()
	return h
}

// beat returns every stall so far.
func (h *heartbeat) beat() []history.Span {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := h.clock.elapsed()
	if now-h.last >= leastStall {
		h.stalls = append(h.stalls, history.Span{Begin: h.last, End: now})
	}
	h.last = now
	return h.stalls
}

// stallsSince beats too: just after a stall, its caller may run before the heartbeat does.
func (h *heartbeat) stallsSince(begin time.Duration) []history.Span {
	stalls := h.beat()
	first := len(stalls)
	for first > 0 && stalls[first-1].End > begin {
		first--
	}
	return stalls[first:]
}
