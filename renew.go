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
	if err := l.Err(); err != nil {
		return err
	}
	return l.root.renewNow(ctx, ttl)
}

// renewal is one round that keeps a lease's keys for ttl from start.
type renewal struct {
	round
	start time.Time
	ttl   time.Duration
}

// renewal prepares a round that asks for as long as the lease needs, and for at least ttl.
func (l *Lease) renewal(start time.Time, ttl time.Duration) *renewal {
	ttl = max(ttl, l.keepUntil.Sub(start), time.Millisecond)
	if l.renews {
		ttl = max(ttl, l.ttl)
	}
	planted := max(ttl, l.client.covering(l.minUntil.Sub(start)))
	return &renewal{start: start, ttl: ttl, round: round{rule: untilKeptOrLost, op: node.Op{
		Kind: node.Renew, Claim: l.claim, Value: l.value, TTL: millis(planted), Token: l.token,
	}}}
}

// renewNow runs one renewal that asks for at least ttl, and waits for it.
func (l *Lease) renewNow(ctx context.Context, ttl time.Duration) error {
	start := l.enter()
	err, r := l.ended, l.renewal(start, ttl)
	l.exit()
	if err != nil {
		return err
	}
	l.client.quorum.start(&r.round).wait(ctx)
	if err := l.renewed(r, start.Add(ttl)); err != nil || r.tally.won() {
		return err
	}
	if ctx.Err() != nil {
		return r.noQuorum(l.name).interrupted(ctx.Err())
	}
	return r.noQuorum(l.name)
}

// tick is run by the client's schedule when the lease is due to be renewed or to end.
func (l *Lease) tick() {
	if last := l.inFlight.Swap(nil); last != nil {
		last.closeSplit() // so that the nodes without the key are mended in time for this try
	}
	if r := l.dueRenewal(); r != nil {
		r.then = func() {
			l.inFlight.CompareAndSwap(r, nil)
			_ = l.renewed(r, r.start) // a loss reaches the holder through the lease
		}
		l.inFlight.Store(r)
		l.client.quorum.start(&r.round)
	}
}

func (l *Lease) dueRenewal() *renewal {
	now := l.enter()
	defer l.exit()
	if l.ended != nil {
		if l.client.leases.Ran(&l.entry) {
			l.letGo(now)
		}
		return nil
	}
	if l.final() {
		l.client.leases.Set(&l.entry, l.until)
		return nil
	}
	r := l.renewal(now, 0)
	// The next try does not wait for this one to fail: a silent node could hold that up past the lease.
	retry := max(l.client.span(r.ttl)/retriesPerSpan, time.Millisecond)
	l.client.leases.Set(&l.entry, now.Add(min(retry, timeLeft(now, l.until))))
	return r
}

// renewed applies a decided renewal, and returns why the lease has ended, if it has.
func (l *Lease) renewed(r *renewal, keepUntil time.Time) error {
	if l.client.watched(l.values) && l.Err() == nil {
		var failure error
		if !r.tally.won() {
			failure = r.noQuorum(l.name)
		}
		l.report(EventRenew, r.start, failure)
	}
	err := l.apply(r, keepUntil)
	if err == nil && r.tally.heard() {
		r.follow(l)
	}
	return err
}

func (l *Lease) apply(r *renewal, keepUntil time.Time) error {
	now := l.enter()
	defer l.exit()
	switch {
	case l.ended != nil:
	case r.tally.revoked:
		l.revoke(now, r.failure(l.name, ErrLost, "it was revoked"))
	case r.tally.won():
		l.keepUntil = later(l.keepUntil, keepUntil)
		l.confirm(r.start, r.ttl)
	case r.tally.denied():
		l.loseLocked(now, r.failure(l.name, ErrLost, "a majority of nodes no longer had its key"))
	default:
		l.trouble = &r.round
	}
	return l.ended
}

// confirm notes that a majority has the keys for ttl from start, and schedules the next tick.
func (l *Lease) confirm(start time.Time, ttl time.Duration) {
	c := l.client
	l.trouble = nil
	l.until, l.vouched = later(l.until, start.Add(c.of(ttl))), later(l.vouched, start.Add(c.span(ttl)))
	if l.atMaxHold() {
		l.until = l.maxUntil
	}
	next := start.Add(c.span(ttl) / renewalsPerSpan)
	if l.final() || next.After(l.until) {
		next = l.until
	}
	c.leases.Set(&l.entry, next)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (l *Lease) atMaxHold() bool { return !l.maxUntil.IsZero() && !l.until.Before(l.maxUntil) }

// final reports whether no renewal could move the lease's end.
func (l *Lease) final() bool {
	return l.atMaxHold() || !l.renews && !l.vouched.Before(l.keepUntil)
}

// expiry explains why the lease's time ran out.
func (l *Lease) expiry() error {
	switch {
	case l.atMaxHold():
		return newError(l.name, ErrLost, "it reached its maximum hold")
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
	now := l.enter()
	defer l.exit()
	switch {
	case l.ended != nil:
	case revoked:
		l.revoke(now, newError(l.name, ErrLost, "it was revoked"))
	default:
		op := l.renewal(now, 0).op
		op.Kind = node.Mend
		l.client.quorum.nodes[index].Submit(&op, false)
	}
}
