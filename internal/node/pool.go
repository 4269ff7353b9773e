package node

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/internal/protocol"
)

// loginLimit bounds the user's own code in a handshake. A cloud's token service can take seconds.
const loginLimit = 10 * time.Second

// pool is a node's use of a redis.Client, which may be the user's and serve others too.
type pool struct {
	ctx     context.Context
	rdb     *redis.Client // shares the user's connections and hooks, and has options of its own
	timeout time.Duration
	share   int // how many of the connections the node may use at once
	limit   atomic.Pointer[timeLimit]

	discarding chan struct{} // a mutex that a synctest bubble can wait for
	discarded  atomic.Int64  // the protocol.Time at which all idle connections last were
	proven     atomic.Bool   // a master has answered since then
}

func (p *pool) init(ctx context.Context, rdb *redis.Client, timeout time.Duration) {
	p.ctx, p.rdb, p.timeout, p.discarding = ctx, rdb.WithTimeout(timeout), timeout, make(chan struct{}, 1)
	p.proven.Store(true)
	options := p.rdb.Options()
	// go-redis must never have to wait for a connection, and its owner needs some too.
	p.share = max(options.PoolSize-2, 1)
	// Only exchange knows what sending again means. A request's context bounds the wait for a connection, and
	// the node timeout each read and write, so a slow login leaves the request its full time.
	options.MaxRetries, options.ContextTimeoutEnabled = 0, false
	if provide := options.CredentialsProviderContext; provide != nil {
		options.CredentialsProviderContext = func(context.Context) (user, password string, err error) {
			err = p.login("credentials provider", func(ctx context.Context) error {
				user, password, err = provide(ctx)
				return err
			})
			return user, password, err
		}
	}
	if onConnect := options.OnConnect; onConnect != nil {
		options.OnConnect = func(_ context.Context, conn *redis.Conn) error {
			return p.login("OnConnect", func(ctx context.Context) error { return onConnect(ctx, conn) })
		}
	}
}

// login runs a step of the handshake under its own time limit.
func (p *pool) login(name string, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(p.ctx, max(loginLimit, p.timeout))
	defer cancel()
	err := step(ctx)
	if err == nil || isRefusal(err) {
		return err
	}
	// Not wrapped: context.DeadlineExceeded in an error must mean the caller's own context.
	return &Fault{State: Down, text: "its " + name + " failed: " + err.Error()}
}

func (p *pool) do(now protocol.Time, timeout time.Duration, args []any) (any, error) {
	ctx, rdb := p.bound(now), p.rdb
	if timeout != p.timeout {
		rdb = rdb.WithTimeout(timeout)
	}
	cmd := redis.NewCmd(ctx, args...)
	_ = rdb.Process(ctx, cmd) // the error is in cmd
	return cmd.Result()
}

// timeLimit is a context that ends a little over a node timeout after it was made.
type timeLimit struct {
	ctx       context.Context
	cancel    context.CancelFunc // never needed: the context ends by itself, or with the node's
	goodUntil protocol.Time
}

// bound returns a context that limits the wait for a connection, which go-redis's own timeouts do not.
// Requests that start close together share one, to spare each a timer.
func (p *pool) bound(now protocol.Time) context.Context {
	limit := p.limit.Load()
	if limit == nil || now >= limit.goodUntil || limit.ctx.Err() != nil {
		slack := p.timeout / 16
		limit = &timeLimit{goodUntil: now.Add(slack)}
		limit.ctx, limit.cancel = context.WithTimeout(p.ctx, p.timeout+slack)
		p.limit.Store(limit)
	}
	return limit.ctx
}

// ping reports whether the node says anything within the limit.
func (p *pool) ping(limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(p.ctx, limit)
	defer cancel()
	err := p.rdb.WithTimeout(limit).Ping(ctx).Err()
	return err == nil || isRefusal(err)
}

// answered notes that a master has answered a request.
func (p *pool) answered(sent protocol.Time) {
	if !p.proven.Load() && sent >= protocol.Time(p.discarded.Load()) {
		p.proven.Store(true)
	}
}

// discardIdle closes the idle connections after a request has failed on one. The others are likely to be as
// bad, and go-redis would hand them out one timeout after another. It returns false if new connections have
// been no better since the last time, and then does it only now and then, as they may be the user's.
func (p *pool) discardIdle(sent protocol.Time, now func() protocol.Time) (first bool) {
	p.discarding <- struct{}{}
	defer func() { <-p.discarding }()
	last := protocol.Time(p.discarded.Load())
	if sent < last {
		return true // another sender has seen to it
	}
	if first = p.proven.Swap(false); first || sent.Sub(last) > 2*p.timeout {
		p.closeIdle()
		p.discarded.Store(int64(now()))
	}
	return first
}

// closeIdle gives a command no time at all on each idle connection, since go-redis closes one only when a
// command fails on it.
func (p *pool) closeIdle() {
	hasty := p.rdb.WithTimeout(time.Nanosecond)
	options := hasty.Options()
	options.Limiter = nil // these failures must not open the user's circuit breaker
	options.CredentialsProviderContext = func(context.Context) (_, _ string, _ error) { return "", "", errors.ErrUnsupported }
	ctx, cancel := context.WithTimeout(p.ctx, p.timeout/2)
	defer cancel()
	for left := options.PoolSize; left > 0 && ctx.Err() == nil; {
		idle := min(int(p.rdb.PoolStats().IdleConns), left)
		if left -= idle; idle == 0 {
			return
		}
		var pings sync.WaitGroup // side by side, since the user's hooks may be slow
		for range idle {
			conn := hasty.EphemeralConn()
			defer conn.Close() // held until the end, or the pool's new connections would be taken in place of old ones
			pings.Go(func() { _ = conn.Ping(ctx) })
		}
		pings.Wait()
	}
}
