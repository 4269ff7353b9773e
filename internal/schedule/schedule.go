// Package schedule runs many timed tasks on one goroutine and one timer.
package schedule

import (
	"container/heap"
	"context"
	"math"
	"sync"
	"time"
)

// never keeps an entry listed without running it.
const never = time.Duration(math.MaxInt64)

// Entry is one task's place in a Schedule.
type Entry[T any] struct {
	Task     T
	due      time.Duration // since the schedule's epoch
	position int           // in the heap, from 1; 0 if not listed
}

// Schedule holds tasks from Set until Remove.
type Schedule[T any] struct {
	now     func() time.Time
	epoch   time.Time
	earlier chan struct{}

	mu      sync.Mutex
	entries entries[T]
	wakeAt  time.Duration // when Run will next look
}

// New returns an empty schedule on the given clock.
func New[T any](now func() time.Time) *Schedule[T] {
	return &Schedule[T]{now: now, epoch: now(), earlier: make(chan struct{}, 1), wakeAt: never}
}

// Set has the entry's task run once at the given time, instead of any time set before.
func (s *Schedule[T]) Set(entry *Entry[T], at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry.due = at.Sub(s.epoch)
	if entry.position == 0 {
		heap.Push(&s.entries, entry)
	} else {
		heap.Fix(&s.entries, entry.position-1)
	}
	// Most leases end long before they are due, so Run is only disturbed for a time before its own.
	if entry.due < s.wakeAt {
		s.wakeAt = entry.due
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

// Ran reports whether the time last set for the entry has come, and no new one has been set.
func (s *Schedule[T]) Ran(entry *Entry[T]) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return entry.due == never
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

// Run calls run for each task as it falls due, until ctx ends. run must not block.
func (s *Schedule[T]) Run(ctx context.Context, run func(T)) {
	timer := time.NewTimer(never)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-s.earlier:
		}
		entry, wait := s.next()
		for ; entry != nil; entry, wait = s.next() {
			run(entry.Task)
		}
		timer.Reset(wait)
	}
}

// next returns an entry that is due, or else how long to wait.
func (s *Schedule[T]) next() (*Entry[T], time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now().Sub(s.epoch)
	if s.wakeAt <= now {
		s.wakeAt = never
	}
	if len(s.entries) > 0 {
		first := s.entries[0]
		if first.due <= now {
			first.due = never
			heap.Fix(&s.entries, 0)
			return first, 0
		}
		s.wakeAt = min(s.wakeAt, first.due)
	}
	return nil, s.wakeAt - now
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
