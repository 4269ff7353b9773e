package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/go-redsync/redsync/v4"
	driver "github.com/go-redsync/redsync/v4/redis"
	goredisdriver "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	rueidisdriver "github.com/go-redsync/redsync/v4/redis/rueidis"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis/rueidiscompat"
)

// flushLimit bounds the wait for the requests that fail-fast left behind, so
// that redsync is not charged for its timeouts on a frozen node.
const flushLimit = 50 * time.Millisecond

type redsyncSettings struct {
	dial       func(addr string, callers int) (redsyncNode, error)
	failFast   bool
	quickRetry bool
}

func redsyncContestant(name, about string, settings redsyncSettings) contestant {
	return contestant{name: name, about: about, open: settings.open, plainCommands: []string{"set"}}
}

func (s redsyncSettings) open(addrs []string, callers int) (locker, error) {
	// By default Lock gives up after 32 tries. Here it waits, as every locker does.
	l := &redsyncLocker{options: []redsync.Option{redsync.WithTries(math.MaxInt), redsync.WithFailFast(s.failFast)}}
	if s.quickRetry {
		l.options = append(l.options, redsync.WithRetryDelayFunc(func(int) time.Duration {
			return time.Millisecond + rand.N(4*time.Millisecond)
		}))
	}
	var pools []driver.Pool
	for _, addr := range addrs {
		node, err := s.dial(addr, callers)
		if err != nil {
			return nil, errors.Join(err, l.Close())
		}
		l.nodes = append(l.nodes, node)
		pool := node.pool
		if s.failFast { // nothing else returns with requests in flight
			pool = countedPool{pool, &l.inFlight}
		}
		pools = append(pools, pool)
	}
	l.client = redsync.New(pools...)
	return l, nil
}

type redsyncNode struct {
	pool       driver.Pool
	disconnect func()
}

func dialGoRedis(addr string, callers int) (redsyncNode, error) {
	return goRedisNode(dialPooled(addr, callers, nil))
}

// dialImpatientGoRedis gives up on a dead or frozen node as soon as go-redis can.
func dialImpatientGoRedis(addr string, callers int) (redsyncNode, error) {
	return goRedisNode(dialPooled(addr, callers, func(o *redis.Options) {
		o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = true, -1, 1
	}))
}

func goRedisNode(client *redis.Client, err error) (redsyncNode, error) {
	if err != nil {
		return redsyncNode{}, err
	}
	return redsyncNode{goredisdriver.NewPool(client), func() { client.Close() }}, nil
}

func dialRueidis(addr string, callers int) (redsyncNode, error) {
	client, err := dialPipelined(addr, callers)
	if err != nil {
		return redsyncNode{}, err
	}
	// rueidis's Close waits up to a second for a frozen node. That is not unlock work.
	return redsyncNode{rueidisdriver.NewPool(rueidiscompat.NewAdapter(client)), func() { go client.Close() }}, nil
}

type redsyncLocker struct {
	client   *redsync.Redsync
	options  []redsync.Option
	nodes    []redsyncNode
	inFlight atomic.Int64
}

func (l *redsyncLocker) Lock(ctx context.Context, name string) (lease, error) {
	mutex := l.client.NewMutex(name, l.options...)
	if err := mutex.LockContext(ctx); err != nil {
		return nil, err
	}
	return redsyncLease{mutex}, nil
}

func (l *redsyncLocker) Close() error {
	for start := time.Now(); l.inFlight.Load() > 0 && time.Since(start) < flushLimit; {
		time.Sleep(100 * time.Microsecond)
	}
	for _, node := range l.nodes {
		node.disconnect()
	}
	return nil
}

type redsyncLease struct{ mutex *redsync.Mutex }

func (l redsyncLease) Unlock(ctx context.Context) error {
	_, err := l.mutex.UnlockContext(ctx)
	return err
}

// A countedPool counts requests in flight: redsync borrows a connection for each.
type countedPool struct {
	driver.Pool
	inFlight *atomic.Int64
}

func (p countedPool) Get(ctx context.Context) (driver.Conn, error) {
	conn, err := p.Pool.Get(ctx)
	if err != nil {
		return nil, err
	}
	p.inFlight.Add(1)
	return countedConn{conn, p.inFlight}, nil
}

type countedConn struct {
	driver.Conn
	inFlight *atomic.Int64
}

func (c countedConn) Close() error {
	c.inFlight.Add(-1)
	return c.Conn.Close()
}
