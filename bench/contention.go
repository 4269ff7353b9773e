package main

import (
	"context"
	"time"
)

// runOneName has every caller of every process take the same name for a
// section, and ask again as soon as it has unlocked.
func runOneName(ctx context.Context, t trial) (outcome, error) {
	var (
		start, ended instant
		requests     int // between the two, so without the waiters' leaving
	)
	h, err := withFleet(ctx, t, func(workers fleet) error {
		before, err := t.bed.requests(ctx, t.contestant)
		if err != nil {
			return err
		}
		start = now()
		if err := workers.tell(contend); err != nil {
			return err
		}
		pause(ctx, t.duration)
		after, err := t.bed.requests(ctx, t.contestant)
		ended, requests = now(), after-before
		return err
	})
	if err != nil {
		return outcome{}, err
	}
	run := h.outcome()
	gaps, retakes := h.successions()
	served := float64(h.enteredBefore(ended))
	f := run.Figures
	f[perSecond] = served / h.Closed.since(start).Seconds()
	f[closeTime] = milliseconds(h.Closed.since(ended))
	f.setWaits(h.waits())
	f.setPercentile(gapP50, gaps, 50)
	f.setRatio(retaken, 100*float64(retakes), float64(len(h.Sections)-1))
	if t.contestant.etcd == nil {
		f.setRatio(requestsPerLock, float64(requests), served)
	}
	return run, nil
}

// runHandOff passes one name back and forth between processes. Each asks once
// the other holds it, so every release has exactly one waiter and no rival.
func runHandOff(ctx context.Context, t trial) (outcome, error) {
	h, err := withFleet(ctx, t, func(workers fleet) error {
		for turn, start := 0, time.Now(); turn < 2 || time.Since(start) < t.duration; turn++ {
			next := workers[turn%len(workers)]
			if err := (fleet{next}).tell(takeOne); err != nil {
				return err
			}
			if err := next.await(&acknowledgement{}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return outcome{}, err
	}
	run := h.outcome()
	gaps, _ := h.successions()
	run.Figures.setPercentile(handOffP50, gaps, 50)
	run.Figures.setPercentile(handOffMax, gaps, 100)
	return run, nil
}
