package chaos

import (
	"slices"
	"time"

	"github.com/redlock/redlock/chaos/internal/history"
	"github.com/redlock/redlock/chaos/internal/worker"
)

// A fixed episode has a course of its own, in place of episode.run.
type fixed func(*episode)

// playFailover is the worst case for a quorum: the node that fails over is one of a bare majority.
func playFailover(e *episode) {
	e.request = worker.Request{Names: names[:1], TTL: 5 * guard, Wait: recovery, Renew: true}
	e.moment, e.length, e.bare, e.targets = midLease, guard/2, true, e.majority[:1]
	e.run(failOver)
}

// playCrowd has three clients ask for one of two permits, each through a different bare majority, so
// that no node need see more than two of them.
func playCrowd(e *episode) {
	request := worker.Request{Names: e.request.Names[:1], Mode: history.Mode{Permits: 2}, TTL: guard, Wait: guard / 4}
	ring := e.allNodes()
	over := make(chan struct{})
	for _, c := range []*client{e.victim, e.rival, e.bystander} {
		e.onLink("partition", c, ring[len(e.majority):], (*Link).Cut)
		ring = slices.Concat(ring[len(e.majority):], ring[:len(e.majority)])
		e.callers.Go(func() { c.hold(request, func() { <-over }) })
		sleep(e.ctx, guard/50)
	}
	sleep(e.ctx, request.Wait)
	e.heal()
	close(over)
}

// outlasting is the TTL of a lock that must not come free by running out within its episode. It still
// does so within recovery.
const outlasting = recovery * 2 / 3

// playRefusedRelease has the victim unlock while the nodes refuse writes, and demands the lock once they
// accept them. Nobody else uses the name.
func playRefusedRelease(e *episode) {
	const patience = outlasting / 2
	request := worker.Request{Names: []string{"refunds"}, TTL: outlasting, Wait: patience, Renew: true}
	if e.chance(0.5) { // so that the victim has queued
		e.callers.Go(func() { e.rival.hold(request, func() { sleep(e.ctx, guard/10) }) })
		sleep(e.ctx, guard/50)
	}
	h := e.victim.lock(request)
	if h == nil {
		return
	}
	e.targets = pick(e.dice, e.majority, e.allNodes())
	h.section(refuseWrites(e))
	h.unlock()
	sleep(e.ctx, e.length)
	e.heal()
	if !e.bystander.hold(request, func() {}) {
		e.stuck("%q was unlocked while writes were refused, and was not free %v after they were accepted", request.Names[0], patience)
	}
}

// abandoned asks for a name that only forced revokes use, so that they meet no holder but the victim.
func abandoned(ttl, wait time.Duration) worker.Request {
	return worker.Request{Names: []string{"exports"}, TTL: ttl, Wait: wait, Renew: true}
}

// playForcedRevokeOfTheDead kills the holder, whose next life clears the lock by force.
func playForcedRevokeOfTheDead(e *episode) {
	h := e.victim.lock(abandoned(outlasting, guard))
	if h == nil {
		return
	}
	killClient(e)()
	e.heal()
	h.unlock() // which reaches nobody
	h.endAt(min(h.last.Until, e.Now()))
	e.forceRevoke()
}

// playForcedRevokeOfTheLiving may let one waiter in beside the holder, but not both.
func playForcedRevokeOfTheLiving(e *episode) {
	e.victim.hold(abandoned(outlasting, guard), e.forceRevoke)
}

// forceRevoke has the victim revoke by force while two others wait. Its replies are lost from some round
// on, until a waiter has had time to get the lock; then its connections drop, so it sends that round again.
func (e *episode) forceRevoke() {
	const roundTrip = guard / 50
	request, over := abandoned(guard, 2*guard), make(chan struct{})
	defer close(over)
	// Revoking a free name first leaves the connections open and the scripts loaded.
	e.victim.tell(worker.Order{Verb: worker.ForceRevoke, Request: worker.Request{Names: []string{"unused"}}})
	for _, waiter := range []*client{e.rival, e.bystander} {
		e.callers.Go(func() { waiter.hold(request, func() { <-over }) })
	}
	sleep(e.ctx, guard/10)

	e.victim.link.Delay(roundTrip)
	returned := make(chan struct{})
	e.inject(history.Fault{Kind: "forced revoke", Client: e.victim.index, Name: request.Names[0], Effect: history.Forced}, func() func() {
		e.callers.Go(func() {
			defer close(returned)
			e.victim.tell(worker.Order{Verb: worker.ForceRevoke, Request: request})
		})
		return func() {}
	})
	sleep(e.ctx, roundTrip/2+time.Duration(e.IntN(2))*roundTrip)
	e.onLink("lost replies", e.victim, e.allNodes(), (*Link).CutReplies)
	sleep(e.ctx, e.between(roundTrip, guard/2))
	e.heal()
	await(e.ctx, returned, recovery)
	sleep(e.ctx, guard/4) // for the second waiter to find the name free, if it is
}
