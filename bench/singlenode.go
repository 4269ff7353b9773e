package main

import (
	"context"
	"time"

	"github.com/bsm/redislock"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis/rueidislock"
)

// peerTTL is redlock's default, for what has no default of its own.
const peerTTL = 10 * time.Second

type rueidisLocker struct{ client rueidislock.Locker }

func openRueidislock(tuned bool) opener {
	return func(addrs []string, callers int) (locker, error) {
		connection, err := rueidisOptions(addrs[0])
		if err != nil {
			return nil, err
		}
		options := rueidislock.LockerOption{ClientOption: connection}
		if tuned {
			options.KeyMajority, options.NoLoopTracking = 1, true
			options.TryNextAfter = time.Second // it is also the limit on one request, which a crowd exceeds
			options.ClientOption.MaxFlushDelay = flushDelay(callers)
		}
		client, err := rueidislock.NewLocker(options)
		return rueidisLocker{client}, err
	}
}

func (l rueidisLocker) Lock(ctx context.Context, name string) (lease, error) {
	// The library unlocks when the context ends, and here that bounds only the wait.
	holding, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, abandon)()
	_, unlock, err := l.client.WithContext(holding, name)
	if err != nil {
		return nil, err
	}
	return unlocker(func(context.Context) error {
		unlock()
		return nil
	}), nil
}

func (l rueidisLocker) Close() error {
	l.client.Close()
	return nil
}

type redislockLocker struct {
	*redis.Client
	locks   *redislock.Client
	options *redislock.Options
}

// openRedislock needs a retry delay, because by default the library does not wait at all.
func openRedislock(retryDelay time.Duration) opener {
	return func(addrs []string, callers int) (locker, error) {
		rdb, err := dialPooled(addrs[0], callers, nil)
		if err != nil {
			return nil, err
		}
		return redislockLocker{rdb, redislock.New(rdb), &redislock.Options{RetryStrategy: redislock.LinearBackoff(retryDelay)}}, nil
	}
}

func (l redislockLocker) Lock(ctx context.Context, name string) (lease, error) {
	held, err := l.locks.Obtain(ctx, name, peerTTL, l.options)
	if err != nil {
		return nil, err
	}
	return unlocker(held.Release), nil
}
