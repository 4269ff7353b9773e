package redlock

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/redlock/redlock/internal/line"
	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

// manner is how a call goes about getting its lock.
type manner uint8

const (
	tries   manner = iota // TryLock
	waits                 // Lock
	runs                  // Do and Lead: it waits, and then runs a function
	resumes               // Resume
)

// call is one call for a lock. Only its own goroutine uses it, but for what succession.go says.
type call struct {
	terms
	client  *Client
	ctx     context.Context
	name    string
	manner  manner
	keys    []wire.Key
	mode    protocol.Mode
	arrived protocol.Time
	debug   bool // the logger takes debug lines

	bids     int
	rounds   int   // bids, and second rounds for tokens
	slot     int32 // the permit to ask for
	race     protocol.Race
	detached *wire.Handover // Resume: the holder to replace
	waiter   waiter
	oneKey   [1]wire.Key
}

func (c *Client) take(ctx context.Context, name string, opts []LockOption, how manner) (*Lease, error) {
	call, err := c.newCall(ctx, name, opts, how)
	if err != nil {
		return nil, err
	}
	if outer := call.carried(); outer != nil {
		if call.interrupted() {
			return nil, call.interruption(nil)
		}
		return call.reenter(outer)
	}
	return call.run()
}

func (c *Client) newCall(ctx context.Context, name string, opts []LockOption, how manner) (*call, error) {
	if ctx == nil {
		return nil, nilContext(name)
	}
	call := &call{terms: c.defaults, client: c, ctx: ctx, name: name, manner: how, arrived: c.clock.now()}
	for _, opt := range opts {
		if opt == nil {
			return nil, invalid(name, "an option is nil")
		}
		opt.adjust(&call.terms)
	}
	call.waiter.call, call.waiter.place = call, line.Place{Call: c.calls.Add(1), Waiter: &call.waiter}
	if err := call.resolve(); err != nil {
		return nil, err
	}
	return call, c.checkTerms(name, &call.terms)
}

// run makes the call, in a way that Close waits for, and reports a failure. A grant reports itself.
func (c *call) run() (lease *Lease, err error) {
	client := c.client
	c.debug = client.reporter.debugging(c.ctx)
	if c.longWait > 0 {
		event := Event{Type: EventLongWait, Name: c.name, Kind: kindOf(c.mode), Duration: c.longWait}
		defer time.AfterFunc(c.longWait, func() { client.reporter.warn(c.ctx, event) }).Stop()
	}
	if client.admit() {
		defer client.running.Done()
	}
	switch {
	case c.interrupted():
		err = c.interruption(nil)
	case c.manner == waits || c.manner == runs:
		lease, err = c.waiter.lock()
	default:
		lease, err = c.contend()
	}
	if err != nil {
		c.report(client.clock.now(), 0, err)
	}
	return lease, err
}

// report sends the call's event, and returns whether the observers will get it.
func (c *call) report(now protocol.Time, token int64, err error) (observed bool) {
	return c.client.reporter.routine(c.ctx, c.debug, Event{
		Type: EventAcquire, Name: c.name, Kind: kindOf(c.mode), Token: token, Duration: now.Sub(c.arrived), Rounds: c.rounds, Err: err,
	})
}

// contend bids until the call has the lock or knows that another will: see protocol.Race.
func (c *call) contend() (*Lease, error) {
	rule, retry := protocol.UntilWonOrTaken, c.race.Retry
	if c.manner == resumes {
		rule, retry = protocol.UntilWonOrAll, c.race.RetryResume
	}
	for {
		outcome := c.attempt(rule, c.race.Splits)
		if outcome.lease != nil {
			return outcome.lease, nil
		}
		if c.interrupted() {
			return nil, c.interruption(outcome.refusal)
		}
		if outcome.ballot == nil {
			return nil, outcome.refusal
		}
		pause, again := retry(c.conditions(), outcome.ballot)
		if !again {
			return nil, outcome.refusal
		}
		if c.await(time.After(pause), nil); c.interrupted() {
			return nil, c.interruption(outcome.refusal)
		}
	}
}

func (c *call) conditions() protocol.Conditions {
	client := c.client
	return protocol.Conditions{
		Now: client.clock.now(), Nodes: len(client.quorum.nodes), RoundTrip: client.quorum.roundTrip(),
		NodeTimeout: client.nodeTimeout, Random: rand.Float64(),
	}
}

func (c *call) interrupted() bool { return c.ctx.Err() != nil || c.client.open.Err() != nil }

// interruption is the error of a call whose context has ended, or whose client is closing.
func (c *call) interruption(reason *Error) error {
	err := c.ctx.Err()
	if err == nil {
		return clientClosed(c.name)
	}
	if reason == nil {
		reason = &Error{Name: c.name}
	}
	if cause := context.Cause(c.ctx); cause != err { //nolint:errorlint // the same value, or a cause of its own
		return reason.interrupted(err, cause)
	}
	return reason.interrupted(err)
}

// await blocks until one of the channels is ready or the call is interrupted. It reports whether it was the signal.
func (c *call) await(timeout <-chan time.Time, signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	case <-timeout:
	case <-c.ctx.Done():
	case <-c.client.open.Done():
	}
	return false
}
