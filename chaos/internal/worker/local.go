package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redlock/redlock/chaos/internal/history"
)

// callLimit bounds a call that does not wait for a holder.
const callLimit = time.Second

var errClosed = errors.New("the worker is closed")

type local struct {
	locker    Locker
	clock     Clock
	open      context.Context
	stop      context.CancelFunc
	heartbeat *heartbeat // nil in virtual time

	mu     sync.Mutex
	leases map[int]*held
	last   int
}

// held is a lease that has not been unlocked.
type held struct {
	Lease
	id    int
	ours  *redlockLease // nil in another library
	watch *watch        // likewise
}

// Local returns a worker in this process. The locker's leases must tell the time by settings.Clock.
func Local(locker Locker, settings Settings) Worker {
	w := &local{locker: locker, clock: settings.Clock, leases: map[int]*held{}}
	w.open, w.stop = context.WithCancel(context.Background())
	if settings.RealTime {
		w.heartbeat = startHeartbeat(w.open, w.clock)
	}
	return w
}

func (w *local) Close() {
	w.stop()
	_ = w.locker.Close() // a worker is often closed behind a cut
}

func (w *local) Do(order Order) (Outcome, error) {
	if w.open.Err() != nil {
		return Outcome{}, errClosed
	}
	switch {
	case order.Verb == Lock:
		return w.lock(order.Wait, func(ctx context.Context) (Lease, error) { return w.locker.Lock(ctx, order.Request) })
	case order.Verb < Revoke:
		return w.doLease(order)
	}
	if ours, ok := w.locker.(*redlockLocker); ok {
		return Outcome{}, ours.do(order)
	}
	return Outcome{}, nil
}

func (w *local) doLease(order Order) (Outcome, error) {
	w.mu.Lock()
	lease := w.leases[order.Lease]
	if order.Verb == Unlock || order.Verb == Campaign {
		delete(w.leases, order.Lease)
	}
	w.mu.Unlock()
	switch {
	case lease == nil:
		return Outcome{}, fmt.Errorf("there is no lease %d", order.Lease)
	case order.Verb == Unlock:
		// Faults make it fail, and the checkers judge what follows.
		return w.giveUp(lease, func(ctx context.Context) { _ = lease.Unlock(ctx) }), nil
	case lease.ours == nil:
		return w.look(lease), nil
	case order.Verb == Return:
		return w.giveUp(lease, func(context.Context) { lease.ours.finish() }), nil
	case order.Verb == Campaign:
		return w.lock(order.Wait, lease.ours.call.next)
	}
	ticket, err := lease.ours.change(order)
	outcome := w.look(lease)
	outcome.Ticket = ticket
	return outcome, err
}

func (w *local) lock(wait time.Duration, take func(context.Context) (Lease, error)) (Outcome, error) {
	if wait == 0 {
		wait = callLimit
	}
	ctx, cancel := context.WithTimeout(w.open, wait)
	defer cancel()
	lease, err := take(ctx)
	if lease == nil {
		return Outcome{}, err
	}
	h := &held{Lease: lease}
	if h.ours, _ = lease.(*redlockLease); h.ours != nil {
		h.watch = startWatch(w.open, h.ours.ctx, w.clock)
	}
	w.mu.Lock()
	w.last++
	h.id, w.leases[w.last] = w.last, h
	w.mu.Unlock()
	return w.look(h), nil
}

// giveUp ends the lease now, calls release, and waits for the lease's context to end.
func (w *local) giveUp(lease *held, release func(context.Context)) Outcome {
	outcome := w.look(lease)
	outcome.Until = min(outcome.Until, outcome.At)
	ctx, cancel := context.WithTimeout(w.open, callLimit)
	defer cancel()
	release(ctx)
	if lease.watch != nil {
		select {
		case <-lease.watch.done:
		case <-ctx.Done():
		}
	}
	outcome.Context = w.look(lease).Context
	return outcome
}

func (w *local) look(lease *held) Outcome {
	at := w.clock.trueTime(w.clock.Now())
	outcome := Outcome{Lease: lease.id, Token: lease.Token(), At: at, Until: w.clock.trueTime(lease.Until())}
	if lease.ours != nil {
		outcome.Lost = lease.ours.lost()
		outcome.Context = &history.Context{End: lease.watch.liveUntil(at)}
		if w.heartbeat != nil {
			outcome.Context.Stalls = w.heartbeat.stallsSince(lease.watch.began)
		}
	}
	return outcome
}
