package chaos

import (
	"fmt"
	"slices"
	"strings"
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
	// They strike in that order, and a client takes no orders once it is paused or killed.
	certain []fault
	groups  [][]fault
	// With redlock, this share of the episodes is one of the fixed ones instead.
	fixedShare float64
	fixed      []fixed
	// once replaces the workload and the random episodes with a single fixed one.
	once bool
}

var scripts = []script{
	{
		Scenario: Scenario{Name: "mixed", About: "every fault that the promises cover, several at a time"},
		groups: [][]fault{
			slices.Concat(dataLoss, outages), networkFaults, harmlessFaults,
			{pauseClient, pauseClient, killClient, killClient, closeClient}, {driftClocks, driftClocks, stepClocksBack, revoke},
		},
		fixedShare: 0.2, fixed: []fixed{playCrowd, playCrowd, playRefusedRelease, playForcedRevokeOfTheDead},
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
		Scenario: Scenario{Name: "renewal", About: "silent connections, overload, and observers that stall or panic: no lease may be lost"},
		certain:  harmlessFaults,
	},
	{
		Scenario:   Scenario{Name: "release", About: "clients close, leases are revoked, and nodes refuse to release"},
		certain:    []fault{closeClient, closeClient, revoke},
		fixedShare: 0.5, fixed: []fixed{playRefusedRelease, playForcedRevokeOfTheDead, playForcedRevokeOfTheLiving},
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
	if len(s.fixed) > 0 && e.Library == nil && e.chance(s.fixedShare) {
		pick(e.dice, s.fixed...)(e)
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
