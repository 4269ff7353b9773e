package chaos

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/chaos/internal/netfault"
)

// Link is one client's own network path to every node. Its faults touch no other link.
//
// Each fault applies to the given nodes, or to all of them if none is given; a number
// that is not a node's panics. Faults add up, and last until Heal. A stream is never
// corrupted: a connection that has lost bytes passes no later ones, and Heal drops it.
//
// A new connection starts with a handshake, and a fault hits that first. To lose the
// reply to a command, or to hold the command back, use the client once beforehand.
type Link struct {
	routes  []*netfault.Route
	clients []*redis.Client
	addrs   []string
	stops   []func()
}

// NewLink returns a healthy link, which lasts until the cluster is closed. Like
// httptest.NewServer, it panics if it cannot listen on the loopback interface.
func (c *Cluster) NewLink() *Link {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := &Link{}
	for i, n := range c.nodes {
		var route *netfault.Route
		addr := n.host.addr()
		if c.simulated {
			stream := uint64(len(c.links)*len(c.nodes) + i)
			route = netfault.NewSimulatedRoute(n.host.dial, rand.New(rand.NewPCG(c.seed, stream)))
		} else {
			route = netfault.NewRoute(n.host.dial)
			addr = l.proxy(route)
		}
		l.routes = append(l.routes, route)
		l.clients = append(l.clients, redis.NewClient(c.clientOptions(addr, route.Dial)))
	}
	c.links = append(c.links, l)
	if c.closed {
		l.close()
	}
	return l
}

// proxy opens a loopback port that leads to route, and returns its address.
func (l *Link) proxy(route *netfault.Route) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(fmt.Sprintf("chaos: new link: %v", err))
	}
	l.stops = append(l.stops, netfault.Accept(listener, func(conn net.Conn) {
		_ = route.Relay(conn) // the client sees its connection close
	}))
	addr := listener.Addr().String()
	l.addrs = append(l.addrs, addr)
	return addr
}

// Clients returns a client of each node, through this link. Every call returns the same
// clients, and the cluster closes them.
func (l *Link) Clients() []*redis.Client { return slices.Clone(l.clients) }

// Addrs returns a loopback address for each node, through this link, or nil in a
// simulated cluster. While a node is dead, connections to its address close at once.
func (l *Link) Addrs() []string { return slices.Clone(l.addrs) }

// Cut silently loses everything, both ways.
func (l *Link) Cut(nodes ...int) {
	l.CutRequests(nodes...)
	l.CutReplies(nodes...)
}

// CutRequests silently loses what the client sends.
func (l *Link) CutRequests(nodes ...int) { l.each(nodes, (*netfault.Route).CutRequests) }

// CutReplies silently loses what the nodes send. Commands still run.
func (l *Link) CutReplies(nodes ...int) { l.each(nodes, (*netfault.Route).CutReplies) }

// Delay sets the added round-trip time to d, half of it each way. Messages are delayed
// side by side, as by distance, so a pipeline pays once.
func (l *Link) Delay(d time.Duration, nodes ...int) {
	l.each(nodes, func(r *netfault.Route) { r.Delay(d) })
}

// Throttle lets the path to each node carry at most bytesPerSecond each way. Its
// connections take turns, and what waits is queued without limit, so a write never
// blocks. A rate that is not positive lifts the limit.
func (l *Link) Throttle(bytesPerSecond int, nodes ...int) {
	l.each(nodes, func(r *netfault.Route) { r.Throttle(bytesPerSecond) })
}

// Silence makes the connections that are open now lose everything, both ways, as when a
// NAT has forgotten them. Neither end learns that the other has closed. New connections
// work, and Heal does not bring back or drop the silent ones.
func (l *Link) Silence(nodes ...int) { l.each(nodes, (*netfault.Route).Silence) }

// HoldRequests keeps back what the client sends until Deliver or Heal, even if the
// client closes its connection meanwhile.
func (l *Link) HoldRequests(nodes ...int) { l.each(nodes, (*netfault.Route).Hold) }

// PassNew exempts connections made from now on from HoldRequests, so that their
// requests overtake the held ones.
func (l *Link) PassNew(nodes ...int) { l.each(nodes, (*netfault.Route).PassNew) }

// Deliver ends HoldRequests and sends on what it kept. It does not wait for those
// requests to run. Other faults stay.
func (l *Link) Deliver(nodes ...int) { l.each(nodes, (*netfault.Route).Deliver) }

// Reset drops the client's connections. Requests that are held or on their way still arrive.
func (l *Link) Reset(nodes ...int) { l.each(nodes, (*netfault.Route).Reset) }

// Heal ends every fault but Silence, and delivers held requests.
func (l *Link) Heal(nodes ...int) { l.each(nodes, (*netfault.Route).Heal) }

// Requests counts the client's writes that have reached node i, handshakes included. A
// pipeline is one write, unless it is over 16 KiB.
func (l *Link) Requests(i int) int { return l.routes[i].Requests() }

func (l *Link) each(nodes []int, fault func(*netfault.Route)) {
	if len(nodes) == 0 {
		for _, route := range l.routes {
			fault(route)
		}
	}
	for _, i := range nodes {
		fault(l.routes[i])
	}
}

func (l *Link) close() {
	for _, stop := range l.stops {
		stop()
	}
	// Routes go first: closing a client can wait for a call that is stuck behind a cut.
	l.each(nil, (*netfault.Route).Close)
	for _, client := range l.clients {
		client.Close()
	}
}
