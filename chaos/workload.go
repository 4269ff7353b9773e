package chaos

import (
	"context"
	"time"

	"github.com/redlock/redlock/chaos/internal/history"
	"github.com/redlock/redlock/chaos/internal/worker"
)

// names are what all clients compete for, with every kind of lock.
var names = []string{"orders", "stock", "ledger"}

// anyTTL is well below the guard, at it, or beyond it.
func anyTTL(d dice) time.Duration { return pick(d, guard*3/20, guard*2/5, guard, guard, guard*5/2) }

// startCallers has every client lock at random until working ends.
func (t *trial) startCallers(working context.Context) {
	perClient, rest := 2, guard/3
	if t.Kind == Simulated {
		perClient, rest = 1, 2*guard
	}
	for i := range perClient * len(t.clients) {
		d, c := t.dice(callerStreams+i), t.clients[i%len(t.clients)]
		t.callers.Go(func() {
			for sleep(working, d.between(0, rest)) {
				t.use(c, d)
			}
		})
	}
}

// anyRequest asks for any kind of lock on name that the library has.
func (t *trial) anyRequest(d dice, name string) worker.Request {
	request := worker.Request{Names: []string{name}, TTL: anyTTL(d), Wait: pick(d, 0, time.Millisecond, guard/4, guard), Renew: d.chance(0.6)}
	if t.Library != nil {
		return request
	}
	if request.Wait > 0 {
		request.Call = pick(d, worker.ByLock, worker.ByLock, worker.ByLock, worker.ByDo, worker.ByLead)
	}
	request.Mode = pick(d, history.Mode{}, history.Mode{}, history.Mode{}, history.Mode{Shared: true}, history.Mode{Permits: 2})
	if other := pick(d, names...); d.chance(0.25) && request.Mode.Permits == 0 && other != name {
		request.Names = append(request.Names, other)
	}
	switch limit := d.between(guard/10, guard/2); d.IntN(10) {
	case 0:
		request.MinHold = limit
	case 1:
		request.MaxHold = limit
	}
	return request
}

// use takes one lock, works under it and gives it up.
func (t *trial) use(c *client, d dice) {
	request := t.anyRequest(d, pick(d, names...))
	length := d.between(0, pick(d, guard/50, guard/50, guard/10, guard/2))
	verb := pick(d, worker.Look, worker.Look, worker.Extend, worker.Reenter, worker.Downgrade, worker.Detach)
	heirs := []*client{pick(d, t.clients...), pick(d, t.clients...)}
	extension := anyTTL(d)

	h := c.lock(request)
	if h == nil {
		return
	}
	if t.Library == nil && d.chance(0.15) {
		t.lineUp(c, d, request.Names[0])
	}
	work := func() { sleep(t.ctx, length) }
	h.section(work)
	switch {
	case t.Library != nil:
	case verb == worker.Extend:
		h.request.TTL = extension
		h.order(verb)
		work()
	case verb == worker.Reenter && request.Mode.Exclusive():
		h.order(verb)
		work()
	case verb == worker.Downgrade && request.Mode.Exclusive() && request.MinHold == 0:
		h.downgrade()
		h.section(work)
	case verb == worker.Detach && request.MinHold == 0 && request.Call == worker.ByLock:
		h.order(verb)
		t.inherit(heirs, request, h.last.Ticket, work)
	}
	if request.Call == worker.ByLead {
		if h = h.campaign(request); h == nil {
			return
		}
		h.section(work)
	}
	h.unlock()
}

// lineUp has more calls of one client wait for a name and hold it briefly, so that it passes between them.
func (t *trial) lineUp(c *client, d dice, name string) {
	for range 3 {
		request := worker.Request{Names: []string{name}, TTL: anyTTL(d), Wait: d.between(guard/10, guard), Renew: true}
		request.Mode.Shared = d.chance(0.2)
		length := d.between(0, guard/100)
		t.callers.Go(func() { c.hold(request, func() { sleep(t.ctx, length) }) })
	}
}

// inherit has several clients race to resume one ticket, if there is one.
func (t *trial) inherit(heirs []*client, request worker.Request, ticket string, work func()) {
	if request.Ticket, request.Wait = ticket, 0; ticket == "" {
		return
	}
	for _, heir := range heirs {
		t.callers.Go(func() { heir.hold(request, work) })
	}
}

// hold runs work under a lock, and reports whether that was granted.
func (c *client) hold(request worker.Request, work func()) bool {
	h := c.lock(request)
	if h != nil {
		h.section(work)
		h.unlock()
	}
	return h != nil
}
