package redlock

import (
	"errors"
	"time"

	"github.com/redlock/redlock/internal/line"
	"github.com/redlock/redlock/internal/protocol"
	"github.com/redlock/redlock/internal/wire"
)

// waiter is the part of a call that waits: in its client's line, and at the front of that in the nodes'
// queues. protocol.Waiter decides when it bids. What other goroutines may change is under the lines' mutex.
type waiter struct {
	*call
	place   line.Place
	plan    protocol.Waiter
	ticket  int64  // its time of arrival on the nodes' clock, once it may queue
	queued  bool   // an earlier operation may have put it in a node's queue
	polling bool   // it is counted in Client.polling
	reason  *Error // why it last had to wait
	succession
}

// lock returns a lease, or leaves nothing behind.
func (w *waiter) lock() (*Lease, error) {
	client := w.client
	first := client.lines.Enter(&w.place)
	last := w.wait(first)
	if w.polling {
		client.polling.Add(-1)
	}
	// The next in line joins the nodes' queues before this call can leave them, or release.
	if last.lease != nil {
		if next, _ := client.lines.Leave(&w.place, true, false, last.ballot.Room(w.mode)); next != nil {
			last.lease.grant.precede(next, last.ballot.Rival())
		}
		client.reporter.unstalled()
		return last.lease, nil
	}
	_, lineReason := client.lines.Leave(&w.place, false, w.polling, 0)
	w.abandonEarlyBid()
	w.leaveQueues()
	if !w.interrupted() {
		return nil, last.refusal
	}
	if w.reason == nil {
		w.reason, _ = errors.AsType[*Error](lineReason)
	}
	switch {
	case w.reason != nil:
		return nil, w.interruption(w.reason)
	case first:
		return nil, w.interruption(last.refusal)
	}
	return nil, w.interruption(newError(w.name, ErrBusy, "another call of this client was ahead"))
}

// wait returns the last outcome: a lease, a refusal that waiting cannot mend, or anything once the call is interrupted.
func (w *waiter) wait(atFront bool) (last outcome) {
	client := w.client
	for {
		if !atFront && !w.awaitFront() {
			return last
		}
		if early := w.takeOver(atFront); early != nil {
			last = w.conclude(early)
		} else {
			last = w.attempt(protocol.UntilWonOrLost, w.plan.Splits)
		}
		if last.lease != nil {
			return last
		}
		busy := last.ballot != nil && last.ballot.Busy()
		// An attempt that was cut short says nothing against the nodes.
		if !w.interrupted() || busy || last.ballot != nil && last.ballot.Hopeless() {
			w.reason = last.refusal
		}
		if w.interrupted() || last.refusal.futile(len(client.quorum.nodes)) {
			return last
		}
		if !busy {
			client.reporter.stalled(w.ctx, last.refusal)
		}
		if atFront = client.lines.Refused(&w.place, last.refusal); !atFront {
			w.leaveQueues()
		}
		if atFront && !w.awaitTurn(w.plan.Refused(w.startPolling(), last.ballot, busy && w.listen())) {
			return last
		}
	}
}

// awaitFront blocks until the call may bid. It returns false if the call is interrupted.
func (w *waiter) awaitFront() bool {
	for {
		active, woken, changed := w.client.lines.Poll(&w.place)
		switch {
		case active && w.behindHolder && len(woken) == 0:
			w.behindHolder = false
			conditions := w.startPolling()
			return w.awaitTurn(conditions.Now, w.plan.Behind(conditions, w.listen()))
		case active:
			return !w.interrupted()
		case !w.await(nil, changed):
			return false
		}
	}
}

// awaitTurn blocks until pollAt, or sooner if the nodes wake the call from listenAt on. It returns false if
// the call is interrupted.
func (w *waiter) awaitTurn(listenAt, pollAt protocol.Time) bool {
	client := w.client
	if deaf := listenAt.Sub(client.clock.now()); deaf > 0 {
		w.await(time.After(deaf), nil)
	}
	timer := time.NewTimer(pollAt.Sub(client.clock.now()))
	defer timer.Stop()
	for {
		_, woken, changed := client.lines.Poll(&w.place)
		if len(woken) > 0 {
			conditions := w.conditions()
			pause := w.plan.Woken(conditions, woken).Sub(conditions.Now)
			if timer.Reset(pause); pause <= 0 {
				break
			}
		}
		if !w.await(timer.C, changed) {
			break
		}
	}
	return !w.interrupted()
}

// startPolling counts the call among those that share the client's budget of polls.
func (w *waiter) startPolling() protocol.Conditions {
	if !w.polling {
		w.polling = true
		w.client.polling.Add(1)
	}
	return w.conditions()
}

// listen keeps the subscriptions to wake-ups going, and reports whether any works.
func (w *waiter) listen() (listening bool) {
	now := w.client.clock.now()
	for _, n := range w.client.quorum.nodes {
		listening = n.Listen(now) || listening
	}
	return listening
}

// placeFor returns where a bid queues if it is refused. A call that bids as it arrives has the bid's token
// as its ticket, which saves an argument.
func (w *waiter) placeFor(now protocol.Time, token int64) wire.Place {
	if w.ticket == 0 {
		if w.ticket = token; now.Sub(w.arrived) > time.Millisecond {
			w.ticket = w.client.quorum.timeAt(w.arrived)
		}
	}
	return wire.Place{Ticket: w.ticket, ExtraLife: w.plan.Pace(int(w.client.polling.Load()))}
}

func (w *waiter) leaveQueues() {
	if !w.queued {
		return
	}
	w.queued = false
	holder, claim := w.holder(), w.client.quorum.claim(w.keys)
	if w.bids == 0 {
		claim = w.join.Claim // so that it troubles only the nodes that it has joined
	}
	claim.End()
	w.client.quorum.tell(new(claim.Op(wire.Op{Verb: wire.Release, Queued: w.bids > 0, Value: holder.Value()})))
}
