package node

import (
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// A waiter asks again every PollInterval, and loses its place on a node that has not heard from it
// for WaiterLife. That is also the longest that dead waiters, however many, hold up the next.
const (
	PollInterval = 275 * time.Millisecond
	WaiterLife   = 400 * time.Millisecond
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
	wantedUntil atomic.Int64 // since the clock's epoch
	subscribing atomic.Bool  // keepListening is running
	listening   atomic.Bool
}

// Listen keeps a subscription to wake-ups for a while, and reports whether they are arriving.
func (n *Node) Listen() bool {
	n.wantedUntil.Store(int64(n.config.Now().Sub(n.clock.epoch) + listenLinger))
	if !n.subscribing.Swap(true) {
		n.config.Go(n.keepListening)
	}
	return n.listening.Load()
}

func (n *Node) wanted() bool {
	return n.ctx.Err() == nil && int64(n.config.Now().Sub(n.clock.epoch)) < n.wantedUntil.Load()
}

func (n *Node) keepListening() error {
	defer n.subscribing.Store(false)
	for n.wanted() {
		delay := resubscribeDelay
		if n.isUp() && isRefusal(n.listen()) {
			delay = listenLinger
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
// go-redis never waits for the pong, and so keeps a connection that has silently died.
func (n *Node) listen() error {
	subscription := n.rdb.Subscribe(n.ctx)
	defer subscription.Close()
	defer n.listening.Store(false)
	err := subscription.Subscribe(n.ctx, channelPrefix+n.config.ClientID)
	for silence, answerDue := time.Duration(0), true; err == nil && n.wanted(); {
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
			n.config.Woken(n.index, 0) // whatever was sent before now is lost
		case *redis.Message:
			n.config.Woken(n.index, callOf(message.Payload))
		}
	}
	return err
}
