package netfault

import (
	"bytes"
	"math/rand/v2"
	"net"
	"time"
)

const (
	// The one-way delay of a simulated message lies between these.
	minJitter = 50 * time.Microsecond
	maxJitter = 250 * time.Microsecond

	// linger is how long replies are still read once the client has gone. Closing a
	// socket with unread replies resets it, and the node could lose the last requests.
	linger = time.Second

	readSize = 16 << 10
)

// connection is one relayed connection.
type connection struct {
	client, node      net.Conn
	requests, replies *flow
	silent            bool // neither end will hear from the other again
}

// flow is one direction of a connection.
type flow struct {
	route   *Route
	path    *direction
	jitter  *rand.Rand
	changed chan struct{}

	queue  []message
	held   bool
	broken bool // has lost a message, so no more are queued
	gap    bool // has lost a queued message, so those behind it may not pass
}

// message is one write, or the end of the stream if data is nil.
type message struct {
	data []byte
	due  time.Time // before the route's delay

	carried time.Time // when a throttled route will have carried it; zero until its turn
	rest    bool      // continues a write that the throttle split
}

// start relays between client and node. The caller holds mu.
func (r *Route) start(client, node net.Conn) {
	c := &connection{client: client, node: node, requests: r.newFlow(&r.toNode), replies: r.newFlow(&r.toClient)}
	c.requests.held = r.holdNew
	r.connections[c] = struct{}{}

	repliesEnded := make(chan struct{})
	r.running.Go(func() { c.requests.collect(client) })
	r.running.Go(func() { c.replies.collect(node) })
	r.running.Go(func() {
		defer close(repliesEnded)
		c.replies.forward(client, nil)
		r.mu.Lock()
		defer r.mu.Unlock()
		// Behind a cut, the client does not learn that the node has gone.
		if !c.replies.broken {
			client.Close()
		}
	})
	r.running.Go(func() {
		c.requests.forward(node, &r.requests)
		r.mu.Lock()
		silent := c.silent
		r.mu.Unlock()
		if !silent {
			hangUp(node)
		}
		<-repliesEnded
		client.Close()
		node.Close()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.connections, c)
	})
}

// hangUp tells the node that the client has gone.
func hangUp(node net.Conn) {
	if half, ok := node.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // fails only if the node has gone already
	}
	_ = node.SetReadDeadline(time.Now().Add(linger))
}

func (r *Route) newFlow(path *direction) *flow {
	f := &flow{route: r, path: path, changed: make(chan struct{}, 1)}
	if r.simulated {
		f.jitter = rand.New(rand.NewPCG(r.seeds.Uint64(), r.seeds.Uint64()))
	}
	return f
}

func (f *flow) wake() {
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

// collect queues what arrives from source, up to and including its end.
func (f *flow) collect(source net.Conn) {
	buffer := make([]byte, readSize)
	for {
		n, err := source.Read(buffer)
		if n > 0 {
			f.enqueue(bytes.Clone(buffer[:n]))
		}
		if err != nil {
			f.enqueue(nil)
			return
		}
	}
}

func (f *flow) enqueue(data []byte) {
	due := time.Now()
	if f.jitter != nil {
		due = due.Add(minJitter + time.Duration(f.jitter.Int64N(int64(maxJitter-minJitter))))
	}
	f.route.mu.Lock()
	defer f.route.mu.Unlock()
	if f.path.cut {
		f.broken = true
	}
	if f.broken && data != nil {
		return
	}
	f.queue = append(f.queue, message{data: data, due: due})
	if len(f.queue) == 1 {
		f.wake()
	}
}

// forward writes each message to sink when it is due, adding to count unless that is
// nil. It returns at the end of the stream.
func (f *flow) forward(sink net.Conn, count *int) {
	for {
		data, intact := f.next(count)
		if data == nil {
			return
		}
		if intact {
			// After a failure the stream is still drained, and the reader of sink ends it.
			_, _ = sink.Write(data)
		}
	}
}

// next waits until the first message is due, and reports whether it gets through.
func (f *flow) next(count *int) (data []byte, intact bool) {
	r := f.route
	r.mu.Lock()
	defer r.mu.Unlock()
	for !r.closed {
		if len(f.queue) == 0 || f.held {
			r.mu.Unlock()
			<-f.changed
			r.mu.Lock()
			continue
		}
		wait := time.Until(f.queue[0].due.Add(r.delay / 2))
		if wait <= 0 {
			wait = f.throttle()
		}
		if wait > 0 {
			r.mu.Unlock()
			f.sleep(wait)
			r.mu.Lock()
			continue
		}
		first := f.queue[0]
		f.queue = f.queue[1:]
		if f.path.cut {
			f.lose()
		}
		if first.data != nil && !first.rest && !f.gap && count != nil {
			*count++
		}
		return first.data, !f.gap
	}
	return nil, false
}

// lose loses what is queued, and all that follows. The caller holds mu.
func (f *flow) lose() { f.broken, f.gap = true, true }

// sleep waits for at most d, and less if the route changes.
func (f *flow) sleep(d time.Duration) {
	// Go's timers can be a millisecond late, so the last stretch uses a better one.
	const lastStretch = 2 * time.Millisecond
	if !f.route.simulated {
		if d <= lastStretch {
			sleepPrecisely(d)
			return
		}
		d -= lastStretch
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-f.changed:
	}
}
