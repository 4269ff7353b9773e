package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redlock/redlock"
)

// A lockKind is a way of asking redlock for a lock. The empty one is a plain Lock.
type lockKind string

const (
	tried     lockKind = "try"
	shared    lockKind = "shared"
	permit    lockKind = "permit"
	reentrant lockKind = "reentrant"
	maxHold   lockKind = "max-hold"
	minHold   lockKind = "min-hold"
	twoNames  lockKind = "two-names"
	tenNames  lockKind = "ten-names"
	tenInTurn lockKind = "ten-in-turn"
)

// options returns what a cell's kind needs for every name alike.
func (c cell) options() []redlock.LockOption {
	option, ok := map[lockKind]redlock.LockOption{
		shared:    redlock.Shared(),
		permit:    redlock.Permits(c.Size + c.Callers), // enough that nobody waits
		reentrant: redlock.Reentrant(),
		maxHold:   redlock.WithMaxHold(time.Minute),
		minHold:   redlock.WithMinHold(50 * time.Millisecond),
	}[c.Kind]
	if !ok {
		return nil
	}
	return []redlock.LockOption{option}
}

// A kindLocker takes one kind of lock.
type kindLocker struct {
	redlockLocker
	kind    lockKind
	options []redlock.LockOption
}

func (l redlockLocker) taking(c cell) locker {
	if c.Kind == "" {
		return l
	}
	return kindLocker{l, c.Kind, c.options()}
}

func (l kindLocker) Lock(ctx context.Context, name string) (lease, error) {
	switch l.kind {
	case tried:
		return l.client.TryLock(ctx, name)
	case twoNames:
		return l.client.Lock(ctx, name, redlock.And(family(name, 2)[1:]...))
	case tenNames:
		return l.client.Lock(ctx, name, redlock.And(family(name, 10)[1:]...))
	case tenInTurn:
		var all leases
		for _, name := range family(name, 10) {
			held, err := l.client.Lock(ctx, name)
			if err != nil {
				return nil, errors.Join(err, release(all))
			}
			all = append(all, held)
		}
		return all, nil
	default:
		return l.client.Lock(ctx, name, l.options...)
	}
}

// family returns n names, the first of which is name.
func family(name string, n int) []string {
	names := append(make([]string, 0, n), name)
	for i := 1; i < n; i++ {
		names = append(names, name+"/"+strconv.Itoa(i))
	}
	return names
}

type leases []*redlock.Lease

func (all leases) Unlock(ctx context.Context) (err error) {
	for _, held := range all {
		err = errors.Join(err, held.Unlock(ctx))
	}
	return err
}

// runReentry has each caller enter and leave a lease that it already holds.
func runReentry(ctx context.Context, s *session) error {
	outer, err := s.hold(ctx, s.Callers, s.names.next)
	if err != nil {
		return err
	}
	s.measure(ctx, func(_ context.Context, caller int) error {
		return s.lock(outer[caller].Context(), outer[caller].Name(), time.Now(), nil)
	}, s.untilTheEnd)
	return nil
}

// runCoHolders takes and gives back a read lock or a permit of a name that has many other holders.
func runCoHolders(ctx context.Context, s *session) error {
	name := s.names.next()
	others, err := s.contestant.connect(s.addrs)
	if err != nil {
		return err
	}
	defer others.Close()
	if err := make(leases, s.Size).take(ctx, others.client, func() string { return name }, s.options()...); err != nil {
		return err
	}
	s.measure(ctx, func(ctx context.Context, _ int) error { return s.lock(ctx, name, time.Now(), nil) }, s.untilTheEnd)
	return nil
}
