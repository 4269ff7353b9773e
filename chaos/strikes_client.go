package chaos

import (
	"math"

	"github.com/redlock/redlock/chaos/internal/history"
	"github.com/redlock/redlock/chaos/internal/worker"
)

var (
	closeClient = redlockOnly(closeVictim)
	revoke      = redlockOnly(revokeVictim)
)

// redlockOnly is for a fault that needs more of a lock than a [Library] has.
func redlockOnly(f fault) fault {
	return func(e *episode) func() {
		if e.Library != nil {
			return func() {}
		}
		return f(e)
	}
}

func pauseClient(e *episode) func() {
	return func() { e.inject(history.Fault{Kind: "client pause", Client: e.victim.index}, e.victim.pause) }
}

func killClient(e *episode) func() {
	return func() {
		e.inject(history.Fault{Kind: "client kill", Client: e.victim.index}, func() func() {
			gone := e.victim.kill()
			return func() {
				<-gone
				e.must(e.victim.start(e.dice))
			}
		})
	}
}

// closeVictim mostly closes the client under a function of Do or Lead, which winds down until the episode
// is over. That may be before or after its lease runs out.
func closeVictim(e *episode) func() {
	e.request.Call = pick(e.dice, worker.ByLock, worker.ByDo, worker.ByLead)
	return func() {
		e.inject(history.Fault{Kind: "client close", Client: e.victim.index}, func() func() { return e.victim.close(e.dice) })
	}
}

// revokeVictim has the bystander take the victim's name away, as an operator would.
func revokeVictim(e *episode) func() {
	return func() {
		e.inject(history.Fault{Kind: "revoke", Client: e.bystander.index, Name: e.request.Names[0], Effect: history.LosesData}, func() func() {
			e.revokedUntil.Store(math.MaxInt64)
			returned := make(chan struct{})
			e.callers.Go(func() {
				defer close(returned)
				e.bystander.tell(worker.Order{Verb: worker.Revoke, Request: e.request})
			})
			return func() {
				await(e.ctx, returned, recovery)
				e.revokedUntil.Store(int64(e.Now() + guard)) // a frozen node has yet to hear of it
			}
		})
	}
}
