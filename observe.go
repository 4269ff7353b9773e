package redlock

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// Observer is told what a client does; see [WithObserver]. It is called from many goroutines, the
// client's own among them, so it must be quick, and must not wait for a lock or close the client. ctx
// has the values of the call that asked for the lock.
type Observer interface {
	Observe(ctx context.Context, event Event)
}

// EventType says what happened.
type EventType string

// The types of event, and what Duration means in each. A re-entry causes none.
const (
	EventAcquire  EventType = "acquire"   // a call for a lock returned, after Duration; Err if it failed
	EventRenew    EventType = "renew"     // a renewal was decided, after Duration; Err if it failed
	EventRelease  EventType = "release"   // a lease held for Duration was given up; Err if no majority confirmed that
	EventLoss     EventType = "loss"      // a lease held for Duration was lost, as Err explains
	EventLongWait EventType = "long wait" // a call has been waiting for Duration, and still is
	EventLongHold EventType = "long hold" // a lease has been held for Duration, and still is
	EventNode     EventType = "node"      // a node's state changed; Err unless it is ready
)

// Event is one thing that happened. Every lease causes exactly one EventRelease or EventLoss.
type Event struct {
	Type     EventType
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

func (c *Client) log() *slog.Logger { return cmp.Or(c.logger, slog.Default()) }

// watched reports whether anything takes the events that every lock causes.
func (c *Client) watched(ctx context.Context) bool {
	return len(c.observers) > 0 || c.logger != nil && c.logger.Enabled(ctx, slog.LevelDebug)
}

func (c *Client) emit(ctx context.Context, level slog.Level, e Event) {
	for _, observer := range c.observers {
		observer.Observe(ctx, e)
	}
	if level == slog.LevelDebug && c.logger == nil || !c.log().Enabled(ctx, level) {
		return
	}
	message, attrs := string(e.Type), []slog.Attr{slog.String("name", e.Name), slog.Int64("token", e.Token), slog.Duration("duration", e.Duration)}
	if e.Type == EventNode {
		message, attrs = "node is "+e.State.String(), []slog.Attr{slog.String("node", e.Node), slog.Int("spare", e.Spare)}
	}
	if e.Err != nil {
		attrs = append(attrs, slog.String("cause", e.Err.Error()))
	}
	c.log().LogAttrs(ctx, level, "redlock: "+message, attrs...)
}

// run makes a call, and reports on it.
func (r *request) run(how func(*request) (*Lease, error)) (*Lease, error) {
	c, event := r.client, Event{Type: EventLongWait, Name: r.name, Kind: kindOf(r.mode), Duration: r.longWait}
	if r.longWait > 0 {
		warning := event
		defer time.AfterFunc(r.longWait, func() { c.emit(r.ctx, slog.LevelWarn, warning) }).Stop()
	}
	lease, err := r.admitted(how)
	if c.watched(r.ctx) {
		event.Type, event.Duration, event.Rounds, event.Err = EventAcquire, c.now().Sub(r.arrived), r.rounds, err
		if lease != nil {
			event.Token = lease.token
		}
		c.emit(r.ctx, slog.LevelDebug, event)
	}
	return lease, err
}

// report sends an event about the lease, for something that began at since. It must not hold the mutex.
func (l *Lease) report(eventType EventType, since time.Time, err error) {
	c, level := l.client, slog.LevelDebug
	if eventType == EventLoss || eventType == EventLongHold {
		level = slog.LevelWarn
	} else if !c.watched(l.values) {
		return
	}
	c.emit(l.values, level, Event{Type: eventType, Name: l.name, Kind: l.kind, Token: l.token, Duration: c.now().Sub(since), Err: err})
}

// nodeChanged reports a node's present state if it is news. Calls for different nodes take turns, so that
// the last event always has the right number to spare.
func (c *Client) nodeChanged(index int) {
	c.reporting.Lock()
	defer c.reporting.Unlock()
	n := c.quorum.nodes[index]
	event, level := Event{Type: EventNode, Node: n.Addr, State: NodeReady, Spare: -c.quorum.majority()}, slog.LevelInfo
	from := c.reported[index]
	switch fault := n.Fault(); {
	case fault != nil && fault.Fresh:
		event.State, event.Err, level = fault.State, fault, slog.LevelDebug // the wait may well be skipped
	case fault != nil:
		event.State, event.Err, level = fault.State, fault, slog.LevelWarn
	case from == node.Unknown || from == node.Guarded:
		level = slog.LevelDebug
	}
	if event.State == from {
		return
	}
	c.reported[index] = event.State
	for _, state := range c.reported {
		if state == NodeReady || state == NodeUnknown {
			event.Spare++
		}
	}
	c.emit(context.Background(), level, event)
}

// logStall says that calls are waiting for a majority, once until one of them gets through.
func (c *Client) logStall(ctx context.Context, reason *Error) {
	if !c.stalling.Swap(true) {
		c.log().WarnContext(ctx, "redlock: waiting for a majority of nodes", "cause", reason.Error())
	}
}
