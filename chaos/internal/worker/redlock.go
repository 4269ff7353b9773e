package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/internal/seam"
)

// redlockLocker is a client of this module's lock.
type redlockLocker struct {
	client *redlock.Client
	nodes  []*redis.Client
	hooks  *hooks
	open   context.Context // ends with the worker, which may be long after the client is closed
	stop   context.CancelFunc

	running sync.Map // has each *redlockLease whose function is running
	closing atomic.Bool
	closed  chan struct{}
}

// OpenRedlock returns a client of this module's lock.
func OpenRedlock(nodes []*redis.Client, settings Settings) (_ Locker, err error) {
	l := &redlockLocker{nodes: nodes, closed: make(chan struct{})}
	l.open, l.stop = context.WithCancel(context.Background())
	l.hooks = &hooks{open: l.open}
	l.client, err = redlock.New(nodes,
		redlock.WithRestartGuard(settings.Guard),
		redlock.WithNodeTimeout(settings.Guard/4),
		redlock.WithObserver(l.hooks),
		redlock.WithLogger(slog.New(l.hooks)),
		seam.WithClock(settings.Clock.Now).(redlock.Option))
	return l, err
}

func (l *redlockLocker) Lock(ctx context.Context, request Request) (Lease, error) {
	take, subject := l.client.Lock, request.Names[0]
	switch {
	case request.Call != ByLock:
		return l.startCall(request).next(ctx)
	case request.Ticket != "":
		take, subject = l.client.Resume, request.Ticket
	case request.Wait == 0:
		take = l.client.TryLock
	}
	lease, err := take(ctx, subject, options(request)...)
	if err != nil {
		return nil, l.unexpected(err)
	}
	return &redlockLease{Lease: lease, locker: l, ctx: lease.Context()}, nil
}

func (l *redlockLocker) Close() error {
	l.stop()
	return l.closeClient()
}

// closeClient first notes how long each running function has been promised its lock. A repeat waits on
// a channel: behind the client's own mutex it would stop virtual time.
func (l *redlockLocker) closeClient() error {
	if l.closing.Swap(true) {
		<-l.closed
		return nil
	}
	defer close(l.closed)
	for lease := range l.running.Range {
		lease.(*redlockLease).keepPromise()
	}
	return l.client.Close()
}

// do carries out an order that concerns the client.
func (l *redlockLocker) do(order Order) (err error) {
	ctx, cancel := context.WithTimeout(l.open, callLimit)
	defer cancel()
	switch order.Verb {
	case Revoke:
		err = l.client.Revoke(ctx, order.Names[0])
	case ForceRevoke:
		err = l.client.ForceRevoke(ctx, order.Names[0])
	case CloseClient:
		err = l.closeClient()
	case FillPools:
		l.fillPools()
	case BreakHook:
		l.hooks.start(order.Hook)
	}
	return l.unexpected(err)
}

// fillPools fills both pools of each node: go-redis has one for commands and one for pipelines. Calls
// fail on connections that are silent already, which only leaves fewer idle ones.
func (l *redlockLocker) fillPools() {
	const connections, patience = 5, 50 * time.Millisecond
	ctx, cancel := context.WithTimeout(l.open, patience)
	defer cancel()
	var calls sync.WaitGroup
	for _, node := range l.nodes {
		node := node.WithTimeout(patience)
		for range connections {
			calls.Go(func() { node.Ping(ctx) })
			calls.Go(func() {
				_, _ = node.Pipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Ping(ctx).Err() })
			})
		}
	}
	calls.Wait()
}

// unexpected returns err unless faults and rivals can explain it.
func (l *redlockLocker) unexpected(err error) error {
	for _, expected := range []error{redlock.ErrBusy, redlock.ErrNoQuorum, redlock.ErrLost, context.DeadlineExceeded} {
		if errors.Is(err, expected) {
			return nil
		}
	}
	if l.closing.Load() && errors.Is(err, redlock.ErrClosed) {
		return nil
	}
	return err
}

func options(request Request) []redlock.LockOption {
	opts := []redlock.LockOption{redlock.WithTTL(request.TTL)}
	if !request.Renew {
		opts = append(opts, redlock.WithoutRenewal())
	}
	if request.Ticket != "" {
		return opts // the ticket says the rest
	}
	if len(request.Names) > 1 {
		opts = append(opts, redlock.And(request.Names[1:]...))
	}
	if request.Mode.Shared {
		opts = append(opts, redlock.Shared())
	}
	if request.Mode.Permits > 0 {
		opts = append(opts, redlock.Permits(request.Mode.Permits))
	}
	if request.MinHold > 0 {
		opts = append(opts, redlock.WithMinHold(request.MinHold))
	}
	if request.MaxHold > 0 {
		opts = append(opts, redlock.WithMaxHold(request.MaxHold))
	}
	return opts
}
