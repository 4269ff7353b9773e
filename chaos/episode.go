package chaos

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock/chaos/internal/history"
	"github.com/redlock/redlock/chaos/internal/worker"
)

// moment is the point in the victim's lease at which faults strike.
type moment int

const (
	midLease moment = iota
	midAcquire
	midRelease
)

// flight is the round trip that the victim is given while faults are aimed at a call, to hit it on its way.
const flight = 4 * time.Millisecond

// episode is one group of faults, aimed at one lease. A victim takes the lease, the faults strike, a
// rival goes for the same name, everything heals, and a bystander tries the name once more.
type episode struct {
	*trial
	dice
	victim, rival, bystander *client
	request                  worker.Request // the victim's
	moment                   moment
	length                   time.Duration // from the strike to the healing
	majority, minority       []int
	bare                     bool  // the victim reaches only the majority
	targets                  []int // the nodes to break

	undo  []func()
	until atomic.Int64 // the end of the victim's lease when it was granted
}

func (t *trial) newEpisode(d dice) *episode {
	cast, nodes := d.Perm(len(t.clients)), d.Perm(len(t.cluster.nodes))
	quorum := len(nodes)/2 + 1
	e := &episode{
		trial: t, dice: d,
		victim: t.clients[cast[0]], rival: t.clients[cast[1]], bystander: t.clients[cast[2]],
		request:  t.anyRequest(d, pick(d, names...)),
		moment:   pick(d, midLease, midLease, midLease, midAcquire, midRelease),
		length:   d.between(guard/10, guard*3/2),
		majority: nodes[:quorum], minority: nodes[quorum:],
		bare:    d.chance(0.6),
		targets: nodes[:pick(d, 1, 1, max(len(nodes)-quorum, 1), quorum, len(nodes))],
	}
	e.request.Wait = guard * 3 / 2
	return e
}

// allNodes lists the majority first, and so the targets too.
func (e *episode) allNodes() []int { return slices.Concat(e.majority, e.minority) }

// run plays the episode with the given faults.
func (e *episode) run(faults ...fault) {
	var strikes []func()
	for _, prepare := range faults {
		strikes = append(strikes, prepare(e))
	}
	if e.bare && len(e.minority) > 0 {
		e.onLink("partition", e.victim, e.minority, (*Link).Cut)
	}
	if e.moment != midLease {
		e.victim.link.Delay(flight)
	}
	reached, over := make(chan struct{}), make(chan struct{})
	e.callers.Go(func() { e.playVictim(reached, over) })
	await(e.ctx, reached, recovery)
	sleep(e.ctx, e.between(0, flight))
	for _, strike := range strikes {
		if e.ctx.Err() == nil {
			strike()
		}
	}

	healAt := e.Now() + e.length
	attempt := worker.Request{Names: e.request.Names[:1], TTL: guard, Renew: true}
	late := attempt
	if e.chance(0.5) && !e.request.Mode.Exclusive() {
		attempt.Mode = e.request.Mode // so that the bystander is one holder too many
		late.Mode = pick(e.dice, attempt.Mode, late.Mode)
	}
	e.callers.Go(func() { e.playRival(attempt, healAt, over) })
	sleep(e.ctx, e.length)
	e.heal()
	sleep(e.ctx, guard/50) // for what was held back to arrive
	e.bystander.hold(late, func() {})
	close(over)
}

// playVictim closes reached at the episode's moment, or when it is clear that there will be none.
func (e *episode) playVictim(reached chan<- struct{}, over <-chan struct{}) {
	if e.moment == midAcquire {
		close(reached)
	}
	h := e.victim.lock(e.request)
	if h == nil {
		if e.moment != midAcquire {
			close(reached)
		}
		return
	}
	e.until.Store(int64(h.last.Until))
	h.section(func() {
		if e.moment == midLease {
			close(reached)
		}
		if e.moment != midRelease {
			<-over
		}
	})
	if e.moment == midRelease {
		close(reached)
	}
	h.unlock()
}

// playRival tries at once, then just before the victim's lease runs out, and then waits.
func (e *episode) playRival(attempt worker.Request, healAt time.Duration, over <-chan struct{}) {
	work := func() { <-over }
	if e.rival.hold(attempt, work) {
		return
	}
	if brink := time.Duration(e.until.Load()) - 2*time.Millisecond; brink > e.Now() && brink < healAt {
		if !sleep(e.ctx, brink-e.Now()) || e.rival.hold(attempt, work) {
			return
		}
	}
	if attempt.Wait = healAt - e.Now(); attempt.Wait > 0 {
		e.rival.hold(attempt, work)
	}
}

func (e *episode) heal() {
	for _, undo := range slices.Backward(e.undo) {
		undo()
	}
	e.undo = nil
	for _, c := range e.clients {
		c.link.Heal()
	}
}

// inject records a fault and applies it. If apply returns a function, the fault lasts until the
// episode heals by calling that.
func (e *episode) inject(f history.Fault, apply func() (undo func())) {
	f.Begin = e.Now()
	undo := apply()
	record := func() {
		f.End = e.Now()
		e.Edit(func(h *history.History) { h.Faults = append(h.Faults, f) })
	}
	if undo == nil {
		record()
		return
	}
	e.undo = append(e.undo, func() {
		undo()
		record()
	})
}

// onNodes applies a fault to each of the nodes. It is over at once if there is no undo.
func (e *episode) onNodes(kind string, effect history.Effect, nodes []int, apply, undo nodeFault) {
	e.inject(history.Fault{Kind: kind, Client: history.NoClient, Nodes: nodes, Effect: effect}, func() func() {
		e.each(nodes, apply)
		if undo == nil {
			return nil
		}
		return func() { e.each(nodes, undo) }
	})
}

type nodeFault func(c *Cluster, node int) error

func (e *episode) each(nodes []int, apply nodeFault) {
	for _, i := range nodes {
		e.must(apply(e.cluster, i))
	}
}

// onLink breaks a client's paths to the nodes, of which there must be some.
func (e *episode) onLink(kind string, c *client, nodes []int, apply func(*Link, ...int)) {
	e.inject(history.Fault{Kind: kind, Client: c.index, Nodes: nodes}, func() func() {
		apply(c.link, nodes...)
		return func() {} // every link is healed last
	})
}
