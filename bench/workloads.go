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
	// perUnit is roughly how much longer a run takes for each unit of Size, for the estimate.
	perUnit time.Duration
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
		inspect: {run: inSession(runInspect), headline: callsPerSecond, details: waits, oursOnly: true},
		list:    {run: inSession(runList), headline: namesPerSecond, oursOnly: true, perUnit: 80 * time.Microsecond},
		command: {run: runCommandLine, headline: waitP50, details: []metric{waitMax}},
	}
}
