package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/redlock/redlock"
)

// contextGrace is how long the log stays blocked for contexts that are live after the rival's last grant.
const contextGrace = 5 * time.Second

// A takeover is what became of one lease whose holder was cut off.
type takeover struct {
	name    string
	until   instant // the end of the lease's validity, as of the cut
	ended   instant // when a goroutine saw its context end
	expired instant // when its key ran out on a majority of nodes
	granted instant // when the rival's Lock returned
}

// runCutOff cuts off a holder whose log blocks, and checks that each of its contexts
// ends before anyone else can have the lock.
func runCutOff(ctx context.Context, t trial) (outcome, error) {
	log := newBlockingLog()
	holder, err := t.contestant.connect(t.addrs, redlock.WithLogger(slog.New(slog.NewTextHandler(log, nil))))
	if err != nil {
		return outcome{}, err
	}
	closeHolder := sync.OnceValue(func() error {
		log.unblock()
		return holder.Close()
	})
	defer func() { _ = closeHolder() }() // for a run that has failed already

	held, names := make(leases, t.Size), namer{prefix: t.prefix}
	if err := held.take(ctx, holder.client, names.next); err != nil {
		return outcome{}, err
	}
	all, allEnded := watchContexts(held)
	pause(ctx, t.duration)
	if lost := held.lost(); lost > 0 {
		return outcome{}, fmt.Errorf("%.0f leases were lost before the cut", lost)
	}

	log.block()
	cutAt := now()
	if err := t.begin(); err != nil {
		return outcome{}, err
	}
	for i := range all {
		all[i].until = instantOf(held[i].Until())
	}
	// Before the rival bids, every key on the nodes is the holder's.
	expiriesKnown, err := t.readExpiries(ctx, all, cutAt)
	if err != nil {
		return outcome{}, err
	}
	run := outcome{Figures: figures{}}
	if run.mistakes, err = t.takeOver(ctx, all); err != nil {
		return outcome{}, err
	}
	select {
	case <-allEnded:
	case <-time.After(contextGrace):
	}
	if err := closeHolder(); !errors.Is(err, redlock.ErrNoQuorum) { // no release can cross the cut
		run.note(err)
	}
	<-allEnded
	if !log.heldUp.Load() {
		return outcome{}, errors.New("the holder logged nothing while its log was blocked")
	}

	f := run.Figures
	f[pastGrant], f[grantMargin] = lateness(all, func(o *takeover) instant { return o.granted })
	if expiriesKnown {
		f[pastExpiry], f[expiryMargin] = lateness(all, func(o *takeover) instant { return o.expired })
	}
	return run, nil
}

// watchContexts has a goroutine note when each lease's context ends. The channel is closed after the last.
func watchContexts(held leases) ([]*takeover, <-chan struct{}) {
	var watchers sync.WaitGroup
	all, allEnded := make([]*takeover, len(held)), make(chan struct{})
	for i, lease := range held {
		all[i] = &takeover{name: lease.Name()}
		done := lease.Context().Done()
		watchers.Go(func() {
			<-done
			all[i].ended = now()
		})
	}
	go func() {
		watchers.Wait()
		close(allEnded)
	}()
	return all, allEnded
}

// takeOver has a rival lock every name. It waits only on those that are next to expire: a waiter
// for each would compete with the holder for this process, and delay the grants too.
func (t trial) takeOver(ctx context.Context, all []*takeover) (mistakes, error) {
	rival, err := t.contestant.connect(t.bed.directAddrs(t.cell))
	if err != nil {
		return mistakes{}, err
	}
	queue := slices.SortedFunc(slices.Values(all), func(a, b *takeover) int { return cmp.Compare(a.until, b.until) })
	var failures errorLog
	err = inParallel(ctx, len(queue), func(ctx context.Context, i int) error {
		held, err := rival.Lock(ctx, queue[i].name)
		if err != nil {
			return fmt.Errorf("the rival was not granted every name: %w", err)
		}
		queue[i].granted = now()
		failures.note(release(held))
		return nil
	})
	failures.note(rival.Close())
	return failures.mistakes, err
}

// lateness counts the contexts that ended after their deadline, and gives the least margin in ms.
func lateness(all []*takeover, deadline func(*takeover) instant) (late, leastMargin float64) {
	margins := make([]time.Duration, len(all))
	for i, o := range all {
		if margins[i] = deadline(o).since(o.ended); margins[i] < 0 {
			late++
		}
	}
	return late, milliseconds(slices.Min(margins))
}
