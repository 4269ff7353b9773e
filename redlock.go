// Package redlock is a distributed lock on a majority of independent Redis masters.
//
// A [Client] takes a lock with [Client.Lock], [Client.TryLock] or [Client.Do] and gets a [Lease]. The
// lease renews itself, carries a fencing token, and has a context that ends before anyone else can be
// granted the lock. Nodes that restart, fail over or evict keys are kept from voting until the leases
// they may have forgotten have run out. docs/protocol.md states each promise and its limits.
//
// Every exported type is safe for concurrent use.
package redlock

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/internal/line"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/topology"
	"github.com/redlock/redlock/internal/wire"
)

// The decisions are in internal/protocol, and this package is the goroutines, timers and mutexes around
// them. Mutexes are taken in this order, and no logger or observer runs under any of them:
//
//	a grant's, the lines', then one of: a round's, a node's, a schedule's, the reporter's

// Client takes locks on one set of nodes. Share one in a process: its calls share round trips.
type Client struct {
	config
	id       string
	clock    clock
	quorum   quorum
	keeper   keeper
	lines    line.Lines
	reporter reporter
	calls    atomic.Uint64 // numbers them
	polling  atomic.Int64  // how many of them wait in the nodes' queues
	attempts chan struct{} // holds a value for each attempt in progress

	open       context.Context // ends when Close begins
	beginClose context.CancelFunc
	disconnect func()
	closing    sync.RWMutex // orders the start of a call against Close
	running    sync.WaitGroup
	closeOnce  sync.Once
	closeErr   error
}

// New returns a client of the given nodes, which must be independent masters. It does no I/O and does
// not change the nodes. Add any hooks to them before, and close them after the client.
func New(nodes []*redis.Client, opts ...Option) (*Client, error) {
	config, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	if config.tls != nil {
		return nil, invalid("", "WithTLSConfig is for Open; with New, set TLSConfig on each redis.Client")
	}
	given, err := topology.Of(nodes)
	if err != nil {
		return nil, invalid("", "%v", err)
	}
	return newClient(config, given), nil
}

// Open is like [New] for nodes given as host:port or as redis://, rediss://, valkey:// or unix:// URLs.
// The client owns its connections.
func Open(urls []string, opts ...Option) (*Client, error) {
	config, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	opened, err := topology.Open(urls, config.tls, config.nodeTimeout)
	if err != nil {
		return nil, invalid("", "%v", err)
	}
	return newClient(config, opened), nil
}

func newClient(config config, nodes topology.Topology) *Client {
	c := &Client{config: config, id: wire.NewClientID(), attempts: make(chan struct{}, maxAttempts), disconnect: nodes.Close}
	c.open, c.beginClose = context.WithCancel(context.Background())
	c.clock.start(config.readClock)
	c.reporter.start(&c.config, &c.clock, len(nodes.Masters))
	c.quorum.start(nodes.Masters, &c.clock, node.Config{
		ClientID: c.id, Guard: c.validity.Guard, Timeout: c.nodeTimeout, Woken: c.woken, Changed: c.reporter.nodeChanged,
	})
	c.keeper.start(&c.clock, &c.quorum.group)
	return c
}

// woken passes on a node's wake-up. One for all calls is dropped if that many polls would be beyond the budget.
func (c *Client) woken(by protocol.NodeID, call uint64) {
	if call != 0 || c.polling.Load() <= protocol.FullRatePollers {
		c.lines.Wake(by, call)
	}
}

// Lock waits for the lock until ctx ends, through outages and restart guards too. Waiters are served in
// order of arrival, across processes. ctx bounds only the wait: the lease keeps its values, not its
// deadline.
//
// If ctx ends, the error matches both ctx's error and the last reason to wait, [ErrBusy] or
// [ErrNoQuorum]. If waiting cannot help, as with a wrong password, ErrNoQuorum comes at once. A call
// that fails leaves nothing behind.
func (c *Client) Lock(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	return c.take(ctx, name, opts, waits)
}

// TryLock takes the lock if it is free and nobody is waiting for it, and otherwise fails with
// [ErrBusy] or [ErrNoQuorum]. Of several calls that race for a free lock, exactly one gets it.
func (c *Client) TryLock(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	return c.take(ctx, name, opts, tries)
}

// Do waits for the lock as [Client.Lock] does, runs fn, and unlocks, even if fn panics. fn's context
// ends when ctx or the lease does. If the lease was lost meanwhile, the error matches [ErrLost] as
// well as fn's own. A release that could not be confirmed is no error here: the work was exclusive.
func (c *Client) Do(ctx context.Context, name string, fn func(context.Context, *Lease) error, opts ...LockOption) error {
	if fn == nil {
		return invalid(name, "the function is nil")
	}
	lease, err := c.take(ctx, name, opts, runs)
	if err != nil {
		return err
	}
	return runUnder(ctx, lease, fn)
}

func runUnder(ctx context.Context, lease *Lease, fn func(context.Context, *Lease) error) (err error) {
	defer func() {
		if lost := lease.Unlock(ctx); errors.Is(lost, ErrLost) && !errors.Is(err, lost) {
			err = errors.Join(err, lost)
		}
	}()
	return fn(lease.bind(ctx), lease)
}
