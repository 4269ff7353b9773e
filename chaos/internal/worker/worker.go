// Package worker is a lock client that takes orders, in this process or in one of its own.
package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redlock/redlock/chaos/internal/history"
)

// Worker is one lock client. It is safe for concurrent use.
type Worker interface {
	// Do carries out an order. A lock that is refused is no error.
	Do(Order) (Outcome, error)
	// Close ends the worker, and with it every call of Do.
	Close()
}

// Verb is what an Order asks for.
type Verb int

// The verbs. All but Lock and Revoke concern Order.Lease. Those after Unlock do nothing in another library.
const (
	Lock Verb = iota
	Look
	Unlock
	Extend
	Reenter
	Downgrade
	Detach
	Revoke
)

// Order is one call of the lock's API.
type Order struct {
	Verb  Verb
	Lease int
	Request
}

// Request is the terms of a lock call.
type Request struct {
	Names            []string
	Mode             history.Mode
	TTL              time.Duration
	Wait             time.Duration // 0 to try once
	Renew            bool
	MinHold, MaxHold time.Duration
	Ticket           string // of a detached lease to resume
}

// Outcome is the state of a lease after an order. Its times are true time since Settings.Epoch.
type Outcome struct {
	Lease     int // 0 if the lock was refused
	Token     int64
	At, Until time.Duration
	Context   *history.Context // nil if the lease has none
	Ticket    string
}

// Lease is the part of a lease that every library has.
type Lease interface {
	Token() int64
	Until() time.Time
	Unlock(ctx context.Context) error
}

// Locker is one client of a lock library.
type Locker interface {
	// Lock returns a nil Lease if the lock is not to be had. An error ends the run.
	Lock(ctx context.Context, request Request) (Lease, error)
	Close() error
}

// Settings are what a worker is started with.
type Settings struct {
	Library  string
	Addrs    []string // of the nodes, for a worker in its own process
	Guard    time.Duration
	Clock    Clock
	RealTime bool // false in virtual time, where a process never stalls
}

// Clock is a client's wall clock: Offset ahead of true time at Epoch, and faster by the fraction Gain.
type Clock struct {
	Epoch  time.Time
	Offset time.Duration
	Gain   float64
}

// Now reads the clock.
func (c Clock) Now() time.Time {
	elapsed := time.Since(c.Epoch)
	return c.Epoch.Add(c.Offset + elapsed + time.Duration(float64(elapsed)*c.Gain))
}

// elapsed is the true time since Epoch.
func (c Clock) elapsed() time.Duration { return time.Since(c.Epoch) }

// trueTime converts a reading to true time since Epoch.
func (c Clock) trueTime(reading time.Time) time.Duration {
	return time.Duration(float64(reading.Sub(c.Epoch)-c.Offset) / (1 + c.Gain))
}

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
	watch *watch // nil if the lease has no context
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
	switch order.Verb {
	case Lock:
		return w.lock(order.Request)
	case Revoke:
		return Outcome{}, w.revoke(order.Names[0])
	}
	w.mu.Lock()
	lease := w.leases[order.Lease]
	if order.Verb == Unlock {
		delete(w.leases, order.Lease)
	}
	w.mu.Unlock()
	if lease == nil {
		return Outcome{}, fmt.Errorf("there is no lease %d", order.Lease)
	}

	if order.Verb == Unlock {
		return w.unlock(lease), nil
	}
	var (
		ticket string
		err    error
	)
	if ours, ok := lease.Lease.(redlockLease); ok {
		ticket, err = ours.change(w.open, order)
	}
	outcome := w.look(lease)
	outcome.Ticket = ticket
	return outcome, err
}

// callLimit bounds a call that does not wait for a holder.
const callLimit = time.Second

func (w *local) lock(request Request) (Outcome, error) {
	limit := request.Wait
	if limit == 0 {
		limit = callLimit
	}
	ctx, cancel := context.WithTimeout(w.open, limit)
	defer cancel()
	lease, err := w.locker.Lock(ctx, request)
	if lease == nil {
		return Outcome{}, err
	}
	h := &held{Lease: lease}
	if ours, ok := lease.(redlockLease); ok {
		h.watch = startWatch(w.open, ours.Context(), w.clock)
	}
	w.mu.Lock()
	w.last++
	h.id, w.leases[w.last] = w.last, h
	w.mu.Unlock()
	return w.look(h), nil
}

func (w *local) unlock(lease *held) Outcome {
	outcome := w.look(lease)
	outcome.Until = min(outcome.Until, outcome.At)
	ctx, cancel := context.WithTimeout(w.open, callLimit)
	defer cancel()
	_ = lease.Unlock(ctx) // faults make it fail, and the checkers judge what follows
	if lease.watch != nil {
		select {
		case <-lease.watch.done:
		case <-ctx.Done():
		}
	}
	outcome.Context = w.look(lease).Context
	return outcome
}

func (w *local) revoke(name string) error {
	ours, ok := w.locker.(redlockLocker)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(w.open, callLimit)
	defer cancel()
	return unexpected(ours.Revoke(ctx, name))
}

func (w *local) look(lease *held) Outcome {
	at := w.clock.trueTime(w.clock.Now())
	outcome := Outcome{Lease: lease.id, Token: lease.Token(), At: at, Until: w.clock.trueTime(lease.Until())}
	if lease.watch != nil {
		outcome.Context = &history.Context{End: lease.watch.liveUntil(at)}
		if w.heartbeat != nil {
			outcome.Context.Stalls = w.heartbeat.stallsSince(lease.watch.began)
		}
	}
	return outcome
}
