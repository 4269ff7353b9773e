package node

import (
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

const (
	// readSlice is how often a subscription looks up from its read. Closing it from outside instead
	// can block on go-redis's lock for the whole of a handshake with a silent node.
	readSlice        = 100 * time.Millisecond
	pingInterval     = 5 * time.Second
	resubscribeDelay = 500 * time.Millisecond
	// listenLinger is how long a subscription outlasts the last waiter, and how long a refusal stands.
	listenLinger = 30 * time.Second
)

// wakeups is the part of a Node that listens for the turns of this client's waiters.
type wakeups struct {
	wantedUntil atomic.Int64 // a protocol.Time
	subscribing atomic.Bool  // keepListening is running
	listening   atomic.Bool
}

// Listen keeps a subscription to wake-ups for a while, and reports whether they are arriving.
func (n *Node) Listen(now protocol.Time) bool {
	n.wantedUntil.Store(int64(now.Add(listenLinger)))
	if !n.subscribing.Swap(true) {
		n.config.Go(n.keepListening)
	}
	return n.listening.Load()
}

func (n *Node) wanted() bool {
	return n.ctx.Err() == nil && int64(n.config.Now()) < n.wantedUntil.Load()
}

func (n *Node) keepListening() error {
	defer n.subscribing.Store(false)
	for n.wanted() {
		delay := resubscribeDelay
		if n.isUp() {
			if err := n.listen(); isRefusal(err) {
				delay = listenLinger
			} else if err == nil {
				continue
			}
		}
		select {
		case <-time.After(delay):
		case <-n.ctx.Done():
		}
	}
	return nil
}

func (n *Node) isUp() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.down == nil
}

// listen reads one subscription until it fails or is not wanted. It does its own pings, because
// go-redis never waits for the pong, and so keeps a connection that has silently died. It ends when the
// pool's connections are discarded, since its own is likely to be as bad.
func (n *Node) listen() error {
	discarded := n.pool.discarded.Load()
	subscription := n.pool.rdb.Subscribe(n.ctx)
	defer subscription.Close()
	defer n.listening.Store(false)
	err := subscription.Subscribe(n.ctx, wire.ChannelPrefix+n.config.ClientID)
	for silence, answerDue := time.Duration(0), true; err == nil && n.wanted() && n.pool.discarded.Load() == discarded; {
		message, failure := subscription.ReceiveTimeout(n.ctx, readSlice)
		switch silence += readSlice; {
		case failure == nil:
			silence, answerDue = 0, false
		case !isTimeout(failure) || answerDue && silence > n.config.Timeout:
			err = failure
		case !answerDue && silence >= pingInterval:
			silence, answerDue, err = 0, true, subscription.Ping(n.ctx)
		}
		switch message := message.(type) {
		case *redis.Subscription:
			n.listening.Store(true)
			n.config.Woken(n.ID, 0) // whatever was sent before now is lost
		case *redis.Message:
			n.config.Woken(n.ID, wire.CallOf(message.Payload))
		}
	}
	return err
}
