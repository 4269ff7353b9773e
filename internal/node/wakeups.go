package node

import (
	"context"
	"sync"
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
	pingInterval     = 5 * time.Second
	resubscribeDelay = 500 * time.Millisecond
	deniedDelay      = 30 * time.Second
)

// wakeups is the part of a Node that listens for the turns of this client's waiters.
type wakeups struct {
	subscribe sync.Once
	listening atomic.Bool
}

// Listen subscribes to wake-ups, if that has not been done, and reports whether they are arriving.
func (n *Node) Listen() bool {
	n.subscribe.Do(func() { n.config.Go(n.keepListening) })
	return n.listening.Load()
}

func (n *Node) keepListening() error {
	for n.ctx.Err() == nil {
		delay := resubscribeDelay
		if n.isUp() && isRefusal(n.listen()) {
			delay = deniedDelay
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

// listen reads one subscription until it fails. It does its own pings, because go-redis never waits
// for the pong, and so keeps a connection that has silently died.
func (n *Node) listen() error {
	subscription := n.rdb.Subscribe(n.ctx)
	defer subscription.Close()
	defer n.listening.Store(false)
	stop := context.AfterFunc(n.ctx, func() { subscription.Close() })
	defer stop()
	if err := subscription.Subscribe(n.ctx, channelPrefix+n.config.ClientID); err != nil {
		return err
	}
	for answerDue := true; ; {
		patience := pingInterval
		if answerDue {
			patience = n.config.Timeout
		}
		message, err := subscription.ReceiveTimeout(n.ctx, patience)
		if isTimeout(err) && !answerDue {
			answerDue, err = true, subscription.Ping(n.ctx)
		} else {
			answerDue = false
		}
		if err != nil {
			return err
		}
		switch message := message.(type) {
		case *redis.Subscription:
			n.listening.Store(true)
			n.config.Woken(n.index, 0) // whatever was sent before now is lost
		case *redis.Message:
			n.config.Woken(n.index, callOf(message.Payload))
		}
	}
}
