package redlock

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock/internal/events"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/protocol"
)

// drainLimit is how long Close waits for the observers and the logger.
const drainLimit = time.Second

// reporter passes events to the observers and the logger. Both are the user's code and may block or panic,
// so each has a queue and a goroutine of its own, and no method here waits for them.
type reporter struct {
	clock      *clock
	logger     *slog.Logger // nil for the default
	observers  []Observer
	observed   events.Queue[notice]
	logged     events.Queue[notice]
	stalling   atomic.Bool // a Lock has logged that it waits for a majority
	hasCrashed atomic.Bool // an observer's panic has been logged

	mu     sync.Mutex
	nodes  int
	states map[protocol.NodeID]NodeState // as last reported
}

// notice is an event on its way. One with a message is only a line for the log.
type notice struct {
	ctx     context.Context
	level   slog.Level
	message string
	Event
}

func (r *reporter) start(config *config, clock *clock, nodes int) {
	r.clock, r.logger, r.observers, r.nodes = clock, config.logger, config.observers, nodes
	r.states = map[protocol.NodeID]NodeState{}
	r.observed.Deliver, r.logged.Deliver = r.observe, r.log
	r.observed.Dropped = func(count int) {
		n := r.dropped(count, "redlock: events were dropped, because an observer is too slow")
		r.logged.Send(n, false)
		r.observe(n)
	}
	r.logged.Dropped = func(count int) {
		r.log(r.dropped(count, "redlock: lines were dropped, because the logger is too slow"))
	}
}

func (r *reporter) dropped(count int, message string) notice {
	n := r.notice(context.Background(), slog.LevelWarn, Event{Type: EventDropped, Dropped: count})
	n.message = message
	return n
}

func (r *reporter) notice(ctx context.Context, level slog.Level, event Event) notice {
	event.Time = r.clock.machineTime(r.clock.now())
	return notice{ctx: ctx, level: level, Event: event}
}

// debugging asks the logger whether it takes routine events. That is the user's code, so it is asked once
// for each call, in the caller's goroutine and before there is a lease.
func (r *reporter) debugging(ctx context.Context) bool {
	return r.logger != nil && r.logger.Enabled(ctx, slog.LevelDebug)
}

// wants reports whether anything takes the events that every lock causes.
func (r *reporter) wants(debug bool) bool { return debug || len(r.observers) > 0 }

// routine sends an event that is logged only at debug level, and returns whether the observers will get it.
func (r *reporter) routine(ctx context.Context, debug bool, event Event) bool {
	return r.wants(debug) && r.send(r.notice(ctx, slog.LevelDebug, event), debug)
}

func (r *reporter) warn(ctx context.Context, event Event) {
	r.send(r.notice(ctx, slog.LevelWarn, event), true)
}

func (r *reporter) send(n notice, logged bool) (observed bool) {
	if logged {
		r.logged.Send(n, false)
	}
	return len(r.observers) > 0 && r.observed.Send(n, false)
}

// ended sends a lease's last event. The observers get it if and only if they got its first, so that their
// count of the leases held stays right.
func (r *reporter) ended(ctx context.Context, debug, observed bool, event Event) {
	n := r.notice(ctx, slog.LevelDebug, event)
	if event.Type == EventLoss {
		n.level = slog.LevelWarn
	}
	if debug || event.Type == EventLoss {
		r.logged.Send(n, false)
	}
	if observed {
		r.observed.Send(n, true)
	} else if len(r.observers) > 0 {
		r.observed.Drop()
	}
}

// nodeChanged reports a node's present state if it is news. Calls for different nodes take turns, so that
// the last event always has the right number to spare.
func (r *reporter) nodeChanged(n *node.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	event, level, from := Event{Type: EventNode, Node: n.ID.String(), State: NodeReady}, slog.LevelInfo, r.states[n.ID]
	switch fault := n.Fault(); {
	case fault != nil && fault.Fresh:
		event.State, event.Err, level = fault.State, fault, slog.LevelDebug // the wait may well be skipped
	case fault != nil:
		event.State, event.Err, level = fault.State, fault, slog.LevelWarn
	case from == NodeUnknown || from == NodeGuarded:
		level = slog.LevelDebug
	}
	if event.State == from {
		return
	}
	r.states[n.ID] = event.State
	good := r.nodes
	for _, state := range r.states {
		if state != NodeReady {
			good--
		}
	}
	event.Spare = protocol.Spare(good, r.nodes)
	r.send(r.notice(context.Background(), level, event), level != slog.LevelDebug || r.logger != nil)
}

// stalled says that calls are waiting for a majority, once until unstalled.
func (r *reporter) stalled(ctx context.Context, reason *Error) {
	if !r.stalling.Swap(true) {
		r.say(ctx, "redlock: waiting for a majority of nodes", reason)
	}
}

func (r *reporter) unstalled() {
	if r.stalling.Load() {
		r.stalling.Store(false)
	}
}

func (r *reporter) say(ctx context.Context, message string, cause error) {
	n := r.notice(ctx, slog.LevelWarn, Event{Err: cause})
	n.message = message
	r.logged.Send(n, false)
}

// drain gives the observers, and then the logger, a little time to finish.
func (r *reporter) drain() {
	limit := time.NewTimer(drainLimit)
	defer limit.Stop()
	for _, queue := range [...]*events.Queue[notice]{&r.observed, &r.logged} {
		if drained := queue.Drained(); drained != nil {
			select {
			case <-drained:
			case <-limit.C:
				return
			}
		}
	}
}

func (r *reporter) observe(n notice) {
	for _, observer := range r.observers {
		func() {
			defer func() {
				if cause := recover(); cause != nil && !r.hasCrashed.Swap(true) {
					r.say(n.ctx, "redlock: an observer panicked; later panics are not logged", fmt.Errorf("%v\n%s", cause, debug.Stack()))
				}
			}()
			observer.Observe(n.ctx, n.Event)
		}()
	}
}

func (r *reporter) log(n notice) {
	handler := cmp.Or(r.logger, slog.Default()).Handler()
	if !handler.Enabled(n.ctx, n.level) {
		return
	}
	record := slog.NewRecord(n.Time, n.level, n.message, 0)
	switch {
	case n.Type == EventDropped:
		record.AddAttrs(slog.Int("count", n.Dropped))
	case n.Type == EventNode:
		record.Message = "redlock: node is " + n.State.String()
		record.AddAttrs(slog.String("node", n.Node), slog.Int("spare", n.Spare))
	case n.message == "":
		record.Message = "redlock: " + string(n.Type)
		record.AddAttrs(slog.String("name", n.Name), slog.Int64("token", n.Token), slog.Duration("duration", n.Duration))
	}
	if n.Err != nil {
		record.AddAttrs(slog.String("cause", n.Err.Error()))
	}
	_ = handler.Handle(n.ctx, record) // as slog.Logger does, having nowhere to report it
}
