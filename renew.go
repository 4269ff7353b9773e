package redlock

import (
	"context"
	"time"

	"github.com/redlock/redlock/internal/node"
)

// A lease is renewed this many times a span, and a renewal that has not succeeded is repeated this many.
const (
	renewalsPerSpan = 3
	retriesPerSpan  = 10
)

// Extend makes the lock last at least ttl from now. It never shortens it. [Lease.Until] stays within
// the restart guard, and the client confirms the rest as time goes by.
//
// After [ErrNoQuorum], or if ctx ends, the lease is as valid as it was.
func (l *Lease) Extend(ctx context.Context, ttl time.Duration) error {
	if err := l.client.checkTTL(l.name, ttl); err != nil {
		return err
	}
	return l.renewNow(ctx, ttl)
}

// renewNow runs one renewal that asks for at least ttl, and waits for it.
func (l *Lease) renewNow(ctx context.Context, ttl time.Duration) error {
	start := l.enter()
	err, renewal := l.ended, l.renewal(start, ttl)
	l.mu.Unlock()
	if err != nil {
		return err
	}
	l.client.quorum.start(renewal).wait(ctx)
	if err := l.renewed(renewal, start, start.Add(ttl)); err != nil || renewal.tally.won() {
		return err
	}
	if ctx.Err() != nil {
		return renewal.noQuorum(l.name).interrupted(ctx.Err())
	}
	return renewal.noQuorum(l.name)
}

// renewal returns a round that keeps the keys for as long as the lease needs from start, and at least ttl.
func (l *Lease) renewal(start time.Time, ttl time.Duration) *round {
	return &round{rule: untilKeptOrLost, lease: l, op: l.renewOp(start, ttl)}
}

func (l *Lease) renewOp(start time.Time, ttl time.Duration) node.Op {
	ttl = max(ttl, l.keepUntil.Sub(start), time.Millisecond)
	if l.renews {
		ttl = max(ttl, l.ttl)
	}
	return node.Op{Kind: node.Renew, Claim: l.claim, Value: l.value, TTL: millis(ttl), Token: l.token}
}

// tick is run by the client's schedule when the lease is due to be renewed or to end.
func (l *Lease) tick() {
	start := l.enter()
	if l.ended != nil {
		l.mu.Unlock()
		return
	}
	if l.final() {
		l.client.leases.Set(&l.entry, l.until)
		l.mu.Unlock()
		return
	}
	renewal := l.renewal(start, 0)
	// The next try does not wait for this one to fail: a silent node could hold that up past the lease.
	retry := l.client.span(renewal.ttl()) / retriesPerSpan
	l.client.leases.Set(&l.entry, start.Add(min(max(retry, time.Millisecond), timeLeft(start, l.until))))
	l.mu.Unlock()

	renewal.then = func(r *round) { _ = l.renewed(r, start, start) } // a loss reaches the holder through the lease
	l.client.quorum.start(renewal)
}

func (r *round) ttl() time.Duration { return time.Duration(r.op.TTL) * time.Millisecond }

// renewed applies a decided renewal that began at start, and returns why the lease has ended, if it has.
func (l *Lease) renewed(r *round, start, keepUntil time.Time) error {
	now := l.enter()
	defer l.mu.Unlock()
	switch {
	case l.ended != nil:
	case r.tally.revoked:
		l.loseLocked(now, r.failure(l.name, ErrLost, "it was revoked"))
	case r.tally.won():
		if keepUntil.After(l.keepUntil) {
			l.keepUntil = keepUntil
		}
		l.confirm(start, r.ttl())
	case r.tally.denied():
		l.loseLocked(now, r.failure(l.name, ErrLost, "a majority of nodes no longer had its key"))
	default:
		l.trouble = r
	}
	return l.ended
}

// confirm notes that a majority has the keys for ttl from start, and schedules the next tick.
func (l *Lease) confirm(start time.Time, ttl time.Duration) {
	c := l.client
	l.trouble = nil
	if until := start.Add(c.of(ttl)); until.After(l.until) {
		l.until = until
	}
	if vouched := start.Add(c.span(ttl)); vouched.After(l.vouched) {
		l.vouched = vouched
	}
	next := start.Add(c.span(ttl) / renewalsPerSpan)
	if l.final() || next.After(l.until) {
		next = l.until
	}
	c.leases.Set(&l.entry, next)
}

// final reports whether no renewal could move the lease's end.
func (l *Lease) final() bool {
	return !l.renews && !l.vouched.Before(l.keepUntil)
}

// expiry explains why the lease's time ran out.
func (l *Lease) expiry() error {
	switch {
	case l.final():
		return newError(l.name, ErrLost, "its TTL ran out")
	case l.trouble != nil:
		return l.trouble.failure(l.name, ErrLost, "it could not be renewed on a majority in time")
	}
	e := newError(l.name, ErrLost, "it was not renewed in time: the nodes did not answer, or this process was paused")
	for _, n := range l.client.quorum.nodes {
		if fault := n.Fault(); fault != nil {
			e.Nodes = append(e.Nodes, &NodeError{Addr: n.Addr, State: fault.State, Err: fault})
		}
	}
	return e
}

// mend brings one node that disagreed with the majority into line: it gets the lease's key if it has
// room, and drops the call from its queue. A single node's word that the lease is revoked ends it.
func (l *Lease) mend(index int, revoked bool) {
	if revoked {
		l.lose(newError(l.name, ErrLost, "it was revoked"))
		return
	}
	now := l.enter()
	defer l.mu.Unlock()
	if l.ended == nil {
		l.client.quorum.nodes[index].Submit(new(l.renewOp(now, 0)), false)
	}
}
