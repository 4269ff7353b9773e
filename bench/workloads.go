package main

import (
	"context"
	"time"
)

type workloadName string

const (
	distinctNames workloadName = "distinct-names"
	manyProcesses workloadName = "many-processes"
	fixedRate     workloadName = "fixed-rate"
	soak          workloadName = "soak"
	oneName       workloadName = "one-name"
	handOff       workloadName = "hand-off"
	zipfNames     workloadName = "zipf-names"
	sale          workloadName = "sale"
	reentry       workloadName = "re-entry"
	coHolders     workloadName = "co-holders"
	renewal       workloadName = "renewal"
	churn         workloadName = "churn"
	overload      workloadName = "overload"
	stall         workloadName = "stall"
	waiters       workloadName = "waiters"
	cutOff        workloadName = "cut-off"
	admission     workloadName = "admission"
	permits       workloadName = "permits"
	slowLinks     workloadName = "slow-links"
	closing       workloadName = "close"
	inspect       workloadName = "inspect"
	list          workloadName = "list"
	command       workloadName = "command"
)

// A workload performs one run. It connects, warms up, calls trial.begin, and then measures.
type workload struct {
	run       func(context.Context, trial) (outcome, error)
	headline  metric
	details   []metric // what the Markdown shows beside the headline
	contended bool     // callers wait for each other
	oursOnly  bool
	strikes   bool // it calls trial.begin itself, once it holds its leases
	// perUnit is roughly how much longer a run takes for each unit of Size, for the estimate.
	perUnit time.Duration
	extra   time.Duration // and how much longer whatever its size
}

var workloads map[workloadName]workload

// The workloads refer to the table, so it cannot be a plain initializer.
func init() {
	waits := []metric{waitP50, waitP99}
	workloads = map[workloadName]workload{
		distinctNames: {run: inSession(runDistinctNames), headline: perSecond, details: []metric{waitP99}},
		manyProcesses: {run: runManyProcesses, headline: perSecond, details: []metric{secondRounds}},
		fixedRate:     {run: inSession(runFixedRate), headline: waitP99, details: []metric{waitP50}},
		soak:          {run: inSession(runSoak), headline: perSecond, details: []metric{goroutinesLate, heapLate}},
		oneName:       {run: runOneName, headline: perSecond, details: []metric{waitP99, retaken}, contended: true},
		handOff:       {run: runHandOff, headline: handOffP50, contended: true},
		zipfNames:     {run: inSession(runZipfNames), headline: perSecond, details: []metric{waitP99}, contended: true},
		sale:          {run: inSession(runSale), headline: perSecond, contended: true},
		reentry:       {run: inSession(runReentry), headline: perSecond, oursOnly: true},
		coHolders:     {run: inSession(runCoHolders), headline: perSecond, oursOnly: true},
		renewal: {run: inSession(runRenewal), headline: clientCPU, details: []metric{nodeCPU}, oursOnly: true,
			perUnit: 60 * time.Microsecond},
		churn: {run: inSession(runChurn), headline: perSecond, oursOnly: true, perUnit: 15 * time.Microsecond},
		overload: {run: inSession(runOverload), headline: perSecond, details: []metric{waitP99, heapLate},
			oursOnly: true, contended: true, perUnit: 3 * time.Millisecond},
		stall: {run: inSession(runStall), headline: lostLeases, oursOnly: true, strikes: true,
			perUnit: 60 * time.Microsecond, extra: leadInTime + stallTime},
		waiters: {run: inSession(runWaiters), headline: lostLeases, details: []metric{freeP50, freeMax, handOffP50, handOffMax},
			oursOnly: true, contended: true, perUnit: 100 * time.Microsecond, extra: leadInTime},
		cutOff: {run: runCutOff, headline: pastGrant, details: []metric{grantMargin, pastExpiry, expiryMargin},
			oursOnly: true, contended: true, strikes: true, perUnit: 60 * time.Microsecond, extra: guardTime},
		admission: {run: inSession(runAdmission), headline: grantedLeases, details: []metric{closeTime}, oursOnly: true,
			perUnit: 10 * time.Microsecond},
		permits: {run: inSession(runPermits), headline: grantedLeases, details: []metric{closeTime}, oursOnly: true,
			perUnit: 30 * time.Microsecond},
		slowLinks: {run: inSession(runSlowLinks), headline: lostLeases, oursOnly: true, strikes: true, perUnit: 300 * time.Microsecond},
		closing:   {run: inSession(runClose), headline: closeTime, oursOnly: true, strikes: true, perUnit: 60 * time.Microsecond},
		inspect:   {run: inSession(runInspect), headline: callsPerSecond, details: waits, oursOnly: true},
		list:      {run: inSession(runList), headline: namesPerSecond, oursOnly: true, perUnit: 80 * time.Microsecond},
		command:   {run: runCommandLine, headline: waitP50, details: []metric{waitMax}},
	}
}
