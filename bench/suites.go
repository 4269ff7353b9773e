package main

import (
	"slices"
	"time"
)

// A suite is a named group of cells, and the targets that redlock has in them.
type suite struct {
	name     string
	about    string
	quick    bool // part of --quick
	runs     int
	duration time.Duration // of one run
	heats    []heat
	targets  []target // besides those that every cell with a peer has
}

func (s suite) String() string { return s.name }

// A heat is a cell and the contestants that run in it.
type heat struct {
	cell
	contestants []string
}

var (
	alone       = []string{redlockOpen}
	ours        = []string{redlockOpen, redlockNew}
	fourWays    = []string{redsyncDefault, redsyncFailFast, redsyncRueidis, redsyncRueidisFailFast}
	uncontended = slices.Concat(ours, fourWays, []string{floorPing, floorSetDel})
	// In a crowd, redsync is at its fastest on rueidis.
	swept           = []string{redlockOpen, redsyncRueidis, redsyncRueidisFailFast}
	timed           = slices.Concat(swept, []string{redsyncDefault})
	underFaults     = []string{redlockOpen, redsyncDefault, redsyncRueidisFailFast}
	bothUnderFaults = slices.Concat(underFaults, []string{redlockNew})
	contended       = slices.Concat(ours, []string{redsyncDefault, redsyncRueidisFailFast, redsyncTuned, redsyncRueidisTuned})
	retrying        = []string{redlockOpen, redsyncRueidisTuned}
	oneNode         = []string{redlockOpen, redsyncRueidis, rueidislockDefault, rueidislockTuned, redislockDefault}
	observed        = []string{redlockOpen, redlockObserved}
	withEtcd        = []string{redlockOpen, etcdDefault, etcdTuned}
)

func apart(callers int) cell    { return cell{Workload: distinctNames, Callers: callers} }
func together(callers int) cell { return cell{Workload: oneName, Callers: callers, Processes: 8} }
func spread(processes int) cell {
	return cell{Workload: manyProcesses, Callers: 64, Processes: processes}
}
func arriving(rate int) cell { return cell{Workload: fixedRate, Callers: 64, Rate: rate} }

var (
	base     = apart(16)
	distant  = base.over(10 * time.Millisecond)
	soaking  = cell{Workload: soak, Callers: 16}
	relay    = cell{Workload: handOff, Callers: 2, Processes: 2}
	entering = cell{Workload: reentry, Callers: 16, Kind: reentrant}
	joining  = cell{Workload: coHolders, Callers: 16}
	selling  = cell{Workload: sale, Callers: 256}
	renewing = cell{Workload: renewal, Callers: 1}
	churning = cell{Workload: churn, Callers: 256, Size: 1_000_000}
	flooding = cell{Workload: overload, Callers: 8 * 8192, Size: 1000} // eight times the limit of attempts
	listing  = cell{Workload: list, Callers: 1, Size: 100_000}
	shell    = cell{Workload: command, Callers: 1}
	kinds    = []lockKind{tried, shared, permit, reentrant, maxHold, minHold, twoNames}
)

// The cells of the load suite.
var (
	stalled   = cell{Workload: stall, Callers: 1, Size: 100_000, Span: 25 * time.Second}.with(frozen, baseNodes)
	awaited   = cell{Workload: waiters, Callers: 1, Size: 50_000, Span: 30 * time.Second}
	isolated  = cell{Workload: cutOff, Callers: 1, Size: 100_000, Span: leadInTime}.with(cut, baseNodes)
	million   = cell{Workload: admission, Callers: 256, Size: 1_000_000, Span: time.Minute}
	permitted = cell{Workload: permits, Callers: 256, Size: 100_000, Span: time.Minute}
	throttled = cell{Workload: slowLinks, Callers: 1, Size: 8000, Bandwidth: 500_000, Span: 30 * time.Second}
	closed    = cell{Workload: closing, Callers: 1, Size: 100_000, Span: leadInTime}
)

const (
	brief = 700 * time.Millisecond
	// flat is the most that a figure may grow and still count as flat.
	flat = 1.1
)

func forKinds[T any](each func(lockKind) T) []T {
	var all []T
	for _, kind := range kinds {
		all = append(all, each(kind))
	}
	return all
}

