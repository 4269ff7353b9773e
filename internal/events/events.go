// Package events passes events to code that may block or panic, without the sender ever waiting for it.
package events

import "sync"

// Limit is how many events may wait. Beyond it they are dropped, and counted.
const Limit = 1 << 16

// Queue delivers events in order, from a goroutine that runs only while there are any. Set the exported
// fields before the first Send.
type Queue[T any] struct {
	Deliver func(T)
	// Dropped is called after the events that filled the queue have been delivered.
	Dropped func(count int)

	mu      sync.Mutex
	events  []T
	next    int // the first of events that has yet to be delivered
	dropped int
	drained chan struct{} // nil unless the goroutine is running
}

// Send queues an event and reports whether there was room. One that is owed is queued in any case: the
// caller bounds those.
func (q *Queue[T]) Send(event T, owed bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.events)-q.next >= Limit && !owed {
		q.dropped++
		return false
	}
	if q.events = append(q.events, event); q.drained == nil {
		q.drained = make(chan struct{})
		go q.run()
	}
	return true
}

// Drop counts an event that is not sent because the one before it was dropped.
func (q *Queue[T]) Drop() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped++; q.drained == nil {
		q.drained = make(chan struct{})
		go q.run()
	}
}

// Drained returns a channel that is closed when the queue is next empty, or nil if it is now.
func (q *Queue[T]) Drained() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.drained
}

func (q *Queue[T]) run() {
	finished := false
	defer func() {
		if !finished { // a panic, or runtime.Goexit, costs one event
			_ = recover()
			go q.run()
		}
	}()
	for !finished {
		switch event, ok, dropped := q.take(); {
		case ok:
			q.Deliver(event)
		case dropped > 0:
			q.Dropped(dropped)
		default:
			finished = true
		}
	}
}

// take returns the next event, or how many were dropped, or neither: then the goroutine must end.
func (q *Queue[T]) take() (event T, ok bool, dropped int) {
	const keptCapacity = 1024
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next < len(q.events) && q.next < Limit {
		event, q.events[q.next] = q.events[q.next], event
		q.next++
		return event, true, 0
	}
	// Even a queue that never empties comes here once in Limit events.
	waiting := copy(q.events, q.events[q.next:])
	clear(q.events[max(waiting, q.next):])
	q.events, q.next = q.events[:waiting], 0
	switch dropped, q.dropped = q.dropped, 0; {
	case dropped > 0:
	case waiting > 0:
		event, q.events[0], q.next = q.events[0], event, 1
		return event, true, 0
	default:
		close(q.drained)
		if q.drained = nil; cap(q.events) > keptCapacity {
			q.events = nil
		}
	}
	return event, false, dropped
}
