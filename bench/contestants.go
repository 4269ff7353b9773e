package main

import (
	"context"
	"errors"
	"io"
	"time"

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

// An unlocker is a lease made of a function.
type unlocker func(context.Context) error

func (u unlocker) Unlock(ctx context.Context) error { return u(ctx) }

// An opener connects to the nodes on behalf of the given number of goroutines.
type opener func(addrs []string, callers int) (locker, error)

// A contestant is a lock library with one choice of settings.
type contestant struct {
	name  string
	about string
	role  role
	// It has one of these: connect if it is redlock, and otherwise open.
	open    opener
	connect func(addrs []string, opts ...redlock.Option) (redlockLocker, error)
	// plainCommands are the data commands that it sends outside scripts.
	plainCommands []string
	onlyNodes     int         // the one number of nodes that it runs on; 0 for any
	etcd          *etcdSetup  // nil if it runs on Redis
	commandLine   commandLine // nil if it has none
}

type role int

const (
	peer    role = iota // a library to be compared with
	subject             // redlock itself
	floor               // bare traffic, which is no lock
)

func (c contestant) String() string { return c.name }

func (c contestant) dial(addrs []string, callers int, opts ...redlock.Option) (locker, error) {
	if c.connect != nil {
		return c.connect(addrs, opts...)
	}
	return c.open(addrs, callers)
}

// roleOf takes an unknown name, as a saved report may have, for a peer's.
func roleOf(name string) role {
	c, _ := find(contestants, name)
	return c.role
}

const (
	redlockOpen            = "redlock"
	redlockNew             = "redlock-new"
	redlockObserved        = "redlock-otel"
	redsyncDefault         = "redsync"
	redsyncFailFast        = "redsync-failfast"
	redsyncRueidis         = "redsync-rueidis"
	redsyncRueidisFailFast = "redsync-rueidis-failfast"
	redsyncTuned           = "redsync-tuned"
	redsyncRueidisTuned    = "redsync-rueidis-tuned"
	rueidislockDefault     = "rueidislock"
	rueidislockTuned       = "rueidislock-tuned"
	redislockDefault       = "redislock"
	redislockTuned         = "redislock-tuned"
	etcdDefault            = "etcd"
	etcdTuned              = "etcd-tuned"
	floorPing              = "floor-ping"
	floorSetDel            = "floor-set-del"
)

var contestants = []contestant{
	{name: redlockOpen, about: "default settings, from Open", role: subject, connect: openRedlock, commandLine: redlockRun},
	{name: redlockNew, about: "default settings, from New on default go-redis clients", role: subject, connect: newRedlock},
	{name: redlockObserved, about: "from Open, with redlockotel on the OpenTelemetry metrics SDK", role: subject, connect: openObserved},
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
	{name: rueidislockDefault, about: "one node; default settings, which keep three keys a lock", open: openRueidislock(false), onlyNodes: 1},
	{name: rueidislockTuned, about: "one node; one key a lock, NOLOOP tracking and the flush delay", open: openRueidislock(true), onlyNodes: 1},
	{name: redislockDefault, about: "one node; bsm/redislock on go-redis with a large pool and a 100 ms retry delay",
		open: openRedislock(100 * time.Millisecond), onlyNodes: 1},
	{name: redislockTuned, about: "one node; the same with a 3 ms retry delay", open: openRedislock(3 * time.Millisecond), onlyNodes: 1},
	{name: etcdDefault, about: "concurrency.Mutex with a session for each caller; default settings, data on disk",
		open: openEtcd, onlyNodes: etcdNodes, etcd: &etcdSetup{}, commandLine: etcdctlLock},
	{name: etcdTuned, about: "the same with its data in memory, and clients that talk only to the leader",
		open: openEtcd, onlyNodes: etcdNodes, etcd: &etcdSetup{dataRoot: "/dev/shm", leaderOnly: true}, commandLine: etcdctlLock},
	{name: floorPing, about: "no lock: two bare round trips to one node, on go-redis", role: floor, open: openPinger},
	{name: floorSetDel, about: "no lock: SET NX PX and DEL on every node, all callers in one pipeline", role: floor, open: openPiper,
		plainCommands: []string{"set", "del"}},
}

type redlockLocker struct {
	client *redlock.Client
	nodes  []*redis.Client // those that the client does not own
}

func openRedlock(addrs []string, opts ...redlock.Option) (redlockLocker, error) {
	client, err := redlock.Open(addrs, opts...)
	return redlockLocker{client: client}, err
}

func newRedlock(addrs []string, opts ...redlock.Option) (redlockLocker, error) {
	var nodes []*redis.Client
	for _, addr := range addrs {
		options, err := parseAddress(addr)
		if err != nil {
			return redlockLocker{}, errors.Join(err, closeAll(nodes))
		}
		nodes = append(nodes, redis.NewClient(options))
	}
	client, err := redlock.New(nodes, opts...)
	if err != nil {
		return redlockLocker{}, errors.Join(err, closeAll(nodes))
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
