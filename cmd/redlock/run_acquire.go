package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/wire"
)

const (
	guardPoll   = 100 * time.Millisecond
	stallNotice = 500 * time.Millisecond // a failure that waiting cannot help comes sooner, as the only line
)

// lockRequest is the lock that run asks for.
type lockRequest struct {
	conn    *redlock.Client
	nodes   int
	name    string
	options []redlock.LockOption
	guard   time.Duration
	notice  func(format string, args ...any)
}

// try waits for no holder and no outage, but does wait for a restart guard: a nightly job is not to be
// skipped because the nodes were rebooted. It gives up on nodes whose guard keeps starting again.
func (r lockRequest) try(ctx context.Context) (*redlock.Lease, error) {
	giveUp := time.Now().Add(2*r.guard + time.Second)
	for first := true; ; first = false {
		lease, err := r.conn.TryLock(ctx, r.name, r.options...)
		if !onlyGuarded(err, r.nodes) || time.Now().After(giveUp) {
			return lease, err
		}
		if first {
			r.notice("waiting up to %v for the restart guard of nodes that are new or may have lost data", r.guard)
		}
		if err := sleep(ctx, guardPoll); err != nil {
			return nil, err
		}
	}
}

// wait waits for the lock, for ever if limit is 0. However short the limit, it makes one whole attempt.
func (r lockRequest) wait(ctx context.Context, limit time.Duration) (*redlock.Lease, error) {
	started := time.Now()
	lease, refused := r.conn.TryLock(ctx, r.name, r.options...)
	if errors.Is(refused, redlock.ErrNoQuorum) || neverExpires(refused) {
		defer time.AfterFunc(stallNotice, func() { r.notice("waiting: %s", explain(refused)) }).Stop()
	} else if !errors.Is(refused, redlock.ErrBusy) {
		return lease, refused
	}
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, started.Add(limit))
		defer cancel()
	}
	lease, err := r.conn.Lock(ctx, r.name, r.options...)
	sawHolder := errors.Is(err, redlock.ErrBusy) && countNodes(err, redlock.NodeReady) > 0
	if errors.Is(err, context.DeadlineExceeded) && !sawHolder && !foundFaults(err, r.nodes) {
		return nil, refused // the time ran out before the nodes could say anything new
	}
	return lease, err
}

// neverExpires reports whether err shows a key that is probably data, and will not come free by itself.
func neverExpires(err error) bool {
	obstacle, ok := errors.AsType[*wire.Obstacle](err)
	return ok && obstacle.Left < 0
}

// onlyGuarded reports whether err is a lack of quorum that the end of the nodes' guards can cure.
func onlyGuarded(err error, nodes int) bool {
	return errors.Is(err, redlock.ErrNoQuorum) && countNodes(err, redlock.NodeGuarded) > 0 &&
		nodes-countNodes(err, redlock.NodeDown, redlock.NodeUnfit, redlock.NodeMismatched) > nodes/2
}

// foundFaults reports whether err shows that no majority can vote, and not just that none has yet.
func foundFaults(err error, nodes int) bool {
	return nodes-countNodes(err, redlock.NodeDown, redlock.NodeUnfit, redlock.NodeMismatched, redlock.NodeGuarded) <= nodes/2
}

// countNodes returns how many nodes err shows in one of the states.
func countNodes(err error, states ...redlock.NodeState) (count int) {
	if failure, ok := errors.AsType[*redlock.Error](err); ok {
		for _, n := range failure.Nodes {
			if slices.Contains(states, n.State) {
				count++
			}
		}
	}
	return count
}
