package main

import (
	"context"
	"time"
)

const (
	// leadInTime is long enough for every lease to have been renewed.
	leadInTime = 5 * time.Second
	stallTime  = 3 * time.Second
)

// leadIn lets a load settle before it is disturbed. A short run has a short one.
func (s *session) leadIn(ctx context.Context) { pause(ctx, min(leadInTime, s.duration)) }

// runStall holds leases through one stall of the nodes, and watches for the losses that come after it.
func runStall(ctx context.Context, s *session) error {
	return s.holdThrough(ctx, func() error {
		s.leadIn(ctx)
		if err := s.begin(); err != nil {
			return err
		}
		pause(ctx, min(stallTime, s.duration))
		return s.bed.cure()
	})
}

// runSlowLinks takes its leases at full speed, so that their renewals reach the slow links in a burst.
func runSlowLinks(ctx context.Context, s *session) error { return s.holdThrough(ctx, s.begin) }

// holdThrough takes the cell's leases, calls disturb, and counts those that are lost by the end of the run.
func (s *session) holdThrough(ctx context.Context, disturb func() error) error {
	held, err := s.hold(ctx, s.Size, s.names.next)
	if err != nil {
		return err
	}
	if err := disturb(); err != nil {
		return err
	}
	s.untilTheEnd(ctx)
	s.run.Figures[lostLeases] = held.lost()
	return nil
}

// runClose closes a client that is renewing many leases.
func runClose(ctx context.Context, s *session) error {
	if err := s.holdThrough(ctx, s.begin); err != nil {
		return err
	}
	s.timeClose()
	return s.countKeysLeft(ctx)
}
