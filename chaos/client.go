package chaos

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redlock/redlock/chaos/internal/worker"
)

// The lock allows a node's clock to gain 1% on a client's. Together these stay just within that.
const (
	maxClientDrift = 0.003
	maxNodeDrift   = 0.006
)

// client is one user of the lock, with its own link. A new life begins each time it is killed
// or closed.
type client struct {
	trial *trial
	index int
	link  *Link

	mu      sync.Mutex
	life    *life
	resumed chan struct{} // nil unless it is paused
	pauses  int
}

// life is one worker, from its start until it is killed, or closed and done with, or the run ends.
type life struct {
	worker.Worker
	ctx  context.Context
	end  context.CancelFunc
	gone chan struct{} // closed once the worker is
	// calls counts the lock calls that are waiting or holding.
	calls sync.WaitGroup
}

func newLife(ctx context.Context, w worker.Worker) *life {
	l := &life{Worker: w, gone: make(chan struct{})}
	l.ctx, l.end = context.WithCancel(ctx)
	context.AfterFunc(l.ctx, func() {
		defer close(l.gone)
		w.Close()
	})
	return l
}

func (l *life) isDead() bool { return l.ctx.Err() != nil }

func (c *client) start(d dice) error {
	t := c.trial
	settings := worker.Settings{
		Library: t.Library.name(), Addrs: c.link.Addrs(), Guard: guard,
		Clock: worker.Clock{Epoch: t.Epoch()}, RealTime: t.Kind != Simulated,
	}
	if offset, gain := pick(d, 0, -time.Hour, time.Hour), pick(d, 0, -maxClientDrift, maxClientDrift); t.Library == nil {
		settings.Clock.Offset, settings.Clock.Gain = offset, gain
	}
	w, err := c.open(settings)
	if err != nil {
		return fmt.Errorf("chaos: client %d: %w", c.index, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.life = newLife(t.ctx, w)
	return nil
}

func (c *client) open(settings worker.Settings) (worker.Worker, error) {
	if c.trial.Kind == Real {
		return worker.Spawn(settings)
	}
	locker, err := c.trial.Library.open(c.link.Clients(), settings)
	if err != nil {
		return nil, err
	}
	return worker.Local(locker, settings), nil
}

// state waits while the client is paused, and returns its life and how often it has been paused.
func (c *client) state() (*life, int) {
	for {
		c.mu.Lock()
		current, resumed, pauses := c.life, c.resumed, c.pauses
		c.mu.Unlock()
		if resumed == nil {
			return current, pauses
		}
		<-resumed
	}
}

// enter waits while the client is paused, and counts a lock call against its life.
func (c *client) enter() *life {
	c.state()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.life.calls.Add(1)
	return c.life
}

// pause stops the client's callers, and its process. Within this process the lock's own goroutines
// cannot be stopped, so nothing that they send leaves until the link is healed.
func (c *client) pause() (resume func()) {
	current, _ := c.state()
	resumed := make(chan struct{})
	c.mu.Lock()
	c.resumed, c.pauses = resumed, c.pauses+1
	c.mu.Unlock()
	remote, isRemote := current.Worker.(*worker.Remote)
	if isRemote {
		c.trial.must(remote.SetFrozen(true))
	} else {
		c.link.HoldRequests()
	}
	return func() {
		if isRemote {
			c.trial.must(remote.SetFrozen(false))
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.resumed = nil
		close(resumed)
	}
}

// kill ends the client with its locks still held. Within this process it is closed behind a cut, which
// must stay until gone is closed.
func (c *client) kill() (gone <-chan struct{}) {
	if c.trial.Kind != Real {
		c.link.Cut()
	}
	current, _ := c.state()
	current.end()
	return current.gone
}

// close calls the lock's Close. The closed life answers for its leases until the last is unlocked, which
// may be after restart has begun the next.
func (c *client) close(d dice) (restart func()) {
	closing, _ := c.state()
	replaced := make(chan struct{})
	c.trial.callers.Go(func() {
		c.do(closing, worker.Order{Verb: worker.CloseClient})
		<-replaced
		closing.calls.Wait()
		closing.end()
		<-closing.gone
	})
	return func() {
		defer close(replaced)
		c.trial.must(c.start(d))
	}
}

// tell passes an order to the client's present life.
func (c *client) tell(order worker.Order) {
	current, _ := c.state()
	c.do(current, order)
}

// do passes an order to a life of the client, and reports whether that lived to answer.
func (c *client) do(l *life, order worker.Order) (worker.Outcome, bool) {
	c.state()
	outcome, err := l.Do(order)
	if l.isDead() {
		return outcome, false
	}
	if err != nil {
		c.trial.abort(fmt.Errorf("chaos: client %d: %w", c.index, err))
	}
	return outcome, err == nil
}
