package main

import (
	"slices"
	"time"
)

// A suite is a named group of cells, and the targets that redlock has in them.
type suite struct {
	name     string
	runs     int
	duration time.Duration // of one run
	heats    []heat
	targets  []target
}

func (s suite) String() string { return s.name }

// A heat is a cell and the contestants that run in it.
type heat struct {
	cell
	contestants []string
}

var (
	ours        = []string{redlockOpen, redlockNew}
	fourWays    = []string{redsyncDefault, redsyncFailFast, redsyncRueidis, redsyncRueidisFailFast}
	uncontended = slices.Concat(ours, fourWays)
	contended   = slices.Concat(uncontended, []string{redsyncTuned, redsyncRueidisTuned})
	underFaults = slices.Concat(ours, []string{redsyncDefault, redsyncRueidisFailFast})
	retrying    = slices.Concat(ours, []string{redsyncDefault, redsyncTuned})
)

func apart(callers int) cell    { return cell{Workload: distinctNames, Callers: callers} }
func together(callers int) cell { return cell{Workload: oneName, Callers: callers, Processes: 8} }

var (
	distant = cell{Workload: distinctNames, Callers: 16, RoundTrip: 10 * time.Millisecond}
	soaking = cell{Workload: soak, Callers: 16}
	relay   = cell{Workload: handOff, Callers: 2, Processes: 2}
)

// flat is the most that goroutines and heap may grow in a soak and still count as flat.
const flat = 1.1

// Cells with dead nodes come last in a suite, the fewest dead first, so that
// each pass over the suite waits out the restart guard only once.
var suites = []suite{
	{
		name: "throughput", runs: 5, duration: 2 * time.Second,
		heats: []heat{{apart(1), uncontended}, {apart(16), uncontended}, {apart(256), uncontended}},
		targets: []target{
			beats(apart(1), perSecond, 1.5, redsyncDefault),
			beats(apart(1), perSecond, 1, fourWays...),
			beats(apart(16), perSecond, 5, redsyncDefault),
			beats(apart(16), perSecond, 2.5, fourWays...),
			beats(apart(256), perSecond, 10, redsyncDefault),
			beats(apart(256), perSecond, 3, fourWays...),
		},
	},
	{
		name: "latency", runs: 3, duration: 2 * time.Second,
		heats:   []heat{{distant, uncontended}},
		targets: []target{stays(distant, roundTrips, 1.2)},
	},
	{
		name: "minority", runs: 3, duration: 5 * time.Second,
		heats: []heat{
			{apart(16), underFaults},
			{apart(16).with(frozen, 2), underFaults},
			{apart(16).with(dead, 2), underFaults},
		},
		targets: []target{
			keeps(apart(16).with(frozen, 2), perSecond, 0.9, apart(16)),
			keeps(apart(16).with(dead, 2), perSecond, 0.9, apart(16)),
		},
	},
	{
		name: "soak", runs: 1, duration: time.Minute,
		heats: []heat{{soaking.with(frozen, 2), ours}, {soaking.with(dead, 2), ours}},
		targets: []target{
			stays(soaking.with(frozen, 2), goroutineGrowth, flat),
			stays(soaking.with(frozen, 2), heapGrowth, flat),
			stays(soaking.with(dead, 2), goroutineGrowth, flat),
			stays(soaking.with(dead, 2), heapGrowth, flat),
		},
	},
	{
		name: "contention", runs: 3, duration: 5 * time.Second,
		heats: []heat{
			{together(32), contended},
			{relay, retrying},
			{together(8), retrying},
			{together(1000), retrying},
			{together(32).with(frozen, 1), underFaults},
			{together(32).with(frozen, 2), underFaults},
			{together(32).with(dead, 1), underFaults},
			{together(32).with(dead, 2), underFaults},
		},
		targets: []target{
			beats(together(32), perSecond, 0.9, redsyncDefault),
			beats(together(32), perSecond, 2, redsyncTuned),
			beats(together(32), perSecond, 2, redsyncRueidisTuned),
			beats(together(32), waitP99, 10, redsyncDefault),
			beats(relay, handOffP50, 50, redsyncDefault),
			keeps(together(1000), requestsPerLock, 1, together(8)),
			keeps(together(32).with(frozen, 1), perSecond, 0.8, together(32)),
			keeps(together(32).with(frozen, 2), perSecond, 0.8, together(32)),
			keeps(together(32).with(dead, 1), perSecond, 0.8, together(32)),
			keeps(together(32).with(dead, 2), perSecond, 0.8, together(32)),
		},
	},
}
