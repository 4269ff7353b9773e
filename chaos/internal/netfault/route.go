// Package netfault relays connections over a path that can lose, delay, throttle and
// hold back their bytes.
package netfault

import (
	"math/rand/v2"
	"net"
	"sync"
	"time"
)

// Route is the network path from one client to one node.
type Route struct {
	dial      func() (net.Conn, error)
	simulated bool
	running   sync.WaitGroup

	mu          sync.Mutex // guards the rest, and the state of every connection
	seeds       *rand.Rand
	connections map[*connection]struct{}
	toNode      direction
	toClient    direction
	rate        int // bytes a second each way, if positive
	holdNew     bool
	delay       time.Duration
	requests    int
	closed      bool
}

// direction is the state that all of a route's connections share, one way.
type direction struct {
	cut       bool
	busyUntil time.Time // under a throttle
}

// NewRoute returns a route, in real time, to the node that dial reaches.
func NewRoute(dial func() (net.Conn, error)) *Route {
	return &Route{dial: dial, connections: map[*connection]struct{}{}}
}

// NewSimulatedRoute returns a route that is safe in virtual time. It gives each message
// a small delay of its own, drawn from seeds, which decides the order of events.
func NewSimulatedRoute(dial func() (net.Conn, error), seeds *rand.Rand) *Route {
	r := NewRoute(dial)
	r.simulated, r.seeds = true, seeds
	return r
}

// Dial connects to the node in memory.
func (r *Route) Dial() (net.Conn, error) {
	near, far := Pipe()
	if err := r.Relay(far); err != nil {
		return nil, err
	}
	return near, nil
}

// Relay takes over client and connects it to the node. On an error, client is closed.
func (r *Route) Relay(client net.Conn) error {
	node, err := r.dial()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		if !r.toNode.cut && !r.toClient.cut {
			client.Close()
			return err
		}
		// A refusal does not cross a cut either.
		var gone net.Conn
		node, gone = Pipe()
		gone.Close()
	}
	if r.closed {
		client.Close()
		node.Close()
		return net.ErrClosed
	}
	r.start(client, node)
	return nil
}

// CutRequests loses whatever the client sends.
func (r *Route) CutRequests() { r.change(func() { r.toNode.cut = true }, nil) }

// CutReplies loses whatever the node sends.
func (r *Route) CutReplies() { r.change(func() { r.toClient.cut = true }, nil) }

// Delay sets the added round-trip time, half of it each way.
func (r *Route) Delay(d time.Duration) { r.change(func() { r.delay = d }, nil) }

// Throttle limits each direction to a rate that all connections share. A rate that is not
// positive lifts the limit.
func (r *Route) Throttle(bytesPerSecond int) { r.change(func() { r.rate = bytesPerSecond }, nil) }

// Silence makes the present connections lose everything for good, even their closing.
func (r *Route) Silence() {
	r.change(nil, func(c *connection) {
		c.silent = true
		c.requests.lose()
		c.replies.lose()
	})
}

// Hold keeps back requests on present and future connections.
func (r *Route) Hold() {
	r.change(func() { r.holdNew = true }, func(c *connection) { c.requests.held = true })
}

// PassNew exempts future connections from Hold.
func (r *Route) PassNew() { r.change(func() { r.holdNew = false }, nil) }

// Deliver ends Hold and sends on what it kept.
func (r *Route) Deliver() {
	r.change(func() { r.holdNew = false }, func(c *connection) { c.requests.held = false })
}

// Reset drops the client's connections. Requests already on their way still arrive.
func (r *Route) Reset() { r.change(nil, func(c *connection) { c.client.Close() }) }

// Heal ends every fault, and drops the connections that lost bytes. Silent ones stay silent.
func (r *Route) Heal() {
	r.change(func() { r.toNode, r.toClient, r.holdNew, r.delay, r.rate = direction{}, direction{}, false, 0, 0 },
		func(c *connection) {
			c.requests.held = false
			if !c.silent && (c.requests.broken || c.replies.broken) {
				c.client.Close()
			}
		})
}

// Requests counts the client's writes that were passed to the node.
func (r *Route) Requests() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

// Close drops everything in transit and waits for the route's goroutines.
func (r *Route) Close() {
	r.change(func() { r.closed = true }, func(c *connection) {
		c.client.Close()
		c.node.Close()
	})
	r.running.Wait()
}

// change applies a change to the route and one to each connection, either of which may
// be nil, and has every waiting message looked at again.
func (r *Route) change(route func(), each func(*connection)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if route != nil {
		route()
	}
	for c := range r.connections {
		if each != nil {
			each(c)
		}
		c.requests.wake()
		c.replies.wake()
	}
}
