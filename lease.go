package redlock

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock/internal/line"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/schedule"
)

// Lease is one grant of a lock. It is valid from the call that returned it until it is unlocked or
// lost, and once ended it is never valid again.
type Lease struct {
	client   *Client
	name     string
	values   context.Context // of the call that took it
	token    int64
	kind     Kind
	granted  time.Time
	claim    *node.Claim
	queued   bool // its call may still stand in a node's queue
	renews   bool
	ttl      time.Duration
	minUntil time.Time               // the end of the minimum hold
	maxUntil time.Time               // the end of the maximum hold; zero if there is none
	inFlight atomic.Pointer[renewal] // the scheduled renewal, until it is decided
	entry    schedule.Entry[*Lease]

	mu         sync.Mutex // the root's guards all below, for its re-entries too
	mode       node.Mode
	value      string      // what the nodes store
	until      time.Time   // valid before then
	keepUntil  time.Time   // the keys are to last until then, even without renewal
	vouched    time.Time   // until then, by their own clocks, a majority has promised to keep them
	trouble    *round      // the last renewal, if it failed
	successor  *line.Place // the next call in this client's line, if it has yet to join the nodes' queues
	ended      error
	unrivalled bool // the successor is likely to be first in those queues
	unreported bool // it has ended other than by Unlock, and exit is to report that
	unreleased bool // it has ended, and its release is still to be sent
	longHold   *time.Timer
	ctx        context.Context
	cancels    []context.CancelCauseFunc
	nesting

	unlockOnce sync.Once
	unlockErr  error
}

// newLease makes the lease of a won acquisition whose round began at start.
func (r *request) newLease(won *node.Op, holder node.Holder, start, now time.Time) *Lease {
	l := &Lease{
		client: r.client, name: r.name, values: r.ctx, token: holder.Token, claim: won.Claim, queued: r.queued,
		kind: kindOf(r.mode), granted: now, ttl: r.ttl, renews: !r.noRenewal, minUntil: now.Add(r.minHold),
		mode: r.mode, value: won.Value, keepUntil: start.Add(r.ttl),
	}
	if holder.Token != won.Token || holder.Slot != won.Slot {
		l.value = holder.Value()
	}
	if r.maxHold > 0 {
		l.maxUntil = start.Add(now.Sub(start) + r.maxHold) // from start, so that a suspend since then counts
	}
	l.root, l.entry.Task = l, l
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.longHold > 0 {
		l.longHold = time.AfterFunc(r.longHold, func() { l.report(EventLongHold, l.granted, nil) })
	}
	l.confirm(start, r.ttl)
	return l
}

// Name returns the name that was locked.
func (l *Lease) Name() string { return l.name }

// Token returns the fencing token, which is greater than that of every earlier conflicting lease on
// the name. It is positive and below 2^53. Have the protected resource refuse a token lower than one
// it has seen: nothing else stops a holder that was paused just after checking [Lease.Err].
func (l *Lease) Token() int64 { return l.token }

// Until returns the time until which the lease is exclusive, clock drift allowed for. Renewal moves it
// on. Once the lease has ended it is not in the future.
func (l *Lease) Until() time.Time {
	now := l.enter()
	defer l.exit()
	if l.ended != nil {
		return l.until
	}
	if left := timeLeft(now, l.root.until); l.root.until.Sub(now)-left > time.Millisecond {
		return now.Add(left) // the machine was suspended
	}
	return l.root.until
}

// Err returns nil while the lease is valid, an [ErrLost] once it is lost, and an [ErrClosed] once it
// is unlocked. It reads the clock, so it is right straight after a pause.
func (l *Lease) Err() error {
	l.enter()
	defer l.exit()
	return l.ended
}

// Context returns a context that ends with the lease; [context.Cause] gives [Lease.Err]. It has the
// values of the context that the lock was taken with.
func (l *Lease) Context() context.Context {
	l.enter()
	defer l.exit()
	if l.ctx == nil {
		l.ctx = l.bindLocked(context.WithoutCancel(l.values))
	}
	return l.ctx
}

// bind returns a context that ends with parent or with the lease.
func (l *Lease) bind(parent context.Context) context.Context {
	l.enter()
	defer l.exit()
	return l.bindLocked(parent)
}

func (l *Lease) bindLocked(parent context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(context.WithValue(parent, leaseKey{}, l))
	if l.ended != nil {
		cancel(l.ended)
	} else {
		l.cancels = append(l.cancels, cancel)
	}
	return ctx
}

