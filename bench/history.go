package main

import (
	"cmp"
	"slices"
	"time"
)

// An instant is wall-clock time in nanoseconds, the one clock that processes
// share. A backward step of it during a run can show as a false overlap.
type instant int64

func instantOf(t time.Time) instant { return instant(t.UnixNano()) }
func now() instant                  { return instantOf(time.Now()) }

func (i instant) since(earlier instant) time.Duration { return time.Duration(i - earlier) }

// A section is one caller's stay under the lock. Entered is read after Lock
// returns and Left before Unlock is called, so a sound lock's sections are disjoint.
type section struct {
	Caller               int
	Asked, Entered, Left instant
}

// A history is what workers did.
type history struct {
	Sections []section // in order of entry, once merged
	Unserved []section // still waiting at the end; Entered is when they gave up
	Pairs    int64     // of Lock and Unlock on distinct names
	Rounds   roundCounts
	Closed   instant
	Mistakes mistakes
}

func (h *history) merge(part history) {
	h.Sections = append(h.Sections, part.Sections...)
	slices.SortFunc(h.Sections, func(a, b section) int { return cmp.Compare(a.Entered, b.Entered) })
	h.Unserved = append(h.Unserved, part.Unserved...)
	h.Pairs += part.Pairs
	h.Rounds.Granted += part.Rounds.Granted
	h.Rounds.Repeated += part.Rounds.Repeated
	h.Closed = max(h.Closed, part.Closed)
	h.Mistakes.add(part.Mistakes)
}

// outcome starts a run's outcome with its errors and overlaps.
func (h history) outcome() outcome {
	run := outcome{Figures: figures{}, mistakes: h.Mistakes}
	var occupiedUntil instant
	for _, s := range h.Sections {
		if s.Entered < occupiedUntil {
			run.Overlaps++
		}
		occupiedUntil = max(occupiedUntil, s.Left)
	}
	return run
}

// waits includes the unserved, or an unfair lock would hide those it starves.
func (h history) waits() *histogram {
	waits := newHistogram()
	for _, s := range slices.Concat(h.Sections, h.Unserved) {
		waits.record(s.Entered.since(s.Asked))
	}
	return waits
}

// successions returns the gaps between one caller's section and another's, and
// how many times a caller followed itself.
func (h history) successions() (gaps *histogram, retakes int) {
	gaps = newHistogram()
	for i := 1; i < len(h.Sections); i++ {
		previous, s := h.Sections[i-1], h.Sections[i]
		if s.Caller == previous.Caller {
			retakes++
		} else {
			gaps.record(s.Entered.since(previous.Left))
		}
	}
	return gaps, retakes
}

func (h history) enteredBefore(end instant) int {
	n, _ := slices.BinarySearchFunc(h.Sections, end, func(s section, end instant) int { return cmp.Compare(s.Entered, end) })
	return n
}
