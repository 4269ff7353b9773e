package chaos

import (
	"fmt"

	"github.com/redlock/redlock/chaos/internal/history"
	"github.com/redlock/redlock/chaos/internal/worker"
)

// harmlessFaults must not cost a renewing lease.
var harmlessFaults = []fault{
	silence, silence, silence,
	redlockOnly(overload),
	redlockOnly(breakHook), redlockOnly(breakHook),
}

// needRenewal makes half of the episodes ones in which the victim reaches every node, and keeps its lease
// only by renewing it.
func (e *episode) needRenewal() {
	if e.chance(0.5) {
		e.moment, e.length, e.bare = midLease, guard*11/10, false
		e.request.TTL, e.request.Renew, e.request.MaxHold = guard, true, 0
	}
}

func (e *episode) harmless(kind string, nodes []int) history.Fault {
	return history.Fault{Kind: kind, Client: e.victim.index, Nodes: nodes, Effect: history.Harmless}
}

// silence outlasts the episode: the connections stay silent until their client gives them up.
func silence(e *episode) func() {
	e.needRenewal()
	if e.chance(0.5) {
		e.victim.tell(worker.Order{Verb: worker.FillPools})
	}
	nodes := pick(e.dice, e.targets, e.majority, e.allNodes())
	return func() {
		e.inject(e.harmless("silent connections", nodes), func() func() {
			e.victim.link.Silence(nodes...)
			return func() {}
		})
	}
}

// breakHook has the victim's observer or logger stall, or panic, for the length of the episode. Another
// of its leases runs out meanwhile, so that there is a loss to report.
func breakHook(e *episode) func() {
	e.needRenewal()
	hook := worker.HookFault{Hook: pick(e.dice, worker.Observer, worker.Logger), Panics: e.chance(0.3)}
	return func() {
		hook.Length = e.length
		e.inject(e.harmless(hook.String(), nil), func() func() {
			e.victim.tell(worker.Order{Verb: worker.BreakHook, Hook: hook})
			brief := worker.Request{Names: []string{bulkPrefix + "brief"}, TTL: guard / 10}
			e.callers.Go(func() { e.victim.hold(brief, func() { sleep(e.ctx, 2*brief.TTL) }) })
			return func() {}
		})
	}
}

const (
	// bulkPrefix starts the names that are taken only to give a client more to do.
	bulkPrefix = "bulk:"
	// bytesPerLease is what a throttled link carries each second for each lease of an overload: enough for
	// its renewals, but not for a backlog of repeated ones.
	bytesPerLease = 1000
)

// bulkNames is how many names an overload takes. Embedded nodes get slow with many keys.
var bulkNames = map[Kind]int{Simulated: 32, Embedded: 32, Real: 500}

// overload has the victim take many other names at once, mostly over throttled links. Then it, or the
// rival, waits for each of them.
func overload(e *episode) func() {
	e.needRenewal()
	count, waiter, throttled := bulkNames[e.Kind], pick(e.dice, e.victim, e.rival), e.chance(0.75)
	return func() {
		e.inject(e.harmless("overload", nil), func() func() {
			if throttled {
				e.victim.link.Throttle(count * bytesPerLease)
			}
			healed := make(chan struct{})
			for i := range count {
				request := worker.Request{Names: []string{fmt.Sprint(bulkPrefix, i)}, TTL: guard, Wait: e.length, Renew: true}
				e.callers.Go(func() {
					e.victim.hold(request, func() {
						e.callers.Go(func() { waiter.hold(request, func() {}) })
						<-healed
					})
				})
			}
			return func() { close(healed) }
		})
	}
}
