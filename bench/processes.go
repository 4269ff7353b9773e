package main

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/redlock/redlock"
)

// runManyProcesses has the callers of several processes lock distinct names.
func runManyProcesses(ctx context.Context, t trial) (outcome, error) {
	overlaps, err := probeAlone(ctx, t)
	if err != nil {
		return outcome{}, err
	}
	var start instant
	h, err := withFleet(ctx, t, func(workers fleet) error {
		start = now()
		defer pause(ctx, t.duration)
		return workers.tell(disperse)
	})
	if err != nil {
		return outcome{}, err
	}
	run := h.outcome()
	run.Overlaps += overlaps
	run.Figures[perSecond] = float64(h.Pairs) / h.Closed.since(start).Seconds()
	run.Figures.setRatio(secondRounds, 100*float64(h.Rounds.Repeated), float64(h.Rounds.Granted))
	return run, nil
}

// roundCounts says how many acquisitions there were, and how many of them asked the nodes more than once.
type roundCounts struct{ Granted, Repeated int64 }

// A roundCounter tells the warm-up's events by their names, since an event may arrive well after its call.
type roundCounter struct{ granted, repeated atomic.Int64 }

func (c *roundCounter) Observe(_ context.Context, event redlock.Event) {
	if event.Type != redlock.EventAcquire || event.Err != nil || strings.Contains(event.Name, warmUpInfix) {
		return
	}
	c.granted.Add(1)
	if event.Rounds > 1 {
		c.repeated.Add(1)
	}
}

// counts is complete only once the client is closed.
func (c *roundCounter) counts() roundCounts { return roundCounts{c.granted.Load(), c.repeated.Load()} }
