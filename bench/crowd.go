package main

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	warmUpTime = 200 * time.Millisecond
	// warmUpInfix is in every name that the warm-up locks.
	warmUpInfix = "warm:"
	// stopGrace is how long calls under way at the end of a run get to finish.
	stopGrace = time.Second
)

// A crowd is a number of goroutines that each take turn after turn on one client.
type crowd struct {
	client   locker
	callers  sync.WaitGroup
	stopping atomic.Bool
	cancel   context.CancelFunc
	errorLog
}

// startCrowd counts the errors that turn returns before its context ends.
func startCrowd(ctx context.Context, client locker, callers int, turn func(ctx context.Context, caller int) error) *crowd {
	c := &crowd{client: client}
	ctx, c.cancel = context.WithCancel(ctx)
	for caller := range callers {
		c.callers.Go(func() {
			// A shared context would make the callers queue for its mutex.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			for !c.stopping.Load() && ctx.Err() == nil {
				if err := turn(ctx, caller); err != nil && ctx.Err() == nil {
					c.note(err)
				}
			}
		})
	}
	return c
}

// stop lets the turns under way finish, and cancels those that outlast stopGrace.
func (c *crowd) stop() {
	c.stopping.Store(true)
	finished := make(chan struct{})
	go func() {
		c.callers.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-time.After(stopGrace):
	}
	c.cancel()
}

// finish stops the crowd and closes its client, which also frees any caller
// that is stuck on a frozen node. It returns the time at which Close returned.
func (c *crowd) finish() time.Time {
	c.stop()
	c.note(c.client.Close())
	closed := time.Now()
	c.callers.Wait()
	return closed
}

// An errorLog counts errors from several goroutines.
type errorLog struct {
	mu       sync.Mutex
	mistakes mistakes
}

func (l *errorLog) note(err error) {
	if err == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mistakes.note(err)
}

// A namer hands out names that are each used once.
type namer struct {
	prefix string
	last   atomic.Int64
}

func (n *namer) next() string { return n.prefix + strconv.FormatInt(n.last.Add(1), 10) }

// warmUp opens the connections and loads the scripts that the callers will need.
func warmUp(ctx context.Context, client locker, callers int, prefix string) {
	names := namer{prefix: prefix + warmUpInfix}
	c := startCrowd(ctx, client, callers, func(ctx context.Context, _ int) error {
		return lockOnce(ctx, client, names.next())
	})
	pause(ctx, warmUpTime)
	c.stop()
	c.callers.Wait()
}

func lockOnce(ctx context.Context, client locker, name string) error {
	held, err := client.Lock(ctx, name)
	if err != nil {
		return err
	}
	return release(held)
}

// release unlocks even when the run is over, as a deferred Unlock would.
func release(held lease) error { return held.Unlock(context.Background()) }