// Unlock ends the lease and releases the lock on every node. It returns once a majority has answered,
// which the node timeout bounds; it does so even if ctx has ended.
//
// The error is an [ErrLost] if the lease had been lost. It is an [ErrNoQuorum] if the lease was valid to
// the end but too few nodes confirmed the release: the client keeps trying, and failing that the lock
// expires with its TTL. A repeat gives the same result.
func (l *Lease) Unlock(_ context.Context) error {
	l.unlockOnce.Do(func() { l.unlockErr = l.release() })
	return l.unlockErr
}

// unlockedError is why a lease that its holder gave up is no longer valid. It is the lease itself under
// another name, so that unlocking allocates no error.
type unlockedError Lease

func (e *unlockedError) Error() string { return e.Unwrap().Error() }
func (e *unlockedError) Unwrap() error { return newError(e.name, ErrClosed, "the lease was unlocked") }

func (l *Lease) release() (err error) {
	now := l.enter()
	if l.ended != nil {
		defer l.exit()
		l.letGo(now)
		if errors.Is(l.ended, ErrLost) {
			return l.ended
		}
		return nil
	}
	successor := l.successor
	l.successor = nil // end would only have it join
	l.end(now, (*unlockedError)(l))
	if l.outer != nil {
		l.exit()
		return nil
	}
	released := &round{rule: untilReleased, op: l.releaseOp(now)}
	l.handOver(released, successor)
	l.client.leases.Remove(&l.entry) // only now, so that Close cannot miss both the lease and its release
	l.exit()

	outcome := EventRelease
	switch t := released.wait(context.Background()).tally; {
	case t.denied():
		outcome, err = EventLoss, released.failure(l.name, ErrLost, "its key had been removed or revoked")
	case !t.heard():
		err = released.noQuorum(l.name)
	}
	l.report(outcome, l.granted, err)
	return err
}

func (l *Lease) releaseOp(now time.Time) node.Op {
	minHold := l.client.covering(l.minUntil.Sub(now))
	return node.Op{Kind: node.Release, Queued: l.queued, Claim: l.claim, Value: l.value, TTL: millis(minHold)}
}

// enter takes the lease's mutex, ends the lease if its time is up, and returns the time.
func (l *Lease) enter() time.Time {
	root := l.root
	root.mu.Lock()
	now := l.client.now()
	if root.ended == nil && timeLeft(now, root.until) <= 0 {
		root.loseLocked(now, root.expiry())
	}
	return now
}

// exit lets go of the mutex, and only then reports a loss: an observer may well look at the lease.
func (l *Lease) exit() {
	root := l.root
	unreported, cause := root.unreported, root.ended
	root.unreported = false
	root.mu.Unlock()
	switch {
	case !unreported:
	case errors.Is(cause, ErrClosed):
		root.report(EventRelease, root.granted, nil)
	default:
		root.report(EventLoss, root.granted, cause)
	}
}

func (l *Lease) lose(cause error) {
	now := l.enter()
	defer l.exit()
	if l.ended == nil {
		l.loseLocked(now, cause)
	}
	l.letGo(now)
}

// revoke ends a lease whose keys are still there. The holder was promised the time until Until and may
// be using it, so the release waits for that, or for Unlock.
func (l *Lease) revoke(now time.Time, cause error) {
	l.client.leases.Set(&l.entry, l.until)
	l.end(now, cause)
	l.unreported, l.unreleased = true, true
}

// letGo sends the release of a lease that has ended without one.
func (l *Lease) letGo(now time.Time) {
	if l.unreleased {
		l.unreleased = false
		l.client.quorum.send(new(l.releaseOp(now)))
		l.client.leases.Remove(&l.entry)
	}
}

func (l *Lease) loseLocked(now time.Time, cause error) {
	l.end(now, cause)
	l.unreported, l.unreleased = true, true
	l.letGo(now)
}

// end gives up the lease and its re-entries in this process, which must come before any release.
func (l *Lease) end(now time.Time, cause error) {
	l.ended, l.trouble, l.until = cause, nil, l.root.until
	if now.Before(l.until) {
		l.until = now
	}
	for inner := range l.inners {
		if errors.Is(cause, ErrLost) {
			inner.end(now, cause)
		} else {
			inner.end(now, newError(inner.name, ErrLost, "the lease that it had re-entered was unlocked first"))
		}
	}
	for _, cancel := range l.cancels {
		cancel(cause)
	}
	l.cancels = nil
	if l.outer != nil {
		l.unnest()
		return
	}
	if l.longHold != nil {
		l.longHold.Stop()
	}
	l.claim.End()
	l.admitSuccessor()
}
