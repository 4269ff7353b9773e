package chaos

import (
	"time"

	"github.com/redlock/redlock/chaos/internal/history"
)

// A fault prepares before the victim locks, and returns what to do at the episode's moment.
type fault func(*episode) (strike func())

var (
	failOver = loseData("failover", (*Cluster).LagReplica, (*Cluster).Failover)
	dataLoss = []fault{
		loseData("restart", nil, (*Cluster).Restart),
		loseData("stale restart", (*Cluster).Snapshot, (*Cluster).RestartStale),
		loseData("flush", nil, (*Cluster).Flush),
		loseData("eviction", nil, (*Cluster).Evict),
		failOver,
	}
	outages       = []fault{killNodes, freezeNodes, refuseWrites}
	networkFaults = []fault{
		breakLink("partition", (*Link).Cut),
		breakLink("lost requests", (*Link).CutRequests),
		breakLink("lost replies", (*Link).CutReplies),
		breakLink("late requests", func(l *Link, nodes ...int) {
			l.HoldRequests(nodes...)
			l.PassNew(nodes...)
		}),
		breakLink("held requests", (*Link).HoldRequests),
		delayLink,
	}
)

func loseData(kind string, prepare, apply nodeFault) fault {
	return func(e *episode) func() {
		if prepare != nil {
			e.each(e.targets, prepare)
		}
		return func() { e.onNodes(kind, history.LosesData, e.targets, apply, nil) }
	}
}

func killNodes(e *episode) func() {
	return func() { e.onNodes("kill", history.LosesData, e.targets, (*Cluster).Kill, (*Cluster).Restart) }
}

func freezeNodes(e *episode) func() {
	return func() { e.onNodes("freeze", "", e.targets, (*Cluster).Freeze, (*Cluster).Thaw) }
}

func refuseWrites(e *episode) func() {
	return func() { e.onNodes("refused writes", "", e.targets, (*Cluster).RefuseWrites, (*Cluster).AcceptWrites) }
}

func breakLink(kind string, apply func(*Link, ...int)) fault {
	return func(e *episode) func() {
		c := pick(e.dice, e.victim, e.victim, e.victim, e.rival)
		nodes := pick(e.dice, e.targets, e.majority, e.Perm(len(e.cluster.nodes)))
		return func() { e.onLink(kind, c, nodes, apply) }
	}
}

func delayLink(e *episode) func() {
	delay := e.between(guard/100, guard/2)
	return breakLink("delay", func(l *Link, nodes ...int) { l.Delay(delay, nodes...) })(e)
}

// driftClocks makes every node fast from before the grant. Afterwards it takes back what they gained,
// or the clocks of a long run would part.
func driftClocks(e *episode) func() {
	if began := e.Now(); e.Kind != Real {
		if e.chance(0.5) { // drift shows only in a lease that runs to its end
			e.moment, e.length, e.request.TTL, e.request.Renew = midLease, guard*11/10, guard, false
		}
		e.onNodes("clock drift", "", e.allNodes(),
			func(c *Cluster, i int) error { return c.DriftClock(i, 1+maxNodeDrift) },
			func(c *Cluster, i int) error {
				e.must(c.DriftClock(i, 1))
				return c.StepClock(i, -time.Duration(float64(e.Now()-began)*maxNodeDrift))
			})
	}
	return func() {}
}

// stepClocksBack sets all clocks back, the targets at the strike and the others on healing. With the
// offsets that they start with, they stay within half a guard of each other.
func stepClocksBack(e *episode) func() {
	if e.Kind == Real {
		return func() {}
	}
	return stepClocks(e, "clock step back", "", -e.between(time.Millisecond, guard/12))
}

func stepClocksForward(e *episode) func() {
	return stepClocks(e, "clock step", history.OutsideModel, e.between(guard/2, 5*guard))
}

func stepClocks(e *episode, kind string, effect history.Effect, by time.Duration) func() {
	step := func(c *Cluster, i int) error { return c.StepClock(i, by) }
	return func() {
		e.onNodes(kind, effect, e.targets, step, nil)
		if others := e.allNodes()[len(e.targets):]; len(others) > 0 {
			e.undo = append(e.undo, func() { e.onNodes(kind, effect, others, step, nil) })
		}
	}
}
