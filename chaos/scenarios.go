package chaos

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/redlock/redlock/chaos/internal/history"
	"github.com/redlock/redlock/chaos/internal/worker"
)

// Scenario is a family of faults that a [Plan] can name.
type Scenario struct {
	Name, About string
	// NeedsClocks means that it sets the nodes' clocks, and so cannot run on real servers.
	NeedsClocks bool
}

// Scenarios lists the scenarios, the default first.
func Scenarios() []Scenario {
	var all []Scenario
	for _, s := range scripts {
		all = append(all, s.Scenario)
	}
	return all
}

// script is how a scenario is played.
type script struct {
	Scenario
	// Each episode takes one of the certain faults, if there are any, and at most one from each group.
	certain []fault
	groups  [][]fault
	// once replaces the workload and the random episodes with a single fixed one.
	once bool
}

var scripts = []script{
	{
		Scenario: Scenario{Name: "mixed", About: "every fault that the promises cover, several at a time"},
		groups: [][]fault{
			slices.Concat(dataLoss, outages), networkFaults, {pauseClient, killClient}, {driftClocks, driftClocks, stepClocksBack, revoke},
		},
	},
	{
		Scenario: Scenario{Name: "restart", About: "nodes restart empty or stale, are flushed, evict keys or fail over"},
		certain:  dataLoss,
	},
	{
		Scenario: Scenario{Name: "partition", About: "links are cut one way or both, delayed or held back, and nodes freeze"},
		certain:  networkFaults,
		groups:   [][]fault{{freezeNodes}},
	},
	{
		Scenario: Scenario{Name: "pause", About: "holders are paused or killed"},
		certain:  []fault{pauseClient, pauseClient, killClient},
	},
	{
		Scenario: Scenario{Name: "clock-step", About: "nodes' clocks jump forward: leases may overlap, and fencing must hold", NeedsClocks: true},
		certain:  []fault{stepClocksForward},
		groups:   [][]fault{networkFaults, {pauseClient}},
	},
	{
		Scenario: Scenario{Name: "failover", About: "one master dies under a lease and its lagging replica takes over"},
		once:     true,
	},
}

func findScript(name string) (script, error) {
	var known []string
	for _, s := range scripts {
		if s.Name == name {
			return s, nil
		}
		known = append(known, s.Name)
	}
	return script{}, fmt.Errorf("chaos: unknown scenario %q; the scenarios are %s", name, strings.Join(known, ", "))
}

// rates draws the chance that an episode takes a fault from each group.
func (s script) rates(d dice) (rates []float64) {
	for range s.groups {
		rates = append(rates, pick(d, 0.25, 0.5, 0.75))
	}
	return rates
}

func (s script) play(e *episode, rates []float64) {
	if s.once {
		playFailover(e)
		return
	}
	if len(s.certain) == 0 && e.Library == nil && e.chance(0.1) {
		playCrowd(e)
		return
	}
	var faults []fault
	if len(s.certain) > 0 {
		faults = append(faults, pick(e.dice, s.certain...))
	}
	for i, group := range s.groups {
		if e.chance(rates[i]) {
			faults = append(faults, pick(e.dice, group...))
		}
	}
	e.run(faults...)
}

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
	ring := slices.Concat(e.majority, e.minority)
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
	outages       = []fault{killNodes, freezeNodes}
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

// revoke has the bystander take the victim's name away, as an operator would.
func revoke(e *episode) func() {
	if e.Library != nil {
		return func() {}
	}
	return func() {
		e.inject(history.Fault{Kind: "revoke", Client: e.bystander.index, Effect: history.LosesData}, func() func() {
			e.revokedUntil.Store(math.MaxInt64)
			operator, _ := e.bystander.state()
			returned := make(chan struct{})
			e.callers.Go(func() {
				defer close(returned)
				e.bystander.do(operator, worker.Order{Verb: worker.Revoke, Request: e.request})
			})
			return func() {
				await(e.ctx, returned, recovery)
				e.revokedUntil.Store(int64(e.Now() + guard)) // a frozen node has yet to hear of it
			}
		})
	}
}

// driftClocks makes every node fast from before the grant. Afterwards it takes back what they gained,
// or the clocks of a long run would part.
func driftClocks(e *episode) func() {
	if began := e.Now(); e.Kind != Real {
		if e.chance(0.5) { // drift shows only in a lease that runs to its end
			e.moment, e.length, e.request.TTL, e.request.Renew = midLease, guard*11/10, guard, false
		}
		e.onNodes("clock drift", "", slices.Concat(e.majority, e.minority),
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
		if others := slices.Concat(e.majority, e.minority)[len(e.targets):]; len(others) > 0 {
			e.undo = append(e.undo, func() { e.onNodes(kind, effect, others, step, nil) })
		}
	}
}
