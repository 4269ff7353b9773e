package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"
)

type workloadName string

const (
	distinctNames workloadName = "distinct-names"
	soak          workloadName = "soak"
	oneName       workloadName = "one-name"
	handOff       workloadName = "hand-off"
)

// A workload performs one run. It connects, warms up, calls trial.begin, and then measures.
type workload struct {
	run      func(context.Context, trial) (outcome, error)
	headline metric
}

var workloads = map[workloadName]workload{
	distinctNames: {runDistinctNames, perSecond},
	soak:          {runSoak, perSecond},
	oneName:       {runOneName, perSecond},
	handOff:       {runHandOff, handOffP50},
}

// A trial is one run of one contestant in one cell.
type trial struct {
	cell
	contestant contestant
	bed        *testbed
	addrs      []string
	prefix     string // of its names, so that no run meets the keys that another left
	duration   time.Duration
	cpuProfile string
}

// begin applies the cell's fault.
func (t trial) begin() error { return t.bed.strike(t.Fault) }

// runSuite makes several passes over the suite, each with one run of every
// contestant in every cell and a different contestant going first. A machine
// that slows down then affects both sides of each ratio.
func runSuite(ctx context.Context, bed *testbed, s suite, cpuProfile string) (suiteResult, error) {
	result := suiteResult{Name: s.name, Runs: s.runs, Duration: s.duration}
	total, done := 0, 0
	for _, h := range s.heats {
		c := cellResult{cell: h.cell}
		for _, name := range h.contestants {
			c.Entries = append(c.Entries, entry{Contestant: name})
		}
		result.Cells = append(result.Cells, c)
		total += s.runs * len(c.Entries)
	}
	for pass := range s.runs {
		for _, c := range result.Cells {
			for turn := range c.Entries {
				e := &c.Entries[(pass+turn)%len(c.Entries)]
				run, err := runTrial(ctx, e.Contestant, trial{cell: c.cell, bed: bed, duration: s.duration, cpuProfile: cpuProfile})
				if err != nil {
					return result, fmt.Errorf("%s in %q: %w", e.Contestant, c.title(), err)
				}
				e.Runs = append(e.Runs, run)
				done++
				headline := workloads[c.Workload].headline
				fmt.Fprintf(bed.progress, "[%s %d/%d] %s: %s: %s %s\n",
					s.name, done, total, c.title(), e.Contestant, number(run.Figures[headline]), headline)
			}
		}
	}
	for _, c := range result.Cells {
		c.conclude()
	}
	result.Verdicts = judge(s.targets, result)
	return result, nil
}

func runTrial(ctx context.Context, name string, t trial) (run outcome, err error) {
	if t.contestant, err = find(contestants, name); err != nil {
		return run, err
	}
	if err := t.bed.awaitGuard(ctx, t.Fault); err != nil {
		return run, err
	}
	t.addrs = t.bed.addrs(t.RoundTrip)
	t.prefix = "bench:" + rand.Text()[:6] + ":"
	run, err = workloads[t.Workload].run(ctx, t)
	if ctx.Err() != nil {
		return run, context.Cause(ctx)
	}
	return run, errors.Join(err, t.bed.heal(ctx))
}

// pause sleeps for d, or until ctx ends.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
