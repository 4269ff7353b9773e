// Package protocol holds the lock's decisions: how votes are counted, how long a grant is valid, which
// token it gets, and what a lease or a waiter does next. Each is a function of its arguments. Nothing
// here reads a clock, draws a random number, blocks or locks; the caller does all of that.
package protocol

import (
	"math"
	"strconv"
	"time"
)

// Time is an instant on the client's clock, which also counts time spent suspended. It is above 0, so
// that 0 can mean none.
type Time int64

// Never is later than every other Time. Add nothing to it.
const Never Time = math.MaxInt64

// Add returns the instant d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns the time from u to t.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Mode is a kind of lock. The zero Mode is exclusive.
type Mode struct {
	Shared  bool  // a read lock
	Permits int32 // the size of a semaphore
}

// Exclusive reports whether the mode admits only one holder.
func (m Mode) Exclusive() bool { return m == Mode{} }

func (m Mode) String() string {
	switch {
	case m.Shared:
		return "readers"
	case m.Permits > 0:
		return "holders of " + strconv.Itoa(int(m.Permits)) + " permits"
	}
	return "a writer"
}
