package main

import (
	"context"
	"errors"
	"io"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
)

// A locker is one client of a lock library. It is safe for concurrent use.
type locker interface {
	// Lock waits until it holds name or ctx ends.
	Lock(ctx context.Context, name string) (lease, error)
	// Close finishes the unlock work that is still in flight, then disconnects.
	Close() error
}

type lease interface {
	Unlock(ctx context.Context) error
}

// An opener connects to the nodes on behalf of the given number of goroutines.
type opener func(addrs []string, callers int) (locker, error)

// A contestant is a lock library with one choice of settings.
type contestant struct {
	name  string
	about string
	open  opener
	// plainCommands are the data commands that it sends outside scripts.
	plainCommands []string
}

func (c contestant) String() string { return c.name }

const (
	redlockOpen            = "redlock"
	redlockNew             = "redlock-new"
	redsyncDefault         = "redsync"
	redsyncFailFast        = "redsync-failfast"
	redsyncRueidis         = "redsync-rueidis"
	redsyncRueidisFailFast = "redsync-rueidis-failfast"
	redsyncTuned           = "redsync-tuned"
	redsyncRueidisTuned    = "redsync-rueidis-tuned"
)

var contestants = []contestant{
	{name: redlockOpen, about: "default settings, from Open", open: openRedlock},
	{name: redlockNew, about: "default settings, from New on default go-redis clients", open: newRedlock},
	redsyncContestant(redsyncDefault, "default settings, on go-redis with a pool large enough for the callers",
		redsyncSettings{dial: dialGoRedis}),
	redsyncContestant(redsyncFailFast, "fail-fast, on go-redis with that pool, deadlines and no resending",
		redsyncSettings{dial: dialImpatientGoRedis, failFast: true}),
	redsyncContestant(redsyncRueidis, "on rueidis with one connection a node and, from 16 callers, a 20 µs flush delay",
		redsyncSettings{dial: dialRueidis}),
	redsyncContestant(redsyncRueidisFailFast, "fail-fast, on the same rueidis",
		redsyncSettings{dial: dialRueidis, failFast: true}),
	redsyncContestant(redsyncTuned, "1-5 ms retry delay, on go-redis",
		redsyncSettings{dial: dialGoRedis, quickRetry: true}),
	redsyncContestant(redsyncRueidisTuned, "1-5 ms retry delay, on the same rueidis",
		redsyncSettings{dial: dialRueidis, quickRetry: true}),
}

type redlockLocker struct {
	client *redlock.Client
	nodes  []*redis.Client // those that the client does not own
}

func openRedlock(addrs []string, _ int) (locker, error) {
	client, err := redlock.Open(addrs)
	if err != nil {
		return nil, err
	}
	return redlockLocker{client: client}, nil
}

func newRedlock(addrs []string, _ int) (locker, error) {
	nodes := make([]*redis.Client, len(addrs))
	for i, addr := range addrs {
		nodes[i] = redis.NewClient(&redis.Options{Addr: addr})
	}
	client, err := redlock.New(nodes)
	if err != nil {
		return nil, errors.Join(err, closeAll(nodes))
	}
	return redlockLocker{client, nodes}, nil
}

func (l redlockLocker) Lock(ctx context.Context, name string) (lease, error) {
	return l.client.Lock(ctx, name)
}

func (l redlockLocker) Close() error {
	return errors.Join(l.client.Close(), closeAll(l.nodes))
}

func closeAll[C io.Closer](closers []C) (err error) {
	for _, c := range closers {
		err = errors.Join(err, c.Close())
	}
	return err
}
