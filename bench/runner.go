package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"
)

// trialGrace is how much longer than its duration a run may take before it fails.
const trialGrace = 90 * time.Second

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
func (t trial) begin() error { return t.bed.strike(t.cell) }

// estimate is roughly how long the suites take on two cores.
func estimate(chosen []suite) (total time.Duration) {
	for _, s := range chosen {
		for _, h := range s.heats {
			run := cmp.Or(h.Span, s.duration) + workloads[h.Workload].extra + warmUpTime + 100*time.Millisecond +
				time.Duration(h.Processes)*25*time.Millisecond +
				time.Duration(min(h.Callers, maxCallers))*250*time.Microsecond +
				time.Duration(h.Size)*workloads[h.Workload].perUnit +
				time.Duration(h.Fault.Nodes)*100*time.Millisecond + 30*h.RoundTrip
			total += run * time.Duration(s.runs*len(h.contestants))
		}
	}
	return total
}

// runSuite makes several passes over the suite, each with one run of every
// contestant in every cell and a different contestant going first. A machine
// that slows down then affects both sides of each ratio. A run that fails is
// recorded and ends only that contestant's part in that cell.
func runSuite(ctx context.Context, bed *testbed, s suite, cpuProfile string) suiteResult {
	defer bed.stopEtcd() // its heartbeats would take time from later suites
	result := suiteResult{Name: s.name}
	total, done := 0, 0
	for _, h := range s.heats {
		c := cellResult{cell: h.cell, Duration: s.duration}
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
				if done++; e.Failure != "" || ctx.Err() != nil {
					continue
				}
				start := time.Now()
				run, err := runTrial(ctx, e.Contestant, trial{cell: c.cell, bed: bed, duration: cmp.Or(c.Span, s.duration), cpuProfile: cpuProfile})
				if ctx.Err() != nil {
					continue
				}
				headline := workloads[c.Workload].headline
				news := number(run.Figures[headline]) + " " + string(headline)
				if err != nil {
					e.Failure, news = err.Error(), "FAILED: "+err.Error()
				} else {
					e.Runs = append(e.Runs, run)
				}
				fmt.Fprintf(bed.progress, "[%s %d/%d] %s: %s: %s (%.1fs)\n",
					s.name, done, total, c.title(), e.Contestant, news, time.Since(start).Seconds())
			}
		}
	}
	result.Cells = slices.DeleteFunc(result.Cells, cellResult.neverRan)
	for _, c := range result.Cells {
		c.conclude()
	}
	result.Verdicts = s.judge(result)
	return result
}

func runTrial(ctx context.Context, name string, t trial) (run outcome, err error) {
	if t.contestant, err = find(contestants, name); err != nil {
		return run, err
	}
	ctx, cancel := context.WithTimeout(ctx, t.duration+trialGrace)
	defer cancel()
	if t.addrs, err = t.bed.addrs(ctx, t.cell, t.contestant); err != nil {
		return run, err
	}
	t.prefix = t.bed.prefix + rand.Text()[:4] + ":"
	run, err = runOrAbandon(ctx, t)
	return run, errors.Join(err, ctx.Err(), t.bed.restore(context.WithoutCancel(ctx)))
}

// runOrAbandon leaves behind a workload that outlasts ctx, so that a client that hangs costs only its own cell.
func runOrAbandon(ctx context.Context, t trial) (outcome, error) {
	var (
		run      outcome
		err      error
		finished = make(chan struct{})
	)
	go func() {
		defer close(finished)
		run, err = workloads[t.Workload].run(ctx, t)
	}()
	select {
	case <-finished:
	case <-ctx.Done():
	}
	select {
	case <-finished:
		return run, err
	case <-time.After(5 * stopGrace):
		return outcome{}, errors.New("the run hangs, and its goroutines may slow later ones")
	}
}

// pause sleeps for d, or until ctx ends.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
