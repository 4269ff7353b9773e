// Package chaos starts clusters of Redis nodes that can be broken on purpose.
//
// A [Cluster] breaks nodes, and a [Link] breaks one client's network path to them. The
// same calls work on three kinds of cluster: [StartEmbedded] needs only Go,
// [StartSimulated] runs in the virtual time of testing/synctest, and [StartReal] runs
// redis-server processes. A cluster only ever breaks servers that it started.
//
// [Run] does the whole job for a lock: it plays one of the [Scenarios] against redlock
// or another [Library], and checks the recorded history.
//
// Nodes are numbered from 0. Every method is safe for concurrent use.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/redlock/redlock/internal/freeport"
)

var errClosed = errors.New("the cluster is closed")

// Cluster is a set of independent Redis masters.
type Cluster struct {
	nodes     []*node
	ports     []io.Closer // keep the nodes' addresses theirs while they are dead
	simulated bool
	seed      uint64
	password  string

	mu     sync.Mutex
	links  []*Link
	closed bool
}

// host is the machine behind one node's address. Calls other than addr and dial are
// made one at a time, and only in a state in which they make sense.
type host interface {
	addr() string
	dial() (net.Conn, error)
	start(stale bool) error
	kill() error // the server is dead even if its files could not be removed
	setFrozen(frozen bool) error
	setRefusing(refusing bool) error
	snapshot() error
	flush() error
	evict() error
	lagReplica() error
	promoteReplica() error
	close() error
}

// start adds n running hosts to the cluster.
func (c *Cluster) start(n int, newHost func(i int) (host, error)) (*Cluster, error) {
	if n < 1 {
		return nil, fmt.Errorf("chaos: a cluster needs at least one node, got %d", n)
	}
	for i := range n {
		h, err := newHost(i)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("chaos: start node %d: %w", i, err), c.Close())
		}
		admin := c.clientOptions(h.addr(), h.dial)
		admin.DialerRetries = 1
		c.nodes = append(c.nodes, &node{host: h, admin: redis.NewClient(admin)})
		if !c.simulated {
			reservation, err := freeport.Reserve(h.addr())
			if err != nil {
				return nil, errors.Join(fmt.Errorf("chaos: reserve the port of node %d: %w", i, err), c.Close())
			}
			c.ports = append(c.ports, reservation)
		}
	}
	return c, nil
}

// clientOptions are go-redis's defaults, apart from what virtual time needs. Only a
// simulated cluster uses dial.
func (c *Cluster) clientOptions(addr string, dial func() (net.Conn, error)) *redis.Options {
	opts := &redis.Options{Addr: addr, Password: c.password}
	if c.simulated {
		opts.Dialer = func(context.Context, string, string) (net.Conn, error) { return dial() }
		// Waiting for a connection uses a process-wide pool of timers, and a timer that
		// passes from one bubble to the next is fatal.
		opts.PoolSize = 256
		// Otherwise NewClient looks the address up.
		opts.MaintNotificationsConfig = &maintnotifications.Config{
			Mode:         maintnotifications.ModeDisabled,
			EndpointType: maintnotifications.EndpointTypeNone,
		}
	}
	return opts
}

// Addrs returns the nodes' own addresses, which restarts do not change. No link lies
// between them and a client. In a simulated cluster they are only labels.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.nodes))
	for i, n := range c.nodes {
		addrs[i] = n.host.addr()
	}
	return addrs
}

// Node returns a client of node i that no link's faults affect. The cluster closes it.
func (c *Cluster) Node(i int) *redis.Client { return c.nodes[i].admin }

// Close closes the cluster's clients and links, stops its nodes and removes their
// files. Later calls do nothing.
func (c *Cluster) Close() error {
	c.mu.Lock()
	links, repeated := slices.Clone(c.links), c.closed
	c.closed = true
	c.mu.Unlock()
	if repeated {
		return nil
	}
	for _, link := range links {
		link.close()
	}
	var err error
	for _, n := range c.nodes {
		err = errors.Join(err, n.close())
	}
	for _, port := range c.ports {
		err = errors.Join(err, port.Close())
	}
	if c.simulated && len(c.nodes) > 0 {
		// go-redis redials a dead node once a second and only then sees that it was
		// closed. A bubble must not end before that.
		time.Sleep(2 * time.Second)
	}
	return err
}
