package redlock

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redlock/redlock/internal/protocol"
)

// Lease is one grant of a lock. It is valid from the call that returned it until it is unlocked or
// lost, and once ended it is never valid again. The nil Lease of a failed call was never valid: its
// methods give [ErrInvalid].
type Lease struct {
	grant  *grant // its own, or that of the lease which it has re-entered
	name   string
	values context.Context // of the call that took it
	runs   bool            // Do or Lead runs a function under it

	// The grant's mutex guards these.
	mode    protocol.Mode
	ended   error
	endedAt protocol.Time
	cancels []context.CancelCauseFunc
	*nesting

	contextOnce sync.Once
	unlockOnce  sync.Once
	ctx         context.Context
	unlockErr   error
}

var errNilLease = invalid("", "the lease is nil; check the error of the call that returned it")

// Name returns the name that was locked.
func (l *Lease) Name() string {
	if l == nil {
		return ""
	}
	return l.name
}

// Token returns the fencing token, which is greater than that of every earlier conflicting lease on
// the name. It is positive and below 2^53. Have the protected resource refuse a token lower than one
// it has seen: nothing else stops a holder that was paused just after checking [Lease.Err].
func (l *Lease) Token() int64 {
	if l == nil {
		return 0
	}
	return l.grant.token
}

// Until returns the time until which the lease is exclusive, clock drift allowed for. Renewal moves it
// on. Once the lease has ended it is not in the future.
func (l *Lease) Until() time.Time {
	if l == nil {
		return time.Time{}
	}
	g := l.grant
	g.lock()
	defer g.mu.Unlock()
	if l.ended != nil {
		return g.client.clock.machineTime(l.endedAt)
	}
	return g.client.clock.machineTime(g.validity.Until())
}

// Err returns nil while the lease is valid, an [ErrLost] once it is lost, and an [ErrClosed] once it
// is unlocked. It reads the clock, so it is right straight after a pause.
func (l *Lease) Err() error {
	if l == nil {
		return errNilLease
	}
	l.grant.lock()
	defer l.grant.mu.Unlock()
	return l.ended
}

// Context returns a context that ends with the lease; [context.Cause] gives [Lease.Err]. It has the
// values of the context that the lock was taken with.
func (l *Lease) Context() context.Context {
	if l == nil {
		ctx, cancel := context.WithCancelCause(context.Background())
		cancel(errNilLease)
		return ctx
	}
	l.contextOnce.Do(func() { l.ctx = l.bind(context.WithoutCancel(l.values)) })
	return l.ctx
}

// bind returns a context that ends with parent or with the lease.
func (l *Lease) bind(parent context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	l.grant.lock()
	defer l.grant.mu.Unlock()
	if l.ended != nil {
		cancel(l.ended)
	} else {
		l.cancels = append(l.cancels, cancel)
	}
	return &leaseContext{ctx, l}
}

// leaseContext carries a lease, for re-entry.
type leaseContext struct {
	context.Context
	lease *Lease
}

// leaseKey is the context key of the innermost lease that a context was derived from.
type leaseKey struct{}

func (c *leaseContext) Value(key any) any {
	if key == (leaseKey{}) {
		return c.lease
	}
	return c.Context.Value(key)
}

// Err reads the clock, so that it does not depend on a timer having had its turn.
func (c *leaseContext) Err() error {
	if c.Context.Err() == nil {
		_ = c.lease.Err() // ends the context, if it is due
	}
	return c.Context.Err()
}

// Extend makes the lock last at least ttl from now. It never shortens it. [Lease.Until] stays within
// the restart guard, and the client confirms the rest as time goes by.
//
// After [ErrNoQuorum], or if ctx ends, the lease is as valid as it was.
func (l *Lease) Extend(ctx context.Context, ttl time.Duration) error {
	if err := l.usable(ctx); err != nil {
		return err
	}
	if err := l.grant.client.checkTTL(l.name, ttl); err != nil {
		return err
	}
	if err := l.Err(); err != nil {
		return err
	}
	return l.grant.extend(ctx, ttl)
}

func (l *Lease) usable(ctx context.Context) error {
	switch {
	case l == nil:
		return errNilLease
	case ctx == nil:
		return nilContext(l.name)
	}
	return nil
}

// Unlock ends the lease and releases the lock on every node. It returns once a majority has answered, or
// has been silent for the node timeout; it does so even if ctx has ended.
//
// The error is an [ErrLost] if the lease had been lost, and then Unlock waits for no answer. It is an [ErrNoQuorum] if the lease was valid to
// the end but too few nodes confirmed the release: the client keeps trying, and failing that the lock
// expires with its TTL. A repeat gives the same result.
func (l *Lease) Unlock(_ context.Context) error {
	if l == nil {
		return errNilLease
	}
	l.unlockOnce.Do(func() { l.unlockErr = l.grant.unlock(l) })
	return l.unlockErr
}

// unlockedError is why a lease that its holder gave up is no longer valid. It is the lease itself under
// another name, so that unlocking allocates no error.
type unlockedError Lease

func (e *unlockedError) Error() string { return e.Unwrap().Error() }
func (e *unlockedError) Unwrap() error { return newError(e.name, ErrClosed, "the lease was unlocked") }

// end gives up the lease and its re-entries in this process, which must come before any release. The
// grant's mutex is held.
func (l *Lease) end(now protocol.Time, cause error) {
	l.ended, l.endedAt = cause, min(now, l.grant.validity.Until())
	if l.nesting != nil {
		for inner := range l.inners {
			if errors.Is(cause, ErrLost) {
				inner.end(now, cause)
			} else {
				inner.end(now, newError(inner.name, ErrLost, "the lease that it had re-entered was unlocked first"))
			}
		}
		l.unnest(l)
	}
	for _, cancel := range l.cancels {
		cancel(cause)
	}
	l.cancels = nil
}
