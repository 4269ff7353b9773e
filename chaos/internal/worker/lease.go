package worker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock"
)

// redlockLease is a lease of this module's lock.
type redlockLease struct {
	*redlock.Lease
	locker *redlockLocker
	ctx    context.Context // that the holder's work would watch

	// These are for a lease that Do or Lead gave to a function.
	call     *call
	finish   func()                    // has the function return
	promised atomic.Pointer[time.Time] // the last Until before the client was closed
}

func (l *redlockLease) keepPromise() { l.promised.Store(new(l.Lease.Until())) }

// Until does not move back when the client is closed under a function: that keeps its lock while it
// winds down.
func (l *redlockLease) Until() time.Time {
	until := l.Lease.Until()
	if promised := l.promised.Load(); promised != nil && promised.After(until) {
		return *promised
	}
	return until
}

func (l *redlockLease) Unlock(ctx context.Context) error {
	if l.call == nil {
		return l.Lease.Unlock(ctx)
	}
	l.finish()
	return l.call.end()
}

func (l *redlockLease) lost() bool {
	err := l.Err()
	return errors.Is(err, redlock.ErrLost) && !errors.Is(err, redlock.ErrClosed)
}

// change carries out the orders that only this module's leases know.
func (l *redlockLease) change(order Order) (ticket string, err error) {
	ctx, cancel := context.WithTimeout(l.locker.open, callLimit)
	defer cancel()
	switch order.Verb {
	case Extend:
		err = l.Extend(ctx, order.TTL)
	case Reenter:
		err = l.reenter()
	case Downgrade:
		err = l.Downgrade(ctx)
	case Detach:
		ticket, err = l.Detach()
	}
	return ticket, l.locker.unexpected(err)
}

// reenter enters the lease and leaves it again, which must not release it.
func (l *redlockLease) reenter() error {
	inner, err := l.locker.client.TryLock(l.ctx, l.Name(), redlock.Reentrant())
	switch {
	case err == nil:
	case l.Err() != nil:
		return l.Err()
	case errors.Is(err, redlock.ErrClosed):
		return err
	default:
		return fmt.Errorf("re-entry of a valid lease failed: %v", err) //nolint:errorlint // no other kind of error is expected here
	}
	if inner.Token() != l.Token() {
		return fmt.Errorf("re-entry of the lease with token %d got token %d", l.Token(), inner.Token())
	}
	return inner.Unlock(context.Background())
}
