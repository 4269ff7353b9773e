package chaos

import (
	"strings"
	"time"

	"github.com/redlock/redlock/chaos/internal/history"
	"github.com/redlock/redlock/chaos/internal/worker"
)

// holding is a lease that is being recorded. One goroutine uses it, and ends with unlock or campaign.
type holding struct {
	*client
	holder  *life
	request worker.Request
	last    worker.Outcome
	asked   time.Duration
	keep    bool // renewal is to keep it
	entry   int  // in the history's leases
}

// lock returns nil if the lock was refused.
func (c *client) lock(request worker.Request) *holding {
	current := c.enter()
	return c.take(current, worker.Order{Verb: worker.Lock, Request: request}, c.trial.Now())
}

// take passes an order that may be granted a lease, for a call that the life has counted.
func (c *client) take(l *life, order worker.Order, asked time.Duration) *holding {
	outcome, ok := c.do(l, order)
	if !ok || outcome.Lease == 0 {
		l.calls.Done()
		return nil
	}
	request := order.Request
	h := &holding{client: c, holder: l, request: request, asked: asked, last: outcome}
	// A shorter lease can run out within the node timeout that a silent connection costs.
	h.keep = request.Renew && request.MaxHold == 0 && request.TTL >= guard
	h.record(history.Lease{Begin: outcome.At, MinHold: request.MinHold})
	return h
}

func (h *holding) record(lease history.Lease) {
	lease.Client, lease.Names, lease.Mode = h.index, h.request.Names, h.request.Mode
	lease.Token, lease.Asked, lease.End, lease.Context = h.last.Token, h.asked, h.last.Until, h.last.Context
	lease.Bulk = strings.HasPrefix(lease.Names[0], bulkPrefix)
	h.trial.Edit(func(all *history.History) {
		h.entry, all.Leases = len(all.Leases), append(all.Leases, lease)
	})
}

// endAt records the lease's end, and what its holder last said of it.
func (h *holding) endAt(end time.Duration) {
	h.trial.Edit(func(all *history.History) {
		lease := &all.Leases[h.entry]
		lease.End, lease.Context, lease.Lost = end, h.last.Context, h.keep && h.last.Lost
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
	case verb == worker.Unlock || verb == worker.Return || verb == worker.Detach:
		h.last.Until = min(h.last.Until, sent)
	}
	h.endAt(h.last.Until)
	return ok && outcome.At < outcome.Until
}

func (h *holding) unlock() {
	h.order(worker.Unlock)
	h.holder.calls.Done()
}

// campaign has the function of Lead return, and returns the call's next lease, if it gets one.
func (h *holding) campaign(request worker.Request) *holding {
	asked := h.trial.Now()
	h.order(worker.Return)
	return h.take(h.holder, worker.Order{Verb: worker.Campaign, Lease: h.last.Lease, Request: request}, asked)
}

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
