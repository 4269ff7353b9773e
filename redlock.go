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
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/internal/line"
	"github.com/redlock/redlock/internal/node"
	"github.com/redlock/redlock/internal/schedule"
)

// Client takes locks on one set of nodes. Share one in a process: its calls share round trips.
type Client struct {
	config
	id       string
	started  time.Time
	quorum   quorum
	clock    nodeClock
	lines    line.Lines
	leases   *schedule.Schedule[*Lease]
	calls    atomic.Uint64
	attempts chan struct{} // holds a value for each attempt in progress
	owned    []*redis.Client
	open     context.Context // ends when Close begins
	stop     context.CancelFunc
	closing  sync.RWMutex // orders the start of a call against Close
	running  sync.WaitGroup
	closed   sync.Once

	reporting sync.Mutex
	reported  []NodeState // guarded by reporting
	stalling  atomic.Bool // a Lock has logged that it waits for a majority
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
	addrs, err := addressesOf(nodes)
	if err != nil {
		return nil, err
	}
	return newClient(config, nodes, addrs), nil
}

// Open is like [New] for nodes given as host:port or as redis://, rediss://, valkey:// or unix:// URLs.
// The client owns its connections.
func Open(urls []string, opts ...Option) (*Client, error) {
	config, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	var nodes []*redis.Client
	for i, url := range urls {
		options, err := node.ParseAddress(url)
		if err == nil && config.tls != nil {
			err = node.Secure(options, config.tls)
		}
		if err != nil {
			closeAll(nodes)
			return nil, invalid("", "address %d of %d %v", i+1, len(urls), err)
		}
		nodes = append(nodes, node.Connect(options, config.nodeTimeout))
	}
	addrs, err := addressesOf(nodes)
	if err != nil {
		closeAll(nodes)
		return nil, err
	}
	c := newClient(config, nodes, addrs)
	c.owned = nodes
	return c, nil
}

func closeAll(nodes []*redis.Client) {
	for _, rdb := range nodes {
		_ = rdb.Close() // all it can report is a connection that had already failed
	}
}

// addressesOf names the nodes, and refuses a list that is empty or plainly repeats one.
func addressesOf(nodes []*redis.Client) ([]string, error) {
	if len(nodes) == 0 {
		return nil, invalid("", "no nodes were given")
	}
	addrs := make([]string, len(nodes))
	for i, rdb := range nodes {
		if rdb == nil {
			return nil, invalid("", "node %d of %d is nil", i+1, len(nodes))
		}
		addrs[i] = rdb.Options().Addr
		if addrs[i] == "FailoverClient" { // what go-redis calls every Sentinel client
			addrs[i] = fmt.Sprintf("sentinel group %d", i+1)
		}
		for j := range i {
			if nodes[j] == rdb || addrs[j] == addrs[i] {
				return nil, invalid("", "nodes %d and %d are both %s; list each server once", j+1, i+1, addrs[j])
			}
		}
	}
	return addrs, nil
}

func newClient(config config, nodes []*redis.Client, addrs []string) *Client {
	c := &Client{config: config, id: node.NewClientID(), started: config.now(), leases: schedule.New[*Lease](config.now)}
	c.attempts = make(chan struct{}, maxAttempts)
	c.open, c.stop = context.WithCancel(context.Background())
	shared := &node.Config{
		ClientID: c.id,
		Nodes:    len(nodes),
		Guard:    c.guard,
		Timeout:  c.nodeTimeout,
		Now:      c.now,
		Go:       c.quorum.group.Go,
		Woken:    c.lines.Wake,
		Changed:  c.nodeChanged,
	}
	for i, rdb := range nodes {
		c.quorum.nodes = append(c.quorum.nodes, node.New(i, addrs[i], rdb, shared))
	}
	c.clock.nodes, c.reported = c.quorum.nodes, make([]NodeState, len(nodes))
	c.quorum.group.Go(func() error {
		c.leases.Run(c.open, (*Lease).tick)
		return nil
	})
	return c
}

// Close ends every wait with [ErrClosed], ends and releases every lease, and waits for those releases
// to reach the nodes that are up. No goroutine of the client outlives it. A repeat does nothing.
func (c *Client) Close() error {
	c.closed.Do(func() {
		c.closing.Lock()
		c.stop()
		c.closing.Unlock()
		c.running.Wait()
		for _, lease := range c.leases.Tasks() {
			lease.lose(newError(lease.name, ErrClosed, "the client was closed while it held the lock").interrupted(ErrLost))
		}
		c.quorum.flush()
		for _, n := range c.quorum.nodes {
			n.Stop()
		}
		closeAll(c.owned)
		_ = c.quorum.group.Wait() // its goroutines report through replies, and return nil
	})
	return nil
}

// begin admits a call that Close must wait for, unless Close has begun. The call ends with running.Done.
func (c *Client) begin() bool {
	c.closing.RLock()
	defer c.closing.RUnlock()
	if c.open.Err() != nil {
		return false
	}
	c.running.Add(1)
	return true
}

// Lock waits for the lock until ctx ends, through outages and restart guards too. Waiters are served in
// order of arrival, across processes. ctx bounds only the wait: the lease keeps its values, not its
// deadline.
//
// If ctx ends, the error matches both ctx's error and the last reason to wait, [ErrBusy] or
// [ErrNoQuorum]. If waiting cannot help, as with a wrong password, ErrNoQuorum comes at once. A call
// that fails leaves nothing behind.
func (c *Client) Lock(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	return c.acquire(ctx, name, opts, true)
}

// TryLock takes the lock if it is free and nobody is waiting for it, and otherwise fails with
// [ErrBusy] or [ErrNoQuorum]. Of several calls that race for a free lock, exactly one gets it.
func (c *Client) TryLock(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	return c.acquire(ctx, name, opts, false)
}

// Do waits for the lock as [Client.Lock] does, runs fn, and unlocks, even if fn panics. fn's context
// ends when ctx or the lease does. If the lease was lost meanwhile, the error matches [ErrLost] as
// well as fn's own. A release that could not be confirmed is no error here: the work was exclusive.
func (c *Client) Do(ctx context.Context, name string, fn func(context.Context, *Lease) error, opts ...LockOption) error {
	if fn == nil {
		return invalid(name, "the function is nil")
	}
	lease, err := c.Lock(ctx, name, opts...)
	if err != nil {
		return err
	}
	return lease.run(ctx, fn)
}

func (l *Lease) run(ctx context.Context, fn func(context.Context, *Lease) error) (err error) {
	defer func() {
		if lost := l.Unlock(ctx); errors.Is(lost, ErrLost) && !errors.Is(err, lost) {
			err = errors.Join(err, lost)
		}
	}()
	return fn(l.bind(ctx), l)
}
