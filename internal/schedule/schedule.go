// Package schedule runs many timed tasks on one goroutine and one timer.
package schedule

import (
	"container/heap"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock/internal/protocol"
)

const (
	// longestSleep bounds how late a task runs after a suspend, which the clock counts and timers do not.
	longestSleep = 100 * time.Millisecond
	// maxLag is how late tasks may run before the schedule counts as behind.
	maxLag = 50 * time.Millisecond
)

// Entry is one task's place in a Schedule.
type Entry[T any] struct {
	Task     T
	due      protocol.Time
	position int // in the heap, from 1; 0 if not listed
}

// Schedule holds tasks from Set until Remove. Its mutex is never held while it calls anything.
type Schedule[T any] struct {
	now     func() protocol.Time
	earlier chan struct{}
	behind  atomic.Pointer[chan struct{}]

	mu      sync.Mutex
	entries entries[T]
	wakeAt  protocol.Time // when Run will next look
}

// New returns an empty schedule on the given clock.
func New[T any](now func() protocol.Time) *Schedule[T] {
	return &Schedule[T]{now: now, earlier: make(chan struct{}, 1), wakeAt: protocol.Never}
}

// Set has the entry's task run once at the given time, instead of any time set before. protocol.Never
// only lists it.
func (s *Schedule[T]) Set(entry *Entry[T], due protocol.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry.due = due; entry.position == 0 {
		heap.Push(&s.entries, entry)
	} else {
		heap.Fix(&s.entries, entry.position-1)
	}
	// Most leases end long before they are due, so Run is only disturbed for a time before its own.
	if due < s.wakeAt {
		s.wakeAt = due
		select {
		case s.earlier <- struct{}{}:
		default:
		}
	}
}

// Remove takes the entry off the schedule. Its task may still run if it was already due.
func (s *Schedule[T]) Remove(entry *Entry[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry.position != 0 {
		heap.Remove(&s.entries, entry.position-1)
	}
}

// Tasks returns every task that has been set and not removed.
func (s *Schedule[T]) Tasks() []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	tasks := make([]T, len(s.entries))
	for i, entry := range s.entries {
		tasks[i] = entry.Task
	}
	return tasks
}

// Behind returns nil while tasks run on time, and otherwise a channel that is closed when they do again.
func (s *Schedule[T]) Behind() <-chan struct{} {
	if caughtUp := s.behind.Load(); caughtUp != nil {
		return *caughtUp
	}
	return nil
}

// Run calls run for each task as it falls due, until ctx ends. run must not block.
func (s *Schedule[T]) Run(ctx context.Context, run func(T)) {
	timer := time.NewTimer(longestSleep)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-s.earlier:
		}
		entry, late := s.next()
		for ; entry != nil; entry, late = s.next() {
			if late > maxLag && s.behind.Load() == nil {
				s.behind.Store(new(make(chan struct{})))
			}
			run(entry.Task)
		}
		if caughtUp := s.behind.Swap(nil); caughtUp != nil {
			close(*caughtUp)
		}
		timer.Reset(-late)
	}
}

// next returns an entry that is due and how late it is, or else how early it is to look again, negated.
func (s *Schedule[T]) next() (_ *Entry[T], late time.Duration) {
	now := s.now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wakeAt <= now {
		s.wakeAt = protocol.Never
	}
	if len(s.entries) > 0 {
		first := s.entries[0]
		if late = now.Sub(first.due); late >= 0 {
			first.due = protocol.Never
			heap.Fix(&s.entries, 0)
			return first, late
		}
		s.wakeAt = min(s.wakeAt, first.due)
	}
	if s.wakeAt != protocol.Never {
		s.wakeAt = min(s.wakeAt, now.Add(longestSleep))
	}
	return nil, now.Sub(s.wakeAt)
}

type entries[T any] []*Entry[T]

func (e entries[T]) Len() int           { return len(e) }
func (e entries[T]) Less(i, j int) bool { return e[i].due < e[j].due }

func (e entries[T]) Swap(i, j int) {
	e[i], e[j] = e[j], e[i]
	e[i].position, e[j].position = i+1, j+1
}

func (e *entries[T]) Push(x any) {
	entry := x.(*Entry[T])
	*e = append(*e, entry)
	entry.position = len(*e)
}

func (e *entries[T]) Pop() any {
	last := len(*e) - 1
	entry := (*e)[last]
	(*e)[last], entry.position = nil, 0
	*e = (*e)[:last]
	if cap(*e) > 1024 && last < cap(*e)/4 {
		*e = append(entries[T](nil), *e...) // give back the memory of a peak
	}
	return entry
}
