package redlock

import (
	"context"
	"time"
)

// Observer is told what a client does; see [WithObserver]. A goroutine of the client's calls it, in order and
// shortly after each event, so an observer that blocks or panics holds up no lock. It does hold up the other
// observers, and events are dropped when 65,536 are waiting. ctx is the context of the call that asked for
// the lock, and may have ended.
type Observer interface {
	Observe(ctx context.Context, event Event)
}

// EventType says what happened.
type EventType string

// The types of event, and what Duration means in each. A re-entry causes none.
const (
	EventAcquire  EventType = "acquire"   // a call for a lock returned, after Duration; Err if it failed
	EventRenew    EventType = "renew"     // a renewal succeeded after Duration or, with Err, has not yet
	EventRelease  EventType = "release"   // a lease held for Duration was given up; Err if no majority confirmed that
	EventLoss     EventType = "loss"      // a lease held for Duration was lost, as Err explains
	EventLongWait EventType = "long wait" // a call has been waiting for Duration, and still is
	EventLongHold EventType = "long hold" // a lease has been held for Duration, and still is
	EventNode     EventType = "node"      // a node's state changed; Err unless it is ready
	EventDropped  EventType = "dropped"   // the observers were too slow, and missed some events
)

// Event is one thing that happened. Every lease causes exactly one EventRelease or EventLoss, which is
// dropped if and only if its EventAcquire was.
type Event struct {
	Type     EventType
	Time     time.Time // when it happened
	Name     string
	Kind     Kind // as the lock was asked for
	Token    int64
	Duration time.Duration
	Rounds   int // EventAcquire: how many times the nodes were asked, the token's second round included
	Err      error

	// These are set for EventNode.
	Node  string
	State NodeState
	Spare int // how many more nodes may fail, as far as this client knows

	Dropped int // EventDropped: how many
}

// WithObserver sends the client's events to observer. Given several times, it adds to the observers.
func WithObserver(observer Observer) Option {
	return clientOption(func(c *config) { c.observers = append(c.observers, observer) })
}

// WithThresholds logs a warning, and sends an event, when a call has waited for wait or a lease has been
// held for hold, while that is still going on. 0, the default, turns either off.
func WithThresholds(wait, hold time.Duration) LockOption {
	return lockOption(func(t *terms) { t.longWait, t.longHold = wait, hold })
}
