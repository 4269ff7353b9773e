// Package worker is a lock client that takes orders, in this process or in one of its own.
package worker

import (
	"context"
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

// The verbs that every library has. Look and Unlock concern Order.Lease.
const (
	Lock Verb = iota
	Look
	Unlock
)

// The verbs that concern Order.Lease, in this module's lock.
const (
	Extend Verb = Unlock + 1 + iota
	Reenter
	Downgrade
	Detach
	// Return is Unlock for a lease from Lead, but lets the call go on. Campaign must follow it.
	Return
	// Campaign waits for the next lease of the same call, if that has not returned.
	Campaign
)

// The verbs that concern the client, in this module's lock.
const (
	Revoke Verb = Campaign + 1 + iota
	ForceRevoke
	// CloseClient calls the lock's Close. The worker still answers for its leases.
	CloseClient
	// FillPools leaves idle connections in the nodes' pools, as a program that shares them would.
	FillPools
	// BreakHook starts Order.Hook.
	BreakHook
)

// Order is one call of the lock's API.
type Order struct {
	Verb  Verb
	Lease int
	Request
	Hook HookFault
}

// Call is the method that takes a lock.
type Call int

// The calls. The function of Do or Lead runs until the order to unlock, whatever its context says.
const (
	ByLock Call = iota // or TryLock, or Resume
	ByDo
	ByLead
)

// Request is the terms of a lock call.
type Request struct {
	Call             Call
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
	Lost      bool             // other than by its client's Close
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