var suites = []suite{
	{
		name: "throughput", about: "Each caller locks and unlocks one new name after another.",
		quick: true, runs: 3, duration: time.Second,
		heats: []heat{{apart(1), uncontended}, {apart(16), uncontended}, {apart(256), uncontended}, {apart(maxCallers), swept}},
		targets: []target{
			beats(apart(1), perSecond, 1.5, redsyncDefault),
			beats(apart(1), perSecond, 1, fourWays...),
			beats(apart(16), perSecond, 5, redsyncDefault),
			beats(apart(16), perSecond, 2.5, fourWays...),
			beats(apart(256), perSecond, 10, redsyncDefault),
			beats(apart(256), perSecond, 3, fourWays...),
			stays(apart(256), allocsPerLock, 20),
		},
	},
	{
		name: "single-node", about: "Beside the libraries that have no quorum and use one node.",
		runs: 3, duration: brief,
		heats: []heat{
			{apart(1).on(1), oneNode}, {base.on(1), oneNode}, {apart(256).on(1), oneNode},
			{together(32).on(1), []string{redlockOpen, rueidislockDefault, rueidislockTuned, redislockTuned}},
		},
	},
	{
		name: "etcd", about: "Three Redis nodes beside three of etcd, which writes a log and needs no restart guard.",
		runs: 3, duration: time.Second,
		heats: []heat{{base.on(3), withEtcd}, {together(32).on(3), withEtcd}},
		targets: []target{
			beats(together(32).on(3), perSecond, 3, etcdDefault, etcdTuned),
			beats(together(32).on(3), waitP99, 1, etcdDefault, etcdTuned),
		},
	},
	{
		name: "sweep", about: "One condition changed at a time: nodes, names, processes and their clocks.",
		runs: 3, duration: brief,
		heats: []heat{
			{base.on(3), swept}, {base.on(7), swept},
			{cell{Workload: distinctNames, Callers: 16, NameLength: 512}, swept},
			{cell{Workload: zipfNames, Callers: 16, Size: 1000}, retrying},
			{spread(1), alone}, {spread(8), swept}, {spread(8).skewed(time.Hour), alone},
		},
	},
	{
		name: "latency", about: "Over links that add a round-trip time, and at a fixed rate of arrivals.",
		runs: 3, duration: brief,
		heats: []heat{
			{base.over(2 * time.Millisecond), swept}, {distant, swept}, {base.over(20 * time.Millisecond), swept},
			{arriving(2000), timed},
		},
		targets: []target{stays(distant, roundTrips, 1.2)},
	},
	{
		name: "minority", about: "Two of five nodes stop as the clock starts.",
		quick: true, runs: 3, duration: 2 * time.Second,
		heats: []heat{{base, ours}, {base.with(frozen, 2), bothUnderFaults}, {base.with(dead, 2), bothUnderFaults}},
		targets: []target{
			keeps(base.with(frozen, 2), perSecond, 0.9, base),
			keeps(base.with(dead, 2), perSecond, 0.9, base),
		},
	},
	{
		name: "contention", about: "All callers want one name, hold it for 1 ms and ask again at once.",
		quick: true, runs: 3, duration: 1400 * time.Millisecond,
		heats: []heat{
			{together(32), contended},
			{relay, []string{redlockOpen, redsyncDefault, redsyncTuned}},
			{together(8), alone},
			{together(1000), retrying},
			{together(32).skewed(time.Hour), alone},
			{together(32).with(frozen, 1), alone},
			{together(32).with(frozen, 2), underFaults},
			{together(32).with(dead, 1), alone},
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
	{
		name: "kinds", about: "Every kind of lock beside the plain one.",
		quick: true, runs: 3, duration: brief,
		heats: slices.Concat(
			[]heat{{base, alone}},
			forKinds(func(k lockKind) heat { return heat{base.of(k), alone} }),
			[]heat{
				{base.of(tenNames), alone}, {base.of(tenInTurn), alone}, {entering, alone},
				{apart(1).of(tenNames), alone}, {apart(1).of(tenInTurn), alone},
				{joining.of(shared).sized(10), alone}, {joining.of(shared).sized(1000), alone},
				{joining.of(permit).sized(10), alone}, {joining.of(permit).sized(1000), alone},
				{selling.sized(1), alone}, {selling.sized(10), alone},
			}),
		targets: append(forKinds(func(k lockKind) target { return keeps(base.of(k), perSecond, 0.6, base) }),
			keeps(base.of(tenNames), perSecond, 3, base.of(tenInTurn)),
			keeps(apart(1).of(tenNames), perSecond, 3, apart(1).of(tenInTurn)),
			stays(entering, requestsPerLock, 0.001), // Close and renewal send a few
			keeps(joining.of(shared).sized(1000), perSecond, 1/flat, joining.of(shared).sized(10)),
			keeps(joining.of(permit).sized(1000), perSecond, 1/flat, joining.of(permit).sized(10)),
			keeps(selling.sized(10), perSecond, 8, selling.sized(1)),
		),
	},
	{
		name: "round-trips", about: "How many round trips each kind of lock takes, over a link with a delay.",
		runs: 1, duration: brief,
		heats:   forKinds(func(k lockKind) heat { return heat{distant.of(k), alone} }),
		targets: forKinds(func(k lockKind) target { return stays(distant.of(k), roundTrips, 1.2) }),
	},
	{
		name: "operator", about: "Inspect, and `redlock run x -- true` beside `etcdctl lock x true`.",
		runs: 3, duration: brief,
		heats: []heat{
			{cell{Workload: inspect, Callers: 1}, alone},
			{shell.on(3), withEtcd}, {shell, alone}, {shell.with(frozen, 2), alone},
		},
		targets: []target{
			beats(shell.on(3), waitP50, 2, etcdDefault, etcdTuned),
			stays(shell.with(frozen, 2), waitMax, 500), // one node timeout
		},
	},
	{
		name: "observer", about: "What the OpenTelemetry observer costs.",
		runs: 3, duration: brief,
		heats:   []heat{{base, observed}, {apart(256), observed}},
		targets: []target{beats(base, perSecond, 0.85, redlockOpen), beats(apart(256), perSecond, 0.85, redlockOpen)},
	},
	{
		name: "memory", about: "A million names locked once each, and List over many locks.",
		runs:  1,
		heats: []heat{{churning, alone}, {listing, alone}},
		targets: []target{
			stays(churning, keysLeft, 0),
			stays(churning, nodeMemoryLeft, 1000), stays(churning, heapLeft, 1000), // one byte a name
			stays(listing, peakHeap, 10),
		},
	},
	{
		name: "overload", about: "Eight times as many callers as a client lets try at once, for longer than the TTL of the leases held meanwhile.",
		runs: 1, duration: 12 * time.Second,
		heats:   []heat{{flooding, alone}},
		targets: []target{stays(flooding, lostLeases, 0), stays(flooding, heapGrowth, flat)},
	},
	{
		name: "renewal", about: "One client holds leases and renews them.",
		runs: 1, duration: time.Minute,
		heats: []heat{{renewing.sized(10_000), alone}, {renewing.sized(100_000), alone}},
		targets: []target{
			stays(renewing.sized(10_000), lostLeases, 0),
			stays(renewing.sized(100_000), lostLeases, 0),
			stays(renewing.sized(100_000), heapPerLease, 1000),
			stays(renewing.sized(100_000), goroutinesPerLease, 0.01),
			keeps(renewing.sized(100_000), clientCPU, flat, renewing.sized(10_000)),
			keeps(renewing.sized(100_000), heapPerLease, flat, renewing.sized(10_000)),
		},
	},
	{
		name: "load", about: "One client holds very many leases through a stall, waiters, a cut, more bids than it can carry, slow links and Close.",
		runs: 1,
		heats: []heat{
			{stalled, alone}, {awaited, alone}, {isolated, alone}, {million, alone},
			{permitted, alone}, {throttled, alone}, {closed, alone},
		},
		targets: []target{
			stays(stalled, lostLeases, 0),
			stays(awaited, lostLeases, 0),
			stays(isolated, pastGrant, 0), stays(isolated, pastExpiry, 0),
			stays(million, lostLeases, 0), stays(million, heapPerLease, 1200), stays(million, keysLeft, 0),
			stays(permitted, lostLeases, 0),
			stays(throttled, lostLeases, 0),
			stays(closed, keysLeft, 0),
		},
	},
	{
		name: "soak", about: "Two of five nodes stay down under load.",
		runs: 1, duration: time.Minute,
		heats: []heat{{soaking.with(frozen, 2), alone}, {soaking.with(dead, 2), alone}},
		targets: []target{
			stays(soaking.with(frozen, 2), goroutineGrowth, flat),
			stays(soaking.with(frozen, 2), heapGrowth, flat),
			stays(soaking.with(dead, 2), goroutineGrowth, flat),
			stays(soaking.with(dead, 2), heapGrowth, flat),
		},
	},
}
