package chaos

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redlock/redlock/chaos/internal/history"
	"github.com/redlock/redlock/chaos/internal/worker"
)

// The lock allows a node's clock to gain 1% on a client's. Together these stay just within that.
const (
	maxClientDrift = 0.003
	maxNodeDrift   = 0.006
)

// client is one user of the lock, with its own link. A new life begins each time it is killed.
type client struct {
	trial *trial
	index int
	link  *Link

	mu      sync.Mutex
	life    *life
	resumed chan struct{} // nil unless it is paused
	pauses  int
}

// life is one worker, from its start until it is killed or the run ends.
type life struct {
	worker.Worker
	ctx  context.Context
	end  context.CancelFunc
	gone chan struct{} // closed once the worker is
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

// holding is a lease that is being recorded. One goroutine uses it.
type holding struct {
	*client
	holder  *life
	request worker.Request
	last    worker.Outcome
	asked   time.Duration
	entry   int // in the history's leases
}

// lock returns nil if the lock was refused.
func (c *client) lock(request worker.Request) *holding {
	current, _ := c.state()
	asked := c.trial.Now()
	outcome, ok := c.do(current, worker.Order{Verb: worker.Lock, Request: request})
	if !ok || outcome.Lease == 0 {
		return nil
	}
	h := &holding{client: c, holder: current, request: request, asked: asked, last: outcome}
	h.record(history.Lease{Begin: outcome.At, MinHold: request.MinHold})
	return h
}

func (h *holding) record(lease history.Lease) {
	lease.Client, lease.Names, lease.Mode = h.index, h.request.Names, h.request.Mode
	lease.Token, lease.Asked, lease.End, lease.Context = h.last.Token, h.asked, h.last.Until, h.last.Context
	h.trial.Edit(func(all *history.History) {
		h.entry, all.Leases = len(all.Leases), append(all.Leases, lease)
	})
}

// endAt records the lease's end, and what its holder last said of its context.
func (h *holding) endAt(end time.Duration) {
	h.trial.Edit(func(all *history.History) {
		lease := &all.Leases[h.entry]
		lease.End, lease.Context = end, h.last.Context
	})
}

// order records the lease's new end, and reports whether the lease is valid. The lease of a client
// that dies lasts as long as it last said, unless it may have been given up since.
func (h *holding) order(verb worker.Verb) bool {
	sent := h.trial.Now()
	outcome, ok := h.do(h.holder, worker.Order{Verb: verb, Lease: h.last.Lease, Request: h.request})
	switch {
	case ok:
		h.last = outcome
	case h.asked < time.Duration(h.trial.revokedUntil.Load()):
		h.last.Until = min(h.last.Until, h.last.At)
	case verb == worker.Unlock || verb == worker.Detach:
		h.last.Until = min(h.last.Until, sent)
	}
	h.endAt(h.last.Until)
	return ok && outcome.At < outcome.Until
}

func (h *holding) unlock() { h.order(worker.Unlock) }

// downgrade records the rest of a write lease as a read lease.
func (h *holding) downgrade() {
	if !h.order(worker.Look) {
		return
	}
	h.endAt(h.last.At)
	h.request.Mode.Shared = true
	h.record(history.Lease{Begin: h.last.At, Downgraded: true})
	h.order(worker.Downgrade)
}

// section runs work under the lease, between a read of the first name's counter and, for an exclusive
// lease, a write. The holder checks its lease before it writes, but a pause is taken to come at the
// worst moment: just after that check.
func (h *holding) section(work func()) {
	name := h.request.Names[0]
	if !h.request.Mode.Exclusive() {
		h.trial.Peek(name)
		work()
		return
	}
	_, before := h.state()
	write := h.trial.Increment(name, h.last.Token)
	work()
	valid := h.order(worker.Look)
	if _, after := h.state(); valid || after != before && !h.holder.isDead() {
		write()
	}
}
