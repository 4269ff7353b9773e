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
}

// flow is one direction of a connection.
type flow struct {
	route   *Route
	cut     *bool // the route's switch for this direction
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
}

// start relays between client and node. The caller holds mu.
func (r *Route) start(client, node net.Conn) {
	c := &connection{client: client, node: node, requests: r.newFlow(&r.cutRequests), replies: r.newFlow(&r.cutReplies)}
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
		if half, ok := node.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite() // fails only if the node has gone already
		}
		_ = node.SetReadDeadline(time.Now().Add(linger))
		<-repliesEnded
		client.Close()
		node.Close()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.connections, c)
	})
}

func (r *Route) newFlow(cut *bool) *flow {
	f := &flow{route: r, cut: cut, changed: make(chan struct{}, 1)}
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
	if *f.cut {
		f.broken = true
	}
	if f.broken && data != nil {
		return
	}
	f.queue = append(f.queue, message{data, due})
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
		if wait := time.Until(f.queue[0].due.Add(r.delay / 2)); wait > 0 {
			r.mu.Unlock()
			f.sleep(wait)
			r.mu.Lock()
			continue
		}
		data, f.queue = f.queue[0].data, f.queue[1:]
		if *f.cut {
			f.broken, f.gap = true, true
		}
		if data != nil && !f.gap && count != nil {
			*count++
		}
		return data, !f.gap
	}
	return nil, false
}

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
