package chaos

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/chaos/internal/worker"
)

// Library is a lock for [Run] to test in place of redlock. It is asked for exclusive locks on one name
// at a time, and its clients' clocks are not skewed.
type Library struct {
	Name string
	// SingleNode gives the lock one node instead of a quorum.
	SingleNode bool
	// Open returns one client. The caller closes the nodes.
	Open func(nodes []*redis.Client) Locker
}

// Locker is one client of a [Library]. It must be safe for concurrent use.
type Locker interface {
	// TryLock makes one attempt. Any error counts as a refusal.
	TryLock(ctx context.Context, name string, ttl time.Duration) (Lease, error)
}

// Lease is one grant of a [Locker].
type Lease interface {
	// Token is the fencing token, or 0 if the library has none.
	Token() int64
	// Until is the time until which the library says that the lease is exclusive.
	Until() time.Time
	Unlock(ctx context.Context) error
}

// PlainLock is SET NX PX on one master, released only by its owner: the lock that a failover breaks.
func PlainLock() *Library {
	return &Library{Name: "SET NX PX", SingleNode: true, Open: func(nodes []*redis.Client) Locker { return plainLocker{nodes[0]} }}
}

type plainLocker struct{ node *redis.Client }

func (l plainLocker) TryLock(ctx context.Context, name string, ttl time.Duration) (Lease, error) {
	lease := plainLease{l.node, name, rand.Text(), time.Now().Add(ttl)}
	return lease, l.node.Do(ctx, "SET", name, lease.owner, "NX", "PX", ttl.Milliseconds()).Err()
}

type plainLease struct {
	node        *redis.Client
	name, owner string
	until       time.Time
}

func (plainLease) Token() int64       { return 0 }
func (l plainLease) Until() time.Time { return l.until }

func (l plainLease) Unlock(ctx context.Context) error {
	const release = `return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`
	return l.node.Eval(ctx, release, []string{l.name}, l.owner).Err()
}

// polling makes a Locker wait by trying again.
type polling struct{ Locker }

const pollInterval = 50 * time.Millisecond

func (p polling) Lock(ctx context.Context, request worker.Request) (worker.Lease, error) {
	for {
		if lease, err := p.TryLock(ctx, request.Names[0], request.TTL); err == nil {
			return lease, nil
		}
		if request.Wait == 0 || !sleep(ctx, pollInterval) {
			return nil, nil
		}
	}
}

func (polling) Close() error { return nil }

const redlockName = "redlock"

// name and open treat a nil Library as redlock.
func (l *Library) name() string {
	if l == nil {
		return redlockName
	}
	return l.Name
}

func (l *Library) open(nodes []*redis.Client, settings worker.Settings) (worker.Locker, error) {
	if l == nil {
		return worker.OpenRedlock(nodes, settings)
	}
	return polling{l.Open(nodes)}, nil
}

// served maps the name of each library that this program's worker processes know to the *Library.
var served sync.Map

// ServeWorker must be called at the start of main or TestMain by a program that runs a [Plan] of kind
// [Real], because each client is then the same program run again. In such a process it takes orders
// and exits; in any other it returns at once. Pass it the libraries that the plans name, apart from
// [PlainLock].
func ServeWorker(libraries ...*Library) {
	for _, library := range append([]*Library{nil, PlainLock()}, libraries...) {
		served.Store(library.name(), library)
	}
	if !worker.IsChild() {
		return
	}
	err := worker.Serve(func(nodes []*redis.Client, settings worker.Settings) (worker.Locker, error) {
		library, ok := served.Load(settings.Library)
		if !ok {
			return nil, errors.New("ServeWorker was not given this library")
		}
		return library.(*Library).open(nodes, settings)
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos worker:", err)
		os.Exit(1)
	}
	os.Exit(0)
}
